#include "storage/parquet/thrift_reader.h"

#define VARINT_SIZE_MAX 10
#define LONG_LIST 15 // In a list's header: the count follows as a varint.

ThriftReader thrift_over(Bytes bytes, Error *err)
{
    return (ThriftReader){.in = cursor_over(bytes), .err = err};
}

static Bytes take(ThriftReader *reader, size_t size)
{
    Bytes bytes = {0};
    if (reader->status == OK) {
        reader->status = cursor_take(&reader->in, size, &bytes, reader->err);
        reader->ran_out = reader->status != OK;
    }
    return bytes;
}

static uint8_t read_byte(ThriftReader *reader)
{
    const Bytes byte = take(reader, 1);
    return byte.size ? byte.data[0] : 0;
}

static uint64_t read_varint(ThriftReader *reader)
{
    if (reader->status != OK)
        return 0;
    const bool near_end = cursor_left(&reader->in) < VARINT_SIZE_MAX;
    uint64_t value = 0;
    reader->status = cursor_varint(&reader->in, &value, reader->err);
    reader->ran_out = reader->status != OK && near_end;
    return reader->status == OK ? value : 0;
}

int32_t thrift_read_i8(ThriftReader *reader)
{
    const int32_t byte = read_byte(reader);
    return byte < 128 ? byte : byte - 256;
}

int64_t thrift_read_i64(ThriftReader *reader)
{
    const uint64_t zigzag = read_varint(reader);
    return (int64_t)(zigzag >> 1) ^ -(int64_t)(zigzag & 1);
}

int32_t thrift_read_i32(ThriftReader *reader)
{
    const int64_t value = thrift_read_i64(reader);
    if (value >= INT32_MIN && value <= INT32_MAX)
        return (int32_t)value;
    THRIFT_FAIL(reader, ERR_CORRUPT, "a number overflows 32 bits at %zu", reader->in.offset);
    return 0;
}

Bytes thrift_read_binary(ThriftReader *reader)
{
    return take(reader, read_varint(reader));
}

static size_t check_count(ThriftReader *reader, uint64_t count, size_t item_size_min)
{
    if (reader->status == OK && count > cursor_left(&reader->in) / item_size_min) {
        THRIFT_FAIL(reader, ERR_CORRUPT, "input too short for %zu items at %zu", (size_t)count,
                    reader->in.offset);
        reader->ran_out = true;
    }
    return reader->status == OK ? count : 0;
}

static size_t read_list_header(ThriftReader *reader, size_t item_size_min, ThriftType *item_type)
{
    const uint8_t header = read_byte(reader);
    *item_type = (ThriftType)(header & 0xf);
    const uint64_t count = header >> 4;
    return check_count(reader, count == LONG_LIST ? read_varint(reader) : count, item_size_min);
}

size_t thrift_read_list(ThriftReader *reader, ThriftType item_type, size_t item_size_min)
{
    ThriftType found;
    const size_t count = read_list_header(reader, item_size_min, &found);
    // All three integer types have one form, and some writers label their enums as i16.
    if (!count || found == item_type || (item_type == THRIFT_I32 && found == THRIFT_I16))
        return count;
    THRIFT_FAIL(reader, ERR_CORRUPT, "a list has items of the wrong type at %zu",
                reader->in.offset);
    return 0;
}

// Returns the field's type, and moves *id on from that of the field before.
static ThriftType read_field_header(ThriftReader *reader, int *id)
{
    const uint8_t header = read_byte(reader);
    const ThriftType type = (ThriftType)(header & 0xf);
    if (type != THRIFT_STOP)
        *id = (int16_t)(header >> 4 ? *id + (header >> 4) : thrift_read_i32(reader));
    return reader->status == OK ? type : THRIFT_STOP;
}

static void skip_value(ThriftReader *reader, ThriftType type, int depth);

// Unlike a boolean field, a boolean item takes a byte.
static void skip_item(ThriftReader *reader, ThriftType type, int depth)
{
    skip_value(reader, type == THRIFT_TRUE || type == THRIFT_FALSE ? THRIFT_I8 : type, depth);
}

static void skip_list(ThriftReader *reader, int depth)
{
    ThriftType type;
    for (size_t left = read_list_header(reader, 1, &type); left && reader->status == OK; left--)
        skip_item(reader, type, depth);
}

static void skip_map(ThriftReader *reader, int depth)
{
    size_t left = check_count(reader, read_varint(reader), 2);
    const uint8_t types = left ? read_byte(reader) : 0;
    for (; left && reader->status == OK; left--) {
        skip_item(reader, (ThriftType)(types >> 4), depth);
        skip_item(reader, (ThriftType)(types & 0xf), depth);
    }
}

static void skip_struct(ThriftReader *reader, int depth)
{
    int id = 0;
    for (ThriftType type; (type = read_field_header(reader, &id)) != THRIFT_STOP;)
        skip_value(reader, type, depth);
}

static void skip_value(ThriftReader *reader, ThriftType type, int depth)
{
    if (depth > THRIFT_DEPTH_MAX) {
        THRIFT_FAIL(reader, ERR_CORRUPT, "values nest more than %d deep", THRIFT_DEPTH_MAX);
        return;
    }
    switch (type) {
    case THRIFT_TRUE:
    case THRIFT_FALSE:
        break;
    case THRIFT_I8:
        take(reader, 1);
        break;
    case THRIFT_I16:
    case THRIFT_I32:
    case THRIFT_I64:
        read_varint(reader);
        break;
    case THRIFT_DOUBLE:
        take(reader, 8);
        break;
    case THRIFT_UUID:
        take(reader, 16);
        break;
    case THRIFT_BINARY:
        thrift_read_binary(reader);
        break;
    case THRIFT_LIST:
    case THRIFT_SET:
        skip_list(reader, depth + 1);
        break;
    case THRIFT_MAP:
        skip_map(reader, depth + 1);
        break;
    case THRIFT_STRUCT:
        skip_struct(reader, depth + 1);
        break;
    default:
        THRIFT_FAIL(reader, ERR_CORRUPT, "unknown Thrift type %d at %zu", (int)type,
                    reader->in.offset);
    }
}

void thrift_skip(ThriftReader *reader, ThriftType type)
{
    skip_value(reader, type, 0);
}

bool thrift_next(ThriftReader *reader, ThriftField *field)
{
    const ThriftShape *shape = field->shape;
    for (ThriftType type; (type = read_field_header(reader, &field->id)) != THRIFT_STOP;) {
        field->truth = type == THRIFT_TRUE;
        if (field->id > 0 && field->id <= THRIFT_FIELD_MAX &&
            shape->types[field->id] == (type == THRIFT_FALSE ? THRIFT_BOOL : type)) {
            field->seen |= THRIFT_ID(field->id);
            return true;
        }
        thrift_skip(reader, type);
    }
    const uint32_t missing = shape->required & ~field->seen;
    if (missing)
        THRIFT_FAIL(reader, ERR_CORRUPT, "%s lacks its field %d", shape->name,
                    __builtin_ctz(missing));
    return false;
}

int thrift_read_choice(ThriftReader *reader, const ThriftShape *shape)
{
    int choice = 0;
    for (ThriftField field = {.shape = shape}; thrift_next(reader, &field);) {
        choice = field.id;
        thrift_skip(reader, THRIFT_STRUCT);
    }
    return choice;
}
