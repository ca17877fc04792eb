#include "storage/column/column.h"

#include <assert.h>
#include <stdlib.h>

static bool has_offsets(const Type *type)
{
    return type_is_variable(type) || type->kind == TYPE_LIST || type->kind == TYPE_MAP;
}

Column column_of(const Type *type)
{
    Column column = {.type = type, .child_count = type->field_count};
    if (has_offsets(type))
        buffer_append_le32(&column.offsets, 0);
    if (type->field_count)
        column.children = heap_alloc(type->field_count, sizeof *column.children);
    for (size_t i = 0; i < type->field_count; i++)
        column.children[i] = column_of(&type->fields[i].type);
    return column;
}

static void free_deferred(void *column)
{
    column_free(column);
}

Column *column_in(Arena *arena, const Type *type)
{
    Column *column = ARENA_NEW(arena, Column);
    *column = column_of(type);
    arena_defer(arena, free_deferred, column);
    return column;
}

void column_free(Column *column)
{
    for (size_t i = 0; i < column->child_count; i++)
        column_free(&column->children[i]);
    free(column->children);
    buffer_free(&column->valid);
    buffer_free(&column->values);
    buffer_free(&column->offsets);
    *column = (Column){0};
}

void column_clear(Column *column)
{
    column->count = column->null_count = column->valid.size = column->values.size = 0;
    column->offsets.size = has_offsets(column->type) ? sizeof(uint32_t) : 0;
    for (size_t i = 0; i < column->type->field_count; i++)
        column_clear(&column->children[i]);
}

size_t column_size(const Column *column)
{
    size_t size = column->valid.size + column->values.size + column->offsets.size;
    for (size_t i = 0; i < column->type->field_count; i++)
        size += column_size(&column->children[i]);
    return size;
}

Value column_get(const Column *column, size_t slot)
{
    const Type *type = column->type;
    const ValueKind kind = value_kind_of(type);
    if (kind == VALUE_NULL || column_is_null(column, slot))
        return value_null();
    if (type_is_variable(type)) {
        const uint32_t start = column_offsets(column)[slot], end = column_offsets(column)[slot + 1];
        return value_bytes(end > start ? bytes_at(column->values.data + start, end - start)
                                       : bytes_of(""));
    }

    const size_t width = type_width(type);
    const uint8_t *at = column->values.data + slot * width;
    if (kind == VALUE_BYTES)
        return value_bytes(bytes_at(at, width));
    if (kind == VALUE_DECIMAL)
        return value_decimal(*(const Int128 *)(const void *)at);
    if (kind == VALUE_REAL)
        return value_real(width == 4 ? *(const float *)(const void *)at
                                     : *(const double *)(const void *)at);
    return value_integer(width == 8   ? (int64_t)load_le64(at)
                         : width == 4 ? (int32_t)load_le32(at)
                                      : *at);
}

// Starts keeping a byte a slot, once the first null arrives.
static void keep_validity(Column *column)
{
    if (!column->valid.size)
        memset(buffer_extend(&column->valid, column->count), 1, column->count);
}

void column_add_slots(Column *column, const uint8_t *valid, size_t count)
{
    size_t nulls = 0;
    for (size_t i = 0; valid && i < count; i++)
        nulls += !valid[i];
    if (nulls) {
        keep_validity(column);
        buffer_append(&column->valid, valid, count);
    } else if (column->valid.size) {
        memset(buffer_extend(&column->valid, count), 1, count);
    }
    column->count += count;
    column->null_count += nulls;
}

static void append_offset(Column *column, size_t offset)
{
    assert(offset <= UINT32_MAX);
    buffer_append_le32(&column->offsets, (uint32_t)offset);
}

void column_append(Column *column, Value value)
{
    const Type *type = column->type;
    if (value.kind == VALUE_NULL) {
        column_append_nulls(column, 1);
        return;
    }
    assert(value.kind == value_kind_of(type));
    if (value.kind == VALUE_DECIMAL)
        buffer_append(&column->values, &value.decimal, sizeof value.decimal);
    else
        value_append_binary(&column->values, type, value);
    if (type_is_variable(type))
        append_offset(column, column->values.size);
    else
        assert(column->values.size == (column->count + 1) * type_width(type));
    column_add_slots(column, NULL, 1);
}

void column_append_nulls(Column *column, size_t count)
{
    const Type *type = column->type;
    if (has_offsets(type)) {
        const uint32_t end = column_offsets(column)[column->count];
        for (size_t i = 0; i < count; i++)
            append_offset(column, end);
    } else if (type->kind == TYPE_STRUCT) {
        for (size_t i = 0; i < type->field_count; i++)
            column_append_nulls(&column->children[i], count);
    } else {
        const size_t size = count * type_width(type);
        memset(buffer_extend(&column->values, size), 0, size);
    }
    if (count) {
        keep_validity(column);
        memset(buffer_extend(&column->valid, count), 0, count);
    }
    column->count += count;
    column->null_count += count;
}

void column_end_slot(Column *column)
{
    if (has_offsets(column->type))
        append_offset(column, column->children[0].count);
    column_add_slots(column, NULL, 1);
}

// Copies the slots' contents, but does not count them.
static void append_contents(Column *column, const Column *from, size_t first, size_t count)
{
    const Type *type = column->type;
    size_t start = first, length = count; // In `values` or the children.
    if (has_offsets(type)) {
        const uint32_t *offsets = column_offsets(from) + first;
        start = offsets[0];
        length = offsets[count] - start;
        const size_t base = load_le32(column->offsets.data + column->offsets.size - 4);
        assert(base + length <= UINT32_MAX);
        uint32_t *out = (uint32_t *)(void *)buffer_extend(&column->offsets, count * sizeof *out);
        for (size_t i = 0; i < count; i++)
            out[i] = (uint32_t)(base + (offsets[i + 1] - start));
    }
    for (size_t i = 0; i < type->field_count; i++)
        column_append_range(&column->children[i], &from->children[i], start, length);
    const size_t width = type_is_variable(type) ? 1 : type_width(type);
    if (width && length)
        buffer_append(&column->values, from->values.data + start * width, length * width);
}

void column_append_range(Column *column, const Column *from, size_t first, size_t count)
{
    assert(first + count <= from->count);
    append_contents(column, from, first, count);
    column_add_slots(column, from->valid.size ? from->valid.data + first : NULL, count);
}

// Inlined with each common width, so that the copy is one move.
static inline void gather(uint8_t *out, const uint8_t *values, size_t width, const uint32_t *slots,
                          size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * width, values + slots[i] * width, width);
}

static void gather_fixed(Column *column, const Column *from, const uint32_t *slots, size_t count)
{
    const size_t width = type_width(column->type);
    uint8_t *out = buffer_extend(&column->values, count * width);
    if (width == 4)
        gather(out, from->values.data, 4, slots, count);
    else if (width == 8)
        gather(out, from->values.data, 8, slots, count);
    else if (width == 16)
        gather(out, from->values.data, 16, slots, count);
    else if (width)
        gather(out, from->values.data, width, slots, count);
}

void column_append_slots(Column *column, const Column *from, const uint32_t *slots, size_t count)
{
    if (has_offsets(column->type)) {
        for (size_t i = 0, run; i < count; i += run) {
            for (run = 1; i + run < count && slots[i + run] == slots[i] + run;)
                run++;
            append_contents(column, from, slots[i], run);
        }
    } else if (column->type->kind == TYPE_STRUCT) {
        for (size_t i = 0; i < column->type->field_count; i++)
            column_append_slots(&column->children[i], &from->children[i], slots, count);
    } else {
        gather_fixed(column, from, slots, count);
    }

    SCOPED(buffer_free) Buffer valid = {0};
    if (from->null_count)
        gather(buffer_extend(&valid, count), from->valid.data, 1, slots, count);
    column_add_slots(column, valid.data, count);
}

const Column *column_find(const Column *batch, int32_t field_id)
{
    for (size_t i = 0; batch->type->kind == TYPE_STRUCT && i < batch->type->field_count; i++) {
        assert(batch->children);
        const Column *child = &batch->children[i];
        if (batch->type->fields[i].id != field_id)
            child = column_find(child, field_id);
        if (child)
            return child;
    }
    return NULL;
}

void column_append_key(Buffer *out, const Column *column, size_t slot)
{
    if (!type_is_nested(column->type) || column_is_null(column, slot)) {
        value_append_key(out, column_get(column, slot));
        return;
    }
    const bool is_struct = column->type->kind == TYPE_STRUCT;
    const size_t first = is_struct ? slot : column_offsets(column)[slot];
    const size_t end = is_struct ? slot + 1 : column_offsets(column)[slot + 1];
    value_append_key(out, value_integer((int64_t)(end - first)));
    for (size_t i = 0; i < column->type->field_count; i++) {
        for (size_t element = first; element < end; element++)
            column_append_key(out, &column->children[i], element);
    }
}
