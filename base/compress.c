#include "base/compress.h"

#include <assert.h>
#include <brotli/decode.h>
#include <brotli/encode.h>
#include <limits.h>
#include <lz4.h>
#include <pthread.h>
#include <snappy-c.h>
#include <stdlib.h>
#include <zstd.h>
#define ZLIB_CONST
#include <zlib.h>

#define ZLIB_RAW (-15)
#define ZLIB_GZIP (15 + 16)
#define ZLIB_GZIP_OR_ZLIB (15 + 32)
#define OUTPUT_STEP ((size_t)64 << 10)

// zstd's contexts are costly to make, so each thread keeps its own.
typedef struct Contexts {
    ZSTD_CCtx *compress;
    ZSTD_DCtx *decompress;
} Contexts;

static pthread_key_t contexts_key;

static void free_contexts(void *pointer)
{
    Contexts *contexts = pointer;
    ZSTD_freeCCtx(contexts->compress);
    ZSTD_freeDCtx(contexts->decompress);
    free(contexts);
}

// For library calls that fail only when memory runs out.
static void require(bool succeeded)
{
    if (!succeeded)
        abort();
}

__attribute__((constructor)) static void make_contexts_key(void)
{
    require(pthread_key_create(&contexts_key, free_contexts) == 0);
}

static Contexts *thread_contexts(void)
{
    Contexts *contexts = pthread_getspecific(contexts_key);
    if (!contexts) {
        contexts = heap_alloc(1, sizeof *contexts);
        *contexts = (Contexts){ZSTD_createCCtx(), ZSTD_createDCtx()};
        require(contexts->compress && contexts->decompress &&
                pthread_setspecific(contexts_key, contexts) == 0);
    }
    return contexts;
}

static int level_within(int level, int least, int usual, int most)
{
    return level == CODEC_DEFAULT_LEVEL ? usual : MIN(MAX(level, least), most);
}

static size_t compress_zlib(int window, int level, Bytes input, Buffer *out)
{
    z_stream stream = {.next_in = input.data, .avail_in = (uInt)input.size};
    require(deflateInit2(&stream, level_within(level, 0, 6, 9), Z_DEFLATED, window, 8,
                         Z_DEFAULT_STRATEGY) == Z_OK);
    stream.avail_out = (uInt)deflateBound(&stream, input.size);
    stream.next_out = buffer_reserve(out, stream.avail_out);
    require(deflate(&stream, Z_FINISH) == Z_STREAM_END);
    deflateEnd(&stream);
    return stream.total_out;
}

// Writes after the end of `out`, and returns how much.
static size_t compress_block(Codec codec, int level, Bytes input, Buffer *out)
{
    const char *text = (const char *)input.data;
    size_t size = 0;
    switch (codec) {
    case CODEC_NONE:
        memcpy(buffer_reserve(out, input.size), input.data, input.size);
        return input.size;
    case CODEC_SNAPPY:
        size = snappy_max_compressed_length(input.size);
        require(snappy_compress(text, input.size, (char *)buffer_reserve(out, size), &size) ==
                SNAPPY_OK);
        return size;
    case CODEC_GZIP:
        return compress_zlib(ZLIB_GZIP, level, input, out);
    case CODEC_DEFLATE:
        return compress_zlib(ZLIB_RAW, level, input, out);
    case CODEC_ZSTD:
        size = ZSTD_compressBound(input.size);
        size = ZSTD_compressCCtx(thread_contexts()->compress, buffer_reserve(out, size), size, text,
                                 input.size, level_within(level, -100, 3, ZSTD_maxCLevel()));
        require(!ZSTD_isError(size));
        return size;
    case CODEC_LZ4:
        size = (size_t)LZ4_compressBound((int)input.size);
        size = (size_t)LZ4_compress_default(text, (char *)buffer_reserve(out, size),
                                            (int)input.size, (int)size);
        require(size > 0);
        return size;
    case CODEC_BROTLI:
        size = BrotliEncoderMaxCompressedSize(input.size) + 16;
        require(BrotliEncoderCompress(level_within(level, 0, 1, BROTLI_MAX_QUALITY),
                                      BROTLI_DEFAULT_WINDOW, BROTLI_MODE_GENERIC, input.size,
                                      input.data, &size, buffer_reserve(out, size)));
        return size;
    }
    abort();
}

static Bytes not_null(Bytes bytes)
{
    return bytes.data ? bytes : bytes_of("");
}

void compress_append(Codec codec, int level, Bytes input, Buffer *out)
{
    assert(input.size <= LZ4_MAX_INPUT_SIZE);
    const size_t size = compress_block(codec, level, not_null(input), out);
    out->size += size;
}

static const char *codec_name(Codec codec)
{
    static const char *const names[] = {"uncompressed", "snappy", "gzip",  "deflate",
                                        "zstd",         "lz4",    "brotli"};
    return names[codec];
}

#define DAMAGED(err, codec) FAIL(err, ERR_CORRUPT, "damaged %s data", codec_name(codec))
#define PAST_LIMIT(err, limit)                                                                     \
    FAIL(err, ERR_TOO_LARGE, "decompresses to more than the limit of %zu bytes", limit)

static Status inflate_all(Codec codec, Bytes input, size_t limit, Buffer *out, Error *err)
{
    if (input.size > UINT_MAX)
        return PAST_LIMIT(err, limit);
    SCOPED(inflateEnd) z_stream stream = {.next_in = input.data, .avail_in = (uInt)input.size};
    require(inflateInit2(&stream, codec == CODEC_GZIP ? ZLIB_GZIP_OR_ZLIB : ZLIB_RAW) == Z_OK);
    for (const size_t start = out->size;;) {
        stream.next_out = buffer_reserve(out, OUTPUT_STEP);
        stream.avail_out = OUTPUT_STEP;
        const int result = inflate(&stream, Z_NO_FLUSH);
        out->size += OUTPUT_STEP - stream.avail_out;
        if (out->size - start > limit)
            return PAST_LIMIT(err, limit);
        if (result != Z_OK && result != Z_STREAM_END)
            return DAMAGED(err, codec);
        // Some writers leave part of a zlib trailer after raw deflate data.
        if (result == Z_STREAM_END && (codec == CODEC_DEFLATE || !stream.avail_in))
            return OK;
        if (result == Z_STREAM_END)
            inflateReset(&stream);
    }
}

static Status unzstd_all(Bytes input, size_t limit, Buffer *out, Error *err)
{
    ZSTD_DCtx *context = thread_contexts()->decompress;
    ZSTD_DCtx_reset(context, ZSTD_reset_session_only);
    ZSTD_inBuffer in = {.src = input.data, .size = input.size};
    for (const size_t start = out->size;;) {
        ZSTD_outBuffer piece = {.dst = buffer_reserve(out, OUTPUT_STEP), .size = OUTPUT_STEP};
        const size_t pending = ZSTD_decompressStream(context, &piece, &in);
        out->size += piece.pos;
        if (out->size - start > limit)
            return PAST_LIMIT(err, limit);
        if (ZSTD_isError(pending) || (pending && in.pos == in.size && piece.pos < piece.size))
            return DAMAGED(err, CODEC_ZSTD);
        if (!pending && in.pos == in.size)
            return OK;
    }
}

Status decompress_append(Codec codec, Bytes input, size_t limit, Buffer *out, Error *err)
{
    assert(codec != CODEC_LZ4 && codec != CODEC_BROTLI);
    input = not_null(input);
    if (codec == CODEC_ZSTD)
        return unzstd_all(input, limit, out, err);
    if (codec == CODEC_GZIP || codec == CODEC_DEFLATE)
        return inflate_all(codec, input, limit, out, err);

    size_t size = input.size;
    // No snappy element expands as much as 32 times.
    if (codec == CODEC_SNAPPY &&
        (snappy_uncompressed_length((const char *)input.data, input.size, &size) != SNAPPY_OK ||
         size / 32 > input.size))
        return DAMAGED(err, codec);
    if (size > limit)
        return PAST_LIMIT(err, limit);
    return decompress_exact(codec, input, buffer_extend(out, size), size, err);
}

static bool decompresses_to(Codec codec, Bytes input, uint8_t *out, size_t size)
{
    const char *text = (const char *)input.data;
    size_t got = size;
    switch (codec) {
    case CODEC_NONE:
        memcpy(out, input.data, MIN(size, input.size));
        return input.size == size;
    case CODEC_SNAPPY:
        return snappy_uncompress(text, input.size, (char *)out, &got) == SNAPPY_OK && got == size;
    case CODEC_GZIP:
    case CODEC_DEFLATE: {
        SCOPED(buffer_free) Buffer whole = {0};
        Error ignored;
        return inflate_all(codec, input, size, &whole, &ignored) == OK &&
               decompresses_to(CODEC_NONE, buffer_bytes(&whole), out, size);
    }
    case CODEC_ZSTD:
        return ZSTD_decompressDCtx(thread_contexts()->decompress, out, size, text, input.size) ==
               size;
    case CODEC_LZ4:
        return input.size <= INT_MAX && size <= INT_MAX &&
               LZ4_decompress_safe(text, (char *)out, (int)input.size, (int)size) == (int)size;
    case CODEC_BROTLI:
        return BrotliDecoderDecompress(input.size, input.data, &got, out) ==
                   BROTLI_DECODER_RESULT_SUCCESS &&
               got == size;
    }
    abort();
}

Status decompress_exact(Codec codec, Bytes input, uint8_t *out, size_t size, Error *err)
{
    uint8_t nothing;
    if (!decompresses_to(codec, not_null(input), size ? out : &nothing, size))
        return FAIL(err, ERR_CORRUPT, "damaged %s data: it does not hold the %zu bytes expected",
                    codec_name(codec), size);
    return OK;
}

bool looks_like_gzip(Bytes input)
{
    return input.size >= 2 && input.data[0] == 0x1f && input.data[1] == 0x8b;
}

uint32_t checksum_crc32(Bytes input)
{
    return (uint32_t)crc32_z(0, not_null(input).data, input.size);
}
