// The file that a writer makes: the bytes so far, and what its footer and summary will say.
// Chunks arrive in the order of their leaves, whether they were encoded or copied.
#pragma once
#include "storage/parquet/bloom.h"
#include "storage/parquet/statistics.h"
#include "storage/parquet/writer.h"

typedef struct WriterOutput {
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
} WriterOutput;

// *out must stay where it is, and is freed with `arena`.
MUST_USE Status writer_output_open(Store *store, const char *location, const Type *type,
                                   Codec codec, Arena *arena, WriterOutput *out, Error *err);
MUST_USE Status writer_output_write(WriterOutput *output, Bytes bytes, Error *err);
int64_t writer_output_size(const WriterOutput *output); // With a guess at the footer.

// Adds a row group, and returns its chunks for the caller to fill.
ColumnChunk *writer_output_add_group(WriterOutput *output, int64_t row_count);

// Counts a page of `chunk` that is about to be written. `size` includes its header.
void writer_output_add_page(WriterOutput *output, ColumnChunk *chunk, const PageHeader *header,
                            int64_t size);
void writer_output_add_column_index(WriterOutput *output, ColumnChunk *chunk, Bytes index);
void writer_output_add_offset_index(WriterOutput *output, ColumnChunk *chunk,
                                    const OffsetIndex *index);
// Finishes the filter and writes it. Filters follow the last chunk of their row group.
MUST_USE Status writer_output_write_bloom(WriterOutput *output, ColumnChunk *chunk,
                                          BloomBuilder *bloom, Error *err);

MUST_USE Status writer_output_finish(WriterOutput *output, ParquetSummary *out, Error *err);
