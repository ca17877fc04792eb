// Rows of a leaf that no list or map encloses, in a form that passes from one file's pages to
// another's with little work: plain values, or indexes into the dictionary that they came with.
#pragma once
#include "base/buffer.h"

// Plain values that indexes name. PLAIN_SLACK bytes follow them.
typedef struct PlainEntries {
    const uint8_t *data;
    const uint32_t *starts; // Of byte arrays.
    size_t count;
    uint64_t serial; // Not 0, and the same only for the same entries.
} PlainEntries;

// It borrows all that it points to.
typedef struct FlatRows {
    size_t width; // Of a plain value; 0 for byte arrays.
    size_t row_count, value_count;
    size_t size;          // Of the values, when plain.
    const uint8_t *valid; // A byte a row, 1 or 0; NULL when none is null.
    const uint8_t *plain;
    const uint32_t *indexes; // In place of `plain`, unless NULL.
    const PlainEntries *entries;
} FlatRows;

// Takes the most first rows, up to `rows_max`, whose values and `level_size` bytes for each row
// come to no more than `room`. There may be none.
FlatRows flat_rows_take(FlatRows *rows, size_t rows_max, size_t level_size, size_t room);

// The bytes of the entries that `indexes` names, and the entries themselves, which leave
// PLAIN_SLACK bytes after them.
size_t entries_size(const PlainEntries *entries, size_t width, const uint32_t *indexes,
                    size_t count);
void entries_append(const PlainEntries *entries, size_t width, const uint32_t *indexes,
                    size_t count, Buffer *out);

// Copies the items whose byte in `keep` is 1 rather than 0, and returns how many. `out` has room
// for all of them, and may be `items`.
size_t items_keep(const void *items, size_t width, const uint8_t *keep, size_t count, void *out);
