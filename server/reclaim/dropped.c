#include "server/reclaim/dropped.h"

#include "base/text.h"
#include "server/catalog/confinement.h"
#include "server/catalog/locations.h"
#include "server/catalog/tables.h"
#include "server/catalog/versions.h"
#include "server/reclaim/holds.h"
#include "server/reclaim/inventory.h"
#include "server/reclaim/reclaim.h"

#define COLUMNS                                                                                    \
    "uuid, ref, namespace, name, metadata_file, location, created_ms, adopted, dropped_ms,"        \
    " until_ms, fate"
#define SELECT_DROPPED "SELECT " COLUMNS " FROM dropped"
#define IS_RESTORABLE " (until_ms > $1 OR (fate = $2 AND uuid IN (SELECT uuid FROM holds)))"
#define NOW_AND_PURGING db_int(clock_now_ms()), db_int(FATE_PURGING)

Status dropped_forget(Txn *txn, const char *uuid, Error *err)
{
    TRY(txn_execute(txn, SQL("DELETE FROM dropped_locations WHERE uuid = $1", db_text(uuid)), NULL,
                    err));
    return txn_execute(txn, SQL("DELETE FROM dropped WHERE uuid = $1", db_text(uuid)), NULL, err);
}

Status dropped_put(Txn *txn, const Dropped *dropped, Strings folders, Error *err)
{
    TRY(dropped_forget(txn, dropped->uuid, err));
    for (size_t i = 0; i < folders.count; i++)
        TRY(txn_execute(txn,
                        SQL("INSERT INTO dropped_locations (uuid, location) VALUES ($1, $2)",
                            db_text(dropped->uuid), db_text(folders.items[i])),
                        NULL, err));
    return txn_execute(
        txn,
        SQL("INSERT INTO dropped (" COLUMNS
            ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
            db_text(dropped->uuid), db_int(dropped->name.ref), db_text(dropped->name.namespace),
            db_text(dropped->name.name), db_text(dropped->metadata_file),
            db_text(dropped->location), db_int(dropped->created_ms), db_int(dropped->adopted),
            db_int(dropped->dropped_ms), db_int(dropped->until_ms), db_int(dropped->fate)),
        NULL, err);
}

static Status read_some(Source source, Statement query, Arena *arena, DroppedTables *out,
                        Error *err)
{
    DbRows rows;
    TRY(source_query(source, query, arena, &rows, err));
    *out = (DroppedTables){0};
    for (size_t i = 0; i < rows.count; i++) {
        const DbValue *row = rows.items[i];
        VEC_PUSH(arena, *out,
                 (Dropped){.uuid = row[0].text,
                           .name = {row[1].integer, row[2].text, row[3].text},
                           .metadata_file = row[4].text,
                           .location = row[5].text,
                           .created_ms = row[6].integer,
                           .adopted = row[7].integer != 0,
                           .dropped_ms = row[8].integer,
                           .until_ms = row[9].integer,
                           .fate = (Fate)row[10].integer});
    }
    return OK;
}

Status dropped_find(Source source, const char *uuid, Arena *arena, Dropped *out, Error *err)
{
    DroppedTables found;
    TRY(read_some(source, SQL(SELECT_DROPPED " WHERE uuid = $1", db_text(uuid)), arena, &found,
                  err));
    *out = found.count ? found.items[0] : (Dropped){0};
    return OK;
}

Status dropped_folders(Source source, const char *uuid, Arena *arena, Strings *out, Error *err)
{
    return source_texts(
        source,
        SQL("SELECT location FROM dropped_locations WHERE uuid = $1 ORDER BY location",
            db_text(uuid)),
        arena, out, err);
}

Status dropped_list(Db *db, int64_t ref, Arena *arena, DroppedTables *out, Error *err)
{
    return read_some((Source){.db = db},
                     SQL(SELECT_DROPPED " WHERE" IS_RESTORABLE " AND ref = $3"
                                        " ORDER BY dropped_ms DESC, uuid",
                         NOW_AND_PURGING, db_int(ref)),
                     arena, out, err);
}

Status dropped_list_spent(Db *db, Arena *arena, DroppedTables *out, Error *err)
{
    return read_some((Source){.db = db},
                     SQL(SELECT_DROPPED
                         " WHERE until_ms <= $1 AND fate <> $2 AND" NO_REF_HOLDS("dropped.uuid"),
                         NOW_AND_PURGING),
                     arena, out, err);
}

static Status need_restorable(Source source, const char *uuid, TableName name, Arena *arena,
                              Dropped *out, Error *err)
{
    DroppedTables found;
    TRY(read_some(source,
                  SQL(SELECT_DROPPED " WHERE" IS_RESTORABLE
                                     " AND ref = $3 AND namespace = $4 AND uuid = $5",
                      NOW_AND_PURGING, db_int(name.ref), db_text(name.namespace), db_text(uuid)),
                  arena, &found, err));
    if (!found.count)
        return FAIL(err, ERR_NO_TABLE,
                    "No table with UUID %.100s was dropped from %s, or its time to be restored has "
                    "passed",
                    uuid, namespace_shown(name.namespace, arena));
    *out = found.items[0];
    return OK;
}

// Its writers may have overwritten the file, so a manager of its namespace alone gets no more than
// the locations that it had (confinement.h).
static Status load_whole(const Catalog *catalog, const Dropped *dropped, Strings folders,
                         Arena *arena, const Metadata **out, Error *err)
{
    Store *store = catalog->storage.store;
    Inventory inventory = {.heads_only = true};
    const bool is_confined = catalog->confines && !catalog->for_manager;
    TRY(confinement_admit_again(catalog, dropped->uuid, folders, dropped->dropped_ms, err));
    TRY(metadata_load(store, dropped->metadata_file, arena, out, err));
    if (!text_equal((*out)->uuid, dropped->uuid) ||
        !text_equal((*out)->location, dropped->location))
        return FAIL(err, ERR_CORRUPT, "%s has been overwritten", dropped->metadata_file);
    if (is_confined && confinement_asked_beyond(*out, arena).count)
        return FAIL(err, ERR_FORBIDDEN,
                    "it uses folders outside its location, so only a manager of the catalog may");
    if (is_confined)
        store = store_confined(store, folders, arena);
    TRY(inventory_take(store, *out, arena, &inventory, err));
    return inventory.missing.count
               ? FAIL(err, ERR_NOT_FOUND, "%s is missing", inventory.missing.items[0])
               : OK;
}

Status dropped_has_folder_alone(Source source, const char *uuid, const char *location, bool *out,
                                Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *folder = locations_folder(location, &scratch);
    DbRows others;
    TRY(source_query(source,
                     SQL("SELECT 1 FROM dropped_locations WHERE uuid <> $2"
                         " AND (substr($1, 1, length(location)) = location"
                         " OR substr(location, 1, length($1)) = $1) LIMIT 1",
                         db_text(folder), db_text(uuid)),
                     &scratch, &others, err));
    *out = !others.count && reclaim_named_folder(folder, uuid);
    return OK;
}

Status dropped_restore(Catalog *catalog, const char *uuid, TableName name, Arena *arena, Table *out,
                       Error *err)
{
    Dropped dropped, still;
    Strings folders, newer;
    TRY(need_restorable(source_outside(catalog), uuid, name, arena, &dropped, err));
    TRY(dropped_folders(source_outside(catalog), uuid, arena, &folders, err));
    name.name = name.name ? name.name : dropped.name.name;
    *out = (Table){.name = name, .adopted = dropped.adopted, .created_ms = dropped.created_ms};
    const Status status = load_whole(catalog, &dropped, folders, arena, &out->metadata, err);
    if (status == ERR_NOT_FOUND)
        error_prefix(err, "its files are gone, as when an engine purges by itself");
    TRY_WITH(status == ERR_NOT_FOUND || status == ERR_CORRUPT ? ERR_CONFLICT : status, err,
             "Cannot restore %s", table_name_shown(&dropped.name, arena));
    TRY(hold_find_newer(catalog, out->metadata, arena, &newer, err));

    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(catalog->db, &txn, err));
    TRY(need_restorable(source_inside(&txn), uuid, name, arena, &still, err));
    if (!text_equal(still.metadata_file, dropped.metadata_file))
        return FAIL(err, ERR_CONFLICT, "The table was restored and dropped again meanwhile");
    for (size_t i = 0; !catalog->for_manager && i < folders.count; i++)
        TRY(confinement_check_used(catalog, &txn, uuid, folders.items[i], err));
    bool is_alone;
    TRY(dropped_has_folder_alone(source_inside(&txn), uuid, dropped.location, &is_alone, err));
    if (!is_alone) // The search for orphans spares the files that are older than the entry.
        out->created_ms = clock_now_ms();
    TRY(locations_regain(catalog, &txn, uuid, folders, err));
    if (newer.count)
        TRY(hold_place(&txn, uuid, newer, err));
    return catalog_swap_all(catalog, &txn, &(TableSwap){.after = *out}, 1, err);
}
