// Encodes one leaf's chunks, one after another. Rows gather in an open page, as levels and plain
// values or ids. A full page is sealed: measured, encoded, and left to wait. The caller compresses
// the pages that wait, so that it can spread those of every leaf over its threads.
// A chunk writer belongs to one thread at a time.
#pragma once
#include "storage/parquet/bloom.h"
#include "storage/parquet/encode_dictionary.h"
#include "storage/parquet/writer_output.h"

typedef struct SealedPage {
    PageHeader header;
    int64_t first_row;
    size_t weight;     // Its shredded size; 0 for the dictionary.
    size_t waiting_at; // Where its body is, until it is compressed.
    uint8_t *data;     // From then on, its header and body, in memory of just that size.
    size_t size;
} SealedPage;

typedef enum DictionaryUse {
    DICTIONARY_ON_TRIAL, // No page has had a value yet.
    DICTIONARY_IN_USE,
    DICTIONARY_CLOSED,
} DictionaryUse;

typedef struct ChunkWriter {
    const WriterLeaf *leaf;
    const ParquetOptions *options;
    Shredded open;
    int64_t sealed_rows;

    Arena arena;           // Lasts for one chunk.
    VEC(SealedPage) pages; // In the order of sealing, so with any dictionary last.
    size_t first_waiting;
    Buffer lent, waiting; // Bodies of pages.
    size_t uncompressed_weight, compressed_size;

    DictionaryEncoder dictionary;
    DictionaryUse dictionary_use;
    bool has_dictionary_ids;
    uint32_t sealed_entries; // Those that sealed pages may use.
    Tally tally;
    ColumnIndexBuilder column_index;
    bool has_bloom;
    BloomBuilder bloom; // Outlasts the chunk, until the caller finishes it.

    // What shredded bytes have come to, compressed, over all of the leaf's chunks.
    double seen_weight, seen_size;
} ChunkWriter;

// Borrows both arguments. Allocates nothing until rows arrive.
ChunkWriter chunk_writer_of(const WriterLeaf *leaf, const ParquetOptions *options);
void chunk_writer_free(ChunkWriter *chunk);

// Adds the rows from `first` up to `end`.
MUST_USE Status chunk_add_rows(ChunkWriter *chunk, const Column *batch, size_t first, size_t end,
                               Error *err);
// The same for up to SLICE_VALUES rows of a leaf at the top level. A null in a required one is
// ERR_INVALID.
MUST_USE Status chunk_add_flat(ChunkWriter *chunk, FlatRows rows, Error *err);
// Seals the last page and the dictionary.
void chunk_seal(ChunkWriter *chunk);

// A copy of a sealed page, which any thread can compress while the chunk takes more rows.
typedef struct LentPage {
    ChunkWriter *chunk;
    size_t index;
    SealedPage page;
    Bytes body;
} LentPage;
typedef VEC(LentPage) LentPages;

// Adds the pages that wait to `out`. All that were lent before must have come back.
void chunk_lend_pages(ChunkWriter *chunk, Arena *arena, LentPages *out);
void lent_page_compress(LentPage *lent, const ParquetOptions *options);
void lent_page_return(const LentPage *lent); // Only once all are compressed.

// About how large the chunk would be if it ended now.
int64_t chunk_size(const ChunkWriter *chunk);

// Writes a sealed chunk whose pages have all come back, fills *out and adds to `tally`. The next
// chunk then starts.
MUST_USE Status chunk_write(ChunkWriter *chunk, WriterOutput *output, ColumnChunk *out,
                            Tally *tally, Error *err);
