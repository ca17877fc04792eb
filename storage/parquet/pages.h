// Walks the data pages of a column chunk. Moving to a page reads only its header: the body is
// fetched, checked and decompressed when its levels or values are asked for, and the dictionary
// when a page's values need it.
#pragma once
#include "storage/parquet/decode_values.h"
#include "storage/parquet/fetch.h"
#include "storage/parquet/footer.h"

// Zero-initialised apart from its first two members, it is ready for pages_start_chunk().
typedef struct PageReader {
    const Fetcher *fetcher;
    const SchemaNode *leaf;
    int64_t ahead;  // How much to read at once, which the caller may change at any time,
    bool is_sparse; // unless this is set and the offset index tells where the page ends.

    const ColumnChunk *chunk;
    int64_t row_count;
    Window window;
    int64_t next_offset;
    int64_t values_seen; // In the pages so far; meaningless once there is an index.
    size_t pages_seen;

    Arena chunk_arena; // Holds the index, and a dictionary that is shared with the cache.
    OffsetIndex index; // No pages until it is loaded.

    FileRange dictionary_range;       // With its header. Empty until it is known.
    const PageDictionary *dictionary; // NULL until it is loaded,
    PageDictionary own_dictionary;    // here unless `is_sparse`.

    PageHeader header;
    int64_t body_offset;
    Bytes values;        // Once the levels are open,
    bool values_are_raw; // and whether they have yet to be decompressed.
    Buffer decompressed;
} PageReader;

void pages_free(PageReader *pages);

// Stands before the first page of a chunk that has values.
void pages_start_chunk(PageReader *pages, const ColumnChunk *chunk, int64_t row_count);
void pages_rewind(PageReader *pages);

// Loads the offset index if the cache has it, and says whether it is loaded.
bool pages_recall_index(PageReader *pages);
// Loads the offset index if the chunk has one. Pages are then known to begin with whole rows.
MUST_USE Status pages_load_index(PageReader *pages, Error *err);
// The page of the index that holds the row, counted from 0.
size_t pages_find_row(const PageReader *pages, int64_t row);
// Stands before that page.
void pages_jump(PageReader *pages, size_t page);

bool pages_remain(const PageReader *pages);
// Moves to the next data page, whose header is then in `header`.
MUST_USE Status pages_next(PageReader *pages, Error *err);

// For the current page, once each and in this order. The decoders borrow from the reader until it
// moves, or until the next prefetch. A decoder of levels whose maximum is 0 must not be used.
MUST_USE Status pages_open_levels(PageReader *pages, LevelDecoder *out_repetitions,
                                  LevelDecoder *out_definitions, Error *err);
MUST_USE Status pages_open_values(PageReader *pages, ValueDecoder *out, Error *err);
