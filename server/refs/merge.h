// Merging one catalog ref into a branch: three-way, thing by thing, all or nothing.
//
// 1. The source is frozen first, so its writers go on and cannot starve the merge. The target's
//    tables that it touches have their turns held, as in a transaction.
// 2. A name and its contents merge apart. What one side alone has changed takes that side. For a
//    table that both have changed see server/commit/combine.h; anything else is a conflict.
// 3. Every pointer and name moves in one database transaction, which checks that the target still
//    has each as it was read, and notes the new base.
// 4. A dry run takes every step but the last, so it finds the same conflicts.
#pragma once
#include "server/commit/combine.h"
#include "server/refs/diff.h"

// What the source has changed, and what becomes of it on the target.
typedef struct MergeItem {
    Difference theirs;
    Difference ours;      // Before and after the merge. Both are the same if it needs nothing.
    const char *conflict; // Or NULL.
    bool is_combined;     // Both sides' changes are in it, under a new metadata file.

    // For a table whose metadata the merge needs. The draft is also of one that it creates.
    Table table;
    Draft draft;
} MergeItem;

typedef struct Merge {
    const char *from, *into;
    const int64_t *expected_head, *expected_target_head; // Or NULL.
    bool dry_run;
    // Asked for each item as far as its names and pointers tell, before any file is read. A failure
    // ends the merge.
    Status (*permit)(void *context, const MergeItem *item, Error *err);
    void *context;

    // Filled in.
    VEC(MergeItem) items; // In order of name.
    size_t conflict_count;
    int64_t source_head, target_head; // The second after the merge.
} Merge;

bool merge_item_changes(const MergeItem *item); // The target, or would but for a conflict.

// OK with conflicts means that nothing has changed. A moved head is ERR_CONFLICT, a missing ref
// ERR_NOT_FOUND, and a target that is a tag ERR_INVALID. After ERR_OUTCOME_UNKNOWN the merge may
// have landed, and doing it again is safe. `catalog` acts for the caller. Results live in `arena`.
MUST_USE Status merge_refs(Coordinator *coordinator, Catalog *catalog, Merge *merge, Arena *arena,
                           Error *err);
