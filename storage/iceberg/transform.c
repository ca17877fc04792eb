#include "storage/iceberg/transform.h"

#include "base/text.h"
#include "storage/column/calendar.h"

#include <assert.h>
#include <strings.h>

#define HOUR_MICROS (DAY_MICROS / 24)

static const struct {
    const char *name;
    TransformKind kind;
    bool has_parameter;
} names[] = {
    {"identity", TRANSFORM_IDENTITY, false}, {"bucket", TRANSFORM_BUCKET, true},
    {"truncate", TRANSFORM_TRUNCATE, true},  {"year", TRANSFORM_YEAR, false},
    {"month", TRANSFORM_MONTH, false},       {"day", TRANSFORM_DAY, false},
    {"hour", TRANSFORM_HOUR, false},         {"void", TRANSFORM_VOID, false},
};

// `rest` follows the name in `text`. Anything but a number in brackets leaves *out unknown.
static Status parse_parameter(const char *text, const char *rest, TransformKind kind,
                              Transform *out, Error *err)
{
    const size_t size = strlen(rest);
    if (size < 3 || rest[0] != '[' || rest[size - 1] != ']' ||
        strspn(rest + 1, "-0123456789") != size - 2)
        return OK;
    int64_t parameter;
    if (!text_to_int64(bytes_at(rest + 1, size - 2), &parameter) || parameter < 1 ||
        parameter > INT32_MAX)
        return FAIL(err, ERR_INVALID, "transform %.100s needs a number from 1 to %d", text,
                    INT32_MAX);
    *out = (Transform){.kind = kind, .parameter = (int32_t)parameter};
    return OK;
}

Status transform_parse(const char *text, Transform *out, Error *err)
{
    *out = (Transform){.kind = TRANSFORM_UNKNOWN};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const size_t size = strlen(names[i].name);
        if (strncasecmp(text, names[i].name, size) != 0)
            continue;
        if (names[i].has_parameter)
            return parse_parameter(text, text + size, names[i].kind, out, err);
        if (!text[size])
            out->kind = names[i].kind;
    }
    return OK;
}

static bool is_nanos(TypeKind kind)
{
    return kind == TYPE_TIMESTAMP_NS || kind == TYPE_TIMESTAMPTZ_NS;
}

static bool is_timestamp(TypeKind kind)
{
    return kind == TYPE_TIMESTAMP || kind == TYPE_TIMESTAMPTZ || is_nanos(kind);
}

static bool can_truncate(TypeKind kind)
{
    return kind == TYPE_INT || kind == TYPE_LONG || kind == TYPE_DECIMAL || kind == TYPE_STRING ||
           kind == TYPE_BINARY;
}

bool transform_accepts(Transform transform, const Type *source)
{
    const TypeKind kind = source->kind;
    switch (transform.kind) {
    case TRANSFORM_IDENTITY:
        return !type_is_nested(source) && kind != TYPE_GEOMETRY && kind != TYPE_GEOGRAPHY &&
               kind != TYPE_VARIANT;
    case TRANSFORM_BUCKET:
        return can_truncate(kind) || is_timestamp(kind) || kind == TYPE_DATE || kind == TYPE_TIME ||
               kind == TYPE_UUID || kind == TYPE_FIXED;
    case TRANSFORM_TRUNCATE:
        return can_truncate(kind);
    case TRANSFORM_YEAR:
    case TRANSFORM_MONTH:
    case TRANSFORM_DAY:
        return kind == TYPE_DATE || is_timestamp(kind);
    case TRANSFORM_HOUR:
        return is_timestamp(kind);
    case TRANSFORM_VOID:
    case TRANSFORM_UNKNOWN: // Nothing says that it does not.
        break;
    }
    return true;
}

Type transform_result_type(Transform transform, const Type *source)
{
    switch (transform.kind) {
    case TRANSFORM_IDENTITY:
    case TRANSFORM_TRUNCATE:
        return *source;
    case TRANSFORM_VOID:
        return transform_accepts((Transform){.kind = TRANSFORM_IDENTITY}, source)
                   ? *source
                   : (Type){.kind = TYPE_INT};
    case TRANSFORM_DAY:
        return (Type){.kind = TYPE_DATE};
    case TRANSFORM_BUCKET:
    case TRANSFORM_YEAR:
    case TRANSFORM_MONTH:
    case TRANSFORM_HOUR:
        return (Type){.kind = TYPE_INT};
    case TRANSFORM_UNKNOWN:
        break;
    }
    return (Type){.kind = TYPE_UNKNOWN};
}

static uint32_t rotate_left(uint32_t word, unsigned bits)
{
    return word << bits | word >> (32 - bits);
}

static uint32_t murmur3_scramble(uint32_t word)
{
    return rotate_left(word * 0xcc9e2d51, 15) * 0x1b873593;
}

// The 32-bit x86 variant, with seed 0.
static uint32_t murmur3(Bytes input)
{
    uint32_t hash = 0;
    size_t at = 0;
    for (; input.size - at >= 4; at += 4)
        hash =
            rotate_left(hash ^ murmur3_scramble(load_le32(input.data + at)), 13) * 5 + 0xe6546b64;
    uint32_t tail = 0;
    if (at < input.size)
        memcpy(&tail, input.data + at, input.size - at);
    hash ^= murmur3_scramble(tail) ^ (uint32_t)input.size;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return hash ^ hash >> 16;
}

// Nanoseconds count as the microsecond that holds them; other integers stay as they are.
static int64_t without_nanos(const Type *source, int64_t integer)
{
    return is_nanos(source->kind) ? floor_divide(integer, 1000) : integer;
}

static uint32_t hash_value(const Type *source, Value value)
{
    if (value.kind == VALUE_BYTES)
        return murmur3(value.bytes);
    if (value.kind == VALUE_DECIMAL) {
        uint8_t bytes[sizeof(Int128)];
        const size_t size = decimal_min_size(value.decimal);
        decimal_to_bytes(value.decimal, bytes, size);
        return murmur3(bytes_at(bytes, size));
    }
    assert(value.kind == VALUE_INTEGER);
    const int64_t integer = without_nanos(source, value.integer);
    return murmur3(bytes_at(&integer, sizeof integer));
}

static Value truncate_value(const Type *source, Value value, int32_t width)
{
    if (source->kind == TYPE_STRING)
        return value_bytes(utf8_prefix(value.bytes, (size_t)width));
    if (value.kind == VALUE_BYTES)
        return value_bytes(bytes_at(value.bytes.data, MIN(value.bytes.size, (size_t)width)));
    if (value.kind == VALUE_DECIMAL) {
        const Int128 rest = (value.decimal % width + width) % width;
        return value_decimal((Int128)((Uint128)value.decimal - (Uint128)rest));
    }
    // Next to the type's least value this wraps around, as it does in Java.
    const uint64_t result = (uint64_t)value.integer - (uint64_t)floor_modulo(value.integer, width);
    return value_integer(source->kind == TYPE_INT ? (int32_t)result : (int64_t)result);
}

static int64_t periods_since_1970(TransformKind period, const Type *source, int64_t time)
{
    time = without_nanos(source, time);
    if (period == TRANSFORM_HOUR)
        return floor_divide(time, HOUR_MICROS);
    const int64_t days = source->kind == TYPE_DATE ? time : floor_divide(time, DAY_MICROS);
    if (period == TRANSFORM_DAY)
        return days;
    const CivilDate date = calendar_date(days);
    return period == TRANSFORM_YEAR ? date.year - 1970 : (date.year - 1970) * 12 + date.month - 1;
}

Value transform_apply(Transform transform, const Type *source, Value value)
{
    assert(transform.kind != TRANSFORM_UNKNOWN);
    if (value.kind == VALUE_NULL || transform.kind == TRANSFORM_VOID)
        return value_null();
    switch (transform.kind) {
    case TRANSFORM_IDENTITY:
        return value;
    case TRANSFORM_BUCKET:
        return value_integer((int32_t)(hash_value(source, value) & INT32_MAX) %
                             transform.parameter);
    case TRANSFORM_TRUNCATE:
        return truncate_value(source, value, transform.parameter);
    default:
        return value_integer((int32_t)periods_since_1970(transform.kind, source, value.integer));
    }
}
