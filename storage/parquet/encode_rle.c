#include "storage/parquet/encode_rle.h"

#define GROUP 8 // Values are packed eight at a time.
// A run of fewer bits than this saves less than the two headers that it costs.
#define RUN_BITS_MIN 32
#define SLACK 16 // Packing stores whole words, which may reach past its last byte.

// Each caller passes a constant `size`, and gets loops of its own.
#define SPECIALIZED static inline __attribute__((always_inline))

SPECIALIZED uint64_t load(const uint8_t *values, size_t size, size_t index)
{
    return size == 1 ? values[index] : load_le32(values + index * size);
}

static inline uint64_t pack_four(const uint8_t *values, unsigned width)
{
    const uint64_t low = values[0] | (uint64_t)values[1] << width;
    const uint64_t high = values[2] | (uint64_t)values[3] << width;
    return low | high << 2 * width;
}

typedef uint64_t Longs __attribute__((vector_size(16)));

// The same for both halves of a group of 32-bit values at once.
static inline Longs pack_fours(const uint8_t *values, unsigned width)
{
    Longs first, second;
    memcpy(&first, values, sizeof first);
    memcpy(&second, values + sizeof first, sizeof second);
    first = (first & UINT32_MAX) | first >> 32 << width;
    second = (second & UINT32_MAX) | second >> 32 << width;
    return (Longs){first[0], second[0]} | (Longs){first[1], second[1]} << 2 * width;
}

// Eight values become `width` bytes.
SPECIALIZED void pack_group(const uint8_t *values, size_t size, unsigned width, uint8_t *out)
{
    if (size == 1 && width == 1) {
        // The product gathers the lowest bit of each byte in its top byte.
        *out = (uint8_t)(load_le64(values) * UINT64_C(0x0102040810204080) >> 56);
    } else if (width <= 16) {
        const Longs halves = size == 1
                                 ? (Longs){pack_four(values, width), pack_four(values + 4, width)}
                                 : pack_fours(values, width);
        // With an odd width, the second half starts in the middle of a byte.
        const unsigned whole = width / 2, spare = width % 2 * 4;
        const uint64_t first = halves[0];
        const uint64_t second = halves[1] << spare | (spare ? first >> 8 * whole : 0);
        memcpy(out, &first, sizeof first);
        memcpy(out + whole, &second, sizeof second);
    } else {
        uint64_t bits = 0;
        for (unsigned i = 0, held = 0; i < GROUP; i++) {
            bits |= load(values, size, i) << held;
            held += width;
            memcpy(out, &bits, sizeof bits);
            out += held / 8;
            bits >>= held & ~7U;
            held %= 8;
        }
    }
}

// Pads the last group with zeros.
SPECIALIZED void pack(const uint8_t *values, size_t size, size_t count, unsigned width, Buffer *out)
{
    const size_t packed_size = (count + GROUP - 1) / GROUP * width;
    uint8_t *at = buffer_reserve(out, packed_size + SLACK);
    for (; count >= GROUP; count -= GROUP, values += GROUP * size, at += width)
        pack_group(values, size, width, at);
    if (count) {
        uint8_t last[GROUP * sizeof(uint32_t)] = {0};
        memcpy(last, values, count * size);
        pack_group(last, size, width, at);
    }
    out->size += packed_size;
}

SPECIALIZED bool group_is_uniform(const uint8_t *values, size_t size)
{
    if (size == 1)
        return load_le64(values) == values[0] * UINT64_C(0x0101010101010101);
    // The first test settles nearly all groups that are not uniform, even of few distinct values.
    if ((load_le64(values) ^ load_le64(values + 8)) |
        (load_le64(values + 16) ^ load_le64(values + 24)))
        return false;
    return load_le64(values) == load_le64(values + 16) &&
           load_le32(values) == load_le32(values + 4);
}

// The length of the run that `values` starts with, given that its first group is uniform.
SPECIALIZED size_t run_length(const uint8_t *values, size_t size, size_t count)
{
    const uint64_t value = load(values, size, 0);
    size_t length = GROUP;
    while (count - length >= GROUP && load(values, size, length) == value &&
           group_is_uniform(values + length * size, size))
        length += GROUP;
    while (length < count && load(values, size, length) == value)
        length++;
    return length;
}

SPECIALIZED void append_literals(const uint8_t *values, size_t size, size_t count, unsigned width,
                                 Buffer *out)
{
    if (count) {
        buffer_append_varint(out, (count + GROUP - 1) / GROUP << 1 | 1);
        pack(values, size, count, width, out);
    }
}

// Runs are sought only where a group would start, since only the last group may be padded.
SPECIALIZED void encode_hybrid(const uint8_t *values, size_t size, size_t count, unsigned width,
                               Buffer *out)
{
    size_t done = 0;
    for (size_t at = 0; at + GROUP <= count;) {
        const uint8_t *group = values + at * size;
        const size_t run = group_is_uniform(group, size) ? run_length(group, size, count - at) : 0;
        if (run * width < RUN_BITS_MIN) {
            at += GROUP;
            continue;
        }
        append_literals(values + done * size, size, at - done, width, out);
        buffer_append_varint(out, run << 1);
        buffer_append(out, group, (width + 7) / 8);
        at += run;
        done = at;
    }
    if (done < count)
        append_literals(values + done * size, size, count - done, width, out);
}

void encode_levels(Bytes levels, uint8_t max_level, Buffer *out)
{
    const size_t length_at = out->size;
    buffer_append_le32(out, 0);
    encode_hybrid(levels.data, 1, levels.size, encode_bit_width(max_level), out);
    const uint32_t length = (uint32_t)(out->size - length_at - sizeof length);
    memcpy(out->data + length_at, &length, sizeof length);
}

void encode_dictionary_ids(const uint32_t *ids, size_t count, uint32_t max_id, Buffer *out)
{
    const unsigned width = encode_bit_width(MAX(max_id, 1));
    buffer_append_byte(out, (uint8_t)width);
    encode_hybrid((const uint8_t *)ids, sizeof *ids, count, width, out);
}

void encode_booleans(Bytes booleans, Buffer *out)
{
    pack(booleans.data, 1, booleans.size, 1, out);
}
