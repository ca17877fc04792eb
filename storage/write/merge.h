// Merge by key: plays each key's staged rows, in order of arrival, over the row that the table has.
//
// 1. The record index finds the old row in whatever partition. If other writers left several, the
//    newest counts, and a change replaces them all.
// 2. With order-by, a row that is older than the key's row or tombstone is skipped; a tie goes to
//    the later arrival. A delete or a partial update that gives no order takes the row's.
// 3. A key whose rows are all skipped is not written again.
// 4. An updated row keeps its row id.
// 5. By log position, a row that gives none always applies. A truncate ends whatever is not known
//    to be newer, and leaves a tombstone for all keys.
#pragma once
#include "storage/column/rowset.h"
#include "storage/index/index.h"
#include "storage/write/row_writer.h"
#include "storage/write/staging.h"
#include "storage/write/tombstones.h"

// The rows that leave the table.
typedef struct Removals {
    Map by_path; // A data file's path to its RowDeletion.
    Arena *arena;
} Removals;

RowSet *removals_of(Removals *removals, const ContentFile *data);

typedef enum OldRows {
    OLD_ROWS_MERGED,
    OLD_ROWS_REMOVED, // Found and removed, as if they had not been there.
    OLD_ROWS_IGNORED,
} OldRows;

typedef struct Merge {
    Indexes *indexes;
    const TableView *view;
    const KeySpec *key;
    const MergeRules *rules;
    OldRows old_rows;
    const StagedRows *const *batches; // Keyed, and staged alike.
    size_t batch_count;
    const Type *type; // Of the rows to write: the schema's, with row lineage from format v3 on.

    const Truncation *truncation; // Or NULL. The caller removes the old rows that it ends.

    // Where the results go.
    RowWriter *writer;
    Removals *removals;
    Tombstones *tombstones;
    RowCounts *counts; // For each batch.
    size_t culprit;    // After a failure: the batch at fault, or `batch_count` if none is.
} Merge;

// Whether the tombstones show that the truncate has been applied before, or a later one.
bool merge_has_truncated(const Merge *merge, const Truncation *truncation);

// An insert of a key that has a row is ERR_EXISTS.
MUST_USE Status merge_run(Merge *merge, Error *err);
