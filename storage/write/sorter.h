// Sorts rows by a key of bytes, in bounded memory: what does not fit goes to a temporary file in
// sorted runs. Rows with equal keys keep their order. A sorter belongs to one thread at a time.
#pragma once
#include "base/spool.h"
#include "storage/column/column.h"

typedef struct Sorter Sorter;

// `type` is a struct that lasts as long as the sorter, which is closed with `arena`.
Sorter *sorter_open(const Type *type, const char *spill_folder, Arena *arena);

// Keeps the sorter and a reader of it within about this many bytes, besides the caller's batches.
// Only before the first row.
void sorter_limit_memory(Sorter *sorter, size_t size);

// `columns` has one for each field of the type, and `keys` is a binary column with no nulls. All
// have the same number of slots, and are borrowed for the call.
MUST_USE Status sorter_add(Sorter *sorter, const Column *columns, const Column *keys, Error *err);
MUST_USE Status sorter_finish(Sorter *sorter, Error *err);

int64_t sorter_row_count(const Sorter *sorter);
size_t sorter_size(const Sorter *sorter); // Of its rows in memory; SIZE_MAX once it has spilled.

typedef struct SortedRows {
    Column rows; // Of the sorters' type.
    const Column *keys;
    const uint32_t *sources; // For each row, which sorter it came from.
    bool has_more;
} SortedRows;

typedef struct SortedReader SortedReader;

// Merges finished sorters of one shape; on equal keys an earlier one comes first. A sorter may be
// read any number of times. The reader is closed with `arena`.
SortedReader *sorted_reader_open(Sorter *const *sorters, size_t count, Arena *arena);
// The next rows; none only at the end. *out is borrowed until the next call.
MUST_USE Status sorted_read(SortedReader *reader, SortedRows *out, Error *err);

// A column for keys: append to its `values`, and then end each key.
Column *sort_keys_in(Arena *arena);
void sort_keys_end(Column *keys);
