#include "storage/iceberg/manifest_layout.h"

#include "base/text.h"

#include <inttypes.h>

#define ENCRYPTED_MAGIC "AGS1"

Status layout_open_file(Store *store, const char *location, Arena *scratch, AvroReader **out,
                        Error *err)
{
    Bytes file;
    TRY(store_get(store, location, scratch, &file, err));
    if (bytes_equal(bytes_at(file.data, MIN(file.size, 4)), bytes_of(ENCRYPTED_MAGIC)))
        return FAIL(err, ERR_UNSUPPORTED, "%s is encrypted", location);
    TRY_WITH(avro_reader_open(file, scratch, out, err), err, "%s", location);
    return OK;
}

static const ManifestField *match_field(const AvroField *written, const ManifestRecord *expected)
{
    for (size_t i = 0; i < expected->count; i++) {
        const ManifestField *field = &expected->fields[i];
        if (written->id == AVRO_NO_ID ? text_equal(written->name, field->name)
                                      : written->id == (int32_t)field->id)
            return field;
    }
    return NULL;
}

static bool is_always_required(const ManifestField *field)
{
    // Early lists may not say which snapshot added a manifest. Not every Avro library can write
    // an unpartitioned table's empty record, so the partition is checked against its spec instead.
    return !strcmp(field->presence, "RRR") && field->id != ID_ADDED_SNAPSHOT_ID &&
           field->id != ID_PARTITION;
}

Status layout_match(const AvroType *type, const ManifestRecord *expected, Arena *arena, Layout *out,
                    Error *err)
{
    const AvroType *record = avro_without_null(type);
    if (record->kind != AVRO_RECORD)
        return FAIL(err, ERR_CORRUPT, "expected a record, not Avro's %s",
                    avro_kind_name(record->kind));
    out->record = record;
    out->fields = ARENA_ARRAY(arena, const ManifestField *, record->fields.count);
    for (size_t i = 0; i < record->fields.count; i++) {
        const ManifestField *field = match_field(&record->fields.items[i], expected);
        if (field && layout_type_of(out, field->id))
            return FAIL(err, ERR_CORRUPT, "the schema has %s twice", field->name);
        out->fields[i] = field;
    }
    for (size_t i = 0; i < expected->count; i++) {
        const ManifestField *field = &expected->fields[i];
        if (is_always_required(field) && !layout_type_of(out, field->id))
            return FAIL(err, ERR_CORRUPT, "the schema has no %s (field %d)", field->name,
                        (int)field->id);
    }
    return OK;
}

const AvroType *layout_type_of(const Layout *layout, ManifestFieldId id)
{
    for (size_t i = 0; i < layout->record->fields.count; i++)
        if (layout->fields[i] && layout->fields[i]->id == id)
            return layout->record->fields.items[i].type;
    return NULL;
}

static Status read_single(Cursor *in, LayoutItem *item, Error *err)
{
    const Shape shape = item->field->shape;
    const bool wants_bytes = shape == SHAPE_STRING || shape == SHAPE_BYTES;
    TRY(avro_read_value(in, item->type, &item->value, err));
    if (item->value.kind != (wants_bytes ? VALUE_BYTES : VALUE_INTEGER))
        return FAIL(err, ERR_CORRUPT, "Avro's %s is the wrong type",
                    avro_kind_name(item->type->kind));
    if (shape == SHAPE_INT && item->value.integer != (int32_t)item->value.integer)
        return FAIL(err, ERR_CORRUPT, "%" PRId64 " is out of range", item->value.integer);
    return OK;
}

static Status read_field(const ManifestField *field, const AvroType *type, Cursor *in,
                         LayoutVisitor visit, void *context, Error *err)
{
    LayoutItem item = {.field = field};
    TRY(avro_read_branch(in, type, &item.type, err));
    if (item.type->kind == AVRO_NULL)
        return is_always_required(field) ? FAIL(err, ERR_CORRUPT, "it is null") : OK;
    if (field->shape < SHAPE_RECORD)
        TRY(read_single(in, &item, err));
    return visit(context, in, &item, err);
}

Status layout_read(const Layout *layout, Cursor *in, LayoutVisitor visit, void *context, Error *err)
{
    for (size_t i = 0; i < layout->record->fields.count; i++) {
        const AvroField *written = &layout->record->fields.items[i];
        const ManifestField *field = layout->fields[i];
        TRY_WITH(field ? read_field(field, written->type, in, visit, context, err)
                       : avro_skip(in, written->type, err),
                 err, "%.100s", written->name);
    }
    return OK;
}

Status layout_path(Bytes text, Arena *arena, const char **out, Error *err)
{
    if (!text.size || memchr(text.data, 0, text.size))
        return FAIL(err, ERR_CORRUPT, "the path is empty or holds a NUL");
    *out = arena_string(arena, text);
    return OK;
}

Bytes layout_key_metadata(Bytes bytes, Arena *arena)
{
    return bytes.size ? arena_copy(arena, bytes) : (Bytes){0};
}
