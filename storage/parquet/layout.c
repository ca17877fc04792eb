// Also holds parquet_schema(), which gives each part of a layout its Iceberg type.
#include "storage/parquet/layout.h"

#include "base/map.h"
#include "base/text.h"
#include "storage/parquet/convert.h"

#include <assert.h>

Layout layout_of_root(const ParquetFile *file)
{
    return (Layout){.kind = LAYOUT_STRUCT,
                    .node = &file->root,
                    .required = true,
                    .child_count = (size_t)file->root.element.child_count};
}

static bool is_repeated(const SchemaNode *node)
{
    return node->element.repetition == REPETITION_REPEATED;
}

// The backward-compatibility rules for lists, in the specification's order.
static bool is_two_level(const SchemaNode *list, const SchemaNode *entries)
{
    const char *name = entries->element.name, *list_name = list->element.name;
    return entries->element.child_count != 1 || is_repeated(&entries->children[0]) ||
           text_equal(name, "array") ||
           (text_starts_with(name, list_name) && text_equal(name + strlen(list_name), "_tuple"));
}

// One value of the node, whether or not the node is repeated.
static Status layout_of_value(const SchemaNode *node, Layout *out, Error *err)
{
    const SchemaElement *element = &node->element;
    *out = (Layout){.kind = schema_node_is_leaf(node) ? LAYOUT_LEAF : LAYOUT_STRUCT,
                    .node = node,
                    .required = element->repetition != REPETITION_OPTIONAL,
                    .definition = node->max_definition,
                    .child_count = (size_t)element->child_count};
    if (element->logical.kind == LOGICAL_VARIANT)
        return FAIL(err, ERR_UNSUPPORTED, "variant is not supported");
    if (out->kind == LAYOUT_LEAF)
        return OK;

    const SchemaNode *entries =
        element->child_count == 1 && is_repeated(&node->children[0]) ? &node->children[0] : NULL;
    const int32_t entry_fields = entries ? entries->element.child_count : 0;
    if (element->logical.kind == LOGICAL_LIST) {
        if (!entries)
            return FAIL(err, ERR_UNSUPPORTED, "a list does not hold one repeated field");
        out->kind = LAYOUT_LIST;
        out->entries = entries;
        out->entries_are_elements = is_two_level(node, entries);
    } else if (element->logical.kind == LOGICAL_MAP ||
               (element->converted == CONVERTED_MAP_KEY_VALUE && entry_fields)) {
        if (entry_fields < 1 || entry_fields > 2)
            return FAIL(err, ERR_UNSUPPORTED, "a map does not hold repeated keys and values");
        out->kind = LAYOUT_MAP;
        out->entries = entries;
        out->child_count = (size_t)entry_fields;
    }
    return OK;
}

Status layout_child(const Layout *parent, size_t index, Layout *out, Error *err)
{
    assert(index < parent->child_count);
    if (parent->entries_are_elements)
        return layout_of_value(parent->entries, out, err);
    const SchemaNode *node = &(parent->entries ? parent->entries : parent->node)->children[index];
    if (!is_repeated(node))
        return layout_of_value(node, out, err);
    // Outside a list, a repeated field is a list that is never null.
    *out = (Layout){.kind = LAYOUT_LIST,
                    .node = node,
                    .required = true,
                    .definition = (uint8_t)(node->max_definition - 1),
                    .entries = node,
                    .entries_are_elements = true,
                    .child_count = 1};
    return OK;
}

typedef struct SchemaBuilder {
    Arena *arena;
    bool keeps_ids;
    int32_t last_id;
    const SchemaNode *at; // The node being looked at, for errors.
} SchemaBuilder;

static Status build_type(SchemaBuilder *builder, const Layout *layout, int depth, Type *out,
                         Error *err);

static Status build_field(SchemaBuilder *builder, const Layout *parent, TypeKind parent_kind,
                          size_t index, int depth, Field *out, Error *err)
{
    Layout layout;
    const Status status = layout_child(parent, index, &layout, err);
    builder->at = layout.node;
    TRY(status);
    TRY(build_type(builder, &layout, depth, &out->type, err));
    const SchemaElement *element = &layout.node->element;
    if (builder->keeps_ids) // A repeated field is both a list and its element.
        out->id = element->has_field_id && layout.node != parent->node ? element->field_id : -1;
    const bool is_key = parent_kind == TYPE_MAP && index == 0;
    out->required = (layout.required || is_key) && out->type.kind != TYPE_UNKNOWN;
    if (parent_kind == TYPE_STRUCT)
        out->name = arena_strdup(builder->arena, element->name);
    else
        out->name = parent_kind == TYPE_LIST ? "element" : is_key ? "key" : "value";
    builder->at = layout.node;
    return OK;
}

static Status build_type(SchemaBuilder *builder, const Layout *layout, int depth, Type *out,
                         Error *err)
{
    if (layout->kind == LAYOUT_LEAF)
        return convert_natural_type(&layout->node->element, out, err);
    if (depth >= TYPE_DEPTH_MAX)
        return FAIL(err, ERR_UNSUPPORTED, "it nests more than %d deep", TYPE_DEPTH_MAX);
    const size_t count = layout->child_count;
    if (!layout->node->leaf_count && depth)
        return FAIL(err, ERR_UNSUPPORTED, "it is a group with no columns");
    TRY(arena_check(builder->arena, count, sizeof(Field), err));

    const TypeKind kind = layout->kind == LAYOUT_STRUCT ? TYPE_STRUCT
                          : count == 1                  ? TYPE_LIST
                                                        : TYPE_MAP;
    Field *fields = ARENA_ARRAY(builder->arena, Field, count);
    *out = (Type){.kind = kind, .fields = fields, .field_count = count};
    for (size_t i = 0; i < count; i++) // Siblings first, as Iceberg numbers a new table's fields.
        fields[i].id = ++builder->last_id;

    SCOPED(arena_release) Arena scratch = {0};
    Map names = {0};
    for (size_t i = 0; i < count; i++) {
        TRY(build_field(builder, layout, kind, i, depth + 1, &fields[i], err));
        if (map_has(&names, bytes_of(fields[i].name)))
            return FAIL(err, ERR_UNSUPPORTED, "two columns have this name");
        map_put(&names, bytes_of(fields[i].name), NULL, &scratch);
    }
    return OK;
}

static Status build_schema(const ParquetFile *file, bool keeps_ids, Arena *arena, Type *out,
                           Error *err)
{
    SchemaBuilder builder = {.arena = arena, .keeps_ids = keeps_ids, .at = &file->root};
    const Layout root = layout_of_root(file);
    TRY_WITH(build_type(&builder, &root, 0, out, err), err, "%s: column %s", file->location,
             schema_node_path(builder.at, arena));
    TRY_WITH(type_check_fixed_size(out, err) == OK ? OK : ERR_TOO_LARGE, err, "%s", file->location);
    return OK;
}

Status parquet_schema(const ParquetFile *file, Arena *arena, Type *out, Error *err)
{
    return build_schema(file, false, arena, out, err);
}

Status parquet_stored_schema(const ParquetFile *file, Arena *arena, Type *out, Error *err)
{
    return build_schema(file, true, arena, out, err);
}
