// Compares the record index with the keys in a view's data files. Safe from any thread.
#pragma once
#include "storage/index/index.h"

typedef struct IndexCheck {
    const atomic_bool *cancel; // Or NULL.

    // Filled in.
    int64_t rows, duplicated_rows; // Live ones.
    Strings
        differing; // Files with a live row that is not found at its place, or a deleted that is.
} IndexCheck;

// Reads the key columns of every data file, and fails as index_find() does. Results live in
// `arena`, and borrow from the view.
MUST_USE Status index_check(Indexes *indexes, const TableView *view, Arena *arena,
                            IndexCheck *check, Error *err);
