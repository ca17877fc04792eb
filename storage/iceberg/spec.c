#include "storage/iceberg/spec.h"

#include "base/map.h"
#include "base/shared.h"
#include "base/text.h"
#include "storage/iceberg/part.h"

#include <strings.h>

// Reads what partition and sort fields share, and adds it to `shape`.
static Status read_source(json_t *json, int32_t *source_id, Transform *transform, Buffer *shape,
                          Error *err)
{
    const char *text;
    json_t *sources = NULL;
    TRY(json_need_string(json, "transform", &text, err));
    TRY(transform_parse(text, transform, err));
    TRY(json_maybe_array(json, "source-ids", &sources, err));
    json_write_string(shape, bytes_of(text));
    if (!json_array_size(sources)) {
        TRY(json_need_int32(json, "source-id", source_id, err));
        buffer_printf(shape, "%d ", *source_id);
        return *source_id < 0 ? FAIL(err, ERR_INVALID, "\"source-id\" cannot be negative") : OK;
    }
    for (size_t i = 0; i < json_array_size(sources); i++) {
        TRY(part_id(json_array_get(sources, i), "source-ids", source_id, err));
        buffer_printf(shape, "%d ", *source_id);
    }
    if (json_array_size(sources) == 1) {
        json_put_int(json, "source-id", *source_id); // The only spelling that every reader knows.
        return OK;
    }
    *source_id = -1;
    *transform = (Transform){.kind = TRANSFORM_UNKNOWN};
    return OK;
}

static Status read_partition_field(json_t *json, PartitionSpec *spec, Buffer *shape, Error *err)
{
    // Old v1 specs have no field ids, and count from the first.
    PartitionField field = {.field_id = PARTITION_FIELD_ID_FIRST + (int32_t)spec->fields.count};
    TRY(part_check_object(json, "a partition field", err));
    TRY(json_need_string(json, "name", &field.name, err));
    if (!*field.name)
        return FAIL(err, ERR_INVALID, "Cannot use empty or null partition name");
    TRY(json_maybe_int32(json, "field-id", &field.field_id, err));
    if (field.field_id < 0 || field.field_id > FIELD_ID_USER_MAX)
        return FAIL(err, ERR_INVALID, "partition field id %d is negative or reserved",
                    field.field_id);
    json_put_int(json, "field-id", field.field_id);
    TRY(read_source(json, &field.source_id, &field.transform, shape, err));
    json_write_string(shape, bytes_of(field.name));
    field.name = arena_strdup(shared_arena(spec), field.name);
    VEC_PUSH(shared_arena(spec), spec->fields, field);
    return OK;
}

static Status check_distinct(const PartitionSpec *spec, Arena *scratch, Error *err)
{
    Map names = {0}, ids = {0};
    for (size_t i = 0; i < spec->fields.count; i++) {
        const PartitionField *field = &spec->fields.items[i];
        map_put(&names, bytes_of(field->name), NULL, scratch);
        map_put(&ids, bytes_at(&field->field_id, sizeof field->field_id), NULL, scratch);
        if (names.entries.count <= i)
            return FAIL(err, ERR_INVALID, "Cannot use partition name more than once: %.200s",
                        field->name);
        if (ids.entries.count <= i)
            return FAIL(err, ERR_INVALID, "Cannot use partition field id more than once: %d",
                        field->field_id);
    }
    return OK;
}

Status spec_from_json(const json_t *json, Arena *arena, const PartitionSpec **out, Error *err)
{
    TRY(part_check_object(json, "a partition spec", err));
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(buffer_free) Buffer shape = {0};
    PartitionSpec *spec = SHARED_IN(arena, PartitionSpec);
    json_t *whole = part_copy(json, &scratch), *fields;
    TRY(json_maybe_int32(whole, "spec-id", &spec->id, err));
    json_put_int(whole, "spec-id", spec->id);
    TRY(json_need_array(whole, "fields", &fields, err));
    for (size_t i = 0; i < json_array_size(fields); i++)
        TRY(read_partition_field(json_array_get(fields, i), spec, &shape, err));
    TRY(check_distinct(spec, &scratch, err));

    spec->text = part_text(whole, shared_arena(spec));
    spec->fields_text = part_text(fields, shared_arena(spec));
    spec->shape = arena_copy(shared_arena(spec), buffer_bytes(&shape));
    *out = spec;
    return OK;
}

// Reads a member that is one of two words in any case, and stores it in lower case.
static Status read_choice(json_t *json, const char *key, const char *no, const char *yes, bool *out,
                          Error *err)
{
    const char *word;
    TRY(json_need_string(json, key, &word, err));
    *out = strcasecmp(word, yes) == 0;
    if (!*out && strcasecmp(word, no) != 0)
        return FAIL(err, ERR_INVALID, "\"%s\" must be \"%s\" or \"%s\"", key, no, yes);
    json_put_text(json, key, *out ? yes : no);
    return OK;
}

static Status read_sort_field(json_t *json, SortOrder *order, Buffer *shape, Error *err)
{
    SortField field = {0};
    TRY(part_check_object(json, "a sort field", err));
    TRY(read_source(json, &field.source_id, &field.transform, shape, err));
    TRY(read_choice(json, "direction", "asc", "desc", &field.descending, err));
    TRY(read_choice(json, "null-order", "nulls-last", "nulls-first", &field.nulls_first, err));
    buffer_printf(shape, "(%d %d)", field.descending, field.nulls_first);
    VEC_PUSH(shared_arena(order), order->fields, field);
    return OK;
}

Status sort_order_from_json(const json_t *json, Arena *arena, const SortOrder **out, Error *err)
{
    TRY(part_check_object(json, "a sort order", err));
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(buffer_free) Buffer shape = {0};
    SortOrder *order = SHARED_IN(arena, SortOrder);
    json_t *whole = part_copy(json, &scratch), *fields;
    TRY(json_maybe_int32(whole, "order-id", &order->id, err));
    json_put_int(whole, "order-id", order->id);
    TRY(json_need_array(whole, "fields", &fields, err));
    for (size_t i = 0; i < json_array_size(fields); i++)
        TRY(read_sort_field(json_array_get(fields, i), order, &shape, err));

    order->text = part_text(whole, shared_arena(order));
    order->shape = arena_copy(shared_arena(order), buffer_bytes(&shape));
    *out = order;
    return OK;
}

bool spec_is_unpartitioned(const PartitionSpec *spec)
{
    for (size_t i = 0; i < spec->fields.count; i++)
        if (spec->fields.items[i].transform.kind != TRANSFORM_VOID)
            return false;
    return true;
}

bool spec_has_unknown_transform(const PartitionSpec *spec)
{
    for (size_t i = 0; i < spec->fields.count; i++) {
        if (spec->fields.items[i].transform.kind == TRANSFORM_UNKNOWN)
            return true;
    }
    return false;
}

int32_t spec_highest_field_id(const PartitionSpec *spec)
{
    int32_t highest = PARTITION_FIELD_ID_FIRST - 1;
    for (size_t i = 0; i < spec->fields.count; i++)
        highest = MAX(highest, spec->fields.items[i].field_id);
    return highest;
}

// `use` is "partition" or "sort".
static Status check_source(const Type *columns, int32_t source_id, Transform transform,
                           const char *use, Error *err)
{
    const Field *source = type_find(columns, source_id);
    if (!source)
        return FAIL(err, ERR_INVALID, "Cannot find source column for %s field: %d", use, source_id);
    if (type_is_nested(&source->type))
        return FAIL(err, ERR_INVALID, "Cannot %s by non-primitive source field: %.200s", use,
                    source->name);
    if (transform.kind != TRANSFORM_UNKNOWN && !transform_accepts(transform, &source->type))
        return FAIL(err, ERR_INVALID, "Invalid source type %s for transform of %s field %.200s",
                    type_name(&source->type).text, use, source->name);
    return OK;
}

static Status check_partition_name(const PartitionField *field, const Type *columns, Error *err)
{
    for (size_t i = 0; i < columns->field_count; i++) {
        const Field *column = &columns->fields[i];
        if (column->id != field->source_id && text_equal(column->name, field->name))
            return FAIL(err, ERR_INVALID,
                        "Cannot create partition from name that exists in schema: %.200s",
                        field->name);
    }
    return OK;
}

Status spec_check(const PartitionSpec *spec, const Type *columns, Error *err)
{
    for (size_t i = 0; i < spec->fields.count; i++) {
        const PartitionField *field = &spec->fields.items[i];
        // In format v1 a dropped partition field stays as void, and may outlive its column.
        if (field->transform.kind == TRANSFORM_VOID || field->source_id == -1)
            continue;
        TRY(check_source(columns, field->source_id, field->transform, "partition", err));
        if (!type_find_in_structs(columns, field->source_id))
            return FAIL(err, ERR_INVALID,
                        "Invalid partition field parent: %.200s comes from inside a list or a map",
                        field->name);
        TRY(check_partition_name(field, columns, err));
    }
    return OK;
}

Status sort_order_check(const SortOrder *order, const Type *columns, Error *err)
{
    for (size_t i = 0; i < order->fields.count; i++) {
        const SortField *field = &order->fields.items[i];
        if (field->source_id != -1)
            TRY(check_source(columns, field->source_id, field->transform, "sort", err));
    }
    return OK;
}
