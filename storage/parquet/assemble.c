#include "storage/parquet/assemble.h"

// The slots that a field has to fill.
typedef struct Slots {
    size_t count;
    const uint8_t *open; // 0 where the struct around the field is null; NULL if it never is.
} Slots;

static Status contradiction(const PlanNode *node, Error *err)
{
    return FAIL(err, ERR_CORRUPT, "column %s: its levels contradict each other or its neighbours'",
                node->path);
}

static Status check_room(const PlanNode *node, size_t used, size_t count, size_t size, Error *err)
{
    if (used > COLUMN_OFFSET_MAX || (size && count > (COLUMN_OFFSET_MAX - used) / size))
        return FAIL(err, ERR_TOO_LARGE, "column %s: its values are too large for one batch",
                    node->path);
    return OK;
}

static void append_copies(Column *column, const Column *constant, size_t count)
{
    static const uint32_t first_slot[SLICE_VALUES];
    for (size_t step; count; count -= step) {
        step = MIN(count, SLICE_VALUES);
        column_append_slots(column, constant, first_slot, step);
    }
}

static Status append_constant(const PlanNode *node, Slots slots, Column *column, Error *err)
{
    if (!node->constant) {
        column_append_nulls(column, slots.count);
        return OK;
    }
    TRY(check_room(node, column_size(column), slots.count, column_size(node->constant), err));
    if (!slots.open) {
        append_copies(column, node->constant, slots.count);
        return OK;
    }
    for (size_t first = 0, end = 0; first < slots.count; first = end) {
        while (end < slots.count && slots.open[end] == slots.open[first])
            end++;
        if (slots.open[first])
            append_copies(column, node->constant, end - first);
        else
            column_append_nulls(column, end - first);
    }
    return OK;
}

static Status append_leaf(const PlanNode *node, const LeafRows *rows, Column *column, Error *err)
{
    Column *staged = rows->values;
    if (!column->count && rows->is_all) {
        Column empty = *column;
        *column = *staged;
        column->type = empty.type;
        empty.type = staged->type;
        *staged = empty;
        return OK;
    }
    if (type_is_variable(column->type))
        TRY(check_room(node, column->values.size, staged->values.size, 1, err));
    column_append_range(column, staged, rows->first_slot, rows->slot_count);
    return OK;
}

// Gives a struct its slots. `valid` has room for a byte a level.
static void add_struct_slots(const PlanNode *node, const LeafRows *rows, uint8_t *restrict valid,
                             Column *column)
{
    const uint8_t *definitions = rows->definitions, *repetitions = rows->repetitions;
    const uint8_t definition = node->definition, least = node->slot_definition;
    const uint8_t repetition = node->repetition;
    const size_t count = rows->level_count;
    size_t slots = 0;
    for (; !repetitions && slots < count; slots++)
        valid[slots] = definitions[slots] >= definition;
    for (size_t i = 0; repetitions && i < count; i++) {
        valid[slots] = definitions[i] >= definition;
        slots += (size_t)((repetitions[i] <= repetition) & (definitions[i] >= least));
    }
    column_add_slots(column, valid, slots);
}

// Gives a list or a map its slots and offsets, or says that an entry has no list to belong to.
// Lengths vary at random, so the loop has no branches.
static bool add_list_slots(const PlanNode *node, const LeafRows *rows, uint8_t *restrict valid,
                           Column *column)
{
    const PlanNode levels = *node;
    const uint8_t *definitions = rows->definitions, *repetitions = rows->repetitions;
    const size_t count = rows->level_count;
    buffer_reserve(&column->offsets, count * sizeof(uint32_t));
    uint32_t *offsets = (uint32_t *)(void *)column->offsets.data + column->count;
    uint32_t end = offsets[0];
    size_t slots = 0;
    bool had_entry = false, stray = false;
    for (size_t i = 0; i < count; i++) {
        const bool starts = repetitions[i] <= levels.repetition;
        const bool has_entry = definitions[i] >= levels.entry_definition;
        stray |= !starts & !(had_entry & has_entry);
        had_entry = has_entry;
        valid[slots] = definitions[i] >= levels.definition;
        slots += (size_t)(starts & (definitions[i] >= levels.slot_definition));
        end += (uint32_t)(has_entry & (repetitions[i] <= levels.repetition + 1));
        offsets[slots] = end;
    }
    column->offsets.size += slots * sizeof(uint32_t);
    column_add_slots(column, valid, slots);
    return !stray;
}

static Status add_nested_slots(const PlanNode *node, const LeafRows *leaves, Slots slots,
                               Column *column, Error *err)
{
    const bool is_struct = column->type->kind == TYPE_STRUCT;
    if (is_struct && !node->definition) {
        column_add_slots(column, NULL, slots.count);
        return OK;
    }
    const LeafRows *rows = &leaves[node->leaf];
    SCOPED(buffer_free) Buffer scratch = {0};
    uint8_t *valid = buffer_reserve(&scratch, rows->level_count);
    if (is_struct) {
        add_struct_slots(node, rows, valid, column);
        return OK;
    }
    TRY(check_room(node, column->children[0].count, rows->level_count, 1, err));
    return add_list_slots(node, rows, valid, column) ? OK : contradiction(node, err);
}

static Status assemble(const PlanNode *node, const LeafRows *leaves, Slots slots, Column *column,
                       Error *err);

static Status append_nested(const PlanNode *node, const LeafRows *leaves, Slots slots,
                            Column *column, Error *err)
{
    const size_t first = column->count, nulls_before = column->null_count;
    TRY(add_nested_slots(node, leaves, slots, column, err));
    Slots inner = {.count = column->count - first};
    if (column->type->kind != TYPE_STRUCT)
        inner.count = column_offsets(column)[column->count] - column_offsets(column)[first];
    else if (column->null_count > nulls_before)
        inner.open = column->valid.data + first;
    for (size_t i = 0; i < column->type->field_count; i++)
        TRY(assemble(&node->children[i], leaves, inner, &column->children[i], err));
    return OK;
}

// Checks the slots from `first` on, of which `nulls` are null, against the struct around them.
static Status check_slots(const PlanNode *node, Slots slots, const Column *column, size_t first,
                          size_t nulls, Error *err)
{
    if (column->count - first != slots.count || (slots.open && !nulls))
        return contradiction(node, err);
    size_t closed = 0;
    if (slots.open) {
        const uint8_t *valid = column->valid.data + first;
        uint8_t escaped = 0;
        for (size_t i = 0; i < slots.count; i++)
            escaped |= valid[i] & (slots.open[i] ^ 1);
        if (escaped)
            return contradiction(node, err);
        closed = levels_count(slots.open, slots.count, 0);
    }
    if (!node->field->required || nulls == closed)
        return OK;
    return FAIL(err, ERR_UNSUPPORTED, "column %s: it is required, but the file has %s", node->path,
                node->kind == PLAN_CONSTANT ? "no values for it" : "a null in it");
}

static Status assemble(const PlanNode *node, const LeafRows *leaves, Slots slots, Column *column,
                       Error *err)
{
    const size_t first = column->count, nulls_before = column->null_count;
    if (node->kind == PLAN_CONSTANT)
        TRY(append_constant(node, slots, column, err));
    else if (node->kind == PLAN_LEAF)
        TRY(append_leaf(node, &leaves[node->leaf], column, err));
    else
        TRY(append_nested(node, leaves, slots, column, err));
    return check_slots(node, slots, column, first, column->null_count - nulls_before, err);
}

Status assemble_field(const PlanNode *field, const LeafRows *leaves, size_t count, Column *column,
                      Error *err)
{
    return assemble(field, leaves, (Slots){.count = count}, column, err);
}
