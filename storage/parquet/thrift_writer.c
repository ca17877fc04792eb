#include "storage/parquet/thrift_writer.h"

#define SHORT_DELTA_MAX 15
#define LONG_LIST 15

static void put_field(ThriftWriter *writer, int id, ThriftType type)
{
    const int delta = id - writer->last_id;
    if (delta > 0 && delta <= SHORT_DELTA_MAX) {
        buffer_append_byte(writer->out, (uint8_t)(delta << 4 | (int)type));
    } else {
        buffer_append_byte(writer->out, (uint8_t)type);
        buffer_append_zigzag(writer->out, id);
    }
    writer->last_id = id;
}

void thrift_end(ThriftWriter *writer)
{
    buffer_append_byte(writer->out, THRIFT_STOP);
}

void thrift_put_bool(ThriftWriter *writer, int id, bool value)
{
    put_field(writer, id, value ? THRIFT_TRUE : THRIFT_FALSE);
}

void thrift_put_i32(ThriftWriter *writer, int id, int32_t value)
{
    put_field(writer, id, THRIFT_I32);
    buffer_append_zigzag(writer->out, value);
}

void thrift_put_i64(ThriftWriter *writer, int id, int64_t value)
{
    put_field(writer, id, THRIFT_I64);
    buffer_append_zigzag(writer->out, value);
}

void thrift_put_binary(ThriftWriter *writer, int id, Bytes value)
{
    put_field(writer, id, THRIFT_BINARY);
    thrift_append_binary(writer->out, value);
}

ThriftWriter thrift_put_struct(ThriftWriter *writer, int id)
{
    put_field(writer, id, THRIFT_STRUCT);
    return thrift_begin(writer->out);
}

void thrift_put_empty_struct(ThriftWriter *writer, int id)
{
    ThriftWriter empty = thrift_put_struct(writer, id);
    thrift_end(&empty);
}

void thrift_put_choice(ThriftWriter *writer, int id, int member)
{
    ThriftWriter choice = thrift_put_struct(writer, id);
    thrift_put_empty_struct(&choice, member);
    thrift_end(&choice);
}

void thrift_put_list(ThriftWriter *writer, int id, ThriftType item_type, size_t count)
{
    put_field(writer, id, THRIFT_LIST);
    buffer_append_byte(writer->out, (uint8_t)(MIN(count, LONG_LIST) << 4 | item_type));
    if (count >= LONG_LIST)
        buffer_append_varint(writer->out, count);
}

void thrift_append_bool(Buffer *out, bool value)
{
    buffer_append_byte(out, value ? THRIFT_TRUE : THRIFT_FALSE);
}

void thrift_append_binary(Buffer *out, Bytes value)
{
    buffer_append_varint(out, value.size);
    buffer_append_bytes(out, value);
}
