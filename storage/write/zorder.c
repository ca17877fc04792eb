#include "storage/write/zorder.h"

#include "storage/column/sort_key.h"
#include "storage/iceberg/cluster_by.h"
#include "storage/write/sorter.h"

#include <xxhash.h>

#define SAMPLE_VALUES 32768 // Over all columns.
#define SAMPLE_KEY_BYTES 128
#define RANK_BITS 16

// A value of the sample, which stands for those above the one before it too.
typedef struct Step {
    Bytes key;
    uint16_t rank;
} Step;

typedef struct Axis {
    const PlacementPart *part;
    VEC(Step) steps;
} Axis;

struct Curve {
    Axis axes[ZORDER_COLUMNS_MAX];
    size_t axis_count;
    uint64_t stride, rows_seen;
    bool is_ranked;
    Buffer key;
    Arena *arena;
};

Curve *curve_open(const Placement *placement, int64_t row_count, Arena *arena)
{
    Curve *curve = ARENA_NEW(arena, Curve);
    curve->axis_count = placement->parts.count;
    for (size_t i = 0; i < curve->axis_count; i++)
        curve->axes[i].part = &placement->parts.items[i];
    curve->stride = (uint64_t)row_count / (SAMPLE_VALUES / MAX(curve->axis_count, 1)) + 1;
    curve->arena = arena;
    buffer_tie(&curve->key, arena);
    return curve;
}

// Borrowed until the next call.
static Bytes key_of(Curve *curve, const Axis *axis, const Column *column, size_t row)
{
    curve->key.size = 0;
    sort_key_append(&curve->key, column_get(column, row), axis->part->descending,
                    axis->part->nulls_first);
    return bytes_at(curve->key.data, MIN(curve->key.size, SAMPLE_KEY_BYTES));
}

void curve_sample(Curve *curve, const Column *batch)
{
    for (size_t row = 0; row < batch->count; row++, curve->rows_seen++) {
        // Every nth row could fall in step with a pattern in the data.
        if (XXH3_64bits(&curve->rows_seen, sizeof curve->rows_seen) % curve->stride)
            continue;
        for (Axis *axis = curve->axes; axis < curve->axes + curve->axis_count; axis++) {
            const Bytes key = key_of(curve, axis, column_find(batch, axis->part->source->id), row);
            VEC_PUSH(curve->arena, axis->steps, (Step){arena_copy(curve->arena, key), 0});
        }
    }
}

static int by_key(const void *a, const void *b)
{
    return bytes_compare(((const Step *)a)->key, ((const Step *)b)->key);
}

// Equal values become one step with the rank of their middle, so that even a column of two values
// differs in its first bit.
static void rank_steps(Axis *axis)
{
    VEC_SORT(axis->steps, by_key);
    Step *steps = axis->steps.items;
    const size_t count = axis->steps.count;
    axis->steps.count = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && bytes_equal(steps[end].key, steps[first].key))
            end++;
        const size_t rank = ((first + end) << (RANK_BITS - 1)) / count;
        steps[axis->steps.count++] = (Step){steps[first].key, (uint16_t)rank};
    }
}

static uint16_t rank_of(const Axis *axis, Bytes key)
{
    size_t low = 0, high = axis->steps.count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (bytes_compare(axis->steps.items[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < axis->steps.count ? axis->steps.items[low].rank : UINT16_MAX;
}

void curve_add_keys(Curve *curve, const Column *batch, Column *keys)
{
    const size_t count = curve->axis_count;
    const Column *columns[ZORDER_COLUMNS_MAX];
    for (size_t i = 0; i < count; i++) {
        if (!curve->is_ranked)
            rank_steps(&curve->axes[i]);
        columns[i] = column_find(batch, curve->axes[i].part->source->id);
    }
    curve->is_ranked = true;
    for (size_t row = 0; row < batch->count; row++) {
        uint8_t woven[ZORDER_COLUMNS_MAX * RANK_BITS / 8] = {0};
        for (size_t i = 0; i < count; i++) {
            const Axis *axis = &curve->axes[i];
            const unsigned rank = rank_of(axis, key_of(curve, axis, columns[i], row));
            for (size_t bit = 0, at = i; bit < RANK_BITS; bit++, at += count)
                woven[at / 8] |= (uint8_t)((rank >> (RANK_BITS - 1 - bit) & 1) << (7 - at % 8));
        }
        buffer_append(&keys->values, woven, count * RANK_BITS / 8);
        sort_keys_end(keys);
    }
}
