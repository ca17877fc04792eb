#include "server/reclaim/purge.h"

#include "base/log.h"
#include "base/text.h"
#include "server/catalog/locations.h"
#include "server/catalog/versions.h"
#include "server/reclaim/archival.h"
#include "server/reclaim/dropped.h"
#include "server/reclaim/holds.h"
#include "server/reclaim/mirrors.h"
#include "server/reclaim/reach.h"
#include "storage/store/location.h"

#define RETRY_DELAY_MS MINUTE_MS
#define NOT_HELD                                                                                   \
    " NOT EXISTS (SELECT 1 FROM holds WHERE holds.uuid = purges.uuid) AND" NO_REF_HOLDS(           \
        "purges.uuid")

static const char *as_folder(const char *location, Arena *arena)
{
    return location_join(location_canonical(location, arena), "", arena);
}

bool reclaim_named_folder(const char *folder, const char *table_uuid)
{
    SCOPED(arena_release) Arena scratch = {0};
    return text_ends_with(folder, arena_printf(&scratch, "/%s/", table_uuid));
}

static Status queue_purge(Txn *txn, const TableEvent *event, int64_t due_ms, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Metadata *metadata = event->before->metadata;
    TRY(archival_purge(txn, event->before, event->time_ms, err));
    TRY(queue_add(txn, event->uuid, (Queued){metadata->file, KIND_TABLE, event->time_ms}, err));
    return txn_execute(txn,
                       SQL("INSERT INTO purges (uuid, location, due_ms, started)"
                           " VALUES ($1, $2, $3, 0)",
                           db_text(event->uuid), db_text(as_folder(metadata->location, &scratch)),
                           db_int(due_ms)),
                       NULL, err);
}

// Without its metadata there is nothing to restore, but its markers must still learn of the drop.
static Status record_unreadable(Txn *txn, const TableEvent *event, Strings folders, Error *err)
{
    if (event->kind == TABLE_PURGED)
        log_warning("the files of purged table %s stay: its metadata cannot be read", event->uuid);
    TRY(queue_clear(txn, event->uuid, err));
    const Dropped dropped = {.uuid = event->uuid,
                             .name.ref = event->ref,
                             .location = folders.count ? folders.items[0] : NULL,
                             .dropped_ms = event->time_ms};
    return dropped.location ? dropped_put(txn, &dropped, folders, err) : OK;
}

Status purge_record(Txn *txn, const TableEvent *event, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Table *table = event->before;
    Strings folders;
    TRY(locations_owned_by(source_inside(txn), event->uuid, &scratch, &folders, err));
    if (!table)
        return record_unreadable(txn, event, folders, err);
    Policy policy;
    const Status loaded = policy_load_within(txn, table, &scratch, &policy, err);
    if (loaded == ERR_IO || loaded == ERR_UNAVAILABLE) // Only ill-formed settings are passed over.
        return loaded;
    const bool has_policy = loaded == OK;
    policy.settings.is_held = false; // A hold only makes the purge wait.
    const char *obstacle = has_policy ? reclaim_obstacle(table, &policy.settings) : err->message;
    if (event->kind == TABLE_PURGED && obstacle)
        log_warning("the files of purged table %s stay: %s", event->uuid, obstacle);
    const bool purges = event->kind == TABLE_PURGED && !obstacle;
    const int64_t asked_ms = has_policy ? policy.settings.clean_restore_ms : -1;
    const int64_t wait_ms = purges         ? MAX(asked_ms, policy.settings.clean_grace_ms)
                            : asked_ms < 0 ? RESTORE_USUAL_MS
                                           : asked_ms;
    const Dropped dropped = {.uuid = event->uuid,
                             .name = table->name,
                             .metadata_file = table->metadata->file,
                             .location = table->metadata->location,
                             .created_ms = table->created_ms,
                             .adopted = table->adopted,
                             .dropped_ms = event->time_ms,
                             .until_ms = clock_after(event->time_ms, wait_ms),
                             .fate = purges ? FATE_PURGING : FATE_KEPT};
    TRY(dropped_put(txn, &dropped, folders, err));
    return purges ? queue_purge(txn, event, dropped.until_ms, err)
                  : queue_clear(txn, event->uuid, err);
}

Status purge_wait_anew(Txn *txn, const char *table_uuid, bool *out_is_waiting, Error *err)
{
    int64_t changed;
    TRY(txn_execute(
        txn,
        SQL("UPDATE purges SET due_ms = COALESCE((SELECT until_ms - dropped_ms + $2"
            " FROM dropped WHERE uuid = $1 AND until_ms - dropped_ms < $3 - $2), due_ms)"
            " WHERE uuid = $1",
            db_text(table_uuid), db_int(clock_now_ms()), db_int(NEVER_MS)),
        &changed, err));
    *out_is_waiting = changed;
    return OK;
}

static Status forget(Txn *txn, const char *table_uuid, Fate fate, Error *err)
{
    TRY(txn_execute(txn,
                    SQL("UPDATE dropped SET until_ms = 0, fate = $2 WHERE uuid = $1",
                        db_text(table_uuid), db_int(fate)),
                    NULL, err));
    return txn_execute(txn, SQL("DELETE FROM purges WHERE uuid = $1", db_text(table_uuid)), NULL,
                       err);
}

Status reclaim_call_off_purge(Txn *txn, const char *table_uuid, Error *err)
{
    TRY(queue_clear(txn, table_uuid, err));
    return forget(txn, table_uuid, FATE_KEPT, err);
}

static Status give_way_at(Txn *txn, const TableEvent *event, const char *location, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *table_uuid = event->uuid;
    DbRows rows;
    TRY(txn_query(txn,
                  SQL("SELECT uuid, started, location FROM purges WHERE uuid = $2"
                      " OR substr($1, 1, length(location)) = location"
                      " OR substr(location, 1, length($1)) = $1",
                      db_text(as_folder(location, &scratch)), db_text(table_uuid)),
                  &scratch, &rows, err));
    for (size_t i = 0; i < rows.count; i++) {
        // Only a table that comes back ends its own purge, and not one that a branch still had.
        if (event->before && text_equal(rows.items[i][0].text, table_uuid))
            continue;
        if (rows.items[i][1].integer)
            return FAIL(err, ERR_UNAVAILABLE,
                        "the files of a purged table are being deleted from %s; try again shortly",
                        rows.items[i][2].text);
        TRY(queue_hand_over(txn, rows.items[i][0].text, table_uuid, err));
        TRY(hold_pass_on(txn, rows.items[i][0].text, table_uuid, err));
        TRY(forget(txn, rows.items[i][0].text, FATE_KEPT, err));
    }
    return OK;
}

Status purge_give_way(Txn *txn, const TableEvent *event, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Metadata *before = event->before ? event->before->metadata : NULL;
    const Metadata *after = event->after->metadata;
    if (!before)
        TRY(give_way_at(txn, event, after->file, err));
    if (!before || !text_equal(before->location, after->location))
        TRY(give_way_at(txn, event, after->location, err));
    const char *(*const folders[])(const Metadata *, Arena *) = {metadata_folder,
                                                                 metadata_data_folder};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        const char *folder = folders[i](after, &scratch);
        if (!location_contains(after->location, folder) &&
            (!before || !text_equal(folder, folders[i](before, &scratch))))
            TRY(give_way_at(txn, event, folder, err));
    }
    return OK;
}

Status purge_check_clear(void *unused, Txn *txn, const char *folder, Error *err)
{
    (void)unused;
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(txn_query(
        txn,
        SQL("SELECT location FROM purges WHERE substr($1, 1, length(location)) = location",
            db_text(as_folder(folder, &scratch))),
        &scratch, &rows, err));
    if (rows.count)
        return FAIL(err, ERR_INVALID,
                    "Invalid location %.300s: a purged table's files are to be deleted from %.300s",
                    folder, rows.items[0][0].text);
    return OK;
}

Status reclaim_next_purge(Db *db, Arena *arena, const char **out_uuid, int64_t *out_due_ms,
                          Error *err)
{
    DbRows rows;
    TRY(db_read(
        db, SQL_PLAIN("SELECT uuid, due_ms FROM purges WHERE" NOT_HELD " ORDER BY due_ms LIMIT 1"),
        arena, &rows, err));
    *out_uuid = rows.count ? rows.items[0][0].text : NULL;
    *out_due_ms = rows.count ? rows.items[0][1].integer : NEVER_MS;
    return OK;
}

// *out_folder is NULL when the purge has been called off.
static Status start(Db *db, const char *table_uuid, Arena *arena, const char **out_folder,
                    Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    DbRows rows;
    TRY(txn_begin(db, &txn, err));
    TRY(txn_query(&txn,
                  SQL("UPDATE purges SET started = 1, due_ms = $2 + $3"
                      " WHERE uuid = $1 AND due_ms <= $2 AND" NOT_HELD " RETURNING location",
                      db_text(table_uuid), db_int(clock_now_ms()), db_int(RETRY_DELAY_MS)),
                  arena, &rows, err));
    *out_folder = rows.count ? rows.items[0][0].text : NULL;
    return txn_commit(&txn, err);
}

static Status add_listed(void *reach, const ObjectInfo *object, Error *err)
{
    (void)err;
    reach_add_file(reach, object->location, KIND_FILE);
    return OK;
}

static Status delete_files(Catalog *catalog, const char *table_uuid, const char *folder,
                           const atomic_bool *cancel, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Store *store = catalog->storage.store;
    Reach reach = {.store = store, .cancel = cancel, .arena = &scratch};
    QueuedFiles queue;
    TRY(reclaim_ask_consent(catalog, NULL, err));
    TRY(queue_read(catalog->db, table_uuid, &scratch, &queue, err));
    for (size_t i = 0; i < queue.count; i++)
        TRY(reach_add_queued(&reach, queue.items[i], err));
    TRY(reach_add_contents(&reach, err));
    // No metadata names the index. The rest of _frazil/ may be that of a table dropped earlier.
    bool is_ours;
    TRY(dropped_has_folder_alone(source_outside(catalog), table_uuid, folder, &is_ours, err));
    if (!is_ours)
        TRY(reclaim_whole_mirror(catalog, table_uuid, folder, err));
    TRY(store_list(store, is_ours ? folder : location_join(folder, "_frazil/index", &scratch),
                   add_listed, &reach, err));

    Strings deleted = {0};
    TRY(reach_delete(&reach, catalog->db, folder, false, &scratch, &deleted, err));
    store_prune(store, folder);
    log_info("purged %zu files from %s", deleted.count, folder);
    return OK;
}

Status reclaim_purge(Catalog *catalog, const char *table_uuid, const atomic_bool *cancel,
                     Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *folder;
    TRY(start(catalog->db, table_uuid, &scratch, &folder, err));
    if (!folder)
        return OK;
    const Status status = delete_files(catalog, table_uuid, folder, cancel, err);
    if (status != OK) { // Between tries, the location is free for another table.
        TRY(db_write(catalog->db,
                     SQL("UPDATE purges SET started = 0 WHERE uuid = $1", db_text(table_uuid)),
                     NULL, err));
        return status;
    }
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(catalog->db, &txn, err));
    TRY(queue_clear(&txn, table_uuid, err));
    TRY(forget(&txn, table_uuid, FATE_PURGED, err));
    return txn_commit(&txn, err);
}
