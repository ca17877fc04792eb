// Scan planning: the data files that may hold a filter's rows, with their deletes, a page at a
// time.
//
// 1. Files come in the order of the manifest list and of each manifest. Those never change, so a
//    position is all that it takes to go on, on any server and at any time.
// 2. Beside the cache, a call holds one page and a few manifests, however large the table is.
#pragma once
#include "storage/iceberg/expression.h"
#include "storage/iceberg/fileset.h"

typedef struct Scan {
    Storage storage;
    const Metadata *metadata;
    const Snapshot *snapshot; // NULL for a table with no rows yet.
    // An incremental scan has the files that appends added after this ancestor, with no deletes.
    bool is_incremental;
    int64_t start_id;
    const Expression *filter;
    int64_t rows_wanted; // Above 0: the plan may end once it is sure of so many matching rows.

    const Map *only_paths; // If not NULL, no other data file has a live row that matches.
    const FileSet *files;  // The snapshot's files, if they are at hand; or NULL.
} Scan;

// Zero-initialised, it is the start. Any values are safe.
typedef struct PlanPosition {
    size_t manifest, entry;
    int64_t sure_rows; // Matching rows that earlier pages are known to hold.
} PlanPosition;

typedef struct FileTask {
    const ContentFile *file;
    FileList deletes; // Tasks of one page share a delete file's address.
    Bytes residual;   // The part of the filter that rows must still pass, as JSON.
    bool matches_all;
    PlanPosition position;
} FileTask;

typedef struct PlanPage {
    VEC(FileTask) tasks;
    bool has_more;
    PlanPosition next;
} PlanPage;

// *out lives in `arena`. A start that is no ancestor of the snapshot is ERR_INVALID; otherwise it
// fails as manifest_read() does.
MUST_USE Status plan_page(const Scan *scan, PlanPosition from, Arena *arena, PlanPage *out,
                          Error *err);

// The manifests that the scan draws on, held by `arena`. Fails as plan_page() does.
MUST_USE Status plan_manifests(const Scan *scan, Arena *arena, const ManifestFiles **out,
                               Error *err);
