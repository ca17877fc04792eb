#include "base/cursor.h"

Status cursor_byte(Cursor *in, uint8_t *out, Error *err)
{
    Bytes next;
    TRY(cursor_take(in, 1, &next, err));
    *out = next.data[0];
    return OK;
}

Status cursor_le32(Cursor *in, uint32_t *out, Error *err)
{
    Bytes next;
    TRY(cursor_take(in, sizeof *out, &next, err));
    *out = load_le32(next.data);
    return OK;
}

Status cursor_le64(Cursor *in, uint64_t *out, Error *err)
{
    Bytes next;
    TRY(cursor_take(in, sizeof *out, &next, err));
    *out = load_le64(next.data);
    return OK;
}

Status cursor_varint(Cursor *in, uint64_t *out, Error *err)
{
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
        uint8_t byte;
        TRY(cursor_byte(in, &byte, err));
        if (shift == 63 && byte > 1) // The tenth byte holds one bit and must be the last.
            return FAIL(err, ERR_CORRUPT, "a number overflows 64 bits at %zu", in->offset - 1);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    *out = value;
    return OK;
}

Status cursor_zigzag(Cursor *in, int64_t *out, Error *err)
{
    uint64_t zigzag;
    TRY(cursor_varint(in, &zigzag, err));
    *out = (int64_t)(zigzag >> 1) ^ -(int64_t)(zigzag & 1);
    return OK;
}
