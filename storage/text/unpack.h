// The bytes of a body, decompressed as they are read.
// Damage is ERR_INVALID, and passing the limit is ERR_TOO_LARGE.
#pragma once
#include "base/compress.h"
#include "base/spool.h"

#define UNPACKED_SIZE_MAX (INT64_C(8) << 30)

// CODEC_NONE, CODEC_GZIP or CODEC_ZSTD, by a Content-Encoding (or NULL) and the first bytes.
MUST_USE Status unpack_detect(const Spool *body, const char *encoding, Codec *out, Error *err);

typedef struct Unpacker Unpacker;

Unpacker *unpack_open(const Spool *body, Codec codec, Arena *arena); // Closed with `arena`.
// Appends `size` bytes, or fewer at the end.
MUST_USE Status unpack_read(Unpacker *unpacker, size_t size, Buffer *out, Error *err);
