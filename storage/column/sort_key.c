#include "storage/column/sort_key.h"

static void append_signed(Buffer *out, int64_t number)
{
    buffer_append_le64(out, __builtin_bswap64((uint64_t)number ^ (UINT64_C(1) << 63)));
}

// A zero byte becomes 00 FF, so that 00 00 can end the value and sort before all that continue it.
static void append_escaped(Buffer *out, Bytes bytes)
{
    while (bytes.size) {
        const uint8_t *zero = memchr(bytes.data, 0, bytes.size);
        const size_t size = zero ? (size_t)(zero - bytes.data) + 1 : bytes.size;
        buffer_append(out, bytes.data, size);
        if (zero)
            buffer_append_byte(out, UINT8_MAX);
        bytes = bytes_at(bytes.data + size, bytes.size - size);
    }
    buffer_append(out, "\0", 2);
}

void sort_key_append_present(Buffer *out, Value value)
{
    if (value.kind == VALUE_INTEGER) {
        append_signed(out, value.integer);
    } else if (value.kind == VALUE_REAL) {
        append_signed(out, real_rank(value.real));
    } else if (value.kind == VALUE_DECIMAL) {
        append_signed(out, (int64_t)(value.decimal >> 64));
        buffer_append_le64(out, __builtin_bswap64((uint64_t)value.decimal));
    } else if (value.kind == VALUE_BYTES) {
        append_escaped(out, value.bytes);
    }
}

void sort_key_append(Buffer *out, Value value, bool descending, bool nulls_first)
{
    buffer_append_byte(out, value.kind != VALUE_NULL ? 1 : nulls_first ? 0 : 2);
    const size_t start = out->size;
    sort_key_append_present(out, value);
    for (size_t i = start; descending && i < out->size; i++)
        out->data[i] = (uint8_t)~out->data[i];
}
