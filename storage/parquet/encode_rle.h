// Parquet's hybrid of run lengths and bit packing. Every value must fit the bit width.
#pragma once
#include "base/buffer.h"

// The bits that values up to `max` need.
static inline unsigned encode_bit_width(uint32_t max)
{
    return max ? 32 - (unsigned)__builtin_clz(max) : 0;
}

// As a version 1 page holds them, after their length. `max_level` is at least 1.
void encode_levels(Bytes levels, uint8_t max_level, Buffer *out);
// As a data page holds them, after their bit width.
void encode_dictionary_ids(const uint32_t *ids, size_t count, uint32_t max_id, Buffer *out);
// Packs bytes of 0 or 1 as plain booleans.
void encode_booleans(Bytes booleans, Buffer *out);
