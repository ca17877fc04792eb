// Rows in and out of the formats that several fuzzers use. Results live in `arena`.
#pragma once
#include "storage/parquet/writer.h"
#include "storage/write/row_source.h"
#include "tests/fuzz/fuzz.h"

// A line of JSON for each row, once the batch has been held to the rules of a column.
Bytes rows_as_json(const Column *rows, Arena *arena);
MUST_USE Status read_json_rows(Bytes text, const Type *type, Arena *arena, const Column **out,
                               Error *err);

MUST_USE Status open_body(Bytes body, const BodyOptions *options, Arena *arena, RowSource **out,
                          Error *err);
// Reads as a write to a table would: to one that has `current` and may evolve, or else a new one.
MUST_USE Status load_rows(RowSource *source, const Schema *current, Strings key, Arena *arena,
                          const Column **out, Error *err);

MUST_USE Status write_parquet(Store *store, const char *location, const Column *rows,
                              const ParquetOptions *options, Arena *arena, ParquetSummary *out,
                              Error *err);

// The Avro file that a schema and blocks make, each block its count of records in a byte and then
// the records. What stands for the schema may instead be a whole file.
Bytes avro_file_of(Bytes schema, const Bytes *blocks, size_t block_count, Arena *arena);
