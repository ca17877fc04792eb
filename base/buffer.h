// Growable bytes on the heap. Zero-initialised, it is empty; buffer_free() returns it to that.
#pragma once
#include "base/arena.h"

typedef struct Buffer {
    uint8_t *data;
    size_t size, capacity;
} Buffer;

void buffer_free(Buffer *buffer);
void buffer_tie(Buffer *buffer, Arena *arena); // Frees it with the arena, which it must outlast.
void buffer_grow(Buffer *buffer, size_t extra);

// Makes room for `extra` more bytes and returns where they go, without changing `size`.
static inline uint8_t *buffer_reserve(Buffer *buffer, size_t extra)
{
    if (extra >= buffer->capacity - buffer->size)
        buffer_grow(buffer, extra);
    return buffer->data + buffer->size;
}

// Adds `size` bytes for the caller to fill.
static inline uint8_t *buffer_extend(Buffer *buffer, size_t size)
{
    uint8_t *at = buffer_reserve(buffer, size);
    buffer->size += size;
    return at;
}

static inline void buffer_append(Buffer *buffer, const void *data, size_t size)
{
    if (size)
        memcpy(buffer_extend(buffer, size), data, size);
}

static inline void buffer_append_bytes(Buffer *buffer, Bytes bytes)
{
    buffer_append(buffer, bytes.data, bytes.size);
}

static inline void buffer_append_text(Buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

static inline void buffer_append_byte(Buffer *buffer, uint8_t byte)
{
    *buffer_extend(buffer, 1) = byte;
}

static inline void buffer_append_le32(Buffer *buffer, uint32_t value)
{
    buffer_append(buffer, &value, sizeof value);
}

static inline void buffer_append_le64(Buffer *buffer, uint64_t value)
{
    buffer_append(buffer, &value, sizeof value);
}

static inline Bytes buffer_bytes(const Buffer *buffer)
{
    return bytes_at(buffer->data, buffer->size);
}

void buffer_append_varint(Buffer *buffer, uint64_t value); // LEB128.
void buffer_append_zigzag(Buffer *buffer, int64_t value);
PRINTF_LIKE(2, 3) void buffer_printf(Buffer *buffer, const char *format, ...);

// The contents as a C string, valid until the buffer next changes.
const char *buffer_string(Buffer *buffer);
// Hands the memory to `arena` without copying it, and leaves the buffer empty. A NUL follows it.
Bytes buffer_move(Buffer *buffer, Arena *arena);
