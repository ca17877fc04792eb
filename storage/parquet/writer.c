#include "storage/parquet/writer.h"

#include "base/parallel.h"
#include "storage/parquet/chunk_writer.h"
#include "storage/parquet/copy.h"
#include "storage/parquet/decode_bits.h"
#include "storage/parquet/relay.h"

#include <assert.h>

#define DEFAULT_GROUP_SIZE (INT64_C(128) << 20)
#define DEFAULT_GROUP_ROWS (INT64_C(1) << 20)
#define DEFAULT_PAGE_SIZE (INT64_C(1) << 20)
#define DEFAULT_PAGE_ROWS 20000
#define DEFAULT_DICTIONARY_SIZE (INT64_C(2) << 20)
#define DEFAULT_BLOOM_SIZE (INT64_C(1) << 20)
#define DEFAULT_BLOOM_RATE 0.01
#define PAGE_LIMIT_MAX (INT64_C(1) << 30)

// Bytes before compression. Less than the first is not worth waking a thread for. The second is
// enough pages to keep threads evenly busy, and bounds what waits.
#define PARALLEL_SIZE_MIN ((size_t)128 << 10)
#define SLICE_SIZE_MAX ((size_t)4 << 20)
#define SLICES_PER_GROUP_MIN 16

struct ParquetWriter {
    const char *location;
    const Type *type;
    ParquetOptions options;
    WriterOutput output;
    ChunkWriter *chunks;
    size_t chunk_count;
    int64_t group_rows;
    LentPages lent;
    Errand *compressing; // Those pages; or NULL.
};

// Rows for the leaves from `first_leaf` on.
typedef struct Slice {
    ParquetWriter *writer;
    size_t first_leaf;
    const Column *batch;
    size_t first, end;
} Slice;

static int64_t limit_or(int64_t limit, int64_t fallback)
{
    return limit > 0 ? MIN(limit, PAGE_LIMIT_MAX) : fallback;
}

static ParquetOptions complete_options(ParquetOptions options, Arena *arena)
{
    options.group_size = options.group_size > 0 ? options.group_size : DEFAULT_GROUP_SIZE;
    options.group_rows = options.group_rows > 0 ? options.group_rows : DEFAULT_GROUP_ROWS;
    options.page_size = limit_or(options.page_size, DEFAULT_PAGE_SIZE);
    options.page_rows = limit_or(options.page_rows, DEFAULT_PAGE_ROWS);
    options.dictionary_size = limit_or(options.dictionary_size, DEFAULT_DICTIONARY_SIZE);
    options.bloom_size_max = limit_or(options.bloom_size_max, DEFAULT_BLOOM_SIZE);
    if (!(options.bloom_false_positive_rate > 0 && options.bloom_false_positive_rate < 1))
        options.bloom_false_positive_rate = DEFAULT_BLOOM_RATE;
    int32_t *ids = ARENA_ARRAY(arena, int32_t, options.bloom_count);
    for (size_t i = 0; i < options.bloom_count; i++)
        ids[i] = options.bloom_field_ids[i];
    options.bloom_field_ids = ids;
    return options;
}

static Status end_compressing(ParquetWriter *writer, Error *err)
{
    const Status status = errand_end(&writer->compressing, err);
    for (size_t i = 0; i < writer->lent.count; i++)
        lent_page_return(&writer->lent.items[i]);
    writer->lent.count = 0;
    return status;
}

static void free_chunks(void *handle)
{
    ParquetWriter *writer = handle;
    Error ignored;
    (void)end_compressing(writer, &ignored);
    for (size_t i = 0; i < writer->chunk_count; i++)
        chunk_writer_free(&writer->chunks[i]);
}

Status parquet_writer_open(Store *store, const char *location, const Type *type,
                           const ParquetOptions *options, Arena *arena, ParquetWriter **out,
                           Error *err)
{
    ParquetWriter *writer = ARENA_NEW(arena, ParquetWriter);
    writer->location = arena_strdup(arena, location);
    writer->type = type;
    writer->options = complete_options(*options, arena);
    TRY(writer_output_open(store, writer->location, type, options->codec, arena, &writer->output,
                           err));

    writer->chunk_count = writer->output.schema.leaves.count;
    writer->chunks = ARENA_ARRAY(arena, ChunkWriter, writer->chunk_count);
    for (size_t i = 0; i < writer->chunk_count; i++)
        writer->chunks[i] =
            chunk_writer_of(&writer->output.schema.leaves.items[i], &writer->options);
    arena_defer(arena, free_chunks, writer);
    *out = writer;
    return OK;
}

// Runs tasks that handle about `size` bytes in all.
static Status run_tasks(size_t count, size_t size, ParallelTask task, void *context, Error *err)
{
    if (size >= PARALLEL_SIZE_MIN)
        return parallel_for(count, task, context, err);
    for (size_t i = 0; i < count; i++)
        TRY(task(context, i, err));
    return OK;
}

static Status compress_task(void *context, size_t index, __attribute__((unused)) Error *err)
{
    const ParquetWriter *writer = context;
    lent_page_compress(&writer->lent.items[index], &writer->options);
    return OK;
}

static int largest_first(const void *a, const void *b)
{
    const size_t left = ((const LentPage *)a)->body.size, right = ((const LentPage *)b)->body.size;
    return (left < right) - (left > right);
}

static size_t waiting_size(const ParquetWriter *writer)
{
    size_t size = 0;
    for (size_t i = 0; i < writer->chunk_count; i++)
        size += writer->chunks[i].waiting.size;
    return size;
}

// Compresses the pages that wait: while more rows come, unless they are too few to be worth it or,
// as in a very wide table, too many to hold beside the next.
static Status start_compressing(ParquetWriter *writer, Error *err)
{
    TRY(end_compressing(writer, err));
    const size_t size = waiting_size(writer);
    for (size_t i = 0; i < writer->chunk_count; i++)
        chunk_lend_pages(&writer->chunks[i], writer->output.arena, &writer->lent);
    VEC_SORT(writer->lent, largest_first);
    if (size < PARALLEL_SIZE_MIN || size > 4 * SLICE_SIZE_MAX) {
        TRY(run_tasks(writer->lent.count, size, compress_task, writer, err));
        return end_compressing(writer, err);
    }
    writer->compressing = errand_start(writer->lent.count, compress_task, writer);
    return OK;
}

static Status add_rows_task(void *context, size_t index, Error *err)
{
    const Slice *slice = context;
    ChunkWriter *chunk = &slice->writer->chunks[slice->first_leaf + index];
    TRY_WITH(chunk_add_rows(chunk, slice->batch, slice->first, slice->end, err), err,
             "writing %s, column %s", slice->writer->location, chunk->leaf->path);
    return OK;
}

static size_t slice_size(const ParquetWriter *writer)
{
    return MIN(SLICE_SIZE_MAX, (size_t)writer->options.group_size / SLICES_PER_GROUP_MIN);
}

static Status compress_if_due(ParquetWriter *writer, Error *err)
{
    return waiting_size(writer) >= slice_size(writer) ? start_compressing(writer, err) : OK;
}

// Encodes up to `rows_max` rows after the slice's end that come to `room` bytes, or else one, and
// makes the slice those rows.
static Status encode_next(Slice *slice, size_t rows_max, size_t room, Error *err)
{
    ParquetWriter *writer = slice->writer;
    const WriterLeaf *leaves = writer->output.schema.leaves.items + slice->first_leaf;
    const size_t leaf_count = writer->chunk_count - slice->first_leaf;
    slice->first = slice->end;
    slice->end = encode_fit(leaves, leaf_count, slice->batch, slice->first,
                            slice->first + MIN(rows_max, slice->batch->count - slice->first), room);
    slice->end = MAX(slice->end, slice->first + 1);

    size_t size = 0;
    for (size_t i = 0; i < leaf_count; i++)
        size += encode_size_bound(&leaves[i], slice->batch, slice->first, slice->end);
    TRY(run_tasks(leaf_count, size, add_rows_task, slice, err));
    return compress_if_due(writer, err);
}

static Status check_required(const Slice *slice, Error *err)
{
    const ParquetWriter *writer = slice->writer;
    for (size_t i = slice->first_leaf; i < writer->chunk_count; i++)
        TRY_WITH(encode_check_required(writer->chunks[i].leaf, slice->batch, err), err,
                 "writing %s", writer->location);
    return OK;
}

static Status seal_task(void *context, size_t index, __attribute__((unused)) Error *err)
{
    chunk_seal((ChunkWriter *)context + index);
    return OK;
}

// Writes the encoded chunks of a row group, which are those from `first_leaf` on.
static Status write_chunks(ParquetWriter *writer, size_t first_leaf, ColumnChunk *out, Error *err)
{
    WriterOutput *output = &writer->output;
    size_t size = 0;
    for (size_t i = first_leaf; i < writer->chunk_count; i++)
        size += shredded_size(&writer->chunks[i].open);
    TRY(run_tasks(writer->chunk_count - first_leaf, size, seal_task, writer->chunks + first_leaf,
                  err));
    TRY(start_compressing(writer, err));
    TRY(end_compressing(writer, err));
    for (size_t i = first_leaf; i < writer->chunk_count; i++)
        TRY(chunk_write(&writer->chunks[i], output, &out[i], &output->tallies[i], err));
    for (size_t i = first_leaf; i < writer->chunk_count; i++)
        if (writer->chunks[i].has_bloom)
            TRY(writer_output_write_bloom(output, &out[i], &writer->chunks[i].bloom, err));
    return OK;
}

static Status end_group(ParquetWriter *writer, Error *err)
{
    if (!writer->group_rows)
        return OK;
    ColumnChunk *chunks = writer_output_add_group(&writer->output, writer->group_rows);
    writer->group_rows = 0;
    return write_chunks(writer, 0, chunks, err);
}

static int64_t group_size(const ParquetWriter *writer)
{
    int64_t size = 0;
    for (size_t i = 0; i < writer->chunk_count; i++)
        size += chunk_size(&writer->chunks[i]);
    return size;
}

static size_t rows_left_in_group(const ParquetWriter *writer)
{
    return (size_t)(writer->options.group_rows - writer->group_rows);
}

static Status count_rows(ParquetWriter *writer, size_t count, Error *err)
{
    writer->group_rows += (int64_t)count;
    return !rows_left_in_group(writer) || group_size(writer) >= writer->options.group_size
               ? end_group(writer, err)
               : OK;
}

Status parquet_write(ParquetWriter *writer, const Column *batch, Error *err)
{
    assert(batch->type->field_count == writer->type->field_count);
    Slice slice = {.writer = writer, .batch = batch};
    TRY(check_required(&slice, err));
    while (slice.end < batch->count) {
        TRY(encode_next(&slice, rows_left_in_group(writer), slice_size(writer), err));
        TRY(count_rows(writer, slice.end - slice.first, err));
    }
    return OK;
}

Status parquet_write_flat(ParquetWriter *writer, FlatRows *fields, Error *err)
{
    while (fields->row_count) {
        const size_t count = MIN(fields->row_count, rows_left_in_group(writer));
        for (size_t i = 0; i < writer->chunk_count; i++) {
            ChunkWriter *chunk = &writer->chunks[i];
            if (chunk->dictionary_use == DICTIONARY_ON_TRIAL)
                chunk->dictionary_use = fields[i].indexes ? DICTIONARY_IN_USE : DICTIONARY_CLOSED;
            TRY(chunk_add_flat(chunk, flat_rows_take(&fields[i], count, 0, SIZE_MAX), err));
        }
        TRY(compress_if_due(writer, err));
        TRY(count_rows(writer, count, err));
    }
    return OK;
}

typedef struct RelayedLeaf {
    size_t index, size;
} RelayedLeaf;

// Rows of a relay, with a slice of the fields that it does not carry.
typedef struct RelayedSlice {
    Slice rest;
    const RelayedRows *rows;
    size_t count;
    VEC(RelayedLeaf) leaves;
} RelayedSlice;

static int largest_leaf_first(const void *a, const void *b)
{
    const size_t left = ((const RelayedLeaf *)a)->size, right = ((const RelayedLeaf *)b)->size;
    return (left < right) - (left > right);
}

static Status add_relayed_task(void *context, size_t index, Error *err)
{
    RelayedSlice *slice = context;
    const size_t leaf = slice->leaves.items[index].index;
    ChunkWriter *chunk = &slice->rest.writer->chunks[leaf];
    const size_t field = chunk->leaf->steps[0].child;
    if (relay_row_size(slice->rows->relay, field))
        return relay_pour(slice->rows, slice->count, field, chunk, err);
    TRY(encode_check_required(chunk->leaf, slice->rest.batch, err));
    return add_rows_task(&slice->rest, leaf, err);
}

Status parquet_write_relayed(ParquetWriter *writer, RelayedRows *rows, size_t size_max, Error *err)
{
    // A view with the writer's type, in which nobody reads the children that the relay carries.
    SCOPED(arena_release) Arena scratch = {0};
    Column batch = {.type = writer->type, .count = rows->rest->count};
    batch.children = ARENA_ARRAY(&scratch, Column, writer->type->field_count);
    size_t row_size = column_size(rows->rest) / MAX(batch.count, 1);
    for (size_t field = 0, next = 0; field < writer->type->field_count; field++) {
        row_size += relay_row_size(rows->relay, field);
        if (!relay_row_size(rows->relay, field))
            batch.children[field] = rows->rest->children[next++];
    }

    RelayedSlice slice = {.rows = rows};
    slice.count = MIN(
        MIN(rows->count, relay_rows_foreseen(rows->relay)),
        MIN(MIN(size_max, slice_size(writer)) / MAX(row_size, 1) + 1, rows_left_in_group(writer)));
    const size_t kept = levels_count(rows->keep, slice.count, 1);
    slice.rest = (Slice){writer, 0, &batch, rows->rest_first, rows->rest_first + kept};
    for (size_t i = 0; i < writer->chunk_count; i++) {
        const WriterLeaf *leaf = writer->chunks[i].leaf;
        const size_t relayed_size = relay_row_size(rows->relay, leaf->steps[0].child) * slice.count;
        VEC_PUSH(&scratch, slice.leaves,
                 (RelayedLeaf){i, relayed_size ? relayed_size
                                               : encode_size_bound(leaf, &batch, slice.rest.first,
                                                                   slice.rest.end)});
    }
    VEC_SORT(slice.leaves, largest_leaf_first);
    TRY(run_tasks(slice.leaves.count, slice.count * row_size, add_relayed_task, &slice, err));
    rows->count -= slice.count;
    rows->keep += slice.count;
    rows->rest_first += kept;
    TRY(compress_if_due(writer, err));
    return count_rows(writer, kept, err);
}

int64_t parquet_writer_size(const ParquetWriter *writer)
{
    return writer_output_size(&writer->output) + group_size(writer);
}

static size_t leaves_of_fields(const ParquetWriter *writer, size_t field_count)
{
    size_t count = 0;
    while (count < writer->chunk_count && writer->chunks[count].leaf->steps[0].child < field_count)
        count++;
    return count;
}

bool parquet_can_copy(const ParquetWriter *writer, const ParquetFile *file, size_t group,
                      size_t field_count)
{
    for (size_t i = leaves_of_fields(writer, field_count); i--;)
        if (!copy_find_source(writer->chunks[i].leaf, writer->output.compression, file, group))
            return false;
    return true;
}

static Status encode_rest(ParquetWriter *writer, size_t field_count, const Column *rest, Error *err)
{
    assert(rest && field_count + rest->type->field_count == writer->type->field_count);
    // A view with the writer's type, whose first children nobody reads.
    SCOPED(arena_release) Arena scratch = {0};
    Column batch = {.type = writer->type, .count = rest->count};
    batch.children = ARENA_ARRAY(&scratch, Column, writer->type->field_count);
    memcpy(batch.children + field_count, rest->children, rest->type->field_count * sizeof(Column));

    Slice slice = {
        .writer = writer, .first_leaf = leaves_of_fields(writer, field_count), .batch = &batch};
    TRY(check_required(&slice, err));
    while (slice.end < batch.count)
        TRY(encode_next(&slice, SIZE_MAX, SLICE_SIZE_MAX, err));
    return OK;
}

Status parquet_copy_group(ParquetWriter *writer, const ParquetFile *file, size_t group,
                          size_t field_count, const Column *rest, Error *err)
{
    const int64_t row_count = parquet_group(file, group).row_count;
    assert(!rest || (int64_t)rest->count == row_count);
    if (!row_count)
        return OK;
    TRY(end_group(writer, err));

    const size_t leaf_count = leaves_of_fields(writer, field_count);
    if (leaf_count < writer->chunk_count)
        TRY(encode_rest(writer, field_count, rest, err));
    SCOPED(arena_release) Arena scratch = {0};
    GroupCopy *copy;
    TRY(copy_prepare(&writer->output, writer->type, writer->chunks, leaf_count, file, group,
                     &scratch, &copy, err));
    ColumnChunk *chunks = writer_output_add_group(&writer->output, row_count);
    TRY(copy_chunks(copy, chunks, err));
    TRY(write_chunks(writer, leaf_count, chunks, err));
    return copy_bloom_filters(copy, chunks, err);
}

void parquet_writer_drain(ParquetWriter *writer, Buffer *out)
{
    buffer_append_bytes(out, buffer_bytes(&writer->output.unsent));
    writer->output.unsent.size = 0;
}

Status parquet_writer_finish(ParquetWriter *writer, ParquetSummary *out, Error *err)
{
    TRY(end_group(writer, err));
    return writer_output_finish(&writer->output, out, err);
}
