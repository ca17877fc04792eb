#include "server/ingest/stream_log.h"

#include "base/random.h"

#define SELECT                                                                                     \
    "SELECT name, version, definition, state, error, pins, start, epoch, created_ms FROM streams"

static DbValue db_json(const json_t *json, Arena *arena)
{
    Buffer text = {0};
    if (!json)
        return db_text(NULL);
    json_write(&text, json);
    return db_text((const char *)buffer_move(&text, arena).data);
}

Status stream_log_add(Db *db, const StreamRow *row, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const DbValue definition = db_json(row->definition, &scratch);
    const DbValue pins = db_json(row->pins, &scratch), start = db_json(row->start, &scratch);
    int64_t added;
    TRY(db_write(db,
                 SQL("INSERT INTO streams (name, version, definition, state, pins, start, epoch,"
                     " created_ms) VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING",
                     db_text(row->name), db_int(row->version), definition, db_text(row->state),
                     pins, start, db_int(row->epoch), db_int(row->created_ms)),
                 &added, err));
    return added ? OK : FAIL(err, ERR_EXISTS, "Stream already exists: %s", row->name);
}

static Status read_row(const DbValue *values, Arena *arena, StreamRow *out, Error *err)
{
    *out = (StreamRow){.name = values[0].text,
                       .version = values[1].integer,
                       .state = values[3].text,
                       .error = values[4].text,
                       .epoch = values[7].integer,
                       .created_ms = values[8].integer};
    TRY(json_parse(bytes_of(values[2].text), arena, &out->definition, err));
    TRY(json_parse(bytes_of(values[5].text), arena, &out->pins, err));
    return values[6].text ? json_parse(bytes_of(values[6].text), arena, &out->start, err) : OK;
}

Status stream_log_list(Db *db, Arena *arena, StreamRows *out, Error *err)
{
    DbRows rows;
    TRY(db_read(db, SQL_PLAIN(SELECT " ORDER BY name"), arena, &rows, err));
    *out = (StreamRows){ARENA_ARRAY(arena, StreamRow, rows.count), rows.count, rows.count};
    for (size_t i = 0; i < rows.count; i++)
        TRY(read_row(rows.items[i], arena, &out->items[i], err));
    return OK;
}

static Status missing(const char *name, Error *err)
{
    return FAIL(err, ERR_NOT_FOUND, "Stream does not exist: %.200s", name);
}

Status stream_log_get(Db *db, const char *name, Arena *arena, StreamRow *out, Error *err)
{
    DbRows rows;
    TRY(db_read(db, SQL(SELECT " WHERE name = $1", db_text(name)), arena, &rows, err));
    return rows.count ? read_row(rows.items[0], arena, out, err) : missing(name, err);
}

Status stream_log_remove(Db *db, const char *name, Error *err)
{
    int64_t removed;
    TRY(db_write(db, SQL("DELETE FROM streams WHERE name = $1", db_text(name)), &removed, err));
    return removed ? OK : missing(name, err);
}

Status stream_log_check(Txn *txn, const char *name, int64_t version, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(txn_query(txn,
                  SQL("SELECT 1 FROM streams WHERE name = $1 AND version = $2", db_text(name),
                      db_int(version)),
                  &scratch, &rows, err));
    return rows.count ? OK : FAIL(err, ERR_CONFLICT, "the stream has changed");
}

Status stream_log_update(Db *db, StreamRow *row, bool had_start, bool restarts, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const DbValue pins = db_json(row->pins, &scratch), start = db_json(row->start, &scratch);
    const int64_t version = restarts ? random_id() : row->version;
    int64_t changed;
    TRY(db_write(db,
                 SQL("UPDATE streams SET version = $1, state = $2, error = $3, pins = $4,"
                     " start = $5, epoch = $6 WHERE name = $7 AND version = $8"
                     " AND CASE WHEN start IS NULL THEN 0 ELSE 1 END = $9",
                     db_int(version), db_text(row->state), db_text(row->error), pins, start,
                     db_int(row->epoch), db_text(row->name), db_int(row->version),
                     db_int(had_start)),
                 &changed, err));
    row->version = version;
    return changed ? OK : FAIL(err, ERR_CONFLICT, "the stream changed meanwhile");
}
