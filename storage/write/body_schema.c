#include "storage/write/body_schema.h"

typedef struct SchemaWriter {
    int32_t last_id;
    bool changed;
    VEC(const Shape *) required; // The key's columns, and the structs around them.
    json_t *key_ids;
} SchemaWriter;

static bool is_required(const SchemaWriter *writer, const Shape *shape)
{
    for (size_t i = 0; i < writer->required.count; i++) {
        if (writer->required.items[i] == shape)
            return true;
    }
    return false;
}

// Siblings are numbered before their children, as Iceberg numbers a new table's fields.
static Status take_ids(SchemaWriter *writer, size_t count, int32_t *out_first, Error *err)
{
    if ((int64_t)count > (int64_t)FIELD_ID_USER_MAX - writer->last_id)
        return FAIL(err, ERR_INVALID, "the table has no field ids left for new columns");
    *out_first = writer->last_id + 1;
    writer->last_id += (int32_t)count;
    return OK;
}

static Status put_type(SchemaWriter *writer, const Shape *shape, json_t *holder, const char *member,
                       Error *err);

// Appends the children that are new, which follow those that `fields` has.
static Status add_fields(SchemaWriter *writer, const Shape *shape, json_t *fields, Error *err)
{
    const size_t first = json_array_size(fields);
    int32_t id;
    TRY(take_ids(writer, shape->children.count - first, &id, err));
    for (size_t i = first; i < shape->children.count; i++, id++) {
        const Shape *child = shape->children.items[i];
        json_t *field = json_object();
        json_array_append_new(fields, field);
        json_put_int(field, "id", id);
        json_put_text(field, "name", child->name);
        json_put(field, "required", json_boolean(is_required(writer, child)));
        TRY(put_type(writer, child, field, "type", err));
        if (!child->form && is_required(writer, child))
            json_array_append_new(writer->key_ids, json_integer(id));
        writer->changed = true;
    }
    return OK;
}

// Parquet cannot store a struct with no fields, so an object that is always empty is a map.
static Status fill_map(SchemaWriter *writer, const Shape *shape, json_t *type, Error *err)
{
    int32_t id;
    TRY(take_ids(writer, 2, &id, err));
    json_put_text(type, "type", "map");
    json_put_int(type, "key-id", id);
    json_put_text(type, "key", "string");
    json_put_int(type, "value-id", id + 1);
    json_put_text(type, "value", "string");
    json_put(type, "value-required", json_false());
    for (size_t i = 0; i < shape->children.count; i++)
        TRY(put_type(writer, shape->children.items[i], type, i ? "value" : "key", err));
    return OK;
}

static Status fill_nested(SchemaWriter *writer, const Shape *shape, json_t *type, Error *err)
{
    if (shape->form == TYPE_MAP || !shape->children.count)
        return fill_map(writer, shape, type, err);
    if (shape->form == TYPE_STRUCT) {
        json_put_text(type, "type", "struct");
        json_put(type, "fields", json_array());
        return add_fields(writer, shape, json_member(type, "fields"), err);
    }
    int32_t id;
    TRY(take_ids(writer, 1, &id, err));
    json_put_text(type, "type", "list");
    json_put_int(type, "element-id", id);
    json_put(type, "element-required", json_false());
    return put_type(writer, shape->children.items[0], type, "element", err);
}

static Status put_type(SchemaWriter *writer, const Shape *shape, json_t *holder, const char *member,
                       Error *err)
{
    if (shape->form) {
        json_put(holder, member, json_object());
        return fill_nested(writer, shape, json_member(holder, member), err);
    }
    Type type;
    TRY(shape_infer(shape, is_required(writer, shape), &type, err));
    json_put_text(holder, member, type_name(&type).text);
    return OK;
}

// `path` is a name, or names joined by dots.
static bool require(SchemaWriter *writer, Shape *parent, const char *path, Arena *arena)
{
    size_t index = names_find(&parent->names, bytes_of(path), 0);
    const char *dot = index == NAME_UNKNOWN ? strchr(path, '.') : NULL;
    if (dot)
        index = names_find(&parent->names, bytes_at(path, (size_t)(dot - path)), 0);
    if (parent->form != TYPE_STRUCT || index >= parent->children.count)
        return false;
    Shape *shape = parent->children.items[index];
    VEC_PUSH(arena, writer->required, shape);
    return dot ? require(writer, shape, dot + 1, arena) : !shape->form;
}

static Status refuse_key(const Shape *root, const char *name, Error *err)
{
    SCOPED(buffer_free) Buffer names = {0};
    for (size_t i = 0; i < root->children.count; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", root->children.items[i]->name);
    return FAIL(
        err, ERR_INVALID,
        "the key \"%.200s\" is not a primitive column of the body, whose columns are %.600s", name,
        buffer_string(&names));
}

static Status require_key(SchemaWriter *writer, Survey *survey, Strings key, Arena *arena,
                          Error *err)
{
    if (!survey->root->children.count)
        return FAIL(err, ERR_INVALID, "the body has no columns to make a table from");
    for (size_t i = 0; i < key.count; i++) {
        if (!require(writer, survey->root, key.items[i], arena))
            return refuse_key(survey->root, key.items[i], err);
    }
    return OK;
}

Status body_schema_check(Survey *survey, Strings key, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    return require_key(&(SchemaWriter){0}, survey, key, &scratch, err);
}

Status body_schema_new(Survey *survey, Strings key, Arena *arena, json_t **out, Error *err)
{
    SchemaWriter writer = {.key_ids = json_give(json_array(), arena)};
    TRY(require_key(&writer, survey, key, arena, err));
    *out = json_give(json_object(), arena);
    TRY(fill_nested(&writer, survey->root, *out, err));
    json_put_int(*out, "schema-id", 0);
    if (key.count)
        json_put(*out, "identifier-field-ids", json_incref(writer.key_ids));
    return OK;
}

static Status evolve_nested(SchemaWriter *writer, const Shape *shape, json_t *type, Error *err)
{
    json_t *fields = shape->form == TYPE_STRUCT ? json_member(type, "fields") : NULL;
    if (fields)
        TRY(add_fields(writer, shape, fields, err));
    for (size_t i = 0; i < shape->children.count && shape->children.items[i]->field; i++) {
        const Shape *child = shape->children.items[i];
        json_t *holder = fields ? json_array_get(fields, i) : type;
        const char *member = fields ? "type" : child->name;
        Type wider;
        if (child->form) {
            TRY(evolve_nested(writer, child, json_member(holder, member), err));
        } else if (shape_promote(child, &wider)) {
            json_put_text(holder, member, type_name(&wider).text);
            writer->changed = true;
        }
    }
    return OK;
}

Status body_schema_evolve(const Survey *survey, const Schema *current, int32_t last_column_id,
                          Arena *arena, json_t **out, Error *err)
{
    SchemaWriter writer = {.last_id = MAX(last_column_id, current->highest_field_id)};
    json_t *schema;
    TRY(json_parse(current->text, arena, &schema, err));
    TRY(evolve_nested(&writer, survey->root, schema, err));
    *out = writer.changed ? schema : NULL;
    return OK;
}
