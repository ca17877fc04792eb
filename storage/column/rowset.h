// A set of row positions in one file, on CRoaring. Positions are not negative and may use 63 bits.
// Threads may share a set that nobody changes. Functions that only read take NULL as empty.
#pragma once
#include "base/buffer.h"

typedef struct RowSet RowSet;

RowSet *rowset_new(Arena *arena); // Empty; freed with the arena.
void rowset_add(RowSet *set, int64_t position);
void rowset_add_below(RowSet *set, int64_t end); // Every position before `end`.
void rowset_add_all(RowSet *set, const RowSet *other);
void rowset_remove_all(RowSet *set, const RowSet *other);

bool rowset_contains(const RowSet *set, int64_t position);
int64_t rowset_count(const RowSet *set);
int64_t rowset_count_below(const RowSet *set, int64_t position);
size_t rowset_size(const RowSet *set); // About how much memory it holds.

// Writes up to `capacity` members from `first` on, ascending, and returns how many.
size_t rowset_read(const RowSet *set, int64_t first, int64_t *out, size_t capacity);

// Roaring's portable 64-bit form. Reading checks all of it, and fails with ERR_CORRUPT.
void rowset_serialize(const RowSet *set, Buffer *out);
MUST_USE Status rowset_deserialize(Bytes bytes, Arena *arena, RowSet **out, Error *err);
