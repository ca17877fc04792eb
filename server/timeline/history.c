#include "server/timeline/history.h"

#include "server/timeline/archive.h"

Status history_find(Db *db, const Table *table, int64_t snapshot_id, Arena *arena,
                    const Snapshot **out, Error *err)
{
    *out = metadata_snapshot(table->metadata, snapshot_id);
    if (*out || snapshot_id == NO_SNAPSHOT)
        return OK;
    Archived archived;
    TRY(archive_find(db, table, snapshot_id, arena, &archived, err));
    *out = archived.snapshot;
    return OK;
}

Status history_as_of(Db *db, const Table *table, int64_t time_ms, Arena *arena,
                     const Snapshot **out, Error *err)
{
    const Metadata *metadata = table->metadata;
    for (size_t i = metadata->snapshot_log.count; i-- > 0;) {
        const SnapshotLogEntry *entry = &metadata->snapshot_log.items[i];
        if (entry->timestamp_ms <= time_ms)
            return history_find(db, table, entry->snapshot_id, arena, out, err);
    }
    int64_t id;
    TRY(archive_head_at(db, table, time_ms, &id, err));
    return history_find(db, table, id, arena, out, err);
}
