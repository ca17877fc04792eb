// Measures a leaf's values exactly, and states the result as chunk statistics and a column index.
#pragma once
#include "storage/parquet/encode_column.h"

// Bytes of a bound that a file keeps. Longer byte arrays are cut, and still bound the values.
#define CHUNK_BOUND_SIZE_MAX 256
#define PAGE_BOUND_SIZE_MAX 64

// Of a page, a chunk or a file. Zero-initialised, it has seen nothing.
typedef struct Measure {
    int64_t level_count, null_count, nan_count;
    Value lower, upper; // Not NaN, -0 before 0; null when there is no such value.
} Measure;

// A sum of measures, which owns the bytes of its bounds.
typedef struct Tally {
    Measure sum;
    Buffer lower, upper;
} Tally;

// `values` holds each of the page's values at least once, or for reals is all of them.
// PLAIN_SLACK bytes follow it, and the result borrows from it.
Measure statistics_measure(const WriterLeaf *leaf, const Shredded *page, Bytes values);

void tally_add(Tally *tally, const Measure *measure);
void tally_free(Tally *tally); // Leaves it empty.

// The result lives in `arena`.
ChunkStatistics statistics_of_chunk(const WriterLeaf *leaf, const Measure *measure, Arena *arena);
// The value of a bound in a file, which it borrows from; null when it has the wrong size.
Value statistics_read_bound(const WriterLeaf *leaf, Bytes bound);

// Appends a value of at most about `size_max` bytes that is no greater, or no less, than `value`.
// Text stays UTF-8. Appends all of `value` when nothing shorter would bound it from above.
void statistics_cut_lower(Bytes value, size_t size_max, bool is_text, Buffer *out);
void statistics_cut_upper(Bytes value, size_t size_max, bool is_text, Buffer *out);

// Zero-initialised, it has no page.
typedef struct ColumnIndexBuilder {
    size_t page_count;
    Buffer null_pages, lowers, uppers, null_counts; // The items of the Thrift lists.
    Buffer last_lower, last_upper;                  // Of the last page with values, as written.
    bool has_last, rises, falls;
    bool impossible;
} ColumnIndexBuilder;

void column_index_add(ColumnIndexBuilder *index, const WriterLeaf *leaf, const Measure *page);
// Appends the index, or nothing when the chunk cannot have one.
void column_index_append(const ColumnIndexBuilder *index, const WriterLeaf *leaf, Buffer *out);
void column_index_free(ColumnIndexBuilder *index); // Leaves it empty.
