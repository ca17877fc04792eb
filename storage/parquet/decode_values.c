#include "storage/parquet/decode_values.h"

#include <assert.h>

#define LENGTH_SIZE 4 // Before a plain byte array.
// Short byte arrays are copied as a block of this size, which needs that much room on both sides.
#define COPY_BLOCK 32

size_t physical_width(const SchemaElement *element)
{
    static const size_t widths[] = {
        [PHYSICAL_BOOLEAN] = 1,   [PHYSICAL_INT32] = 4, [PHYSICAL_INT64] = 8,
        [PHYSICAL_INT96] = 12,    [PHYSICAL_FLOAT] = 4, [PHYSICAL_DOUBLE] = 8,
        [PHYSICAL_BYTE_ARRAY] = 0};
    return element->physical == PHYSICAL_FIXED ? (size_t)element->type_length
                                               : widths[element->physical];
}

static Status values_missing(Error *err)
{
    return FAIL(err, ERR_CORRUPT, "a page ends before its last value");
}

static uint32_t *extend_words(Buffer *buffer, size_t count)
{
    return (uint32_t *)(void *)buffer_extend(buffer, count * sizeof(uint32_t));
}

static inline void copy_padded(uint8_t *out, const uint8_t *in, size_t size)
{
    if (size <= COPY_BLOCK)
        memcpy(out, in, COPY_BLOCK);
    else
        memcpy(out, in, size);
}

static inline Status take_byte_array(Cursor *in, Bytes *out, Error *err)
{
    Bytes length;
    TRY(cursor_take(in, LENGTH_SIZE, &length, err));
    return cursor_take(in, load_le32(length.data), out, err);
}

Status page_dictionary_prepare(PageDictionary *dictionary, const SchemaElement *element,
                               size_t count, Error *err)
{
    if (element->physical == PHYSICAL_BOOLEAN)
        return FAIL(err, ERR_UNSUPPORTED, "booleans have a dictionary");
    const size_t width = physical_width(element);
    if (count > dictionary->page.size / (width ? width : LENGTH_SIZE))
        return FAIL(err, ERR_CORRUPT, "a dictionary is too short for its %zu values", count);
    dictionary->count = count;
    dictionary->longest = dictionary->starts.size = 0;
    if (width)
        return OK;

    memset(buffer_reserve(&dictionary->page, COPY_BLOCK), 0, COPY_BLOCK);
    Cursor in = cursor_over(buffer_bytes(&dictionary->page));
    uint32_t *starts = extend_words(&dictionary->starts, count + 1);
    size_t longest = 0;
    starts[0] = 0;
    for (size_t i = 0; i < count; i++) {
        Bytes value;
        TRY(take_byte_array(&in, &value, err));
        starts[i + 1] = (uint32_t)in.offset;
        longest = MAX(longest, value.size);
    }
    dictionary->longest = longest;
    return OK;
}

void page_dictionary_free(PageDictionary *dictionary)
{
    buffer_free(&dictionary->page);
    buffer_free(&dictionary->starts);
}

// Inlined with each common width, so that the copy is one move.
static inline void look_up_fixed(const uint8_t *entries, size_t width, const uint32_t *indexes,
                                 size_t count, uint8_t *out)
{
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * width, entries + indexes[i] * width, width);
}

static void look_up_byte_arrays(const PageDictionary *dictionary, const uint32_t *indexes,
                                size_t count, Buffer *data, Buffer *ends)
{
    const uint32_t *starts = (const uint32_t *)(const void *)dictionary->starts.data;
    const uint8_t *entries = dictionary->page.data + LENGTH_SIZE;
    uint32_t *out_ends = extend_words(ends, count);
    buffer_reserve(data, count * dictionary->longest + COPY_BLOCK);

    uint8_t *out = data->data;
    size_t end = data->size;
    for (size_t i = 0; i < count; i++) {
        const size_t start = starts[indexes[i]],
                     size = starts[indexes[i] + 1] - start - LENGTH_SIZE;
        copy_padded(out + end, entries + start, size);
        end += size;
        out_ends[i] = (uint32_t)end;
    }
    data->size = end;
}

Status values_decode_indexes(ValueDecoder *decoder, size_t count, uint32_t *out, Error *err)
{
    TRY(rle_decode(&decoder->indexes, count, out, err));
    const uint32_t limit = (uint32_t)decoder->dictionary->count;
    uint32_t beyond = 0;
    for (size_t i = 0; i < count; i++)
        beyond |= out[i] >= limit;
    if (beyond)
        return FAIL(err, ERR_CORRUPT, "an index is beyond the dictionary's %u values", limit);
    return OK;
}

static Status decode_dictionary(ValueDecoder *decoder, size_t count, Buffer *data, Buffer *ends,
                                Error *err)
{
    const PageDictionary *dictionary = decoder->dictionary;
    uint32_t indexes[SLICE_VALUES];
    TRY(values_decode_indexes(decoder, count, indexes, err));
    const size_t width = decoder->width;
    uint8_t *out = buffer_extend(data, count * width);
    if (width == 4)
        look_up_fixed(dictionary->page.data, 4, indexes, count, out);
    else if (width == 8)
        look_up_fixed(dictionary->page.data, 8, indexes, count, out);
    else if (width)
        look_up_fixed(dictionary->page.data, width, indexes, count, out);
    else
        look_up_byte_arrays(dictionary, indexes, count, data, ends);
    return OK;
}

static Status decode_plain_byte_arrays(ValueDecoder *decoder, size_t count, Buffer *data,
                                       Buffer *ends, Error *err)
{
    // Copies, because a store of bytes could otherwise change the originals, for all C knows.
    Cursor in = decoder->in;
    uint8_t *out = data->data;
    size_t end = data->size, capacity = data->capacity;

    uint32_t *out_ends = extend_words(ends, count);
    for (size_t i = 0; i < count; i++) {
        Bytes value;
        TRY(take_byte_array(&in, &value, err));
        if (end + value.size + COPY_BLOCK >= capacity) {
            data->size = end;
            buffer_reserve(data, value.size + COPY_BLOCK);
            out = data->data;
            capacity = data->capacity;
        }
        if (cursor_left(&in) >= COPY_BLOCK)
            copy_padded(out + end, value.data, value.size);
        else
            memcpy(out + end, value.data, value.size);
        end += value.size;
        out_ends[i] = (uint32_t)end;
    }
    data->size = end;
    decoder->in = in;
    return OK;
}

Status values_keep_plain(ValueDecoder *decoder, const uint8_t *keep, size_t count, Buffer *out,
                         Error *err)
{
    Cursor in = decoder->in;
    size_t run = in.offset; // Where the values start that are to be kept, and not yet appended.
    for (size_t i = 0; i < count; i++) {
        const size_t start = in.offset;
        Bytes value;
        TRY(take_byte_array(&in, &value, err));
        if (!keep[i]) {
            buffer_append(out, in.data + run, start - run);
            run = in.offset;
        }
    }
    buffer_append(out, in.data + run, in.offset - run);
    decoder->in = in;
    return OK;
}

static Status decode_plain(ValueDecoder *decoder, size_t count, Buffer *data, Buffer *ends,
                           Error *err)
{
    Cursor *in = &decoder->in;
    if (!decoder->width)
        return decode_plain_byte_arrays(decoder, count, data, ends, err);
    if (decoder->element->physical == PHYSICAL_BOOLEAN) {
        if (decoder->position + count > in->size * 8)
            return values_missing(err);
        bits_unpack_flags(bytes_at(in->data, in->size), decoder->position, count,
                          buffer_extend(data, count));
        decoder->position += count;
        return OK;
    }
    Bytes values;
    TRY(cursor_take(in, count * decoder->width, &values, err));
    buffer_append_bytes(data, values);
    return OK;
}

// Inlined with each common width, so that the compiler can interleave whole vectors.
static inline void join_streams(const uint8_t *restrict in, size_t stride, size_t width,
                                size_t count, uint8_t *restrict out)
{
    for (size_t i = 0; i < count; i++) {
#pragma GCC unroll 8
        for (size_t byte = 0; byte < width; byte++)
            out[i * width + byte] = in[byte * stride + i];
    }
}

static Status decode_split(ValueDecoder *decoder, size_t count, Buffer *data, Error *err)
{
    const size_t width = decoder->width, stride = decoder->in.size / width;
    if (decoder->in.size % width || decoder->position + count > stride)
        return values_missing(err);
    const uint8_t *in = decoder->in.data + decoder->position;
    uint8_t *out = buffer_extend(data, count * width);
    if (width == 4)
        join_streams(in, stride, 4, count, out);
    else if (width == 8)
        join_streams(in, stride, 8, count, out);
    else
        join_streams(in, stride, width, count, out);
    decoder->position += count;
    return OK;
}

static Status decode_delta_integers(ValueDecoder *decoder, size_t count, Buffer *data, Error *err)
{
    uint64_t wide[SLICE_VALUES];
    TRY(delta_decode(&decoder->deltas, count, wide, err));
    if (decoder->width == sizeof *wide) {
        buffer_append(data, wide, count * sizeof *wide);
        return OK;
    }
    uint32_t *out = extend_words(data, count);
    for (size_t i = 0; i < count; i++)
        out[i] = (uint32_t)wide[i];
    return OK;
}

static Status decode_delta_lengths(ValueDecoder *decoder, size_t count, Buffer *data, Buffer *ends,
                                   Error *err)
{
    uint64_t lengths[SLICE_VALUES];
    TRY(delta_decode(&decoder->deltas, count, lengths, err));
    uint32_t *out_ends = extend_words(ends, count);
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        total += (uint32_t)lengths[i];
        out_ends[i] = (uint32_t)(data->size + total);
    }
    Bytes values;
    TRY(cursor_take(&decoder->in, total, &values, err));
    buffer_append_bytes(data, values);
    return OK;
}

// Builds each value in `previous`. With no `data`, that is all.
static Status decode_prefixed(ValueDecoder *decoder, size_t count, Buffer *data, Buffer *ends,
                              Error *err)
{
    uint64_t prefixes[SLICE_VALUES], lengths[SLICE_VALUES];
    TRY(delta_decode(&decoder->prefixes, count, prefixes, err));
    TRY(delta_decode(&decoder->deltas, count, lengths, err));
    Buffer *value = &decoder->previous;
    for (size_t i = 0; i < count; i++) {
        Bytes suffix;
        TRY(cursor_take(&decoder->in, (uint32_t)lengths[i], &suffix, err));
        if ((uint32_t)prefixes[i] > value->size)
            return FAIL(err, ERR_CORRUPT, "a prefix is longer than the value before it");
        value->size = (uint32_t)prefixes[i];
        buffer_append_bytes(value, suffix);
        if (decoder->width && value->size != decoder->width)
            return FAIL(err, ERR_CORRUPT, "a value of fixed length has %zu bytes", value->size);
        if (data)
            buffer_append_bytes(data, buffer_bytes(value));
        if (data && !decoder->width)
            buffer_append_le32(ends, (uint32_t)data->size);
    }
    return OK;
}

Status values_decode(ValueDecoder *decoder, size_t count, Buffer *data, Buffer *ends, Error *err)
{
    assert(count <= SLICE_VALUES);
    if (!count)
        return OK;
    switch (decoder->encoding) {
    case ENCODING_PLAIN:
        return decode_plain(decoder, count, data, ends, err);
    case ENCODING_RLE:
        return levels_decode(&decoder->flags, count, buffer_extend(data, count), err);
    case ENCODING_DELTA_BINARY_PACKED:
        return decode_delta_integers(decoder, count, data, err);
    case ENCODING_DELTA_LENGTH_BYTE_ARRAY:
        return decode_delta_lengths(decoder, count, data, ends, err);
    case ENCODING_DELTA_BYTE_ARRAY:
        return decode_prefixed(decoder, count, data, ends, err);
    case ENCODING_BYTE_STREAM_SPLIT:
        return decode_split(decoder, count, data, err);
    default:
        return decode_dictionary(decoder, count, data, ends, err);
    }
}

static Status skip_plain(ValueDecoder *decoder, size_t count, Error *err)
{
    Bytes skipped;
    if (decoder->element->physical == PHYSICAL_BOOLEAN) {
        decoder->position += count;
        return OK;
    }
    if (decoder->width)
        return cursor_take(&decoder->in, count * decoder->width, &skipped, err);
    for (; count; count--)
        TRY(take_byte_array(&decoder->in, &skipped, err));
    return OK;
}

// Each delta depends on the one before, so these have to be decoded.
static Status skip_deltas(ValueDecoder *decoder, size_t count, Error *err)
{
    if (decoder->encoding == ENCODING_DELTA_BYTE_ARRAY)
        return decode_prefixed(decoder, count, NULL, NULL, err);
    uint64_t numbers[SLICE_VALUES];
    TRY(delta_decode(&decoder->deltas, count, numbers, err));
    size_t total = 0;
    for (size_t i = 0; !decoder->width && i < count; i++)
        total += (uint32_t)numbers[i];
    Bytes skipped;
    return cursor_take(&decoder->in, total, &skipped, err);
}

Status values_skip(ValueDecoder *decoder, size_t count, Error *err)
{
    if (encoding_uses_dictionary(decoder->encoding))
        return rle_skip(&decoder->indexes, count, err);
    if (decoder->encoding == ENCODING_RLE)
        return rle_skip(&decoder->flags.runs, count, err);
    if (decoder->encoding == ENCODING_PLAIN)
        return skip_plain(decoder, count, err);
    if (decoder->encoding == ENCODING_BYTE_STREAM_SPLIT) {
        decoder->position += count;
        return OK;
    }
    for (size_t step; count; count -= step) {
        step = MIN(count, SLICE_VALUES);
        TRY(skip_deltas(decoder, step, err));
    }
    return OK;
}

static Status open_indexes(ValueDecoder *decoder, Error *err)
{
    uint8_t width;
    Bytes runs;
    TRY(cursor_byte(&decoder->in, &width, err));
    if (width > 32)
        return FAIL(err, ERR_CORRUPT, "dictionary indexes claim to be %u bits wide", width);
    TRY(cursor_take(&decoder->in, cursor_left(&decoder->in), &runs, err));
    decoder->indexes = rle_decoder_over(runs, width);
    decoder->value_size = MAX(decoder->width, decoder->dictionary->longest);
    return OK;
}

// Opens delta-encoded lengths and moves `in` past them, which takes a pass over them all.
static Status take_lengths(Cursor *in, size_t count_max, DeltaDecoder *out, size_t *out_longest,
                           Error *err)
{
    TRY(delta_decoder_open(bytes_at(in->data + in->offset, cursor_left(in)), count_max, out, err));
    DeltaDecoder ahead = *out;
    uint32_t longest = 0;
    while (ahead.values_left) {
        uint64_t lengths[SLICE_VALUES];
        const size_t count = MIN(ahead.values_left, SLICE_VALUES);
        TRY(delta_decode(&ahead, count, lengths, err));
        for (size_t i = 0; i < count; i++)
            longest = MAX(longest, (uint32_t)lengths[i]);
    }
    if (longest > in->size)
        return FAIL(err, ERR_CORRUPT, "a value claims to be longer than its page");
    *out_longest = longest;
    Bytes taken;
    return cursor_take(in, ahead.in.offset, &taken, err);
}

static Status open_delta_byte_arrays(ValueDecoder *decoder, size_t count_max, Error *err)
{
    size_t longest = 0;
    if (decoder->encoding == ENCODING_DELTA_BYTE_ARRAY)
        TRY(take_lengths(&decoder->in, count_max, &decoder->prefixes, &longest, err));
    decoder->value_size += longest;
    return take_lengths(&decoder->in, count_max, &decoder->deltas, &longest, err);
}

static bool encoding_suits(Encoding encoding, PhysicalType physical)
{
    switch (encoding) {
    case ENCODING_RLE:
        return physical == PHYSICAL_BOOLEAN;
    case ENCODING_DELTA_BINARY_PACKED:
        return physical == PHYSICAL_INT32 || physical == PHYSICAL_INT64;
    case ENCODING_DELTA_LENGTH_BYTE_ARRAY:
        return physical == PHYSICAL_BYTE_ARRAY;
    case ENCODING_DELTA_BYTE_ARRAY:
        return physical == PHYSICAL_BYTE_ARRAY || physical == PHYSICAL_FIXED;
    case ENCODING_BYTE_STREAM_SPLIT:
        return physical != PHYSICAL_BOOLEAN && physical != PHYSICAL_BYTE_ARRAY;
    default:
        return encoding == ENCODING_PLAIN || encoding_uses_dictionary(encoding);
    }
}

Status value_decoder_open(ValueDecoder *decoder, const SchemaElement *element,
                          const PageHeader *header, Bytes bytes, const PageDictionary *dictionary,
                          Error *err)
{
    const Encoding encoding = header->encoding;
    if (!encoding_suits(encoding, element->physical))
        return FAIL(err, ERR_UNSUPPORTED, "encoding %d is not known for this type", (int)encoding);
    const size_t count = (size_t)header->value_count, width = physical_width(element);
    decoder->previous.size = 0;
    *decoder = (ValueDecoder){.element = element,
                              .dictionary = dictionary,
                              .encoding = encoding,
                              .width = width,
                              .value_size = width ? width : bytes.size / MAX(count, 1),
                              .in = cursor_over(bytes),
                              .previous = decoder->previous};
    if (encoding_uses_dictionary(encoding))
        return open_indexes(decoder, err);
    if (encoding == ENCODING_RLE)
        return level_decoder_take_runs(&decoder->in, 1, &decoder->flags, err);
    if (encoding == ENCODING_DELTA_BINARY_PACKED)
        return delta_decoder_open(bytes, count, &decoder->deltas, err);
    if (encoding == ENCODING_DELTA_LENGTH_BYTE_ARRAY || encoding == ENCODING_DELTA_BYTE_ARRAY)
        return open_delta_byte_arrays(decoder, count, err);
    return OK;
}

void value_decoder_free(ValueDecoder *decoder)
{
    buffer_free(&decoder->previous);
}
