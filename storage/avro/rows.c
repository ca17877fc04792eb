#include "storage/avro/rows.h"

#include "base/text.h"
#include "storage/avro/container.h"
#include "storage/avro/plan.h"

#include <inttypes.h>

#define HEADER_BYTES_FIRST ((size_t)16 << 10)
#define HEADER_BYTES_MAX ((size_t)16 << 20)
#define HEADER_BUDGET ((size_t)256 << 20) // With the parsed schema.
#define WINDOW_BYTES ((size_t)1 << 20)
#define BLOCK_START_BYTES 20 // Two longs.
#define ROW_BYTES_MAX ((size_t)512 << 20)

struct AvroRows {
    AvroFile file;
    StoreReader *source;
    Arena header;
    AvroReader *reader;
    const AvroNode *root;
    Buffer window; // Bytes of the file,
    int64_t window_start;
    int64_t first_block, next_block; // and places in it.
    int64_t row, block_end_row;
    size_t spent, spent_max; // Bytes that the current read has appended, and may.
};

// Values.

static Status convert(const AvroNode *node, Value *value, uint8_t uuid[16], Error *err)
{
    const Type *to = &node->field->type;
    const size_t width = type_width(to);
    bool fits = true;
    if (node->conversion == AVRO_SCALED) {
        fits = !__builtin_mul_overflow(value->integer, node->multiplier, &value->integer) &&
               (width == sizeof(int64_t) || value->integer == (int32_t)value->integer);
    } else if (node->conversion == AVRO_DECIMAL) {
        const Int128 limit = decimal_limit(to->precision);
        Int128 unscaled = 0;
        fits = decimal_from_bytes(value->bytes, &unscaled) && unscaled < limit && unscaled > -limit;
        *value = value_decimal(unscaled);
    } else if (node->conversion == AVRO_UUID_TEXT) {
        fits = uuid_decode(value->bytes, uuid);
        value->bytes = bytes_at(uuid, width);
    } else if (node->conversion == AVRO_CHECKED_BYTES) {
        fits = to->kind == TYPE_STRING ? utf8_valid(value->bytes) : value->bytes.size == width;
    }
    return fits ? OK
                : FAIL(err, ERR_UNSUPPORTED, "column %s: a value cannot be read as %s", node->path,
                       type_name(to).text);
}

static Status spend(AvroRows *rows, size_t size, Error *err)
{
    rows->spent += size + sizeof(uint32_t);
    if (rows->spent > rows->spent_max)
        return FAIL(err, ERR_TOO_LARGE, "a row passes %zu MB", rows->spent_max >> 20);
    return OK;
}

static Status fill(AvroRows *rows, const AvroNode *node, Column *out, Error *err)
{
    if (node->field->required && column_is_null(node->filler, 0))
        return FAIL(err, ERR_UNSUPPORTED, "column %s: it is required, but the file has %s",
                    node->path, node->written ? "a null" : "no value for it");
    TRY(spend(rows, node->filler_size, err));
    column_append_range(out, node->filler, 0, 1);
    return OK;
}

static Status read_node(AvroRows *rows, const AvroNode *node, Column *out, Error *err);

static Status read_record(AvroRows *rows, const AvroNode *node, const AvroType *record, Column *out,
                          Error *err)
{
    for (size_t i = 0; i < record->fields.count; i++) {
        const AvroNode *child = node->targets[i];
        TRY(child ? read_node(rows, child, &out->children[child - node->children], err)
                  : avro_skip(&rows->reader->record, record->fields.items[i].type, err));
    }
    for (size_t i = 0; i < node->field->type.field_count; i++) {
        if (!node->children[i].written)
            TRY(fill(rows, &node->children[i], &out->children[i], err));
    }
    return OK;
}

// An element, or a key and then a value, whether or not a record holds the two.
static Status read_items(AvroRows *rows, const AvroNode *node, Column *out, Error *err)
{
    for (AvroItems items = {0};;) {
        bool more;
        TRY(avro_next_item(&rows->reader->record, &items, &more, err));
        if (!more)
            return OK;
        for (size_t i = 0; i < node->field->type.field_count; i++)
            TRY(read_node(rows, &node->children[i], &out->children[i], err));
    }
}

static Status read_node(AvroRows *rows, const AvroNode *node, Column *out, Error *err)
{
    Cursor *in = &rows->reader->record;
    const AvroType *type;
    TRY(avro_read_branch(in, node->written, &type, err));
    if (type->kind == AVRO_NULL)
        return fill(rows, node, out, err);
    if (type_is_nested(&node->field->type)) {
        TRY(type->kind == AVRO_RECORD ? read_record(rows, node, type, out, err)
                                      : read_items(rows, node, out, err));
        column_end_slot(out);
        return spend(rows, 0, err);
    }
    Value value;
    uint8_t uuid[16];
    TRY(avro_read_value(in, type, &value, err));
    TRY(convert(node, &value, uuid, err));
    TRY(spend(rows, value.kind == VALUE_BYTES ? value.bytes.size : node->filler_size, err));
    column_append(out, value);
    return OK;
}

// Blocks.

// *out is borrowed until the next call, and is short only at the end of the file.
static Status fetch(AvroRows *rows, int64_t offset, size_t size, Bytes *out, Error *err)
{
    const size_t left = (size_t)(rows->file.size - offset);
    size = MIN(size, left);
    if (offset < rows->window_start ||
        (size_t)(offset - rows->window_start) + size > rows->window.size) {
        const size_t wanted = MIN(MAX(size, WINDOW_BYTES), left);
        rows->window.size = 0;
        rows->window_start = offset;
        TRY(store_read(rows->source, offset, wanted, buffer_reserve(&rows->window, wanted), err));
        rows->window.size = wanted;
    }
    *out = bytes_at(rows->window.data + (offset - rows->window_start), size);
    return OK;
}

static Status fail_count(const AvroRows *rows, const char *how, Error *err)
{
    return FAIL(err, ERR_CORRUPT, "it holds %s rows than the %" PRId64 " that its manifest says",
                how, rows->file.row_count);
}

// Moves past the next block, and hands it to the reader if it holds the row `wanted`.
static Status next_block(AvroRows *rows, int64_t wanted, Error *err)
{
    const int64_t start = rows->next_block;
    if (start == rows->file.size)
        return fail_count(rows, "fewer", err);
    Bytes bytes;
    TRY(fetch(rows, start, BLOCK_START_BYTES, &bytes, err));
    Cursor in = cursor_over(bytes);
    int64_t count, size;
    TRY(avro_read_long(&in, &count, err));
    TRY(avro_read_long(&in, &size, err));
    const int64_t around = (int64_t)in.offset + AVRO_SYNC_SIZE;
    if (count < 0 || size < 0 || size > rows->file.size - start - around)
        return FAIL(err, ERR_CORRUPT, "the block at %" PRId64 " is cut short or damaged", start);
    if (count > rows->file.row_count - rows->block_end_row)
        return fail_count(rows, "more", err);
    if ((size_t)size > AVRO_BLOCK_BYTES_MAX)
        return FAIL(err, ERR_TOO_LARGE, "the block at %" PRId64 " passes 512 MB", start);
    rows->row = rows->block_end_row;
    rows->block_end_row += count;
    rows->next_block += size + around;
    if (wanted >= rows->block_end_row) {
        rows->row = rows->block_end_row;
        return OK;
    }
    TRY(fetch(rows, start, (size_t)(size + around), &bytes, err));
    avro_reader_feed(rows->reader, bytes, (size_t)start);
    return OK;
}

// At the end of the file, also sees that only empty blocks are left.
static Status move_to(AvroRows *rows, int64_t row, Error *err)
{
    if (row < rows->row) {
        rows->next_block = rows->first_block;
        rows->row = rows->block_end_row = 0;
    }
    while (row < rows->file.row_count ? row >= rows->block_end_row
                                      : rows->next_block < rows->file.size)
        TRY(next_block(rows, row, err));
    if (row >= rows->file.row_count && rows->block_end_row < rows->file.row_count)
        return fail_count(rows, "fewer", err);
    for (bool more; rows->row < MIN(row, rows->block_end_row); rows->row++) {
        TRY(avro_reader_next(rows->reader, &more, err));
        TRY(avro_skip(&rows->reader->record, rows->reader->schema, err));
    }
    return OK;
}

static Status read_rows(AvroRows *rows, size_t max_rows, Column *batch, size_t *out_rows,
                        Error *err)
{
    rows->spent = 0;
    for (*out_rows = 0;
         *out_rows < max_rows && rows->row < rows->file.row_count && rows->spent < BATCH_BYTES;
         ++*out_rows) {
        bool more;
        TRY(move_to(rows, rows->row, err));
        TRY(avro_reader_next(rows->reader, &more, err));
        TRY(read_node(rows, rows->root, batch, err));
        if (++rows->row == rows->block_end_row) // It fails if bytes are left over.
            TRY(avro_reader_next(rows->reader, &more, err));
    }
    return rows->row == rows->file.row_count ? move_to(rows, rows->row, err) : OK;
}

// A header does not say how long it is, so one that seems damaged is tried again with more bytes.
static Status read_header(AvroRows *rows, Error *err)
{
    if (rows->file.size <= 0)
        return FAIL(err, ERR_CORRUPT, "not an Avro file");
    for (size_t size = HEADER_BYTES_FIRST;; size *= 4) {
        Bytes start;
        TRY(fetch(rows, 0, size, &start, err));
        arena_release(&rows->header);
        rows->header.budget = HEADER_BUDGET;
        const Status status =
            avro_reader_open(arena_copy(&rows->header, start), &rows->header, &rows->reader, err);
        if (status != ERR_CORRUPT || start.size < size || size >= HEADER_BYTES_MAX)
            return status;
    }
}

static Status start(AvroRows *rows, const Projection *projection, Arena *arena, Error *err)
{
    TRY(read_header(rows, err));
    rows->first_block = rows->next_block = (int64_t)rows->reader->file.offset;
    TRY(avro_plan(rows->reader->schema, projection, arena, &rows->root, err));
    return rows->file.row_count ? OK : move_to(rows, 0, err);
}

Status avro_rows_open(Store *store, AvroFile file, const Projection *projection, Arena *arena,
                      AvroRows **out, Error *err)
{
    AvroRows *rows = ARENA_NEW(arena, AvroRows);
    rows->file = file;
    // Nulls take no input, so a few bytes can claim a great many. Earlier rows have a batch's room.
    rows->spent_max = arena->budget ? MIN(arena->budget, ROW_BYTES_MAX - BATCH_BYTES) + BATCH_BYTES
                                    : ROW_BYTES_MAX;
    buffer_tie(&rows->window, arena);
    arena_tie(&rows->header, arena);
    TRY(store_reader_open(store, file.location, arena, &rows->source, err));
    TRY_WITH(start(rows, projection, arena, err), err, "%s", file.location);
    *out = rows;
    return OK;
}

Status avro_rows_seek(AvroRows *rows, int64_t row, Error *err)
{
    TRY_WITH(move_to(rows, row, err), err, "%s", rows->file.location);
    return OK;
}

Status avro_rows_read(AvroRows *rows, size_t max_rows, Column *batch, size_t *out_rows, Error *err)
{
    TRY_WITH(read_rows(rows, max_rows, batch, out_rows, err), err, "%s", rows->file.location);
    return OK;
}
