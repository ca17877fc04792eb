// Reads in rounds. A round aims at a number of rows that should fill a batch: every leaf stages
// them, in parallel, and the rows that all have are assembled. A leaf whose rows turn out larger
// stops short, and stages the rest of the round's rows later while the others keep theirs.
#include "storage/parquet/reader.h"

#include "base/parallel.h"
#include "storage/parquet/assemble.h"
#include "storage/parquet/reader_parts.h"

#include <assert.h>
#include <inttypes.h>

// The most that one page, or one column of one row, may take; less if the arena's budget is less.
#define PIECE_SIZE_MAX ((size_t)1 << 30)

#define LOCAL_WINDOW ((int64_t)16 << 10)
#define REMOTE_WINDOW_MIN ((int64_t)64 << 10)
#define REMOTE_WINDOW_MAX ((int64_t)8 << 20)
#define REMOTE_WINDOWS_TOTAL ((int64_t)32 << 20)
#define PREFETCH_SIZE ((int64_t)16 << 20)

// After a seek, a read of fewer rows than this is a lookup, which fetches as little as it can.
#define SPARSE_ROWS 1024
#define SPARSE_PREFETCH_SIZE ((int64_t)1 << 20)

#define PAGE_ROWS_USUAL 20000
#define PARALLEL_SIZE_MIN ((size_t)128 << 10) // Less is done sooner than another thread wakes.

struct ParquetReader {
    const ParquetFile *file;
    const Type *type;
    Plan plan;
    Fetcher fetcher;
    LeafReader *leaves;
    LeafReader **by_size; // The largest first, so that threads end together.
    LeafRows *taken;
    size_t leaf_count;
    int64_t window_size;

    int64_t row;                  // The next one, in the file.
    const RowGroup *group;        // Where the leaves are, or NULL.
    bool has_sought, needs_pages; // The next row is likely to be in none that the leaves hold.
    int64_t round_end;

    size_t row_size; // Expected of the current round's rows.
    size_t rows_taken;
    Column *batch;
};

static void reader_close(void *handle)
{
    ParquetReader *reader = handle;
    for (size_t i = 0; i < reader->leaf_count; i++)
        leaf_free(&reader->leaves[i]);
    fetcher_free(&reader->fetcher);
}

static void open_leaves(ParquetReader *reader, Arena *arena)
{
    const size_t count = reader->leaf_count = reader->plan.leaves.count;
    reader->leaves = ARENA_ARRAY(arena, LeafReader, count);
    reader->by_size = ARENA_ARRAY(arena, LeafReader *, count);
    reader->taken = ARENA_ARRAY(arena, LeafRows, count);
    const int64_t share = MIN(REMOTE_WINDOWS_TOTAL / (int64_t)MAX(count, 1), REMOTE_WINDOW_MAX);
    reader->window_size = reader->fetcher.is_remote ? MAX(share, REMOTE_WINDOW_MIN) : LOCAL_WINDOW;
    for (size_t i = 0; i < count; i++) {
        leaf_init(&reader->leaves[i], &reader->plan.leaves.items[i], &reader->fetcher);
        reader->leaves[i].pages.ahead = reader->window_size;
        reader->by_size[i] = &reader->leaves[i];
    }
    arena_defer(arena, reader_close, reader);
}

Status parquet_reader_open(Store *store, const ParquetFile *file, const Projection *projection,
                           Arena *arena, ParquetReader **out, Error *err)
{
    ParquetReader *reader = ARENA_NEW(arena, ParquetReader);
    reader->file = file;
    reader->type = projection->type;
    TRY_WITH(plan_projection(file, projection, arena, &reader->plan, err), err, "%s",
             file->location);
    TRY_WITH(arena_check(arena, reader->plan.leaves.count, sizeof(LeafReader), err), err, "%s",
             file->location);

    TRY(store_reader_open(store, file->location, arena, &reader->fetcher.reader, err));
    reader->fetcher.is_remote = store_reader_is_remote(reader->fetcher.reader);
    reader->fetcher.size_max = arena->budget ? MIN(arena->budget, PIECE_SIZE_MAX) : PIECE_SIZE_MAX;
    open_leaves(reader, arena);
    *out = reader;
    return OK;
}

void parquet_use_cache(ParquetReader *reader, ParquetCache cache)
{
    reader->fetcher.cache = cache;
}

Status parquet_seek(ParquetReader *reader, int64_t row, Error *err)
{
    const ParquetFile *file = reader->file;
    if (row < 0 || row > file->row_count)
        return FAIL(err, ERR_INVALID, "%s: there is no row %" PRId64 " among its %" PRId64,
                    file->location, row, file->row_count);
    reader->needs_pages |= reader->fetcher.is_remote && imaxabs(row - reader->row) >= SPARSE_ROWS;
    reader->row = reader->round_end = row;
    reader->has_sought = true;
    return OK;
}

static int64_t group_end(const RowGroup *group)
{
    return group->first_row + group->row_count;
}

static const RowGroup *find_group(const ParquetFile *file, int64_t row)
{
    size_t low = 0, high = file->group_count - 1;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (group_end(&file->groups[middle]) <= row)
            low = middle + 1;
        else
            high = middle;
    }
    return &file->groups[low];
}

static const ColumnChunk *chunk_of(const ParquetReader *reader, const RowGroup *group, size_t leaf)
{
    return &group->chunks[reader->leaves[leaf].plan->node->first_leaf];
}

// The bytes that the projection needs of a row group.
static int64_t projected_size(const ParquetReader *reader, const RowGroup *group)
{
    int64_t size = 0;
    for (size_t i = 0; i < reader->leaf_count; i++)
        size += parquet_chunk_range(chunk_of(reader, group, i)).size;
    return size;
}

static bool is_prefetched(const ParquetReader *reader, const RowGroup *group)
{
    for (size_t i = 0; i < reader->leaf_count; i++)
        if (!fetcher_holds(&reader->fetcher, parquet_chunk_range(chunk_of(reader, group, i))))
            return false;
    return true;
}

typedef VEC(FileRange) FileRanges;

// Adds a row group's chunks of up to `size_max` bytes, and its offset indexes if seeks need them.
static void add_ranges(const ParquetReader *reader, const RowGroup *group, int64_t size_max,
                       Arena *arena, FileRanges *ranges)
{
    for (size_t i = 0; i < reader->leaf_count; i++) {
        const ColumnChunk *chunk = chunk_of(reader, group, i);
        if (chunk->compressed_size <= size_max)
            VEC_PUSH(arena, *ranges, parquet_chunk_range(chunk));
        PageReader *pages = &reader->leaves[i].pages;
        if (reader->has_sought && !(pages->chunk == chunk && pages_recall_index(pages)))
            VEC_PUSH(arena, *ranges, chunk->offset_index);
    }
}

// Fetches together what would take a request for each column: whole row groups while they are
// small, or else this group's small chunks.
static Status prefetch(ParquetReader *reader, const RowGroup *first, bool is_sparse, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    FileRanges ranges = {0};
    const int64_t size_max = is_sparse ? SPARSE_PREFETCH_SIZE : PREFETCH_SIZE;
    const RowGroup *group = first, *end = reader->file->groups + reader->file->group_count;
    for (int64_t total = 0; group < end && (total += projected_size(reader, group)) <= size_max;
         group++)
        add_ranges(reader, group, size_max, &scratch, &ranges);
    if (group == first)
        add_ranges(reader, first, is_sparse ? 0 : reader->window_size, &scratch, &ranges);
    // The spare room is for the gaps between chunks.
    return fetcher_prefetch(&reader->fetcher, ranges.items, ranges.count,
                            (size_t)(size_max + size_max / 2), err);
}

Status parquet_prefetch(ParquetReader *reader, Error *err)
{
    if (reader->fetcher.is_remote && reader->file->row_count)
        TRY_WITH(prefetch(reader, find_group(reader->file, 0), false, err), err, "%s",
                 reader->file->location);
    return OK;
}

static Status enter_group(ParquetReader *reader, bool is_sparse, Error *err)
{
    const RowGroup *group = reader->group;
    for (size_t i = 0; i < reader->leaf_count; i++)
        reader->leaves[i].pages.is_sparse = is_sparse;
    if (!group || reader->row < group->first_row || reader->row >= group_end(group)) {
        group = reader->group = find_group(reader->file, reader->row);
        reader->needs_pages = true;
        for (size_t i = 0; i < reader->leaf_count; i++)
            leaf_start_group(&reader->leaves[i], group);
        if (reader->fetcher.is_remote && !is_prefetched(reader, group))
            TRY(prefetch(reader, group, is_sparse, err));
    }
    return OK;
}

static int compare_row_sizes(const void *a, const void *b)
{
    const LeafReader *left = *(LeafReader *const *)a, *right = *(LeafReader *const *)b;
    return (left->row_size < right->row_size) - (left->row_size > right->row_size);
}

static void start_round(ParquetReader *reader, size_t max_rows, size_t size)
{
    reader->row_size = reader->plan.constant_size + 1;
    for (size_t i = 0; i < reader->leaf_count; i++)
        reader->row_size += reader->leaves[i].row_size;
    const size_t rows = MIN(max_rows, size / reader->row_size + 1);
    reader->round_end = reader->row + (int64_t)rows;
    if (rows * reader->row_size >= PARALLEL_SIZE_MIN)
        sort_items(reader->by_size, reader->leaf_count, sizeof *reader->by_size, compare_row_sizes);
}

static Status stage_leaf(void *context, size_t index, Error *err)
{
    const ParquetReader *reader = context;
    LeafReader *leaf = reader->by_size[index];
    const size_t rows = (size_t)(reader->round_end - reader->row);
    // Half again what is expected of it, within a batch, and a share in case that is little.
    const size_t expected = MIN(MIN(leaf->row_size, BATCH_BYTES) * rows * 3 / 2, BATCH_BYTES);
    const size_t size = MIN(expected + BATCH_BYTES / reader->leaf_count, BATCH_BYTES * 5 / 4);

    SCOPED(arena_release) Arena scratch = {0};
    TRY_WITH(leaf_stage(leaf, reader->row - reader->group->first_row, rows, size, err), err,
             "column %s", schema_node_path(leaf->plan->node, &scratch));
    return OK;
}

static Status assemble_top_field(void *context, size_t index, Error *err)
{
    const ParquetReader *reader = context;
    return assemble_field(&reader->plan.fields[index], reader->taken, reader->rows_taken,
                          &reader->batch->children[index], err);
}

static Status run_tasks(ParquetReader *reader, size_t count, ParallelTask task, size_t work_size,
                        Error *err)
{
    if (count > 1 && work_size >= PARALLEL_SIZE_MIN)
        return parallel_for(count, task, reader, err);
    for (size_t i = 0; i < count; i++)
        TRY(task(reader, i, err));
    return OK;
}

// Appends from 1 to `max_rows` rows of the current round.
static Status read_round(ParquetReader *reader, size_t max_rows, Column *batch, Error *err)
{
    size_t rows = MIN(max_rows, (size_t)(reader->round_end - reader->row));
    // The first row read from a group costs a page of every column, however few rows follow it.
    const size_t work_size =
        MAX(rows,
            reader->needs_pages ? (size_t)MIN(reader->group->row_count, PAGE_ROWS_USUAL) : 0) *
        reader->row_size;
    // A remote lookup is a round trip for each column, and little else.
    const bool waits = reader->needs_pages && reader->fetcher.is_remote && reader->leaf_count > 1 &&
                       reader->leaves[0].pages.is_sparse && !is_prefetched(reader, reader->group);
    reader->needs_pages = false;
    TRY(waits ? parallel_for_io(reader->leaf_count, stage_leaf, reader, err)
              : run_tasks(reader, reader->leaf_count, stage_leaf, work_size, err));
    for (size_t i = 0; i < reader->leaf_count; i++)
        rows = MIN(rows, reader->leaves[i].rows_staged);
    for (size_t i = 0; i < reader->leaf_count; i++)
        reader->taken[i] = leaf_take(&reader->leaves[i], rows);

    reader->rows_taken = rows;
    reader->batch = batch;
    // An empty batch takes flat columns over without copying them.
    const bool copies = batch->count || reader->plan.has_nested;
    TRY(run_tasks(reader, reader->type->field_count, assemble_top_field,
                  copies ? rows * reader->row_size : 0, err));
    column_add_slots(batch, NULL, rows);
    reader->row += (int64_t)rows;
    return OK;
}

static Status read_rows(ParquetReader *reader, size_t max_rows, Column *batch, Error *err)
{
    TRY(enter_group(reader, reader->has_sought && max_rows < SPARSE_ROWS, err));
    const size_t size_before = column_size(batch);
    const int64_t end =
        reader->row + (int64_t)MIN(max_rows, (size_t)(group_end(reader->group) - reader->row));
    for (size_t size = 0; reader->row < end && size < BATCH_BYTES / 2;) {
        const size_t rows = (size_t)(end - reader->row);
        if (reader->row == reader->round_end)
            start_round(reader, rows, BATCH_BYTES - size);
        TRY(read_round(reader, rows, batch, err));
        size = column_size(batch) - size_before;
    }
    return OK;
}

Status parquet_read(ParquetReader *reader, size_t max_rows, Column *batch, size_t *out_rows,
                    Error *err)
{
    assert(max_rows && batch->type->field_count == reader->type->field_count);
    const ParquetFile *file = reader->file;
    const int64_t first = reader->row;
    *out_rows = 0;
    if (first == file->row_count)
        return OK;
    TRY_WITH(read_rows(reader, max_rows, batch, err), err, "%s: row group %td", file->location,
             reader->group - file->groups);
    *out_rows = (size_t)(reader->row - first);
    return OK;
}

const char *parquet_created_by(const ParquetFile *file)
{
    return file->created_by;
}

const ParquetFile *reader_file(const ParquetReader *reader)
{
    return reader->file;
}

const Type *reader_type(const ParquetReader *reader)
{
    return reader->type;
}

const Plan *reader_plan(const ParquetReader *reader)
{
    return &reader->plan;
}

LeafReader *reader_narrow(ParquetReader *reader, const bool *wanted)
{
    assert(!reader->group);
    size_t kept = 0;
    for (size_t i = 0; i < reader->leaf_count; i++) {
        if (wanted[i])
            reader->leaves[kept++] = reader->leaves[i];
        else
            leaf_free(&reader->leaves[i]);
    }
    reader->leaf_count = kept;
    return reader->leaves;
}

Status reader_start_group(ParquetReader *reader, size_t group, Error *err)
{
    reader->row = reader->file->groups[group].first_row;
    TRY_WITH(enter_group(reader, false, err), err, "%s: row group %zu", reader->file->location,
             group);
    return OK;
}
