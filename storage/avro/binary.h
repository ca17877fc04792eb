// Avro's binary encoding of single values. Reading follows the writer's schema, borrows bytes from
// the input, and fails with ERR_CORRUPT. Safe from any thread.
#pragma once
#include "base/cursor.h"
#include "storage/avro/schema.h"
#include "storage/column/value.h"

// An int or a long. Most take one byte, which is worth deciding in line.
MUST_USE static inline Status avro_read_long(Cursor *in, int64_t *out, Error *err)
{
    if (!cursor_left(in) || in->data[in->offset] >= 0x80)
        return cursor_zigzag(in, out, err);
    Bytes byte;
    TRY(cursor_take(in, 1, &byte, err));
    *out = (byte.data[0] >> 1) ^ -(byte.data[0] & 1);
    return OK;
}

MUST_USE Status avro_read_bytes(Cursor *in, Bytes *out, Error *err); // Or a string.

// The type of the value that comes next: for a union, the branch that the input chooses.
MUST_USE Status avro_read_branch(Cursor *in, const AvroType *type, const AvroType **out,
                                 Error *err);

// A value that is no record, array or map; an enum gives its symbol. Logical types are left to
// the caller.
MUST_USE Status avro_read_value(Cursor *in, const AvroType *type, Value *out, Error *err);

MUST_USE Status avro_skip(Cursor *in, const AvroType *type, Error *err);

// A place in an array or a map. Zero-initialised, it is at the start.
typedef struct AvroItems {
    int64_t left;  // In the current block.
    int64_t total; // In the blocks so far.
} AvroItems;

// Moves to the next item, which the caller then reads: in a map, a string and then the value.
// Items of an empty type take no input, and more than about 65,536 of those are refused.
MUST_USE Status avro_next_item(Cursor *in, AvroItems *items, bool *out_more, Error *err);

// Ints, longs, branches and counts are written with buffer_append_zigzag().
void avro_append_bytes(Buffer *out, Bytes bytes); // Or a string.
