// Writes Parquet files from column batches, as Iceberg lays them out: field ids, three-level
// lists, dictionaries with fall-back, statistics and a page index. It holds one compressed row
// group in memory. A writer belongs to one thread at a time, and cannot be used after a failure.
#pragma once
#include "base/compress.h"
#include "storage/parquet/reader.h"

// A size, a row count or a rate of 0 stands for Iceberg's default.
typedef struct ParquetOptions {
    Codec codec;
    int level;
    int64_t group_size, group_rows; // Compressed bytes, and rows, at which a row group ends.
    // Bytes before compression, or rows. Only a page of one row may pass `page_size`.
    int64_t page_size, page_rows, dictionary_size;

    // Fields whose chunks get a Bloom filter, unless they are booleans.
    const int32_t *bloom_field_ids;
    size_t bloom_count;
    double bloom_false_positive_rate;
    int64_t bloom_size_max; // Bytes a chunk.
} ParquetOptions;

typedef struct ParquetWriter ParquetWriter;

// `type` is a struct that outlives the writer; its fields of unknown type are left out. Opaque
// types, empty structs, and lists and maps of unknown are ERR_UNSUPPORTED. Copies `options`.
// Releasing `arena` abandons an unfinished file.
MUST_USE Status parquet_writer_open(Store *store, const char *location, const Type *type,
                                    const ParquetOptions *options, Arena *arena,
                                    ParquetWriter **out, Error *err);

// With a NULL store, the file's bytes wait in memory until this appends them to `out`.
void parquet_writer_drain(ParquetWriter *writer, Buffer *out);

// Borrows the batch for the call. A null in a required field is ERR_INVALID.
MUST_USE Status parquet_write(ParquetWriter *writer, const Column *batch, Error *err);

struct FlatRows;
// The same for up to SLICE_VALUES rows of a type with only primitive fields, given for each of
// them. One that comes as indexes gets a dictionary and the others none, with no trial of which is
// better.
MUST_USE Status parquet_write_flat(ParquetWriter *writer, struct FlatRows *fields, Error *err);

struct RelayedRows;
// The same for a relay of the writer's type. Takes at least one of the rows, and about `size_max`
// bytes of them at most.
MUST_USE Status parquet_write_relayed(ParquetWriter *writer, struct RelayedRows *rows,
                                      size_t size_max, Error *err);

// About how large the file would be if it ended now.
int64_t parquet_writer_size(const ParquetWriter *writer);

// Whether a row group's chunks can stand, undecoded, for the writer's first `field_count` fields:
// the same field ids, layout, types and codec, and no encoding but plain and dictionary.
bool parquet_can_copy(const ParquetWriter *writer, const ParquetFile *file, size_t group,
                      size_t field_count);
// Ends the current row group and adds that one. `rest` is a batch of the writer's remaining
// fields with a slot for each of the group's rows, or NULL when none remain. `file` is in the
// writer's store. A chunk whose page headers or checksums are wrong is ERR_CORRUPT.
MUST_USE Status parquet_copy_group(ParquetWriter *writer, const ParquetFile *file, size_t group,
                                   size_t field_count, const Column *rest, Error *err);

// Exact, for copied chunks too.
typedef struct ParquetLeafMetrics {
    const Field *field;
    bool repeated; // Inside a list or a map, where only `size` is meaningful.
    int64_t size;
    int64_t value_count, null_count; // A null struct counts as a null in each of its leaves.
    int64_t nan_count;               // -1 unless float or double.
    Value lower, upper; // Not NaN, -0 before 0; null when there is no such value. A copied chunk's
                        // bytes may be as its writer truncated them, and still bound the values.
} ParquetLeafMetrics;

typedef struct ParquetSummary {
    int64_t size, row_count;
    VEC(int64_t) group_offsets;
    VEC(ParquetLeafMetrics) leaves;
} ParquetSummary;

// Makes the file durable. *out lives in the arena that the writer was opened with.
MUST_USE Status parquet_writer_finish(ParquetWriter *writer, ParquetSummary *out, Error *err);
