// Decodes DELTA_BINARY_PACKED from borrowed bytes. Damaged input is ERR_CORRUPT.
#pragma once
#include "base/cursor.h"

typedef struct DeltaDecoder {
    Cursor in; // Once every value is decoded, it stands where the encoded data ends.
    size_t values_left;
    size_t miniblock_count, miniblock_size;
    bool at_first;
    uint64_t last, min_delta;
    Bytes widths; // Of the block's miniblocks that are still to come.
    unsigned width;
    Bytes packed;    // From the start of the miniblock,
    size_t position; // and the number of values taken from it.
} DeltaDecoder;

// Fails when the data claims more than `count_max` values.
MUST_USE Status delta_decoder_open(Bytes bytes, size_t count_max, DeltaDecoder *out, Error *err);
// Sums wrap around, so a 32-bit column's values are the low halves.
MUST_USE Status delta_decode(DeltaDecoder *decoder, size_t count, uint64_t *out, Error *err);
