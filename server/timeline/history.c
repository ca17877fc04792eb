#include "server/timeline/history.h"

Status history_find(Db *db, const Table *table, int64_t snapshot_id, Arena *arena,
                    const Snapshot **out, Error *err)
{
    (void)db;
    (void)arena;
    (void)err;
    *out = metadata_snapshot(table->metadata, snapshot_id);
    return OK;
}

Status history_as_of(Db *db, const Table *table, int64_t time_ms, Arena *arena,
                     const Snapshot **out, Error *err)
{
    const Metadata *metadata = table->metadata;
    *out = NULL;
    for (size_t i = metadata->snapshot_log.count; i-- > 0;) {
        const SnapshotLogEntry *entry = &metadata->snapshot_log.items[i];
        if (entry->timestamp_ms <= time_ms)
            return history_find(db, table, entry->snapshot_id, arena, out, err);
    }
    return OK;
}
