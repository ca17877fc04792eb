// A source's page index and Bloom filters only speed reads up, so one that is damaged is left
// behind instead of failing the copy.
#include "storage/parquet/copy.h"

#include "base/parallel.h"
#include "storage/parquet/copy_pages.h"
#include "storage/parquet/thrift_reader.h"

#define LOCAL_READ_SIZE (INT64_C(1) << 20)
#define REMOTE_READ_SIZE (INT64_C(8) << 20)
#define INDEX_READ_SIZE (INT64_C(64) << 10)
#define INDEX_SIZE_MAX (INT64_C(16) << 20)
#define BLOOM_HEADER_SIZE_MAX 256

typedef struct LeafCopy {
    const WriterLeaf *leaf;
    const SchemaNode *node;
    const ColumnChunk *chunk;
    FileRange bloom_filter; // The source's, if it is sound.
    BloomBuilder *bloom;    // Or else ours, if one is wanted.
    bool trusted, decoded;  // Where the tally is from. With neither, it has only a level count.
    Tally tally;
} LeafCopy;

struct GroupCopy {
    WriterOutput *output;
    const Type *type;
    const ParquetFile *file;
    const RowGroup *group;
    Arena *arena;
    Fetcher fetcher;
    CopyWindow pages, indexes;
    LeafCopy *leaves;
    size_t leaf_count;
    VEC(LeafCopy *) to_decode;
};

static void copy_free(void *handle)
{
    GroupCopy *copy = handle;
    window_free(&copy->pages.held);
    window_free(&copy->indexes.held);
    for (size_t i = 0; i < copy->leaf_count; i++)
        tally_free(&copy->leaves[i].tally);
}

static bool lies_in_file(const ParquetFile *file, FileRange range)
{
    return range.offset > 0 && range.size > 0 && range.size <= file->footer_offset - range.offset;
}

static Status find_bloom_filter(GroupCopy *copy, LeafCopy *source, Error *err)
{
    FileRange range = source->chunk->bloom_filter;
    if (range.offset <= 0)
        return OK;
    const int64_t stated_size = range.size;
    range.size = MIN(BLOOM_HEADER_SIZE_MAX, copy->file->footer_offset - range.offset);
    if (!lies_in_file(copy->file, range))
        return OK;
    Bytes header;
    size_t size;
    TRY(copy_window_view(&copy->indexes, range, (size_t)range.size, &header, err));
    if (!bloom_parse_header(header, &size))
        return OK;
    range.size = (int64_t)size;
    if (lies_in_file(copy->file, range) && (!stated_size || stated_size == range.size))
        source->bloom_filter = range;
    return OK;
}

static Status plan_leaf(GroupCopy *copy, ChunkWriter *writer, LeafCopy *source, Error *err)
{
    const ParquetFile *file = copy->file;
    const size_t group = (size_t)(copy->group - file->groups);
    source->leaf = writer->leaf;
    source->node = copy_find_source(source->leaf, copy->output->compression, file, group);
    if (!source->node)
        return FAIL(err, ERR_UNSUPPORTED, "column %s of %s cannot be copied as it is",
                    source->leaf->path, file->location);
    source->chunk = &copy->group->chunks[source->node->first_leaf];
    const FileRange range = parquet_chunk_range(source->chunk);
    copy->pages.read_end = MAX(copy->pages.read_end, range.offset + range.size);

    TRY(find_bloom_filter(copy, source, err));
    if (writer->has_bloom && !source->bloom_filter.size)
        source->bloom = &writer->bloom;
    Measure measure;
    source->trusted =
        copy_trusted_measure(source->leaf, file, source->node, source->chunk, &measure);
    source->decoded = source->bloom || (!source->trusted && !source->leaf->max_repetition);
    if (source->decoded)
        VEC_PUSH(copy->arena, copy->to_decode, source);
    else
        tally_add(&source->tally,
                  source->trusted ? &measure : &(Measure){.level_count = measure.level_count});
    return OK;
}

// The least of `type` that holds the leaf, which a list or a map holds whole.
static Type select_leaf(const Type *type, const WriterLeaf *leaf, Arena *arena)
{
    const LeafStep *step = leaf->steps;
    while (step->field->type.kind == TYPE_STRUCT)
        step++;
    return type_select(type, &step->field->id, 1, arena);
}

static Status measure_rows(ParquetReader *reader, const WriterLeaf *leaf, int64_t row_count,
                           Column *batch, LeafCopy *source, Error *err)
{
    SCOPED(shredded_free) Shredded shredded = {0};
    for (size_t count; row_count > 0; row_count -= (int64_t)count) {
        column_clear(batch);
        shredded_clear(&shredded);
        TRY(parquet_read(reader, (size_t)MIN(row_count, BATCH_ROWS), batch, &count, err));
        if (!count)
            return FAIL(err, ERR_CORRUPT, "a row group ends early");
        TRY(encode_rows(leaf, batch, 0, count, &shredded, err));
        const Bytes values = buffer_bytes(&shredded.values);
        const Measure measure = statistics_measure(leaf, &shredded, values);
        tally_add(&source->tally, &measure);
        if (source->bloom)
            bloom_add(source->bloom, values, leaf->width);
    }
    return OK;
}

static Status decode_task(void *context, size_t index, Error *err)
{
    const GroupCopy *copy = context;
    LeafCopy *source = copy->to_decode.items[index];
    SCOPED(arena_release) Arena arena = {0};
    Type *type = ARENA_NEW(&arena, Type);
    *type = select_leaf(copy->type, source->leaf, &arena);
    WriterSchema schema;
    TRY(writer_schema_build(type, &arena, &schema, err));
    const WriterLeaf *leaf = schema.leaves.items;
    while (leaf->field->id != source->leaf->field->id)
        leaf++;

    ParquetReader *reader;
    const Projection projection = {.type = type};
    TRY(parquet_reader_open(copy->output->store, copy->file, &projection, &arena, &reader, err));
    TRY(parquet_seek(reader, copy->group->first_row, err));
    return measure_rows(reader, leaf, copy->group->row_count, column_in(&arena, type), source, err);
}

Status copy_prepare(WriterOutput *output, const Type *type, ChunkWriter *writers, size_t leaf_count,
                    const ParquetFile *file, size_t group, Arena *arena, GroupCopy **out,
                    Error *err)
{
    StoreReader *reader;
    TRY(store_reader_open(output->store, file->location, arena, &reader, err));
    const int64_t read_size = store_reader_is_remote(reader) ? REMOTE_READ_SIZE : LOCAL_READ_SIZE;
    GroupCopy *copy = ARENA_NEW(arena, GroupCopy);
    *copy = (GroupCopy){
        .output = output,
        .type = type,
        .file = file,
        .group = &file->groups[group],
        .arena = arena,
        .fetcher = {.reader = reader, .size_max = 2 * INDEX_SIZE_MAX},
        .pages = {.fetcher = &copy->fetcher, .read_size = read_size},
        .indexes = {.fetcher = &copy->fetcher,
                    .read_size = INDEX_READ_SIZE,
                    .read_end = file->footer_offset},
        .leaves = ARENA_ARRAY(arena, LeafCopy, leaf_count),
        .leaf_count = leaf_count,
    };
    arena_defer(arena, copy_free, copy);
    for (size_t i = 0; i < leaf_count; i++)
        TRY(plan_leaf(copy, &writers[i], &copy->leaves[i], err));
    *out = copy;
    return parallel_for(copy->to_decode.count, decode_task, copy, err);
}

// Empty when there is none, or none of a size worth holding.
static Status view_index(GroupCopy *copy, FileRange range, Bytes *out, Error *err)
{
    *out = (Bytes){0};
    if (!lies_in_file(copy->file, range) || range.size > INDEX_SIZE_MAX)
        return OK;
    return copy_window_view(&copy->indexes, range, (size_t)range.size, out, err);
}

// Takes the first rows from the source's offset index, if that agrees with the page headers.
static bool adopt_offset_index(GroupCopy *copy, const LeafCopy *source, Bytes bytes, int64_t shift,
                               CopiedPages *copied)
{
    Error ignored;
    OffsetIndex index;
    if (!bytes.size ||
        parquet_parse_offset_index(bytes, source->chunk, copy->group->row_count, copy->arena,
                                   &index, &ignored) != OK ||
        index.page_count != copied->pages.count)
        return false;
    for (size_t i = 0; i < index.page_count; i++) {
        const PageLocation theirs = index.pages[i], ours = copied->pages.items[i];
        if (theirs.offset + shift != ours.offset || theirs.size != ours.size ||
            (copied->rows_known && theirs.first_row != ours.first_row))
            return false;
    }
    for (size_t i = 0; i < index.page_count; i++)
        copied->pages.items[i].first_row = index.pages[i].first_row;
    copied->rows_known = true;
    return true;
}

static bool column_index_is_sound(Bytes bytes, size_t page_count)
{
    static const ThriftShape shape = {
        "ColumnIndex",
        THRIFT_ID(1) | THRIFT_ID(2) | THRIFT_ID(3) | THRIFT_ID(4),
        {[1] = THRIFT_LIST,
         [2] = THRIFT_LIST,
         [3] = THRIFT_LIST,
         [4] = THRIFT_I32,
         [5] = THRIFT_LIST},
    };
    static const ThriftType items[] = {
        [1] = THRIFT_BOOL, [2] = THRIFT_BINARY, [3] = THRIFT_BINARY, [5] = THRIFT_I64};

    Error ignored;
    ThriftReader in = thrift_over(bytes, &ignored);
    for (ThriftField field = {.shape = &shape}; thrift_next(&in, &field);) {
        if (field.id == 4) {
            thrift_skip(&in, THRIFT_I32);
            continue;
        }
        const ThriftType type = items[field.id];
        if (thrift_read_list(&in, type, 1) != page_count)
            return false;
        for (size_t i = 0; i < page_count; i++)
            thrift_skip(&in, type == THRIFT_BOOL ? THRIFT_I8 : type);
    }
    return in.status == OK;
}

static bool can_keep_column_index(const GroupCopy *copy, const LeafCopy *source)
{
    const bool has_no_nan = (source->trusted || source->decoded) && !source->tally.sum.nan_count;
    return copy_trusts_bounds(copy->file, source->node) &&
           (!leaf_is_real(source->leaf) || has_no_nan);
}

static Status copy_page_index(GroupCopy *copy, const LeafCopy *source, int64_t shift,
                              CopiedPages *copied, ColumnChunk *out, Error *err)
{
    Bytes bytes;
    TRY(view_index(copy, source->chunk->offset_index, &bytes, err));
    const bool adopted = adopt_offset_index(copy, source, bytes, shift, copied);
    if (copied->rows_known)
        writer_output_add_offset_index(copy->output, out,
                                       &(OffsetIndex){copied->pages.items, copied->pages.count});
    if (!adopted || !can_keep_column_index(copy, source))
        return OK;
    TRY(view_index(copy, source->chunk->column_index, &bytes, err));
    if (column_index_is_sound(bytes, copied->pages.count))
        writer_output_add_column_index(copy->output, out, bytes);
    return OK;
}

// A bound that the source cut must not become exact by passing through.
static void inherit_exactness(StatisticsBound *bound, const StatisticsBound *source)
{
    if (bound->exact) {
        bound->has_exact = source->has_exact;
        bound->exact = source->exact;
    }
}

static ChunkStatistics copied_statistics(const LeafCopy *source, Arena *arena)
{
    if (!source->trusted && !source->decoded)
        return (ChunkStatistics){.null_count = -1, .nan_count = -1};
    ChunkStatistics statistics = statistics_of_chunk(source->leaf, &source->tally.sum, arena);
    if (!source->decoded && !source->leaf->width) {
        inherit_exactness(&statistics.min, &source->chunk->statistics.min);
        inherit_exactness(&statistics.max, &source->chunk->statistics.max);
    }
    return statistics;
}

static Status copy_chunk(GroupCopy *copy, const LeafCopy *source, ColumnChunk *out, Error *err)
{
    const int64_t shift = copy->output->offset - parquet_chunk_range(source->chunk).offset;
    CopiedPages copied;
    TRY(copy_pages(&copy->pages, source->node, source->chunk, copy->group->row_count, copy->output,
                   out, copy->arena, &copied, err));
    out->statistics = copied_statistics(source, copy->output->arena);
    return copy_page_index(copy, source, shift, &copied, out, err);
}

Status copy_chunks(GroupCopy *copy, ColumnChunk *chunks, Error *err)
{
    for (size_t i = 0; i < copy->leaf_count; i++) {
        const LeafCopy *source = &copy->leaves[i];
        TRY_WITH(copy_chunk(copy, source, &chunks[i], err), err, "copying column %s of %s",
                 source->leaf->path, copy->file->location);
        tally_add(&copy->output->tallies[i], &source->tally.sum);
    }
    return OK;
}

Status copy_bloom_filters(GroupCopy *copy, ColumnChunk *chunks, Error *err)
{
    for (size_t i = 0; i < copy->leaf_count; i++) {
        const LeafCopy *source = &copy->leaves[i];
        if (source->bloom) {
            TRY(writer_output_write_bloom(copy->output, &chunks[i], source->bloom, err));
        } else {
            chunks[i].bloom_filter = (FileRange){copy->output->offset, source->bloom_filter.size};
            TRY(copy_window_send(&copy->pages, source->bloom_filter, copy->output, NULL, err));
        }
    }
    return OK;
}
