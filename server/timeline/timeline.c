#include "server/timeline/timeline.h"

#include "base/clock.h"
#include "base/text.h"
#include "server/db/counters.h"
#include "server/timeline/consumers.h"

#define EVENT_LIFETIME_MS (7 * DAY_MS)

static const char *const origins[] = {
    [ORIGIN_ENGINE] = "engine", [ORIGIN_SERVICE] = "service", [ORIGIN_ROWS] = "rows"};

Status timeline_record(Txn *txn, int64_t ref, const char *table_uuid, int64_t time_ms,
                       const Event *event, Error *err)
{
    int64_t id;
    TRY(counter_next(txn, "events", &id, err));
    return txn_execute(
        txn,
        SQL("INSERT INTO events (id, ref, uuid, time_ms, origin, action, snapshot_id,"
            " parent_id, manifest_list, sent_manifest_list, row_preserving, row_map,"
            " is_retained)"
            " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)",
            db_int(id), db_int(ref), db_text(table_uuid), db_int(time_ms),
            db_text(origins[event->origin]), db_text(event->action), db_int(event->snapshot_id),
            db_int(event->parent_id), db_text(event->manifest_list),
            db_text(event->sent_manifest_list), db_int(event->row_preserving),
            db_text(event->row_map), db_int(event->snapshot_id != NO_SNAPSHOT)),
        NULL, err);
}

Status timeline_find(Db *db, int64_t ref, const char *table_uuid, int64_t snapshot_id, Arena *arena,
                     const Event **out, Error *err)
{
    DbRows rows;
    TRY(db_read(db,
                SQL("SELECT origin, action, parent_id, manifest_list, sent_manifest_list,"
                    " row_preserving, row_map FROM events"
                    " WHERE uuid = $1 AND snapshot_id = $2 AND ref = $3",
                    db_text(table_uuid), db_int(snapshot_id), db_int(ref)),
                arena, &rows, err));
    *out = NULL;
    if (!rows.count)
        return OK;
    const DbValue *row = rows.items[0];
    Event *event = ARENA_NEW(arena, Event);
    *event = (Event){.action = row[1].text,
                     .snapshot_id = snapshot_id,
                     .parent_id = row[2].integer,
                     .manifest_list = row[3].text,
                     .sent_manifest_list = row[4].text,
                     .row_preserving = row[5].integer,
                     .row_map = row[6].text};
    for (size_t i = 0; i < COUNT_OF(origins); i++) {
        if (text_equal(row[0].text, origins[i]))
            event->origin = (Origin)i;
    }
    *out = event;
    return OK;
}

// One seek in the index for each action.
#define LATEST(action)                                                                             \
    "(SELECT max(time_ms) FROM events WHERE uuid = $1 AND ref = $2"                                \
    " AND origin = 'engine' AND action = '" action "')"

Status timeline_activity(Db *db, int64_t ref, const char *table_uuid, Activity *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    // clang-format off
    TRY(db_read(db,
                SQL("SELECT " LATEST("overwrite") ", " LATEST("delete") ", " LATEST("replace") ", "
                    LATEST("append") ", " LATEST("update"),
                    db_text(table_uuid), db_int(ref)),
                &scratch, &rows, err));
    // clang-format on
    const DbValue *latest = rows.items[0];
    *out = (Activity){.rewrite_ms = MAX(latest[0].integer, latest[1].integer)};
    for (size_t i = 0; i < 4; i++)
        out->write_ms = MAX(out->write_ms, latest[i].integer);
    out->commit_ms = MAX(out->write_ms, latest[4].integer);
    return OK;
}

Status timeline_forget(Txn *txn, int64_t ref, const char *table_uuid, Error *err)
{
    TRY(consumers_forget(txn, ref, table_uuid, err));
    return txn_execute(
        txn,
        SQL("DELETE FROM events WHERE uuid = $1 AND ref = $2", db_text(table_uuid), db_int(ref)),
        NULL, err);
}

Status timeline_release(Txn *txn, int64_t ref, const char *table_uuid, int64_t snapshot_id,
                        Error *err)
{
    return txn_execute(
        txn,
        SQL("UPDATE events SET is_retained = 0"
            " WHERE uuid = $1 AND snapshot_id = $2 AND ref = $3 AND NOT EXISTS ("
            "SELECT 1 FROM archive WHERE uuid = $1 AND snapshot_id = $2 AND ref = $3)",
            db_text(table_uuid), db_int(snapshot_id), db_int(ref)),
        NULL, err);
}

Status timeline_prune(Db *db, int64_t now_ms, Error *err)
{
    return db_write(db,
                    SQL("DELETE FROM events WHERE is_retained = 0 AND time_ms < $1",
                        db_int(now_ms - EVENT_LIFETIME_MS)),
                    NULL, err);
}
