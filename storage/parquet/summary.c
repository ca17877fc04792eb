#include "storage/parquet/summary.h"

#include "base/text.h"
#include "storage/parquet/copy.h"
#include "storage/parquet/plan.h"

#include <math.h>

static bool has_plain_size(const SchemaElement *element, size_t size)
{
    switch (element->physical) {
    case PHYSICAL_BOOLEAN:
        return size == 1;
    case PHYSICAL_INT32:
    case PHYSICAL_FLOAT:
        return size == 4;
    case PHYSICAL_INT64:
    case PHYSICAL_DOUBLE:
        return size == 8;
    case PHYSICAL_FIXED:
        return size == (size_t)element->type_length;
    case PHYSICAL_BYTE_ARRAY:
        return size <= CHUNK_BOUND_SIZE_MAX;
    default: // INT96 has no order.
        return false;
    }
}

// Null if it does not fit the type, as text that a writer has cut within a character.
static Value convert_plain(const PlanLeaf *leaf, Bytes plain, Arena *arena)
{
    Error ignored;
    Value value;
    if (leaf->type->kind == TYPE_STRING && !utf8_valid(plain))
        return value_null();
    if (leaf->conversion.kind == CONVERSION_NONE)
        return value_from_binary(leaf->type, plain, &value, &ignored) == OK ? value : value_null();
    SCOPED(column_free) Column column = column_of(leaf->type);
    const uint32_t end = (uint32_t)plain.size;
    if (conversion_apply(&leaf->conversion, plain, &end, 1, &column, &ignored) != OK)
        return value_null();
    column_add_slots(&column, NULL, 1);
    return value_copy(column_get(&column, 0), arena);
}

// Null if it cannot be had. A zero of either sign stands for both.
static Value read_bound(const PlanLeaf *leaf, const StatisticsBound *bound, bool is_upper,
                        Arena *arena)
{
    if (!bound->present || !has_plain_size(&leaf->node->element, bound->value.size))
        return value_null();
    const Value value = convert_plain(leaf, bound->value, arena);
    if (value.kind != VALUE_REAL)
        return value;
    return isnan(value.real) ? value_null()
           : value.real == 0 ? value_real(is_upper ? 0.0 : -0.0)
                             : value;
}

static bool widen(ParquetLeafMetrics *metrics, const PlanLeaf *leaf, const ColumnChunk *chunk,
                  Arena *arena)
{
    const Value lower = read_bound(leaf, &chunk->statistics.min, false, arena);
    const Value upper = read_bound(leaf, &chunk->statistics.max, true, arena);
    if (lower.kind == VALUE_NULL || upper.kind == VALUE_NULL || value_compare(lower, upper) > 0)
        return false;
    if (metrics->lower.kind == VALUE_NULL || value_compare(lower, metrics->lower) < 0)
        metrics->lower = lower;
    if (value_compare(upper, metrics->upper) > 0)
        metrics->upper = upper;
    return true;
}

static ParquetLeafMetrics measure(const ParquetFile *file, const Field *field, const PlanLeaf *leaf,
                                  Arena *arena)
{
    SCOPED(arena_release) Arena scratch = {0};
    const SchemaNode *node = leaf->node;
    ParquetLeafMetrics metrics = {
        .field = field, .repeated = node->max_repetition > 0, .nan_count = -1};
    bool is_bounded = !metrics.repeated && copy_trusts_bounds(file, node);
    for (size_t i = 0; i < file->group_count; i++) {
        const ColumnChunk *chunk = &file->groups[i].chunks[node->first_leaf];
        const int64_t rows = file->groups[i].row_count;
        const int64_t nulls = rows ? copy_trusted_null_count(file, node, chunk) : 0;
        metrics.size += parquet_chunk_range(chunk).size;
        metrics.value_count += rows;
        metrics.null_count =
            nulls < 0 || nulls > rows || metrics.null_count < 0 ? -1 : metrics.null_count + nulls;
        if (is_bounded && nulls != rows)
            is_bounded = widen(&metrics, leaf, chunk, &scratch);
    }
    metrics.lower = is_bounded ? value_copy(metrics.lower, arena) : value_null();
    metrics.upper = is_bounded ? value_copy(metrics.upper, arena) : value_null();
    return metrics;
}

static void add_leaves(const ParquetFile *file, const Plan *plan, const PlanNode *nodes,
                       size_t count, Arena *arena, ParquetSummary *out)
{
    for (const PlanNode *node = nodes; node < nodes + count; node++) {
        if (node->kind == PLAN_NESTED)
            add_leaves(file, plan, node->children, node->field->type.field_count, arena, out);
        else if (node->kind == PLAN_LEAF)
            VEC_PUSH(arena, out->leaves,
                     measure(file, node->field, &plan->leaves.items[node->leaf], arena));
    }
}

// Engines split a file at these, so they are given only if they ascend.
static void add_offsets(const ParquetFile *file, Arena *arena, ParquetSummary *out)
{
    int64_t last = 0;
    for (size_t i = 0; i < file->group_count && file->leaves.count; i++) {
        const int64_t offset = parquet_chunk_range(file->groups[i].chunks).offset;
        if (offset <= last) {
            out->group_offsets.count = 0;
            return;
        }
        VEC_PUSH(arena, out->group_offsets, last = offset);
    }
}

Status parquet_summarize(const ParquetFile *file, const Projection *projection, Arena *arena,
                         ParquetSummary *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Plan plan;
    TRY_WITH(plan_projection(file, projection, &scratch, &plan, err), err, "%s", file->location);
    *out = (ParquetSummary){.size = file->size, .row_count = file->row_count};
    add_offsets(file, arena, out);
    add_leaves(file, &plan, plan.fields, projection->type->field_count, arena, out);
    return OK;
}

static const char *first_difference(const Plan plans[2], const PlanNode *a, const PlanNode *b,
                                    size_t count)
{
    for (; count; a++, b++, count--) {
        if (a->kind != b->kind || (a->kind == PLAN_LEAF && plans[0].leaves.items[a->leaf].node !=
                                                               plans[1].leaves.items[b->leaf].node))
            return b->path;
        const size_t children = a->kind == PLAN_NESTED ? a->field->type.field_count : 0;
        const char *path = first_difference(plans, a->children, b->children, children);
        if (path)
            return path;
    }
    return NULL;
}

bool parquet_has_field_ids(const ParquetFile *file)
{
    return file->has_field_ids;
}

Status parquet_check_ids(const ParquetFile *file, const Projection *projection, const Type *stored,
                         Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Projection ways[2] = {*projection, {.type = stored, .by_name = true}};
    Plan plans[2];
    for (size_t i = 0; i < 2; i++)
        TRY_WITH(plan_projection(file, &ways[i], &scratch, &plans[i], err), err, "%s",
                 file->location);
    const char *path =
        first_difference(plans, plans[0].fields, plans[1].fields, stored->field_count);
    return path ? FAIL(err, ERR_UNSUPPORTED,
                       "%s has field ids or names by which column %.200s would be read wrongly",
                       file->location, path)
                : OK;
}

static const SchemaNode *find_misspelled(const SchemaNode *parent, const Type *type)
{
    for (int32_t i = 0; type->kind == TYPE_STRUCT && i < parent->element.child_count; i++) {
        const SchemaNode *node = &parent->children[i], *found = NULL;
        for (const Field *field = type->fields; field < type->fields + type->field_count; field++) {
            if (text_equal(field->name, node->element.name)) {
                found = find_misspelled(node, &field->type);
                break;
            }
            if (text_is_word(bytes_of(field->name), node->element.name))
                found = node;
        }
        if (found)
            return found;
    }
    return NULL;
}

Status parquet_check_spelling(const ParquetFile *file, const Type *stored, Error *err)
{
    const SchemaNode *node = find_misspelled(&file->root, stored);
    if (node)
        return FAIL(err, ERR_UNSUPPORTED,
                    "%s spells column %.200s in another case than its table does", file->location,
                    node->element.name);
    return OK;
}
