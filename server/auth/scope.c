#include "server/auth/scope.h"

#include "base/text.h"
#include "server/catalog/staging.h"
#include "server/catalog/table_cache.h"
#include "storage/store/location.h"

#define STAGED_FOLDERS_MAX 3 // A session policy has little room.

static void add_folders(Strings folders, bool writable, Arena *arena, Scope *scope)
{
    for (size_t i = 0; i < folders.count; i++) {
        const char *folder = folders.items[i];
        if (!text_starts_with(folder, LOCATION_S3) || !location_is_plain(folder) ||
            scope_may_write(scope, folder))
            continue;
        VEC_PUSH(arena, scope->readable, folder);
        if (writable)
            VEC_PUSH(arena, scope->writable, folder);
    }
}

static Status scope_of_table(const Caller *caller, const Catalog *catalog, const Entry *entry,
                             Arena *arena, Scope *out, Error *err)
{
    Privilege held;
    Folders folders;
    *out = (Scope){0};
    TRY(access_to_entry(caller, catalog, entry, &held, err));
    if (held < PRIVILEGE_READ)
        return OK;
    TRY(confinement_folders(catalog, entry->uuid, arena, &folders, err));
    add_folders(folders.own, held >= PRIVILEGE_WRITE, arena, out);
    add_folders(folders.borrowed, false, arena, out);
    return OK;
}

Status scope_of_name(const Caller *caller, const Catalog *catalog, const TableName *name,
                     const char *uuid, Arena *arena, Scope *out, Error *err)
{
    Entry entry;
    Strings staged = {0};
    TRY(entry_find(source_outside(catalog), entry_key_of_table(name), arena, &entry, err));
    if (entry.found && (!uuid || text_equal(uuid, entry.uuid)))
        return scope_of_table(caller, catalog, &entry, arena, out, err);
    if (!entry.found && access_within(caller, name->namespace) >= PRIVILEGE_WRITE)
        TRY(staging_folders(source_outside(catalog), name, uuid, arena, &staged, err));
    *out = (Scope){0};
    add_folders(staged, true, arena, out);
    out->readable.count = out->writable.count = MIN(out->writable.count, STAGED_FOLDERS_MAX);
    return staged.count ? OK : table_missing(name, err);
}

bool scope_may_read(const Scope *scope, const char *location)
{
    for (size_t i = 0; i < scope->readable.count; i++)
        if (text_starts_with(location, scope->readable.items[i]))
            return true;
    return false;
}

bool scope_may_write(const Scope *scope, const char *location)
{
    for (size_t i = 0; i < scope->writable.count; i++) {
        const char *folder = scope->writable.items[i];
        if (text_starts_with(location, folder))
            return !strstr(location + strlen(folder) - 1, "/" SERVERS_FOLDER);
    }
    return false;
}

const char *scope_key(const char *folder)
{
    return strchr(folder + strlen(LOCATION_S3), '/') + 1;
}

const char *scope_bucket(const char *folder, Arena *arena)
{
    const char *bucket = folder + strlen(LOCATION_S3);
    return arena_string(arena, bytes_at(bucket, strcspn(bucket, "/")));
}
