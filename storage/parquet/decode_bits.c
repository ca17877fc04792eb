#include "storage/parquet/decode_bits.h"

#include <assert.h>

#define GROUP 8 // This many packed numbers fill whole bytes.

static uint64_t unpack_one(Bytes packed, unsigned width, size_t index)
{
    const size_t bit = index * width, at = bit / 8;
    Uint128 window = 0;
    if (packed.size - at >= sizeof window)
        memcpy(&window, packed.data + at, sizeof window);
    else if (at < packed.size)
        memcpy(&window, packed.data + at, packed.size - at);
    const uint64_t mask = width < 64 ? (UINT64_C(1) << width) - 1 : UINT64_MAX;
    return (uint64_t)(window >> bit % 8) & mask;
}

// Inlined with each width, so that every offset and shift is a constant. Reads 8 bytes ahead.
__attribute__((always_inline)) static inline void
unpack_groups_of(const uint8_t *in, unsigned width, size_t groups, uint32_t *out)
{
    for (; groups; groups--, in += width, out += GROUP) {
#pragma GCC unroll 8
        for (unsigned i = 0; i < GROUP; i++)
            out[i] = (uint32_t)(load_le64(in + i * width / 8) >> i * width % 8 &
                                ((UINT64_C(1) << width) - 1));
    }
}

#define WIDTH(width)                                                                               \
    case width:                                                                                    \
        unpack_groups_of(in, width, groups, out);                                                  \
        break
#define FOUR_WIDTHS(first)                                                                         \
    WIDTH(first);                                                                                  \
    WIDTH((first) + 1);                                                                            \
    WIDTH((first) + 2);                                                                            \
    WIDTH((first) + 3)

static void unpack_groups(const uint8_t *in, unsigned width, size_t groups, uint32_t *out)
{
    switch (width) {
        FOUR_WIDTHS(1);
        FOUR_WIDTHS(5);
        FOUR_WIDTHS(9);
        FOUR_WIDTHS(13);
        FOUR_WIDTHS(17);
        FOUR_WIDTHS(21);
        FOUR_WIDTHS(25);
        FOUR_WIDTHS(29);
    default:
        assert(width >= 1 && width <= 32);
    }
}

void bits_unpack32(Bytes packed, unsigned width, size_t first, size_t count, uint32_t *out)
{
    if (!width) {
        memset(out, 0, count * sizeof *out);
        return;
    }
    size_t done = 0;
    for (; done < count && (first + done) % GROUP; done++)
        out[done] = (uint32_t)unpack_one(packed, width, first + done);

    const size_t at = (first + done) / GROUP * width;
    if (at + sizeof(uint64_t) < packed.size) {
        const size_t safe = (packed.size - at - sizeof(uint64_t)) / width;
        const size_t groups = MIN((count - done) / GROUP, safe);
        unpack_groups(packed.data + at, width, groups, out + done);
        done += groups * GROUP;
    }
    for (; done < count; done++)
        out[done] = (uint32_t)unpack_one(packed, width, first + done);
}

void bits_unpack64(Bytes packed, unsigned width, size_t first, size_t count, uint64_t *out)
{
    if (width > 32) {
        for (size_t i = 0; i < count; i++)
            out[i] = unpack_one(packed, width, first + i);
        return;
    }
    uint32_t narrow[256];
    for (size_t done = 0, step; done < count; done += step) {
        step = MIN(count - done, COUNT_OF(narrow));
        bits_unpack32(packed, width, first + done, step, narrow);
        for (size_t i = 0; i < step; i++)
            out[done + i] = narrow[i];
    }
}

// A byte's bits as eight bytes: copies it to each, keeps one bit in each, and moves that down.
static uint64_t spread_bits(uint8_t byte)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    const uint64_t kept = (byte * ones) & UINT64_C(0x8040201008040201);
    return (kept + 0x7f * ones) >> 7 & ones;
}

void bits_unpack_flags(Bytes packed, size_t first, size_t count, uint8_t *out)
{
    for (size_t done = 0; done < count;) {
        const size_t bit = first + done;
        if (bit % GROUP == 0 && count - done >= GROUP) {
            const uint64_t flags = spread_bits(packed.data[bit / 8]);
            memcpy(out + done, &flags, GROUP);
            done += GROUP;
        } else {
            out[done++] = packed.data[bit / 8] >> bit % 8 & 1;
        }
    }
}

RleDecoder rle_decoder_over(Bytes bytes, unsigned width)
{
    assert(width <= 32);
    return (RleDecoder){.in = cursor_over(bytes), .width = width};
}

static Status start_run(RleDecoder *decoder, Error *err)
{
    Cursor *in = &decoder->in;
    if (!cursor_left(in))
        return FAIL(err, ERR_CORRUPT, "run-length data ends before its last value");
    uint64_t header;
    TRY(cursor_varint(in, &header, err));
    const size_t length = MIN(header >> 1, INT32_MAX), width = decoder->width;
    decoder->is_packed = header & 1;

    Bytes bytes;
    if (decoder->is_packed) {
        // Some writers leave out the padding of the last group.
        decoder->packed = bytes_at(in->data + in->offset, cursor_left(in));
        TRY(cursor_take(in, MIN(length * width, cursor_left(in)), &bytes, err));
        decoder->run_left = bytes.size == length * width ? length * GROUP : bytes.size * 8 / width;
        decoder->position = 0;
        return OK;
    }
    TRY(cursor_take(in, (width + 7) / 8, &bytes, err));
    decoder->value = 0;
    for (size_t i = 0; i < bytes.size; i++)
        decoder->value |= (uint32_t)bytes.data[i] << 8 * i;
    decoder->run_left = length;
    return OK;
}

// Takes from 1 to `wanted` values of one run, which then end at `position`.
static inline Status take_from_run(RleDecoder *decoder, size_t wanted, size_t *out_count,
                                   Error *err)
{
    while (!decoder->run_left)
        TRY(start_run(decoder, err));
    *out_count = MIN(wanted, decoder->run_left);
    decoder->run_left -= *out_count;
    decoder->position += *out_count;
    return OK;
}

Status rle_decode(RleDecoder *decoder, size_t count, uint32_t *out, Error *err)
{
    for (size_t step; count; count -= step, out += step) {
        TRY(take_from_run(decoder, count, &step, err));
        if (decoder->is_packed) {
            bits_unpack32(decoder->packed, decoder->width, decoder->position - step, step, out);
            continue;
        }
        const uint32_t value = decoder->value;
        for (size_t i = 0; i < step; i++)
            out[i] = value;
    }
    return OK;
}

Status rle_skip(RleDecoder *decoder, size_t count, Error *err)
{
    for (size_t step; count; count -= step)
        TRY(take_from_run(decoder, count, &step, err));
    return OK;
}

static unsigned level_width(uint8_t max)
{
    return max ? 32 - (unsigned)__builtin_clz(max) : 0;
}

LevelDecoder level_decoder_over(Bytes runs, uint8_t max)
{
    return (LevelDecoder){.runs = rle_decoder_over(runs, level_width(max)), .max = max};
}

Status level_decoder_take_runs(Cursor *in, uint8_t max, LevelDecoder *out, Error *err)
{
    uint32_t size;
    Bytes runs;
    TRY(cursor_le32(in, &size, err));
    TRY(cursor_take(in, size, &runs, err));
    *out = level_decoder_over(runs, max);
    return OK;
}

Status level_decoder_take_packed(Cursor *in, uint8_t max, size_t count, LevelDecoder *out,
                                 Error *err)
{
    *out = level_decoder_over((Bytes){0}, max);
    out->high_bit_first = out->runs.is_packed = true;
    out->runs.run_left = count;
    return cursor_take(in, (count * out->runs.width + 7) / 8, &out->runs.packed, err);
}

static void unpack_high_bit_first(Bytes packed, unsigned width, size_t first, size_t count,
                                  uint32_t *out)
{
    for (size_t i = 0, bit = first * width; i < count; i++) {
        out[i] = 0;
        for (unsigned j = 0; j < width; j++, bit++)
            out[i] = out[i] << 1 | (packed.data[bit / 8] >> (7 - bit % 8) & 1);
    }
}

// Unpacks the levels just taken from a packed run, and returns a number that none exceeds.
static uint32_t unpack_levels(const LevelDecoder *decoder, size_t count, uint8_t *out)
{
    const RleDecoder *runs = &decoder->runs;
    const size_t first = runs->position - count;
    if (runs->width == 1 && !decoder->high_bit_first) {
        bits_unpack_flags(runs->packed, first, count, out);
        return 1;
    }
    uint32_t wide[SLICE_VALUES];
    if (decoder->high_bit_first)
        unpack_high_bit_first(runs->packed, runs->width, first, count, wide);
    else
        bits_unpack32(runs->packed, runs->width, first, count, wide);
    uint8_t highest = 0;
    for (size_t i = 0; i < count; i++) {
        out[i] = (uint8_t)wide[i];
        highest = MAX(highest, (uint8_t)wide[i]);
    }
    return highest;
}

Status levels_decode(LevelDecoder *decoder, size_t count, uint8_t *out, Error *err)
{
    assert(count <= SLICE_VALUES);
    for (size_t step; count; count -= step, out += step) {
        TRY(take_from_run(&decoder->runs, count, &step, err));
        uint32_t highest = decoder->runs.value;
        if (decoder->runs.is_packed)
            highest = unpack_levels(decoder, step, out);
        else
            memset(out, (int)highest, step);
        if (highest > decoder->max)
            return FAIL(err, ERR_CORRUPT, "a level is %u, above its maximum of %u", highest,
                        decoder->max);
    }
    return OK;
}

size_t levels_count(const uint8_t *levels, size_t count, uint8_t level)
{
    size_t total = 0;
    for (size_t step; count; count -= step, levels += step) {
        step = MIN(count, 240); // A sum that fits a byte lets the compiler add 16 at once.
        uint8_t sum = 0;
        for (size_t i = 0; i < step; i++)
            sum = (uint8_t)(sum + (levels[i] == level));
        total += sum;
    }
    return total;
}
