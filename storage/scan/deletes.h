// Which rows of a data file are deleted. What is read from delete files is cached. Safe from any
// thread. Every error names the file at fault.
#pragma once
#include "storage/column/rowset.h"
#include "storage/scan/view.h"

// The rows that position deletes, a deletion vector or equality deletes remove from `data` in the
// view. *out is NULL when no delete file applies, and is otherwise held by `arena`.
MUST_USE Status deletes_load(const TableView *view, const ContentFile *data, Arena *arena,
                             const RowSet **out, Error *err);
// The same for some of those delete files.
MUST_USE Status deletes_load_some(const TableView *view, const ContentFile *data, FileList deletes,
                                  Arena *arena, const RowSet **out, Error *err);

// The data files that a position delete file or a vector names. It is read only if its manifest
// entry does not tell. *out lives in `arena`.
MUST_USE Status deletes_read_targets(const TableView *view, const ContentFile *deletes,
                                     Arena *arena, Strings *out, Error *err);

// The data files of both views with a row that is deleted in `before` and live in `after`. *out
// lives in `arena`, and borrows from `after`.
MUST_USE Status deletes_find_revived(const TableView *before, const TableView *after, Arena *arena,
                                     FileList *out, Error *err);

// The rows of the view that are not deleted.
MUST_USE Status deletes_count_live_rows(const TableView *view, int64_t *out, Error *err);

const Type *position_delete_type(void); // The rows of a position delete file.
