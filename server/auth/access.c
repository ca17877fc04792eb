#include "server/auth/access.h"

#include "base/text.h"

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

Status access_to_name(const Caller *caller, Catalog *catalog, EntryKey key, Privilege enough,
                      Arena *arena, Access *out, Error *err)
{
    *out = (Access){access_within(caller, key.namespace), NULL};
    if (out->privilege >= enough || !holds_any_entry(caller))
        return OK;
    Entry *entry = ARENA_NEW(arena, Entry);
    TRY(entry_find(source_outside(catalog), key, arena, entry, err));
    if (!entry->found && !text_equal(key.kind, ENTRY_FUNCTION)) {
        key.kind = text_equal(key.kind, ENTRY_TABLE) ? ENTRY_VIEW : ENTRY_TABLE;
        TRY(entry_find(source_outside(catalog), key, arena, entry, err));
    }
    *out = (Access){access_to(caller, key.namespace, entry->uuid), entry->found ? entry : NULL};
    return OK;
}

Status access_to_former(const Caller *caller, Catalog *catalog, const TableName *name,
                        int64_t time_ms, Privilege *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *namespace = name->namespace;
    while (*namespace && access_within(caller, namespace) > access_within(caller, "")) {
        const EntryKey key = entry_key_of_namespace(name->ref, namespace, &scratch);
        Entry entry;
        TRY(entry_find(source_outside(catalog), key, &scratch, &entry, err));
        if (entry.found && entry.created_ms <= time_ms)
            break;
        namespace = key.namespace;
    }
    *out = access_within(caller, namespace);
    return OK;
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

// Where the caller's grants are. A namespace's key has no name.
static Status find_granted(const Caller *caller, Catalog *catalog, int64_t ref, Arena *arena,
                           EntryKeys *out, Error *err)
{
    *out = (EntryKeys){0};
    for (size_t i = 0; i < caller->holdings.count; i++) {
        const Holdings *holdings = caller->holdings.items[i];
        for (size_t j = 0; j < holdings->by_namespace.entries.count; j++) {
            const Grant *grant = holdings->by_namespace.entries.items[j].value;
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
    return OK;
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

Status access_list(const Caller *caller, Catalog *catalog, EntryKey within, Page page, Arena *arena,
                   Strings *out, Error *err)
{
    if (access_within(caller, within.namespace) >= PRIVILEGE_READ)
        return entry_list(source_outside(catalog), within.ref, within.namespace, within.kind, page,
                          arena, out, err);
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
