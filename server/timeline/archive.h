// The snapshots that were copied out of a table's metadata, numbered without gaps from the oldest.
// One may be in the metadata as well. Only server/reclaim adds and removes them, since it keeps
// their files. Results are held by `arena`. Safe from any thread.
#pragma once
#include "server/catalog/catalog.h"

typedef struct Archived {
    int64_t position;         // 0: there is none,
    const Snapshot *snapshot; // and then this is NULL.
} Archived;

MUST_USE Status archive_find(Db *db, const Table *table, int64_t snapshot_id, Arena *arena,
                             Archived *out, Error *err);
MUST_USE Status archive_has(Db *db, const Table *table, int64_t snapshot_id, bool *out, Error *err);
// The first from this position on that was made at `since_ms` or later.
MUST_USE Status archive_next(Db *db, const Table *table, int64_t position, int64_t since_ms,
                             Arena *arena, Archived *out, Error *err);
MUST_USE Status archive_oldest(Db *db, const Table *table, Arena *arena, Archived *out, Error *err);
MUST_USE Status archive_newest(Db *db, const Table *table, Arena *arena, Archived *out, Error *err);
MUST_USE Status archive_count(Db *db, const Table *table, int64_t *out, Error *err);

MUST_USE Status archive_newest_within(Txn *txn, const Table *table, Arena *arena, Archived *out,
                                      Error *err);
MUST_USE Status archive_add(Txn *txn, const Table *table, Archived archived, Error *err);
MUST_USE Status archive_remove_through(Txn *txn, const Table *table, int64_t position, Error *err);
MUST_USE Status archive_forget(Txn *txn, int64_t ref, const char *table_uuid, Error *err);

// Keeps the entries of the snapshot log that `after`, a version without some of the table's
// snapshots, has lost.
MUST_USE Status archive_keep_log(Txn *txn, const Table *table, const Metadata *after, Error *err);
// The head of `main` at that time by those entries, or NO_SNAPSHOT.
MUST_USE Status archive_head_at(Db *db, const Table *table, int64_t time_ms, int64_t *out_id,
                                Error *err);
