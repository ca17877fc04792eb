// A table's retained snapshots: those in its metadata, and the older ones that were archived to
// keep that file small. An archived snapshot keeps its files until it expires, and reads like any
// other. A rollback or a savepoint puts one back in the metadata, and it may then be archived
// again. Results are held by `arena`. Safe from any thread.
#pragma once
#include "server/catalog/catalog.h"

// *out is NULL when the snapshot has expired, or never was.
MUST_USE Status history_find(Db *db, const Table *table, int64_t snapshot_id, Arena *arena,
                             const Snapshot **out, Error *err);

// The snapshot that was the head of `main` at that time; NULL if that is no longer retained.
MUST_USE Status history_as_of(Db *db, const Table *table, int64_t time_ms, Arena *arena,
                              const Snapshot **out, Error *err);
