// What a file's footer alone tells of its columns, for a file that is taken as it is.
#pragma once
#include "storage/parquet/writer.h"

// Has a leaf for each primitive field of the projection that the file holds. A null count is -1,
// and bounds are null, unless the footer is sure to be right. *out lives in `arena`, and borrows
// the projection's fields. Fails as parquet_reader_open() would.
MUST_USE Status parquet_summarize(const ParquetFile *file, const Projection *projection,
                                  Arena *arena, ParquetSummary *out, Error *err);

bool parquet_has_field_ids(const ParquetFile *file);

// ERR_UNSUPPORTED if the projection comes to other columns than the names in `stored` do, which is
// its type under the names that this file uses.
MUST_USE Status parquet_check_ids(const ParquetFile *file, const Projection *projection,
                                  const Type *stored, Error *err);
// ERR_UNSUPPORTED if a column, in structs alone, is a field of `stored` only in another case.
MUST_USE Status parquet_check_spelling(const ParquetFile *file, const Type *stored, Error *err);
