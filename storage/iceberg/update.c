// Applies a commit's updates in order, and holds those that concern the table as a whole.
// Messages begin as the reference catalog's do.
#include "storage/iceberg/update.h"

#include "base/random.h"
#include "base/shared.h"
#include "base/text.h"
#include "storage/iceberg/settings.h"
#include "storage/iceberg/update_private.h"

static Status assign_uuid(Builder *builder, const json_t *update, Error *err)
{
    const char *uuid;
    TRY(json_need_string(update, "uuid", &uuid, err));
    TRY(uuid_from_text(uuid, &builder->scratch, &uuid, err));
    if (builder->base && !text_equal(uuid, builder->base->uuid))
        return FAIL(err, ERR_INVALID, "Cannot reassign the UUID of a table: it is %s",
                    builder->base->uuid);
    builder->next.uuid = uuid;
    return OK;
}

static Status upgrade_format_version(Builder *builder, const json_t *update, Error *err)
{
    int32_t version;
    TRY(json_need_int32(update, "format-version", &version, err));
    if (version < 1 || version > FORMAT_VERSION_MAX)
        return FAIL(err, ERR_INVALID,
                    "Cannot upgrade table to unsupported format version: v%d (supported: v%d)",
                    version, FORMAT_VERSION_MAX);
    if (version < builder->next.format_version)
        return FAIL(err, ERR_INVALID, "Cannot downgrade v%d table to v%d",
                    builder->next.format_version, version);
    builder->changed |= version != builder->next.format_version;
    builder->next.format_version = version;
    return OK;
}

static Status set_location(Builder *builder, const json_t *update, Error *err)
{
    const char *location;
    TRY(table_location_from_json(update, &builder->scratch, &location, err));
    builder->changed |= !text_equal(location, builder->next.location);
    builder->next.location = location;
    return OK;
}

static json_t *edit_properties(Builder *builder)
{
    if (!builder->properties)
        builder->properties =
            json_give(properties_to_json(&builder->next.properties), &builder->scratch);
    return builder->properties;
}

static Status set_properties(Builder *builder, const json_t *update, Error *err)
{
    json_t *json, *properties = edit_properties(builder);
    Properties changes;
    // Early Java clients named these members "updated" and "removed".
    TRY(json_need_object(update, json_member(update, "updated") ? "updated" : "updates", &json,
                         err));
    TRY(properties_from_json(json, &builder->scratch, &changes, err));
    for (size_t i = 0; i < changes.count; i++) {
        const Property *change = &changes.items[i];
        if (text_equal(json_string_value(json_object_get(properties, change->key)), change->value))
            continue;
        TRY(settings_check(change->key, change->value, err));
        json_put_text(properties, change->key, change->value);
        builder->changed = true;
    }
    return OK;
}

static Status remove_properties(Builder *builder, const json_t *update, Error *err)
{
    json_t *keys;
    TRY(json_need_array(update, json_member(update, "removed") ? "removed" : "removals", &keys,
                        err));
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *key = json_string_value(json_array_get(keys, i));
        if (!key)
            return FAIL(err, ERR_INVALID, "\"removals\" must hold only strings");
        builder->changed |= json_object_del(edit_properties(builder), key) == 0;
    }
    return OK;
}

// The key's index, or the count when there is none.
static size_t find_encryption_key(const Metadata *metadata, const char *id)
{
    size_t at = 0;
    while (at < metadata->encryption_keys.count &&
           !text_equal(metadata->encryption_keys.items[at].id, id))
        at++;
    return at;
}

static Status add_encryption_key(Builder *builder, const json_t *update, Error *err)
{
    json_t *json;
    EncryptionKey key;
    TRY(json_need_object(update, "encryption-key", &json, err));
    TRY(encryption_key_from_json(json, &builder->scratch, &key, err));
    if (find_encryption_key(&builder->next, key.id) == builder->next.encryption_keys.count) {
        VEC_PUSH(&builder->scratch, builder->next.encryption_keys, key);
        builder->changed = true;
    }
    return OK;
}

static Status remove_encryption_key(Builder *builder, const json_t *update, Error *err)
{
    const char *id;
    TRY(json_need_string(update, "key-id", &id, err));
    const size_t at = find_encryption_key(&builder->next, id);
    if (at < builder->next.encryption_keys.count) {
        VEC_REMOVE(builder->next.encryption_keys, at);
        builder->changed = true;
    }
    return OK;
}

static const struct {
    const char *action;
    ApplyUpdate *apply;
} actions[] = {
    {"add-snapshot", update_add_snapshot},
    {"set-snapshot-ref", update_set_snapshot_ref},
    {"remove-snapshots", update_remove_snapshots},
    {"remove-snapshot-ref", update_remove_snapshot_ref},
    {"assign-uuid", assign_uuid},
    {"upgrade-format-version", upgrade_format_version},
    {"set-location", set_location},
    {"set-properties", set_properties},
    {"remove-properties", remove_properties},
    {"add-schema", update_add_schema},
    {"set-current-schema", update_set_current_schema},
    {"remove-schemas", update_remove_schemas},
    {"add-spec", update_add_spec},
    {"set-default-spec", update_set_default_spec},
    {"remove-partition-specs", update_remove_partition_specs},
    {"add-sort-order", update_add_sort_order},
    {"set-default-sort-order", update_set_default_sort_order},
    {"set-statistics", update_set_statistics},
    {"remove-statistics", update_remove_statistics},
    {"set-partition-statistics", update_set_partition_statistics},
    {"remove-partition-statistics", update_remove_partition_statistics},
    {"add-encryption-key", add_encryption_key},
    {"remove-encryption-key", remove_encryption_key},
};

static const char *action_of(const json_t *update)
{
    return json_string_value(json_object_get(update, "action"));
}

static ApplyUpdate *find_action(const char *action)
{
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        if (text_equal(action, actions[i].action))
            return actions[i].apply;
    return NULL;
}

Status updates_check(const json_t *updates, Error *err)
{
    if (updates && !json_is_array(updates))
        return FAIL(err, ERR_INVALID, "\"updates\" must be an array");
    for (size_t i = 0; i < json_array_size(updates); i++) {
        const char *action = action_of(json_array_get(updates, i));
        if (!action)
            return FAIL(err, ERR_INVALID, "update %zu is not an object with an \"action\"", i + 1);
        if (!find_action(action))
            return FAIL(err, ERR_INVALID, "Unrecognized update action for a table: %.200s", action);
    }
    return OK;
}

// A new table starts at the first version that its updates name, even if that is 1.
static int32_t first_format_version(const json_t *updates)
{
    for (size_t i = 0; i < json_array_size(updates); i++) {
        const json_t *update = json_array_get(updates, i);
        if (text_equal(action_of(update), "upgrade-format-version")) {
            const json_int_t version = json_integer_value(json_member(update, "format-version"));
            return (int32_t)MAX(1, MIN(version, FORMAT_VERSION_MAX));
        }
    }
    return FORMAT_VERSION_DEFAULT;
}

static void builder_start(Builder *builder, const json_t *updates)
{
    Arena *scratch = &builder->scratch;
    Metadata *next = &builder->next;
    if (!builder->base) {
        next->format_version = first_format_version(updates);
        next->uuid = random_uuid(scratch);
        next->last_partition_id = PARTITION_FIELD_ID_FIRST - 1;
    } else {
        *next = *builder->base;
    }
    VEC_DETACH(scratch, next->schemas);
    VEC_DETACH(scratch, next->specs);
    VEC_DETACH(scratch, next->sort_orders);
    VEC_DETACH(scratch, next->snapshots);
    VEC_DETACH(scratch, next->refs);
    VEC_DETACH(scratch, next->snapshot_log);
    VEC_DETACH(scratch, next->statistics);
    VEC_DETACH(scratch, next->partition_statistics);
    VEC_DETACH(scratch, next->encryption_keys);
}

static Status builder_finish(Builder *builder, Error *err)
{
    TRY(builder_finish_layout(builder, err));
    builder_finish_history(builder);
    if (!builder->next.location)
        return FAIL(err, ERR_INVALID, "a new table needs a set-location update");
    if (!builder->properties)
        return OK;
    return properties_from_json(builder->properties, &builder->scratch, &builder->next.properties,
                                err);
}

static void builder_free(Builder *builder)
{
    arena_release(&builder->scratch);
}

Status metadata_update(const Metadata *base, const json_t *updates, int64_t now_ms, Arena *arena,
                       const Metadata **out, Error *err)
{
    SCOPED(builder_free) Builder builder = {.base = base, .now_ms = now_ms};
    TRY(updates_check(updates, err));
    builder_start(&builder, updates);
    for (size_t i = 0; i < json_array_size(updates); i++) {
        const json_t *update = json_array_get(updates, i);
        Error cause;
        const Status status = find_action(action_of(update))(&builder, update, &cause);
        if (status != OK) // The context goes last, since clients match on how a message begins.
            return FAIL(err, status, "%s (%s)", cause.message, action_of(update));
    }
    if (base && !builder.changed) {
        *out = shared_hold(base, arena);
        return OK;
    }
    TRY(builder_finish(&builder, err));
    *out = metadata_freeze(&builder.next, arena);
    return OK;
}

const Metadata *metadata_restore_snapshot(const Metadata *base, const Snapshot *snapshot,
                                          Arena *arena)
{
    SCOPED(arena_release) Arena scratch = {0};
    Metadata next = *base;
    VEC_DETACH(&scratch, next.snapshots); // Which leaves room for one more.
    size_t at = next.snapshots.count++;
    for (; at && next.snapshots.items[at - 1]->timestamp_ms >= snapshot->timestamp_ms; at--)
        next.snapshots.items[at] = next.snapshots.items[at - 1];
    next.snapshots.items[at] = snapshot;
    return metadata_freeze(&next, arena);
}

static void put_if_set(json_t *update, const char *key, int64_t value)
{
    if (value >= 0)
        json_put_int(update, key, value);
}

void update_put_retention(json_t *update, const SnapshotRef *ref)
{
    put_if_set(update, "min-snapshots-to-keep", ref->min_snapshots_to_keep);
    put_if_set(update, "max-snapshot-age-ms", ref->max_snapshot_age_ms);
    put_if_set(update, "max-ref-age-ms", ref->max_ref_age_ms);
}
