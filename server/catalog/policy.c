#include "server/catalog/policy.h"

#include "base/text.h"
#include "server/catalog/entries.h"

// What only services read. Writers and engines go by the table's own properties.
static const char *const prefixes[] = {
    "frazil.services.", "frazil.compact.", "frazil.cluster.",    "frazil.manifests.",
    "frazil.clean.",    "frazil.archive.", "frazil.statistics.", "frazil.retention.",
    "frazil.deletes.",  "history.expire.",
};

bool policy_is_inheritable(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (text_starts_with(key, prefixes[i]))
            return true;
    }
    return text_equal(key, "gc.enabled");
}

static bool may_inherit(const Table *table, const Property *property)
{
    if (table->adopted && text_equal(property->key, "frazil.services.enabled"))
        return text_is_word(bytes_of(property->value), "false");
    return policy_is_inheritable(property->key);
}

static Status inherit(const Table *table, const char *namespace, const char *json, Arena *arena,
                      Policy *out, Error *err)
{
    json_t *object;
    Properties offered;
    TRY(json_parse(bytes_of(json), arena, &object, err));
    TRY(properties_from_json(object, arena, &offered, err));
    for (size_t i = 0; i < offered.count; i++) {
        const Property *property = &offered.items[i];
        if (!may_inherit(table, property) || properties_get(&out->properties, property->key))
            continue;
        VEC_PUSH(arena, out->properties, *property);
        VEC_PUSH(arena, out->origins, (Property){property->key, namespace});
    }
    return OK;
}

static Status load(Source source, const Table *table, Arena *arena, Policy *out, Error *err)
{
    const Properties *own = &table->metadata->properties;
    *out = (Policy){0};
    for (size_t i = 0; i < own->count; i++)
        VEC_PUSH(arena, out->properties, own->items[i]);
    for (const char *namespace = table->name.namespace; *namespace;) {
        const EntryKey key = entry_key_of_namespace(table->name.ref, namespace, arena);
        Entry entry;
        TRY(entry_find(source, key, arena, &entry, err));
        // Going on without a policy that forbids deletion would be a guess.
        if (!entry.found)
            return FAIL(err, ERR_UNAVAILABLE, "namespace %s has just been dropped",
                        namespace_shown(namespace, arena));
        TRY(inherit(table, namespace, entry.properties, arena, out, err));
        namespace = key.namespace;
    }
    DbRows holds;
    TRY(source_query(source,
                     SQL("SELECT 1 FROM holds WHERE uuid = $1", db_text(table->metadata->uuid)),
                     arena, &holds, err));
    const Status status = settings_read(&out->properties, &out->settings, err);
    out->settings.is_held = holds.count > 0;
    return status;
}

Status policy_load(Db *db, const Table *table, Arena *arena, Policy *out, Error *err)
{
    return load((Source){.db = db}, table, arena, out, err);
}

Status policy_load_within(Txn *txn, const Table *table, Arena *arena, Policy *out, Error *err)
{
    return load(source_inside(txn), table, arena, out, err);
}

Status policy_check_namespace(const Properties *properties, Error *err)
{
    for (size_t i = 0; i < properties->count; i++) {
        const Property *property = &properties->items[i];
        const bool is_policy = policy_is_inheritable(property->key);
        if (!is_policy && !text_starts_with(property->key, "frazil."))
            continue;
        TRY(settings_check(property->key, property->value, err));
        if (!is_policy)
            return FAIL(err, ERR_INVALID, "tables do not inherit %.200s: set it on each table",
                        property->key);
    }
    return OK;
}

Status policy_announce(const Catalog *catalog, Txn *txn, int64_t ref, const char *uuid, Error *err)
{
    for (size_t i = 0; i < catalog->listener_count; i++) {
        if (catalog->listeners[i].reconsider)
            TRY(catalog->listeners[i].reconsider(txn, ref, uuid, err));
    }
    return OK;
}

Status policy_announce_below(const Catalog *catalog, Txn *txn, int64_t ref, const char *namespace,
                             Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Strings uuids;
    TRY(entry_list_uuids_below(source_inside(txn), ref, namespace, &scratch, &uuids, err));
    for (size_t i = 0; i < uuids.count; i++)
        TRY(policy_announce(catalog, txn, ref, uuids.items[i], err));
    return OK;
}
