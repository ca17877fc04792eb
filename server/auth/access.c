#include "server/auth/access.h"

#include "base/text.h"
#include "server/catalog/homes.h"

static Privilege stronger(Privilege privilege, const Map *grants, Bytes key)
{
    const Grant *grant = map_get(grants, key);
    return grant ? MAX(privilege, grant->privilege) : privilege;
}

Privilege access_within(const Caller *caller, const char *namespace)
{
    return access_to(caller, namespace, NULL);
}

Privilege access_to(const Caller *caller, const char *namespace, const char *uuid)
{
    Privilege best = caller->is_unrestricted ? PRIVILEGE_MANAGE : PRIVILEGE_NONE;
    for (size_t i = 0; i < caller->holdings.count; i++) {
        const Holdings *holdings = caller->holdings.items[i];
        if (uuid)
            best = stronger(best, &holdings->by_uuid, bytes_of(uuid));
        for (size_t size = 0, whole = strlen(namespace); size <= whole; size++)
            if (!size || size == whole || namespace[size] == NAMESPACE_SEPARATOR)
                best = stronger(best, &holdings->by_namespace, bytes_at(namespace, size));
    }
    return best;
}

bool access_to_refs(const Caller *caller, Privilege privilege)
{
    bool may = access_within(caller, "") == PRIVILEGE_MANAGE;
    for (size_t i = 0; i < caller->holdings.count; i++)
        may |= privilege == PRIVILEGE_BRANCH ? caller->holdings.items[i]->may_branch
                                             : caller->holdings.items[i]->may_merge;
    return may;
}

static bool holds_any_entry(const Caller *caller)
{
    for (size_t i = 0; i < caller->holdings.count; i++)
        if (caller->holdings.items[i]->by_uuid.entries.count)
            return true;
    return false;
}

Status access_to_former(const Caller *caller, const Catalog *catalog, const char *namespace,
                        int64_t time_ms, Privilege *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    while (time_ms != NEVER_MS && access_within(caller, namespace) > access_within(caller, "")) {
        const EntryKey key = entry_key_of_namespace(MAIN_REF, namespace, &scratch);
        Entry entry;
        TRY(entry_find(source_outside(catalog), key, &scratch, &entry, err));
        if (entry.found && entry.created_ms <= time_ms)
            break;
        namespace = key.namespace;
    }
    *out = access_within(caller, namespace);
    return OK;
}

Status access_to_entry(const Caller *caller, const Catalog *catalog, const Entry *entry,
                       Privilege *out, Error *err)
{
    const bool by_name = entry->key.ref == MAIN_REF || !entry->uuid;
    *out = access_to(caller, by_name ? entry->key.namespace : "", entry->uuid);
    if (by_name || *out == PRIVILEGE_MANAGE)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    Home home;
    Privilege inherited;
    TRY(home_find(source_outside(catalog), entry, &scratch, &home, err));
    TRY(access_to_former(caller, catalog, home.namespace, home.time_ms, &inherited, err));
    *out = MAX(*out, inherited);
    return OK;
}

Status access_to_record(const Caller *caller, const Catalog *catalog, const TableName *name,
                        const char *uuid, int64_t time_ms, Privilege *out, Error *err)
{
    const Entry entry = {.key = entry_key_of_table(name), .uuid = uuid, .created_ms = time_ms};
    return access_to_entry(caller, catalog, &entry, out, err);
}

Status access_to_name(const Caller *caller, Catalog *catalog, EntryKey key, Privilege enough,
                      Arena *arena, Access *out, Error *err)
{
    const bool is_main = key.ref == MAIN_REF;
    *out = (Access){access_within(caller, is_main ? key.namespace : ""), NULL};
    if (out->privilege >= enough || (is_main && !holds_any_entry(caller)))
        return OK;
    Entry *entry = ARENA_NEW(arena, Entry);
    TRY(entry_find(source_outside(catalog), key, arena, entry, err));
    if (!entry->found && !text_equal(key.kind, ENTRY_FUNCTION)) {
        key.kind = text_equal(key.kind, ENTRY_TABLE) ? ENTRY_VIEW : ENTRY_TABLE;
        TRY(entry_find(source_outside(catalog), key, arena, entry, err));
    }
    out->entry = entry->found ? entry : NULL;
    return access_to_entry(caller, catalog, entry, &out->privilege, err);
}

// The level of `inner` that comes right after `outer`; empty unless it lies strictly below that.
static Bytes next_level(const char *outer, const char *inner)
{
    const size_t size = strlen(outer);
    if (!text_starts_with(inner, outer) || (size && inner[size] != NAMESPACE_SEPARATOR))
        return (Bytes){0};
    const char *rest = inner + size + (size > 0);
    return bytes_at(rest, (size_t)(strchrnul(rest, NAMESPACE_SEPARATOR) - rest));
}

typedef VEC(EntryKey) EntryKeys;

// Adds those of homes_list_away() that the caller may read, or those that it may not.
static Status add_away(const Caller *caller, Catalog *catalog, EntryKey within, bool readable,
                       Arena *arena, EntryKeys *keys, Error *err)
{
    Entries away = {0};
    if (within.ref != MAIN_REF && access_within(caller, "") < PRIVILEGE_READ)
        TRY(homes_list_away(source_outside(catalog), within, arena, &away, err));
    for (size_t i = 0; i < away.count; i++) {
        Privilege held;
        TRY(access_to_entry(caller, catalog, &away.items[i], &held, err));
        if ((held >= PRIVILEGE_READ) == readable)
            VEC_PUSH(arena, *keys, away.items[i].key);
    }
    return OK;
}

// Where on a ref the caller's grants lead. A namespace's key has no name.
static Status find_granted(const Caller *caller, Catalog *catalog, int64_t ref, Arena *arena,
                           EntryKeys *out, Error *err)
{
    *out = (EntryKeys){0};
    for (size_t i = 0; i < caller->holdings.count; i++) {
        const Holdings *holdings = caller->holdings.items[i];
        for (size_t j = 0; j < holdings->by_namespace.entries.count; j++) {
            const Grant *grant = holdings->by_namespace.entries.items[j].value;
            bool exists = true;
            if (ref != MAIN_REF)
                TRY(entry_exists(source_outside(catalog),
                                 entry_key_of_namespace(ref, grant->namespace, arena), &exists,
                                 err));
            if (exists)
                VEC_PUSH(arena, *out, (EntryKey){ref, grant->namespace, ENTRY_NAMESPACE, NULL});
        }
        for (size_t j = 0; j < holdings->by_uuid.entries.count; j++) {
            const Grant *grant = holdings->by_uuid.entries.items[j].value;
            Entry entry;
            TRY(entry_find_by_uuid(source_outside(catalog), ref, grant->uuid, arena, &entry, err));
            if (entry.found)
                VEC_PUSH(arena, *out, entry.key);
        }
    }
    return add_away(caller, catalog, (EntryKey){.ref = ref}, true, arena, out, err);
}

Status access_sees(const Caller *caller, Catalog *catalog, int64_t ref, const char *namespace,
                   bool *out, Error *err)
{
    *out = !*namespace || access_within(caller, namespace) >= PRIVILEGE_READ;
    if (*out)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    EntryKeys granted;
    TRY(find_granted(caller, catalog, ref, &scratch, &granted, err));
    for (size_t i = 0; i < granted.count && !*out; i++)
        *out = text_equal(namespace, granted.items[i].namespace) ||
               next_level(namespace, granted.items[i].namespace).size;
    return OK;
}

// For a namespace that the caller may read.
static Status list_all_but_closed(const Caller *caller, Catalog *catalog, EntryKey within,
                                  Page page, Arena *arena, Strings *out, Error *err)
{
    EntryKeys keys = {0};
    Map closed = {0};
    TRY(add_away(caller, catalog, within, false, arena, &keys, err));
    for (size_t i = 0; i < keys.count; i++)
        map_entry(&closed, bytes_of(keys.items[i].name), arena);
    const Page longer = {page.after, page.size ? page.size + (int64_t)keys.count : 0};
    TRY(entry_list(source_outside(catalog), within.ref, within.namespace, within.kind, longer,
                   arena, out, err));
    size_t kept = 0;
    for (size_t i = 0; i < out->count && (!page.size || kept < (size_t)page.size); i++)
        if (!map_has(&closed, bytes_of(out->items[i])))
            out->items[kept++] = out->items[i];
    out->count = kept;
    return OK;
}

Status access_list(const Caller *caller, Catalog *catalog, EntryKey within, Page page, Arena *arena,
                   Strings *out, Error *err)
{
    if (access_within(caller, within.namespace) >= PRIVILEGE_READ)
        return list_all_but_closed(caller, catalog, within, page, arena, out, err);
    EntryKeys granted;
    Strings names = {0};
    TRY(find_granted(caller, catalog, within.ref, arena, &granted, err));
    for (size_t i = 0; i < granted.count; i++) {
        const EntryKey *key = &granted.items[i];
        if (text_equal(within.kind, ENTRY_NAMESPACE))
            VEC_PUSH(arena, names,
                     arena_string(arena, next_level(within.namespace, key->namespace)));
        else if (text_equal(within.kind, key->kind) && text_equal(within.namespace, key->namespace))
            VEC_PUSH(arena, names, key->name);
    }
    VEC_SORT(names, strings_order);
    *out = (Strings){0};
    const char *last = page.after ? page.after : "";
    for (size_t i = 0; i < names.count && (!page.size || out->count < (size_t)page.size); i++)
        if (strcmp(names.items[i], last) > 0)
            VEC_PUSH(arena, *out, last = names.items[i]);
    return OK;
}
