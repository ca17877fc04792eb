#include "api/frazil/change_rows.h"

#include "api/frazil/parquet_reply.h"
#include "api/frazil/reading.h"
#include "base/text.h"

#include <inttypes.h>

#define OWN_COLUMNS 2
#define FIELD_ID_CHANGE_TYPE 2147483543 // Reserved by the specification, like the next.
#define FIELD_ID_COMMIT_SNAPSHOT 2147483541

static const char *const op_names[] = {
    [ROW_INSERT] = "+I", [ROW_RETRACT] = "-U", [ROW_UPDATE] = "+U", [ROW_DELETE] = "-D"};

static bool is_taken(const Field *fields, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (text_equal(fields[i].name, name))
            return true;
    }
    return false;
}

// A column of the table that has one of our names gets more underscores.
static Type labelled_type(const Type *rows, ChangeFormat format, Arena *arena)
{
    const size_t count = OWN_COLUMNS + rows->field_count;
    Field *fields = ARENA_ARRAY(arena, Field, count);
    fields[0] = (Field){.id = FIELD_ID_CHANGE_TYPE, "_op", true, {.kind = TYPE_STRING}};
    fields[1] = (Field){.id = FIELD_ID_COMMIT_SNAPSHOT,
                        .name = "_snapshot_id",
                        .type.kind = format == CHANGES_PARQUET ? TYPE_LONG : TYPE_STRING};
    for (size_t i = 0; i < rows->field_count; i++) {
        Field *field = &fields[OWN_COLUMNS + i];
        *field = rows->fields[i];
        if (!is_taken(fields, OWN_COLUMNS, field->name))
            continue;
        while (is_taken(rows->fields, rows->field_count, field->name))
            field->name = arena_printf(arena, "_%s", field->name);
    }
    return (Type){.kind = TYPE_STRUCT, .fields = fields, .field_count = count};
}

// The result borrows the batch's columns.
static Column labelled(const FeedBatch *batch, ChangeFormat format, Arena *arena)
{
    Type *type = ARENA_NEW(arena, Type);
    *type = labelled_type(batch->rows->type, format, arena);
    Column *ops = column_in(arena, &type->fields[0].type);
    Column *ids = column_in(arena, &type->fields[1].type);
    const Value id =
        batch->snapshot_id == NO_SNAPSHOT ? value_null()
        : format == CHANGES_PARQUET
            ? value_integer(batch->snapshot_id)
            : value_bytes(bytes_of(arena_printf(arena, "%" PRId64, batch->snapshot_id)));
    for (size_t i = 0; i < batch->rows->count; i++) {
        column_append(ops, value_bytes(bytes_of(op_names[batch->ops[i]])));
        column_append(ids, id);
    }
    Column *children = ARENA_ARRAY(arena, Column, type->field_count);
    children[0] = *ops;
    children[1] = *ids;
    for (size_t i = OWN_COLUMNS; i < type->field_count; i++)
        children[i] = batch->rows->children[i - OWN_COLUMNS];
    return (Column){.type = type,
                    .count = batch->rows->count,
                    .children = children,
                    .child_count = type->field_count};
}

static Status stream_ndjson(void *feed, Buffer *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    FeedBatch batch;
    TRY(feed_read(feed, &batch, err));
    const Column rows = labelled(&batch, CHANGES_NDJSON, &scratch);
    write_lines(out, &rows);
    return OK;
}

static Status pull_changes(void *feed, Arena *arena, Column *out, Error *err)
{
    FeedBatch batch;
    TRY(feed_read(feed, &batch, err));
    *out = labelled(&batch, CHANGES_PARQUET, arena);
    return OK;
}

Status reply_with_changes(Request *request, Feed *feed, ChangeFormat format, Error *err)
{
    if (format == CHANGES_NDJSON) {
        reply_start(request, 200, NDJSON_MEDIA_TYPE);
        reply_stream(request, stream_ndjson, feed);
        return OK;
    }
    Type *type = ARENA_NEW(&request->arena, Type);
    *type = labelled_type(feed_type(feed), format, &request->arena);
    return reply_with_parquet(request, type, pull_changes, feed, err);
}
