// Reads one column of a file in two steps: it stages whole rows, as levels and a Column of values,
// and then hands them on. Nobody knows how large rows are until they are decoded, so each leaf
// stages what fits its share of memory, and a batch takes as many rows as all of them have.
#pragma once
#include "storage/parquet/pages.h"
#include "storage/parquet/plan.h"

// Where a leaf stands in its current page. Skipping only counts; decoders catch up when needed.
typedef struct PagePlace {
    size_t levels_left; // Neither staged nor skipped.
    size_t levels_behind, values_behind;
    bool levels_open, values_open;
    LevelDecoder repetitions, definitions;
    size_t ahead_first, ahead_count; // Repetition levels in `ahead`, which count as left.
} PagePlace;

typedef struct LeafReader {
    const PlanLeaf *plan;
    PageReader pages;
    PagePlace page;
    ValueDecoder decoder;
    uint8_t *ahead; // SLICE_VALUES repetition levels, which show where rows end.
    int64_t row;    // In the row group, of the first row that is not staged.

    Buffer repetitions, definitions; // Each empty when its maximum is 0.
    Column values;                   // Zeroed when only levels are needed.
    size_t level_count;
    size_t rows_staged; // And not yet taken.
    size_t levels_taken, slots_taken;
    size_t row_size;      // Bytes to expect of a staged row.
    Buffer raw, raw_ends; // Values on their way to a conversion.
} LeafReader;

// Rows taken from a leaf, which last until it next stages.
typedef struct LeafRows {
    const uint8_t *repetitions, *definitions; // NULL when the maximum is 0.
    size_t level_count;
    Column *values;
    size_t first_slot, slot_count;
    bool is_all; // Nothing else needs `values`, so its buffers may be swapped for empty ones.
} LeafRows;

// Borrows the plan and the fetcher. Pair with leaf_free().
void leaf_init(LeafReader *leaf, const PlanLeaf *plan, const Fetcher *fetcher);
void leaf_free(LeafReader *leaf);

// Stands at the first row of a row group that has rows.
void leaf_start_group(LeafReader *leaf, const RowGroup *group);

// Stages rows of the group from `row` on, unless some still are: at least one, at most `count`,
// and no more once they take `size` bytes.
MUST_USE Status leaf_stage(LeafReader *leaf, int64_t row, size_t count, size_t size, Error *err);

LeafRows leaf_take(LeafReader *leaf, size_t count); // Of the staged rows.

// In place of staging, for a leaf at the top level whose row group is read from start to end.
// Gives how many rows can be taken next, at least one, and the bytes to expect of each.
MUST_USE Status leaf_foresee_flat(LeafReader *leaf, size_t *out_rows, size_t *out_row_size,
                                  Error *err);
// Takes up to SLICE_VALUES of those. If any is null, `valid` gets a byte for each. The caller then
// takes the *out_present values from the leaf's decoder.
MUST_USE Status leaf_take_flat(LeafReader *leaf, size_t count, uint8_t *valid, size_t *out_present,
                               Error *err);
