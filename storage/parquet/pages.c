#include "storage/parquet/pages.h"

#include "base/compress.h"

#include <assert.h>
#include <inttypes.h>
#include <lz4.h>

#define HEADER_SIZE_GUESS 256
// A page that claims to be larger than this is believed only if its chunk's total agrees, and its
// codec can expand so far. zstd can go furthest, but for Brotli, which has no such bound.
#define PAGE_SIZE_TRUSTED (4 << 20)
#define EXPANSION_MAX 32768
#define CACHED_SHARE 32 // No dictionary takes more than one part in so many of the cache.

void pages_free(PageReader *pages)
{
    window_free(&pages->window);
    arena_release(&pages->chunk_arena);
    page_dictionary_free(&pages->own_dictionary);
    buffer_free(&pages->decompressed);
}

void pages_start_chunk(PageReader *pages, const ColumnChunk *chunk, int64_t row_count)
{
    arena_release(&pages->chunk_arena);
    pages->index = (OffsetIndex){0};
    pages->dictionary_range = (FileRange){0};
    pages->dictionary = NULL;
    pages->chunk = chunk;
    pages->row_count = row_count;
    pages_rewind(pages);
}

void pages_rewind(PageReader *pages)
{
    pages->next_offset = parquet_chunk_range(pages->chunk).offset;
    pages->values_seen = 0;
    pages->pages_seen = 0;
}

// Gives a range without disturbing the chunk's window: from there if it can, or through `spare`.
static Status fetch_aside(const PageReader *pages, FileRange range, Window *spare, Bytes *out,
                          Error *err)
{
    const Bytes held = window_peek(&pages->window, pages->fetcher, range.offset);
    if (held.size < (size_t)range.size)
        return window_get(spare, pages->fetcher, range, 0, out, err);
    *out = bytes_at(held.data, (size_t)range.size);
    return OK;
}

static bool uses_cache(const PageReader *pages)
{
    return pages->is_sparse && pages->fetcher->cache.cache;
}

// It has all that a part was checked against, since a damaged footer may let chunks share pages.
static Bytes cache_key(PageReader *pages, const char *part)
{
    const Bytes file = pages->fetcher->cache.key;
    const FileRange range = parquet_chunk_range(pages->chunk);
    return bytes_of(arena_printf(&pages->chunk_arena,
                                 "%s %zu %" PRId64 " %" PRId64 " %" PRId64 " %.*s", part,
                                 pages->leaf->first_leaf, range.offset, range.size,
                                 pages->row_count, (int)file.size, file.data));
}

static const void *recall(PageReader *pages, const char *part)
{
    return uses_cache(pages)
               ? cache_get(pages->fetcher->cache.cache, cache_key(pages, part), &pages->chunk_arena)
               : NULL;
}

static void remember(PageReader *pages, const char *part, const void *object)
{
    const ParquetCache *cache = &pages->fetcher->cache;
    if (uses_cache(pages) && shared_size(object) <= cache_budget(cache->cache) / CACHED_SHARE)
        cache_put_briefly(cache->cache, cache_key(pages, part), object, cache->idle_ms);
}

static void adopt_index(PageReader *pages, const OffsetIndex *index)
{
    pages->index = *index;
    const int64_t start = parquet_chunk_range(pages->chunk).offset;
    pages->dictionary_range = (FileRange){start, pages->index.pages[0].offset - start};

    // Counted afresh, since the index need not list empty pages.
    size_t seen = 0;
    while (seen < pages->index.page_count && pages->index.pages[seen].offset < pages->next_offset)
        seen++;
    pages->pages_seen = seen;
}

bool pages_recall_index(PageReader *pages)
{
    const bool is_missing = !pages->index.page_count && pages->chunk->offset_index.size;
    const OffsetIndex *index = is_missing ? recall(pages, "offsets") : NULL;
    if (index)
        adopt_index(pages, index);
    return pages->index.page_count > 0;
}

Status pages_load_index(PageReader *pages, Error *err)
{
    const ColumnChunk *chunk = pages->chunk;
    if (pages_recall_index(pages) || !chunk->offset_index.size)
        return OK;
    SCOPED(window_free) Window spare = {0};
    Bytes bytes;
    OffsetIndex *index = SHARED_IN(&pages->chunk_arena, OffsetIndex);
    TRY(fetch_aside(pages, chunk->offset_index, &spare, &bytes, err));
    TRY(parquet_parse_offset_index(bytes, chunk, pages->row_count, shared_arena(index), index,
                                   err));
    remember(pages, "offsets", index);
    adopt_index(pages, index);
    return OK;
}

size_t pages_find_row(const PageReader *pages, int64_t row)
{
    size_t low = 0, high = pages->index.page_count;
    while (high - low > 1) {
        const size_t middle = low + (high - low) / 2;
        if (pages->index.pages[middle].first_row <= row)
            low = middle;
        else
            high = middle;
    }
    return low;
}

void pages_jump(PageReader *pages, size_t page)
{
    assert(page < pages->index.page_count);
    pages->pages_seen = page;
}

bool pages_remain(const PageReader *pages)
{
    return pages->index.page_count ? pages->pages_seen < pages->index.page_count
                                   : pages->values_seen < pages->chunk->value_count;
}

static int64_t chunk_left(const PageReader *pages, int64_t offset)
{
    const FileRange chunk = parquet_chunk_range(pages->chunk);
    return chunk.offset + chunk.size - offset;
}

// How much to hold from `offset` on, if the current page's bytes there have to be read.
static int64_t read_ahead(const PageReader *pages, int64_t offset, int64_t needed)
{
    // With no index a lookup hops from header to header, which only a remote store makes dear.
    if (pages->is_sparse && (pages->index.page_count || !pages->fetcher->is_remote))
        return needed;
    // The next header comes along with a large page.
    return MIN(MAX(pages->ahead, needed + HEADER_SIZE_GUESS), chunk_left(pages, offset));
}

static Status parse_header(Bytes bytes, int64_t room, PageHeader *out, size_t *out_size, Error *err)
{
    TRY(parquet_parse_page_header(bytes, out, out_size, err));
    if (*out_size ? out->compressed_size > room - (int64_t)*out_size : (int64_t)bytes.size >= room)
        return FAIL(err, ERR_CORRUPT, "a page runs past the end of its column chunk");
    return OK;
}

// Reads the header at `next_offset` and moves past its page, whose size is 0 when not known.
static Status read_header(PageReader *pages, int64_t page_size, Error *err)
{
    const int64_t offset = pages->next_offset, room = chunk_left(pages, offset);
    page_size = MIN(page_size, (int64_t)pages->fetcher->size_max);
    size_t size = 0;
    for (int64_t guess = HEADER_SIZE_GUESS; !size; guess *= 4) {
        const FileRange range = {offset, MIN(guess, room)};
        Bytes bytes;
        TRY(window_get(&pages->window, pages->fetcher, range,
                       read_ahead(pages, offset, MAX(range.size, page_size)), &bytes, err));
        TRY(parse_header(bytes, room, &pages->header, &size, err));
    }
    pages->body_offset = offset + (int64_t)size;
    pages->next_offset = pages->body_offset + pages->header.compressed_size;
    return OK;
}

static bool is_data(const PageHeader *header)
{
    return header->type == PAGE_DATA || header->type == PAGE_DATA_V2;
}

static Status next_by_index(PageReader *pages, Error *err)
{
    const PageLocation *page = &pages->index.pages[pages->pages_seen++];
    const int64_t end_row = pages_remain(pages) ? page[1].first_row : pages->row_count;
    pages->next_offset = page->offset;
    TRY(read_header(pages, page->size, err));
    const int64_t spare_values = pages->header.value_count - (end_row - page->first_row);
    if (!is_data(&pages->header) || spare_values < 0 ||
        (spare_values > 0 && !pages->leaf->max_repetition))
        return FAIL(err, ERR_CORRUPT, "a page is not as the offset index describes it");
    return OK;
}

Status pages_next(PageReader *pages, Error *err)
{
    if (!pages_remain(pages))
        return FAIL(err, ERR_CORRUPT, "the pages end before the row group's last row");
    if (pages->index.page_count)
        return next_by_index(pages, err);
    do {
        const int64_t offset = pages->next_offset;
        TRY(read_header(pages, 0, err));
        if (pages->header.type != PAGE_DICTIONARY)
            continue;
        if (offset != parquet_chunk_range(pages->chunk).offset)
            return FAIL(err, ERR_CORRUPT, "a dictionary is not its chunk's first page");
        pages->dictionary_range = (FileRange){offset, pages->next_offset - offset};
    } while (!is_data(&pages->header));

    if (pages->header.value_count > pages->chunk->value_count - pages->values_seen)
        return FAIL(err, ERR_CORRUPT, "the pages hold more values than their column chunk");
    pages->values_seen += pages->header.value_count;
    pages->pages_seen++;
    return OK;
}

// Hadoop writes frames, each its plain size and then blocks that follow their own sizes.
static bool decompress_hadoop_lz4(Bytes input, uint8_t *out, size_t size)
{
    Cursor in = cursor_over(input);
    Error ignored;
    size_t done = 0, frame_end = 0;
    while (cursor_left(&in)) {
        Bytes word, block;
        if (cursor_take(&in, 4, &word, &ignored) != OK)
            return false;
        if (done == frame_end) {
            frame_end += load_be32(word.data);
            continue;
        }
        if (frame_end > size || cursor_take(&in, load_be32(word.data), &block, &ignored) != OK)
            return false;
        const int produced = LZ4_decompress_safe((const char *)block.data, (char *)out + done,
                                                 (int)block.size, (int)(frame_end - done));
        if (produced < 0)
            return false;
        done += (size_t)produced;
    }
    return done == size;
}

static Status codec_of(Compression compression, Codec *out, Error *err)
{
    static const Codec codecs[] = {
        [COMPRESSION_NONE] = CODEC_NONE,  [COMPRESSION_SNAPPY] = CODEC_SNAPPY,
        [COMPRESSION_GZIP] = CODEC_GZIP,  [COMPRESSION_BROTLI] = CODEC_BROTLI,
        [COMPRESSION_LZ4] = CODEC_LZ4,    [COMPRESSION_ZSTD] = CODEC_ZSTD,
        [COMPRESSION_LZ4_RAW] = CODEC_LZ4};
    if (compression == COMPRESSION_LZO)
        return FAIL(err, ERR_UNSUPPORTED, "LZO compression is not supported");
    if ((size_t)compression >= COUNT_OF(codecs))
        return FAIL(err, ERR_UNSUPPORTED, "compression codec %d is not known", (int)compression);
    *out = codecs[compression];
    return OK;
}

// Replaces the contents of `out`.
static Status decompress_page(const PageReader *pages, Bytes input, int32_t claimed, Buffer *out,
                              Error *err)
{
    const size_t size = (size_t)claimed;
    Codec codec;
    TRY(codec_of(pages->chunk->compression, &codec, err));
    if (claimed > PAGE_SIZE_TRUSTED && claimed > pages->chunk->uncompressed_size)
        return FAIL(err, ERR_CORRUPT, "a page claims %zu bytes, more than its column chunk", size);
    if (claimed > PAGE_SIZE_TRUSTED && codec != CODEC_BROTLI && size / EXPANSION_MAX > input.size)
        return FAIL(err, ERR_CORRUPT, "a page claims %zu bytes, more than its %zu can hold", size,
                    input.size);
    if (size > pages->fetcher->size_max)
        return FAIL(err, ERR_TOO_LARGE, "a page takes %zu bytes, and the limit is %zu", size,
                    pages->fetcher->size_max);
    out->size = 0;
    uint8_t *plain = buffer_extend(out, size);
    // Writers differ on whether nothing compresses to nothing.
    if (!size ||
        (pages->chunk->compression == COMPRESSION_LZ4 && decompress_hadoop_lz4(input, plain, size)))
        return OK;
    return decompress_exact(codec, input, plain, size, err);
}

static Status check_crc(const PageHeader *header, Bytes body, Error *err)
{
    if (header->has_crc && checksum_crc32(body) != header->crc)
        return FAIL(err, ERR_CORRUPT, "a page does not match its checksum");
    return OK;
}

static Status decompress_values(PageReader *pages, Error *err)
{
    const PageHeader *header = &pages->header;
    if (!pages->values_are_raw)
        return OK;
    const int32_t size =
        header->uncompressed_size - header->repetition_size - header->definition_size;
    TRY(decompress_page(pages, pages->values, size, &pages->decompressed, err));
    pages->values = buffer_bytes(&pages->decompressed);
    pages->values_are_raw = false;
    return OK;
}

static Status take_levels_v1(Cursor *in, const PageHeader *header, Encoding encoding, uint8_t max,
                             LevelDecoder *out, Error *err)
{
    if (!max)
        return OK;
    if (encoding == ENCODING_RLE)
        return level_decoder_take_runs(in, max, out, err);
    if (encoding == ENCODING_BIT_PACKED)
        return level_decoder_take_packed(in, max, (size_t)header->value_count, out, err);
    return FAIL(err, ERR_UNSUPPORTED, "encoding %d is not known for levels", (int)encoding);
}

static Status take_levels_v2(Cursor *in, int32_t size, uint8_t max, LevelDecoder *out, Error *err)
{
    Bytes runs;
    TRY(cursor_take(in, (size_t)size, &runs, err));
    *out = level_decoder_over(runs, max);
    return OK;
}

Status pages_open_levels(PageReader *pages, LevelDecoder *out_repetitions,
                         LevelDecoder *out_definitions, Error *err)
{
    const PageHeader *header = &pages->header;
    const FileRange body = {pages->body_offset, header->compressed_size};
    TRY(window_get(&pages->window, pages->fetcher, body, read_ahead(pages, body.offset, body.size),
                   &pages->values, err));
    TRY(check_crc(header, pages->values, err));
    pages->values_are_raw = header->is_compressed && pages->chunk->compression != COMPRESSION_NONE;
    if (header->type == PAGE_DATA) // Version 1 compresses its levels too.
        TRY(decompress_values(pages, err));

    Cursor in = cursor_over(pages->values);
    const uint8_t repetition = pages->leaf->max_repetition,
                  definition = pages->leaf->max_definition;
    if (header->type == PAGE_DATA) {
        TRY(take_levels_v1(&in, header, header->repetition_encoding, repetition, out_repetitions,
                           err));
        TRY(take_levels_v1(&in, header, header->definition_encoding, definition, out_definitions,
                           err));
    } else {
        TRY(take_levels_v2(&in, header->repetition_size, repetition, out_repetitions, err));
        TRY(take_levels_v2(&in, header->definition_size, definition, out_definitions, err));
    }
    return cursor_take(&in, cursor_left(&in), &pages->values, err);
}

static Status read_dictionary(const PageReader *pages, PageDictionary *out, Error *err)
{
    const FileRange range = pages->dictionary_range;
    if (!range.size)
        return FAIL(err, ERR_CORRUPT, "the column chunk has none");
    SCOPED(window_free) Window spare = {0};
    Bytes page;
    TRY(fetch_aside(pages, range, &spare, &page, err));
    PageHeader header;
    size_t header_size;
    TRY(parse_header(page, range.size, &header, &header_size, err));
    if (header.type != PAGE_DICTIONARY)
        return FAIL(err, ERR_CORRUPT, "the column chunk starts with another page");
    if (header.encoding != ENCODING_PLAIN && header.encoding != ENCODING_PLAIN_DICTIONARY)
        return FAIL(err, ERR_UNSUPPORTED, "encoding %d is not known", (int)header.encoding);

    const Bytes body = bytes_at(page.data + header_size, (size_t)header.compressed_size);
    TRY(check_crc(&header, body, err));
    TRY(decompress_page(pages, body, header.uncompressed_size, &out->page, err));
    return page_dictionary_prepare(out, &pages->leaf->element, (size_t)header.value_count, err);
}

static void free_dictionary(void *dictionary)
{
    page_dictionary_free(dictionary);
}

static Status load_dictionary(PageReader *pages, Error *err)
{
    if (!uses_cache(pages)) {
        TRY(read_dictionary(pages, &pages->own_dictionary, err));
        pages->dictionary = &pages->own_dictionary;
        return OK;
    }
    pages->dictionary = recall(pages, "dictionary");
    if (pages->dictionary)
        return OK;
    PageDictionary *shared = SHARED_IN(&pages->chunk_arena, PageDictionary);
    arena_defer(shared_arena(shared), free_dictionary, shared);
    TRY(read_dictionary(pages, shared, err));
    arena_charge(shared_arena(shared), shared->page.capacity + shared->starts.capacity);
    remember(pages, "dictionary", shared);
    pages->dictionary = shared;
    return OK;
}

Status pages_open_values(PageReader *pages, ValueDecoder *out, Error *err)
{
    if (encoding_uses_dictionary(pages->header.encoding) && !pages->dictionary)
        TRY_WITH(load_dictionary(pages, err), err, "dictionary");
    TRY(decompress_values(pages, err));
    return value_decoder_open(out, &pages->leaf->element, &pages->header, pages->values,
                              pages->dictionary ? pages->dictionary : &pages->own_dictionary, err);
}
