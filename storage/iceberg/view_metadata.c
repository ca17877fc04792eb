// Follows the reference catalog's builder, and messages begin as its do. One difference: the id -1
// also stands for a schema or a version that was added again and so kept its earlier id.
#include "storage/iceberg/view_metadata.h"

#include "base/map.h"
#include "base/text.h"
#include "storage/iceberg/metadata_private.h"
#include "storage/iceberg/part.h"

#include <ctype.h>
#include <strings.h>

#define VIEW_FORMAT_VERSION 1
#define VIEW_PARTS_MAX 1000 // Of schemas, and of versions.
#define LAST_ADDED (-1)
#define NONE INT64_MIN
#define HISTORY_SIZE_KEY "version.history.num-entries"
#define HISTORY_SIZE_DEFAULT 10
#define DROP_DIALECT_KEY "replace.drop-dialect.allowed"

static int64_t id_in(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static const char *text_in(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

// The item of view[list] whose `key` is `id`, or NULL.
static json_t *find_by_id(const json_t *view, const char *list, const char *key, int64_t id)
{
    const json_t *items = json_object_get(view, list);
    for (size_t i = 0; i < json_array_size(items); i++)
        if (id_in(json_array_get(items, i), key) == id)
            return json_array_get(items, i);
    return NULL;
}

static json_t *find_version(const json_t *view, int64_t id)
{
    return find_by_id(view, "versions", "version-id", id);
}

static json_t *current_version(const json_t *view)
{
    return find_version(view, id_in(view, "current-version-id"));
}

// The dialects of a version's queries, in lower case. *out_twice is one that comes twice, or NULL.
static Map dialects_of(const json_t *version, Arena *arena, const char **out_twice)
{
    const json_t *representations = json_object_get(version, "representations");
    Map dialects = {0};
    *out_twice = NULL;
    for (size_t i = 0; i < json_array_size(representations); i++) {
        const json_t *representation = json_array_get(representations, i);
        if (strcasecmp(text_in(representation, "type"), "sql") != 0)
            continue;
        char *dialect = arena_strdup(arena, text_in(representation, "dialect"));
        for (char *at = dialect; *at; at++)
            *at = (char)tolower((uint8_t)*at);
        if (map_has(&dialects, bytes_of(dialect)))
            *out_twice = dialect;
        map_put(&dialects, bytes_of(dialect), dialect, arena);
    }
    return dialects;
}

// ---- Checking ----

static Status check_representation(const json_t *representation, Error *err)
{
    const char *type, *text;
    TRY(json_need_string(representation, "type", &type, err));
    if (strcasecmp(type, "sql") != 0)
        return OK; // Readers skip a kind that they do not know.
    TRY(json_need_string(representation, "sql", &text, err));
    return json_need_string(representation, "dialect", &text, err);
}

static Status check_version(const json_t *version, Arena *arena, Error *err)
{
    int32_t id;
    int64_t time_ms;
    const char *catalog;
    json_t *summary, *levels, *representations;
    Properties strings;
    TRY(json_need_int32(version, "version-id", &id, err));
    TRY(json_need_int32(version, "schema-id", &id, err));
    TRY(json_need_int64(version, "timestamp-ms", &time_ms, err));
    TRY(json_need_object(version, "summary", &summary, err));
    TRY_WITH(properties_from_json(summary, arena, &strings, err), err, "summary");
    TRY(json_maybe_string(version, "default-catalog", &catalog, err));
    TRY(json_need_array(version, "default-namespace", &levels, err));
    for (size_t i = 0; i < json_array_size(levels); i++)
        if (!json_is_string(json_array_get(levels, i)))
            return FAIL(err, ERR_INVALID, "\"default-namespace\" must hold only strings");
    TRY(json_need_array(version, "representations", &representations, err));
    for (size_t i = 0; i < json_array_size(representations); i++)
        TRY_WITH(check_representation(json_array_get(representations, i), err), err,
                 "representation %zu", i + 1);
    return OK;
}

static Status check_schema(const json_t *json, Arena *arena, Error *err)
{
    const Schema *schema;
    return schema_from_json(json, arena, &schema, err);
}

static Status check_log_entry(const json_t *entry, Arena *arena, Error *err)
{
    (void)arena;
    int32_t id;
    int64_t time_ms;
    TRY(json_need_int32(entry, "version-id", &id, err));
    return json_need_int64(entry, "timestamp-ms", &time_ms, err);
}

static Status check_list(const json_t *view, const char *key,
                         Status (*check)(const json_t *, Arena *, Error *), Error *err)
{
    json_t *items;
    TRY(json_need_array(view, key, &items, err));
    for (size_t i = 0; i < json_array_size(items); i++) {
        SCOPED(arena_release) Arena scratch = {0};
        TRY_WITH(check(json_array_get(items, i), &scratch, err), err, "item %zu of \"%s\"", i + 1,
                 key);
    }
    return OK;
}

static Status check_format_version(const json_t *object, Error *err)
{
    int32_t version;
    TRY(json_need_int32(object, "format-version", &version, err));
    if (version != VIEW_FORMAT_VERSION)
        return FAIL(err, ERR_INVALID, "Unsupported format version: %d (views have only v%d)",
                    version, VIEW_FORMAT_VERSION);
    return OK;
}

Status view_metadata_check(const json_t *view, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *text;
    int32_t id;
    Properties properties;
    TRY(json_need_string(view, "view-uuid", &text, err));
    TRY(uuid_from_text(text, &scratch, &text, err));
    TRY(check_format_version(view, err));
    TRY(table_location_from_json(view, &scratch, &text, err));
    TRY(properties_from_json(json_member(view, "properties"), &scratch, &properties, err));
    TRY(check_list(view, "schemas", check_schema, err));
    TRY(check_list(view, "versions", check_version, err));
    TRY(check_list(view, "version-log", check_log_entry, err));
    TRY(json_need_int32(view, "current-version-id", &id, err));
    if (!current_version(view))
        return FAIL(err, ERR_INVALID, "Cannot find current version %d in view versions", id);
    const int64_t schema_id = id_in(current_version(view), "schema-id");
    if (!find_by_id(view, "schemas", "schema-id", schema_id))
        return FAIL(err, ERR_INVALID, "Cannot find current schema with id %lld in schemas",
                    (long long)schema_id);
    return OK;
}

// ---- Updates ----

typedef struct ViewBuilder {
    json_t *view;
    int64_t now_ms;
    Arena *arena;
    Map schema_ids;                          // By shape; filled when first needed.
    int64_t last_schema_id, last_version_id; // Or NONE.
    size_t old_version_count;                // New versions come after these.
    json_t *log_entry;                       // For a change of the current version.
} ViewBuilder;

typedef Status ApplyViewUpdate(ViewBuilder *builder, const json_t *update, Error *err);

static Status assign_uuid(ViewBuilder *builder, const json_t *update, Error *err)
{
    const char *uuid;
    TRY(json_need_string(update, "uuid", &uuid, err));
    if (strcasecmp(uuid, text_in(builder->view, "view-uuid")) != 0)
        return FAIL(err, ERR_INVALID, "Cannot reassign uuid");
    return OK;
}

static Status upgrade_format_version(ViewBuilder *builder, const json_t *update, Error *err)
{
    (void)builder;
    return check_format_version(update, err);
}

static Status set_location(ViewBuilder *builder, const json_t *update, Error *err)
{
    const char *location;
    TRY(table_location_from_json(update, builder->arena, &location, err));
    json_put_text(builder->view, "location", location);
    return OK;
}

static Status put_properties(ViewBuilder *builder, const json_t *changes, Error *err)
{
    Properties checked;
    TRY(properties_from_json(changes, builder->arena, &checked, err));
    if (checked.count && !json_member(builder->view, "properties"))
        json_put(builder->view, "properties", json_object());
    for (size_t i = 0; i < checked.count; i++)
        json_put_text(json_object_get(builder->view, "properties"), checked.items[i].key,
                      checked.items[i].value);
    return OK;
}

static Status set_properties(ViewBuilder *builder, const json_t *update, Error *err)
{
    json_t *changes;
    TRY(json_need_object(update, "updates", &changes, err));
    return put_properties(builder, changes, err);
}

static Status remove_properties(ViewBuilder *builder, const json_t *update, Error *err)
{
    json_t *keys;
    TRY(json_need_array(update, "removals", &keys, err));
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *key = json_string_value(json_array_get(keys, i));
        if (!key)
            return FAIL(err, ERR_INVALID, "\"removals\" must hold only strings");
        json_object_del(json_object_get(builder->view, "properties"), key);
    }
    return OK;
}

// Appends `item` to view[list] with an id above all others there, and at least `least`.
static Status append_with_id(json_t *view, const char *list, const char *key, int64_t least,
                             json_t *item, Error *err)
{
    json_t *items = json_object_get(view, list);
    int64_t id = least;
    for (size_t i = 0; i < json_array_size(items); i++)
        id = MAX(id, id_in(json_array_get(items, i), key) + 1);
    if (id > INT32_MAX)
        return FAIL(err, ERR_INVALID, "the view has used its last %s", key);
    if (json_array_size(items) >= VIEW_PARTS_MAX)
        return FAIL(err, ERR_TOO_LARGE, "a view may have up to %d %s", VIEW_PARTS_MAX, list);
    json_put_int(item, key, id);
    json_array_append(items, item);
    return OK;
}

static Status index_schemas(ViewBuilder *builder, Error *err)
{
    const json_t *schemas = json_object_get(builder->view, "schemas");
    for (size_t i = json_array_size(schemas); i-- > 0;) {
        const Schema *schema;
        TRY(schema_from_json(json_array_get(schemas, i), builder->arena, &schema, err));
        map_put(&builder->schema_ids, schema->shape, json_array_get(schemas, i), builder->arena);
    }
    return OK;
}

static Status put_schema(ViewBuilder *builder, const json_t *json, Error *err)
{
    const Schema *schema;
    TRY(schema_from_json(json, builder->arena, &schema, err));
    if (!builder->schema_ids.entries.count)
        TRY(index_schemas(builder, err));
    json_t *kept = map_get(&builder->schema_ids, schema->shape);
    if (!kept) {
        TRY(json_parse(schema->text, builder->arena, &kept, err));
        TRY(append_with_id(builder->view, "schemas", "schema-id", 0, kept, err));
        map_put(&builder->schema_ids, schema->shape, kept, builder->arena);
    }
    builder->last_schema_id = id_in(kept, "schema-id");
    return OK;
}

static Status add_schema(ViewBuilder *builder, const json_t *update, Error *err)
{
    json_t *schema;
    TRY(json_need_object(update, "schema", &schema, err));
    return put_schema(builder, schema, err);
}

static bool versions_behave_alike(const json_t *a, const json_t *b)
{
    static const char *const keys[] = {"schema-id", "representations", "summary", "default-catalog",
                                       "default-namespace"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const json_t *in_a = json_member(a, keys[i]), *in_b = json_member(b, keys[i]);
        if ((in_a || in_b) && !json_equal(in_a, in_b))
            return false;
    }
    return true;
}

static Status resolve_schema(const ViewBuilder *builder, json_t *version, Error *err)
{
    if (id_in(version, "schema-id") == LAST_ADDED) {
        if (builder->last_schema_id == NONE)
            return FAIL(err, ERR_INVALID, "Cannot set last added schema: no schema has been added");
        json_put_int(version, "schema-id", builder->last_schema_id);
    }
    const int64_t id = id_in(version, "schema-id");
    if (!find_by_id(builder->view, "schemas", "schema-id", id))
        return FAIL(err, ERR_INVALID, "Cannot add version with unknown schema: %lld",
                    (long long)id);
    return OK;
}

// `version` is the builder's to change and keep.
static Status put_version(ViewBuilder *builder, json_t *version, Error *err)
{
    const char *twice;
    TRY_WITH(check_version(version, builder->arena, err), err, "Invalid view version");
    TRY(resolve_schema(builder, version, err));
    dialects_of(version, builder->arena, &twice);
    if (twice)
        return FAIL(err, ERR_INVALID,
                    "Invalid view version: Cannot add multiple queries for dialect %.200s", twice);
    const json_t *versions = json_object_get(builder->view, "versions"), *kept = NULL;
    for (size_t i = 0; i < json_array_size(versions) && !kept; i++)
        if (versions_behave_alike(json_array_get(versions, i), version))
            kept = json_array_get(versions, i);
    if (!kept)
        TRY(append_with_id(builder->view, "versions", "version-id",
                           MAX(id_in(version, "version-id"), 0), version, err));
    builder->last_version_id = id_in(kept ? kept : version, "version-id");
    return OK;
}

static Status add_view_version(ViewBuilder *builder, const json_t *update, Error *err)
{
    json_t *version;
    TRY(json_need_object(update, "view-version", &version, err));
    return put_version(builder, part_copy(version, builder->arena), err);
}

static bool is_new_version(const ViewBuilder *builder, const json_t *version)
{
    const json_t *versions = json_object_get(builder->view, "versions");
    for (size_t i = builder->old_version_count; i < json_array_size(versions); i++)
        if (json_array_get(versions, i) == version)
            return true;
    return false;
}

static Status make_current(ViewBuilder *builder, int64_t id, Error *err)
{
    if (id == LAST_ADDED && builder->last_version_id == NONE)
        return FAIL(err, ERR_INVALID,
                    "Cannot set last version id: no current version id has been set");
    id = id == LAST_ADDED ? builder->last_version_id : id;
    const json_t *version = find_version(builder->view, id);
    if (!version)
        return FAIL(err, ERR_INVALID, "Cannot set current version to unknown version: %lld",
                    (long long)id);
    if (version == current_version(builder->view))
        return OK;
    json_put_int(builder->view, "current-version-id", id);
    builder->log_entry = json_give(json_object(), builder->arena);
    json_put_int(builder->log_entry, "timestamp-ms",
                 is_new_version(builder, version) ? id_in(version, "timestamp-ms")
                                                  : builder->now_ms);
    json_put_int(builder->log_entry, "version-id", id);
    return OK;
}

static Status set_current_view_version(ViewBuilder *builder, const json_t *update, Error *err)
{
    int32_t id;
    TRY(json_need_int32(update, "view-version-id", &id, err));
    return make_current(builder, id, err);
}

static ApplyViewUpdate *find_action(const json_t *update)
{
    static const struct {
        const char *action;
        ApplyViewUpdate *apply;
    } actions[] = {
        {"assign-uuid", assign_uuid},
        {"upgrade-format-version", upgrade_format_version},
        {"set-location", set_location},
        {"set-properties", set_properties},
        {"remove-properties", remove_properties},
        {"add-schema", add_schema},
        {"add-view-version", add_view_version},
        {"set-current-view-version", set_current_view_version},
    };
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        if (text_equal(text_in(update, "action"), actions[i].action))
            return actions[i].apply;
    return NULL;
}

// ---- Finishing ----

static const char *property_of(const ViewBuilder *builder, const char *key)
{
    return text_in(json_object_get(builder->view, "properties"), key);
}

static Status check_dialects_kept(const ViewBuilder *builder, const json_t *base, Error *err)
{
    const char *allowed = property_of(builder, DROP_DIALECT_KEY), *twice;
    if (allowed && text_is_word(bytes_of(allowed), "true"))
        return OK;
    const Map before = dialects_of(current_version(base), builder->arena, &twice);
    const Map after = dialects_of(current_version(builder->view), builder->arena, &twice);
    for (size_t i = 0; i < before.entries.count; i++)
        if (!map_has(&after, before.entries.items[i].key))
            return FAIL(err, ERR_INVALID,
                        "Cannot replace view due to loss of view dialects (" DROP_DIALECT_KEY
                        "=false): the new version has no query for %.*s",
                        BYTES_SHOWN(before.entries.items[i].key));
    return OK;
}

// Removes the version with the lowest id, the current one aside.
static void expire_oldest(json_t *view)
{
    json_t *versions = json_object_get(view, "versions");
    const json_t *current = current_version(view);
    size_t oldest = SIZE_MAX;
    for (size_t i = 0; i < json_array_size(versions); i++) {
        const json_t *version = json_array_get(versions, i);
        if (version != current &&
            (oldest == SIZE_MAX ||
             id_in(version, "version-id") < id_in(json_array_get(versions, oldest), "version-id")))
            oldest = i;
    }
    json_array_remove(versions, oldest);
}

// The log keeps only what came after its last entry for a version that is gone.
static void trim_log(json_t *view)
{
    const json_t *log = json_object_get(view, "version-log");
    json_t *kept = json_array();
    for (size_t i = 0; i < json_array_size(log); i++) {
        json_t *entry = json_array_get(log, i);
        if (find_version(view, id_in(entry, "version-id")))
            json_array_append(kept, entry);
        else
            json_array_clear(kept);
    }
    json_put(view, "version-log", kept);
}

static Status builder_finish(ViewBuilder *builder, Error *err)
{
    const char *text = property_of(builder, HISTORY_SIZE_KEY);
    int64_t size = HISTORY_SIZE_DEFAULT;
    if (text && (!text_to_int64(bytes_of(text), &size) || size < 1 || size > INT32_MAX))
        return FAIL(err, ERR_INVALID, HISTORY_SIZE_KEY " must be positive but was %.200s", text);
    json_t *view = builder->view;
    if (builder->log_entry)
        json_array_append(json_object_get(view, "version-log"), builder->log_entry);

    const json_t *versions = json_object_get(view, "versions");
    const size_t needed = json_array_size(versions) - builder->old_version_count +
                          !is_new_version(builder, current_version(view));
    const size_t kept = MAX(needed, (size_t)size);
    if (json_array_size(versions) > kept) {
        while (json_array_size(versions) > kept)
            expire_oldest(view);
        trim_log(view);
    }
    return view_metadata_check(view, err);
}

static ViewBuilder builder_start(json_t *view, int64_t now_ms, Arena *arena)
{
    return (ViewBuilder){.view = view,
                         .now_ms = now_ms,
                         .arena = arena,
                         .last_schema_id = NONE,
                         .last_version_id = NONE,
                         .old_version_count = json_array_size(json_object_get(view, "versions"))};
}

Status view_metadata_create(const NewView *view, int64_t now_ms, Arena *arena, const json_t **out,
                            Error *err)
{
    json_t *empty =
        json_pack("{ss si ss s{} s[] si s[] s[]}", "view-uuid", view->uuid, "format-version",
                  VIEW_FORMAT_VERSION, "location", "", "properties", "schemas",
                  "current-version-id", LAST_ADDED, "versions", "version-log");
    ViewBuilder builder = builder_start(json_give(empty, arena), now_ms, arena);
    json_put_text(builder.view, "location", folder_without_slash(view->location, arena));
    TRY(put_properties(&builder, view->properties, err));
    TRY(put_schema(&builder, view->schema, err));
    json_t *version = part_copy(view->version, arena);
    json_put_int(version, "version-id", 1);
    json_put_int(version, "schema-id", LAST_ADDED);
    TRY(put_version(&builder, version, err));
    const char *twice;
    if (!dialects_of(version, arena, &twice).entries.count)
        return FAIL(err, ERR_INVALID, "Cannot create view without specifying a query");
    TRY(make_current(&builder, LAST_ADDED, err));
    *out = builder.view;
    return builder_finish(&builder, err);
}

// What can never work is refused first, so that it does not look like a conflict.
static Status check_request(const json_t *base, const json_t *requirements, const json_t *updates,
                            Error *err)
{
    const char *name, *uuid, *actual = text_in(base, "view-uuid"), *unmet = NULL;
    for (size_t i = 0; i < json_array_size(updates); i++) {
        TRY(json_need_string(json_array_get(updates, i), "action", &name, err));
        if (!find_action(json_array_get(updates, i)))
            return FAIL(err, ERR_INVALID, "Unrecognized update action for a view: %.200s", name);
    }
    for (size_t i = 0; i < json_array_size(requirements); i++) {
        TRY(json_need_string(json_array_get(requirements, i), "type", &name, err));
        if (!text_equal(name, "assert-view-uuid"))
            return FAIL(err, ERR_INVALID, "Unrecognized update requirement for a view: %.200s",
                        name);
        TRY(json_need_string(json_array_get(requirements, i), "uuid", &uuid, err));
        if (strcasecmp(uuid, actual) != 0)
            unmet = uuid;
    }
    if (unmet)
        return FAIL(err, ERR_CONFLICT,
                    "Requirement failed: view UUID does not match: expected %s != %.200s", actual,
                    unmet);
    return OK;
}

Status view_metadata_update(const json_t *base, const json_t *requirements, const json_t *updates,
                            int64_t now_ms, Arena *arena, const json_t **out, Error *err)
{
    TRY(check_request(base, requirements, updates, err));
    ViewBuilder builder = builder_start(part_copy(base, arena), now_ms, arena);
    for (size_t i = 0; i < json_array_size(updates); i++) {
        const json_t *update = json_array_get(updates, i);
        TRY(find_action(update)(&builder, update, err));
    }
    *out = json_equal(builder.view, base) ? base : builder.view;
    if (*out == base)
        return OK;
    TRY(check_dialects_kept(&builder, base, err));
    return builder_finish(&builder, err);
}
