// Compaction: rewrites groups of data files, and later makes a row-preserving Change of them for
// whatever the head has become.
//
// 1. A group stays within one spec and partition, and every delete that its snapshot shows is
//    applied.
// 2. Its outputs carry that snapshot's sequence number, so later equality deletes still reach them.
// 3. Position deletes that arrived meanwhile are carried over by the row map.
// 4. A group is dropped if an input has left the table, or a row that it left out is live again.
#pragma once
#include "storage/iceberg/change.h"
#include "storage/services/compact_plan.h"
#include "storage/write/row_map.h"

typedef struct Compaction {
    TableView view; // What it read.
    CompactGoal goal;
    VEC(Rewrite) groups; // The finished ones.
    RowMap row_map;      // With the same groups.
    SkippedFiles skipped;
    Status failure; // The first reason that a group or a file was left out, or OK.
    Error cause;
} Compaction;

// A group that fails is left out, and the others go on. *out lives in `arena`, and borrows from
// the view and the plan. Fails only if it is cancelled, or cannot write the row map.
MUST_USE Status compact_run(const Output *output, const TableView *view, const CompactPlan *plan,
                            CompactGoal goal, const atomic_bool *cancel, Arena *arena,
                            Compaction *out, Error *err);

// The Change for `head`, which also removes the delete files that no longer apply to anything.
// It may write delete files, and may be empty. *out_dropped counts the groups that no longer fit.
// If it must be `quick`, it is ERR_CONFLICT rather than read a data file or many delete files.
MUST_USE Status compact_change(const Compaction *compaction, const Output *output,
                               const TableView *head, bool quick, Arena *arena, Change *out,
                               size_t *out_dropped, Error *err);
