// Appends Thrift's compact protocol to a buffer. A struct's bytes do not depend on where they
// stand, so a finished one can be spliced into another.
#pragma once
#include "base/buffer.h"
#include "storage/parquet/format.h"

// One open struct. End an inner struct or list before adding to the one around it.
typedef struct ThriftWriter {
    Buffer *out;
    int last_id;
} ThriftWriter;

// Opens a struct that stands alone or in a list.
static inline ThriftWriter thrift_begin(Buffer *out)
{
    return (ThriftWriter){.out = out};
}

void thrift_end(ThriftWriter *writer);

void thrift_put_bool(ThriftWriter *writer, int id, bool value);
void thrift_put_i32(ThriftWriter *writer, int id, int32_t value);
void thrift_put_i64(ThriftWriter *writer, int id, int64_t value);
void thrift_put_binary(ThriftWriter *writer, int id, Bytes value);
ThriftWriter thrift_put_struct(ThriftWriter *writer, int id);
void thrift_put_empty_struct(ThriftWriter *writer, int id);
// A union whose chosen member is an empty struct.
void thrift_put_choice(ThriftWriter *writer, int id, int member);

// The caller then appends the items: integers with buffer_append_zigzag(), structs with
// thrift_begin(), and the rest with the two functions below.
void thrift_put_list(ThriftWriter *writer, int id, ThriftType item_type, size_t count);
void thrift_append_bool(Buffer *out, bool value);
void thrift_append_binary(Buffer *out, Bytes value);
