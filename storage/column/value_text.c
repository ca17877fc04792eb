#include "storage/column/value_text.h"

#include "base/text.h"
#include "storage/column/calendar.h"

#include <assert.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define DAY_SECONDS 86400

static bool is_nanoseconds(const Type *type)
{
    return type->kind == TYPE_TIMESTAMP_NS || type->kind == TYPE_TIMESTAMPTZ_NS;
}

static bool has_zone(const Type *type)
{
    return type->kind == TYPE_TIMESTAMPTZ || type->kind == TYPE_TIMESTAMPTZ_NS;
}

static int fraction_digits(const Type *type)
{
    return is_nanoseconds(type) ? 9 : 6;
}

static int64_t ticks_a_second(const Type *type)
{
    return is_nanoseconds(type) ? 1000000000 : 1000000;
}

static void format_scaled(Buffer *out, Int128 unscaled, int32_t scale)
{
    char digits[48]; // Least significant first.
    int32_t count = 0;
    Uint128 rest = unscaled < 0 ? -(Uint128)unscaled : (Uint128)unscaled;
    for (; rest > UINT64_MAX; rest /= 10)
        digits[count++] = (char)('0' + (int)(rest % 10));
    for (uint64_t low = (uint64_t)rest; low || count <= scale; low /= 10)
        digits[count++] = (char)('0' + (int)(low % 10));
    if (unscaled < 0)
        buffer_append_byte(out, '-');
    while (count-- > 0) {
        buffer_append_byte(out, (uint8_t)digits[count]);
        if (count == scale && scale)
            buffer_append_byte(out, '.');
    }
}

static void format_real(Buffer *out, double real, bool is_float)
{
    if (!isfinite(real)) {
        buffer_append_text(out, isnan(real) ? "NaN" : real < 0 ? "-Infinity" : "Infinity");
        return;
    }
    char text[40];
    for (int digits = is_float ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, real);
        if ((is_float ? strtof(text, NULL) : strtod(text, NULL)) == real)
            break;
    }
    buffer_append_text(out, text);
    if (!strpbrk(text, ".e"))
        buffer_append_text(out, ".0");
}

static void format_date(Buffer *out, int64_t days)
{
    const CivilDate date = calendar_date(days);
    const char *sign = date.year < 0 ? "-" : date.year > 9999 ? "+" : "";
    buffer_printf(out, "%s%04" PRId64 "-%02d-%02d", sign, (int64_t)llabs(date.year), date.month,
                  date.day);
}

static void format_time(Buffer *out, const Type *type, int64_t ticks)
{
    const int64_t seconds = ticks / ticks_a_second(type), fraction = ticks % ticks_a_second(type);
    buffer_printf(out, "%02" PRId64 ":%02" PRId64 ":%02" PRId64, seconds / 3600, seconds / 60 % 60,
                  seconds % 60);
    if (fraction)
        buffer_printf(out, ".%0*" PRId64, fraction_digits(type), fraction);
}

static void format_timestamp(Buffer *out, const Type *type, int64_t ticks)
{
    const int64_t day = DAY_SECONDS * ticks_a_second(type);
    format_date(out, floor_divide(ticks, day));
    buffer_append_byte(out, 'T');
    format_time(out, type, floor_modulo(ticks, day));
    if (has_zone(type))
        buffer_append_text(out, "+00:00");
}

void value_format(Buffer *out, const Type *type, Value value)
{
    assert(value.kind != VALUE_NULL);
    if (type->kind == TYPE_BOOLEAN)
        buffer_append_text(out, value.integer ? "true" : "false");
    else if (type->kind == TYPE_INT || type->kind == TYPE_LONG)
        format_scaled(out, value.integer, 0);
    else if (value.kind == VALUE_REAL)
        format_real(out, value.real, type->kind == TYPE_FLOAT);
    else if (value.kind == VALUE_DECIMAL)
        format_scaled(out, value.decimal, type->scale);
    else if (type->kind == TYPE_DATE)
        format_date(out, value.integer);
    else if (type->kind == TYPE_TIME)
        format_time(out, type, value.integer);
    else if (value.kind == VALUE_INTEGER)
        format_timestamp(out, type, value.integer);
    else if (type->kind == TYPE_STRING)
        buffer_append_bytes(out, value.bytes);
    else if (type->kind == TYPE_UUID && value.bytes.size == 16)
        uuid_append(out, value.bytes.data);
    else
        hex_append(out, value.bytes);
}

// The parsers below take what they recognise off the front of `text`.

static bool take_one_of(Bytes *text, const char *characters)
{
    if (!text->size || !text->data[0] || !strchr(characters, text->data[0]))
        return false;
    *text = bytes_at(text->data + 1, text->size - 1);
    return true;
}

static Bytes take_digits(Bytes *text, size_t most)
{
    size_t count = 0;
    while (count < MIN(text->size, most) && text->data[count] >= '0' && text->data[count] <= '9')
        count++;
    const Bytes digits = bytes_at(text->data, count);
    if (count)
        *text = bytes_at(text->data + count, text->size - count);
    return digits;
}

static bool take_pair(Bytes *text, int64_t most, int64_t *out)
{
    const Bytes digits = take_digits(text, 2);
    return digits.size == 2 && text_to_int64(digits, out) && *out <= most;
}

static bool take_sign(Bytes *text) // True for a minus.
{
    return !take_one_of(text, "+") && take_one_of(text, "-");
}

typedef struct Numeral {
    bool negative;
    Bytes whole, fraction;
    int64_t exponent;
} Numeral;

static bool read_numeral(Bytes text, Numeral *out)
{
    *out = (Numeral){.negative = take_sign(&text)};
    out->whole = take_digits(&text, SIZE_MAX);
    if (take_one_of(&text, "."))
        out->fraction = take_digits(&text, SIZE_MAX);
    if (!out->whole.size && !out->fraction.size)
        return false;
    if (take_one_of(&text, "eE"))
        return text_to_int64(text, &out->exponent) && out->exponent == (int32_t)out->exponent;
    return !text.size;
}

// The number times 10 to the `scale`, if that is whole and has at most `precision` digits.
static bool parse_scaled(Bytes text, int32_t precision, int32_t scale, Int128 *out)
{
    Numeral numeral;
    if (!read_numeral(text, &numeral))
        return false;
    const int64_t count = (int64_t)(numeral.whole.size + numeral.fraction.size);
    const int64_t point = (int64_t)numeral.whole.size + numeral.exponent + scale;
    Int128 value = 0;
    int32_t used = 0;
    for (int64_t i = 0; i < count || (i < point && value); i++) {
        const size_t at = (size_t)i;
        const int digit = i >= count ? 0
                          : at < numeral.whole.size
                              ? numeral.whole.data[at] - '0'
                              : numeral.fraction.data[at - numeral.whole.size] - '0';
        if (i >= point ? digit != 0 : (value || digit) && ++used > precision)
            return false;
        if (i < point)
            value = value * 10 + digit;
    }
    *out = numeral.negative ? -value : value;
    return true;
}

static bool parse_integer(Bytes text, int64_t most, int64_t *out)
{
    Int128 wide;
    if (text_to_int64(text, out))
        wide = *out;
    else if (!parse_scaled(text, 19, 0, &wide))
        return false;
    *out = (int64_t)wide;
    return wide <= most && wide >= -(Int128)most - 1;
}

static bool parse_real(Bytes text, bool is_float, double *out)
{
    Bytes word = text;
    const bool negative = take_sign(&word);
    if (text_is_word(word, "nan")) {
        *out = NAN;
        return true;
    }
    if (text_is_word(word, "inf") || text_is_word(word, "infinity")) {
        *out = negative ? -INFINITY : INFINITY;
        return true;
    }
    Numeral numeral;
    char copy[1100]; // Enough for any double written out in full.
    if (text.size >= sizeof copy || !read_numeral(text, &numeral))
        return false;
    memcpy(copy, text.data, text.size);
    copy[text.size] = 0;
    *out = is_float ? strtof(copy, NULL) : strtod(copy, NULL);
    return isfinite(*out);
}

static bool take_date(Bytes *text, int64_t *out)
{
    const bool negative = take_sign(text);
    const Bytes digits = take_digits(text, 7);
    int64_t year, month, day;
    if (digits.size < 4 || !text_to_int64(digits, &year) || !take_one_of(text, "-") ||
        !take_pair(text, 12, &month) || !month || !take_one_of(text, "-"))
        return false;
    year = negative ? -year : year;
    if (!take_pair(text, calendar_month_length(year, (int)month), &day) || !day)
        return false;
    *out = calendar_days((CivilDate){year, (int)month, (int)day});
    return *out == (int32_t)*out;
}

static bool take_time(Bytes *text, const Type *type, int64_t *out)
{
    int64_t hour, minute, second = 0, fraction = 0;
    if (!take_pair(text, 23, &hour) || !take_one_of(text, ":") || !take_pair(text, 59, &minute))
        return false;
    const bool has_seconds = take_one_of(text, ":");
    if (has_seconds && !take_pair(text, 59, &second))
        return false;
    if (has_seconds && take_one_of(text, ".,")) {
        const Bytes digits = take_digits(text, (size_t)fraction_digits(type));
        if (!text_to_int64(digits, &fraction))
            return false;
        fraction *= (int64_t)decimal_limit(fraction_digits(type) - (int)digits.size);
        while (take_one_of(text, "0"))
            continue;
    }
    *out = ((hour * 60 + minute) * 60 + second) * ticks_a_second(type) + fraction;
    return true;
}

static bool take_zone(Bytes *text, int64_t *out_seconds)
{
    *out_seconds = 0;
    if (take_one_of(text, "Zz"))
        return true;
    const bool negative = take_one_of(text, "-");
    int64_t hour, minute = 0;
    if ((!negative && !take_one_of(text, "+")) || !take_pair(text, 18, &hour))
        return false;
    if ((take_one_of(text, ":") || text->size) && !take_pair(text, 59, &minute))
        return false;
    *out_seconds = (hour * 60 + minute) * (negative ? -60 : 60);
    return true;
}

static bool parse_timestamp(Bytes text, const Type *type, int64_t *out)
{
    int64_t days, ticks, zone = 0;
    if (!take_date(&text, &days) || !take_one_of(&text, "Tt ") || !take_time(&text, type, &ticks) ||
        (has_zone(type) && !take_zone(&text, &zone)) || text.size)
        return false;
    const Int128 total = (Int128)(days * DAY_SECONDS - zone) * ticks_a_second(type) + ticks;
    *out = (int64_t)total;
    return total == *out;
}

static bool parse_bytes(Bytes text, const Type *type, Arena *arena, Bytes *out)
{
    if (type->kind == TYPE_STRING) {
        *out = text;
        return utf8_valid(text);
    }
    if (type->kind == TYPE_UUID) {
        uint8_t *uuid = arena_alloc(arena, 16, 1);
        *out = bytes_at(uuid, 16);
        return uuid_decode(text, uuid);
    }
    SCOPED(buffer_free) Buffer decoded = {0};
    if (!hex_decode(text, &decoded))
        return false;
    *out = arena_copy(arena, buffer_bytes(&decoded));
    return type->kind == TYPE_BINARY || (type->kind == TYPE_FIXED && out->size == type_width(type));
}

static bool parse(const Type *type, Bytes text, Arena *arena, Value *out)
{
    bool truth;
    switch (type->kind) {
    case TYPE_BOOLEAN:
        if (!text_to_bool(text, &truth))
            return false;
        out->integer = truth;
        return true;
    case TYPE_INT:
        return parse_integer(text, INT32_MAX, &out->integer);
    case TYPE_LONG:
        return parse_integer(text, INT64_MAX, &out->integer);
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        return parse_real(text, type->kind == TYPE_FLOAT, &out->real);
    case TYPE_DECIMAL:
        return parse_scaled(text, type->precision, type->scale, &out->decimal);
    case TYPE_DATE:
        return take_date(&text, &out->integer) && !text.size;
    case TYPE_TIME:
        return take_time(&text, type, &out->integer) && !text.size;
    default:
        return out->kind == VALUE_INTEGER
                   ? parse_timestamp(text, type, &out->integer)
                   : out->kind == VALUE_BYTES && parse_bytes(text, type, arena, &out->bytes);
    }
}

static const char *expected_form(const Type *type)
{
    static const char *const forms[TYPE_MAP + 1] = {
        [TYPE_BOOLEAN] = "true or false",
        [TYPE_INT] = "a whole number that fits 32 bits",
        [TYPE_LONG] = "a whole number that fits 64 bits",
        [TYPE_FLOAT] = "a number within its range",
        [TYPE_DOUBLE] = "a number within its range",
        [TYPE_DECIMAL] = "a number that fits its digits without rounding",
        [TYPE_DATE] = "a date such as 2026-03-31",
        [TYPE_TIME] = "a time such as 22:31:08.123456",
        [TYPE_TIMESTAMP] = "a time with no zone, such as 2026-03-31T22:31:08.123456",
        [TYPE_TIMESTAMPTZ] = "a time with a zone, such as 2026-03-31T22:31:08.123456+00:00",
        [TYPE_TIMESTAMP_NS] = "a time with no zone, in the years 1678 to 2261",
        [TYPE_TIMESTAMPTZ_NS] = "a time with a zone, in the years 1678 to 2261",
        [TYPE_STRING] = "UTF-8 text",
        [TYPE_UUID] = "a UUID such as f79c3e09-677c-4bbd-a479-3f349cb785e7",
        [TYPE_FIXED] = "two hex digits for each of its bytes",
        [TYPE_BINARY] = "two hex digits a byte",
    };
    return forms[type->kind] ? forms[type->kind] : "null";
}

Status value_parse(const Type *type, Bytes text, Arena *arena, Value *out, Error *err)
{
    *out = (Value){.kind = value_kind_of(type)};
    if (!parse(type, text, arena, out))
        return FAIL(err, ERR_INVALID, "\"%.*s\" is not of type %s: expected %s", BYTES_SHOWN(text),
                    type_name(type).text, expected_form(type));
    return OK;
}
