#include "storage/avro/records_json.h"

#include "base/text.h"
#include "storage/avro/container.h"

#include <math.h>

#define VALUES_MAX 20000000 // In a record: each takes far more memory than input.

typedef struct Reading {
    Cursor *in;
    Arena *scratch;
    size_t values;
} Reading;

static json_t *primitive_to_json(const Reading *reading, const AvroType *type, Value value)
{
    if (value.kind == VALUE_INTEGER)
        return type->kind == AVRO_BOOLEAN ? json_boolean(value.integer)
                                          : json_integer(value.integer);
    if (value.kind == VALUE_REAL && isfinite(value.real))
        return json_real(value.real);
    if (value.kind != VALUE_BYTES)
        return json_null();
    if (type->kind == AVRO_STRING || type->kind == AVRO_ENUM)
        return json_text(arena_string(reading->scratch, value.bytes));
    SCOPED(buffer_free) Buffer hex = {0};
    hex_append(&hex, value.bytes);
    return json_text(buffer_string(&hex));
}

// Puts the value into `holder`: an array, or with a key an object.
static Status read_into(Reading *reading, const AvroType *type, int depth, json_t *holder,
                        const char *key, Error *err)
{
    if (depth > AVRO_DEPTH_MAX || ++reading->values > VALUES_MAX)
        return FAIL(err, ERR_CORRUPT, "a record is too large, or nests too deep");
    TRY(avro_read_branch(reading->in, type, &type, err));
    const bool is_object = type->kind == AVRO_RECORD || type->kind == AVRO_MAP;
    Value value = value_null();
    if (!is_object && type->kind != AVRO_ARRAY)
        TRY(avro_read_value(reading->in, type, &value, err));
    json_t *json = is_object                  ? json_object()
                   : type->kind == AVRO_ARRAY ? json_array()
                                              : primitive_to_json(reading, type, value);
    if (key)
        json_put(holder, key, json);
    else
        json_array_append_new(holder, json);
    for (size_t i = 0; type->kind == AVRO_RECORD && i < type->fields.count; i++) {
        const AvroField *field = &type->fields.items[i];
        TRY(read_into(reading, field->type, depth + 1, json, field->name, err));
    }
    AvroItems items = {0};
    for (bool more = type->kind == AVRO_ARRAY || type->kind == AVRO_MAP; more;) {
        Bytes name = {0};
        TRY(avro_next_item(reading->in, &items, &more, err));
        if (more && is_object)
            TRY(avro_read_bytes(reading->in, &name, err));
        if (!utf8_valid(name))
            return FAIL(err, ERR_CORRUPT, "a map's key is not UTF-8");
        if (more)
            TRY(read_into(reading, type->item, depth + 1, json,
                          is_object ? arena_string(reading->scratch, name) : NULL, err));
    }
    return OK;
}

Status avro_visit_json(Bytes file, AvroJsonVisitor visit, void *context, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    AvroReader *reader;
    TRY(avro_reader_open(file, &arena, &reader, err));
    for (;;) {
        SCOPED(arena_release) Arena scratch = {0};
        bool more;
        TRY(avro_reader_next(reader, &more, err));
        if (!more)
            return OK;
        json_t *holder = json_give(json_array(), &scratch);
        TRY(read_into(&(Reading){&reader->record, &scratch, 0}, reader->schema, 0, holder, NULL,
                      err));
        TRY(visit(context, json_array_get(holder, 0), err));
    }
}
