#include "server/reclaim/queue.h"

#include "base/log.h"
#include "base/text.h"
#include "server/reclaim/pins.h"
#include "server/timeline/archive.h"
#include "storage/iceberg/side_state.h"
#include "storage/store/location.h"
#include "storage/write/row_map.h"

static const char *const kinds[] = {[KIND_FILE] = "file",
                                    [KIND_MANIFEST] = "manifest",
                                    [KIND_MANIFEST_LIST] = "manifest-list",
                                    [KIND_TABLE] = "table"};

static Status insert(Txn *txn, const char *table_uuid, Queued file, int64_t job, Error *err)
{
    return txn_execute(txn,
                       SQL("INSERT INTO deletions (uuid, location, kind, released_ms, job)"
                           " VALUES ($1, $2, $3, $4, $5) ON CONFLICT (uuid, location)"
                           " DO UPDATE SET released_ms = $4, job = $5,"
                           " kind = CASE WHEN deletions.kind = 'table' THEN 'table' ELSE $3 END",
                           db_text(table_uuid), db_text(file.location), db_text(kinds[file.kind]),
                           db_int(file.released_ms), db_int(job)),
                       NULL, err);
}

Status queue_add(Txn *txn, const char *table_uuid, Queued file, Error *err)
{
    return insert(txn, table_uuid, file, 0, err);
}

Status reclaim_hold(Txn *txn, const char *table_uuid, int64_t job, const char *location, Error *err)
{
    return insert(txn, table_uuid, (Queued){location, KIND_FILE, NEVER_MS}, job, err);
}

Status reclaim_keep(Txn *txn, const char *table_uuid, const char *location, Error *err)
{
    return txn_execute(txn,
                       SQL("DELETE FROM deletions WHERE uuid = $1 AND location = $2",
                           db_text(table_uuid), db_text(location)),
                       NULL, err);
}

Status reclaim_release(Txn *txn, const char *table_uuid, int64_t job, Error *err)
{
    return txn_execute(
        txn,
        SQL("UPDATE deletions SET job = 0, released_ms = $3 WHERE uuid = $1 AND job = $2",
            db_text(table_uuid), db_int(job), db_int(clock_now_ms())),
        NULL, err);
}

Status queue_read(Db *db, const char *table_uuid, Arena *arena, QueuedFiles *out, Error *err)
{
    DbRows rows;
    TRY(db_read(db,
                SQL("SELECT location, kind, released_ms FROM deletions WHERE uuid = $1",
                    db_text(table_uuid)),
                arena, &rows, err));
    *out = (QueuedFiles){0};
    for (size_t i = 0; i < rows.count; i++) {
        Queued file = {.location = rows.items[i][0].text, .released_ms = rows.items[i][2].integer};
        while (file.kind < KIND_TABLE && !text_equal(kinds[file.kind], rows.items[i][1].text))
            file.kind++;
        VEC_PUSH(arena, *out, file);
    }
    return OK;
}

Status queue_remove(Db *db, const char *table_uuid, QueuedFiles files, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(db, &txn, err));
    for (size_t i = 0; i < files.count; i++)
        TRY(txn_execute(
            &txn,
            SQL("DELETE FROM deletions WHERE uuid = $1 AND location = $2 AND released_ms = $3",
                db_text(table_uuid), db_text(files.items[i].location),
                db_int(files.items[i].released_ms)),
            NULL, err));
    return txn_commit(&txn, err);
}

Status queue_clear(Txn *txn, const char *table_uuid, Error *err)
{
    return txn_execute(txn, SQL("DELETE FROM deletions WHERE uuid = $1", db_text(table_uuid)), NULL,
                       err);
}

Status queue_hand_over(Txn *txn, const char *from_uuid, const char *to_uuid, Error *err)
{
    if (text_equal(from_uuid, to_uuid))
        return OK;
    TRY(txn_execute(
        txn,
        SQL("UPDATE deletions SET uuid = $2 WHERE uuid = $1 AND NOT EXISTS"
            " (SELECT 1 FROM deletions d WHERE d.uuid = $2 AND d.location = deletions.location)",
            db_text(from_uuid), db_text(to_uuid)),
        NULL, err));
    return queue_clear(txn, from_uuid, err);
}

Status reclaim_next_due(Db *db, const char *table_uuid, const Settings *settings, int64_t *out_ms,
                        Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(db_read(db,
                SQL("SELECT min(released_ms) FROM deletions WHERE uuid = $1 AND job = 0",
                    db_text(table_uuid)),
                &scratch, &rows, err));
    const DbValue first = rows.items[0][0];
    *out_ms =
        first.kind == DB_NULL ? NEVER_MS : clock_after(first.integer, settings->clean_grace_ms);
    return OK;
}

Status reclaim_last_released(Db *db, const char *table_uuid, int64_t *out_ms, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(db_read(db,
                SQL("SELECT COALESCE(max(released_ms), 0) FROM deletions"
                    " WHERE uuid = $1 AND job = 0",
                    db_text(table_uuid)),
                &scratch, &rows, err));
    *out_ms = rows.items[0][0].integer;
    return OK;
}

static void release_statistics(const StatisticsFiles *before, const StatisticsFiles *after,
                               int64_t now_ms, Arena *arena, QueuedFiles *out)
{
    Map kept = {0};
    for (size_t i = 0; i < after->count; i++)
        map_entry(&kept, bytes_of(after->items[i].path), arena);
    for (size_t i = 0; i < before->count; i++) {
        if (!map_has(&kept, bytes_of(before->items[i].path)))
            VEC_PUSH(arena, *out, (Queued){before->items[i].path, KIND_FILE, now_ms});
    }
}

void queue_release_snapshot(const Snapshot *snapshot, int64_t now_ms, Arena *arena,
                            QueuedFiles *files)
{
    if (snapshot->manifest_list)
        VEC_PUSH(arena, *files, (Queued){snapshot->manifest_list, KIND_MANIFEST_LIST, now_ms});
    const Strings state = side_state_named_by(snapshot, arena);
    for (size_t i = 0; i < state.count; i++)
        VEC_PUSH(arena, *files, (Queued){state.items[i], KIND_FILE, now_ms});
    for (size_t i = 0; i < snapshot->manifests.count; i++)
        VEC_PUSH(arena, *files, (Queued){snapshot->manifests.items[i], KIND_MANIFEST, now_ms});
}

// Snapshots keep their order, so none has gone if the last is still in its place.
static bool keeps_all_snapshots(const Metadata *before, const Metadata *after)
{
    const size_t count = before->snapshots.count;
    return count && count <= after->snapshots.count &&
           before->snapshots.items[count - 1] == after->snapshots.items[count - 1];
}

QueuedFiles queue_released_by(const Metadata *before, const Metadata *after, int64_t now_ms,
                              Arena *arena)
{
    QueuedFiles files = {0};
    const bool all_kept = keeps_all_snapshots(before, after);
    for (size_t i = 0; !all_kept && i < before->snapshots.count; i++) {
        const Snapshot *snapshot = before->snapshots.items[i];
        const char *row_map = row_map_in_use(before, snapshot);
        if (row_map && !row_map_in_use(after, snapshot))
            VEC_PUSH(arena, files, (Queued){row_map, KIND_FILE, now_ms});
        if (!metadata_snapshot(after, snapshot->id))
            queue_release_snapshot(snapshot, now_ms, arena, &files);
    }
    release_statistics(&before->statistics, &after->statistics, now_ms, arena, &files);
    release_statistics(&before->partition_statistics, &after->partition_statistics, now_ms, arena,
                       &files);

    // The log is trimmed from its front.
    const char *oldest = after->metadata_log.count ? after->metadata_log.items[0].location : NULL;
    for (size_t i = 0; !text_equal(before->file, after->file) && i <= before->metadata_log.count;
         i++) {
        const char *location =
            i < before->metadata_log.count ? before->metadata_log.items[i].location : before->file;
        if (text_equal(location, oldest))
            break;
        VEC_PUSH(arena, files, (Queued){location, KIND_FILE, now_ms});
    }
    return files;
}

Status queue_record_commit(Txn *txn, const TableEvent *event, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Metadata *before = event->before->metadata, *after = event->after->metadata;
    const QueuedFiles files = queue_released_by(before, after, event->time_ms, &scratch);
    for (size_t i = 0; i < files.count; i++) {
        // A sweep would spare an archived snapshot's files too, but only after reading them.
        bool is_pinned = false;
        if (files.items[i].kind == KIND_MANIFEST_LIST)
            TRY(pin_exists(txn, event->uuid, location_canonical(files.items[i].location, &scratch),
                           &is_pinned, err));
        if (!is_pinned)
            TRY(queue_add(txn, event->uuid, files.items[i], err));
    }
    for (size_t i = keeps_all_snapshots(before, after) ? 0 : before->snapshots.count; i-- > 0;) {
        const int64_t id = before->snapshots.items[i]->id;
        if (!metadata_snapshot(after, id))
            TRY(timeline_release(txn, event->ref, event->uuid, id, err));
    }
    return OK;
}

Status queue_discard(Db *db, const char *table_uuid, Strings files, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(db, &txn, err));
    // A file that is already queued keeps its place, and a table that has gone has no queue.
    for (size_t i = 0; i < files.count; i++)
        TRY(txn_execute(&txn,
                        SQL("INSERT INTO deletions (uuid, location, kind, released_ms, job)"
                            " SELECT $1, $2, 'file', $3, 0"
                            " WHERE EXISTS (SELECT 1 FROM locations WHERE uuid = $1)"
                            " OR EXISTS (SELECT 1 FROM purges WHERE uuid = $1)"
                            " ON CONFLICT DO NOTHING",
                            db_text(table_uuid), db_text(files.items[i]), db_int(clock_now_ms())),
                        NULL, err));
    return txn_commit(&txn, err);
}

void reclaim_discard(Db *db, const char *table_uuid, Strings files)
{
    Error err;
    if (files.count && queue_discard(db, table_uuid, files, &err) != OK)
        log_warning("%s and %zu more files stay as orphans: %s", files.items[0], files.count - 1,
                    err.message);
}
