#include "storage/parquet/plan.h"

#include "base/map.h"
#include "storage/parquet/layout.h"

#include <assert.h>

typedef struct Planner {
    const ParquetFile *file;
    const Projection *projection;
    Arena *arena, *scratch;
    Plan *plan;
    const char *path; // Of the field being planned, for errors.
} Planner;

// What a field's parent passes down to it.
typedef struct Scope {
    const char *path;
    const NameMapping *mapping; // For the parent's children, or NULL.
    uint8_t repetition, slot_definition;
} Scope;

static const char *child_path(const Planner *planner, const Scope *scope, const Field *field)
{
    return scope->path ? arena_printf(planner->arena, "%s.%s", scope->path, field->name)
                       : field->name;
}

static Status plan_absent(Planner *planner, PlanNode *node, Error *err)
{
    Column *constant = column_in(planner->arena, &node->field->type);
    TRY(projection_append_absent(planner->projection, node->field, constant, err));
    node->constant = column_is_null(constant, 0) ? NULL : constant;
    planner->plan->constant_size += column_size(constant);
    return OK;
}

static size_t add_leaf(Planner *planner, PlanLeaf leaf)
{
    VEC_PUSH(planner->arena, planner->plan->leaves, leaf);
    return planner->plan->leaves.count - 1;
}

// The leaf below a node that is cheapest to read, going by the first row group.
static const SchemaNode *smallest_leaf(const ParquetFile *file, const SchemaNode *node)
{
    size_t best = node->first_leaf;
    for (size_t i = best; file->group_count && i < node->first_leaf + node->leaf_count; i++)
        if (file->groups[0].chunks[i].uncompressed_size <
            file->groups[0].chunks[best].uncompressed_size)
            best = i;
    return file->leaves.items[best];
}

static Status plan_column(Planner *planner, const Layout *layout, const Scope *scope,
                          const MappedField *mapped, PlanNode *node, Error *err);

static const MappedField *find_mapped(const Scope *scope, const char *name)
{
    return scope->mapping ? name_mapping_find(scope->mapping, name) : NULL;
}

static Status plan_child(Planner *planner, const Layout *parent, size_t index, const Scope *scope,
                         const char *mapped_name, PlanNode *node, Error *err)
{
    Layout layout;
    TRY(layout_child(parent, index, &layout, err));
    return plan_column(planner, &layout, scope, find_mapped(scope, mapped_name), node, err);
}

// The columns of a struct by what can identify them. A key that two share maps to `ambiguous`.
typedef struct ColumnLookup {
    Map by_id, by_mapped_id;
    Map by_name; // Unless the projection is by name, only those that have no id.
} ColumnLookup;

static const SchemaNode ambiguous;

static void add_column(Map *map, Bytes key, const SchemaNode *column, Arena *arena)
{
    map_put(map, key, map_has(map, key) ? &ambiguous : column, arena);
}

static Bytes id_key(const int32_t *id)
{
    return bytes_at(id, sizeof *id);
}

static ColumnLookup index_columns(const Planner *planner, const Layout *layout, const Scope *scope)
{
    ColumnLookup lookup = {0};
    for (size_t i = 0; i < layout->child_count; i++) {
        const SchemaNode *column = &layout->node->children[i];
        const SchemaElement *element = &column->element;
        if (!column->leaf_count) // An empty group stores nothing.
            continue;
        if (element->has_field_id && !planner->projection->by_name) {
            add_column(&lookup.by_id, id_key(&element->field_id), column, planner->scratch);
            continue;
        }
        add_column(&lookup.by_name, bytes_of(element->name), column, planner->scratch);
        const MappedField *mapped = find_mapped(scope, element->name);
        if (mapped)
            add_column(&lookup.by_mapped_id, id_key(&mapped->field_id), column, planner->scratch);
    }
    return lookup;
}

// Finds a field's column, or NULL.
static Status match_column(const Planner *planner, const ColumnLookup *lookup, const Field *field,
                           const SchemaNode **out, Error *err)
{
    const Projection *projection = planner->projection;
    const SchemaNode *named = map_get(&lookup->by_name, bytes_of(field->name));
    *out = projection->by_name ? named : map_get(&lookup->by_id, id_key(&field->id));
    if (!*out && !projection_constant(projection, field->id)) {
        *out = map_get(&lookup->by_mapped_id, id_key(&field->id));
        // Reading such a column as null would lose it for good in a rewrite.
        if (named && !projection->mapping)
            return FAIL(err, ERR_UNSUPPORTED, "it has no field id, and there is no name mapping");
    }
    if (*out == &ambiguous)
        return FAIL(err, ERR_UNSUPPORTED, "more than one of the file's columns matches it");
    return OK;
}

static PlanNode start_node(Planner *planner, const Scope *scope, const Field *field)
{
    planner->path = child_path(planner, scope, field);
    return (PlanNode){.kind = PLAN_CONSTANT, .field = field, .path = planner->path};
}

static Status plan_struct_fields(Planner *planner, const Layout *layout, const Scope *scope,
                                 const Type *type, PlanNode *nodes, Error *err)
{
    const ColumnLookup lookup = index_columns(planner, layout, scope);
    for (size_t i = 0; i < type->field_count; i++) {
        nodes[i] = start_node(planner, scope, &type->fields[i]);
        const SchemaNode *column;
        TRY(match_column(planner, &lookup, &type->fields[i], &column, err));
        if (column)
            TRY(plan_child(planner, layout, (size_t)(column - layout->node->children), scope,
                           column->element.name, &nodes[i], err));
        else
            TRY(plan_absent(planner, &nodes[i], err));
    }
    return OK;
}

// Elements, keys and values cannot be added, dropped or moved, so their places identify them.
static Status plan_entry_fields(Planner *planner, const Layout *layout, const Scope *scope,
                                const Type *type, PlanNode *nodes, Error *err)
{
    for (size_t i = 0; i < type->field_count; i++) {
        nodes[i] = start_node(planner, scope, &type->fields[i]);
        const char *name = type->kind == TYPE_LIST ? "element" : i ? "value" : "key";
        if (i < layout->child_count)
            TRY(plan_child(planner, layout, i, scope, name, &nodes[i], err));
    }
    return OK;
}

static Status plan_nested(Planner *planner, const Layout *layout, const MappedField *mapped,
                          PlanNode *node, Error *err)
{
    const Type *type = &node->field->type;
    Scope inner = {node->path, mapped ? &mapped->children : NULL, node->repetition,
                   node->slot_definition};
    if (layout->entries) {
        inner.repetition = layout->entries->max_repetition;
        inner.slot_definition = node->entry_definition = layout->entries->max_definition;
    }
    PlanNode *children = ARENA_ARRAY(planner->arena, PlanNode, type->field_count);
    node->kind = PLAN_NESTED;
    node->children = children;
    node->leaf = planner->plan->leaves.count; // The first that its children add.
    planner->plan->has_nested = true;
    if (layout->entries)
        TRY(plan_entry_fields(planner, layout, &inner, type, children, err));
    else
        TRY(plan_struct_fields(planner, layout, &inner, type, children, err));

    if (node->leaf == planner->plan->leaves.count && (layout->entries || layout->definition))
        add_leaf(planner, (PlanLeaf){.node = smallest_leaf(planner->file, layout->node)});
    return OK;
}

static bool layout_suits(const Layout *layout, TypeKind kind)
{
    if (layout->kind == LAYOUT_MAP)
        return kind == TYPE_MAP || (kind == TYPE_LIST && layout->child_count == 1);
    return kind == (layout->kind == LAYOUT_LIST ? TYPE_LIST : TYPE_STRUCT);
}

static Status plan_column(Planner *planner, const Layout *layout, const Scope *scope,
                          const MappedField *mapped, PlanNode *node, Error *err)
{
    static const char *const names[] = {
        [LAYOUT_STRUCT] = "struct", [LAYOUT_LIST] = "list", [LAYOUT_MAP] = "map"};
    const Type *type = &node->field->type;
    const SchemaElement *element = &layout->node->element;
    node->repetition = scope->repetition;
    node->slot_definition = scope->slot_definition;
    node->definition = layout->definition;
    if (layout->kind != LAYOUT_LEAF) {
        if (!layout_suits(layout, type->kind))
            return FAIL(err, ERR_UNSUPPORTED, "%s cannot be read as %s", names[layout->kind],
                        type_name(type).text);
        if (!layout->node->leaf_count)
            return FAIL(err, ERR_UNSUPPORTED, "it is a group with no columns");
        return plan_nested(planner, layout, mapped, node, err);
    }
    if (element->logical.kind == LOGICAL_NULL) { // It has nulls of any type, and so no default.
        planner->plan->constant_size += type_width(type) + 1;
        return OK;
    }
    PlanLeaf leaf = {.node = layout->node, .type = type, .slot_definition = scope->slot_definition};
    TRY(conversion_plan(element, type, &leaf.conversion, err));
    node->kind = PLAN_LEAF;
    node->leaf = add_leaf(planner, leaf);
    return OK;
}

Status plan_projection(const ParquetFile *file, const Projection *projection, Arena *arena,
                       Plan *out, Error *err)
{
    const Type *type = projection->type;
    assert(type->kind == TYPE_STRUCT);
    TRY(projection_check(projection, file->has_field_ids, err));

    PlanNode *fields = ARENA_ARRAY(arena, PlanNode, type->field_count);
    *out = (Plan){.fields = fields};
    SCOPED(arena_release) Arena scratch = {0};
    Planner planner = {file, projection, arena, &scratch, out, ""};
    const Layout root = layout_of_root(file);
    const Scope scope = {.mapping = projection->by_name ? NULL : projection->mapping};
    TRY_WITH(plan_struct_fields(&planner, &root, &scope, type, fields, err), err, "column %s",
             planner.path);
    return OK;
}
