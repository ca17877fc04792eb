#include "server/jobs/schedule.h"

#include "base/clock.h"
#include "server/catalog/entries.h"

#define SELECT_LOOKS "SELECT ref, uuid, due_ms, wakes FROM schedule"

static Look look_from_row(const DbValue *row)
{
    return (Look){row[0].integer, row[1].text, row[2].integer, row[3].integer};
}

static DbValue soon(void)
{
    return db_int(clock_now_ms() + LOOK_DELAY_MS);
}

Status schedule_add(Txn *txn, int64_t ref, const char *uuid, Error *err)
{
    return txn_execute(txn,
                       SQL("INSERT INTO schedule (ref, uuid, due_ms, wakes)"
                           " VALUES ($1, $2, $3, 0) ON CONFLICT DO NOTHING",
                           db_int(ref), db_text(uuid), soon()),
                       NULL, err);
}

Status schedule_remove(Txn *txn, int64_t ref, const char *uuid, Error *err)
{
    return txn_execute(
        txn, SQL("DELETE FROM schedule WHERE ref = $1 AND uuid = $2", db_int(ref), db_text(uuid)),
        NULL, err);
}

Status schedule_wake(Txn *txn, int64_t ref, const char *uuid, Error *err)
{
    return txn_execute(txn,
                       SQL("UPDATE schedule SET wakes = wakes + 1,"
                           " due_ms = CASE WHEN due_ms < $3 THEN due_ms ELSE $3 END"
                           " WHERE ref = $1 AND uuid = $2",
                           db_int(ref), db_text(uuid), soon()),
                       NULL, err);
}

Status schedule_list(Txn *txn, int64_t ref, Arena *arena, Strings *out_uuids, Error *err)
{
    return source_texts(source_inside(txn),
                        SQL("SELECT uuid FROM schedule WHERE ref = $1", db_int(ref)), arena,
                        out_uuids, err);
}

Status schedule_wake_all(Db *db, Error *err)
{
    return db_write(
        db, SQL("UPDATE schedule SET wakes = wakes + 1, due_ms = $1 WHERE due_ms > $1", soon()),
        NULL, err);
}

Status schedule_follow_window(Db *db, const char *window, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(db_read(db, SQL("SELECT 1 FROM schedule_window WHERE times = $1", db_text(window)),
                &scratch, &rows, err));
    if (rows.count)
        return OK;
    TRY(schedule_wake_all(db, err));
    return db_write(db, SQL("UPDATE schedule_window SET times = $1", db_text(window)), NULL, err);
}

Status schedule_next(Db *db, Arena *arena, Looks *out, Error *err)
{
    DbRows rows;
    TRY(db_read(db, SQL_PLAIN(SELECT_LOOKS " ORDER BY due_ms LIMIT 32"), arena, &rows, err));
    *out = (Looks){0};
    for (size_t i = 0; i < rows.count; i++)
        VEC_PUSH(arena, *out, look_from_row(rows.items[i]));
    return OK;
}

Status schedule_get(Db *db, int64_t ref, const char *uuid, Look *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(db_read(db, SQL(SELECT_LOOKS " WHERE ref = $1 AND uuid = $2", db_int(ref), db_text(uuid)),
                &scratch, &rows, err));
    if (!rows.count && ref == MAIN_REF)
        return FAIL(err, ERR_NO_TABLE, "Table does not exist: %s", uuid);
    *out = rows.count ? look_from_row(rows.items[0]) : (Look){.ref = ref, .due_ms = NEVER_MS};
    out->uuid = uuid;
    return OK;
}

Status schedule_put(Db *db, const Look *look, Error *err)
{
    return db_write(db,
                    SQL("UPDATE schedule SET "
                        "due_ms = CASE WHEN wakes = $3 THEN $4 ELSE $5 END"
                        " WHERE ref = $1 AND uuid = $2",
                        db_int(look->ref), db_text(look->uuid), db_int(look->wakes),
                        db_int(look->due_ms), soon()),
                    NULL, err);
}
