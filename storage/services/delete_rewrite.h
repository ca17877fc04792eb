// Retires delete files: what they delete is written again as position deletes or deletion vectors,
// each for one data file. No data file changes, and no row.
//
// 1. A delete file leaves only when every data file that it may reach has been dealt with.
// 2. The change fits a later head only if no data file has come within their reach meanwhile, as
//    the output of a compaction does.
// 3. Where equality deletes became positions, the snapshot is labelled an overwrite. An engine that
//    compacts counts on equality deletes to reach its output, and looks for new position deletes
//    only in overwrites and deletes: under `replace` it would bring the rows back.
#pragma once
#include "storage/iceberg/change.h"
#include "storage/index/index.h"
#include "storage/services/delete_plan.h"
#include "storage/write/output.h"

typedef struct DeleteRewrite {
    TableView view;                         // What it read.
    Change change;                          // For that view; it may be empty.
    int64_t converted_files, indexed_files; // Of equality deletes; and those that the index served.
    Faults faults;
} DeleteRewrite;

// A file that cannot be read is noted as a fault, and keeps in the table only the delete files that
// depend on it. *out lives in `arena`, and borrows from the view. `cancel` may be NULL.
MUST_USE Status delete_rewrite_run(const Output *output, const TableView *view, Indexes *indexes,
                                   const DeletePlan *plan, const atomic_bool *cancel, Arena *arena,
                                   DeleteRewrite *out, Error *err);

// Whether its change can be made to `head` as it is. It reads no file.
bool delete_rewrite_fits(const DeleteRewrite *rewrite, const TableView *head);
