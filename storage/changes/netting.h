// Turns removed and added rows into changes: equal rows cancel, and the rest are paired by key.
// Rows are sorted by key and content, so memory is bounded. It belongs to one thread at a time.
#pragma once
#include "storage/changes/diff.h"
#include "storage/write/row_source.h"

typedef struct NettingRules {
    const Type *type;
    const int32_t *key_ids; // With none, all -D rows come before the added ones.
    size_t key_count;
    // A key gets one +U, of any of its added rows, or else one -D; rows with a null in the key each
    // get their own. Otherwise a key's removed and added rows are paired as -U and +U, and what is
    // left over is -D before them or +I after them.
    bool keeps_latest;
    const char *spill_folder;
} NettingRules;

typedef struct Netting Netting;

// It is closed with `arena`, and what the rules point to must last as long.
Netting *netting_open(const NettingRules *rules, Arena *arena);
MUST_USE Status netting_add(Netting *netting, Side side, const Column *rows, Error *err);
MUST_USE Status netting_finish(Netting *netting, Error *err);

// Does a bounded amount of work, so it may add no row although *out_has_more. Appends to `rows`,
// and a RowOp for each to `ops`.
MUST_USE Status netting_read(Netting *netting, Column *rows, Buffer *ops, bool *out_has_more,
                             Error *err);
