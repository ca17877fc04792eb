#include "server/reclaim/pins.h"

#include "storage/store/location.h"

#define PAGE_SIZE 10000
#define OF_TABLE " WHERE ref = $1 AND uuid = $2"
#define TABLE_KEY(table) db_int((table)->name.ref), db_text((table)->metadata->uuid)

Status pin_add(Txn *txn, const Table *table, Pin pin, Error *err)
{
    return txn_execute(txn,
                       SQL("INSERT INTO pins (ref, uuid, location, place) VALUES ($1, $2, $3, $4)"
                           " ON CONFLICT (uuid, location, ref) DO UPDATE SET place = $4"
                           " WHERE pins.place < $4",
                           TABLE_KEY(table), db_text(pin.location), db_int(pin.position)),
                       NULL, err);
}

Status pin_exists(Txn *txn, const char *table_uuid, const char *location, bool *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(txn_query(txn,
                  SQL("SELECT 1 FROM pins WHERE uuid = $1 AND location = $2", db_text(table_uuid),
                      db_text(location)),
                  &scratch, &rows, err));
    *out = rows.count;
    return OK;
}

Status pin_spares(Db *db, const Table *table, const char *location, int64_t position,
                  int64_t settled_ms, bool *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(db_read(db,
                SQL("SELECT 1 FROM pins WHERE uuid = $2 AND location IN ($3, $4)"
                    " AND (place > $5 OR ref <> $1) UNION ALL SELECT 1 FROM deletions"
                    " WHERE uuid = $2 AND location = $3 AND released_ms > $6",
                    TABLE_KEY(table), db_text(location), db_text(location_last_step(location)),
                    db_int(position), db_int(settled_ms)),
                &scratch, &rows, err));
    *out = rows.count;
    return OK;
}

Status pins_visit(Db *db, const Table *table, PinVisitor visit, void *context, Error *err)
{
    SCOPED(arena_release) Arena keys = {0};
    for (const char *after = "";;) {
        SCOPED(arena_release) Arena scratch = {0};
        DbRows rows;
        TRY(db_read(db,
                    SQL("SELECT location, place FROM pins" OF_TABLE " AND location > $3"
                        " ORDER BY location LIMIT $4",
                        TABLE_KEY(table), db_text(after), db_int(PAGE_SIZE)),
                    &scratch, &rows, err));
        for (size_t i = 0; i < rows.count; i++)
            TRY(visit(context, (Pin){rows.items[i][0].text, rows.items[i][1].integer}, err));
        if (rows.count < PAGE_SIZE)
            return OK;
        after = arena_strdup(&keys, rows.items[PAGE_SIZE - 1][0].text);
    }
}

Status pins_release(Txn *txn, const Table *table, int64_t position, int64_t now_ms, Error *err)
{
    TRY(txn_execute(txn,
                    SQL("INSERT INTO deletions (uuid, location, kind, released_ms, job)"
                        " SELECT uuid, location, 'file', $4, 0 FROM pins" OF_TABLE
                        " AND place <= $3 AND location LIKE '%/%'"
                        " ON CONFLICT (uuid, location) DO UPDATE SET released_ms = $4",
                        TABLE_KEY(table), db_int(position), db_int(now_ms)),
                    NULL, err));
    return txn_execute(
        txn,
        SQL("DELETE FROM pins" OF_TABLE " AND place <= $3", TABLE_KEY(table), db_int(position)),
        NULL, err);
}

Status pins_forget(Txn *txn, int64_t ref, const char *table_uuid, Error *err)
{
    return txn_execute(txn, SQL("DELETE FROM pins" OF_TABLE, db_int(ref), db_text(table_uuid)),
                       NULL, err);
}
