// Takes one leaf's levels and plain values out of column batches. Rows run from `first` up to
// `end`.
#pragma once
#include "storage/column/column.h"
#include "storage/parquet/writer_schema.h"

// Buffers of plain values keep this many spare bytes after them, so that a short value can be
// loaded or stored as whole words.
#define PLAIN_SLACK 16

typedef struct Shredded {
    Buffer definitions, repetitions; // A byte a level; empty when the leaf has no such levels.
    Buffer values;                   // Those that are not null.
    Buffer ids;                      // In their place, a uint32_t each from the chunk's dictionary,
    size_t ids_weight;               // and the size of the values that those stand for.
    size_t row_count, level_count, value_count;
} Shredded;

void shredded_clear(Shredded *shredded); // Keeps the memory.
void shredded_free(Shredded *shredded);

static inline size_t shredded_size(const Shredded *shredded)
{
    return shredded->definitions.size + shredded->repetitions.size + shredded->values.size +
           shredded->ids_weight;
}

// The bytes of the plain value at `at`, with a byte array's length.
static inline size_t plain_size(const uint8_t *at, size_t width)
{
    return width ? width : sizeof(uint32_t) + load_le32(at);
}

// ERR_INVALID when a required field on the way to the leaf holds a null.
MUST_USE Status encode_check_required(const WriterLeaf *leaf, const Column *batch, Error *err);

// At least what encode_rows() would add to shredded_size(), found without visiting the rows.
size_t encode_size_bound(const WriterLeaf *leaf, const Column *batch, size_t first, size_t end);

// Where the most rows from `first` on end whose bounds, over all these leaves, fit in `room`.
size_t encode_fit(const WriterLeaf *leaves, size_t leaf_count, const Column *batch, size_t first,
                  size_t end, size_t room);

// Appends the rows, which are at least one. A decimal that its physical type cannot hold is
// ERR_INVALID.
MUST_USE Status encode_rows(const WriterLeaf *leaf, const Column *batch, size_t first, size_t end,
                            Shredded *out, Error *err);
