#include "server/catalog/namespaces.h"

#include "base/clock.h"
#include "server/catalog/entries.h"
#include "server/catalog/policy.h"

#define PROPERTIES_BYTES_MAX ((size_t)1 << 20)

static Status properties_text(const json_t *object, Arena *arena, const char **out, Error *err)
{
    SCOPED(buffer_free) Buffer text = {0};
    json_write(&text, object);
    if (text.size > PROPERTIES_BYTES_MAX)
        return FAIL(err, ERR_TOO_LARGE, "a namespace's properties may take up to 1 MB");
    *out = arena_string(arena, buffer_bytes(&text));
    return OK;
}

// Adds the namespace unless it is there, and first those above it.
static Status add_levels(Txn *txn, int64_t ref, const char *namespace, const char *properties,
                         Arena *arena, bool *existed, Error *err)
{
    const Entry entry = {.key = entry_key_of_namespace(ref, namespace, arena),
                         .created_ms = clock_now_ms(),
                         .properties = properties};
    TRY(entry_exists(source_inside(txn), entry.key, existed, err));
    if (*existed)
        return OK;
    bool parent_existed;
    if (*entry.key.namespace)
        TRY(add_levels(txn, ref, entry.key.namespace, "{}", arena, &parent_existed, err));
    TRY(entry_check_name(source_inside(txn), entry.key, NULL, err));
    return entry_insert(txn, &entry, err);
}

Status catalog_create_namespace(Catalog *catalog, int64_t ref, const char *namespace,
                                const Properties *properties, Error *err)
{
    if (strlen(namespace) > NAMESPACE_BYTES_MAX)
        return FAIL(err, ERR_INVALID, "Invalid namespace: its levels come to more than %d bytes",
                    NAMESPACE_BYTES_MAX);
    TRY(policy_check_namespace(properties, err));
    SCOPED(arena_release) Arena scratch = {0};
    const char *text;
    TRY(properties_text(json_give(properties_to_json(properties), &scratch), &scratch, &text, err));

    SCOPED(txn_end) Txn txn = {0};
    bool existed;
    TRY(txn_begin(catalog->db, &txn, err));
    TRY(add_levels(&txn, ref, namespace, text, &scratch, &existed, err));
    if (existed)
        return FAIL(err, ERR_EXISTS, "Namespace already exists: %s",
                    namespace_shown(namespace, &scratch));
    return catalog_commit(catalog, &txn, NULL, err);
}

Status catalog_has_namespace(Catalog *catalog, int64_t ref, const char *namespace, bool *out,
                             Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    return entry_exists(source_outside(catalog), entry_key_of_namespace(ref, namespace, &scratch),
                        out, err);
}

Status catalog_load_namespace(Catalog *catalog, int64_t ref, const char *namespace, Arena *arena,
                              Properties *out, Error *err)
{
    Entry entry;
    json_t *object;
    TRY(entry_need_namespace(source_outside(catalog), ref, namespace, arena, &entry, err));
    TRY(json_parse(bytes_of(entry.properties), arena, &object, err));
    return properties_from_json(object, arena, out, err);
}

static Status apply_change(json_t *object, PropertyChange *change, Arena *arena, Error *err)
{
    json_t *updates = json_give(properties_to_json(&change->updates), arena);
    Map seen = {0};
    for (size_t i = 0; i < change->removals.count; i++) {
        const char *key = change->removals.items[i];
        if (json_object_get(updates, key))
            return FAIL(err, ERR_UNPROCESSABLE, "Cannot remove and update the same key: %.200s",
                        key);
        if (map_has(&seen, bytes_of(key)))
            continue;
        map_put(&seen, bytes_of(key), NULL, arena);
        Strings *outcome = json_object_del(object, key) == 0 ? &change->removed : &change->missing;
        VEC_PUSH(arena, *outcome, key);
    }
    json_object_update(object, updates);
    return OK;
}

static const char *outcome_of(const PropertyChange *change, Arena *arena)
{
    json_t *lists = json_give(json_object(), arena);
    json_put(lists, "removed", json_texts(&change->removed));
    json_put(lists, "missing", json_texts(&change->missing));
    Buffer text = {0};
    json_write(&text, lists);
    return (const char *)buffer_move(&text, arena).data;
}

static bool touches_policy(const PropertyChange *change)
{
    bool touches = false;
    for (size_t i = 0; i < change->updates.count; i++)
        touches |= policy_is_inheritable(change->updates.items[i].key);
    for (size_t i = 0; i < change->removed.count; i++)
        touches |= policy_is_inheritable(change->removed.items[i]);
    return touches;
}

Status catalog_update_namespace(Catalog *catalog, int64_t ref, const char *namespace,
                                PropertyChange *change, Arena *arena, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    Entry entry;
    json_t *object;
    const char *text;
    TRY(txn_begin(catalog->db, &txn, err));
    TRY(entry_need_namespace(source_inside(&txn), ref, namespace, arena, &entry, err));
    TRY(json_parse(bytes_of(entry.properties), arena, &object, err));
    TRY(apply_change(object, change, arena, err));
    TRY(policy_check_namespace(&change->updates, err));
    TRY(properties_text(object, arena, &text, err));
    TRY(entry_set_properties(&txn, entry.key, text, err));
    if (touches_policy(change))
        TRY(policy_announce_below(catalog, &txn, ref, namespace, err));
    return catalog_commit(catalog, &txn, outcome_of(change, arena), err);
}

Status catalog_drop_namespace(Catalog *catalog, int64_t ref, const char *namespace, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(txn_end) Txn txn = {0};
    Entry entry;
    bool occupied;
    TRY(txn_begin(catalog->db, &txn, err));
    TRY(entry_need_namespace(source_inside(&txn), ref, namespace, &scratch, &entry, err));
    TRY(entry_any_within(source_inside(&txn), ref, namespace, &occupied, err));
    if (occupied)
        return FAIL(err, ERR_NOT_EMPTY, "Namespace %s is not empty",
                    namespace_shown(namespace, &scratch));
    TRY(entry_remove(catalog, &txn, &entry, false, &(bool){false}, err));
    return catalog_commit(catalog, &txn, NULL, err);
}
