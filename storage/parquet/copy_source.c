// Judges the source of a copy: whether its chunks fit our schema, and what its statistics are
// worth.
#include "storage/parquet/copy.h"

#include "base/text.h"

#include <stdlib.h>

// What every release of Spark's vectorized Iceberg reader decodes. Other chunks are rewritten.
#define PORTABLE_ENCODINGS                                                                         \
    (1U << ENCODING_PLAIN | 1U << ENCODING_PLAIN_DICTIONARY | 1U << ENCODING_RLE |                 \
     1U << ENCODING_BIT_PACKED | 1U << ENCODING_RLE_DICTIONARY)

#define ARROW_CREATED_BY "parquet-cpp-arrow version "
// Before it, Arrow misordered decimals, miscounted nulls in structs, and took bounds from unused
// dictionary entries.
#define ARROW_SOUND_VERSION 6

// Without what has no bearing on the values.
static LogicalType essential_type(const SchemaElement *element)
{
    LogicalType logical = element->logical;
    const int32_t natural_width = element->physical == PHYSICAL_INT32 ? 32 : 64;
    if (logical.kind == LOGICAL_INTEGER && logical.is_signed && logical.bit_width == natural_width)
        return (LogicalType){0};
    if (logical.kind == LOGICAL_TIME) // Writers disagree on it for the same times.
        logical.utc = false;
    return logical;
}

static bool same_type(const SchemaElement *ours, const SchemaElement *theirs)
{
    const LogicalType a = ours->logical, b = essential_type(theirs);
    return ours->physical == theirs->physical &&
           (ours->physical != PHYSICAL_FIXED || ours->type_length == theirs->type_length) &&
           a.kind == b.kind && a.precision == b.precision && a.scale == b.scale &&
           a.unit == b.unit && a.utc == b.utc;
}

// The only child with this id, or NULL.
static const SchemaNode *child_with_id(const SchemaNode *parent, int32_t field_id)
{
    const SchemaNode *found = NULL;
    for (int32_t i = 0; i < parent->element.child_count; i++) {
        const SchemaNode *child = &parent->children[i];
        if (child->element.has_field_id && child->element.field_id == field_id) {
            if (found)
                return NULL;
            found = child;
        }
    }
    return found;
}

// The middle of a three-level list or of a map, or NULL.
static const SchemaNode *repeated_child(const SchemaNode *parent, const SchemaElement *ours)
{
    if (parent->element.child_count != 1)
        return NULL;
    const SchemaElement *theirs = &parent->children->element;
    // By these names, a group of one field is itself the element of a two-level list.
    const bool is_element =
        text_equal(theirs->name, "array") || text_ends_with(theirs->name, "_tuple");
    if (theirs->repetition != REPETITION_REPEATED || theirs->physical != PHYSICAL_NONE ||
        theirs->child_count != ours->child_count || is_element)
        return NULL;
    return parent->children;
}

static const SchemaNode *field_child(const SchemaNode *parent, const SchemaElement *ours,
                                     const LeafStep *step)
{
    const SchemaNode *child = child_with_id(parent, ours->field_id);
    if (!child || child->element.repetition != ours->repetition ||
        !same_type(ours, &child->element))
        return NULL;
    // A key and a value are told apart by their places.
    const bool by_place = parent->parent && parent->element.repetition == REPETITION_REPEATED;
    return !by_place || child == &parent->children[step->child] ? child : NULL;
}

const SchemaNode *copy_find_source(const WriterLeaf *leaf, Compression compression,
                                   const ParquetFile *file, size_t group)
{
    const SchemaNode *node = &file->root;
    const LeafStep *step = leaf->steps;
    for (size_t i = 0; node && i < leaf->element_count; i++) {
        const SchemaElement *ours = leaf->elements[i];
        node = ours->has_field_id ? field_child(node, ours, step++) : repeated_child(node, ours);
    }
    if (!node)
        return NULL;
    const ColumnChunk *chunk = &file->groups[group].chunks[node->first_leaf];
    const bool fits =
        chunk->compression == compression && !(chunk->encodings & ~PORTABLE_ENCODINGS);
    return fits ? node : NULL;
}

static bool is_sound_arrow(const char *created_by)
{
    return text_starts_with(created_by, ARROW_CREATED_BY) &&
           strtol(created_by + strlen(ARROW_CREATED_BY), NULL, 10) >= ARROW_SOUND_VERSION;
}

bool copy_trusts_bounds(const ParquetFile *file, const SchemaNode *node)
{
    return node->order == ORDER_TYPE_DEFINED &&
           (!text_starts_with(file->created_by, "parquet-cpp") || is_sound_arrow(file->created_by));
}

// Not every writer counts the nulls that a leaf has from its parents.
int64_t copy_trusted_null_count(const ParquetFile *file, const SchemaNode *node,
                                const ColumnChunk *chunk)
{
    if (!node->max_definition)
        return 0;
    const bool counts_parents = text_starts_with(file->created_by, "parquet-mr ") ||
                                text_starts_with(file->created_by, "frazil ") ||
                                is_sound_arrow(file->created_by);
    const int64_t count = chunk->statistics.null_count;
    if (count > chunk->value_count || (node->parent->max_definition && !counts_parents))
        return -1;
    return count;
}

// Null when the bound may not be the one that the values have. A byte array's may be cut.
static Value trusted_bound(const WriterLeaf *leaf, const StatisticsBound *bound)
{
    if (!bound->present || (leaf->width && bound->has_exact && !bound->exact))
        return value_null();
    if (leaf->field->type.kind == TYPE_STRING && !utf8_valid(bound->value))
        return value_null();
    const Value value = statistics_read_bound(leaf, bound->value);
    // A zero does not say which zero is there.
    const bool is_vague = value.kind == VALUE_REAL && !(value.real < 0 || value.real > 0);
    return is_vague ? value_null() : value;
}

bool copy_trusted_measure(const WriterLeaf *leaf, const ParquetFile *file, const SchemaNode *node,
                          const ColumnChunk *chunk, Measure *out)
{
    const ChunkStatistics *statistics = &chunk->statistics;
    *out = (Measure){.level_count = chunk->value_count,
                     .null_count = copy_trusted_null_count(file, node, chunk)};
    if (out->null_count < 0 || !copy_trusts_bounds(file, node))
        return false;
    if (out->null_count == chunk->value_count)
        return !statistics->min.present && !statistics->max.present;
    if (leaf_is_real(leaf) && statistics->nan_count != 0)
        return false;
    out->lower = trusted_bound(leaf, &statistics->min);
    out->upper = trusted_bound(leaf, &statistics->max);
    return out->lower.kind != VALUE_NULL && out->upper.kind != VALUE_NULL &&
           value_compare(out->lower, out->upper) <= 0;
}
