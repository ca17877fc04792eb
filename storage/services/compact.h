// Compaction and clustering: rewrites groups of data files, and later makes a row-preserving Change
// of them for whatever the head has become.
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

// It belongs to one thread at a time, and lives in the arena that it was begun with.
typedef struct Compaction {
    TableView view;      // What it read.
    VEC(Rewrite) groups; // The finished ones.
    RowMap row_map;      // With the same groups, once it is finished.
    Faults faults;

    const RewriteTools *tools;
    const Ordering *ordering;
    RowMapWriter *map_writer;
    Arena *arena;
} Compaction;

// Borrows the tools and the ordering, which may be NULL if no group sorts.
void compact_begin(const RewriteTools *tools, const Ordering *ordering, Arena *arena,
                   Compaction *out);

// Rewrites those of the group's files that the view still has. A damaged or missing file fails the
// group, and one that cannot be carried faithfully is left out of it; both are noted as faults.
// The call fails only for what is no file's doing, such as a full disk.
MUST_USE Status compact_add_group(Compaction *compaction, const CompactGroup *group, Error *err);
MUST_USE Status compact_finish(Compaction *compaction, Error *err);

// The Change for `head`, which also removes the delete files that no longer apply to anything.
// It may write delete files, and may be empty. *out_dropped counts the groups that no longer fit.
// If it must be `quick`, it is ERR_CONFLICT rather than read a data file or many delete files.
MUST_USE Status compact_change(const Compaction *compaction, const Output *output,
                               const TableView *head, bool quick, Arena *arena, Change *out,
                               size_t *out_dropped, Error *err);
