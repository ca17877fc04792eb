#include "server/recovery/unproven.h"

#include "base/text.h"
#include "server/catalog/locations.h"
#include "server/catalog/tables.h"
#include "server/catalog/versions.h"
#include "server/reclaim/dropped.h"
#include "server/reclaim/holds.h"
#include "storage/iceberg/metadata_file.h"
#include "storage/store/location.h"

static Status hold(Work *work, const char *uuid, EntryKey key, Strings unproven, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    for (size_t i = 0; i < unproven.count; i++)
        work_warn_of(work, "unproven", key, unproven.items[i]);
    if (!unproven.count)
        return OK;
    TRY(txn_begin(work->catalog->db, &txn, err));
    TRY(hold_place(&txn, uuid, unproven, err));
    return txn_commit(&txn, err);
}

static Status look_beyond_table(Work *work, const char *uuid, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Store *store = work->catalog->storage.store;
    Entry entry;
    const Metadata *metadata;
    Strings newer;
    TRY(work_find_entry(work, uuid, &entry, err));
    Status status = metadata_load(store, entry.metadata_file, &scratch, &metadata, err);
    if (status == OK)
        status = hold_find_newer(work->catalog, metadata, &scratch, &newer, err);
    TRY(is_lasting_fault(status) ? OK : status);
    if (status != OK)
        work_warn_of(work, "lost", entry.key, err->message);
    return status == OK ? hold(work, uuid, entry.key, newer, err) : OK;
}

// What an earlier recovery left unproven, and later commits have overtaken. A marker may be forged,
// so only the table's own versions, and files in its location, count.
static Status look_behind_table(Work *work, const Step *step, Error *err)
{
    Entry entry;
    Hold known;
    Strings files = {0};
    TRY(work_find_entry(work, step->want.uuid, &entry, err));
    TRY(hold_read(work->catalog->db, step->want.uuid, work->arena, &known, err));
    for (size_t i = 0; entry.found && i < step->unproven.count; i++) {
        SCOPED(arena_release) Arena scratch = {0};
        const char *file = step->unproven.items[i];
        const Metadata *metadata;
        const Status status =
            metadata_load(work->catalog->storage.store, file, &scratch, &metadata, err);
        TRY(is_lasting_fault(status) ? OK : status);
        if (status == OK && !hold_names(&known, file) &&
            (text_equal(metadata->uuid, entry.uuid) || location_contains(step->home, file)))
            VEC_PUSH(work->arena, files, file);
    }
    return hold(work, entry.uuid, entry.key, files, err);
}

// The table may have been restored since, or another made in its place.
static Status look_beyond_purge(Work *work, const char *uuid, Error *err)
{
    Dropped dropped;
    Strings newer = {0};
    TRY(dropped_find(source_outside(work->catalog), uuid, work->arena, &dropped, err));
    for (size_t i = 0; dropped.uuid && i < work->findings.folders.entries.count; i++) {
        const ObjectInfo *last = work->findings.folders.entries.items[i].value;
        if (last->modified_ms > dropped.dropped_ms &&
            location_contains(dropped.location, last->location))
            VEC_PUSH(work->arena, newer, last->location);
    }
    return hold(work, uuid, entry_key_of_table(&dropped.name), newer, err);
}

// To the table in whose location it lies, its files would look like orphans.
static Status note_unmarked(Work *work, const char *uuid, const char *file, Error *err)
{
    Strings owners;
    Entry owner;
    work_warn(work, "unmarked", arena_printf(work->arena, "table %s", uuid), file);
    TRY(source_texts(source_outside(work->catalog),
                     SQL("SELECT uuid FROM locations"
                         " WHERE owned = $2 AND substr($1, 1, length(location)) = location",
                         db_text(file), db_int(CLAIM_OWNED)),
                     work->arena, &owners, err));
    if (!owners.count)
        return OK;
    TRY(work_find_entry(work, owners.items[0], &owner, err));
    return hold(work, owner.uuid, owner.key, (Strings){&file, 1, 1}, err);
}

// A folder's last metadata file may be of a table that was made, or moved, just before the loss.
static Status look_at_stray(Work *work, const char *file, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Metadata *metadata;
    Entry entry;
    Dropped dropped;
    Hold known;
    const Status status =
        metadata_load(work->catalog->storage.store, file, &scratch, &metadata, err);
    if (status != OK) // As for a view's.
        return is_lasting_fault(status) ? OK : status;
    TRY(work_find_entry(work, metadata->uuid, &entry, err));
    TRY(dropped_find(source_outside(work->catalog), metadata->uuid, &scratch, &dropped, err));
    TRY(hold_read(work->catalog->db, metadata->uuid, &scratch, &known, err));
    Strings held; // A catalog branch may be at this very version.
    TRY(versions_list_files(source_outside(work->catalog), &(Table){.metadata = metadata}, &scratch,
                            &held, err));
    for (size_t i = 0; i < held.count; i++)
        if (location_covers(held.items[i], file))
            return OK;
    if (!entry.found && !dropped.uuid && !map_has(&work->findings.marked, bytes_of(metadata->uuid)))
        return note_unmarked(work, metadata->uuid, file, err);
    const bool is_new = entry.found && !hold_names(&known, file) &&
                        metadata_file_version(file) > metadata_file_version(entry.metadata_file);
    return is_new ? hold(work, entry.uuid, entry.key, (Strings){&file, 1, 1}, err) : OK;
}

Status unproven_hold_all(Db *db, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(db, &txn, err));
    TRY(hold_place_on_all(&txn, err));
    return txn_commit(&txn, err);
}

Status unproven_find(Work *work, Error *err)
{
    Strings tables, purges;
    TRY(unproven_hold_all(work->catalog->db, err));
    TRY(catalog_list_table_uuids(work->catalog, MAIN_REF, work->arena, &tables, err));
    for (size_t i = 0; i < tables.count; i++)
        TRY(look_beyond_table(work, tables.items[i], err));
    for (size_t i = 0; i < work->steps.count; i++) {
        if (work->steps.items[i].unproven.count)
            TRY(look_behind_table(work, &work->steps.items[i], err));
    }
    TRY(hold_list_purges(work->catalog->db, work->arena, &purges, err));
    for (size_t i = 0; i < purges.count; i++)
        TRY(look_beyond_purge(work, purges.items[i], err));
    for (size_t i = 0; i < work->findings.folders.entries.count; i++) {
        const ObjectInfo *last = work->findings.folders.entries.items[i].value;
        TRY(look_at_stray(work, last->location, err));
    }
    return OK;
}
