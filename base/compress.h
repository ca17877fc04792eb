// Block compression. Safe from any thread. Damaged input is ERR_CORRUPT.
#pragma once
#include "base/buffer.h"

typedef enum Codec {
    CODEC_NONE,
    CODEC_SNAPPY,
    CODEC_GZIP,    // Reading also takes zlib streams, and several members in a row.
    CODEC_DEFLATE, // Raw, with no header.
    CODEC_ZSTD,
    CODEC_LZ4, // One raw block.
    CODEC_BROTLI,
} Codec;

#define CODEC_DEFAULT_LEVEL INT32_MIN

// Appends the compressed form of `input`. A level out of the codec's range is clamped.
void compress_append(Codec codec, int level, Bytes input, Buffer *out);

// Fills `out`, failing unless the input holds exactly `size` bytes.
MUST_USE Status decompress_exact(Codec codec, Bytes input, uint8_t *out, size_t size, Error *err);

// Appends output of unknown size, or fails with ERR_TOO_LARGE past `limit`. Not for LZ4 or Brotli.
MUST_USE Status decompress_append(Codec codec, Bytes input, size_t limit, Buffer *out, Error *err);

bool looks_like_gzip(Bytes input);
uint32_t checksum_crc32(Bytes input);
