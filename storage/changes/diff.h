// The rows that are live in only one of two views of a table. It goes by files and positions, and
// so holds for any two snapshots; a row that was copied to another file is on both sides.
// A diff and its scans belong to one thread at a time.
#pragma once
#include "storage/column/column.h"
#include "storage/column/rowset.h"
#include "storage/scan/view.h"

typedef enum Side {
    SIDE_REMOVED,
    SIDE_ADDED,
    SIDE_COUNT,
} Side;

typedef struct FileRows {
    const ContentFile *file;
    const RowSet *rows; // NULL: all that are live.
} FileRows;

typedef struct DiffSide {
    const TableView *view; // In which the rows are live.
    VEC(FileRows) files;
} DiffSide;

typedef struct Diff {
    DiffSide sides[SIDE_COUNT];
} Diff;

// Looks only at the manifests that the views do not share, and at the data files that a delete file
// which they do not share may apply to. *out lives in `arena`, and borrows the views.
MUST_USE Status diff_find(const TableView *before, const TableView *after, Arena *arena, Diff *out,
                          Error *err);

typedef struct DiffScan DiffScan;

// Reads only the pages that hold the side's rows. It is closed with `arena`, and the arguments must
// last as long.
DiffScan *diff_scan_open(const DiffSide *side, const Type *type, Arena *arena);
// The next rows; none only at the end. *out is borrowed until the next call.
MUST_USE Status diff_scan_read(DiffScan *scan, const Column **out, Error *err);
