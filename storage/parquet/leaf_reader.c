#include "storage/parquet/leaf_reader.h"

#include <assert.h>
#include <stdlib.h>

void leaf_init(LeafReader *leaf, const PlanLeaf *plan, const Fetcher *fetcher)
{
    *leaf = (LeafReader){.plan = plan, .pages = {.fetcher = fetcher, .leaf = plan->node}};
    if (plan->type)
        leaf->values = column_of(plan->type);
    if (plan->node->max_repetition)
        leaf->ahead = heap_alloc(SLICE_VALUES, 1);
}

void leaf_free(LeafReader *leaf)
{
    pages_free(&leaf->pages);
    value_decoder_free(&leaf->decoder);
    free(leaf->ahead);
    buffer_free(&leaf->repetitions);
    buffer_free(&leaf->definitions);
    column_free(&leaf->values);
    buffer_free(&leaf->raw);
    buffer_free(&leaf->raw_ends);
}

static bool is_repeated(const LeafReader *leaf)
{
    return leaf->plan->node->max_repetition > 0;
}

// Bytes that a level takes when staged, apart from a value of variable length.
static size_t level_size(const LeafReader *leaf)
{
    const Type *type = leaf->plan->type;
    const size_t slot = !type ? 0 : type_is_variable(type) ? sizeof(uint32_t) : type_width(type);
    return slot + 1 + is_repeated(leaf);
}

void leaf_start_group(LeafReader *leaf, const RowGroup *group)
{
    const ColumnChunk *chunk = &group->chunks[leaf->plan->node->first_leaf];
    pages_start_chunk(&leaf->pages, chunk, group->row_count);
    leaf->page = (PagePlace){0};
    leaf->row = 0;
    leaf->rows_staged = 0;
    if (leaf->row_size)
        return;
    const int64_t levels = MIN(chunk->value_count / group->row_count, (int64_t)BATCH_BYTES);
    const int64_t stored = MIN(chunk->uncompressed_size / group->row_count, (int64_t)BATCH_BYTES);
    const bool variable = leaf->plan->type && type_is_variable(leaf->plan->type);
    leaf->row_size = (size_t)levels * level_size(leaf) + (variable ? (size_t)stored : 0);
}

// Makes sure that the current page has a level left.
static Status reach_levels(LeafReader *leaf, Error *err)
{
    PageReader *pages = &leaf->pages;
    while (!leaf->page.levels_left) {
        TRY(pages_next(pages, err));
        const OffsetIndex *index = &pages->index;
        if (index->page_count && index->pages[pages->pages_seen - 1].first_row != leaf->row)
            return FAIL(err, ERR_CORRUPT, "the offset index miscounts the rows of a page");
        leaf->page = (PagePlace){.levels_left = (size_t)pages->header.value_count};
    }
    return OK;
}

static Status open_levels(LeafReader *leaf, Error *err)
{
    PagePlace *page = &leaf->page;
    if (page->levels_open)
        return OK;
    page->levels_open = true;
    return pages_open_levels(&leaf->pages, &page->repetitions, &page->definitions, err);
}

// Brings the definition levels up to the leaf's place, past those that were skipped.
static Status ready_definitions(LeafReader *leaf, Error *err)
{
    PagePlace *page = &leaf->page;
    const uint8_t max = leaf->plan->node->max_definition;
    TRY(open_levels(leaf, err));
    for (size_t step; page->levels_behind; page->levels_behind -= step) {
        uint8_t levels[SLICE_VALUES];
        step = MIN(page->levels_behind, SLICE_VALUES);
        if (max)
            TRY(levels_decode(&page->definitions, step, levels, err));
        page->values_behind += max ? levels_count(levels, step, max) : step;
    }
    return OK;
}

// The same for the values. A page of nulls may have none, so this waits until one is needed.
static Status ready_values(LeafReader *leaf, Error *err)
{
    PagePlace *page = &leaf->page;
    if (!page->values_open)
        TRY(pages_open_values(&leaf->pages, &leaf->decoder, err));
    page->values_open = true;
    const size_t behind = page->values_behind;
    page->values_behind = 0;
    return values_skip(&leaf->decoder, behind, err);
}

static Status look_ahead(LeafReader *leaf, Error *err)
{
    PagePlace *page = &leaf->page;
    if (page->ahead_count)
        return OK;
    TRY(reach_levels(leaf, err));
    TRY(open_levels(leaf, err));
    const bool at_page_start = page->levels_left == (size_t)leaf->pages.header.value_count;
    page->ahead_first = 0;
    page->ahead_count = MIN(page->levels_left, SLICE_VALUES);
    TRY(levels_decode(&page->repetitions, page->ahead_count, leaf->ahead, err));
    const bool starts_row = leaf->pages.index.page_count || leaf->pages.pages_seen == 1;
    if (at_page_start && starts_row && leaf->ahead[0])
        return FAIL(err, ERR_CORRUPT, "a page starts in the middle of a row");
    return OK;
}

// Levels of the current page, and the number of rows that start in them.
typedef struct Slice {
    size_t levels, rows;
} Slice;

// Finds the next levels, at most `levels_max`, which end the row in progress and start at most
// `rows_max` more. There are none once that many rows are complete.
static Status find_slice(LeafReader *leaf, size_t rows_max, size_t levels_max, Slice *out,
                         Error *err)
{
    PagePlace *page = &leaf->page;
    *out = (Slice){0};
    // Only an offset index promises that a row does not go on in the next page.
    const bool may_go_on =
        page->levels_left || (!leaf->pages.index.page_count && pages_remain(&leaf->pages));
    if (!rows_max && !(is_repeated(leaf) && may_go_on))
        return OK;
    if (!is_repeated(leaf)) {
        TRY(reach_levels(leaf, err));
        out->levels = out->rows = MIN(MIN(rows_max, levels_max), page->levels_left);
        return OK;
    }
    TRY(look_ahead(leaf, err));
    const uint8_t *ahead = leaf->ahead + page->ahead_first;
    size_t levels = MIN(page->ahead_count, levels_max), rows = levels_count(ahead, levels, 0);
    while (rows > rows_max)
        rows -= ahead[--levels] == 0;
    *out = (Slice){levels, rows};
    return OK;
}

static void pass_slice(LeafReader *leaf, Slice slice)
{
    leaf->page.levels_left -= slice.levels;
    leaf->row += (int64_t)slice.rows;
    if (is_repeated(leaf)) {
        leaf->page.ahead_first += slice.levels;
        leaf->page.ahead_count -= slice.levels;
    }
}

// Gets as close before the row as is possible without reading pages.
static Status approach_row(LeafReader *leaf, int64_t row, Error *err)
{
    PageReader *pages = &leaf->pages;
    const bool in_page = row >= leaf->row && row - leaf->row < (int64_t)leaf->page.levels_left;
    if (pages->is_sparse || (row != leaf->row && (!in_page || is_repeated(leaf))))
        TRY(pages_load_index(pages, err));
    if (pages->index.page_count) {
        const size_t page = pages_find_row(pages, row);
        if (row >= leaf->row && page < pages->pages_seen)
            return OK;
        pages_jump(pages, page);
        leaf->row = pages->index.pages[page].first_row;
        leaf->page = (PagePlace){0};
    } else if (row < leaf->row) {
        pages_rewind(pages);
        leaf->row = 0;
        leaf->page = (PagePlace){0};
    }
    return OK;
}

static Status move_to_row(LeafReader *leaf, int64_t row, Error *err)
{
    TRY(approach_row(leaf, row, err));
    for (Slice slice = {.levels = leaf->row < row}; slice.levels;) {
        TRY(find_slice(leaf, (size_t)(row - leaf->row), SIZE_MAX, &slice, err));
        leaf->page.levels_behind += slice.levels;
        pass_slice(leaf, slice);
    }
    return OK;
}

// Inlined with each common width. Moves the first `present` values back to their valid slots.
static inline void spread_fixed(uint8_t *values, size_t width, const uint8_t *valid, size_t count,
                                size_t present)
{
    while (count > present) {
        count--;
        if (valid[count])
            memcpy(values + count * width, values + --present * width, width);
        else
            memset(values + count * width, 0, width);
    }
}

// Makes room for nulls among the `present` values that were just appended.
static void spread_values(Column *column, const uint8_t *valid, size_t count, size_t present)
{
    const size_t width = type_width(column->type);
    if (!width) {
        buffer_extend(&column->offsets, (count - present) * sizeof(uint32_t));
        uint32_t *offsets = (uint32_t *)(void *)column->offsets.data + column->count;
        for (; count > present; count--) {
            offsets[count] = offsets[present];
            present -= valid[count - 1];
        }
        return;
    }
    uint8_t *values = buffer_extend(&column->values, (count - present) * width) - present * width;
    if (width == 4)
        spread_fixed(values, 4, valid, count, present);
    else if (width == 8)
        spread_fixed(values, 8, valid, count, present);
    else if (width == 16)
        spread_fixed(values, 16, valid, count, present);
    else
        spread_fixed(values, width, valid, count, present);
}

static Status append_values(LeafReader *leaf, size_t count, Error *err)
{
    Column *column = &leaf->values;
    const Conversion *conversion = &leaf->plan->conversion;
    if (conversion->kind == CONVERSION_NONE)
        return values_decode(&leaf->decoder, count, &column->values, &column->offsets, err);
    leaf->raw.size = leaf->raw_ends.size = 0;
    TRY(values_decode(&leaf->decoder, count, &leaf->raw, &leaf->raw_ends, err));
    return conversion_apply(conversion, buffer_bytes(&leaf->raw),
                            (const uint32_t *)(const void *)leaf->raw_ends.data, count, column,
                            err);
}

// Decodes values in steps that each take about a batch's bytes at most, however they expand.
static Status stage_values(LeafReader *leaf, size_t count, Error *err)
{
    if (count)
        TRY(ready_values(leaf, err));
    const size_t step_max = BATCH_BYTES / (leaf->decoder.value_size + 1) + 1;
    for (size_t step; count; count -= step) {
        step = MIN(count, step_max);
        TRY(append_values(leaf, step, err));
        if (leaf->values.values.size > leaf->pages.fetcher->size_max)
            return FAIL(err, ERR_TOO_LARGE, "a row is too large");
    }
    return OK;
}

// Writes a byte for each level that takes a slot, and returns how many do.
static size_t find_valid(const PlanLeaf *plan, const uint8_t *restrict definitions, size_t count,
                         uint8_t *restrict valid)
{
    const uint8_t max = plan->node->max_definition, least = plan->slot_definition;
    if (!least) {
        for (size_t i = 0; i < count; i++)
            valid[i] = definitions[i] == max;
        return count;
    }
    size_t slots = 0;
    for (size_t i = 0; i < count; i++) {
        valid[slots] = definitions[i] == max;
        slots += definitions[i] >= least;
    }
    return slots;
}

static Status stage_slice(LeafReader *leaf, size_t count, Error *err)
{
    const uint8_t max = leaf->plan->node->max_definition;
    uint8_t *definitions = max ? buffer_extend(&leaf->definitions, count) : NULL;
    if (max)
        TRY(levels_decode(&leaf->page.definitions, count, definitions, err));
    if (is_repeated(leaf))
        buffer_append(&leaf->repetitions, leaf->ahead + leaf->page.ahead_first, count);
    leaf->level_count += count;
    if (!leaf->plan->type)
        return OK;

    const size_t present = max ? levels_count(definitions, count, max) : count;
    TRY(stage_values(leaf, present, err));
    if (present == count) {
        column_add_slots(&leaf->values, NULL, count);
        return OK;
    }
    uint8_t valid[SLICE_VALUES];
    const size_t slots = find_valid(leaf->plan, definitions, count, valid);
    spread_values(&leaf->values, valid, slots, present);
    column_add_slots(&leaf->values, valid, slots);
    return OK;
}

static size_t staged_size(const LeafReader *leaf)
{
    return leaf->level_count * (1 + (size_t)is_repeated(leaf)) + leaf->values.values.size +
           leaf->values.offsets.size;
}

// Opens the page's values unless its levels say that it has none, to learn how large they are.
static Status expected_level_size(LeafReader *leaf, size_t *out, Error *err)
{
    *out = level_size(leaf);
    if (!leaf->plan->type || !type_is_variable(leaf->plan->type))
        return OK;
    const uint8_t max = leaf->plan->node->max_definition;
    bool has_values = leaf->page.values_open || !max;
    if (!has_values) {
        LevelDecoder ahead = leaf->page.definitions;
        uint8_t levels[SLICE_VALUES];
        const size_t count = MIN(leaf->page.levels_left, SLICE_VALUES);
        TRY(levels_decode(&ahead, count, levels, err));
        has_values = levels_count(levels, count, max) > 0;
    }
    if (has_values) {
        TRY(ready_values(leaf, err));
        *out += leaf->decoder.value_size;
    }
    return OK;
}

// Stages the next slice on the way to `end_row`, and says whether there was one.
static Status stage_next(LeafReader *leaf, int64_t end_row, size_t size, bool *out_staged,
                         Error *err)
{
    const size_t used = staged_size(leaf);
    const bool is_full = leaf->level_count && used >= size;
    const size_t rows_max = is_full ? 0 : (size_t)(end_row - leaf->row);
    Slice slice;
    TRY(find_slice(leaf, rows_max, SLICE_VALUES, &slice, err));
    *out_staged = slice.levels > 0;
    if (!slice.levels)
        return OK;

    size_t expected;
    TRY(ready_definitions(leaf, err));
    TRY(expected_level_size(leaf, &expected, err));
    const size_t levels_max = MIN(size, BATCH_BYTES) / expected + 1;
    if (slice.levels > levels_max)
        TRY(find_slice(leaf, rows_max, levels_max, &slice, err));
    if (used + slice.levels * expected > leaf->pages.fetcher->size_max)
        return FAIL(err, ERR_TOO_LARGE, "a row takes more than the limit of %zu bytes",
                    leaf->pages.fetcher->size_max);
    TRY(stage_slice(leaf, slice.levels, err));
    pass_slice(leaf, slice);
    return OK;
}

// Keeps the staged rows from `row` on, and says whether there are any.
static bool keep_staged(LeafReader *leaf, int64_t row)
{
    const int64_t first = leaf->row - (int64_t)leaf->rows_staged;
    if (row >= first && row < leaf->row) {
        leaf_take(leaf, (size_t)(row - first));
        return true;
    }
    leaf->rows_staged = leaf->level_count = leaf->levels_taken = leaf->slots_taken = 0;
    leaf->repetitions.size = leaf->definitions.size = 0;
    if (leaf->plan->type)
        column_clear(&leaf->values);
    return false;
}

static Status check_end(const LeafReader *leaf, Error *err)
{
    if (leaf->row == leaf->pages.row_count && leaf->page.levels_left)
        return FAIL(err, ERR_CORRUPT, "the pages hold more rows than their row group");
    return OK;
}

Status leaf_stage(LeafReader *leaf, int64_t row, size_t count, size_t size, Error *err)
{
    assert(count && row + (int64_t)count <= leaf->pages.row_count);
    if (keep_staged(leaf, row))
        return OK;
    TRY(move_to_row(leaf, row, err));
    for (bool staged = true; staged;)
        TRY(stage_next(leaf, row + (int64_t)count, size, &staged, err));
    TRY(check_end(leaf, err));

    leaf->rows_staged = (size_t)(leaf->row - row);
    assert(leaf->rows_staged);
    leaf->row_size = staged_size(leaf) / leaf->rows_staged + 1;
    return OK;
}

// How many of the levels that are not yet taken belong to the next `rows` rows.
static size_t levels_of_rows(const LeafReader *leaf, size_t rows)
{
    if (!is_repeated(leaf))
        return rows;
    if (rows == leaf->rows_staged)
        return leaf->level_count - leaf->levels_taken;
    const uint8_t *repetitions = leaf->repetitions.data + leaf->levels_taken;
    size_t levels = 0;
    while (rows)
        rows -= repetitions[++levels] == 0;
    return levels;
}

LeafRows leaf_take(LeafReader *leaf, size_t count)
{
    assert(count <= leaf->rows_staged);
    LeafRows rows = {.level_count = levels_of_rows(leaf, count),
                     .values = &leaf->values,
                     .first_slot = leaf->slots_taken,
                     .is_all = count == leaf->rows_staged && !leaf->levels_taken};
    if (leaf->repetitions.size)
        rows.repetitions = leaf->repetitions.data + leaf->levels_taken;
    if (leaf->definitions.size)
        rows.definitions = leaf->definitions.data + leaf->levels_taken;
    rows.slot_count = rows.level_count;
    for (uint8_t level = 0; level < leaf->plan->slot_definition; level++)
        rows.slot_count -= levels_count(rows.definitions, rows.level_count, level);

    leaf->rows_staged -= count;
    leaf->levels_taken += rows.level_count;
    leaf->slots_taken += rows.slot_count;
    return rows;
}

Status leaf_foresee_flat(LeafReader *leaf, size_t *out_rows, size_t *out_row_size, Error *err)
{
    const PagePlace *page = &leaf->page;
    TRY(reach_levels(leaf, err));
    TRY(open_levels(leaf, err));
    TRY(expected_level_size(leaf, out_row_size, err));
    // While only nulls are in sight, nothing is known of the values after them.
    *out_rows = page->values_open ? page->levels_left : MIN(page->levels_left, SLICE_VALUES);
    return OK;
}

Status leaf_take_flat(LeafReader *leaf, size_t count, uint8_t *valid, size_t *out_present,
                      Error *err)
{
    assert(count <= leaf->page.levels_left && leaf->plan->node->max_definition <= 1);
    *out_present = count;
    if (leaf->plan->node->max_definition) {
        TRY(levels_decode(&leaf->page.definitions, count, valid, err));
        *out_present = levels_count(valid, count, 1);
    }
    if (*out_present)
        TRY(ready_values(leaf, err));
    pass_slice(leaf, (Slice){count, count});
    return check_end(leaf, err);
}
