// The file that a writer makes: the bytes so far, and what its footer and summary will say.
// Chunks arrive in the order of their leaves, whether they were encoded or copied.
#pragma once
#include "storage/parquet/bloom.h"
#include "storage/parquet/statistics.h"
#include "storage/parquet/writer.h"

typedef struct Output {
    Arena *arena;
    Store *store;
    WriterSchema schema;
    Compression compression;
    StoreWriter *file;
    Buffer unsent;  // Small pieces, gathered to save calls.
    int64_t offset; // With those counted.
    VEC(RowGroup) groups;
    Tally *tallies; // For each leaf, over the file.
    // Both stand before the footer. Until then, a chunk's ranges count from their starts.
    Buffer column_indexes, offset_indexes;
} Output;

// *out must stay where it is, and is freed with `arena`.
MUST_USE Status output_open(Store *store, const char *location, const Type *type, Codec codec,
                            Arena *arena, Output *out, Error *err);
MUST_USE Status output_write(Output *output, Bytes bytes, Error *err);
int64_t output_size(const Output *output); // With a guess at the footer.

// Adds a row group, and returns its chunks for the caller to fill.
ColumnChunk *output_add_group(Output *output, int64_t row_count);

// Counts a page of `chunk` that is about to be written. `size` includes its header.
void output_add_page(Output *output, ColumnChunk *chunk, const PageHeader *header, int64_t size);
void output_add_column_index(Output *output, ColumnChunk *chunk, Bytes index);
void output_add_offset_index(Output *output, ColumnChunk *chunk, const OffsetIndex *index);
// Finishes the filter and writes it. Filters follow the last chunk of their row group.
MUST_USE Status output_write_bloom(Output *output, ColumnChunk *chunk, BloomBuilder *bloom,
                                   Error *err);

MUST_USE Status output_finish(Output *output, ParquetSummary *out, Error *err);
