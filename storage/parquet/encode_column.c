#include "storage/parquet/encode_column.h"

#include "storage/parquet/flat_rows.h"

#include <assert.h>

// Some slots of a column. A null or empty parent owns no slot of a list's child, so the rows of a
// batch lead to one run of slots at each depth.
typedef struct Slots {
    const Column *column;
    size_t first, end;
} Slots;

void shredded_clear(Shredded *shredded)
{
    shredded->definitions.size = shredded->repetitions.size = shredded->values.size = 0;
    shredded->ids.size = shredded->ids_weight = 0;
    shredded->row_count = shredded->level_count = shredded->value_count = 0;
}

void shredded_free(Shredded *shredded)
{
    buffer_free(&shredded->definitions);
    buffer_free(&shredded->repetitions);
    buffer_free(&shredded->values);
    buffer_free(&shredded->ids);
    shredded_clear(shredded);
}

static bool is_repeated(const Column *column)
{
    return column->type->kind == TYPE_LIST || column->type->kind == TYPE_MAP;
}

static Slots descend(Slots slots, size_t child)
{
    const Column *parent = slots.column;
    if (is_repeated(parent) && slots.first < slots.end) {
        slots.first = column_offsets(parent)[slots.first];
        slots.end = column_offsets(parent)[slots.end];
    }
    slots.column = &parent->children[child];
    return slots;
}

Status encode_check_required(const WriterLeaf *leaf, const Column *batch, Error *err)
{
    const Column *column = batch;
    size_t inherited = 0; // Nulls that only echo those of a struct.
    for (size_t i = 0; i < leaf->step_count; i++) {
        column = &column->children[leaf->steps[i].child];
        assert(column->type->kind == leaf->steps[i].field->type.kind);
        assert(column->null_count >= inherited);
        if (!leaf->steps[i].optional && column->null_count > inherited)
            return FAIL(err, ERR_INVALID, "a null in required field %s", leaf->steps[i].path);
        inherited = is_repeated(column) ? 0 : column->null_count;
    }
    return OK;
}

size_t encode_size_bound(const WriterLeaf *leaf, const Column *batch, size_t first, size_t end)
{
    Slots slots = {batch, first, end};
    size_t level_count = end - first;
    for (size_t i = 0; i < leaf->step_count; i++) {
        const bool repeated = is_repeated(slots.column);
        slots = descend(slots, leaf->steps[i].child);
        if (repeated)
            level_count += slots.end - slots.first;
    }
    const size_t level_kinds = leaf->max_repetition ? 2 : leaf->max_definition ? 1 : 0;
    const size_t count = slots.end - slots.first;
    size_t size = level_count * level_kinds + count * leaf->width;
    if (!leaf->width && count) {
        const uint32_t *offsets = column_offsets(slots.column);
        size += count * sizeof(uint32_t) + offsets[slots.end] - offsets[slots.first];
    }
    return size;
}

static bool fits(const WriterLeaf *leaves, size_t leaf_count, const Column *batch, size_t first,
                 size_t end, size_t room)
{
    size_t size = 0;
    for (size_t i = 0; i < leaf_count; i++)
        size += encode_size_bound(&leaves[i], batch, first, end);
    return size <= room;
}

size_t encode_fit(const WriterLeaf *leaves, size_t leaf_count, const Column *batch, size_t first,
                  size_t end, size_t room)
{
    if (fits(leaves, leaf_count, batch, first, end, room))
        return end;
    size_t fitting = first;
    while (end - fitting > 1) {
        const size_t middle = fitting + (end - fitting) / 2;
        if (fits(leaves, leaf_count, batch, first, middle, room))
            fitting = middle;
        else
            end = middle;
    }
    return fitting;
}

// Levels grow from the root down, at the end of `out`. A level that has reached `live` has a slot
// at the present depth; the others ended at a null or empty list above it.
typedef struct Levels {
    Shredded *out;
    size_t start;
    uint8_t live, repetition;
} Levels;

// A null struct's children are null too, so each optional field simply adds its validity.
static void define_optional(const Levels *levels, Slots slots)
{
    if (slots.first == slots.end)
        return;
    uint8_t *restrict definitions = levels->out->definitions.data + levels->start;
    const size_t count = levels->out->definitions.size - levels->start;
    const uint8_t live = levels->live;
    if (!slots.column->null_count) {
        for (size_t i = 0; i < count; i++)
            definitions[i] = (uint8_t)(definitions[i] + (definitions[i] >= live));
        return;
    }
    const uint8_t *restrict valid = slots.column->valid.data + slots.first;
    if (count == slots.end - slots.first) {
        for (size_t i = 0; i < count; i++)
            definitions[i] = (uint8_t)(definitions[i] + valid[i]);
        return;
    }
    for (size_t i = 0; i < count; i++)
        if (definitions[i] >= live)
            definitions[i] = (uint8_t)(definitions[i] + *valid++);
}

// Gives each element of each list a level of its own, in place, by working from the back.
// `defined` is the level of a list that has elements.
static void define_repeated(Levels *levels, Slots slots, uint8_t defined)
{
    const uint32_t *offsets = column_offsets(slots.column);
    size_t extra = 0;
    for (size_t slot = slots.first; slot < slots.end; slot++)
        extra += MAX(offsets[slot + 1] - offsets[slot], 1) - 1;

    Shredded *out = levels->out;
    size_t from = out->definitions.size, to = from + extra, slot = slots.end;
    buffer_extend(&out->definitions, extra);
    buffer_extend(&out->repetitions, extra);
    uint8_t *definitions = out->definitions.data, *repetitions = out->repetitions.data;
    const uint8_t repetition = ++levels->repetition;
    while (from-- > levels->start) {
        uint32_t length = 0;
        if (definitions[from] >= levels->live) {
            slot--;
            length = offsets[slot + 1] - offsets[slot];
        }
        for (uint32_t i = 1; i < length; i++) {
            definitions[--to] = defined;
            repetitions[to] = repetition;
        }
        definitions[--to] = length ? defined : definitions[from];
        repetitions[to] = repetitions[from];
    }
    levels->live = defined;
}

// Returns the leaf's slots.
static Slots append_levels(const WriterLeaf *leaf, Slots slots, Shredded *out)
{
    const size_t row_count = slots.end - slots.first;
    Levels levels = {.out = out, .start = out->definitions.size};
    if (leaf->max_definition)
        memset(buffer_extend(&out->definitions, row_count), 0, row_count);
    if (leaf->max_repetition)
        memset(buffer_extend(&out->repetitions, row_count), 0, row_count);

    uint8_t defined = 0;
    for (size_t i = 0; i < leaf->step_count; i++) {
        slots = descend(slots, leaf->steps[i].child);
        if (leaf->steps[i].optional) {
            define_optional(&levels, slots);
            defined++;
        }
        if (is_repeated(slots.column))
            define_repeated(&levels, slots, ++defined);
    }
    out->row_count += row_count;
    out->level_count = leaf->max_definition ? out->definitions.size : out->row_count;
    return slots;
}

static void append_fixed(Slots slots, size_t width, Shredded *out)
{
    size_t count = slots.end - slots.first;
    const uint8_t *values = slots.column->values.data + slots.first * width;
    uint8_t *at = buffer_reserve(&out->values, count * width + PLAIN_SLACK);
    if (slots.column->null_count)
        count = items_keep(values, width, slots.column->valid.data + slots.first, count, at);
    else
        memcpy(at, values, count * width);
    out->values.size += count * width;
    out->value_count += count;
}

static void append_byte_arrays(Slots slots, Shredded *out)
{
    const Column *column = slots.column;
    const uint32_t *offsets = column_offsets(column);
    const uint8_t *valid = column->null_count ? column->valid.data : NULL;
    const Bytes data = buffer_bytes(&column->values);
    const size_t size =
        (slots.end - slots.first) * sizeof(uint32_t) + offsets[slots.end] - offsets[slots.first];
    uint8_t *at = buffer_reserve(&out->values, size + PLAIN_SLACK);
    size_t count = 0;
    for (size_t slot = slots.first; slot < slots.end; slot++) {
        const uint32_t offset = offsets[slot], length = offsets[slot + 1] - offset;
        const size_t present = valid ? valid[slot] : 1;
        memcpy(at, &length, sizeof length);
        if (length <= PLAIN_SLACK && (size_t)offset + PLAIN_SLACK <= data.size)
            memcpy(at + sizeof length, data.data + offset, PLAIN_SLACK);
        else if (length)
            memcpy(at + sizeof length, data.data + offset, length);
        at += present * sizeof length + length;
        count += present;
    }
    out->values.size = (size_t)(at - out->values.data);
    out->value_count += count;
}

// Returns whether all of them fit in `width` bytes.
static inline __attribute__((always_inline)) bool append_decimals_as(Slots slots, size_t width,
                                                                     bool big_endian, Shredded *out)
{
    const uint8_t *values = slots.column->values.data;
    const uint8_t *valid = slots.column->null_count ? slots.column->valid.data : NULL;
    uint8_t *start = buffer_reserve(&out->values, (slots.end - slots.first) * width + PLAIN_SLACK);
    uint8_t *at = start;
    const size_t spare_bits = (sizeof(Int128) - width) * 8;
    bool fit = true;
    for (size_t slot = slots.first; slot < slots.end; slot++) {
        Int128 unscaled;
        memcpy(&unscaled, values + slot * sizeof unscaled, sizeof unscaled);
        const Uint128 raised = (Uint128)unscaled << spare_bits;
        fit &= (Int128)raised >> spare_bits == unscaled;
        if (big_endian) {
            const uint64_t words[] = {__builtin_bswap64((uint64_t)(raised >> 64)),
                                      __builtin_bswap64((uint64_t)raised)};
            memcpy(at, words, sizeof words);
        } else {
            memcpy(at, &unscaled, width);
        }
        at += valid ? valid[slot] * width : width;
    }
    out->values.size += (size_t)(at - start);
    out->value_count += (size_t)(at - start) / width;
    return fit;
}

static bool append_decimals(const WriterLeaf *leaf, Slots slots, Shredded *out)
{
    switch (leaf->element->physical) {
    case PHYSICAL_INT32:
        return append_decimals_as(slots, 4, false, out);
    case PHYSICAL_INT64:
        return append_decimals_as(slots, 8, false, out);
    default:
        return append_decimals_as(slots, leaf->width, true, out);
    }
}

Status encode_rows(const WriterLeaf *leaf, const Column *batch, size_t first, size_t end,
                   Shredded *out, Error *err)
{
    const Slots slots = append_levels(leaf, (Slots){batch, first, end}, out);
    if (slots.first == slots.end)
        return OK;
    if (!leaf->width)
        append_byte_arrays(slots, out);
    else if (leaf->field->type.kind != TYPE_DECIMAL)
        append_fixed(slots, leaf->width, out);
    else if (!append_decimals(leaf, slots, out))
        return FAIL(err, ERR_INVALID, "a value has too many digits for %s",
                    type_name(&leaf->field->type).text);
    return OK;
}
