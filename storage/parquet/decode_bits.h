// Decodes bit-packed numbers, the hybrid of those with runs, and levels. Decoders borrow their
// input and never read past it. Input that is damaged or ends too soon is ERR_CORRUPT.
#pragma once
#include "base/cursor.h"

// The most values that one call decodes or converts: few enough to stay in the cache between steps.
#define SLICE_VALUES 2048

// Unpacks numbers `first` to `first + count`, of up to 32 or 64 bits each. `packed` holds them all.
void bits_unpack32(Bytes packed, unsigned width, size_t first, size_t count, uint32_t *out);
void bits_unpack64(Bytes packed, unsigned width, size_t first, size_t count, uint64_t *out);
// The same for single bits, a byte for each.
void bits_unpack_flags(Bytes packed, size_t first, size_t count, uint8_t *out);

typedef struct RleDecoder {
    Cursor in;
    unsigned width; // At most 32.
    size_t run_left;
    bool is_packed;
    uint32_t value;  // Of a repeated run.
    Bytes packed;    // From the start of a packed run,
    size_t position; // and the number of values taken from it.
} RleDecoder;

RleDecoder rle_decoder_over(Bytes bytes, unsigned width);
MUST_USE Status rle_decode(RleDecoder *decoder, size_t count, uint32_t *out, Error *err);
MUST_USE Status rle_skip(RleDecoder *decoder, size_t count, Error *err);

// Reads levels, and booleans as levels of at most 1.
typedef struct LevelDecoder {
    RleDecoder runs;
    uint8_t max;
    bool high_bit_first; // The BIT_PACKED encoding, held as one packed run.
} LevelDecoder;

LevelDecoder level_decoder_over(Bytes runs, uint8_t max);
// These two take their bytes from `in`: runs after their length, or `count` BIT_PACKED levels.
MUST_USE Status level_decoder_take_runs(Cursor *in, uint8_t max, LevelDecoder *out, Error *err);
MUST_USE Status level_decoder_take_packed(Cursor *in, uint8_t max, size_t count, LevelDecoder *out,
                                          Error *err);

// Reads up to SLICE_VALUES levels, none of them above the maximum.
MUST_USE Status levels_decode(LevelDecoder *decoder, size_t count, uint8_t *out, Error *err);

size_t levels_count(const uint8_t *levels, size_t count, uint8_t level); // How many equal it.
