#include "storage/write/ordering.h"

#include "base/random.h"
#include "base/text.h"
#include "storage/iceberg/cluster_by.h"
#include "storage/iceberg/expression.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#define MARK_START "-c1-"
#define MARK_SIZE (sizeof MARK_START "12345678-12345678.parquet" - 1)

static Status add_column(const Metadata *metadata, ClusterColumn column, Arena *arena,
                         Ordering *ordering, Error *err)
{
    const Type *type = &metadata->schema->type;
    const Field *field;
    if (expression_find_field(type, column.name, true, &field, err) != OK)
        TRY(expression_find_field(type, column.name, false, &field, err));
    if (!type_find_in_structs(type, field->id) || value_kind_of(&field->type) == VALUE_NULL)
        return FAIL(err, ERR_INVALID, "column %s does not have one plain value a row", column.name);
    VEC_PUSH(
        arena, ordering->placement.parts,
        (PlacementPart){field, {TRANSFORM_IDENTITY, 0}, column.descending, column.nulls_first});
    return OK;
}

static Status take_sort_order(const Metadata *metadata, Arena *arena, Placement *out, Error *err)
{
    Placement whole;
    TRY(placement_of(metadata, arena, &whole, err));
    for (size_t i = whole.spec->fields.count; i < whole.parts.count; i++)
        VEC_PUSH(arena, out->parts, whole.parts.items[i]);
    out->sort_order_id = whole.sort_order_id;
    return OK;
}

// By field ids, so that a rename changes nothing.
static uint32_t fingerprint_of(const Placement *placement, bool is_zorder)
{
    uint64_t hash = is_zorder;
    for (size_t i = 0; i < placement->parts.count; i++) {
        const PlacementPart *part = &placement->parts.items[i];
        const int32_t facts[] = {part->source ? part->source->id : -1,
                                 (int32_t)part->transform.kind, part->transform.parameter,
                                 part->descending, part->nulls_first};
        hash = XXH3_64bits_withSeed(facts, sizeof facts, hash);
    }
    return (uint32_t)hash;
}

Status ordering_of(const Metadata *metadata, const char *cluster_by, Arena *arena,
                   const Ordering **out, Error *err)
{
    *out = NULL;
    Placement sorted = {.sort_order_id = -1};
    if (metadata->sort_order->fields.count)
        TRY(take_sort_order(metadata, arena, &sorted, err));
    Ordering *ordering = ARENA_NEW(arena, Ordering);
    ClusterBy by = {0};
    if (cluster_by)
        TRY(cluster_by_parse(cluster_by, arena, &by, err));
    else
        ordering->placement = sorted;
    for (size_t i = 0; i < by.columns.count; i++)
        TRY_WITH(add_column(metadata, by.columns.items[i], arena, ordering, err), err,
                 "property %s", CLUSTER_BY_PROPERTY);
    ordering->is_zorder = by.is_zorder && by.columns.count > 1;
    ordering->fingerprint = fingerprint_of(&ordering->placement, ordering->is_zorder);
    ordering->placement.sort_order_id =
        ordering->fingerprint == fingerprint_of(&sorted, false) ? sorted.sort_order_id : -1;
    *out = ordering->placement.parts.count ? ordering : NULL;
    return OK;
}

const char *ordering_new_mark(const Ordering *ordering, Arena *arena)
{
    return arena_printf(arena, MARK_START "%08" PRIx32 "-%08" PRIx32 ".parquet",
                        ordering->fingerprint, (uint32_t)random_id());
}

const char *file_run_mark(const ContentFile *file)
{
    const size_t size = strlen(file->path);
    const char *mark = file->path + size - MIN(size, MARK_SIZE);
    return size > MARK_SIZE && text_starts_with(mark, MARK_START) && !strchr(mark, '/') &&
                   text_ends_with(mark, ".parquet")
               ? mark
               : NULL;
}

bool ordering_has_marked(const Ordering *ordering, const ContentFile *file)
{
    char start[MARK_SIZE];
    snprintf(start, sizeof start, MARK_START "%08" PRIx32 "-", ordering->fingerprint);
    return file_run_mark(file) && text_starts_with(file_run_mark(file), start);
}
