#include "storage/avro/schema.h"

#include "base/json.h"
#include "base/map.h"
#include "base/text.h"

static const char *const kind_names[] = {
    [AVRO_NULL] = "null",   [AVRO_BOOLEAN] = "boolean", [AVRO_INT] = "int",
    [AVRO_LONG] = "long",   [AVRO_FLOAT] = "float",     [AVRO_DOUBLE] = "double",
    [AVRO_BYTES] = "bytes", [AVRO_STRING] = "string",   [AVRO_FIXED] = "fixed",
    [AVRO_ENUM] = "enum",   [AVRO_RECORD] = "record",   [AVRO_ARRAY] = "array",
    [AVRO_MAP] = "map",     [AVRO_UNION] = "union",
};

static const AvroType primitives[] = {
    {.kind = AVRO_NULL, .is_empty = true},
    {.kind = AVRO_BOOLEAN},
    {.kind = AVRO_INT},
    {.kind = AVRO_LONG},
    {.kind = AVRO_FLOAT},
    {.kind = AVRO_DOUBLE},
    {.kind = AVRO_BYTES},
    {.kind = AVRO_STRING},
};

typedef struct Parser {
    Arena *arena;
    Map named; // Full name to type.
    int depth;
} Parser;

// In what follows, `space` is the enclosing namespace.
static Status parse_type(Parser *parser, const json_t *json, Bytes space, const AvroType **out,
                         Error *err);

const char *avro_kind_name(AvroKind kind)
{
    return kind_names[kind];
}

static bool find_kind(const char *name, AvroKind last, AvroKind *out)
{
    for (AvroKind kind = AVRO_NULL; kind <= last; kind++)
        if (text_equal(name, kind_names[kind])) {
            *out = kind;
            return true;
        }
    return false;
}

// An attribute that Avro itself gives no meaning, and that is ignored when it is ill-formed.
// Some writers quote numbers.
static int32_t number_attribute(const json_t *object, const char *key, int32_t otherwise)
{
    const json_t *json = json_object_get(object, key);
    int64_t number = json_integer_value(json);
    const bool found =
        json_is_integer(json) ||
        (json_is_string(json) && text_to_int64(bytes_of(json_string_value(json)), &number));
    return found && number >= 0 && number <= INT32_MAX ? (int32_t)number : otherwise;
}

static const char *full_name(const char *name, Bytes space, Arena *arena)
{
    if (strchr(name, '.') || !space.size)
        return arena_strdup(arena, name);
    return arena_printf(arena, "%.*s.%s", (int)space.size, (const char *)space.data, name);
}

static Bytes namespace_of(const char *name)
{
    const char *dot = strrchr(name, '.');
    return bytes_at(name, dot ? (size_t)(dot - name) : 0);
}

static Status parse_reference(Parser *parser, const char *name, Bytes space, const AvroType **out,
                              Error *err)
{
    AvroKind kind;
    if (find_kind(name, AVRO_STRING, &kind)) {
        *out = &primitives[kind];
        return OK;
    }
    *out = map_get(&parser->named, bytes_of(full_name(name, space, parser->arena)));
    if (!*out)
        *out = map_get(&parser->named, bytes_of(name));
    return *out ? OK : FAIL(err, ERR_CORRUPT, "unknown type \"%.100s\"", name);
}

// A name that is defined twice means the later type from there on.
static Status define_name(Parser *parser, const json_t *json, Bytes space, AvroType *type,
                          Error *err)
{
    const char *name, *own_space = NULL;
    TRY(json_need_string(json, "name", &name, err));
    TRY(json_maybe_string(json, "namespace", &own_space, err));
    type->name = full_name(name, own_space ? bytes_of(own_space) : space, parser->arena);
    map_put(&parser->named, bytes_of(type->name), type, parser->arena);
    return OK;
}

static Status parse_fields(Parser *parser, const json_t *json, AvroType *record, Error *err)
{
    json_t *fields;
    TRY(json_need_array(json, "fields", &fields, err));
    bool is_empty = true;
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *member = json_array_get(fields, i);
        AvroField field = {.id = number_attribute(member, "field-id", AVRO_NO_ID)};
        TRY(json_need_string(member, "name", &field.name, err));
        field.name = arena_strdup(parser->arena, field.name);
        TRY(parse_type(parser, json_member(member, "type"), namespace_of(record->name), &field.type,
                       err));
        is_empty = is_empty && field.type->is_empty;
        VEC_PUSH(parser->arena, record->fields, field);
    }
    record->is_empty = is_empty;
    return OK;
}

static Status parse_symbols(Parser *parser, const json_t *json, AvroType *type, Error *err)
{
    json_t *symbols;
    TRY(json_need_array(json, "symbols", &symbols, err));
    for (size_t i = 0; i < json_array_size(symbols); i++) {
        const char *symbol = json_string_value(json_array_get(symbols, i));
        if (!symbol)
            return FAIL(err, ERR_CORRUPT, "a symbol of %.100s is not a string", type->name);
        VEC_PUSH(parser->arena, type->symbols, arena_strdup(parser->arena, symbol));
    }
    return OK;
}

static Status parse_size(const json_t *json, AvroType *type, Error *err)
{
    const int32_t size = number_attribute(json, "size", -1);
    if (size < 0)
        return FAIL(err, ERR_CORRUPT, "fixed type %.100s has no valid size", type->name);
    type->size = (size_t)size;
    type->is_empty = size == 0;
    return OK;
}

static Status parse_parts(Parser *parser, const json_t *json, Bytes space, AvroType *type,
                          Error *err)
{
    switch (type->kind) {
    case AVRO_FIXED:
        TRY(define_name(parser, json, space, type, err));
        return parse_size(json, type, err);
    case AVRO_ENUM:
        TRY(define_name(parser, json, space, type, err));
        return parse_symbols(parser, json, type, err);
    case AVRO_RECORD:
        TRY(define_name(parser, json, space, type, err));
        return parse_fields(parser, json, type, err);
    case AVRO_ARRAY:
        type->item_id = number_attribute(json, "element-id", AVRO_NO_ID);
        return parse_type(parser, json_member(json, "items"), space, &type->item, err);
    case AVRO_MAP:
        type->key_id = number_attribute(json, "key-id", AVRO_NO_ID);
        type->item_id = number_attribute(json, "value-id", AVRO_NO_ID);
        return parse_type(parser, json_member(json, "values"), space, &type->item, err);
    default:
        type->is_empty = type->kind == AVRO_NULL;
        return OK;
    }
}

static Status parse_object(Parser *parser, const json_t *json, Bytes space, const AvroType **out,
                           Error *err)
{
    const json_t *inner = json_member(json, "type");
    const char *name = json_string_value(inner);
    AvroKind kind = AVRO_RECORD; // Which is what a protocol's "error" is.
    if (!text_equal(name, "error") && !find_kind(name, AVRO_MAP, &kind))
        return parse_type(parser, inner, space, out, err);

    const char *logical_type = json_string_value(json_member(json, "logicalType"));
    const json_t *adjusts = json_member(json, "adjust-to-utc");
    AvroType *type = ARENA_NEW(parser->arena, AvroType);
    *type = (AvroType){
        .kind = kind,
        .logical_type = arena_strdup(parser->arena, logical_type),
        .connect_name =
            arena_strdup(parser->arena, json_string_value(json_member(json, "connect.name"))),
        .precision = number_attribute(json, "precision", 0),
        .scale = number_attribute(json, "scale", 0),
        .adjust_to_utc = json_is_true(adjusts) || text_equal(json_string_value(adjusts), "true"),
        .item_id = AVRO_NO_ID,
        .key_id = AVRO_NO_ID,
    };
    *out = type;
    return parse_parts(parser, json, space, type, err);
}

static Status parse_union(Parser *parser, const json_t *json, Bytes space, const AvroType **out,
                          Error *err)
{
    AvroType *type = ARENA_NEW(parser->arena, AvroType);
    type->kind = AVRO_UNION;
    for (size_t i = 0; i < json_array_size(json); i++) {
        const AvroType *branch;
        TRY(parse_type(parser, json_array_get(json, i), space, &branch, err));
        if (branch->kind == AVRO_UNION)
            return FAIL(err, ERR_CORRUPT, "a union holds a union");
        VEC_PUSH(parser->arena, type->branches, branch);
    }
    *out = type;
    return OK;
}

static Status parse_type(Parser *parser, const json_t *json, Bytes space, const AvroType **out,
                         Error *err)
{
    TRY(arena_check(parser->arena, 1, space.size, err));
    if (json_is_string(json))
        return parse_reference(parser, json_string_value(json), space, out, err);
    if (!json_is_array(json) && !json_is_object(json))
        return FAIL(err, ERR_CORRUPT, "a type is missing, or is no name, union or object");
    if (parser->depth == AVRO_DEPTH_MAX)
        return FAIL(err, ERR_CORRUPT, "types nest more than %d deep", AVRO_DEPTH_MAX);
    parser->depth++;
    const Status status = json_is_array(json) ? parse_union(parser, json, space, out, err)
                                              : parse_object(parser, json, space, out, err);
    parser->depth--;
    return status;
}

Status avro_schema_parse(Bytes json, Arena *arena, const AvroType **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Parser parser = {.arena = arena};
    json_t *root;
    if (json_parse(json, &scratch, &root, err) == OK &&
        parse_type(&parser, root, (Bytes){0}, out, err) == OK)
        return OK;
    error_prefix(err, "Avro schema");
    return ERR_CORRUPT;
}

const AvroType *avro_without_null(const AvroType *type)
{
    const AvroType *found = NULL;
    for (size_t i = 0; i < type->branches.count; i++) {
        if (type->branches.items[i]->kind == AVRO_NULL)
            continue;
        if (found)
            return type;
        found = type->branches.items[i];
    }
    return found ? found : type;
}

static bool is_digit(uint32_t code)
{
    return code >= '0' && code <= '9';
}

char *avro_legal_name(const char *text, Arena *arena)
{
    SCOPED(buffer_free) Buffer name = {0};
    if (!text[0] || is_digit((uint8_t)text[0]))
        buffer_append_byte(&name, '_');
    for (Bytes rest = bytes_of(text); rest.size;) {
        uint32_t code;
        size_t size = utf8_decode(rest, &code);
        if (!size) {
            code = rest.data[0];
            size = 1;
        }
        if (is_digit(code) || code == '_' || ((code | 0x20) >= 'a' && (code | 0x20) <= 'z'))
            buffer_append_byte(&name, (uint8_t)code);
        else
            buffer_printf(&name, "_x%X", code);
        rest = bytes_at(rest.data + size, rest.size - size);
    }
    return arena_string(arena, buffer_bytes(&name));
}
