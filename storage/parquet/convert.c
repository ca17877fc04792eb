#include "storage/parquet/convert.h"

#include "base/text.h"
#include "storage/column/calendar.h"
#include "storage/parquet/decode_values.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#define PRECISION_MAX 38
#define UUID_SIZE 16
#define JULIAN_1970 2440588
#define DAY_NANOS (DAY_MICROS * 1000)

static Type type_of(TypeKind kind)
{
    return (Type){.kind = kind};
}

static bool is_unsigned(const SchemaElement *leaf)
{
    return leaf->logical.kind == LOGICAL_INTEGER && !leaf->logical.is_signed;
}

static Type physical_type(const SchemaElement *leaf)
{
    static const TypeKind kinds[] = {
        [PHYSICAL_BOOLEAN] = TYPE_BOOLEAN,   [PHYSICAL_INT32] = TYPE_INT,
        [PHYSICAL_INT64] = TYPE_LONG,        [PHYSICAL_INT96] = TYPE_TIMESTAMPTZ,
        [PHYSICAL_FLOAT] = TYPE_FLOAT,       [PHYSICAL_DOUBLE] = TYPE_DOUBLE,
        [PHYSICAL_BYTE_ARRAY] = TYPE_BINARY, [PHYSICAL_FIXED] = TYPE_FIXED};
    return (Type){.kind = kinds[leaf->physical],
                  .length = leaf->physical == PHYSICAL_FIXED ? leaf->type_length : 0};
}

// What the annotation means, if it suits the physical type. Decimals may be too wide for Iceberg.
static bool annotated_type(const SchemaElement *leaf, Type *out)
{
    const LogicalType *logical = &leaf->logical;
    const Type stored = physical_type(leaf);
    const bool integer = stored.kind == TYPE_INT || stored.kind == TYPE_LONG;
    const bool bytes = stored.kind == TYPE_BINARY || stored.kind == TYPE_FIXED;
    switch (logical->kind) {
    case LOGICAL_NONE:
        *out = stored;
        return true;
    case LOGICAL_NULL:
        *out = type_of(TYPE_UNKNOWN);
        return true;
    case LOGICAL_INTEGER:
        *out = is_unsigned(leaf) && logical->bit_width >= 32 ? type_of(TYPE_LONG) : stored;
        return integer;
    case LOGICAL_DECIMAL:
        *out = (Type){TYPE_DECIMAL, .precision = logical->precision, .scale = logical->scale};
        return (integer || bytes) && logical->precision > 0 && logical->scale >= 0;
    case LOGICAL_DATE:
        *out = type_of(TYPE_DATE);
        return stored.kind == TYPE_INT;
    case LOGICAL_TIME:
        *out = type_of(TYPE_TIME);
        return integer && logical->unit != UNIT_NONE;
    case LOGICAL_TIMESTAMP:
        if (logical->unit == UNIT_NANOS)
            *out = type_of(logical->utc ? TYPE_TIMESTAMPTZ_NS : TYPE_TIMESTAMP_NS);
        else
            *out = type_of(logical->utc ? TYPE_TIMESTAMPTZ : TYPE_TIMESTAMP);
        return stored.kind == TYPE_LONG && logical->unit != UNIT_NONE;
    case LOGICAL_STRING:
    case LOGICAL_ENUM:
    case LOGICAL_JSON:
        *out = type_of(TYPE_STRING);
        return bytes;
    case LOGICAL_BSON:
        *out = stored;
        return bytes;
    case LOGICAL_UUID:
        *out = type_of(TYPE_UUID);
        return stored.length == UUID_SIZE;
    case LOGICAL_FLOAT16:
        *out = type_of(TYPE_FLOAT);
        return stored.length == 2;
    default:
        return false;
    }
}

static Status leaf_type(const SchemaElement *leaf, Type *out, Error *err)
{
    if (annotated_type(leaf, out))
        return OK;
    const LogicalKind kind = leaf->logical.kind;
    if (kind == LOGICAL_INTERVAL)
        return FAIL(err, ERR_UNSUPPORTED, "Iceberg has no type for intervals");
    if (kind == LOGICAL_GEOMETRY || kind == LOGICAL_GEOGRAPHY)
        return FAIL(err, ERR_UNSUPPORTED, "geometry and geography are not supported");
    return FAIL(err, ERR_UNSUPPORTED, "its logical type does not suit its physical type");
}

Status convert_natural_type(const SchemaElement *leaf, Type *out, Error *err)
{
    TRY(leaf_type(leaf, out, err));
    if (out->precision > PRECISION_MAX || out->scale > PRECISION_MAX)
        return FAIL(err, ERR_UNSUPPORTED, "Iceberg has no type for %s", type_name(out).text);
    return OK;
}

// Types of one family hold the same sort of thing.
typedef enum Family {
    FAMILY_OTHER,
    FAMILY_INTEGER,
    FAMILY_REAL,
    FAMILY_TIMESTAMP,
    FAMILY_BYTES,
} Family;

static Family family_of(TypeKind kind)
{
    if (kind == TYPE_INT || kind == TYPE_LONG)
        return FAMILY_INTEGER;
    if (kind == TYPE_FLOAT || kind == TYPE_DOUBLE)
        return FAMILY_REAL;
    if (kind >= TYPE_TIMESTAMP && kind <= TYPE_TIMESTAMPTZ_NS)
        return FAMILY_TIMESTAMP;
    return kind >= TYPE_STRING && kind <= TYPE_BINARY ? FAMILY_BYTES : FAMILY_OTHER;
}

static bool can_convert(const Type *from, const Type *to)
{
    const Family family = family_of(from->kind);
    if (from->kind == TYPE_DATE && (to->kind == TYPE_TIMESTAMP || to->kind == TYPE_TIMESTAMP_NS))
        return true;
    if (family == FAMILY_OTHER)
        return from->kind == to->kind && llabs((long long)from->scale - to->scale) <= PRECISION_MAX;
    if (family != family_of(to->kind))
        return false;
    if (family != FAMILY_BYTES)
        return from->kind != TYPE_DOUBLE || to->kind == TYPE_DOUBLE;
    if (from->kind == TYPE_UUID && to->kind == TYPE_STRING) // Its bytes are not its text.
        return false;
    return type_is_variable(from) || type_is_variable(to) || type_width(from) == type_width(to);
}

static int64_t stored_unit_nanos(const SchemaElement *leaf)
{
    if (leaf->logical.kind == LOGICAL_DATE)
        return DAY_NANOS;
    const TimeUnit unit = leaf->logical.unit;
    return unit == UNIT_MILLIS ? 1000000 : unit == UNIT_MICROS ? 1000 : 1;
}

static void plan_scale(const Type *from, Conversion *out)
{
    const Type *to = out->to;
    out->multiplier = out->divisor = 1;
    if (to->kind == TYPE_DECIMAL) {
        out->multiplier = decimal_limit(MAX(to->scale - from->scale, 0));
        out->divisor = decimal_limit(MAX(from->scale - to->scale, 0));
    } else if (to->kind == TYPE_TIME || family_of(to->kind) == FAMILY_TIMESTAMP) {
        const bool nanos = to->kind == TYPE_TIMESTAMP_NS || to->kind == TYPE_TIMESTAMPTZ_NS;
        const int64_t stored = stored_unit_nanos(out->from), wanted = nanos ? 1 : 1000;
        out->multiplier = MAX(stored / wanted, 1);
        out->divisor = MAX(wanted / stored, 1);
    }
}

static void plan_number(const Type *from, Conversion *out)
{
    const size_t width = type_width(out->to);
    const bool decimal = out->to->kind == TYPE_DECIMAL;
    plan_scale(from, out);
    out->is_unsigned = is_unsigned(out->from);
    out->max = decimal ? decimal_limit(out->to->precision) - 1 : width == 4 ? INT32_MAX : INT64_MAX;
    out->min = decimal ? -out->max : -out->max - 1;
    const bool same = !decimal && !out->is_unsigned && width == physical_width(out->from) &&
                      out->multiplier == out->divisor;
    out->kind = same ? CONVERSION_NONE : CONVERSION_NUMBER;
}

Status conversion_plan(const SchemaElement *from, const Type *to, Conversion *out, Error *err)
{
    Type stored;
    TRY(leaf_type(from, &stored, err));
    if (!can_convert(&stored, to))
        return FAIL(err, ERR_UNSUPPORTED, "%s cannot be read as %s", type_name(&stored).text,
                    type_name(to).text);
    *out = (Conversion){.from = from, .to = to};
    const bool same_width = physical_width(from) == type_width(to);
    const Family family = family_of(to->kind);
    if (family == FAMILY_BYTES) {
        out->checks_utf8 = to->kind == TYPE_STRING && stored.kind != TYPE_STRING;
        out->kind = same_width && !out->checks_utf8 ? CONVERSION_NONE : CONVERSION_BYTES;
    } else if (family == FAMILY_REAL) {
        out->kind = same_width ? CONVERSION_NONE : CONVERSION_REAL;
    } else if (to->kind != TYPE_BOOLEAN) {
        plan_number(&stored, out);
    }
    return OK;
}

// Value `index` of byte arrays, or of fixed-length ones when `width` is not 0.
static Bytes bytes_value(Bytes data, const uint32_t *ends, size_t width, size_t index)
{
    const size_t start = width ? index * width : index ? ends[index - 1] : 0;
    const size_t size = width ? width : ends[index] - start;
    return size ? bytes_at(data.data + start, size) : (Bytes){0};
}

static Status load_big_endian(Bytes data, const uint32_t *ends, size_t width, size_t count,
                              Int128 *out, Error *err)
{
    size_t i = 0;
    // Loading 16 bytes and shifting the next values' out extends the sign too.
    for (; width && width <= 16 && i < count && i * width + 16 <= data.size; i++) {
        const uint8_t *at = data.data + i * width;
        const Uint128 high = __builtin_bswap64(load_le64(at));
        out[i] = (Int128)(high << 64 | __builtin_bswap64(load_le64(at + 8))) >> (16 - width) * 8;
    }
    for (; i < count; i++)
        if (!decimal_from_bytes(bytes_value(data, ends, width, i), &out[i]))
            return FAIL(err, ERR_UNSUPPORTED, "a decimal is empty or beyond 128 bits");
    return OK;
}

static Status load_numbers(const Conversion *conversion, Bytes data, const uint32_t *ends,
                           size_t count, Int128 *out, Error *err)
{
    const bool as_unsigned = conversion->is_unsigned;
    switch (conversion->from->physical) {
    case PHYSICAL_INT32:
        for (size_t i = 0; i < count; i++) {
            const uint32_t bits = load_le32(data.data + i * 4);
            out[i] = as_unsigned ? (int64_t)bits : (int32_t)bits;
        }
        return OK;
    case PHYSICAL_INT64:
        for (size_t i = 0; i < count; i++) {
            const uint64_t bits = load_le64(data.data + i * 8);
            out[i] = as_unsigned ? (Int128)bits : (int64_t)bits;
        }
        return OK;
    case PHYSICAL_INT96: // Nanoseconds into the day, then the Julian day.
        for (size_t i = 0; i < count; i++) {
            const int64_t days = (int64_t)(int32_t)load_le32(data.data + i * 12 + 8) - JULIAN_1970;
            out[i] = (Int128)days * DAY_NANOS + (int64_t)load_le64(data.data + i * 12);
        }
        return OK;
    default:
        return load_big_endian(data, ends, physical_width(conversion->from), count, out, err);
    }
}

static Status scale_numbers(const Conversion *conversion, Int128 *numbers, size_t count, Error *err)
{
    const Int128 multiplier = conversion->multiplier, divisor = conversion->divisor;
    for (size_t i = 0; divisor > 1 && i < count; i++) {
        const Int128 quotient = numbers[i] / divisor;
        if (quotient * divisor != numbers[i])
            return FAIL(err, ERR_UNSUPPORTED, "a value is more precise than %s can hold",
                        type_name(conversion->to).text);
        numbers[i] = quotient;
    }
    const Int128 min = conversion->min / multiplier, max = conversion->max / multiplier;
    for (size_t i = 0; i < count; i++)
        if (numbers[i] < min || numbers[i] > max)
            return FAIL(err, ERR_UNSUPPORTED, "a value is out of the range of %s",
                        type_name(conversion->to).text);
    for (size_t i = 0; multiplier > 1 && i < count; i++)
        numbers[i] *= multiplier;
    return OK;
}

static Status convert_numbers(const Conversion *conversion, Bytes data, const uint32_t *ends,
                              size_t count, Buffer *values, Error *err)
{
    const size_t width = type_width(conversion->to);
    void *out = buffer_extend(values, count * width);
    Int128 wide[SLICE_VALUES];
    Int128 *numbers = width == sizeof(Int128) ? out : wide;
    TRY(load_numbers(conversion, data, ends, count, numbers, err));
    TRY(scale_numbers(conversion, numbers, count, err));
    for (size_t i = 0; width == sizeof(int32_t) && i < count; i++)
        ((int32_t *)out)[i] = (int32_t)numbers[i];
    for (size_t i = 0; width == sizeof(int64_t) && i < count; i++)
        ((int64_t *)out)[i] = (int64_t)numbers[i];
    return OK;
}

// Whether 64-bit numbers all lie from `min` to `max`, which are of opposite signs and under 2^62.
// Only the signs of differences are gathered, which any vector unit can do.
static bool longs_lie_within(const uint8_t *values, size_t count, int64_t min, int64_t max)
{
    uint64_t signs = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t value = load_le64(values + i * sizeof value);
        signs |= (value - (uint64_t)min) | ((uint64_t)max - value);
    }
    return !(signs >> 63);
}

Status conversion_check(const Conversion *conversion, const uint8_t *values, size_t count,
                        Error *err)
{
    if (conversion->from->physical == PHYSICAL_INT64 && conversion->max < INT64_MAX / 2 &&
        longs_lie_within(values, count, (int64_t)conversion->min, (int64_t)conversion->max))
        return OK;
    const size_t width = physical_width(conversion->from);
    for (size_t step; count; count -= step, values += step * width) {
        Int128 numbers[SLICE_VALUES];
        step = MIN(count, SLICE_VALUES);
        TRY(load_numbers(conversion, bytes_at(values, step * width), NULL, step, numbers, err));
        TRY(scale_numbers(conversion, numbers, step, err));
    }
    return OK;
}

static float float_from_half(unsigned half)
{
    const int exponent = (int)(half >> 10 & 0x1f);
    const unsigned fraction = half & 0x3ff;
    float magnitude;
    if (exponent == 0x1f)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent)
        magnitude = ldexpf((float)(fraction | 0x400), exponent - 25);
    else
        magnitude = ldexpf((float)fraction, -24);
    return half & 0x8000 ? -magnitude : magnitude;
}

static void convert_reals(const Conversion *conversion, Bytes data, size_t count, Buffer *values)
{
    const bool from_half = conversion->from->physical == PHYSICAL_FIXED;
    const size_t width = type_width(conversion->to);
    void *out = buffer_extend(values, count * width);
    for (size_t i = 0; i < count; i++) {
        float value;
        if (from_half)
            value = float_from_half(data.data[2 * i] | (unsigned)data.data[2 * i + 1] << 8);
        else
            memcpy(&value, data.data + i * sizeof value, sizeof value);
        if (width == sizeof value)
            ((float *)out)[i] = value;
        else
            ((double *)out)[i] = value;
    }
}

static Status convert_bytes(const Conversion *conversion, Bytes data, const uint32_t *ends,
                            size_t count, Column *column, Error *err)
{
    const size_t from_width = physical_width(conversion->from), width = type_width(conversion->to);
    size_t end = column->values.size;
    for (size_t i = 0; i < count; i++) {
        const Bytes value = bytes_value(data, ends, from_width, i);
        if (conversion->checks_utf8 && !utf8_valid(value))
            return FAIL(err, ERR_UNSUPPORTED, "a value is not UTF-8, so it is not a string");
        if (width && value.size != width)
            return FAIL(err, ERR_UNSUPPORTED, "a value of %zu bytes cannot be read as %s",
                        value.size, type_name(conversion->to).text);
        end += value.size;
        if (!width)
            buffer_append_le32(&column->offsets, (uint32_t)end);
    }
    buffer_append_bytes(&column->values, data);
    return OK;
}

Status conversion_apply(const Conversion *conversion, Bytes data, const uint32_t *ends,
                        size_t count, Column *column, Error *err)
{
    assert(conversion->kind != CONVERSION_NONE && count <= SLICE_VALUES);
    if (conversion->kind == CONVERSION_NUMBER)
        return convert_numbers(conversion, data, ends, count, &column->values, err);
    if (conversion->kind == CONVERSION_BYTES)
        return convert_bytes(conversion, data, ends, count, column, err);
    convert_reals(conversion, data, count, &column->values);
    return OK;
}
