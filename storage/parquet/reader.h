// Reads Parquet files as column batches, streaming, in memory that does not grow with the file:
// a page and a dictionary for each column read, and rows for about one batch. A page, or one
// column of one row, that passes 1 GiB or the arena's budget is ERR_TOO_LARGE.
// A damaged file is ERR_CORRUPT; an encrypted one, or a column that cannot be read faithfully as
// the asked type, is ERR_UNSUPPORTED. Every error names the file.
#pragma once
#include "base/cache.h"
#include "storage/column/projection.h"
#include "storage/store/store.h"

// A parsed footer: a shared object (base/shared.h) that holds no descriptor, fit for a cache.
typedef struct ParquetFile ParquetFile;

// `size` is the file's length. *out is held by `arena`.
MUST_USE Status parquet_open(Store *store, const char *location, int64_t size, Arena *arena,
                             const ParquetFile **out, Error *err);

typedef struct ParquetGroup {
    int64_t first_row, row_count;
    int64_t size; // Compressed.
} ParquetGroup;

int64_t parquet_row_count(const ParquetFile *file);
const char *parquet_created_by(const ParquetFile *file); // Empty when it does not say.
size_t parquet_group_count(const ParquetFile *file);
ParquetGroup parquet_group(const ParquetFile *file, size_t index);

// The Iceberg struct that fits the file, with fresh field ids from 1, to be read `by_name`.
// *out lives in `arena`. A column that has no Iceberg type is ERR_UNSUPPORTED.
MUST_USE Status parquet_schema(const ParquetFile *file, Arena *arena, Type *out, Error *err);
// The same with the ids that the file has, and -1 where it has none.
MUST_USE Status parquet_stored_schema(const ParquetFile *file, Arena *arena, Type *out, Error *err);

typedef struct ParquetReader ParquetReader; // Belongs to one thread at a time.

// Starts at row 0. *out is closed with `arena`; `file` and what `projection` points to must last
// as long.
MUST_USE Status parquet_reader_open(Store *store, const ParquetFile *file,
                                    const Projection *projection, Arena *arena, ParquetReader **out,
                                    Error *err);

// Where lookups keep what all rows of a column chunk share: its offset index and its dictionary.
typedef struct ParquetCache {
    Cache *cache; // Or NULL.
    Bytes key;    // Stands for the file.
    int64_t idle_ms;
} ParquetCache;

void parquet_use_cache(ParquetReader *reader, ParquetCache cache); // Borrows its parts.

// On a remote store, fetches now what reading from row 0 would fetch first.
MUST_USE Status parquet_prefetch(ParquetReader *reader, Error *err);

// Moves to any row, or to the end. With a page index, reading there fetches only the pages that
// hold the rows read; a move forward within a page does not decompress it again.
MUST_USE Status parquet_seek(ParquetReader *reader, int64_t row, Error *err);

// Appends up to `max_rows` rows to `batch`, which has the projection's type. It stops at the end
// of a row group, and near BATCH_BYTES. *out_rows is 0 only at the end of the file. After a
// failure, neither the reader nor the batch's contents can be used.
MUST_USE Status parquet_read(ParquetReader *reader, size_t max_rows, Column *batch,
                             size_t *out_rows, Error *err);
