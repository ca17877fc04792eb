#include "storage/write/avro_records.h"

#include "base/map.h"
#include "base/text.h"
#include "storage/avro/binary.h"
#include "storage/text/encoding.h"

#include <inttypes.h>

#define FRAME_SIZE 5
#define UNKNOWN_PRECISION 64 // What Confluent's converter writes when the source has none.

typedef struct KnownSchema {
    uint32_t id;
    const AvroType *avro;
    Encoding encoding;
} KnownSchema;

struct AvroRecords {
    AvroSchemas schemas;
    Arena arena;
    Map known; // By id.
    Decoded decoded;
};

AvroRecords *avro_records_open(AvroSchemas schemas, Arena *arena)
{
    AvroRecords *records = ARENA_NEW(arena, AvroRecords);
    *records = (AvroRecords){schemas, .arena = arena_with_budget(ENCODING_BYTES_MAX)};
    arena_tie(&records->arena, arena);
    decoded_tie(&records->decoded, arena);
    return records;
}

static bool is_scaled_decimal(const AvroType *record)
{
    return text_equal(record->name, "io.debezium.data.VariableScaleDecimal") &&
           record->fields.count == 2 && record->fields.items[0].type->kind == AVRO_INT &&
           record->fields.items[1].type->kind == AVRO_BYTES;
}

static void describe_primitive(const AvroType *avro, Encoding *out)
{
    static const TypeKind kinds[] = {
        [AVRO_BOOLEAN] = TYPE_BOOLEAN, [AVRO_INT] = TYPE_INT,       [AVRO_LONG] = TYPE_LONG,
        [AVRO_FLOAT] = TYPE_FLOAT,     [AVRO_DOUBLE] = TYPE_DOUBLE, [AVRO_BYTES] = TYPE_BINARY,
        [AVRO_STRING] = TYPE_STRING,   [AVRO_FIXED] = TYPE_BINARY,  [AVRO_ENUM] = TYPE_STRING};
    const TypeKind kind = kinds[avro->kind];
    *out =
        (Encoding){.type.kind = kind, .meaning = kind == TYPE_BINARY ? MEANS_BYTES : MEANS_ITSELF};
    if (kind == TYPE_BINARY && text_equal(avro->logical_type, "decimal"))
        encoding_set_decimal(out, avro->precision == UNKNOWN_PRECISION ? 0 : avro->precision,
                             avro->scale);
    else if (text_equal(avro->logical_type, "uuid"))
        out->type.kind = TYPE_UUID;
    else if (!(avro->connect_name && encoding_set_logical(out, bytes_of(avro->connect_name))) &&
             avro->logical_type)
        encoding_set_logical(out, bytes_of(avro->logical_type));
}

static const char *branch_name(const AvroType *branch)
{
    if (!branch->name)
        return avro_kind_name(branch->kind);
    return strrchr(branch->name, '.') ? strrchr(branch->name, '.') + 1 : branch->name;
}

// A union of several types becomes a struct with a field for each.
static Status describe(const AvroType *avro, int depth, Arena *arena, Encoding *out, Error *err)
{
    static const AvroType string = {.kind = AVRO_STRING};
    avro = avro_without_null(avro);
    if (avro->kind < AVRO_RECORD) {
        describe_primitive(avro, out);
        return OK;
    }
    if (is_scaled_decimal(avro) && encoding_set_logical(out, bytes_of(avro->name)))
        return OK;
    if (depth == TYPE_DEPTH_MAX)
        return FAIL(err, ERR_INVALID, "its types hold themselves, or nest more than %d deep",
                    depth);
    VEC(AvroField) parts = {avro->fields.items, avro->fields.count, avro->fields.count};
    if (avro->kind == AVRO_MAP)
        VEC_PUSH(arena, parts, (AvroField){.name = "key", .type = &string});
    if (avro->item)
        VEC_PUSH(arena, parts, (AvroField){.name = "value", .type = avro->item});
    for (size_t i = 0; i < avro->branches.count; i++) {
        const AvroType *branch = avro->branches.items[i];
        if (branch->kind != AVRO_NULL)
            VEC_PUSH(arena, parts, (AvroField){.name = branch_name(branch), .type = branch});
    }
    TRY(arena_check(arena, parts.count, sizeof(Field) + sizeof(Encoding), err));
    const TypeKind kind = avro->kind == AVRO_ARRAY ? TYPE_LIST
                          : avro->kind == AVRO_MAP ? TYPE_MAP
                                                   : TYPE_STRUCT;
    Field *fields = encoding_nest(out, kind, parts.count, arena);
    for (size_t i = 0; i < parts.count; i++) {
        TRY(describe(parts.items[i].type, depth + 1, arena, &out->children[i], err));
        fields[i] = (Field){.name = parts.items[i].name, .type = out->children[i].type};
    }
    return OK;
}

static Status decode(Decoded *decoded, Cursor *in, const AvroType *avro, const Encoding *encoding,
                     Bytes name, Error *err);

static Status decode_primitive(Decoded *decoded, Cursor *in, const AvroType *avro,
                               const Encoding *encoding, Bytes name, Error *err)
{
    Value value;
    TRY(avro_read_value(in, avro, &value, err));
    if (value.kind == VALUE_NULL)
        decoded_add_text(decoded, DATUM_NULL, name, bytes_of(""));
    else if (avro->kind == AVRO_BOOLEAN)
        decoded_add_text(decoded, DATUM_BOOLEAN, name, bytes_of(value.integer ? "true" : "false"));
    else if (value.kind == VALUE_REAL)
        decoded_add_stored(decoded, avro->kind == AVRO_FLOAT ? TYPE_FLOAT : TYPE_DOUBLE, name,
                           value);
    else
        return decoded_add(decoded, encoding, name, value, err);
    return OK;
}

static Status decode_items(Decoded *decoded, Cursor *in, const AvroType *avro,
                           const Encoding *encoding, Error *err)
{
    const Bytes nameless = bytes_of("");
    const bool is_map = avro->kind == AVRO_MAP;
    AvroItems items = {0};
    for (bool more;;) {
        TRY(avro_next_item(in, &items, &more, err));
        if (!more)
            return OK;
        const size_t pair = datum_tree_count(&decoded->tree);
        if (is_map) {
            Bytes key;
            TRY(avro_read_bytes(in, &key, err));
            datum_tree_add(&decoded->tree, DATUM_ARRAY, nameless);
            TRY(decoded_add(decoded, encoding->children, nameless, value_bytes(key), err));
        }
        TRY(decode(decoded, in, avro->item, &encoding->children[is_map], nameless, err));
        if (is_map)
            datum_tree_end(&decoded->tree, pair);
    }
}

static Status decode_branch(Decoded *decoded, Cursor *in, const AvroType *choices,
                            const AvroType *chosen, const Encoding *encoding, Error *err)
{
    size_t at = 0;
    for (size_t i = 0; choices->branches.items[i] != chosen; i++)
        at += choices->branches.items[i]->kind != AVRO_NULL;
    return decode(decoded, in, chosen, &encoding->children[at],
                  bytes_of(encoding->type.fields[at].name), err);
}

static Status decode(Decoded *decoded, Cursor *in, const AvroType *avro, const Encoding *encoding,
                     Bytes name, Error *err)
{
    const AvroType *chosen;
    TRY(datum_tree_check(&decoded->tree, 0, err));
    TRY(avro_read_branch(in, avro, &chosen, err));
    const bool is_choice = avro_without_null(avro)->kind == AVRO_UNION && chosen->kind != AVRO_NULL;
    if (!is_choice && chosen->kind < AVRO_RECORD)
        return decode_primitive(decoded, in, chosen, encoding, name, err);
    if (encoding->meaning == MEANS_SCALED_DECIMAL) {
        int64_t scale;
        Bytes unscaled;
        TRY(avro_read_long(in, &scale, err));
        TRY(avro_read_bytes(in, &unscaled, err));
        return decoded_add_decimal(decoded, name, unscaled, scale, err);
    }
    const size_t index = datum_tree_count(&decoded->tree);
    const bool is_struct = encoding->type.kind == TYPE_STRUCT;
    datum_tree_add(&decoded->tree, is_struct ? DATUM_OBJECT : DATUM_ARRAY, name);
    if (is_choice)
        TRY(decode_branch(decoded, in, avro, chosen, encoding, err));
    else if (!is_struct)
        TRY(decode_items(decoded, in, chosen, encoding, err));
    for (size_t i = 0; !is_choice && i < chosen->fields.count; i++) {
        const AvroField *field = &chosen->fields.items[i];
        TRY_WITH(
            decode(decoded, in, field->type, &encoding->children[i], bytes_of(field->name), err),
            err, "%.100s", field->name);
    }
    datum_tree_end(&decoded->tree, index);
    return OK;
}

static Status find_schema(AvroRecords *records, uint32_t id, const KnownSchema **out, Error *err)
{
    *out = map_get(&records->known, bytes_at(&id, sizeof id));
    if (*out)
        return OK;
    KnownSchema *known = ARENA_NEW(&records->arena, KnownSchema);
    known->id = id;
    TRY(records->schemas.find(records->schemas.context, id, &known->avro, err));
    TRY(describe(known->avro, 0, &records->arena, &known->encoding, err));
    map_put(&records->known, bytes_at(&known->id, sizeof id), known, &records->arena);
    *out = known;
    return OK;
}

bool avro_records_is_framed(Bytes record)
{
    return record.size >= FRAME_SIZE && record.data[0] == 0;
}

Status avro_records_read(AvroRecords *records, Bytes record, Payload *out, Error *err)
{
    if (!avro_records_is_framed(record))
        return FAIL(err, ERR_INVALID, "it does not start with a zero byte and a schema's id");
    const uint32_t id = load_be32(record.data + 1);
    const KnownSchema *known;
    TRY_WITH(find_schema(records, id, &known, err), err, "schema %" PRIu32, id);
    Cursor in = cursor_over(bytes_at(record.data + FRAME_SIZE, record.size - FRAME_SIZE));
    decoded_clear(&records->decoded);
    const Status status =
        decode(&records->decoded, &in, known->avro, &known->encoding, bytes_of(""), err);
    TRY(status == ERR_CORRUPT ? ERR_INVALID : status);
    if (cursor_left(&in))
        return FAIL(err, ERR_INVALID,
                    "%zu bytes follow the value that schema %" PRIu32 " describes",
                    cursor_left(&in), id);
    const Datum *root = datum_tree_root(&records->decoded.tree);
    *out = (Payload){root->kind == DATUM_NULL ? NULL : root, &known->encoding.type};
    return OK;
}
