#include "storage/column/type.h"

#include "base/text.h"

#include <ctype.h>
#include <stdio.h>

static const struct {
    const char *name;
    size_t width;
} kinds[] = {
    [TYPE_UNKNOWN] = {"unknown", 0},
    [TYPE_BOOLEAN] = {"boolean", 1},
    [TYPE_INT] = {"int", 4},
    [TYPE_LONG] = {"long", 8},
    [TYPE_FLOAT] = {"float", 4},
    [TYPE_DOUBLE] = {"double", 8},
    [TYPE_DECIMAL] = {"decimal", 16},
    [TYPE_DATE] = {"date", 4},
    [TYPE_TIME] = {"time", 8},
    [TYPE_TIMESTAMP] = {"timestamp", 8},
    [TYPE_TIMESTAMPTZ] = {"timestamptz", 8},
    [TYPE_TIMESTAMP_NS] = {"timestamp_ns", 8},
    [TYPE_TIMESTAMPTZ_NS] = {"timestamptz_ns", 8},
    [TYPE_STRING] = {"string", 0},
    [TYPE_UUID] = {"uuid", 16},
    [TYPE_FIXED] = {"fixed", 0},
    [TYPE_BINARY] = {"binary", 0},
    [TYPE_GEOMETRY] = {"geometry", 0},
    [TYPE_GEOGRAPHY] = {"geography", 0},
    [TYPE_VARIANT] = {"variant", 0},
    [TYPE_STRUCT] = {"struct", 0},
    [TYPE_LIST] = {"list", 0},
    [TYPE_MAP] = {"map", 0},
};

size_t type_width(const Type *type)
{
    return type->kind == TYPE_FIXED ? (size_t)type->length : kinds[type->kind].width;
}

static size_t fixed_size(const Type *type)
{
    size_t size = type->kind == TYPE_FIXED ? (size_t)type->length : 0;
    for (size_t i = 0; i < type->field_count; i++)
        size += fixed_size(&type->fields[i].type);
    return size;
}

Status type_check_fixed_size(const Type *type, Error *err)
{
    if (fixed_size(type) > (size_t)1 << 20)
        return FAIL(err, ERR_INVALID, "the columns of type fixed come to more than 1 MB a row");
    return OK;
}

bool type_is_variable(const Type *type)
{
    return type->kind == TYPE_STRING || (type->kind >= TYPE_BINARY && type->kind <= TYPE_VARIANT);
}

static void skip_spaces(const char **at)
{
    while (**at == ' ')
        (*at)++;
}

// Reads `mark`, and then a number unless `out` is NULL.
static bool take_parameter(const char **at, char mark, int32_t *out)
{
    skip_spaces(at);
    if (**at != mark)
        return false;
    (*at)++;
    skip_spaces(at);
    if (!out)
        return true;
    const size_t digits = strspn(*at, "0123456789");
    int64_t number;
    if (!text_to_int64(bytes_at(*at, digits), &number) || number > INT32_MAX)
        return false;
    *at += digits;
    *out = (int32_t)number;
    return true;
}

static bool parse_parameters(const char *at, Type *type)
{
    switch (type->kind) {
    case TYPE_DECIMAL:
        return take_parameter(&at, '(', &type->precision) &&
               take_parameter(&at, ',', &type->scale) && take_parameter(&at, ')', NULL) && !*at;
    case TYPE_FIXED:
        return take_parameter(&at, '[', &type->length) && take_parameter(&at, ']', NULL) && !*at;
    case TYPE_GEOMETRY:
    case TYPE_GEOGRAPHY:
        return !*at || (take_parameter(&at, '(', NULL) && text_ends_with(at, ")"));
    default:
        return !*at;
    }
}

Status type_parse(const char *text, Type *out, Error *err)
{
    size_t length = 0;
    while (isalpha((unsigned char)text[length]) || text[length] == '_')
        length++;
    for (TypeKind kind = TYPE_UNKNOWN; kind < TYPE_STRUCT; kind++) {
        *out = (Type){.kind = kind};
        if (!text_is_word(bytes_at(text, length), kinds[kind].name) ||
            !parse_parameters(text + length, out))
            continue;
        if (kind == TYPE_DECIMAL && (out->precision < 1 || out->precision > 38 || out->scale > 38))
            return FAIL(err, ERR_INVALID,
                        "type \"%s\": a decimal's precision is 1 to 38 and its scale at most 38",
                        text);
        if (kind == TYPE_FIXED && out->length < 1)
            return FAIL(err, ERR_INVALID, "type \"%s\": the length must be positive", text);
        return OK;
    }
    return FAIL(err, ERR_INVALID, "\"%.100s\" is not an Iceberg type", text);
}

TypeName type_name(const Type *type)
{
    TypeName name;
    if (type->kind == TYPE_DECIMAL)
        snprintf(name.text, sizeof name.text, "decimal(%d, %d)", type->precision % 100,
                 type->scale % 100);
    else if (type->kind == TYPE_FIXED)
        snprintf(name.text, sizeof name.text, "fixed[%d]", type->length);
    else
        snprintf(name.text, sizeof name.text, "%s", kinds[type->kind].name);
    return name;
}

static const Field *find_field(const Type *type, int32_t field_id, bool structs_only)
{
    if (structs_only && type->kind != TYPE_STRUCT)
        return NULL;
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        if (field->id != field_id)
            field = find_field(&field->type, field_id, structs_only);
        if (field)
            return field;
    }
    return NULL;
}

const Field *type_find(const Type *type, int32_t field_id)
{
    return find_field(type, field_id, false);
}

const Field *type_find_in_structs(const Type *type, int32_t field_id)
{
    return find_field(type, field_id, true);
}

const char *type_path(const Type *type, int32_t field_id, Arena *arena)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        if (field->id == field_id)
            return field->name;
        const char *rest = type_path(&field->type, field_id, arena);
        if (rest)
            return arena_printf(arena, "%s.%s", field->name, rest);
    }
    return NULL;
}

Type type_select(const Type *type, const int32_t *field_ids, size_t count, Arena *arena)
{
    VEC(Field) kept = {0};
    for (size_t i = 0; i < type->field_count; i++) {
        Field field = type->fields[i];
        bool wanted = false;
        for (size_t j = 0; j < count; j++)
            wanted |= field_ids[j] == field.id;
        if (!wanted && field.type.kind == TYPE_STRUCT) {
            field.type = type_select(&field.type, field_ids, count, arena);
            wanted = field.type.field_count > 0;
        }
        if (wanted)
            VEC_PUSH(arena, kept, field);
    }
    return (Type){.kind = TYPE_STRUCT, .fields = kept.items, .field_count = kept.count};
}

Type type_with_fields(const Type *type, const Field *more, size_t count, Arena *arena)
{
    const size_t total = type->field_count + count;
    Field *fields = ARENA_ARRAY(arena, Field, total);
    for (size_t i = 0; i < total; i++)
        fields[i] = i < type->field_count ? type->fields[i] : more[i - type->field_count];
    return (Type){.kind = TYPE_STRUCT, .fields = fields, .field_count = total};
}

size_t decimal_size(int32_t precision)
{
    static const int32_t digits_in[] = {2, 4, 6, 9, 11, 14, 16, 18, 21, 23, 26, 28, 31, 33, 35};
    size_t size = 1;
    while (size <= COUNT_OF(digits_in) && digits_in[size - 1] < precision)
        size++;
    return size;
}
