// Which indexes a table has: one on its key, and one on each column of frazil.index.columns. A view
// stands for one of them by its `indexed` member. Results live in `arena`.
#pragma once
#include "storage/scan/view.h"

bool index_any(const Metadata *metadata); // Whether it has a key, or names a column.

typedef VEC(TableView) IndexViews;

// The key's comes first. A name that the view's schema lacks, or cannot index, is passed over.
IndexViews index_views(const TableView *view, Arena *arena);

// The view for the index on this column, or ERR_INVALID.
MUST_USE Status index_view_of(const TableView *view, const char *column, Arena *arena,
                              TableView *out, Error *err);

// Refuses such a name, if the property differs from that of `before`, which may be NULL.
MUST_USE Status index_columns_check(const Metadata *before, const Metadata *after, Error *err);
