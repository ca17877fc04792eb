#include "storage/formats/paimon_layout.h"

#include "base/map.h"
#include "base/text.h"
#include "storage/column/evolution.h"
#include "storage/column/value_text.h"

#include <inttypes.h>

// What a list or a map holds gets its id from its field's, and from how deep in that it lies.
#define INNER_ID_BASE (INT32_MAX / 4)
#define INNER_IDS_A_FIELD 1024
#define MICROSECOND_DIGITS 6

static const Property primitives[] = {
    {"BOOLEAN", "boolean"}, {"TINYINT", "int"},   {"SMALLINT", "int"},  {"INT", "int"},
    {"BIGINT", "long"},     {"FLOAT", "float"},   {"DOUBLE", "double"}, {"CHAR", "string"},
    {"VARCHAR", "string"},  {"STRING", "string"}, {"BINARY", "binary"}, {"VARBINARY", "binary"},
    {"BYTES", "binary"},    {"DATE", "date"},     {"TIME", "time"},
};

// ---- Types ----

static Status read_primitive(const char *text, Arena *arena, Type *out, Error *err)
{
    const size_t length = strcspn(text, "( ");
    const Bytes word = bytes_at(text, length);
    const char *size = text + length;
    for (size_t i = 0; i < COUNT_OF(primitives); i++)
        if (text_is_word(word, primitives[i].key))
            return type_parse(primitives[i].value, out, err);
    if (text_is_word(word, "DECIMAL"))
        return type_parse(arena_printf(arena, "decimal%.*s)", (int)strcspn(size, ")"), size), out,
                          err);
    // Finer ones are stored as INT96.
    if (text_is_word(word, "TIMESTAMP") && (*size != '(' || size[1] <= '0' + MICROSECOND_DIGITS))
        return type_parse(strstr(size, "LOCAL") ? "timestamptz" : "timestamp", out, err);
    return FAIL(err, ERR_UNSUPPORTED, "the type \"%.100s\" is not supported", text);
}

typedef struct Place {
    int32_t field_id; // Of the nearest member of a row,
    int32_t inner;    // and the lists and maps since.
    int depth;
} Place;

static Status read_type(const json_t *json, Place place, Arena *arena, Field *out, Error *err);

static Status read_row(const json_t *json, int depth, Arena *arena, Type *out, Error *err)
{
    json_t *members;
    TRY(json_need_array(json, "fields", &members, err));
    Field *fields = source_nest(TYPE_STRUCT, json_array_size(members), arena, out);
    for (size_t i = 0; i < json_array_size(members); i++) {
        const json_t *member = json_array_get(members, i);
        Field *field = &fields[i];
        TRY(json_need_string(member, "name", &field->name, err));
        TRY(json_need_int32(member, "id", &field->id, err));
        if (field->id < 0 || field->id >= INNER_ID_BASE / INNER_IDS_A_FIELD)
            return FAIL(err, ERR_CORRUPT, "column %.200s has the id %d", field->name, field->id);
        TRY_WITH(
            read_type(json_member(member, "type"), (Place){field->id, 0, depth}, arena, field, err),
            err, "column %.200s", field->name);
    }
    return OK;
}

static Status read_type(const json_t *json, Place place, Arena *arena, Field *out, Error *err)
{
    const char *text = json_string_value(json);
    if (!text)
        TRY(json_need_string(json, "type", &text, err));
    out->required |= text_ends_with(text, " NOT NULL");
    if (++place.depth > TYPE_DEPTH_MAX)
        return FAIL(err, ERR_UNSUPPORTED, "it nests more than %d deep", TYPE_DEPTH_MAX);
    if (text_starts_with(text, "ROW"))
        return read_row(json, place.depth, arena, &out->type, err);
    const bool is_map = text_starts_with(text, "MAP");
    if (!is_map && !text_starts_with(text, "ARRAY"))
        return read_primitive(text, arena, &out->type, err);
    Field *fields = source_nest(is_map ? TYPE_MAP : TYPE_LIST, 0, arena, &out->type);
    const int32_t offset = place.field_id * INNER_IDS_A_FIELD + ++place.inner;
    for (size_t i = 0; i < out->type.field_count; i++) {
        fields[i].id = INNER_ID_BASE + (is_map && !i ? -offset : offset);
        TRY(read_type(json_member(json, fields[i].name), place, arena, &fields[i], err));
    }
    return OK;
}

// ---- Names ----

// The type under the names that fields of the same ids have in `named`, or else none that a file
// has.
static Type renamed(const Type *type, const Type *named, Arena *arena)
{
    Type result = *type;
    Field *fields = ARENA_ARRAY(arena, Field, type->field_count);
    result.fields = fields;
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *old = type_find(named, type->fields[i].id);
        fields[i] = type->fields[i];
        if (type->kind == TYPE_STRUCT)
            fields[i].name =
                old ? old->name : arena_printf(arena, "%s#%d", fields[i].name, fields[i].id);
        fields[i].type = renamed(&fields[i].type, named, arena);
    }
    return result;
}

Status paimon_stored_as(const PaimonLayout *layout, size_t schema_id, Arena *arena, Type *out,
                        Error *err)
{
    const Type *old = &layout->schemas.items[schema_id];
    TRY(source_check_promotes(old, &layout->layout.columns, err));
    const Type stored = renamed(&layout->layout.columns, old, arena);
    *out = type_relaxed(&stored, arena);
    return OK;
}

typedef VEC(Field) Names;

// The name mapping must not change with a rename, so a field keeps the first name that it had. Only
// old files lack ids, and one that this would mislead is refused.
static void add_first_names(const Type *type, int32_t parent_id, Map *taken, Names *names,
                            Arena *arena)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        const Bytes place = bytes_of(arena_printf(arena, "%d/%s", parent_id, field->name));
        const bool is_new = !map_has(taken, bytes_at(&field->id, sizeof field->id));
        if (is_new && !map_has(taken, place)) {
            VEC_PUSH(arena, *names, (Field){.id = field->id, .name = field->name});
            map_put(taken, place, NULL, arena);
        }
        map_put(taken, bytes_at(&field->id, sizeof field->id), NULL, arena);
        add_first_names(&field->type, field->id, taken, names, arena);
    }
}

// ---- The table ----

static Status check_table(const json_t *schema, Error *err)
{
    const char *key;
    json_t *value;
    if (json_array_size(json_member(schema, "primaryKeys")))
        return FAIL(err, ERR_UNSUPPORTED,
                    "it has a primary key, so only Paimon can merge its files; let it commit "
                    "the table to this catalog, with metadata.iceberg.storage=rest-catalog");
    json_object_foreach(json_member(schema, "options"), key, value)
    {
        const char *text = json_string_value(value);
        const bool is_on = text && text_is_word(bytes_of(text), "true");
        if ((is_on && text_equal(key, "data-evolution.enabled")) ||
            text_ends_with(key, ".default-value") || text_equal(key, "scan.fallback-branch"))
            return FAIL(err, ERR_UNSUPPORTED, "the option %.200s is not supported", key);
    }
    return OK;
}

// Files hold the partition columns too, so the others are still read and pruned by.
static bool can_partition_by(TypeKind kind)
{
    return kind == TYPE_BOOLEAN || kind == TYPE_INT || kind == TYPE_LONG || kind == TYPE_DATE ||
           kind == TYPE_STRING;
}

static Status read_partition_keys(const json_t *schema, Arena *arena, PaimonLayout *out, Error *err)
{
    SourceLayout *layout = &out->layout;
    const json_t *keys = json_member(schema, "partitionKeys"),
                 *members = json_member(schema, "fields");
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const Field *field =
            source_field(&layout->columns, json_string_value(json_array_get(keys, i)));
        if (!field)
            return FAIL(err, ERR_CORRUPT, "a partition key is no column");
        const size_t place = (size_t)(field - layout->columns.fields);
        const char *name = layout->stored.fields[place].name;
        const char *type = json_string_value(json_member(json_array_get(members, place), "type"));
        const bool is_used = type && can_partition_by(field->type.kind);
        const int width = !is_used                             ? 0
                          : field->type.kind == TYPE_LONG      ? 8
                          : text_starts_with(type, "SMALLINT") ? 2
                          : text_starts_with(type, "TINYINT") || field->type.kind == TYPE_BOOLEAN
                              ? 1
                              : 4;
        VEC_PUSH(arena, out->partition_keys, (PaimonKey){name, &field->type, width});
        if (is_used)
            VEC_PUSH(arena, layout->partition_by, name);
    }
    return OK;
}

Status paimon_layout(const SourceQuery *query, int64_t newest, Arena *arena, PaimonLayout *out,
                     Error *err)
{
    *out = (PaimonLayout){0};
    Names names = {0};
    Type *columns = &out->layout.columns;
    Map taken = {0};
    json_t *schema = NULL;
    const char *location = NULL;
    for (int64_t id = 0; id <= newest; id++) {
        location = arena_printf(arena, "%s/schema/schema-%" PRId64, query->location, id);
        TRY(source_get_json(query->store, location, arena, &schema, err));
        TRY_WITH(read_row(schema, 0, arena, columns, err), err, "%s", location);
        VEC_PUSH(arena, out->schemas, *columns);
        add_first_names(columns, -1, &taken, &names, arena);
    }
    out->layout.stored =
        renamed(columns, &(Type){.fields = names.items, .field_count = names.count}, arena);
    TRY_WITH(check_table(schema, err), err, "%s", query->location);
    TRY_WITH(read_partition_keys(schema, arena, out, err), err, "%s", location);
    return OK;
}

// ---- Binary rows: a count, null bits after a byte of flags, a word for each field, and the rest
// ----

static bool read_cell(Bytes row, const uint8_t *word, const PaimonKey *key, Value *out)
{
    const uint64_t bits = load_le64(word);
    const int unused = 64 - 8 * key->width;
    if (key->type->kind != TYPE_STRING) {
        *out = value_integer((int64_t)(bits << unused) >> unused);
        return true;
    }
    const bool is_inline = bits >> 63;
    const uint64_t size = is_inline ? bits >> 56 & 7 : bits & UINT32_MAX, offset = bits >> 32;
    if (!is_inline && offset + size > row.size)
        return false;
    *out = value_bytes(bytes_at(is_inline ? word : row.data + offset, size));
    return !memchr(out->bytes.data, 0, size);
}

Status paimon_partition(const PaimonLayout *layout, Bytes row, Arena *arena, Properties *out,
                        Error *err)
{
    const size_t count = layout->partition_keys.count, start = (count + 8 + 63) / 64 * 8;
    *out = (Properties){0};
    if (row.size < 4 + start + 8 * count || load_be32(row.data) != count)
        return FAIL(err, ERR_CORRUPT, "a partition does not have %zu values", count);
    row = bytes_at(row.data + 4, row.size - 4);
    for (size_t i = 0; i < count; i++) {
        SCOPED(buffer_free) Buffer text = {0};
        const PaimonKey *key = &layout->partition_keys.items[i];
        Value value;
        if (!key->width || row.data[1 + i / 8] >> i % 8 & 1)
            continue;
        if (!read_cell(row, row.data + start + 8 * i, key, &value))
            return FAIL(err, ERR_CORRUPT, "a value of partition %.200s is damaged", key->name);
        value_format(&text, key->type, value);
        properties_set(out, key->name, buffer_string(&text), arena);
    }
    return OK;
}
