// The durable queue of files to delete. Only server/reclaim uses this.
#pragma once
#include "server/reclaim/reclaim.h"

// In the order in which files are deleted: each kind may name those before it.
typedef enum FileKind {
    KIND_FILE, // Stands for itself alone.
    KIND_MANIFEST,
    KIND_MANIFEST_LIST,
    KIND_TABLE, // A metadata file that stands for all that it reaches.
} FileKind;

typedef struct Queued {
    const char *location;
    FileKind kind;
    int64_t released_ms; // NEVER_MS while a job holds it.
} Queued;

typedef VEC(Queued) QueuedFiles;

// What `before` refers to and `after` no longer does. The result borrows from `before`.
QueuedFiles queue_released_by(const Metadata *before, const Metadata *after, int64_t now_ms,
                              Arena *arena);
void queue_release_snapshot(const Snapshot *snapshot, int64_t now_ms, Arena *arena,
                            QueuedFiles *files);

// Queues what a commit has released.
MUST_USE Status queue_record_commit(Txn *txn, const TableEvent *event, Error *err);
MUST_USE Status queue_discard(Db *db, const char *table_uuid, Strings files, Error *err);
MUST_USE Status queue_add(Txn *txn, const char *table_uuid, Queued file, Error *err);
MUST_USE Status queue_read(Db *db, const char *table_uuid, Arena *arena, QueuedFiles *out,
                           Error *err);
// A file that has been queued again since it was read stays.
MUST_USE Status queue_remove(Db *db, const char *table_uuid, QueuedFiles files, Error *err);
MUST_USE Status queue_clear(Txn *txn, const char *table_uuid, Error *err);
MUST_USE Status queue_hand_over(Txn *txn, const char *from_uuid, const char *to_uuid, Error *err);
