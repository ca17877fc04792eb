#include "storage/write/reorder.h"

#include "storage/write/sorter.h"
#include "storage/write/zorder.h"

static const Field ordinal_field = {.id = -1, .name = "", .type.kind = TYPE_LONG};

struct Reorder {
    const Ordering *ordering;
    const Type *type;
    Type numbered_type, sample_type;
    Curve *curve; // Or NULL.
    Sorter *sorter;
    SortedReader *reader;
    Column *keys, *ordinals;
    Column *columns; // Shallow copies of a batch's, and then the ordinals.
    Arena *arena;
};

Reorder *reorder_open(const Ordering *ordering, const Type *type, int64_t row_count,
                      const char *spill_folder, size_t memory, Arena *arena)
{
    Reorder *reorder = ARENA_NEW(arena, Reorder);
    *reorder = (Reorder){.ordering = ordering,
                         .type = type,
                         .numbered_type = type_with_fields(type, &ordinal_field, 1, arena),
                         .keys = sort_keys_in(arena),
                         .ordinals = column_in(arena, &ordinal_field.type),
                         .columns = ARENA_ARRAY(arena, Column, type->field_count + 1),
                         .arena = arena};
    reorder->sorter = sorter_open(&reorder->numbered_type, spill_folder, arena);
    sorter_limit_memory(reorder->sorter, memory);
    if (ordering->is_zorder) {
        const Placement *placement = &ordering->placement;
        int32_t *ids = ARENA_ARRAY(arena, int32_t, placement->parts.count);
        for (size_t i = 0; i < placement->parts.count; i++)
            ids[i] = placement->parts.items[i].source->id;
        reorder->sample_type = type_select(type, ids, placement->parts.count, arena);
        reorder->curve = curve_open(placement, row_count, arena);
    }
    return reorder;
}

const Type *reorder_sample_type(const Reorder *reorder)
{
    return reorder->curve ? &reorder->sample_type : NULL;
}

void reorder_sample(Reorder *reorder, const Column *batch)
{
    curve_sample(reorder->curve, batch);
}

Status reorder_add(Reorder *reorder, const Column *batch, Error *err)
{
    if (!batch->count)
        return OK;
    const Placement *placement = &reorder->ordering->placement;
    column_clear(reorder->keys);
    if (reorder->curve)
        curve_add_keys(reorder->curve, batch, reorder->keys);
    else
        placement_add_keys(placement, placement->parts.count, batch, reorder->keys);

    column_clear(reorder->ordinals);
    const uint64_t first = (uint64_t)sorter_row_count(reorder->sorter);
    for (size_t i = 0; i < batch->count; i++)
        buffer_append_le64(&reorder->ordinals->values, first + i);
    column_add_slots(reorder->ordinals, NULL, batch->count);

    const size_t count = reorder->type->field_count;
    memcpy(reorder->columns, batch->children, count * sizeof *reorder->columns);
    reorder->columns[count] = *reorder->ordinals;
    return sorter_add(reorder->sorter, reorder->columns, reorder->keys, err);
}

Status reorder_read(Reorder *reorder, Column *out, const int64_t **out_ordinals, Error *err)
{
    if (!reorder->reader) {
        TRY(sorter_finish(reorder->sorter, err));
        reorder->reader = sorted_reader_open(&reorder->sorter, 1, reorder->arena);
    }
    SortedRows sorted;
    TRY(sorted_read(reorder->reader, &sorted, err));
    *out = sorted.rows;
    out->type = reorder->type;
    out->child_count = reorder->type->field_count;
    *out_ordinals = (const int64_t *)(const void *)out->children[out->child_count].values.data;
    return OK;
}
