#include "server/catalog/confinement.h"

#include "base/text.h"
#include "server/catalog/homes.h"
#include "server/catalog/locations.h"
#include "server/catalog/staging.h"
#include "server/catalog/versions.h"
#include "storage/store/location.h"

static bool any_covers(Strings folders, const char *location)
{
    for (size_t i = 0; i < folders.count; i++)
        if (location_covers(folders.items[i], location))
            return true;
    return false;
}

static const char *read_locations(const Metadata *metadata)
{
    return metadata ? properties_get(&metadata->properties, READ_LOCATIONS_PROPERTY) : NULL;
}

static Strings borrowed_by(const Metadata *metadata, Arena *arena)
{
    const char *list = read_locations(metadata);
    Strings folders = text_split(list ? list : "", ',', arena);
    for (size_t i = 0; i < folders.count; i++)
        folders.items[i] = locations_folder(folders.items[i], arena);
    return folders;
}

// ---- What a table may reach ----

Status confinement_folders(const Catalog *catalog, const char *uuid, Arena *arena, Folders *out,
                           Error *err)
{
    DbRows rows;
    TRY(db_read(catalog->db,
                SQL("SELECT location, owned FROM locations WHERE uuid = $1 UNION ALL"
                    " SELECT location, -1 FROM read_locations WHERE uuid = $1 ORDER BY 1, 2 DESC",
                    db_text(uuid)),
                arena, &rows, err));
    *out = (Folders){0};
    for (size_t i = 0; i < rows.count; i++) {
        const char *folder = rows.items[i][0].text;
        const int64_t kind = rows.items[i][1].integer;
        bool is_shared = false;
        if (kind > CLAIM_OWNED || any_covers(out->own, folder))
            continue;
        if (kind == CLAIM_USED)
            TRY(locations_is_shared(catalog, source_outside(catalog), uuid, folder, &is_shared,
                                    err));
        if (kind < 0)
            VEC_PUSH(arena, out->borrowed, folder);
        else if (!is_shared)
            VEC_PUSH(arena, out->own, folder);
    }
    return OK;
}

Strings confinement_asked_beyond(const Metadata *metadata, Arena *arena)
{
    const Strings used = locations_new_folders(NULL, metadata, arena);
    Strings beyond = borrowed_by(metadata, arena);
    for (size_t i = 0; i < used.count; i++) {
        if (!location_covers(metadata->location, used.items[i]))
            VEC_PUSH(arena, beyond, used.items[i]);
    }
    return beyond;
}

Status catalog_confine(Catalog *catalog, const char *uuid, Arena *arena, Catalog **out, Error *err)
{
    Folders folders;
    *out = catalog;
    if (!catalog->confines)
        return OK;
    TRY(confinement_folders(catalog, uuid, arena, &folders, err));
    for (size_t i = 0; i < folders.borrowed.count; i++)
        VEC_PUSH(arena, folders.own, folders.borrowed.items[i]);
    Catalog *handle = ARENA_NEW(arena, Catalog);
    *handle = *catalog;
    handle->storage.store = store_confined(catalog->storage.store, folders.own, arena);
    *out = handle;
    return OK;
}

void confinement_widen(Catalog *handle, const Metadata *before, const Metadata *after, Arena *arena)
{
    if (!handle->confines)
        return;
    Strings more = locations_new_folders(before, after, arena);
    if (!text_equal(read_locations(before), read_locations(after))) {
        const Strings borrowed = borrowed_by(after, arena);
        for (size_t i = 0; i < borrowed.count; i++)
            VEC_PUSH(arena, more, borrowed.items[i]);
    }
    if (more.count)
        handle->storage.store = store_widened(handle->storage.store, more, arena);
}

Status confinement_check_stored(const Catalog *catalog, const Metadata *metadata, Error *err)
{
    if (!catalog->confines)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    Strings owned, claimed;
    TRY(locations_owned_by(source_outside(catalog), metadata->uuid, &scratch, &owned, err));
    TRY(locations_claimed_by(source_outside(catalog), metadata->uuid, &scratch, &claimed, err));
    if (!claimed.count)
        return FAIL(err, ERR_NO_TABLE, "Table does not exist: %s", metadata->uuid);
    if (any_covers(owned, metadata->location) &&
        any_covers(claimed, metadata_folder(metadata, &scratch)) &&
        any_covers(claimed, metadata_data_folder(metadata, &scratch)))
        return OK;
    return FAIL(err, ERR_CORRUPT, "%s has been overwritten: it names a folder of no such table",
                metadata->file);
}

// ---- Who may claim what ----

static Status check_unshared(const Catalog *catalog, Source source, const TableName *name,
                             const char *holder, const char *folder, Error *err)
{
    bool is_shared;
    TRY(locations_is_shared(catalog, source, holder, folder, &is_shared, err));
    if (!is_shared)
        TRY(staging_overlaps(source, name, folder, &is_shared, err));
    return is_shared ? locations_refuse_taken(folder, err) : OK;
}

static Status stop_listing(void *unused, const ObjectInfo *object, Error *err)
{
    (void)unused, (void)object;
    return FAIL(err, ERR_EXISTS, "it holds a file");
}

static Status check_vacant(const Catalog *catalog, const char *folder, Error *err)
{
    const Status listed =
        store_list(store_whole(catalog->storage.store), folder, stop_listing, NULL, err);
    if (listed == ERR_EXISTS)
        return FAIL(err, ERR_FORBIDDEN,
                    "%.300s is not empty, so only a manager of the catalog may use it", folder);
    TRY(listed);
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(catalog->db, &txn, err));
    return locations_ask_listeners(catalog, &txn, folder, err);
}

static Status admit_folder(const Catalog *catalog, const TableName *name, const char *holder,
                           const char *folder, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Source source = source_outside(catalog);
    Folders held;
    Strings staged = {0};
    if (strstr(folder, "/" SERVERS_FOLDER))
        return FAIL(err, ERR_INVALID,
                    "Invalid location %.300s: " SERVERS_FOLDER " is the server's own", folder);
    TRY(confinement_folders(catalog, holder, &scratch, &held, err));
    if (any_covers(held.own, folder))
        return OK;
    TRY(locations_check_used(catalog, source, holder, folder, err));
    if (text_starts_with(folder, LOCATION_S3) && !location_is_plain(folder))
        return FAIL(err, ERR_INVALID,
                    "Invalid location %.300s: it has an empty or \".\" step, or one of * ? $ \\",
                    folder);
    TRY(check_unshared(catalog, source, name, holder, folder, err));
    if (name)
        TRY(staging_folders(source, name, NULL, &scratch, &staged, err));
    return catalog->for_manager || any_covers(staged, folder) ? OK
                                                              : check_vacant(catalog, folder, err);
}

static Status admit_borrowed(const Catalog *catalog, const Metadata *before, const Metadata *after,
                             Error *err)
{
    const char *had = before ? read_locations(before)
                             : properties_get(&catalog->table_defaults, READ_LOCATIONS_PROPERTY);
    const char *source =
        before ? properties_get(&before->properties, IMPORT_SOURCE_PROPERTY) : NULL;
    if (!catalog->for_manager &&
        !text_equal(source, properties_get(&after->properties, IMPORT_SOURCE_PROPERTY)))
        return FAIL(err, ERR_FORBIDDEN,
                    "Only a manager of the catalog may change " IMPORT_SOURCE_PROPERTY);
    if (text_equal(had, read_locations(after)))
        return OK;
    if (!catalog->for_manager)
        return FAIL(err, ERR_FORBIDDEN,
                    "Only a manager of the catalog may change " READ_LOCATIONS_PROPERTY);
    SCOPED(arena_release) Arena scratch = {0};
    const Strings folders = borrowed_by(after, &scratch);
    for (size_t i = 0; i < folders.count; i++)
        TRY_WITH(store_check_allowed(store_whole(catalog->storage.store), folders.items[i], err),
                 err, READ_LOCATIONS_PROPERTY);
    return OK;
}

Status confinement_admit(const Catalog *catalog, const TableName *name, const Metadata *before,
                         const Metadata *after, Error *err)
{
    if (!catalog->confines)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    const Strings folders = locations_new_folders(before, after, &scratch);
    for (size_t i = 0; i < folders.count; i++)
        TRY(admit_folder(catalog, before ? NULL : name, after->uuid, folders.items[i], err));
    return admit_borrowed(catalog, before, after, err);
}

Status confinement_admit_held(const Catalog *catalog, const Metadata *metadata, Error *err)
{
    if (!catalog->confines || !read_locations(metadata))
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    const Strings asked = borrowed_by(metadata, &scratch);
    Folders held;
    TRY(confinement_folders(catalog, metadata->uuid, &scratch, &held, err));
    for (size_t i = 0; i < asked.count; i++)
        if (!any_covers(held.borrowed, asked.items[i]) && !any_covers(held.own, asked.items[i]))
            return admit_borrowed(catalog, NULL, metadata, err);
    return OK;
}

// What a change does to the folders that all refs share, or NULL.
static const char *change_of_folders(const Metadata *before, const Metadata *after, Arena *arena)
{
    if (!text_equal(locations_folder(before->location, arena),
                    locations_folder(after->location, arena)))
        return "move a table";
    const Strings folders = locations_new_folders(before, after, arena);
    for (size_t i = 0; i < folders.count; i++)
        if (!location_covers(after->location, folders.items[i]))
            return "give a table a folder outside its location";
    return text_equal(read_locations(before), read_locations(after))
               ? NULL
               : "change a table's " READ_LOCATIONS_PROPERTY;
}

Status confinement_check_branch(const Catalog *catalog, int64_t ref, const Metadata *before,
                                const Metadata *after, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *change = ref == MAIN_REF ? NULL : change_of_folders(before, after, &scratch);
    Entry entry = {0};
    if (change)
        TRY(entry_find_by_uuid(source_outside(catalog), ref, after->uuid, &scratch, &entry, err));
    return entry.sharing ? FAIL(err, ERR_INVALID,
                                "Cannot %s on a branch while another catalog ref holds the table, "
                                "since refs share its folders. Do it on " MAIN_REF_NAME,
                                change)
                         : OK;
}

Status confinement_check_branch_new(const Catalog *catalog, const Table *table, Error *err)
{
    if (table->name.ref == MAIN_REF)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    const Source source = source_outside(catalog);
    Entry entry;
    Strings others = {0};
    TRY(entry_find_by_uuid(source, table->name.ref, table->metadata->uuid, &scratch, &entry, err));
    if (!entry.found)
        TRY(versions_list_files(source, table, &scratch, &others, err));
    return entry.sharing || others.count
               ? FAIL(err, ERR_INVALID,
                      "Cannot add a table with UUID %s on a branch while another catalog ref "
                      "holds it. Merge that ref, or do it on " MAIN_REF_NAME,
                      table->metadata->uuid)
               : OK;
}

Status confinement_admit_used(const Catalog *catalog, const char *holder, const char *location,
                              Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Strings claimed;
    if (!catalog->confines)
        return OK;
    TRY(locations_claimed_by(source_outside(catalog), holder, &scratch, &claimed, err));
    return any_covers(claimed, location)
               ? OK
               : admit_folder(catalog, NULL, holder, locations_folder(location, &scratch), err);
}

Status confinement_admit_uuid(const Catalog *catalog, const TableName *name, const char *uuid,
                              Error *err)
{
    if (!catalog->confines || catalog->for_manager)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    Strings staged;
    TRY(staging_folders(source_outside(catalog), name, uuid, &scratch, &staged, err));
    if (!staged.count)
        return FAIL(err, ERR_FORBIDDEN,
                    "No table with UUID %s is staged as %s, and only a manager of the catalog may "
                    "choose a UUID",
                    uuid, table_name_shown(name, &scratch));
    return OK;
}

static Status refuse_newer(void *dropped_ms, const ObjectInfo *object, Error *err)
{
    if (object->modified_ms <= *(const int64_t *)dropped_ms ||
        strstr(object->location, "/" SERVERS_FOLDER))
        return OK;
    return FAIL(err, ERR_FORBIDDEN,
                "a file in its folders was written after the drop, so only a manager of the "
                "catalog may");
}

Status confinement_admit_again(const Catalog *catalog, const char *uuid, Strings folders,
                               int64_t dropped_ms, Error *err)
{
    if (!catalog->confines || catalog->for_manager)
        return OK;
    for (size_t i = 0; i < folders.count; i++) {
        TRY(check_unshared(catalog, source_outside(catalog), NULL, uuid, folders.items[i], err));
        TRY(store_list(store_whole(catalog->storage.store), folders.items[i], refuse_newer,
                       &dropped_ms, err));
    }
    return OK;
}

// ---- Records ----

Status confinement_record_borrowed(Txn *txn, const Metadata *metadata, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Strings folders = borrowed_by(metadata, &scratch);
    TRY(txn_execute(txn, SQL("DELETE FROM read_locations WHERE uuid = $1", db_text(metadata->uuid)),
                    NULL, err));
    for (size_t i = 0; i < folders.count; i++)
        TRY(txn_execute(txn,
                        SQL("INSERT INTO read_locations (uuid, location) VALUES ($1, $2)"
                            " ON CONFLICT DO NOTHING",
                            db_text(metadata->uuid), db_text(folders.items[i])),
                        NULL, err));
    return OK;
}

// Rule 5. A merge may bring a branch a table, or a version, that borrows what has been revoked.
static Status keeps_record(Txn *txn, const Table *table, bool is_new, bool *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Entry entry = {.key = entry_key_of_table(&table->name), .uuid = table->metadata->uuid};
    Strings others = {0};
    Home home = {0};
    if (table->name.ref != MAIN_REF)
        TRY(is_new ? versions_list_files(source_inside(txn), table, &scratch, &others, err)
                   : home_find(source_inside(txn), &entry, &scratch, &home, err));
    *out = !others.count && !home.is_mains;
    return OK;
}

Status confinement_record(const Catalog *catalog, Txn *txn, const Metadata *before,
                          const Table *after, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Metadata *metadata = after->metadata;
    const Strings folders = locations_new_folders(before, metadata, &scratch);
    const bool is_registered = !before && after->adopted;
    for (size_t i = 0; i < folders.count; i++) {
        if (catalog->confines && !is_registered)
            TRY(check_unshared(catalog, source_inside(txn), before ? NULL : &after->name,
                               metadata->uuid, folders.items[i], err));
        TRY(staging_end(txn, metadata->uuid, folders.items[i], err));
    }
    bool writes = false;
    if (!before || !text_equal(read_locations(before), read_locations(metadata)))
        TRY(keeps_record(txn, after, !before, &writes, err));
    return writes ? confinement_record_borrowed(txn, metadata, err) : OK;
}

Status confinement_stage(const Catalog *catalog, Txn *txn, const Table *staged, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *uuid = staged->metadata->uuid;
    const Strings folders = locations_new_folders(NULL, staged->metadata, &scratch);
    for (size_t i = 0; i < folders.count; i++)
        TRY(check_unshared(catalog, source_inside(txn), &staged->name, uuid, folders.items[i],
                           err));
    return staging_record(txn, &staged->name, uuid, folders, err);
}

Status confinement_check_used(const Catalog *catalog, Txn *txn, const char *holder,
                              const char *location, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Strings claimed;
    if (!catalog->confines)
        return OK;
    TRY(locations_claimed_by(source_inside(txn), holder, &scratch, &claimed, err));
    return any_covers(claimed, location)
               ? OK
               : check_unshared(catalog, source_inside(txn), NULL, holder,
                                locations_folder(location, &scratch), err);
}
