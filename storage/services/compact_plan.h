// Which data files a compaction should rewrite. It looks at manifests only.
#pragma once
#include "storage/iceberg/settings.h"
#include "storage/scan/view.h"

typedef enum CompactGoal {
    COMPACT_SCHEDULED, // Only where the table's thresholds are met.
    COMPACT_REQUESTED, // Also wherever two small files can become one.
    COMPACT_FULL,      // Every data file.
} CompactGoal;

// Files of one spec and partition, oldest first.
typedef struct CompactGroup {
    FileList files;
    bool for_deletes; // Some file has too many deleted rows.
} CompactGroup;

typedef struct SkippedFile {
    const char *path, *reason;
} SkippedFile;

typedef VEC(SkippedFile) SkippedFiles;

// The first hundred, as an array that the caller owns.
json_t *skipped_files_to_json(const SkippedFiles *files);

typedef struct CompactPlan {
    VEC(CompactGroup) groups;
    SkippedFiles skipped; // Those that cannot be rewritten faithfully.
    const char *obstacle; // Why no file of the table can, or NULL.
} CompactPlan;

// The plan lives in `arena`, and borrows from the view.
CompactPlan compact_plan(const TableView *view, const Settings *settings, CompactGoal goal,
                         Arena *arena);
