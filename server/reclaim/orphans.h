// Finds the files below a table's location that nothing knows of, and queues them. The queue's
// rules (reclaim.h) then apply, so each is judged again after the grace period.
//
// 1. A file is known if the table, its archive, the queue or a job reaches it. If any part of that
//    cannot be read, nothing is queued.
// 2. A file younger than frazil.clean.orphan-age-ms, or older than the table's entry in the
//    catalog, is spared. A paused streaming writer commits its pending files when it resumes, so
//    while its checkpoint is kept, age counts back from that.
// 3. So are hidden files, as Spark spares them, and in _frazil/ all that no snapshot would name.
//    In a location that frazil did not choose, only the table's usual folders count.
// 4. If an unknown file has the name of a known one that the listing does not show, they may be one
//    file in two spellings, and nothing is queued.
// 5. An archived snapshot whose file is missing is expired.
#pragma once
#include "server/reclaim/reclaim.h"

typedef struct OrphanSearch {
    bool dry_run;
    const atomic_bool *cancel;
    size_t memory_budget; // For the list of orphans. Those beyond it are left for the next search.
    void (*report)(void *context, int64_t listed, int64_t expected);
    void *context;

    // Filled in.
    VEC(ObjectInfo) orphans;
    int64_t listed_files, left_files, expired_snapshots;
    const char *obstacle; // See reclaim_obstacle(). With one, it is a dry run.
} OrphanSearch;

// Safe from any thread. Results live in `arena`.
MUST_USE Status orphans_search(Catalog *catalog, int64_t ref, const char *table_uuid, Arena *arena,
                               OrphanSearch *search, Error *err);
