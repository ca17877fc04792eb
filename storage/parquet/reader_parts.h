// The inside of a ParquetReader, for code that goes through its leaves by itself.
#pragma once
#include "storage/parquet/leaf_reader.h"

const ParquetFile *reader_file(const ParquetReader *reader);
const Type *reader_type(const ParquetReader *reader);
const Plan *reader_plan(const ParquetReader *reader);

// Drops those of the plan's leaves that are not wanted, and returns the others in order. Nothing
// may have been read, and parquet_read() can no longer be called.
LeafReader *reader_narrow(ParquetReader *reader, const bool *wanted);
// Stands the leaves at the start of another row group, which has rows.
MUST_USE Status reader_start_group(ParquetReader *reader, size_t group, Error *err);
