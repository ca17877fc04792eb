#include "server/reclaim/holds.h"

#include "base/clock.h"
#include "base/text.h"
#include "server/catalog/versions.h"
#include "storage/iceberg/metadata_file.h"
#include "storage/store/location.h"

typedef struct Search {
    int64_t version;
    Map vouched;
    Strings files;
    Arena *arena;
} Search;

static Status note_newer(void *context, const ObjectInfo *object, Error *err)
{
    (void)err;
    Search *search = context;
    if (metadata_file_version(object->location) > search->version &&
        !map_has(&search->vouched, bytes_of(object->location)))
        VEC_PUSH(search->arena, search->files, arena_strdup(search->arena, object->location));
    return OK;
}

static int by_version(const void *a, const void *b)
{
    const int64_t x = metadata_file_version(*(const char *const *)a);
    const int64_t y = metadata_file_version(*(const char *const *)b);
    return x == y ? strings_order(a, b) : x < y ? -1 : 1;
}

// One that cannot be read vouches for nothing.
static Status find_vouched(const Catalog *catalog, const Metadata *metadata, Arena *arena, Map *out,
                           Error *err)
{
    Strings files;
    TRY(versions_list_files(source_outside(catalog), &(Table){.metadata = metadata}, arena, &files,
                            err));
    for (size_t i = 0; i < files.count; i++) {
        SCOPED(arena_release) Arena scratch = {0};
        const Metadata *held;
        if (text_equal(files.items[i], metadata->file) ||
            metadata_load(catalog->storage.store, files.items[i], &scratch, &held, &(Error){0}) !=
                OK)
            continue;
        for (size_t j = 0; j <= held->metadata_log.count; j++) {
            const char *file = j ? held->metadata_log.items[j - 1].location : held->file;
            map_entry(out, bytes_of(location_canonical(file, arena)), arena);
        }
    }
    return OK;
}

Status hold_find_newer(const Catalog *catalog, const Metadata *metadata, Arena *arena, Strings *out,
                       Error *err)
{
    Search search = {.version = metadata_file_version(metadata->file), .arena = arena};
    Store *store = catalog->storage.store;
    TRY(find_vouched(catalog, metadata, arena, &search.vouched, err));
    TRY(store_list(store, metadata_folder(metadata, arena), note_newer, &search, err));
    VEC_SORT(search.files, by_version);
    *out = (Strings){0};
    for (size_t i = 0; i < search.files.count; i++) {
        SCOPED(arena_release) Arena scratch = {0};
        const Metadata *newer;
        Error unused;
        // Other tables may have used the folder. One that cannot be read may be this table's.
        if (metadata_load(store, search.files.items[i], &scratch, &newer, &unused) != OK ||
            text_equal(newer->uuid, metadata->uuid))
            VEC_PUSH(arena, *out, search.files.items[i]);
    }
    return OK;
}

Status hold_place(Txn *txn, const char *table_uuid, Strings unproven, Error *err)
{
    for (size_t i = 0; i < unproven.count; i++)
        TRY(txn_execute(
            txn,
            SQL("INSERT INTO unproven (uuid, file) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                db_text(table_uuid), db_text(unproven.items[i])),
            NULL, err));
    return txn_execute(
        txn,
        SQL("INSERT INTO holds (uuid) VALUES ($1) ON CONFLICT DO NOTHING", db_text(table_uuid)),
        NULL, err);
}

Status hold_place_on_all(Txn *txn, Error *err)
{
    TRY(txn_execute(txn, SQL_PLAIN("UPDATE purges SET started = 0"), NULL, err));
    return txn_execute(txn,
                       SQL_PLAIN("INSERT INTO holds (uuid) SELECT uuid FROM purges"
                                 " UNION SELECT uuid FROM entries WHERE kind = '" ENTRY_TABLE "'"
                                 " UNION SELECT uuid FROM past_entries WHERE kind = '" ENTRY_TABLE
                                 "'"
                                 " ON CONFLICT DO NOTHING"),
                       NULL, err);
}

Status hold_pass_on(Txn *txn, const char *from_uuid, const char *to_uuid, Error *err)
{
    return txn_execute(txn,
                       SQL("INSERT INTO holds (uuid) SELECT $2 FROM holds WHERE uuid = $1"
                           " ON CONFLICT DO NOTHING",
                           db_text(from_uuid), db_text(to_uuid)),
                       NULL, err);
}

Status hold_read(Db *db, const char *table_uuid, Arena *arena, Hold *out, Error *err)
{
    DbRows rows;
    TRY(db_read(db,
                SQL("SELECT file FROM holds LEFT JOIN unproven USING (uuid) WHERE uuid = $1",
                    db_text(table_uuid)),
                arena, &rows, err));
    *out = (Hold){.is_on = rows.count > 0};
    for (size_t i = 0; i < rows.count && rows.items[i][0].text; i++)
        VEC_PUSH(arena, out->unproven, rows.items[i][0].text);
    VEC_SORT(out->unproven, by_version);
    return OK;
}

bool hold_names(const Hold *hold, const char *file)
{
    for (size_t i = 0; i < hold->unproven.count; i++) {
        if (text_equal(hold->unproven.items[i], file))
            return true;
    }
    return false;
}

Status hold_list_purges(Db *db, Arena *arena, Strings *out_uuids, Error *err)
{
    return source_texts((Source){.db = db},
                        SQL_PLAIN("SELECT uuid FROM purges JOIN holds USING (uuid) ORDER BY uuid"),
                        arena, out_uuids, err);
}

Status hold_lift(Txn *txn, const char *table_uuid, Error *err)
{
    const DbValue uuid = db_text(table_uuid), now = db_int(clock_now_ms());
    int64_t lifted;
    TRY(txn_execute(txn, SQL("DELETE FROM holds WHERE uuid = $1", uuid), &lifted, err));
    if (!lifted)
        return OK;
    const Statement steps[] = {
        SQL("DELETE FROM unproven WHERE uuid = $1", uuid),
        SQL("UPDATE deletions SET released_ms = $2 WHERE uuid = $1 AND released_ms < $2", uuid,
            now),
        SQL("UPDATE dropped SET until_ms = until_ms - dropped_ms + $2"
            " WHERE uuid = $1 AND until_ms - dropped_ms < $3 - $2"
            " AND uuid IN (SELECT uuid FROM purges)",
            uuid, now, db_int(NEVER_MS)),
        SQL("UPDATE purges SET due_ms ="
            " COALESCE((SELECT until_ms FROM dropped WHERE uuid = $1), due_ms) WHERE uuid = $1",
            uuid),
    };
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        TRY(txn_execute(txn, steps[i], NULL, err));
    return OK;
}
