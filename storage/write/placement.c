#include "storage/write/placement.h"

#include "storage/column/sort_key.h"
#include "storage/write/sorter.h"

static bool can_apply(Transform transform, const Field *source)
{
    return transform.kind == TRANSFORM_VOID || (source && transform.kind != TRANSFORM_UNKNOWN &&
                                                transform_accepts(transform, &source->type));
}

Status placement_of(const Metadata *metadata, Arena *arena, Placement *out, Error *err)
{
    const Type *type = &metadata->schema->type;
    *out = (Placement){.spec = metadata->spec, .sort_order_id = -1};
    for (size_t i = 0; i < out->spec->fields.count; i++) {
        const PartitionField *field = &out->spec->fields.items[i];
        const Field *source = type_find_in_structs(type, field->source_id);
        if (!can_apply(field->transform, source))
            return FAIL(err, ERR_UNSUPPORTED,
                        "partition field %s has an unknown transform, or has lost its column",
                        field->name);
        VEC_PUSH(arena, out->parts, (PlacementPart){source, field->transform, false, true});
    }
    for (size_t i = 0; i < metadata->sort_order->fields.count; i++) {
        const SortField *field = &metadata->sort_order->fields.items[i];
        const Field *source = type_find_in_structs(type, field->source_id);
        if (!can_apply(field->transform, source)) {
            out->parts.count = out->spec->fields.count;
            out->sort_order_id = -1;
            break;
        }
        VEC_PUSH(arena, out->parts,
                 (PlacementPart){source, field->transform, field->descending, field->nulls_first});
        out->sort_order_id = metadata->sort_order->id;
    }
    return OK;
}

static const Column *source_column(const PlacementPart *part, const Column *batch)
{
    return part->transform.kind == TRANSFORM_VOID ? NULL : column_find(batch, part->source->id);
}

static Value value_at(const PlacementPart *part, const Column *column, size_t row)
{
    return column ? transform_apply(part->transform, column->type, column_get(column, row))
                  : value_null();
}

void placement_add_keys(const Placement *placement, size_t part_count, const Column *batch,
                        Column *keys)
{
    SCOPED(arena_release) Arena scratch = {0};
    const PlacementPart *parts = placement->parts.items;
    const Column **columns = ARENA_ARRAY(&scratch, const Column *, part_count);
    for (size_t i = 0; i < part_count; i++)
        columns[i] = source_column(&parts[i], batch);
    for (size_t row = 0; row < batch->count; row++) {
        for (size_t i = 0; i < part_count; i++)
            sort_key_append(&keys->values, value_at(&parts[i], columns[i], row),
                            parts[i].descending, parts[i].nulls_first);
        sort_keys_end(keys);
    }
}

const ContentFile *placement_partition(const Placement *placement, const Column *batch, size_t row,
                                       Arena *arena)
{
    const PartitionSpec *spec = placement->spec;
    Value *values = ARENA_ARRAY(arena, Value, spec->fields.count);
    for (size_t i = 0; i < spec->fields.count; i++) {
        const PlacementPart *part = &placement->parts.items[i];
        values[i] = value_copy(value_at(part, source_column(part, batch), row), arena);
    }
    ContentFile *file = ARENA_NEW(arena, ContentFile);
    *file = (ContentFile){.spec_id = spec->id,
                          .partition = values,
                          .partition_key = partition_key_of(spec, values, arena)};
    return file;
}

void placement_append_prefix(Buffer *out, const Placement *placement, const ContentFile *file)
{
    for (size_t i = 0; i < placement->spec->fields.count; i++)
        sort_key_append(out, file->partition[i], false, true);
}
