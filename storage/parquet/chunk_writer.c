#include "storage/parquet/chunk_writer.h"

#include "storage/parquet/encode_rle.h"
#include "storage/parquet/format_writer.h"

#include <assert.h>
#include <stdlib.h>

// Leaves room for what compression adds to a page at worst, within the header's 32 bits.
#define PAGE_BODY_MAX ((size_t)3 << 29)
#define SAMPLE_SIZE 8192    // Of values, compressed to predict a leaf's size before any page is.
#define UNSAMPLED_RATIO 0.5 // Assumed before even that.
#define FEW_DISTINCT 0.02   // A share of a first page's values, below which a dictionary pays,
#define MOSTLY_DISTINCT 0.9 // and above which it does not.
#define LATER_GROWTH 0.25   // What a later page adds to a dictionary, as a share of the first's.

// parquet-java never gives a UUID a dictionary, and Iceberg's vectorized reader long failed on one.
static DictionaryUse first_dictionary_use(const WriterLeaf *leaf)
{
    const TypeKind kind = leaf->field->type.kind;
    return kind == TYPE_BOOLEAN || kind == TYPE_UUID ? DICTIONARY_CLOSED : DICTIONARY_ON_TRIAL;
}

static bool wants_bloom(const WriterLeaf *leaf, const ParquetOptions *options)
{
    for (size_t i = 0; i < options->bloom_count; i++)
        if (options->bloom_field_ids[i] == leaf->field->id)
            return leaf->field->type.kind != TYPE_BOOLEAN;
    return false;
}

ChunkWriter chunk_writer_of(const WriterLeaf *leaf, const ParquetOptions *options)
{
    return (ChunkWriter){
        .leaf = leaf,
        .options = options,
        .dictionary = {.width = leaf->width},
        .dictionary_use = first_dictionary_use(leaf),
        .has_bloom = wants_bloom(leaf, options),
        .bloom = {.false_positive_rate = options->bloom_false_positive_rate,
                  .size_max = (size_t)options->bloom_size_max},
    };
}

static void start_next_chunk(ChunkWriter *chunk)
{
    for (size_t i = 0; i < chunk->pages.count; i++)
        free(chunk->pages.items[i].data);
    arena_release(&chunk->arena);
    shredded_free(&chunk->open);
    buffer_free(&chunk->lent);
    buffer_free(&chunk->waiting);
    dictionary_free(&chunk->dictionary);
    tally_free(&chunk->tally);
    column_index_free(&chunk->column_index);

    ChunkWriter next = chunk_writer_of(chunk->leaf, chunk->options);
    next.bloom = chunk->bloom;
    next.seen_weight = chunk->seen_weight;
    next.seen_size = chunk->seen_size;
    *chunk = next;
}

void chunk_writer_free(ChunkWriter *chunk)
{
    start_next_chunk(chunk);
    bloom_free(&chunk->bloom);
}

static double compressed_size(const ChunkWriter *chunk, Bytes bytes)
{
    SCOPED(buffer_free) Buffer compressed = {0};
    compress_append(chunk->options->codec, chunk->options->level, bytes, &compressed);
    return (double)compressed.size;
}

// Judged on the first page with values. Between the clear cases only compressing tells: values
// that repeat close together shrink far more as they are than their ids do.
static bool dictionary_pays(const ChunkWriter *chunk, Bytes ids, bool is_last)
{
    const Shredded *open = &chunk->open;
    if (is_last)
        return chunk->dictionary.entries.size + ids.size < open->values.size / 4 * 3;
    const double distinct = (double)chunk->dictionary.count / (double)open->value_count;
    if (distinct <= FEW_DISTINCT || distinct > MOSTLY_DISTINCT)
        return distinct <= FEW_DISTINCT;
    const double plain = compressed_size(chunk, buffer_bytes(&open->values));
    return compressed_size(chunk, ids) + plain * distinct * LATER_GROWTH < plain;
}

static void close_dictionary(ChunkWriter *chunk)
{
    dictionary_close(&chunk->dictionary, chunk->sealed_entries);
    chunk->dictionary_use = DICTIONARY_CLOSED;
}

// Turns any ids in the open page back into values.
static void spell_out_ids(ChunkWriter *chunk)
{
    Shredded *open = &chunk->open;
    if (!open->ids.size)
        return;
    const PlainEntries entries = dictionary_entries(&chunk->dictionary);
    entries_append(&entries, chunk->leaf->width, (const void *)open->ids.data, open->value_count,
                   &open->values);
    open->ids.size = open->ids_weight = 0;
}

// Appends the open page's values as ids, or else closes the dictionary and returns false.
static bool append_ids(ChunkWriter *chunk, uint32_t *ids, bool is_last)
{
    DictionaryEncoder *dictionary = &chunk->dictionary;
    const Shredded *open = &chunk->open;
    const size_t start = chunk->waiting.size;
    bool keep =
        open->ids.size || dictionary_encode(dictionary, open->values.data, open->value_count,
                                            (size_t)chunk->options->dictionary_size, ids);
    if (keep)
        encode_dictionary_ids(ids, open->value_count, MAX(dictionary->count, 1) - 1,
                              &chunk->waiting);
    if (keep && chunk->dictionary_use == DICTIONARY_ON_TRIAL && (open->value_count || is_last)) {
        keep = dictionary_pays(
            chunk, bytes_at(chunk->waiting.data + start, chunk->waiting.size - start), is_last);
        chunk->dictionary_use = DICTIONARY_IN_USE;
    }
    if (!keep) {
        chunk->waiting.size = start;
        close_dictionary(chunk);
    }
    return keep;
}

static void measure_page(ChunkWriter *chunk, Bytes values)
{
    const Measure measure = statistics_measure(chunk->leaf, &chunk->open, values);
    tally_add(&chunk->tally, &measure);
    column_index_add(&chunk->column_index, chunk->leaf, &measure);
}

// Whether it is quicker to measure the entries that the open page uses than all of its values.
static bool measures_entries(const ChunkWriter *chunk)
{
    const PhysicalType physical = chunk->leaf->element->physical;
    if (physical == PHYSICAL_BYTE_ARRAY || physical == PHYSICAL_FIXED)
        return true;
    return !leaf_is_real(chunk->leaf) && chunk->dictionary.count < chunk->open.ids.size / 8;
}

static bool seal_with_dictionary(ChunkWriter *chunk, bool is_last)
{
    Shredded *open = &chunk->open;
    uint32_t *ids =
        (void *)(open->ids.size ? open->ids.data
                                : buffer_reserve(&open->ids, open->value_count * sizeof *ids));
    if (!append_ids(chunk, ids, is_last))
        return false;
    chunk->has_dictionary_ids = true;
    chunk->sealed_entries = chunk->dictionary.count;

    SCOPED(buffer_free) Buffer used = {0};
    if (measures_entries(chunk))
        dictionary_gather(&chunk->dictionary, ids, open->value_count, &used);
    else
        spell_out_ids(chunk);
    measure_page(chunk, buffer_bytes(used.size ? &used : &open->values));
    return true;
}

static void seal_plain(ChunkWriter *chunk)
{
    const Bytes values = buffer_bytes(&chunk->open.values);
    if (chunk->leaf->element->physical == PHYSICAL_BOOLEAN)
        encode_booleans(values, &chunk->waiting);
    else
        buffer_append_bytes(&chunk->waiting, values);
    measure_page(chunk, values);
    if (chunk->has_bloom)
        bloom_add(&chunk->bloom, values, chunk->leaf->width);
}

// The page's body is the end of `waiting`.
static void add_page(ChunkWriter *chunk, SealedPage page)
{
    page.header.uncompressed_size = (int32_t)(chunk->waiting.size - page.waiting_at);
    chunk->uncompressed_weight += page.weight;
    VEC_PUSH(&chunk->arena, chunk->pages, page);
}

static void seal_page(ChunkWriter *chunk, bool is_last)
{
    Shredded *open = &chunk->open;
    SealedPage page = {
        .header = {.type = PAGE_DATA,
                   .value_count = (int32_t)open->level_count,
                   .encoding = ENCODING_RLE_DICTIONARY,
                   .definition_encoding = ENCODING_RLE,
                   .repetition_encoding = ENCODING_RLE},
        .first_row = chunk->sealed_rows,
        .weight = shredded_size(open),
        .waiting_at = chunk->waiting.size,
    };
    if (chunk->leaf->max_repetition)
        encode_levels(buffer_bytes(&open->repetitions), chunk->leaf->max_repetition,
                      &chunk->waiting);
    if (chunk->leaf->max_definition)
        encode_levels(buffer_bytes(&open->definitions), chunk->leaf->max_definition,
                      &chunk->waiting);
    if (chunk->dictionary_use == DICTIONARY_CLOSED || !seal_with_dictionary(chunk, is_last)) {
        page.header.encoding = ENCODING_PLAIN;
        seal_plain(chunk);
    }
    add_page(chunk, page);
    chunk->sealed_rows += (int64_t)open->row_count;
    shredded_clear(open);
}

static void seal_dictionary(ChunkWriter *chunk)
{
    const Bytes entries = buffer_bytes(&chunk->dictionary.entries);
    const SealedPage page = {
        .header = {.type = PAGE_DICTIONARY,
                   .value_count = (int32_t)chunk->dictionary.count,
                   .encoding = ENCODING_PLAIN},
        .waiting_at = chunk->waiting.size,
    };
    buffer_append_bytes(&chunk->waiting, entries);
    add_page(chunk, page);
    if (chunk->has_bloom)
        bloom_add(&chunk->bloom, entries, chunk->leaf->width);
    dictionary_free(&chunk->dictionary);
}

void chunk_seal(ChunkWriter *chunk)
{
    if (chunk->open.row_count)
        seal_page(chunk, true);
    shredded_free(&chunk->open);
    if (chunk->has_dictionary_ids)
        seal_dictionary(chunk);
}

// Where the rows from `first` on that fit the open page end. An empty page takes at least one.
static size_t end_of_page(const ChunkWriter *chunk, const Column *batch, size_t first, size_t end)
{
    const Shredded *open = &chunk->open;
    const size_t room = (size_t)chunk->options->page_size - shredded_size(open);
    end = MIN(end, first + (size_t)chunk->options->page_rows - open->row_count);
    end = encode_fit(chunk->leaf, 1, batch, first, end, room);
    return open->row_count ? end : MAX(end, first + 1);
}

static void sample(ChunkWriter *chunk)
{
    if (chunk->seen_weight > 0 || chunk->open.values.size < SAMPLE_SIZE)
        return;
    chunk->seen_weight = SAMPLE_SIZE;
    chunk->seen_size = compressed_size(chunk, bytes_at(chunk->open.values.data, SAMPLE_SIZE));
}

Status chunk_add_rows(ChunkWriter *chunk, const Column *batch, size_t first, size_t end, Error *err)
{
    const Shredded *open = &chunk->open;
    while (first < end) {
        spell_out_ids(chunk);
        const size_t stop = end_of_page(chunk, batch, first, end);
        if (encode_size_bound(chunk->leaf, batch, first, stop) > PAGE_BODY_MAX)
            return FAIL(err, ERR_TOO_LARGE, "a row is too large for a Parquet page");
        if (first < stop)
            TRY(encode_rows(chunk->leaf, batch, first, stop, &chunk->open, err));
        sample(chunk);
        if (stop < end || shredded_size(open) >= (size_t)chunk->options->page_size)
            seal_page(chunk, false);
        first = stop;
    }
    return OK;
}

// Indexes stay ids once the dictionary has passed its trial, unless the page has values already.
static bool add_as_ids(ChunkWriter *chunk, const FlatRows *rows)
{
    Shredded *open = &chunk->open;
    if (!rows->indexes || chunk->dictionary_use != DICTIONARY_IN_USE || open->values.size)
        return false;
    uint32_t *ids = (void *)buffer_reserve(&open->ids, rows->value_count * sizeof *ids);
    if (!dictionary_translate(&chunk->dictionary, rows->entries, rows->indexes, rows->value_count,
                              (size_t)chunk->options->dictionary_size, ids)) {
        spell_out_ids(chunk);
        close_dictionary(chunk);
        return false;
    }
    open->ids.size += rows->value_count * sizeof *ids;
    open->ids_weight += rows->size;
    return true;
}

static void add_to_page(ChunkWriter *chunk, const FlatRows *rows)
{
    Shredded *open = &chunk->open;
    if (chunk->leaf->max_definition && rows->valid)
        buffer_append(&open->definitions, rows->valid, rows->row_count);
    else if (chunk->leaf->max_definition)
        memset(buffer_extend(&open->definitions, rows->row_count), 1, rows->row_count);
    if (rows->value_count && !add_as_ids(chunk, rows)) {
        spell_out_ids(chunk);
        if (rows->indexes)
            entries_append(rows->entries, rows->width, rows->indexes, rows->value_count,
                           &open->values);
        else
            buffer_append(&open->values, rows->plain, rows->size);
        buffer_reserve(&open->values, PLAIN_SLACK);
    }
    open->level_count = open->row_count += rows->row_count;
    open->value_count += rows->value_count;
}

Status chunk_add_flat(ChunkWriter *chunk, FlatRows rows, Error *err)
{
    const Shredded *open = &chunk->open;
    const size_t page_size = (size_t)chunk->options->page_size;
    const size_t level_size = chunk->leaf->max_definition;
    assert(chunk->leaf->step_count == 1 && rows.width == chunk->leaf->width);
    if (!level_size && rows.value_count < rows.row_count)
        return FAIL(err, ERR_INVALID, "a null in required field %s", chunk->leaf->path);
    while (rows.row_count) {
        FlatRows fitting =
            flat_rows_take(&rows, (size_t)chunk->options->page_rows - open->row_count, level_size,
                           page_size - shredded_size(open));
        if (!fitting.row_count && !open->row_count)
            fitting = flat_rows_take(&rows, 1, level_size, SIZE_MAX);
        add_to_page(chunk, &fitting);
        sample(chunk);
        if (rows.row_count || shredded_size(open) >= page_size)
            seal_page(chunk, false);
    }
    return OK;
}

void chunk_lend_pages(ChunkWriter *chunk, Arena *arena, LentPages *out)
{
    const Buffer spare = {chunk->lent.data, 0, chunk->lent.capacity};
    chunk->lent = chunk->waiting;
    chunk->waiting = spare;
    for (; chunk->first_waiting < chunk->pages.count; chunk->first_waiting++) {
        LentPage lent = {chunk, chunk->first_waiting,
                         .page = chunk->pages.items[chunk->first_waiting]};
        if (lent.page.header.uncompressed_size)
            lent.body = bytes_at(chunk->lent.data + lent.page.waiting_at,
                                 (size_t)lent.page.header.uncompressed_size);
        VEC_PUSH(arena, *out, lent);
    }
}

void lent_page_compress(LentPage *lent, const ParquetOptions *options)
{
    SealedPage *page = &lent->page;
    SCOPED(buffer_free) Buffer compressed = {0};
    Bytes body = lent->body;
    if (options->codec != CODEC_NONE) {
        compress_append(options->codec, options->level, body, &compressed);
        body = buffer_bytes(&compressed);
    }
    page->header.compressed_size = (int32_t)body.size;
    page->header.has_crc = true;
    page->header.crc = checksum_crc32(body);

    SCOPED(buffer_free) Buffer header = {0};
    format_append_page_header(&header, &page->header);
    page->size = header.size + body.size;
    page->data = heap_resize(NULL, page->size);
    memcpy(page->data, header.data, header.size);
    if (body.size)
        memcpy(page->data + header.size, body.data, body.size);
}

void lent_page_return(const LentPage *lent)
{
    ChunkWriter *chunk = lent->chunk;
    chunk->pages.items[lent->index] = lent->page;
    chunk->uncompressed_weight -= lent->page.weight;
    chunk->compressed_size += lent->page.size;
    chunk->seen_weight += (double)lent->page.weight;
    chunk->seen_size += (double)lent->page.size;
    if (!chunk->waiting.capacity) { // No page was sealed meanwhile, so one buffer may do.
        chunk->waiting = (Buffer){chunk->lent.data, 0, chunk->lent.capacity};
        chunk->lent = (Buffer){0};
    }
}

int64_t chunk_size(const ChunkWriter *chunk)
{
    const double ratio =
        chunk->seen_weight > 0 ? chunk->seen_size / chunk->seen_weight : UNSAMPLED_RATIO;
    const double pending = (double)(shredded_size(&chunk->open) + chunk->uncompressed_weight);
    return (int64_t)chunk->compressed_size +
           (int64_t)(pending * ratio + (double)chunk->dictionary.entries.size * UNSAMPLED_RATIO);
}

// Frees each page once it is written, as the store may be gathering its own copy.
static Status write_page(SealedPage *page, WriterOutput *output, ColumnChunk *out, Error *err)
{
    writer_output_add_page(output, out, &page->header, (int64_t)page->size);
    TRY(writer_output_write(output, bytes_at(page->data, page->size), err));
    free(page->data);
    page->data = NULL;
    return OK;
}

Status chunk_write(ChunkWriter *chunk, WriterOutput *output, ColumnChunk *out, Tally *tally,
                   Error *err)
{
    OffsetIndex offsets = {.page_count = chunk->pages.count};
    if (chunk->has_dictionary_ids)
        TRY(write_page(&chunk->pages.items[--offsets.page_count], output, out, err));
    offsets.pages = ARENA_ARRAY(&chunk->arena, PageLocation, offsets.page_count);
    for (size_t i = 0; i < offsets.page_count; i++) {
        SealedPage *page = &chunk->pages.items[i];
        offsets.pages[i] = (PageLocation){output->offset, (int32_t)page->size, page->first_row};
        TRY(write_page(page, output, out, err));
    }
    out->encodings |= UINT32_C(1) << ENCODING_RLE;
    out->statistics = statistics_of_chunk(chunk->leaf, &chunk->tally.sum, output->arena);
    tally_add(tally, &chunk->tally.sum);

    SCOPED(buffer_free) Buffer column_index = {0};
    column_index_append(&chunk->column_index, chunk->leaf, &column_index);
    writer_output_add_column_index(output, out, buffer_bytes(&column_index));
    writer_output_add_offset_index(output, out, &offsets);
    start_next_chunk(chunk);
    return OK;
}
