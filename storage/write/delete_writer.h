// Records rows of data files as deleted: in a deletion vector on format v3, and in a position
// delete file on v2. Each is for one data file, so it leaves the table with that file.
#pragma once
#include "storage/column/rowset.h"
#include "storage/iceberg/change.h"
#include "storage/scan/view.h"
#include "storage/write/output.h"

typedef struct RowDeletion {
    const ContentFile *data; // Live in the view, or about to be added.
    const RowSet *rows;      // Not empty.
} RowDeletion;

// Adds the new delete files to the change, and removes those that they replace. A vector takes in
// all of its file's earlier position deletes. A v2 file takes in the smaller earlier ones, so a
// data file has logarithmically many. Entries live in `arena`, or are borrowed from the view.
MUST_USE Status deletions_write(const Output *output, const TableView *view,
                                const RowDeletion *deletions, size_t count, Arena *arena,
                                Change *change, Error *err);
