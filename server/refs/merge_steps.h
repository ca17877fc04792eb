// The two steps of one try at a merge. Only server/refs uses this.
#pragma once
#include "server/refs/merge.h"

typedef struct MergeAttempt {
    Coordinator *coordinator;
    Catalog *catalog;
    Merge *merge;
    Ref source, pending, target; // The second is the first, frozen.
    Points bases;
    Arena *arena;   // For the results.
    Arena *turns;   // Holds the tables' turns.
    bool overtaken; // The target changed under it, so another try may fare differently.
    bool has_landed;
} MergeAttempt;

// Fills the items, with the conflicts between versions, and drafts the tables.
MUST_USE Status merge_plan(MergeAttempt *attempt, Error *err);

// Finds the conflicts between names. With none of either kind, and unless it is a dry run, lands
// the merge and removes the pending ref.
MUST_USE Status merge_land(MergeAttempt *attempt, Error *err);

void merge_note_conflict(MergeAttempt *attempt, MergeItem *item, const char *reason);
bool merge_item_is_table(const MergeItem *item);
