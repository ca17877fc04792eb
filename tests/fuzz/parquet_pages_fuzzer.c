// One Parquet page, straight into the decoders, where a read of one byte too many is seen. Parts: a
// Shape; the page's header; the plain values of its dictionary; its uncompressed body.
#include "storage/parquet/bloom.h"
#include "storage/parquet/decode_values.h"
#include "storage/parquet/footer.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>

typedef struct Shape {
    uint8_t physical, type_length, max_repetition, max_definition, dictionary_count, step;
} Shape;

static size_t step_of(Shape shape)
{
    return shape.step ? shape.step : SLICE_VALUES;
}

// *out_count is how many have the highest level.
static Status read_levels(Cursor *in, const PageHeader *header, bool of_repetition, Shape shape,
                          size_t *out_count, Error *err)
{
    const uint8_t max = of_repetition ? shape.max_repetition : shape.max_definition;
    const size_t total = MIN((size_t)header->value_count, FUZZ_ROWS_MAX);
    const int32_t size = of_repetition ? header->repetition_size : header->definition_size;
    const Encoding encoding =
        of_repetition ? header->repetition_encoding : header->definition_encoding;
    Bytes runs = {0};
    if (header->type == PAGE_DATA_V2)
        TRY(cursor_take(in, (size_t)size, &runs, err));
    *out_count = max ? 0 : total;
    if (!max)
        return OK;
    LevelDecoder decoder = level_decoder_over(runs, max);
    if (header->type != PAGE_DATA_V2 && encoding == ENCODING_RLE)
        TRY_FILE(level_decoder_take_runs(in, max, &decoder, err));
    else if (header->type != PAGE_DATA_V2)
        TRY_FILE(level_decoder_take_packed(in, max, (size_t)header->value_count, &decoder, err));

    uint8_t levels[SLICE_VALUES];
    for (size_t done = 0, count; done < total; done += count) {
        count = MIN(step_of(shape), total - done);
        TRY_FILE(levels_decode(&decoder, count, levels, err));
        for (size_t i = 0; i < count; i++)
            assert(levels[i] <= max);
        *out_count += levels_count(levels, count, max);
    }
    return OK;
}

typedef struct Page {
    SchemaElement element;
    PageHeader header;
    PageDictionary dictionary;
    Bytes values;
    size_t count;
} Page;

typedef struct Decoded {
    Buffer data, ends;
} Decoded;

static void decoded_free(Decoded *decoded)
{
    buffer_free(&decoded->data);
    buffer_free(&decoded->ends);
}

static Status read_values(const Page *page, size_t first, size_t step, Decoded *out, Error *err)
{
    SCOPED(value_decoder_free) ValueDecoder decoder = {0};
    TRY_FILE(value_decoder_open(&decoder, &page->element, &page->header, page->values,
                                &page->dictionary, err));
    if (decoder.value_size * page->count > FUZZ_BUDGET / 4)
        return FAIL(err, ERR_TOO_LARGE, "a reader would take fewer at once");
    if (first)
        TRY_FILE(values_skip(&decoder, first, err));
    for (size_t done = first; done < page->count; done += step)
        TRY_FILE(
            values_decode(&decoder, MIN(step, page->count - done), &out->data, &out->ends, err));
    const size_t width = physical_width(&page->element), count = page->count - first;
    assert(width ? out->data.size == count * width : out->ends.size == count * sizeof(uint32_t));
    return OK;
}

// Appends the values with their lengths, as a relay takes them.
static Status keep_all(const Page *page, size_t step, Buffer *out, Error *err)
{
    SCOPED(value_decoder_free) ValueDecoder decoder = {0};
    uint8_t keep[SLICE_VALUES];
    memset(keep, 1, step);
    TRY_FILE(value_decoder_open(&decoder, &page->element, &page->header, page->values, NULL, err));
    for (size_t done = 0; done < page->count; done += step)
        TRY_FILE(values_keep_plain(&decoder, keep, MIN(step, page->count - done), out, err));
    return OK;
}

// Neither skipping nor the size of the steps may change what the later values are.
static Status read_twice(const Page *page, size_t step, Error *err)
{
    SCOPED(decoded_free) Decoded all = {0}, rest = {0};
    const size_t first = page->count / 3, width = physical_width(&page->element);
    const Status skipping = read_values(page, first, step, &rest, err);
    SCOPED(buffer_free) Buffer kept = {0};
    if (!width && page->header.encoding == ENCODING_PLAIN && keep_all(page, step, &kept, err) == OK)
        must_equal(buffer_bytes(&kept), bytes_at(page->values.data, kept.size));
    TRY(read_values(page, 0, SLICE_VALUES, &all, err));
    assert(skipping == OK);
    const size_t start =
        width || !first ? first * width : load_le32(all.ends.data + (first - 1) * sizeof(uint32_t));
    if (all.data.size)
        must_equal(bytes_at(all.data.data + start, all.data.size - start),
                   buffer_bytes(&rest.data));
    return OK;
}

Status fuzz(const Input *input, Arena *arena, Error *err)
{
    Shape shape = {0};
    memcpy(&shape, input->parts[0].data, MIN(sizeof shape, input->parts[0].size));
    Page page = {.element = {.physical = shape.physical % (PHYSICAL_FIXED + 1),
                             .type_length = MAX(shape.type_length, 1)}};
    size_t size;
    bloom_parse_header(input->parts[1], &size);
    TRY_FILE(parquet_parse_page_header(input->parts[1], &page.header, &size, err));
    if (!size || (page.header.type != PAGE_DATA && page.header.type != PAGE_DATA_V2))
        return FAIL(err, ERR_CORRUPT, "it is no whole header of a data page");
    assert(size <= input->parts[1].size && page.header.value_count >= 0);

    Cursor in = cursor_over(input->parts[3]);
    TRY(read_levels(&in, &page.header, true, shape, &page.count, err));
    TRY(read_levels(&in, &page.header, false, shape, &page.count, err));
    page.values = exact_copy(bytes_at(in.data + in.offset, cursor_left(&in)), arena);

    Status status = OK;
    if (encoding_uses_dictionary(page.header.encoding)) {
        buffer_reserve(&page.dictionary.page, input->parts[2].size);
        buffer_append_bytes(&page.dictionary.page, input->parts[2]);
        status =
            page_dictionary_prepare(&page.dictionary, &page.element, shape.dictionary_count, err);
    }
    if (status == OK)
        status = read_twice(&page, step_of(shape), err);
    page_dictionary_free(&page.dictionary);
    return status;
}
