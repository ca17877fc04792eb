#include "server/timeline/timeline.h"

#include "base/clock.h"
#include "base/text.h"
#include "server/catalog/versions.h"
#include "server/db/counters.h"
#include "server/timeline/consumers.h"

#define EVENT_LIFETIME_MS (7 * DAY_MS)

#define SELECT_EVENTS                                                                              \
    "SELECT id, time_ms, origin, action, snapshot_id, parent_id, manifest_list,"                   \
    " sent_manifest_list, row_preserving, row_map, heading, detail FROM"

// A catalog ref also has the events of its layers (server/catalog/versions.h).
#define SELECT_EVENTS_OF(ref, rest)                                                                \
    ((ref) == MAIN_REF ? SELECT_EVENTS " events e WHERE e.ref = $2 AND uuid = $1" rest             \
                       : SELECT_EVENTS                                                             \
         " layers l CROSS JOIN events e WHERE l.ref = $2"                                          \
         " AND e.ref = l.layer AND id <= l.last_event AND uuid = $1" rest)

static const char *const origins[] = {[ORIGIN_ENGINE] = "engine",
                                      [ORIGIN_SERVICE] = "service",
                                      [ORIGIN_ROWS] = "rows",
                                      [ORIGIN_REQUEST] = "request"};

const char *origin_name(Origin origin)
{
    return origins[origin];
}

Event event_of_snapshot(const Snapshot *snapshot, Event event)
{
    event.action = *snapshot->operation ? snapshot->operation : "update";
    event.snapshot_id = snapshot->id;
    event.parent_id = snapshot->parent_id;
    event.manifest_list = snapshot->manifest_list;
    if (!event.sent_manifest_list)
        event.sent_manifest_list = snapshot->manifest_list;
    return event;
}

Status timeline_record(Txn *txn, int64_t ref, const char *table_uuid, int64_t time_ms,
                       const Event *event, Error *err)
{
    int64_t id;
    TRY(counter_next(txn, "events", &id, err));
    return txn_execute(
        txn,
        SQL("INSERT INTO events (id, ref, uuid, time_ms, origin, action, snapshot_id,"
            " parent_id, manifest_list, sent_manifest_list, row_preserving, row_map,"
            " is_retained, heading, detail)"
            " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)",
            db_int(id), db_int(ref), db_text(table_uuid), db_int(time_ms),
            db_text(origins[event->origin]), db_text(event->action), db_int(event->snapshot_id),
            db_int(event->parent_id), db_text(event->manifest_list),
            db_text(event->sent_manifest_list), db_int(event->row_preserving),
            db_text(event->row_map), db_int(event->snapshot_id != NO_SNAPSHOT),
            db_text(event->heading ? event->heading : "commit"), db_text(event->detail)),
        NULL, err);
}

static Status read_events(Db *db, Statement query, Arena *arena, LoggedEvents *out, Error *err)
{
    DbRows rows;
    TRY(db_read(db, query, arena, &rows, err));
    *out = (LoggedEvents){0};
    for (size_t i = 0; i < rows.count; i++) {
        const DbValue *row = rows.items[i];
        Event event = {.action = row[3].text,
                       .snapshot_id = row[4].integer,
                       .parent_id = row[5].integer,
                       .manifest_list = row[6].text,
                       .sent_manifest_list = row[7].text,
                       .row_preserving = row[8].integer,
                       .row_map = row[9].text,
                       .heading = row[10].text,
                       .detail = row[11].text};
        for (size_t origin = 0; origin < COUNT_OF(origins); origin++) {
            if (text_equal(row[2].text, origins[origin]))
                event.origin = (Origin)origin;
        }
        VEC_PUSH(arena, *out, (LoggedEvent){row[0].integer, row[1].integer, event});
    }
    return OK;
}

Status timeline_find(Db *db, int64_t ref, const char *table_uuid, int64_t snapshot_id, Arena *arena,
                     const Event **out, Error *err)
{
    LoggedEvents found;
    TRY(read_events(db,
                    SQL(SELECT_EVENTS_OF(ref, " AND snapshot_id = $3"), db_text(table_uuid),
                        db_int(ref), db_int(snapshot_id)),
                    arena, &found, err));
    const LoggedEvent *newest = NULL; // A merge may have brought it in more than once.
    for (size_t i = 0; i < found.count; i++)
        newest = !newest || found.items[i].id > newest->id ? &found.items[i] : newest;
    *out = newest ? &newest->event : NULL;
    return OK;
}

Status timeline_list(Db *db, const Table *table, const char *heading, int64_t below_id,
                     int64_t limit, Arena *arena, LoggedEvents *out, Error *err)
{
    return read_events(
        db,
        SQL(SELECT_EVENTS_OF(table->name.ref, " AND id < $3 AND heading = COALESCE($4, heading)"
                                              " ORDER BY id DESC LIMIT $5"),
            db_text(table->metadata->uuid), db_int(table->name.ref), db_int(below_id),
            db_text(heading), db_int(limit)),
        arena, out, err);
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

static Status follow_table(void *unused, Txn *txn, const TableEvent *change, Error *err)
{
    (void)unused;
    if (!change->after) {
        TRY(consumers_forget(txn, change->ref, change->uuid, err));
        return txn_execute(txn,
                           SQL("DELETE FROM events WHERE uuid = $1 AND ref = $2",
                               db_text(change->uuid), db_int(change->ref)),
                           NULL, err);
    }
    const Metadata *metadata = change->after->metadata;
    const bool lacks_events = change->kind == TABLE_CREATED && !change->has_timeline;
    for (size_t i = 0; lacks_events && i < metadata->snapshots.count; i++) {
        const Snapshot *snapshot = metadata->snapshots.items[i];
        const Event event = event_of_snapshot(snapshot, (Event){.origin = ORIGIN_ENGINE});
        TRY(timeline_record(txn, change->ref, change->uuid,
                            MIN(snapshot->timestamp_ms, change->time_ms), &event, err));
    }
    return OK;
}

// Refs that were made from the branch still see its events, until those are pruned.
static Status leave_branch(Txn *txn, int64_t ref, const char *table_uuid, Error *err)
{
    return txn_execute(txn,
                       SQL("UPDATE events SET is_retained = 0 WHERE uuid = $1 AND ref = $2",
                           db_text(table_uuid), db_int(ref)),
                       NULL, err);
}

static Status follow_branch(Txn *txn, int64_t ref, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Strings uuids;
    TRY(versions_list_written(source_inside(txn), ref, &scratch, &uuids, err));
    for (size_t i = 0; i < uuids.count; i++)
        TRY(leave_branch(txn, ref, uuids.items[i], err));
    return txn_execute(txn, SQL("DELETE FROM consumers WHERE ref = $1", db_int(ref)), NULL, err);
}

void timeline_subscribe(Catalog *catalog)
{
    catalog_subscribe(catalog, (CatalogListener){.record = follow_table, .leave = follow_branch});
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
