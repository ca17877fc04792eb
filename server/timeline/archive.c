#include "server/timeline/archive.h"

#include "server/timeline/timeline.h"

#define OF_TABLE " WHERE ref = $1 AND uuid = $2"
#define TABLE_KEY(table) db_int((table)->name.ref), db_text((table)->metadata->uuid)
#define SELECT_ARCHIVED "SELECT place, snapshot FROM archive" OF_TABLE
#define SELECT_NEWEST SELECT_ARCHIVED " ORDER BY place DESC LIMIT 1"

static Status archived_from_rows(DbRows rows, Arena *arena, Archived *out, Error *err)
{
    *out = (Archived){0};
    if (!rows.count)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    json_t *json;
    out->position = rows.items[0][0].integer;
    TRY(json_parse(bytes_of(rows.items[0][1].text), &scratch, &json, err));
    return snapshot_from_json(json, arena, &out->snapshot, err);
}

static Status read_archived(Db *db, Statement query, Arena *arena, Archived *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(db_read(db, query, &scratch, &rows, err));
    return archived_from_rows(rows, arena, out, err);
}

// Leaves *out as it is when there is no row, or a null.
static Status read_number(Db *db, Statement query, int64_t *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(db_read(db, query, &scratch, &rows, err));
    if (rows.count && rows.items[0][0].kind != DB_NULL)
        *out = rows.items[0][0].integer;
    return OK;
}

Status archive_find(Db *db, const Table *table, int64_t snapshot_id, Arena *arena, Archived *out,
                    Error *err)
{
    return read_archived(
        db, SQL(SELECT_ARCHIVED " AND snapshot_id = $3", TABLE_KEY(table), db_int(snapshot_id)),
        arena, out, err);
}

Status archive_has(Db *db, const Table *table, int64_t snapshot_id, bool *out, Error *err)
{
    int64_t position = 0;
    TRY(read_number(db,
                    SQL("SELECT place FROM archive" OF_TABLE " AND snapshot_id = $3",
                        TABLE_KEY(table), db_int(snapshot_id)),
                    &position, err));
    *out = position;
    return OK;
}

Status archive_next(Db *db, const Table *table, int64_t position, int64_t since_ms, Arena *arena,
                    Archived *out, Error *err)
{
    return read_archived(db,
                         SQL(SELECT_ARCHIVED " AND place >= $3 AND time_ms >= $4"
                                             " ORDER BY place LIMIT 1",
                             TABLE_KEY(table), db_int(position), db_int(since_ms)),
                         arena, out, err);
}

Status archive_oldest(Db *db, const Table *table, Arena *arena, Archived *out, Error *err)
{
    return archive_next(db, table, 0, INT64_MIN, arena, out, err);
}

Status archive_newest(Db *db, const Table *table, Arena *arena, Archived *out, Error *err)
{
    return read_archived(db, SQL(SELECT_NEWEST, TABLE_KEY(table)), arena, out, err);
}

Status archive_count(Db *db, const Table *table, int64_t *out, Error *err)
{
    *out = 0;
    return read_number(db,
                       SQL("SELECT (SELECT max(place) FROM archive" OF_TABLE ") + 1"
                           " - (SELECT min(place) FROM archive" OF_TABLE ")",
                           TABLE_KEY(table)),
                       out, err);
}

Status archive_newest_within(Txn *txn, const Table *table, Arena *arena, Archived *out, Error *err)
{
    DbRows rows;
    TRY(txn_query(txn, SQL(SELECT_NEWEST, TABLE_KEY(table)), arena, &rows, err));
    return archived_from_rows(rows, arena, out, err);
}

Status archive_add(Txn *txn, const Table *table, Archived archived, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Snapshot *snapshot = archived.snapshot;
    return txn_execute(txn,
                       SQL("INSERT INTO archive (ref, uuid, place, snapshot_id, time_ms, snapshot)"
                           " VALUES ($1, $2, $3, $4, $5, $6)",
                           TABLE_KEY(table), db_int(archived.position), db_int(snapshot->id),
                           db_int(snapshot->timestamp_ms),
                           db_text(arena_string(&scratch, snapshot->text))),
                       NULL, err);
}

Status archive_remove_through(Txn *txn, const Table *table, int64_t position, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(txn_query(txn,
                  SQL("DELETE FROM archive" OF_TABLE " AND place <= $3 RETURNING snapshot_id",
                      TABLE_KEY(table), db_int(position)),
                  &scratch, &rows, err));
    for (size_t i = 0; i < rows.count; i++) {
        const int64_t id = rows.items[i][0].integer;
        if (!metadata_snapshot(table->metadata, id))
            TRY(timeline_release(txn, table->name.ref, table->metadata->uuid, id, err));
    }
    return txn_execute(txn,
                       SQL("DELETE FROM archived_log" OF_TABLE " AND since_ms < COALESCE(("
                           "SELECT since_ms FROM archived_log kept" OF_TABLE " AND EXISTS ("
                           "SELECT 1 FROM archive" OF_TABLE " AND snapshot_id = kept.snapshot_id)"
                           " ORDER BY since_ms LIMIT 1), $3)",
                           TABLE_KEY(table), db_int(INT64_MAX)),
                       NULL, err);
}

Status archive_forget(Txn *txn, int64_t ref, const char *table_uuid, Error *err)
{
    TRY(txn_execute(txn, SQL("DELETE FROM archive" OF_TABLE, db_int(ref), db_text(table_uuid)),
                    NULL, err));
    return txn_execute(
        txn, SQL("DELETE FROM archived_log" OF_TABLE, db_int(ref), db_text(table_uuid)), NULL, err);
}

Status archive_keep_log(Txn *txn, const Table *table, const Metadata *after, Error *err)
{
    const SnapshotLogEntry *log = table->metadata->snapshot_log.items;
    const size_t count = table->metadata->snapshot_log.count;
    for (size_t i = 0; i + MAX(after->snapshot_log.count, 1) < count; i++) {
        if (log[i].timestamp_ms >= log[i + 1].timestamp_ms)
            continue;
        TRY(txn_execute(txn,
                        SQL("INSERT INTO archived_log (ref, uuid, since_ms, until_ms, snapshot_id)"
                            " VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
                            TABLE_KEY(table), db_int(log[i].timestamp_ms),
                            db_int(log[i + 1].timestamp_ms), db_int(log[i].snapshot_id)),
                        NULL, err));
    }
    return OK;
}

Status archive_head_at(Db *db, const Table *table, int64_t time_ms, int64_t *out_id, Error *err)
{
    *out_id = NO_SNAPSHOT;
    return read_number(
        db,
        SQL("SELECT CASE WHEN until_ms > $3 THEN snapshot_id END FROM archived_log" OF_TABLE
            " AND since_ms <= $3 ORDER BY since_ms DESC LIMIT 1",
            TABLE_KEY(table), db_int(time_ms)),
        out_id, err);
}
