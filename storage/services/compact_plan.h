// Which data files a compaction or a clustering should rewrite. It looks at manifests only.
#pragma once
#include "storage/iceberg/settings.h"
#include "storage/services/screen.h"
#include "storage/write/ordering.h"

typedef enum CompactGoal {
    COMPACT_SCHEDULED, // Only where the table's thresholds are met.
    COMPACT_REQUESTED, // Also wherever two small files can become one, or a file is out of order.
    COMPACT_FULL,      // Every data file.
} CompactGoal;

typedef struct CompactPolicy {
    const Settings *settings;
    CompactGoal goal;
    const Ordering *ordering; // Or NULL. With one, files that are merged are sorted.
    bool clusters;            // Also sort the large files, and merge runs. It needs an ordering.
    const Map *resting;       // As in Screen.
    const Map *delegated;     // As runs_find() takes it.
} CompactPolicy;

// Files of one spec and partition, oldest first.
typedef struct CompactGroup {
    FileList files;
    bool sorts;
    bool only_merges; // So it is worth nothing unless the files become fewer.
    double size, badness;
} CompactGroup;

typedef struct CompactPlan {
    VEC(CompactGroup) groups; // Worst first.
    SkippedFiles skipped;     // Those that cannot be rewritten faithfully.
    const char *obstacle;     // Why no file of the table can, or NULL.
} CompactPlan;

// The plan lives in `arena`, and borrows from the view.
CompactPlan compact_plan(const TableView *view, const CompactPolicy *policy, Arena *arena);
size_t compact_plan_file_count(const CompactPlan *plan);
