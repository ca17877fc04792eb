#include "storage/iceberg/expression_literal.h"

#include "base/text.h"
#include "storage/column/calendar.h"
#include "storage/column/value_text.h"

#include <math.h>

#define DIGITS_MAX 38
#define DOUBLE_WHOLE_MAX 0x1p53 // Beyond it, a double stands for several whole numbers.

static bool is_nanos(TypeKind kind)
{
    return kind == TYPE_TIMESTAMP_NS || kind == TYPE_TIMESTAMPTZ_NS;
}

static bool is_number(TypeKind kind)
{
    return kind >= TYPE_INT && kind <= TYPE_DECIMAL;
}

static bool is_moment(TypeKind kind)
{
    return kind == TYPE_DATE || (kind >= TYPE_TIMESTAMP && kind <= TYPE_TIMESTAMPTZ_NS);
}

static bool is_bytes(TypeKind kind)
{
    return kind >= TYPE_UUID && kind <= TYPE_BINARY;
}

static bool parses(TypeKind kind, Bytes text, Arena *arena, Value *out)
{
    Error ignored;
    return value_parse(&(Type){.kind = kind}, text, arena, out, &ignored) == OK;
}

// The type's nearest value to a number that is `fit` to the whole `number`.
static Literal clamp(const Type *type, Int128 number, LiteralFit fit)
{
    const bool decimal = type->kind == TYPE_DECIMAL;
    const Int128 most = decimal                 ? decimal_limit(type->precision) - 1
                        : type_width(type) == 4 ? INT32_MAX
                                                : INT64_MAX;
    const Int128 least = decimal ? -most : -most - 1;
    const Int128 kept = MAX(least, MIN(number, most));
    return (Literal){decimal ? value_decimal(kept) : value_integer((int64_t)kept),
                     kept == number  ? fit
                     : kept < number ? LITERAL_ABOVE
                                     : LITERAL_BELOW};
}

static Int128 push_digit(Int128 number, int digit, Int128 limit)
{
    return number >= limit / 10 ? limit : number * 10 + digit;
}

// For int, long and decimal, from a numeral of any length. False if `text` is not one.
static bool convert_exact_number(const Type *type, const char *text, Literal *out)
{
    const bool negative = *text == '-';
    text += negative || *text == '+';
    const size_t whole = strspn(text, "0123456789"), point = text[whole] == '.';
    const size_t count = whole + (point ? strspn(text + whole + 1, "0123456789") : 0);
    const char *rest = text + count + point;
    int64_t exponent = 0;
    if (!count ||
        (*rest && (!strchr("eE", *rest) || !text_to_int64(bytes_of(rest + 1), &exponent))))
        return false;

    const Int128 limit = decimal_limit(DIGITS_MAX), kept = (Int128)whole + exponent + type->scale;
    Int128 number = 0;
    bool cut = false;
    for (size_t i = 0; i < count || ((Int128)i < kept && number && number < limit); i++) {
        const int digit = i < count ? text[i < whole ? i : i + 1] - '0' : 0;
        if ((Int128)i < kept)
            number = push_digit(number, digit, limit);
        else
            cut |= digit != 0;
    }
    const LiteralFit beyond = negative ? LITERAL_BELOW : LITERAL_ABOVE;
    *out = clamp(type, negative ? -number : number, cut ? beyond : LITERAL_EXACT);
    return true;
}

// Java writes a float with the fewest digits that give it back, so a bare number is rounded as
// the column is. One beyond a float's range stays a double.
static bool convert_real(TypeKind written, Bytes text, Arena *arena, Literal *out)
{
    if (!parses(TYPE_DOUBLE, text, arena, &out->value))
        return false;
    const float narrow = (float)out->value.real;
    if (written == TYPE_FLOAT && isfinite(narrow))
        out->value.real = narrow;
    return true;
}

static bool convert_number(const Type *type, TypeKind declared, const json_t *json, Bytes text,
                           Arena *arena, Literal *out)
{
    if (value_kind_of(type) == VALUE_REAL)
        return convert_real(declared == TYPE_FLOAT || declared == TYPE_DOUBLE ? declared
                                                                              : type->kind,
                            text, arena, out);
    if (!convert_exact_number(type, (const char *)text.data, out))
        return false;
    if (!json_is_real(json))
        return true;
    // Java and PyIceberg round a double to a decimal's scale, where SQL would not.
    const double size = fabs(json_real_value(json));
    if (type->kind == TYPE_DECIMAL ? out->fit != LITERAL_EXACT || size * pow(10, type->scale) > 1e15
                                   : size >= DOUBLE_WHOLE_MAX && size <= 0x1p63)
        out->fit = LITERAL_AMBIGUOUS;
    return true;
}

// PyIceberg writes an instant in UTC with no zone, and a date may stand for its midnight.
static bool read_nanos(const Type *type, Bytes text, Arena *arena, Int128 *out)
{
    const bool zoned = type->kind == TYPE_TIMESTAMPTZ || type->kind == TYPE_TIMESTAMPTZ_NS;
    Value value;
    if (parses(TYPE_TIMESTAMP, text, arena, &value) ||
        (zoned && parses(TYPE_TIMESTAMPTZ, text, arena, &value)))
        *out = (Int128)value.integer * 1000;
    else if (parses(TYPE_TIMESTAMP_NS, text, arena, &value) ||
             (zoned && parses(TYPE_TIMESTAMPTZ_NS, text, arena, &value)))
        *out = value.integer;
    else if (parses(TYPE_DATE, text, arena, &value))
        *out = (Int128)value.integer * DAY_MICROS * 1000;
    else
        return false;
    return true;
}

// Some engines cut a time that is finer than the column, and others widen the column.
static bool convert_moment(const Type *type, Bytes text, Arena *arena, Literal *out)
{
    Int128 nanos;
    if (!read_nanos(type, text, arena, &nanos))
        return false;
    const int64_t unit = is_nanos(type->kind)      ? 1
                         : type->kind == TYPE_DATE ? DAY_MICROS * 1000
                                                   : 1000;
    *out = clamp(type, nanos / unit, LITERAL_EXACT);
    if (nanos % unit)
        out->fit = LITERAL_AMBIGUOUS;
    return true;
}

static bool convert(const Type *type, TypeKind declared, const json_t *json, Bytes text,
                    Arena *arena, Literal *out)
{
    if (is_number(type->kind))
        return convert_number(type, declared, json, text, arena, out);
    if (json_is_integer(json) && (is_moment(type->kind) || type->kind == TYPE_TIME)) {
        *out = clamp(type, json_integer_value(json), LITERAL_EXACT);
        if (is_nanos(type->kind) || (declared != TYPE_UNKNOWN && declared != type->kind))
            out->fit = LITERAL_AMBIGUOUS; // Java sends both micro- and nanoseconds like this.
        return true;
    }
    if (!json_is_string(json) && type->kind != TYPE_BOOLEAN)
        return false;
    if (is_moment(type->kind))
        return convert_moment(type, text, arena, out);
    if (is_bytes(type->kind))
        return parses(TYPE_UUID, text, arena, &out->value) ||
               parses(TYPE_BINARY, text, arena, &out->value);
    return type->kind <= TYPE_STRING && parses(type->kind, text, arena, &out->value);
}

// The literal as text that a NUL follows.
static Status spell(const json_t *json, Arena *arena, Bytes *out, Error *err)
{
    if (!json || json_is_null(json))
        return FAIL(err, ERR_INVALID, "a literal cannot be null; use is-null or not-null");
    if (json_is_object(json) || json_is_array(json))
        return FAIL(err, ERR_INVALID, "a literal must be a number, a string or a boolean");
    SCOPED(buffer_free) Buffer text = {0};
    if (json_is_string(json))
        buffer_append_text(&text, json_string_value(json));
    else if (json_is_real(json))
        value_format(&text, &(Type){.kind = TYPE_DOUBLE}, value_real(json_real_value(json)));
    else
        json_write(&text, json);
    *out = arena_copy(arena, buffer_bytes(&text));
    return OK;
}

static Status check_declared(const char *data_type, const Type *type, TypeKind *out, Error *err)
{
    Type declared;
    TRY(type_parse(data_type, &declared, err));
    const TypeKind a = declared.kind, b = type->kind;
    *out = a;
    if (a == b || (is_number(a) && is_number(b)) || (is_moment(a) && is_moment(b)) ||
        (is_bytes(a) && is_bytes(b)) || (a == TYPE_INT && b == TYPE_DATE))
        return OK;
    return FAIL(err, ERR_INVALID, "a literal of type %s cannot be compared with type %s",
                type_name(&declared).text, type_name(type).text);
}

Status literal_from_json(const json_t *json, const char *data_type, const Type *type, Arena *arena,
                         Literal *out, Error *err)
{
    if (text_equal(json_string_value(json_object_get(json, "type")), "literal")) {
        TRY(json_maybe_string(json, "data-type", &data_type, err));
        json = json_object_get(json, "value");
    }
    TypeKind declared = TYPE_UNKNOWN;
    Bytes text;
    TRY(spell(json, arena, &text, err));
    *out = (Literal){.fit = type->kind == TYPE_UNKNOWN ? LITERAL_AMBIGUOUS : LITERAL_EXACT};
    if (type->kind == TYPE_UNKNOWN)
        return OK;
    if (data_type)
        TRY(check_declared(data_type, type, &declared, err));
    if (!convert(type, declared, json, text, arena, out))
        return FAIL(err, ERR_INVALID, "the literal \"%.*s\" cannot be compared with type %s",
                    BYTES_SHOWN(text), type_name(type).text);
    if (out->value.kind == VALUE_REAL && isnan(out->value.real))
        return FAIL(err, ERR_INVALID, "a literal cannot be NaN; use is-nan or not-nan");
    return OK;
}
