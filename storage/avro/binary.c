#include "storage/avro/binary.h"

#include <inttypes.h>

#define EMPTY_ITEMS_MAX 65536

Status avro_read_bytes(Cursor *in, Bytes *out, Error *err)
{
    int64_t size;
    TRY(avro_read_long(in, &size, err));
    if (size < 0)
        return FAIL(err, ERR_CORRUPT, "negative length at %zu", in->offset);
    return cursor_take(in, (size_t)size, out, err);
}

static Status read_choice(Cursor *in, const char *what, size_t count, size_t *out, Error *err)
{
    int64_t index;
    TRY(avro_read_long(in, &index, err));
    if ((uint64_t)index >= count)
        return FAIL(err, ERR_CORRUPT, "no %s %" PRId64 " among %zu", what, index, count);
    *out = (size_t)index;
    return OK;
}

Status avro_read_branch(Cursor *in, const AvroType *type, const AvroType **out, Error *err)
{
    if (type->kind == AVRO_UNION) {
        size_t index;
        TRY(read_choice(in, "union branch", type->branches.count, &index, err));
        type = type->branches.items[index];
    }
    *out = type;
    return OK;
}

static Status read_boolean(Cursor *in, int64_t *out, Error *err)
{
    uint8_t byte;
    TRY(cursor_byte(in, &byte, err));
    *out = byte;
    return byte <= 1 ? OK : FAIL(err, ERR_CORRUPT, "a boolean is %d", byte);
}

static Status read_real(Cursor *in, AvroKind kind, double *out, Error *err)
{
    Bytes bytes;
    TRY(cursor_take(in, kind == AVRO_FLOAT ? sizeof(float) : sizeof(double), &bytes, err));
    if (kind == AVRO_FLOAT) {
        float narrow;
        memcpy(&narrow, bytes.data, sizeof narrow);
        *out = narrow;
    } else {
        memcpy(out, bytes.data, sizeof *out);
    }
    return OK;
}

static Status read_symbol(Cursor *in, const AvroType *type, Bytes *out, Error *err)
{
    size_t index;
    TRY(read_choice(in, "enum symbol", type->symbols.count, &index, err));
    *out = bytes_of(type->symbols.items[index]);
    return OK;
}

Status avro_read_value(Cursor *in, const AvroType *type, Value *out, Error *err)
{
    TRY(avro_read_branch(in, type, &type, err));
    switch (type->kind) {
    case AVRO_NULL:
        out->kind = VALUE_NULL;
        return OK;
    case AVRO_BOOLEAN:
        out->kind = VALUE_INTEGER;
        return read_boolean(in, &out->integer, err);
    case AVRO_INT:
    case AVRO_LONG:
        out->kind = VALUE_INTEGER;
        TRY(avro_read_long(in, &out->integer, err));
        if (type->kind == AVRO_INT && out->integer != (int32_t)out->integer)
            return FAIL(err, ERR_CORRUPT, "an int is %" PRId64, out->integer);
        return OK;
    case AVRO_FLOAT:
    case AVRO_DOUBLE:
        out->kind = VALUE_REAL;
        return read_real(in, type->kind, &out->real, err);
    case AVRO_BYTES:
    case AVRO_STRING:
        out->kind = VALUE_BYTES;
        return avro_read_bytes(in, &out->bytes, err);
    case AVRO_FIXED:
        out->kind = VALUE_BYTES;
        return cursor_take(in, type->size, &out->bytes, err);
    case AVRO_ENUM:
        out->kind = VALUE_BYTES;
        return read_symbol(in, type, &out->bytes, err);
    default:
        return FAIL(err, ERR_CORRUPT, "expected a single value, not Avro's %s",
                    avro_kind_name(type->kind));
    }
}

static Status start_block(Cursor *in, AvroItems *items, Error *err)
{
    int64_t count, size;
    TRY(avro_read_long(in, &count, err));
    if (count < 0) // The block's size in bytes follows.
        TRY(avro_read_long(in, &size, err));
    const int64_t most = (int64_t)in->size + EMPTY_ITEMS_MAX - items->total;
    if (count > most || count < -most)
        return FAIL(err, ERR_CORRUPT, "too many items are claimed at %zu", in->offset);
    items->left = count < 0 ? -count : count;
    items->total += items->left;
    return OK;
}

Status avro_next_item(Cursor *in, AvroItems *items, bool *out_more, Error *err)
{
    if (!items->left)
        TRY(start_block(in, items, err));
    *out_more = items->left > 0;
    items->left -= *out_more;
    return OK;
}

static Status skip_value(Cursor *in, const AvroType *type, int depth, Error *err);

static Status skip_items(Cursor *in, const AvroType *type, int depth, Error *err)
{
    for (AvroItems items = {0};;) {
        bool more;
        Bytes key;
        TRY(avro_next_item(in, &items, &more, err));
        if (!more)
            return OK;
        if (type->kind == AVRO_MAP)
            TRY(avro_read_bytes(in, &key, err));
        else if (type->item->is_empty)
            items.left = 0;
        TRY(skip_value(in, type->item, depth, err));
    }
}

// Every value that is visited takes input, so the work is bounded whatever the schema says.
static Status skip_value(Cursor *in, const AvroType *type, int depth, Error *err)
{
    TRY(avro_read_branch(in, type, &type, err));
    if (type->is_empty)
        return OK;
    if (depth == AVRO_DEPTH_MAX)
        return FAIL(err, ERR_CORRUPT, "values nest more than %d deep", AVRO_DEPTH_MAX);
    if (type->kind == AVRO_ARRAY || type->kind == AVRO_MAP)
        return skip_items(in, type, depth + 1, err);
    if (type->kind != AVRO_RECORD) {
        Value ignored;
        return avro_read_value(in, type, &ignored, err);
    }
    for (size_t i = 0; i < type->fields.count; i++)
        TRY(skip_value(in, type->fields.items[i].type, depth + 1, err));
    return OK;
}

Status avro_skip(Cursor *in, const AvroType *type, Error *err)
{
    return skip_value(in, type, 0, err);
}

void avro_append_bytes(Buffer *out, Bytes bytes)
{
    buffer_append_zigzag(out, (int64_t)bytes.size);
    buffer_append_bytes(out, bytes);
}
