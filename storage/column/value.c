#include "storage/column/value.h"

#include "storage/column/calendar.h"

#include <assert.h>
#include <math.h>

ValueKind value_kind_of(const Type *type)
{
    if (type->kind == TYPE_UNKNOWN || type_is_nested(type))
        return VALUE_NULL;
    if (type->kind == TYPE_FLOAT || type->kind == TYPE_DOUBLE)
        return VALUE_REAL;
    if (type->kind == TYPE_DECIMAL)
        return VALUE_DECIMAL;
    return type->kind >= TYPE_STRING ? VALUE_BYTES : VALUE_INTEGER;
}

Value value_copy(Value value, Arena *arena)
{
    return value.kind == VALUE_BYTES ? value_bytes(arena_copy(arena, value.bytes)) : value;
}

int64_t real_rank(double real)
{
    if (isnan(real))
        return INT64_MAX;
    int64_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits < 0 ? bits ^ INT64_MAX : bits;
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

int value_compare(Value a, Value b)
{
    if (a.kind != b.kind)
        return ORDER(a.kind, b.kind);
    switch (a.kind) {
    case VALUE_INTEGER:
        return ORDER(a.integer, b.integer);
    case VALUE_REAL:
        return ORDER(real_rank(a.real), real_rank(b.real));
    case VALUE_DECIMAL:
        return ORDER(a.decimal, b.decimal);
    case VALUE_BYTES:
        return bytes_compare(a.bytes, b.bytes);
    default:
        return 0;
    }
}

void value_append_key(Buffer *out, Value value)
{
    buffer_append_byte(out, (uint8_t)value.kind);
    switch (value.kind) {
    case VALUE_INTEGER:
        buffer_append_le64(out, (uint64_t)value.integer);
        break;
    case VALUE_REAL:
        buffer_append_le64(out, (uint64_t)real_rank(value.real));
        break;
    case VALUE_DECIMAL:
        buffer_append(out, &value.decimal, sizeof value.decimal);
        break;
    case VALUE_BYTES:
        buffer_append_varint(out, value.bytes.size);
        buffer_append_bytes(out, value.bytes);
        break;
    case VALUE_NULL:
        break;
    }
}

void value_append_binary(Buffer *out, const Type *type, Value value)
{
    assert(value.kind != VALUE_NULL);
    if (value.kind == VALUE_BYTES) {
        buffer_append_bytes(out, value.bytes);
    } else if (value.kind == VALUE_DECIMAL) {
        const size_t size = decimal_min_size(value.decimal);
        decimal_to_bytes(value.decimal, buffer_extend(out, size), size);
    } else if (type->kind == TYPE_FLOAT) {
        const float narrow = (float)value.real;
        buffer_append(out, &narrow, sizeof narrow);
    } else {
        buffer_append(out, &value.integer, type_width(type)); // The low bytes come first.
    }
}

static bool integer_from_binary(const Type *type, Bytes bytes, int64_t *out)
{
    if (type->kind == TYPE_BOOLEAN) {
        *out = bytes.size == 1 && bytes.data[0];
        return bytes.size == 1;
    }
    if (bytes.size == 8) {
        *out = (int64_t)load_le64(bytes.data);
        return type_width(type) == 8 || *out == (int32_t)*out;
    }
    if (bytes.size != 4)
        return false;
    const int64_t narrow = (int32_t)load_le32(bytes.data);
    const int64_t units = type->kind == TYPE_TIMESTAMP      ? DAY_MICROS // It was a date.
                          : type->kind == TYPE_TIMESTAMP_NS ? DAY_MICROS * 1000
                                                            : 1;
    return !__builtin_mul_overflow(narrow, units, out);
}

static bool real_from_binary(Bytes bytes, double *out)
{
    float narrow;
    if (bytes.size == sizeof narrow) {
        memcpy(&narrow, bytes.data, sizeof narrow);
        *out = narrow;
    } else if (bytes.size == sizeof *out) {
        memcpy(out, bytes.data, sizeof *out);
    }
    return bytes.size == sizeof narrow || bytes.size == sizeof *out;
}

Status value_from_binary(const Type *type, Bytes bytes, Value *out, Error *err)
{
    *out = (Value){.kind = value_kind_of(type)};
    if (out->kind == VALUE_BYTES)
        out->bytes = bytes;
    if ((out->kind == VALUE_INTEGER && !integer_from_binary(type, bytes, &out->integer)) ||
        (out->kind == VALUE_REAL && !real_from_binary(bytes, &out->real)) ||
        (out->kind == VALUE_DECIMAL && !decimal_from_bytes(bytes, &out->decimal)))
        return FAIL(err, ERR_CORRUPT, "%zu bytes are no value of type %s", bytes.size,
                    type_name(type).text);
    return OK;
}

bool decimal_from_bytes(Bytes bytes, Int128 *out)
{
    if (!bytes.size)
        return false;
    Int128 value = bytes.data[0] < 0x80 ? 0 : -1;
    for (size_t i = 0; i < bytes.size; i++) {
        const Int128 shifted = (Int128)((Uint128)value << 8 | bytes.data[i]);
        if (shifted >> 8 != value)
            return false;
        value = shifted;
    }
    *out = value;
    return true;
}

void decimal_to_bytes(Int128 unscaled, uint8_t *out, size_t size)
{
    for (size_t i = size; i-- > 0; unscaled >>= 8)
        out[i] = (uint8_t)unscaled;
}

size_t decimal_min_size(Int128 unscaled)
{
    size_t size = 1;
    for (; unscaled < INT8_MIN || unscaled > INT8_MAX; unscaled >>= 8)
        size++;
    return size;
}

Int128 decimal_limit(int32_t precision)
{
    Int128 limit = 1;
    while (precision-- > 0)
        limit *= 10;
    return limit;
}
