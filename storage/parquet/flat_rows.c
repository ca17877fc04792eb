#include "storage/parquet/flat_rows.h"

#include "storage/parquet/encode_column.h"

// Callers that pass a constant `width` get loops of their own.
#define SPECIALIZED static inline __attribute__((always_inline))

static inline const uint8_t *entry_at(const PlainEntries *entries, size_t width, uint32_t index)
{
    return entries->data + (width ? index * width : entries->starts[index]);
}

static size_t next_value_size(const FlatRows *rows, const FlatRows *taken)
{
    return plain_size(rows->indexes
                          ? entry_at(rows->entries, rows->width, rows->indexes[taken->value_count])
                          : rows->plain + taken->size,
                      rows->width);
}

static FlatRows first_rows(const FlatRows *rows, size_t rows_max, size_t level_size, size_t room)
{
    FlatRows taken = *rows;
    if (rows->row_count <= rows_max && rows->size + rows->row_count * level_size <= room)
        return taken;
    rows_max = MIN(rows_max, rows->row_count);
    if (rows->width && !rows->valid) {
        taken.row_count = taken.value_count = MIN(rows_max, room / (rows->width + level_size));
        taken.size = taken.row_count * rows->width;
        return taken;
    }
    taken.row_count = taken.value_count = taken.size = 0;
    for (; taken.row_count < rows_max; taken.row_count++) {
        const bool is_valid = !rows->valid || rows->valid[taken.row_count];
        const size_t size = taken.size + (is_valid ? next_value_size(rows, &taken) : 0);
        if (size + (taken.row_count + 1) * level_size > room)
            break;
        taken.size = size;
        taken.value_count += is_valid;
    }
    return taken;
}

FlatRows flat_rows_take(FlatRows *rows, size_t rows_max, size_t level_size, size_t room)
{
    const FlatRows taken = first_rows(rows, rows_max, level_size, room);
    rows->row_count -= taken.row_count;
    rows->value_count -= taken.value_count;
    rows->size -= taken.size;
    if (rows->valid)
        rows->valid += taken.row_count;
    if (rows->indexes)
        rows->indexes += taken.value_count;
    else if (taken.size)
        rows->plain += taken.size;
    return taken;
}

size_t entries_size(const PlainEntries *entries, size_t width, const uint32_t *indexes,
                    size_t count)
{
    if (width)
        return count * width;
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += plain_size(entry_at(entries, 0, indexes[i]), 0);
    return size;
}

SPECIALIZED void look_up(PlainEntries entries, size_t width, const uint32_t *indexes, size_t count,
                         uint8_t *out)
{
    for (size_t i = 0; i < count; i++) {
        const uint8_t *entry = entry_at(&entries, width, indexes[i]);
        const size_t size = plain_size(entry, width);
        if (size <= PLAIN_SLACK && width != 4 && width != 8)
            memcpy(out, entry, PLAIN_SLACK);
        else
            memcpy(out, entry, size);
        out += size;
    }
}

void entries_append(const PlainEntries *entries, size_t width, const uint32_t *indexes,
                    size_t count, Buffer *out)
{
    const size_t size = entries_size(entries, width, indexes, count);
    uint8_t *at = buffer_reserve(out, size + PLAIN_SLACK);
    out->size += size;
    if (width == 4)
        look_up(*entries, 4, indexes, count, at);
    else if (width == 8)
        look_up(*entries, 8, indexes, count, at);
    else
        look_up(*entries, width, indexes, count, at);
}

// Without a branch: every item is stored, and the next overwrites one that is not kept.
SPECIALIZED size_t keep_items(const uint8_t *items, size_t width, const uint8_t *keep, size_t count,
                              uint8_t *out)
{
    size_t kept = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        const size_t step = keep[i];
        memmove(out + kept * width, items + i * width, width);
        kept += step;
    }
    return kept;
}

size_t items_keep(const void *items, size_t width, const uint8_t *keep, size_t count, void *out)
{
    return width == 8   ? keep_items(items, 8, keep, count, out)
           : width == 4 ? keep_items(items, 4, keep, count, out)
           : width == 1 ? keep_items(items, 1, keep, count, out)
                        : keep_items(items, width, keep, count, out);
}
