// The one place that deletes files. Safe from any thread.
//
// 1. A file is queued in the same transaction that drops the reference to it, whoever commits. An
//    expired snapshot is queued as its manifest list, and stands for all that it reaches.
// 2. A queued file is deleted after the table's grace period, and only if nothing then reaches it:
//    no retained or archived snapshot, side state, row map, statistics or metadata-log entry, no
//    running job, no other catalog ref (sharing.h), no version of its Delta log
//    (server/jobs/mirror_report.h), and nothing queued whose own grace has not passed.
// 3. If any part of what the table retains cannot be read, nothing is deleted.
// 4. Only files below the table's own location are deleted. Paths are compared in one spelling.
// 5. gc.enabled=false stops all deletion, and so does being registered, until services are enabled.
//    So does a hold (holds.h).
// 6. Files go before those that name them, and queue rows go last, so a crash loses track of none.
// 7. The fence of the catalog's database (db_fenced()) is checked before each thousand files.
//    Whoever was paused can finish only those, which it chose while it had its lease.
#pragma once
#include "server/catalog/policy.h"
#include "server/commit/coordinator.h"

#include <stdatomic.h>

// Makes commits, drops and failed commits feed the queue. Call it once, before any of those.
void reclaim_subscribe(Coordinator *coordinator);

// Why nothing of the table may be deleted, or NULL.
const char *reclaim_obstacle(const Table *table, const Settings *settings);

// A folder that its owner chose may hold other things; one that we named holds only the table.
bool reclaim_named_folder(const char *folder, const char *table_uuid);

// Queues files that nothing should refer to. A failure is logged, and leaves them as orphans.
void reclaim_discard(Db *db, const char *table_uuid, Strings files);

// A job notes each file before writing it. The file is safe while the job holds it; after that it
// is queued, unless the job has said that it is in the table.
MUST_USE Status reclaim_hold(Txn *txn, const char *table_uuid, int64_t job, const char *location,
                             Error *err);
MUST_USE Status reclaim_keep(Txn *txn, const char *table_uuid, const char *location, Error *err);
MUST_USE Status reclaim_release(Txn *txn, const char *table_uuid, int64_t job, Error *err);

// When the first of the table's queued files is due, or NEVER_MS.
MUST_USE Status reclaim_next_due(Db *db, const char *table_uuid, const Settings *settings,
                                 int64_t *out_ms, Error *err);

// When the last of them was released, or 0.
MUST_USE Status reclaim_last_released(Db *db, const char *table_uuid, int64_t *out_ms, Error *err);

// Fails, naming the file, unless the manifests of every ref's head can be read from the store.
MUST_USE Status reclaim_check_heads(Store *store, const Metadata *metadata, Error *err);

typedef struct Sweep {
    bool dry_run;
    // For a dry run: a version to judge by, as if it had just been committed. Or NULL.
    const Metadata *supposed;
    int64_t supposed_position; // For a dry run: as if the archive had expired up to here.
    int64_t cleared_ms;        // What was released later is not due, whatever the grace period.
    const atomic_bool *cancel;
    Strings files;        // Filled in: those deleted, or that would be.
    const char *obstacle; // Filled in: see reclaim_obstacle().
} Sweep;

// Deletes the table's files that are due. Results live in `arena`.
MUST_USE Status reclaim_sweep(Catalog *catalog, int64_t ref, const char *table_uuid, Arena *arena,
                              Sweep *sweep, Error *err);

// Lets the catalog's listeners refuse a deletion. The UUID is NULL for a purge.
MUST_USE Status reclaim_ask_consent(const Catalog *catalog, const char *table_uuid, Error *err);

// Deletes markers of the server's own (server/recovery/marker.h), which no table refers to.
MUST_USE Status reclaim_markers(Store *store, const char *folder, Strings markers, Error *err);

// A purged table's files stay while it can be restored (dropped.h), and registering its last
// metadata file also brings it back. *out_uuid, in `arena`, is the table whose time comes first, or
// NULL.
MUST_USE Status reclaim_next_purge(Db *db, Arena *arena, const char **out_uuid, int64_t *out_due_ms,
                                   Error *err);
// Forgets a purge that is waiting, so that its files stay.
MUST_USE Status reclaim_call_off_purge(Txn *txn, const char *table_uuid, Error *err);
// After a failure the purge stays, and is due again later.
MUST_USE Status reclaim_purge(Catalog *catalog, const char *table_uuid, const atomic_bool *cancel,
                              Error *err);
