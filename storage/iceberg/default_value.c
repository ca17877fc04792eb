#include "storage/iceberg/default_value.h"

#include "storage/column/value_text.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#define IMPLIED_SIZE_MAX ((size_t)64 << 10)

static Status refuse(const Type *type, Error *err)
{
    return FAIL(err, ERR_INVALID, "Cannot parse default as a %s value", type_name(type).text);
}

static Status read_real(const Type *type, double real, Value *out, Error *err)
{
    if (type->kind == TYPE_FLOAT && fabs(real) > FLT_MAX && isinf((float)real))
        return refuse(type, err);
    *out = value_real(type->kind == TYPE_FLOAT ? (double)(float)real : real);
    return OK;
}

static Status read_primitive(const Type *type, const json_t *json, Arena *arena, Value *out,
                             Error *err)
{
    const json_int_t integer = json_integer_value(json);
    switch (type->kind) {
    case TYPE_BOOLEAN:
        *out = value_integer(json_is_true(json));
        return json_is_boolean(json) ? OK : refuse(type, err);
    case TYPE_INT:
    case TYPE_LONG:
        *out = value_integer(integer);
        if (type->kind == TYPE_INT && (integer < INT32_MIN || integer > INT32_MAX))
            return refuse(type, err);
        return json_is_integer(json) ? OK : refuse(type, err);
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        if (json_is_number(json))
            return read_real(type, json_number_value(json), out, err);
        break; // NaN and the infinities come as strings.
    case TYPE_UNKNOWN:
    case TYPE_VARIANT:
    case TYPE_GEOMETRY:
    case TYPE_GEOGRAPHY:
        return FAIL(err, ERR_INVALID, "a %s column must default to null", type_name(type).text);
    default:
        break;
    }
    if (!json_is_string(json))
        return refuse(type, err);
    return value_parse(type, bytes_of(json_string_value(json)), arena, out, err);
}

// A null, or a member's own default. Defaults within defaults multiply at each level.
static Status append_implied(Column *column, const Column *own, DefaultReader *reader, Error *err)
{
    const size_t before = column_size(column);
    if (own)
        column_append_range(column, own, 0, 1);
    else
        column_append_nulls(column, 1);
    reader->implied_size += column_size(column) - before;
    if (reader->implied_size > IMPLIED_SIZE_MAX)
        return FAIL(err, ERR_INVALID, "what the defaults leave out or null takes more than %zu KB",
                    IMPLIED_SIZE_MAX >> 10);
    return OK;
}

static Status append_member(Column *parent, size_t index, const json_t *json, DefaultReader *reader,
                            Error *err)
{
    const Field *field = &parent->type->fields[index];
    if (json && !json_is_null(json))
        return default_value_append(&parent->children[index], json, reader, err);
    if (field->required)
        return FAIL(err, ERR_INVALID, "required field %.200s has no value", field->name);
    return append_implied(&parent->children[index], NULL, reader, err);
}

static Status append_members(Column *column, const json_t *json, DefaultReader *reader, Error *err)
{
    if (!json_is_object(json))
        return refuse(column->type, err);
    for (size_t i = 0; i < column->type->field_count; i++) {
        const Field *field = &column->type->fields[i];
        char key[16];
        snprintf(key, sizeof key, "%d", field->id);
        const json_t *member = json_object_get(json, key);
        const Column *own =
            reader->kind == DEFAULT_INITIAL ? field->initial_default : field->write_default;
        if (!member && own)
            TRY(append_implied(&column->children[i], own, reader, err));
        else
            TRY(append_member(column, i, member, reader, err));
    }
    return OK;
}

static Status append_items(Column *column, size_t index, const json_t *array, DefaultReader *reader,
                           Error *err)
{
    if (!json_is_array(array))
        return refuse(column->type, err);
    for (size_t i = 0; i < json_array_size(array); i++)
        TRY(append_member(column, index, json_array_get(array, i), reader, err));
    return OK;
}

static Status append_entries(Column *column, const json_t *json, DefaultReader *reader, Error *err)
{
    const json_t *keys = json_object_get(json, "keys"), *values = json_object_get(json, "values");
    if (json_array_size(keys) != json_array_size(values))
        return refuse(column->type, err);
    TRY(append_items(column, 0, keys, reader, err));
    return append_items(column, 1, values, reader, err);
}

Status default_value_append(Column *column, const json_t *json, DefaultReader *reader, Error *err)
{
    if (!type_is_nested(column->type)) {
        SCOPED(arena_release) Arena scratch = {0};
        Value value;
        TRY(read_primitive(column->type, json, &scratch, &value, err));
        column_append(column, value);
        return OK;
    }
    if (column->type->kind == TYPE_STRUCT)
        TRY(append_members(column, json, reader, err));
    else if (column->type->kind == TYPE_LIST)
        TRY(append_items(column, 0, json, reader, err));
    else
        TRY(append_entries(column, json, reader, err));
    column_end_slot(column);
    return OK;
}
