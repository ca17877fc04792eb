#include "storage/parquet/copy_pages.h"

#include <inttypes.h>
#include <zlib.h>

#define HEADER_SIZE_GUESS 256
#define HEADER_SIZE_MAX ((size_t)16 << 20) // Statistics can make one long.

typedef struct PageWalk {
    CopyWindow *window;
    const SchemaNode *node;
    WriterOutput *output;
    ColumnChunk *to;
    Arena *arena;
    CopiedPages *copied;
    FileRange left;
    int64_t rows;
    bool rows_counted; // Every page so far has told its rows.
} PageWalk;

static FileRange range_after(FileRange range, int64_t size)
{
    return (FileRange){range.offset + size, range.size - size};
}

Status copy_window_view(CopyWindow *window, FileRange range, size_t size_min, Bytes *out,
                        Error *err)
{
    const int64_t ahead = MIN(window->read_size, MAX(range.size, window->read_end - range.offset));
    const FileRange needed = {range.offset, (int64_t)size_min};
    TRY(window_get(&window->held, window->fetcher, needed, ahead, out, err));
    *out = window_peek(&window->held, window->fetcher, range.offset);
    out->size = MIN(out->size, (size_t)range.size);
    return OK;
}

Status copy_window_send(CopyWindow *window, FileRange range, WriterOutput *output, uint32_t *crc,
                        Error *err)
{
    while (range.size) {
        Bytes part;
        TRY(copy_window_view(window, range, 1, &part, err));
        if (crc)
            *crc = (uint32_t)crc32_z(*crc, part.data, part.size);
        TRY(writer_output_write(output, part, err));
        range = range_after(range, (int64_t)part.size);
    }
    return OK;
}

static Status read_header(PageWalk *walk, PageHeader *out, size_t *out_size, Error *err)
{
    const size_t left = (size_t)walk->left.size;
    for (size_t wanted = HEADER_SIZE_GUESS;;) {
        Bytes bytes;
        TRY(copy_window_view(walk->window, walk->left, MIN(wanted, left), &bytes, err));
        TRY(parquet_parse_page_header(bytes, out, out_size, err));
        if (*out_size)
            return OK;
        if (bytes.size == left || bytes.size >= HEADER_SIZE_MAX)
            return FAIL(err, ERR_CORRUPT, "its header does not end");
        wanted = bytes.size * 2;
    }
}

static bool is_known_encoding(Encoding encoding)
{
    return (unsigned)encoding <= ENCODING_BYTE_STREAM_SPLIT && (unsigned)encoding != 1;
}

static Status check_header(const PageWalk *walk, const PageHeader *header, int64_t size, Error *err)
{
    const ColumnChunk *to = walk->to;
    if (size > walk->left.size || size > INT32_MAX)
        return FAIL(err, ERR_CORRUPT, "it runs past the end of its chunk");
    if (header->type != PAGE_DATA && header->type != PAGE_DATA_V2 &&
        header->type != PAGE_DICTIONARY)
        return FAIL(err, ERR_CORRUPT, "it has type %d", (int)header->type);
    if (header->type == PAGE_DICTIONARY && to->compressed_size)
        return FAIL(err, ERR_CORRUPT, "it is a dictionary, but not the first page");
    if (!is_known_encoding(header->encoding))
        return FAIL(err, ERR_CORRUPT, "it has encoding %d", (int)header->encoding);
    const bool has_ids = header->encoding == ENCODING_RLE_DICTIONARY ||
                         header->encoding == ENCODING_PLAIN_DICTIONARY;
    if (header->type != PAGE_DICTIONARY && has_ids && !to->dictionary_page_offset)
        return FAIL(err, ERR_CORRUPT, "it needs a dictionary, and its chunk has none");
    if (to->compression == COMPRESSION_NONE && header->compressed_size != header->uncompressed_size)
        return FAIL(err, ERR_CORRUPT, "it is not compressed, yet has two sizes");
    return OK;
}

static void locate_data_page(PageWalk *walk, const PageHeader *header, int64_t size)
{
    const PageLocation page = {walk->output->offset, (int32_t)size, walk->rows};
    VEC_PUSH(walk->arena, walk->copied->pages, page);
    const bool is_flat = !walk->node->max_repetition;
    const int32_t rows =
        header->type == PAGE_DATA_V2 && !is_flat ? header->row_count : header->value_count;
    walk->rows_counted &= is_flat || header->type == PAGE_DATA_V2;
    walk->copied->rows_known &= walk->rows_counted && rows > 0;
    walk->rows += rows;
}

static Status copy_page(PageWalk *walk, Error *err)
{
    PageHeader header;
    size_t header_size;
    TRY(read_header(walk, &header, &header_size, err));
    const int64_t size = (int64_t)header_size + header.compressed_size;
    TRY(check_header(walk, &header, size, err));
    if (header.type != PAGE_DICTIONARY)
        locate_data_page(walk, &header, size);
    writer_output_add_page(walk->output, walk->to, &header, size);

    const FileRange head = {walk->left.offset, (int64_t)header_size};
    const FileRange body = {head.offset + head.size, header.compressed_size};
    uint32_t crc = 0;
    TRY(copy_window_send(walk->window, head, walk->output, NULL, err));
    TRY(copy_window_send(walk->window, body, walk->output, header.has_crc ? &crc : NULL, err));
    if (header.has_crc && crc != header.crc)
        return FAIL(err, ERR_CORRUPT, "its checksum does not match");
    walk->left = range_after(walk->left, size);
    return OK;
}

Status copy_pages(CopyWindow *window, const SchemaNode *node, const ColumnChunk *from,
                  int64_t row_count, WriterOutput *output, ColumnChunk *to, Arena *arena,
                  CopiedPages *out, Error *err)
{
    *out = (CopiedPages){.rows_known = true};
    PageWalk walk = {window, node, output, to, arena, out, parquet_chunk_range(from), 0, true};
    to->encodings = from->encodings;
    while (walk.left.size)
        TRY_WITH(copy_page(&walk, err), err, "page at %" PRId64, walk.left.offset);

    if (to->value_count != from->value_count)
        return FAIL(err, ERR_CORRUPT, "its pages hold %" PRId64 " values, not %" PRId64,
                    to->value_count, from->value_count);
    if (walk.rows_counted && walk.rows != row_count)
        return FAIL(err, ERR_CORRUPT, "its pages hold %" PRId64 " rows, not %" PRId64, walk.rows,
                    row_count);
    out->rows_known |= out->pages.count == 1;
    return OK;
}
