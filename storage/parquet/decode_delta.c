#include "storage/parquet/decode_delta.h"

#include "storage/parquet/decode_bits.h"

Status delta_decoder_open(Bytes bytes, size_t count_max, DeltaDecoder *out, Error *err)
{
    Cursor in = cursor_over(bytes);
    uint64_t block_size, miniblock_count, count;
    int64_t first;
    TRY(cursor_varint(&in, &block_size, err));
    TRY(cursor_varint(&in, &miniblock_count, err));
    TRY(cursor_varint(&in, &count, err));
    TRY(cursor_zigzag(&in, &first, err));
    if (!block_size || block_size > INT32_MAX || !miniblock_count || block_size % miniblock_count ||
        block_size / miniblock_count % 8)
        return FAIL(err, ERR_CORRUPT, "delta-encoded data has an impossible block size");
    if (count > count_max)
        return FAIL(err, ERR_CORRUPT, "delta-encoded data claims more values than its page");

    *out = (DeltaDecoder){.in = in,
                          .values_left = count,
                          .miniblock_count = miniblock_count,
                          .miniblock_size = block_size / miniblock_count,
                          .position = block_size / miniblock_count,
                          .at_first = true,
                          .last = (uint64_t)first};
    return OK;
}

static Status start_miniblock(DeltaDecoder *decoder, Error *err)
{
    Cursor *in = &decoder->in;
    if (!decoder->widths.size) {
        int64_t min_delta;
        TRY(cursor_zigzag(in, &min_delta, err));
        TRY(cursor_take(in, decoder->miniblock_count, &decoder->widths, err));
        decoder->min_delta = (uint64_t)min_delta;
    }
    decoder->width = decoder->widths.data[0];
    decoder->widths = bytes_at(decoder->widths.data + 1, decoder->widths.size - 1);
    if (decoder->width > 64)
        return FAIL(err, ERR_CORRUPT, "deltas claim to be %u bits wide", decoder->width);

    // Some writers leave out the padding of the last miniblock.
    const size_t padded = decoder->miniblock_size / 8 * decoder->width;
    const size_t used =
        (MIN(decoder->miniblock_size, decoder->values_left) * decoder->width + 7) / 8;
    decoder->packed = bytes_at(in->data + in->offset, cursor_left(in));
    decoder->position = 0;
    Bytes taken;
    return cursor_take(in, padded <= cursor_left(in) ? padded : used, &taken, err);
}

Status delta_decode(DeltaDecoder *decoder, size_t count, uint64_t *out, Error *err)
{
    if (count > decoder->values_left)
        return FAIL(err, ERR_CORRUPT, "delta-encoded data ends before its last value");
    if (count && decoder->at_first) {
        decoder->at_first = false;
        *out++ = decoder->last;
        decoder->values_left--;
        count--;
    }
    for (size_t step; count; count -= step, out += step) {
        if (decoder->position == decoder->miniblock_size)
            TRY(start_miniblock(decoder, err));
        step = MIN(count, decoder->miniblock_size - decoder->position);
        bits_unpack64(decoder->packed, decoder->width, decoder->position, step, out);

        const uint64_t min_delta = decoder->min_delta;
        uint64_t value = decoder->last;
        for (size_t i = 0; i < step; i++)
            out[i] = value += out[i] + min_delta;
        decoder->last = value;
        decoder->position += step;
        decoder->values_left -= step;
    }
    return OK;
}
