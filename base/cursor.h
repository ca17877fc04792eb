// Bounds-checked reading of borrowed bytes. Short or ill-formed input is ERR_CORRUPT.
#pragma once
#include "base/bytes.h"
#include "base/status.h"

typedef struct Cursor {
    const uint8_t *data;
    size_t size, offset;
} Cursor;

static inline Cursor cursor_over(Bytes bytes)
{
    return (Cursor){.data = bytes.data ? bytes.data : (const uint8_t *)"", .size = bytes.size};
}

static inline size_t cursor_left(const Cursor *in)
{
    return in->size - in->offset;
}

// Only this function moves a cursor, so only it has to check bounds.
MUST_USE static inline Status cursor_take(Cursor *in, size_t size, Bytes *out, Error *err)
{
    if (size > cursor_left(in))
        return FAIL(err, ERR_CORRUPT, "input too short for %zu bytes at %zu", size, in->offset);
    *out = bytes_at(in->data + in->offset, size);
    in->offset += size;
    return OK;
}

MUST_USE Status cursor_byte(Cursor *in, uint8_t *out, Error *err);
MUST_USE Status cursor_le32(Cursor *in, uint32_t *out, Error *err);
MUST_USE Status cursor_le64(Cursor *in, uint64_t *out, Error *err);
MUST_USE Status cursor_varint(Cursor *in, uint64_t *out, Error *err); // LEB128.
MUST_USE Status cursor_zigzag(Cursor *in, int64_t *out, Error *err);
