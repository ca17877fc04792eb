// Turns staged rows into a Change for one snapshot: new data files, and for the rows that they
// replace either delete files (merge-on-read) or rewritten files (copy-on-write, and format v1).
#pragma once
#include "storage/iceberg/change.h"
#include "storage/index/index.h"
#include "storage/write/output.h"
#include "storage/write/staging.h"

typedef struct RowsWrite {
    Indexes *indexes;
    const TableView *view; // Its metadata is alike to that of the batches.
    const Output *output;
    const char *spill_folder;
    int64_t now_ms;
    // In order of arrival; all keyed or none. One that overwrites or truncates comes alone.
    const StagedRows *const *batches;
    size_t batch_count;
} RowsWrite;

typedef struct RowsChange {
    Change change;
    bool is_empty;
    RowCounts *counts; // For each batch.
    size_t culprit;    // After a failure: the batch at fault, or the number of batches if none is.
} RowsChange;

// *out lives in `arena`, and borrows from the view.
MUST_USE Status rows_change_make(const RowsWrite *write, Arena *arena, RowsChange *out, Error *err);

bool rewrites_on_write(const Metadata *metadata, const Settings *settings);
