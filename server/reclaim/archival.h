// Snapshots enter and leave the archive (server/timeline/archive.h) here, in the same transaction
// as the pins on their files. Safe from any thread.
#pragma once
#include "server/reclaim/reclaim.h"

// Copies snapshots of the table, the oldest first, after which they may leave its metadata. It
// reads each of their lists and manifests once. ERR_CONFLICT if the archive changed meanwhile.
MUST_USE Status archival_add(Catalog *catalog, const Table *table, const Snapshot *const *snapshots,
                             size_t count, const atomic_bool *cancel, Error *err);

// Expires the archived snapshots up to this position, and queues the files that only they kept.
MUST_USE Status archival_expire(Db *db, const Table *table, int64_t position, int64_t *out_count,
                                Error *err);
// All of them, in the transaction that purges the table.
MUST_USE Status archival_purge(Txn *txn, const Table *table, int64_t now_ms, Error *err);

// Engines do not know of the archive, so their cleaners take its files, the oldest first. Finds the
// last position that has lost its manifest list, in a few requests; or 0.
MUST_USE Status archival_find_lost(Catalog *catalog, const Table *table, int64_t *out, Error *err);
