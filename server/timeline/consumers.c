#include "server/timeline/consumers.h"

#include "base/clock.h"
#include "server/catalog/tables.h"

#include <inttypes.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

#define OF_TABLE " WHERE ref = $1 AND uuid = $2"
#define TABLE_VALUES(table) db_int((table)->name.ref), db_text((table)->metadata->uuid)
#define SELECT_CONSUMERS                                                                           \
    "SELECT name, branch, snapshot_id, max_age_ms, created_ms, acknowledged_ms"                    \
    " FROM consumers" OF_TABLE

static Status read_consumers(Db *db, Statement query, Arena *arena, Consumers *out, Error *err)
{
    DbRows rows;
    TRY(db_read(db, query, arena, &rows, err));
    *out = (Consumers){0};
    for (size_t i = 0; i < rows.count; i++) {
        const DbValue *row = rows.items[i];
        VEC_PUSH(arena, *out,
                 (Consumer){.name = row[0].text,
                            .hold = {row[1].text, row[2].integer, row[3].integer},
                            .created_ms = row[4].integer,
                            .acknowledged_ms = row[5].integer});
    }
    return OK;
}

static Status read_all(Db *db, int64_t ref, const char *table_uuid, Arena *arena, Consumers *out,
                       Error *err)
{
    return read_consumers(db,
                          SQL(SELECT_CONSUMERS " ORDER BY name", db_int(ref), db_text(table_uuid)),
                          arena, out, err);
}

Status consumers_holds(Db *db, int64_t ref, const char *table_uuid, Arena *arena,
                       ConsumerHolds *out, Error *err)
{
    Consumers consumers;
    TRY(read_all(db, ref, table_uuid, arena, &consumers, err));
    *out = (ConsumerHolds){0};
    for (size_t i = 0; i < consumers.count; i++)
        VEC_PUSH(arena, *out, consumers.items[i].hold);
    return OK;
}

Status consumers_list(Db *db, const Table *table, Arena *arena, Consumers *out, Error *err)
{
    return read_all(db, table->name.ref, table->metadata->uuid, arena, out, err);
}

static Status missing(const char *name, Error *err)
{
    return FAIL(err, ERR_NOT_FOUND, "Consumer does not exist: %.255s", name);
}

Status consumer_get(Db *db, const Table *table, const char *name, Arena *arena, Consumer *out,
                    Error *err)
{
    Consumers found;
    TRY(read_consumers(db,
                       SQL(SELECT_CONSUMERS " AND name = $3", TABLE_VALUES(table), db_text(name)),
                       arena, &found, err));
    if (!found.count)
        return missing(name, err);
    *out = found.items[0];
    return OK;
}

static Status check_name(const char *name, Error *err)
{
    const size_t length = strlen(name);
    if (length && length <= NAME_BYTES_MAX && strspn(name, NAME_CHARACTERS) == length &&
        *name != '.')
        return OK;
    return FAIL(err, ERR_INVALID,
                "Invalid consumer name \"%.255s\": it must be 1 to 255 ASCII letters, digits, _, - "
                "and dots, with no dot first",
                name);
}

Status consumer_create(Db *db, const Table *table, Consumer *consumer, Error *err)
{
    TRY(check_name(consumer->name, err));
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(db, &txn, err));
    TRY(catalog_need_table(&txn, table, err));
    consumer->created_ms = clock_now_ms();
    int64_t added;
    TRY(txn_execute(&txn,
                    SQL("INSERT INTO consumers (ref, uuid, name, branch, snapshot_id, max_age_ms,"
                        " created_ms) VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING",
                        TABLE_VALUES(table), db_text(consumer->name),
                        db_text(consumer->hold.branch), db_int(consumer->hold.snapshot_id),
                        db_int(consumer->hold.max_age_ms), db_int(consumer->created_ms)),
                    &added, err));
    if (!added)
        return FAIL(err, ERR_EXISTS, "Consumer already exists: %s", consumer->name);
    DbRows rows;
    TRY(txn_query(&txn, SQL("SELECT count(*) FROM consumers" OF_TABLE, TABLE_VALUES(table)),
                  &scratch, &rows, err));
    if (rows.items[0][0].integer > CONSUMERS_MAX)
        return FAIL(err, ERR_TOO_LARGE, "A table may have at most %d consumers", CONSUMERS_MAX);
    return txn_commit(&txn, err);
}

Status consumer_advance(Db *db, const Table *table, Consumer *consumer, const int64_t *expected_id,
                        Error *err)
{
    const char *name = consumer->name;
    consumer->acknowledged_ms = clock_now_ms();
    int64_t changed;
    TRY(db_write(db,
                 SQL("UPDATE consumers SET snapshot_id = $4, acknowledged_ms = $5" OF_TABLE
                     " AND name = $3 AND snapshot_id IN ($4, COALESCE($6, snapshot_id))",
                     TABLE_VALUES(table), db_text(name), db_int(consumer->hold.snapshot_id),
                     db_int(consumer->acknowledged_ms),
                     expected_id ? db_int(*expected_id) : db_text(NULL)),
                 &changed, err));
    if (changed)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    Consumer stored;
    TRY(consumer_get(db, table, name, &scratch, &stored, err));
    const int64_t id = stored.hold.snapshot_id;
    return FAIL(err, ERR_CONFLICT, "Consumer %s has moved meanwhile: it is at %s", name,
                id == NO_SNAPSHOT ? "earliest" : arena_printf(&scratch, "%" PRId64, id));
}

Status consumer_delete(Db *db, const Table *table, const char *name, Error *err)
{
    int64_t changed;
    TRY(db_write(
        db,
        SQL("DELETE FROM consumers" OF_TABLE " AND name = $3", TABLE_VALUES(table), db_text(name)),
        &changed, err));
    return changed ? OK : missing(name, err);
}

Status consumers_forget(Txn *txn, int64_t ref, const char *table_uuid, Error *err)
{
    return txn_execute(txn, SQL("DELETE FROM consumers" OF_TABLE, db_int(ref), db_text(table_uuid)),
                       NULL, err);
}
