// The first version of a table: fields get fresh ids, and the rest is an ordinary list of updates.
#include "storage/iceberg/update.h"

#include "base/map.h"
#include "base/text.h"
#include "storage/iceberg/part.h"

// Engines show these among the properties, but they are not stored as such.
static const char *const reserved_properties[] = {
    "format-version",         "uuid",
    "snapshot-count",         "current-snapshot-id",
    "current-schema",         "current-snapshot-summary",
    "default-sort-order",     "current-snapshot-timestamp-ms",
    "default-partition-spec",
};

typedef struct FreshIds {
    Arena *arena;
    bool keeps_ids;
    Map by_old_id; // Of int32_t.
} FreshIds;

// All fields of a type come before any that they hold, as in other catalogs.
static void assign_ids(FreshIds *ids, const Type *type)
{
    for (size_t i = 0; i < type->field_count; i++) {
        int32_t *id = ARENA_NEW(ids->arena, int32_t);
        *id = ids->keeps_ids ? type->fields[i].id : (int32_t)ids->by_old_id.entries.count + 1;
        map_put(&ids->by_old_id, bytes_at(&type->fields[i].id, sizeof *id), id, ids->arena);
    }
    for (size_t i = 0; i < type->field_count; i++)
        assign_ids(ids, &type->fields[i].type);
}

// 0, which no field gets, for an id that the schema lacks.
static int32_t fresh_id(const FreshIds *ids, int32_t old_id)
{
    const int32_t *id = map_get(&ids->by_old_id, bytes_at(&old_id, sizeof old_id));
    return id ? *id : 0;
}

// Changes a JSON integer in place, and leaves anything else alone.
static void renumber(const FreshIds *ids, json_t *id)
{
    json_integer_set(id, fresh_id(ids, (int32_t)json_integer_value(id)));
}

static void renumber_each(const FreshIds *ids, json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        renumber(ids, json_array_get(array, i));
}

// A default names the members of a struct by field id.
static void renumber_value(const FreshIds *ids, const Type *type, json_t *value)
{
    if (type->kind == TYPE_STRUCT && json_is_object(value)) {
        json_t *old = json_give(json_copy(value), ids->arena);
        json_object_clear(value);
        for (size_t i = 0; i < type->field_count; i++) {
            const Field *field = &type->fields[i];
            json_t *member = json_object_get(old, arena_printf(ids->arena, "%d", field->id));
            if (!member)
                continue;
            renumber_value(ids, &field->type, member);
            json_put(value, arena_printf(ids->arena, "%d", fresh_id(ids, field->id)),
                     json_incref(member));
        }
        return;
    }
    for (size_t i = 0; i < type->field_count; i++) {
        json_t *items =
            type->kind == TYPE_MAP ? json_object_get(value, i ? "values" : "keys") : value;
        for (size_t at = 0; at < json_array_size(items); at++)
            renumber_value(ids, &type->fields[i].type, json_array_get(items, at));
    }
}

// `json` is what `type` was read from.
static void renumber_type(const FreshIds *ids, const Type *type, json_t *json)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        if (type->kind != TYPE_STRUCT) {
            renumber(ids, json_object_get(json, arena_printf(ids->arena, "%s-id", field->name)));
            renumber_type(ids, &field->type, json_object_get(json, field->name));
            continue;
        }
        json_t *member = json_array_get(json_object_get(json, "fields"), i);
        renumber(ids, json_object_get(member, "id"));
        renumber_type(ids, &field->type, json_object_get(member, "type"));
        renumber_value(ids, &field->type, json_object_get(member, "initial-default"));
        renumber_value(ids, &field->type, json_object_get(member, "write-default"));
    }
}

// A copy of a partition spec or a sort order that names the same columns under their fresh ids.
static json_t *renumber_sources(const FreshIds *ids, const json_t *json)
{
    json_t *copy = part_copy(json, ids->arena), *fields = json_object_get(copy, "fields");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        json_t *field = json_array_get(fields, i);
        renumber(ids, json_object_get(field, "source-id"));
        renumber_each(ids, json_object_get(field, "source-ids"));
        json_object_del(field, "field-id");
    }
    return copy;
}

// Takes the reference to `value`.
static void add_update(json_t *updates, const char *action, const char *key, json_t *value)
{
    json_t *update = json_object();
    json_put_text(update, "action", action);
    json_put(update, key, value);
    json_array_append_new(updates, update);
}

// Each part is checked under the ids that it came with, so that errors speak of those.
static Status add_layout(const NewTable *table, json_t *updates, Arena *arena, Error *err)
{
    const Schema *schema;
    TRY(schema_from_json(table->schema, arena, &schema, err));
    FreshIds ids = {.arena = arena, .keeps_ids = table->keeps_ids};
    assign_ids(&ids, &schema->type);
    json_t *json = json_deep_copy(table->schema);
    renumber_type(&ids, &schema->type, json);
    renumber_each(&ids, json_object_get(json, "identifier-field-ids"));
    add_update(updates, "add-schema", "schema", json);

    if (table->spec) {
        const PartitionSpec *spec;
        TRY(spec_from_json(table->spec, arena, &spec, err));
        TRY(spec_check(spec, &schema->type, err));
        add_update(updates, "add-spec", "spec", json_incref(renumber_sources(&ids, table->spec)));
    }
    if (table->sort_order) {
        const SortOrder *order;
        TRY(sort_order_from_json(table->sort_order, arena, &order, err));
        TRY(sort_order_check(order, &schema->type, err));
        add_update(updates, "add-sort-order", "sort-order",
                   json_incref(renumber_sources(&ids, table->sort_order)));
    }
    return OK;
}

Status new_table_format_version(const Properties *properties, int32_t *out, Error *err)
{
    const char *text = properties_get(properties, "format-version");
    int64_t version = FORMAT_VERSION_DEFAULT;
    if (text &&
        (!text_to_int64(bytes_of(text), &version) || version < 1 || version > FORMAT_VERSION_MAX))
        return FAIL(err, ERR_INVALID, "Unsupported format version: v%.20s (supported: v1 to v%d)",
                    text, FORMAT_VERSION_MAX);
    *out = (int32_t)version;
    return OK;
}

static json_t *stored_properties(const Properties *given)
{
    json_t *properties = properties_to_json(given);
    for (size_t i = 0; i < COUNT_OF(reserved_properties); i++)
        json_object_del(properties, reserved_properties[i]);
    // Java's writers fall back on gzip, and count on the catalog to set this for new tables.
    if (!json_member(properties, "write.parquet.compression-codec"))
        json_put_text(properties, "write.parquet.compression-codec", "zstd");
    return properties;
}

Status metadata_create(const NewTable *table, int64_t now_ms, Arena *arena, const Metadata **out,
                       Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    json_t *updates = json_give(json_array(), &scratch);
    int32_t version;
    TRY(new_table_format_version(&table->properties, &version, err));
    add_update(updates, "upgrade-format-version", "format-version", json_integer(version));
    add_update(updates, "assign-uuid", "uuid", json_text(table->uuid));
    add_update(updates, "set-location", "location", json_text(table->location));
    add_update(updates, "set-properties", "updates", stored_properties(&table->properties));
    TRY(add_layout(table, updates, &scratch, err));
    // Parts lie a level deeper in a metadata file than in a request to create, as they do here.
    // Reading them back refuses what would nest too deep to be loaded again.
    TRY(json_parse(part_text(updates, &scratch), &scratch, &updates, err));
    return metadata_update(NULL, updates, now_ms, arena, out, err);
}
