// A request's rows, checked and sorted, ready to be written onto any snapshot and as often as it
// takes. Staging needs no turn at the table, so requests do it side by side.
#pragma once
#include "storage/iceberg/metadata.h"
#include "storage/write/row_source.h"
#include "storage/write/sorter.h"

typedef enum WriteOp {
    WRITE_UPSERT,
    WRITE_INSERT,
    WRITE_APPEND,
    WRITE_DELETE,
    WRITE_SOFT_DELETE,
    WRITE_OVERWRITE_PARTITIONS,
    WRITE_OVERWRITE_TABLE,
    WRITE_OP_COUNT,
} WriteOp;

const char *write_op_name(WriteOp op);
bool write_op_overwrites(WriteOp op);

// What one row asks for, from the request's operation and its own `_op`.
typedef enum RowAction {
    ACTION_UPSERT,
    ACTION_INSERT,
    ACTION_RETRACT, // A delete, unless the key's next row in the request replaces it.
    ACTION_DELETE,
    ACTION_SOFT_DELETE,
} RowAction;

// A keyed row's columns after the schema's.
enum {
    STAGED_ACTION,
    STAGED_LINE,
    STAGED_UNCHANGED,
    STAGED_ORDINAL,
    STAGED_EXTRA_COUNT,
};

typedef struct RowCounts {
    int64_t inserted, updated, deleted, skipped;
} RowCounts;

typedef struct StagedRows {
    const Metadata *metadata; // What they were staged for.
    WriteOp op;
    // Keyed rows are sorted by key, and have their action and their line as two more columns.
    // Others are sorted by their placement.
    bool keyed;
    // Change events, if keyed, have two more: the fields that they leave unchanged, and their count
    // of rows before.
    bool has_events, leaves_unchanged;
    Truncation truncation;
    int64_t idle_count; // Of events that gave no row.
    Sorter *sorter;
    const char *line_word;
} StagedRows;

// *out lives in `arena`, and borrows `metadata`. A bad row is ERR_INVALID, and names its line.
MUST_USE Status rows_stage(RowSource *source, const Metadata *metadata, WriteOp op,
                           const char *spill_folder, Arena *arena, StagedRows *out, Error *err);

// Whether staging for the two versions of a table would come to the same.
bool staging_is_alike(const Metadata *a, const Metadata *b);

// Reads batches that were staged alike as one, in order. It is closed with `arena`.
SortedReader *staged_reader_open(const StagedRows *const *batches, size_t count, Arena *arena);

// ERR_EXISTS if the batch inserts a key twice, which no table could take.
MUST_USE Status staged_check_inserts(const StagedRows *staged, Error *err);
