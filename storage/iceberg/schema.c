#include "storage/iceberg/schema.h"

#include "base/map.h"
#include "base/shared.h"
#include "base/text.h"
#include "storage/iceberg/default_value.h"
#include "storage/iceberg/part.h"

typedef struct SchemaReader {
    Arena *arena; // The schema's.
    Arena scratch;
    VEC(int32_t) ids;
    Buffer shape;
    DefaultReader defaults;
} SchemaReader;

// How a list or a map spells one of its fields.
typedef struct MemberKeys {
    const char *name, *id, *required;
} MemberKeys;

static const MemberKeys list_members[] = {{"element", "element-id", "element-required"}};
static const MemberKeys map_members[] = {{"key", "key-id", NULL},
                                         {"value", "value-id", "value-required"}};

static void reader_free(SchemaReader *reader)
{
    arena_release(&reader->scratch);
    buffer_free(&reader->shape);
}

static int compare_ids(const void *a, const void *b)
{
    const int32_t left = *(const int32_t *)a, right = *(const int32_t *)b;
    return (left > right) - (left < right);
}

static Status read_type(SchemaReader *reader, const json_t *json, int depth, Type *out, Error *err);

// Finishes a field that has its id, name and `required`.
static Status read_field_type(SchemaReader *reader, const json_t *json, int depth, Field *field,
                              Error *err)
{
    if (field->id < 0 || field->id > FIELD_ID_USER_MAX)
        return FAIL(err, ERR_INVALID, "field id %d is negative or reserved", field->id);
    VEC_PUSH(&reader->scratch, reader->ids, field->id);
    buffer_printf(&reader->shape, "%d %d", field->id, field->required);
    json_write_string(&reader->shape, bytes_of(field->name));
    TRY(read_type(reader, json, depth + 1, &field->type, err));
    if (field->required && field->type.kind == TYPE_UNKNOWN)
        return FAIL(err, ERR_INVALID, "Cannot create required field with unknown type: %.200s",
                    field->name);
    return OK;
}

static Status read_default(SchemaReader *reader, const json_t *json, DefaultKind kind, Field *field,
                           Error *err)
{
    const char *key = kind == DEFAULT_INITIAL ? "initial-default" : "write-default";
    const json_t *value = json_member(json, key);
    if (!value)
        return OK;
    TRY(type_check_fixed_size(&field->type, err));
    Column *column = column_in(reader->arena, &field->type);
    reader->defaults.kind = kind;
    TRY_WITH(default_value_append(column, value, &reader->defaults, err), err, "%s of %.200s", key,
             field->name);
    *(kind == DEFAULT_INITIAL ? &field->initial_default : &field->write_default) = column;
    buffer_append_text(&reader->shape, key);
    json_write(&reader->shape, value);
    return OK;
}

static Status read_field(SchemaReader *reader, const json_t *json, int depth, Field *field,
                         Error *err)
{
    const char *name, *doc = NULL;
    TRY(part_check_object(json, "a field", err));
    TRY(json_need_string(json, "name", &name, err));
    field->name = arena_strdup(reader->arena, name);
    TRY_WITH(json_need_int32(json, "id", &field->id, err), err, "field %.200s", name);
    TRY_WITH(json_need_bool(json, "required", &field->required, err), err, "field %.200s", name);
    TRY_WITH(json_maybe_string(json, "doc", &doc, err), err, "field %.200s", name);
    TRY(read_field_type(reader, json_member(json, "type"), depth, field, err));
    if (doc)
        json_write_string(&reader->shape, bytes_of(doc));
    TRY(read_default(reader, json, DEFAULT_INITIAL, field, err));
    return read_default(reader, json, DEFAULT_WRITE, field, err);
}

static Status read_struct(SchemaReader *reader, const json_t *json, int depth, Type *out,
                          Error *err)
{
    json_t *array;
    TRY(json_need_array(json, "fields", &array, err));
    const size_t count = json_array_size(array);
    Field *fields = ARENA_ARRAY(reader->arena, Field, count);
    *out = (Type){.kind = TYPE_STRUCT, .fields = fields, .field_count = count};
    Map names = {0};
    for (size_t i = 0; i < count; i++) {
        TRY(read_field(reader, json_array_get(array, i), depth, &fields[i], err));
        if (map_has(&names, bytes_of(fields[i].name)))
            return FAIL(err, ERR_INVALID, "Invalid schema: multiple fields for name %.200s",
                        fields[i].name);
        map_put(&names, bytes_of(fields[i].name), NULL, &reader->scratch);
    }
    return OK;
}

static Status read_collection(SchemaReader *reader, const json_t *json, TypeKind kind, int depth,
                              Type *out, Error *err)
{
    const MemberKeys *keys = kind == TYPE_LIST ? list_members : map_members;
    const size_t count = kind == TYPE_LIST ? COUNT_OF(list_members) : COUNT_OF(map_members);
    Field *fields = ARENA_ARRAY(reader->arena, Field, count);
    *out = (Type){.kind = kind, .fields = fields, .field_count = count};
    for (size_t i = 0; i < count; i++) {
        fields[i] = (Field){.name = keys[i].name, .required = true};
        TRY(json_need_int32(json, keys[i].id, &fields[i].id, err));
        if (keys[i].required)
            TRY(json_need_bool(json, keys[i].required, &fields[i].required, err));
        TRY(read_field_type(reader, json_member(json, keys[i].name), depth, &fields[i], err));
    }
    return OK;
}

static Status read_primitive(SchemaReader *reader, const char *text, Type *out, Error *err)
{
    TRY(type_parse(text, out, err));
    // A Type does not hold the reference system of these two.
    const bool spatial = out->kind == TYPE_GEOMETRY || out->kind == TYPE_GEOGRAPHY;
    const TypeName name = type_name(out);
    json_write_string(&reader->shape, bytes_of(spatial ? text : name.text));
    return OK;
}

static Status read_type(SchemaReader *reader, const json_t *json, int depth, Type *out, Error *err)
{
    if (json_is_string(json))
        return read_primitive(reader, json_string_value(json), out, err);
    if (!json_is_object(json))
        return FAIL(err, ERR_INVALID, "a field's type must be a string or a JSON object");
    if (depth >= TYPE_DEPTH_MAX)
        return FAIL(err, ERR_INVALID, "types nest more than %d deep", TYPE_DEPTH_MAX);

    const char *kind;
    TRY(json_need_string(json, "type", &kind, err));
    buffer_printf(&reader->shape, "%s<", kind);
    if (text_equal(kind, "struct"))
        TRY(read_struct(reader, json, depth, out, err));
    else if (text_equal(kind, "list"))
        TRY(read_collection(reader, json, TYPE_LIST, depth, out, err));
    else if (text_equal(kind, "map"))
        TRY(read_collection(reader, json, TYPE_MAP, depth, out, err));
    else
        return FAIL(err, ERR_INVALID, "unknown nested type \"%.200s\"", kind);
    buffer_append_byte(&reader->shape, '>');
    return OK;
}

static Status check_ids(SchemaReader *reader, Schema *schema, Error *err)
{
    VEC_SORT(reader->ids, compare_ids);
    for (size_t i = 0; i < reader->ids.count; i++) {
        if (i && reader->ids.items[i] == schema->highest_field_id)
            return FAIL(err, ERR_INVALID, "Invalid schema: multiple fields with id %d",
                        schema->highest_field_id);
        schema->highest_field_id = reader->ids.items[i];
    }
    return OK;
}

// Whether the field and all that enclose it are required, and only structs enclose it.
static bool is_never_null(const Type *type, int32_t field_id)
{
    for (size_t i = 0; type->kind == TYPE_STRUCT && i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        if (field->required && (field->id == field_id || is_never_null(&field->type, field_id)))
            return true;
    }
    return false;
}

static Status check_key_field(const Type *type, int32_t field_id, Error *err)
{
    const Field *field = type_find(type, field_id);
    if (!field)
        return FAIL(err, ERR_INVALID,
                    "Cannot add fieldId %d as an identifier field: field does not exist", field_id);
    const char *fault = NULL;
    if (type_is_nested(&field->type) || field->type.kind == TYPE_VARIANT)
        fault = "not a primitive type field";
    else if (!field->required)
        fault = "not a required field";
    else if (field->type.kind == TYPE_FLOAT || field->type.kind == TYPE_DOUBLE)
        fault = "must not be float or double field";
    else if (!is_never_null(type, field_id))
        fault = "must not be nested in a list, a map or an optional field";
    if (fault)
        return FAIL(err, ERR_INVALID, "Cannot add field %.200s as an identifier field: %s",
                    field->name, fault);
    return OK;
}

static Status read_key(SchemaReader *reader, const json_t *json, Schema *schema, Error *err)
{
    json_t *array = NULL;
    TRY(json_maybe_array(json, "identifier-field-ids", &array, err));
    const size_t count = json_array_size(array);
    int32_t *ids = ARENA_ARRAY(&reader->scratch, int32_t, count);
    for (size_t i = 0; i < count; i++)
        TRY(part_id(json_array_get(array, i), "identifier-field-ids", &ids[i], err));
    sort_items(ids, count, sizeof *ids, compare_ids);
    for (size_t i = 0; i < count; i++) {
        if (i && ids[i] == ids[i - 1])
            continue;
        TRY(check_key_field(&schema->type, ids[i], err));
        VEC_PUSH(reader->arena, schema->key_ids, ids[i]);
        buffer_printf(&reader->shape, " key %d", ids[i]);
    }
    return OK;
}

Status schema_from_json(const json_t *json, Arena *arena, const Schema **out, Error *err)
{
    TRY(part_check_object(json, "a schema", err));
    Schema *schema = SHARED_IN(arena, Schema);
    SCOPED(reader_free) SchemaReader reader = {.arena = shared_arena(schema)};
    const char *kind = "struct";
    TRY(json_maybe_string(json, "type", &kind, err));
    if (!text_equal(kind, "struct"))
        return FAIL(err, ERR_INVALID, "a schema's type must be \"struct\"");
    TRY(json_maybe_int32(json, "schema-id", &schema->id, err));
    TRY(read_struct(&reader, json, 0, &schema->type, err));
    TRY(type_check_fixed_size(&schema->type, err));
    TRY(check_ids(&reader, schema, err));
    TRY(read_key(&reader, json, schema, err));

    json_t *whole = json_give(json_copy((json_t *)json), &reader.scratch);
    json_put_text(whole, "type", "struct");
    json_put_int(whole, "schema-id", schema->id);
    schema->text = part_text(whole, reader.arena);
    schema->shape = arena_copy(reader.arena, buffer_bytes(&reader.shape));
    *out = schema;
    return OK;
}

static bool needs_version_3(TypeKind kind)
{
    return kind == TYPE_UNKNOWN || kind == TYPE_TIMESTAMP_NS || kind == TYPE_TIMESTAMPTZ_NS ||
           kind == TYPE_GEOMETRY || kind == TYPE_GEOGRAPHY || kind == TYPE_VARIANT;
}

// A write default alone changes nothing for readers, so older versions may carry one.
static const Field *find_version_3_field(const Type *type)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        if (needs_version_3(field->type.kind) || field->initial_default)
            return field;
        const Field *inner = find_version_3_field(&field->type);
        if (inner)
            return inner;
    }
    return NULL;
}

Status schema_check_version(const Schema *schema, int32_t format_version, Error *err)
{
    const Field *field = format_version < 3 ? find_version_3_field(&schema->type) : NULL;
    if (!field)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    const bool by_type = needs_version_3(field->type.kind);
    const TypeName name = type_name(&field->type);
    return FAIL(err, ERR_INVALID,
                "Invalid schema for v%d:\n- Invalid %s for %.200s: %s is not supported until v3",
                format_version, by_type ? "type" : "initial default",
                type_path(&schema->type, field->id, &scratch),
                by_type ? name.text : "non-null default");
}
