#include "storage/text/connect.h"

#include "base/map.h"
#include "base/text.h"
#include "storage/text/encoding.h"

struct Connect {
    Arena schemas;
    Map encodings; // By a schema's spelling, since each record brings its own copy.
    Buffer spelling;
    Decoded decoded;
};

Connect *connect_open(Arena *arena)
{
    Connect *connect = ARENA_NEW(arena, Connect);
    connect->schemas = arena_with_budget(ENCODING_BYTES_MAX);
    arena_tie(&connect->schemas, arena);
    buffer_tie(&connect->spelling, arena);
    decoded_tie(&connect->decoded, arena);
    return connect;
}

static int64_t parameter(const Datum *schema, const char *name)
{
    int64_t number;
    const Datum *parameters = datum_member(schema, "parameters");
    return datum_to_int64(datum_member(parameters, name), &number) ? number : 0;
}

static Status read_schema(const Datum *schema, Arena *arena, Encoding *out, Error *err);

static Status read_child(const Datum *schema, Bytes name, Arena *arena, Field *field, Encoding *out,
                         Error *err)
{
    TRY(read_schema(schema, arena, out, err));
    *field = (Field){.name = arena_string(arena, name), .type = out->type};
    return OK;
}

static Status read_struct(const Datum *schema, Arena *arena, Encoding *out, Error *err)
{
    const Datum *list = datum_member(schema, "fields");
    if (!list || list->kind != DATUM_ARRAY)
        return FAIL(err, ERR_INVALID, "a struct has no list of fields");
    const size_t count = datum_count(list);
    TRY(arena_check(arena, count, sizeof(Field) + sizeof(Encoding), err));
    Field *fields = encoding_nest(out, TYPE_STRUCT, count, arena);
    const Datum *field = list + 1;
    for (size_t i = 0; i < count; i++, field = datum_end(field))
        TRY(read_child(field, datum_text(datum_member(field, "field")), arena, &fields[i],
                       &out->children[i], err));
    return OK;
}

static Status read_collection(const Datum *schema, TypeKind kind, Arena *arena, Encoding *out,
                              Error *err)
{
    static const char *const members[] = {"items", "keys", "values"};
    const size_t count = kind == TYPE_LIST ? 1 : 2;
    Field *fields = encoding_nest(out, kind, count, arena);
    for (size_t i = 0; i < count; i++) {
        const char *member = members[count - 1 + i];
        TRY(read_child(datum_member(schema, member), bytes_of(member), arena, &fields[i],
                       &out->children[i], err));
    }
    return OK;
}

static Status read_schema(const Datum *schema, Arena *arena, Encoding *out, Error *err)
{
    static const struct {
        const char *name;
        TypeKind kind;
    } kinds[] = {{"int8", TYPE_INT},      {"int16", TYPE_INT},      {"int32", TYPE_INT},
                 {"int64", TYPE_LONG},    {"float", TYPE_FLOAT},    {"float32", TYPE_FLOAT},
                 {"double", TYPE_DOUBLE}, {"float64", TYPE_DOUBLE}, {"boolean", TYPE_BOOLEAN},
                 {"string", TYPE_STRING}, {"bytes", TYPE_BINARY},   {"struct", TYPE_STRUCT},
                 {"array", TYPE_LIST},    {"map", TYPE_MAP}};
    const Bytes type = datum_text(datum_member(schema, "type"));
    const Bytes name = datum_text(datum_member(schema, "name"));
    TypeKind kind = TYPE_UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        kind = text_is_word(type, kinds[i].name) ? kinds[i].kind : kind;
    if (!kind)
        return FAIL(err, ERR_INVALID, "\"%.*s\" is no type of Kafka Connect", BYTES_SHOWN(type));

    *out =
        (Encoding){.type.kind = kind, .meaning = kind == TYPE_BINARY ? MEANS_BYTES : MEANS_ITSELF};
    if (text_is_word(name, "org.apache.kafka.connect.data.Decimal")) {
        encoding_set_decimal(out, parameter(schema, "connect.decimal.precision"),
                             parameter(schema, "scale"));
        return OK;
    }
    const bool is_qualified = name.size && memchr(name.data, '.', name.size);
    if ((is_qualified && encoding_set_logical(out, name)) || kind < TYPE_STRUCT)
        return OK;
    return kind == TYPE_STRUCT ? read_struct(schema, arena, out, err)
                               : read_collection(schema, kind, arena, out, err);
}

static Status find_encoding(Connect *connect, const Datum *schema, const Encoding **out, Error *err)
{
    Buffer *spelling = &connect->spelling;
    spelling->size = 0;
    for (const Datum *part = schema; part < datum_end(schema); part++) {
        const Bytes text = datum_text(part);
        const uint32_t sizes[] = {part->span, (uint32_t)part->name.size, (uint32_t)text.size};
        buffer_append(spelling, sizes, sizeof sizes);
        buffer_append_bytes(spelling, part->name);
        buffer_append_bytes(spelling, text);
    }
    *out = map_get(&connect->encodings, buffer_bytes(spelling));
    if (*out)
        return OK;
    Arena *arena = &connect->schemas;
    TRY(arena_check(arena, 1, spelling->size, err));
    Encoding *encoding = ARENA_NEW(arena, Encoding);
    TRY(read_schema(schema, arena, encoding, err));
    map_put(&connect->encodings, arena_copy(arena, buffer_bytes(spelling)), encoding, arena);
    *out = encoding;
    return OK;
}

bool connect_read_scaled_decimal(const Datum *datum, Buffer *out)
{
    if (datum->kind != DATUM_OBJECT || datum->span != 3)
        return false;
    SCOPED(buffer_free) Buffer unscaled = {0};
    const Datum *value = datum_member(datum, "value");
    int64_t scale;
    return datum_to_int64(datum_member(datum, "scale"), &scale) && value && datum_is_text(value) &&
           base64_decode(value->text, &unscaled) &&
           decimal_append_digits(out, buffer_bytes(&unscaled), scale);
}

static Status decode(Decoded *decoded, const Encoding *encoding, const Datum *datum, Bytes name,
                     Error *err);

static const Encoding *find_field(const Encoding *parent, Bytes name, size_t guess)
{
    static const Encoding undeclared = {0};
    const size_t count = parent->type.field_count;
    for (size_t i = 0; i < count; i++) {
        const size_t at = (guess + i) % count;
        if (bytes_equal(name, bytes_of(parent->type.fields[at].name)))
            return &parent->children[at];
    }
    return &undeclared;
}

static Status decode_members(Decoded *decoded, const Encoding *encoding, const Datum *parent,
                             Error *err)
{
    size_t position = 0;
    for (const Datum *member = parent + 1; member < datum_end(parent); member = datum_end(member)) {
        if (parent->kind == DATUM_ARRAY)
            TRY(decode(decoded, encoding->children, member, member->name, err));
        else
            TRY_WITH(decode(decoded, find_field(encoding, member->name, position++), member,
                            member->name, err),
                     err, "%.*s", BYTES_SHOWN(member->name));
    }
    return OK;
}

// A map becomes a list of pairs. Connect writes an object where the keys are strings.
static Status decode_entries(Decoded *decoded, const Encoding *encoding, const Datum *map,
                             Error *err)
{
    const Bytes nameless = bytes_of("");
    for (const Datum *entry = map + 1; entry < datum_end(map); entry = datum_end(entry)) {
        const Datum name = {.kind = DATUM_STRING, .span = 1, .text = entry->name};
        const bool is_named = map->kind == DATUM_OBJECT;
        if (!is_named && (entry->kind != DATUM_ARRAY || datum_count(entry) != 2))
            return FAIL(err, ERR_INVALID, "%s is not a key and a value", datum_show(entry).text);
        const size_t pair = datum_tree_count(&decoded->tree);
        datum_tree_add(&decoded->tree, DATUM_ARRAY, nameless);
        TRY(decode(decoded, &encoding->children[0], is_named ? &name : entry + 1, nameless, err));
        TRY(decode(decoded, &encoding->children[1], is_named ? entry : datum_end(entry + 1),
                   nameless, err));
        datum_tree_end(&decoded->tree, pair);
    }
    return OK;
}

// What does not have the form that its schema promises is left for its column to take or refuse.
static Status decode(Decoded *decoded, const Encoding *encoding, const Datum *datum, Bytes name,
                     Error *err)
{
    const TypeKind kind = encoding->type.kind;
    const Meaning meaning = encoding->meaning;
    const size_t index = datum_tree_count(&decoded->tree);
    int64_t count;
    decoded->bytes.size = 0;
    if (kind == TYPE_MAP ? datum_is_nested(datum)
                         : type_is_nested(&encoding->type) &&
                               datum->kind == (kind == TYPE_LIST ? DATUM_ARRAY : DATUM_OBJECT)) {
        datum_tree_add(&decoded->tree, kind == TYPE_STRUCT ? DATUM_OBJECT : DATUM_ARRAY, name);
        TRY((kind == TYPE_MAP ? decode_entries : decode_members)(decoded, encoding, datum, err));
        datum_tree_end(&decoded->tree, index);
    } else if (datum_is_text(datum) && (meaning == MEANS_BYTES || meaning == MEANS_DECIMAL)) {
        if (!base64_decode(datum->text, &decoded->bytes))
            return FAIL(err, ERR_INVALID, "%s is not base64", datum_show(datum).text);
        return decoded_add(decoded, encoding, name, value_bytes(buffer_bytes(&decoded->bytes)),
                           err);
    } else if (datum_is_text(datum) && meaning >= MEANS_LOCAL_TEXT) {
        return decoded_add(decoded, encoding, name, value_bytes(datum->text), err);
    } else if ((meaning == MEANS_COUNT || meaning == MEANS_NANO_TIME) &&
               datum_to_int64(datum, &count)) {
        return decoded_add(decoded, encoding, name, value_integer(count), err);
    } else if (meaning == MEANS_SCALED_DECIMAL &&
               connect_read_scaled_decimal(datum, &decoded->bytes)) {
        decoded_add_text(decoded, DATUM_NUMBER, name, buffer_bytes(&decoded->bytes));
    } else {
        datum_tree_copy(&decoded->tree, datum, name);
    }
    return OK;
}

Status connect_read(Connect *connect, const Datum *json, Payload *out, Error *err)
{
    *out = (Payload){json && json->kind != DATUM_NULL ? json : NULL, NULL};
    if (!json || json->kind != DATUM_OBJECT || datum_count(json) != 2)
        return OK;
    const Datum *schema = datum_find(json, "schema"), *payload = datum_find(json, "payload");
    if (!schema || !payload || (schema->kind != DATUM_NULL && !datum_member(schema, "type")))
        return OK;
    out->datum = payload->kind == DATUM_NULL ? NULL : payload;
    if (!out->datum || schema->kind == DATUM_NULL)
        return OK;
    const Encoding *encoding;
    TRY_WITH(find_encoding(connect, schema, &encoding, err), err, "the schema");
    decoded_clear(&connect->decoded);
    TRY(decode(&connect->decoded, encoding, payload, bytes_of(""), err));
    *out = (Payload){datum_tree_root(&connect->decoded.tree), &encoding->type};
    return OK;
}
