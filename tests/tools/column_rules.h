// Holds what a reader gives to the rules of column.h.
#pragma once
#include "storage/column/column.h"

#include <assert.h>

static inline void check_nulls(const Column *column)
{
    const size_t width = type_width(column->type);
    size_t nulls = 0;
    assert(column->valid.size == 0 || column->valid.size == column->count);
    for (size_t slot = 0; slot < column->valid.size; slot++) {
        assert(column->valid.data[slot] <= 1);
        if (column->valid.data[slot])
            continue;
        nulls++;
        for (size_t i = 0; i < width; i++)
            assert(column->values.data[slot * width + i] == 0);
        if (column->offsets.size)
            assert(column_offsets(column)[slot] == column_offsets(column)[slot + 1]);
        for (size_t i = 0; column->type->kind == TYPE_STRUCT && i < column->type->field_count; i++)
            assert(column_is_null(&column->children[i], slot));
    }
    assert(nulls == column->null_count);
}

// Aborts unless the column keeps the rules of column.h.
static inline void check_column(const Column *column, size_t count)
{
    size_t inner = count;
    assert(column->count == count);
    if (column->offsets.size) {
        const uint32_t *offsets = column_offsets(column);
        assert(column->offsets.size == (count + 1) * sizeof *offsets && offsets[0] == 0);
        for (size_t i = 0; i < count; i++)
            assert(offsets[i] <= offsets[i + 1]);
        inner = offsets[count];
    }
    const size_t width = type_is_variable(column->type) ? 1 : type_width(column->type);
    assert(column->values.size == inner * width);
    for (size_t i = 0; i < column->type->field_count; i++)
        check_column(&column->children[i], inner);
    check_nulls(column);
}
