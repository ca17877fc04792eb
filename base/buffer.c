#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void buffer_free(Buffer *buffer)
{
    free(buffer->data);
    *buffer = (Buffer){0};
}

static void free_deferred(void *buffer)
{
    buffer_free(buffer);
}

void buffer_tie(Buffer *buffer, Arena *arena)
{
    arena_defer(arena, free_deferred, buffer);
}

void buffer_grow(Buffer *buffer, size_t extra)
{
    // One spare byte, so that the contents can always be followed by a NUL.
    const size_t needed = extra < SIZE_MAX - buffer->size ? buffer->size + extra + 1 : SIZE_MAX;
    buffer->capacity = MAX(needed, MAX(buffer->capacity + buffer->capacity / 2, 64));
    buffer->data = heap_resize(buffer->data, buffer->capacity);
}

void buffer_append_varint(Buffer *buffer, uint64_t value)
{
    uint8_t *at = buffer_reserve(buffer, 10);
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        at[size++] = (uint8_t)(value | 0x80);
    at[size++] = (uint8_t)value;
    buffer->size += size;
}

void buffer_append_zigzag(Buffer *buffer, int64_t value)
{
    buffer_append_varint(buffer, ((uint64_t)value << 1) ^ (uint64_t)(value >> 63));
}

void buffer_printf(Buffer *buffer, const char *format, ...)
{
    for (size_t room = 128;;) {
        va_list values;
        va_start(values, format);
        const int length = vsnprintf((char *)buffer_reserve(buffer, room), room, format, values);
        va_end(values);
        if (length < 0)
            abort();
        if ((size_t)length < room) {
            buffer->size += (size_t)length;
            return;
        }
        room = (size_t)length + 1;
    }
}

const char *buffer_string(Buffer *buffer)
{
    *buffer_reserve(buffer, 0) = 0;
    return (const char *)buffer->data;
}

Bytes buffer_move(Buffer *buffer, Arena *arena)
{
    uint8_t *data = heap_resize(buffer->data, buffer->size + 1);
    const Bytes bytes = bytes_at(data, buffer->size);
    data[bytes.size] = 0;
    *buffer = (Buffer){0};
    arena_defer(arena, free, data);
    arena_charge(arena, bytes.size);
    return bytes;
}
