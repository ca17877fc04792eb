#include "storage/text/unpack.h"

#include "base/text.h"

#include <stdlib.h>
#include <zstd.h>
#define ZLIB_CONST
#include <zlib.h>

#define INPUT_SIZE ((size_t)64 << 10)
#define ZLIB_GZIP (15 + 16)
#define ZSTD_WINDOW_LOG_MAX 25 // Enough for every level short of --ultra and --long.

struct Unpacker {
    const Spool *body;
    Codec codec;
    int64_t offset, unpacked_size;
    Buffer input;
    size_t input_used;
    bool in_frame;
    z_stream gzip;
    ZSTD_DCtx *zstd;
};

static Codec codec_by_magic(const uint8_t head[4])
{
    const uint32_t magic = load_le32(head);
    if (magic == ZSTD_MAGICNUMBER ||
        (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START)
        return CODEC_ZSTD;
    return looks_like_gzip(bytes_at(head, 4)) ? CODEC_GZIP : CODEC_NONE;
}

Status unpack_detect(const Spool *body, const char *encoding, Codec *out, Error *err)
{
    uint8_t head[4] = {0};
    TRY(spool_read(body, 0, (size_t)MIN(spool_size(body), 4), head, err));
    *out = codec_by_magic(head);

    const Bytes name = bytes_of(encoding ? encoding : "");
    if (!name.size || text_is_word(name, "identity"))
        return OK;
    const bool gzip = text_is_word(name, "gzip") || text_is_word(name, "x-gzip");
    if (!gzip && !text_is_word(name, "zstd"))
        return FAIL(err, ERR_INVALID, "Content-Encoding \"%.*s\" is not gzip, zstd or identity",
                    BYTES_SHOWN(name));
    if (spool_size(body) && *out != (gzip ? CODEC_GZIP : CODEC_ZSTD))
        return FAIL(err, ERR_INVALID, "Content-Encoding says %s, but the body is not", encoding);
    return OK;
}

static void unpack_close(void *handle)
{
    Unpacker *unpacker = handle;
    if (unpacker->codec == CODEC_GZIP)
        inflateEnd(&unpacker->gzip);
    ZSTD_freeDCtx(unpacker->zstd);
    buffer_free(&unpacker->input);
}

Unpacker *unpack_open(const Spool *body, Codec codec, Arena *arena)
{
    Unpacker *unpacker = ARENA_NEW(arena, Unpacker);
    *unpacker = (Unpacker){.body = body, .codec = codec};
    // These fail only when memory runs out.
    if (codec == CODEC_GZIP && inflateInit2(&unpacker->gzip, ZLIB_GZIP) != Z_OK)
        abort();
    if (codec == CODEC_ZSTD) {
        unpacker->zstd = ZSTD_createDCtx();
        if (!unpacker->zstd)
            abort();
        ZSTD_DCtx_setParameter(unpacker->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG_MAX);
    }
    arena_defer(arena, unpack_close, unpacker);
    return unpacker;
}

static Status read_stored(Unpacker *unpacker, size_t size, Buffer *out, Error *err)
{
    size = MIN(size, (size_t)(spool_size(unpacker->body) - unpacker->offset));
    TRY(spool_read(unpacker->body, unpacker->offset, size, buffer_extend(out, size), err));
    unpacker->offset += (int64_t)size;
    return OK;
}

static Status run_gzip(Unpacker *unpacker, size_t room, Buffer *out, Error *err)
{
    z_stream *stream = &unpacker->gzip;
    stream->next_in = unpacker->input.data + unpacker->input_used;
    stream->avail_in = (uInt)(unpacker->input.size - unpacker->input_used);
    stream->next_out = buffer_reserve(out, room);
    stream->avail_out = (uInt)room;
    const int result = inflate(stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
        return FAIL(err, ERR_INVALID, "the gzip data is damaged: %s",
                    stream->msg ? stream->msg : "it cannot be read");
    unpacker->input_used = unpacker->input.size - stream->avail_in;
    out->size += room - stream->avail_out;
    unpacker->in_frame = result != Z_STREAM_END;
    if (!unpacker->in_frame)
        inflateReset(stream); // Another member may follow.
    return OK;
}

static Status run_zstd(Unpacker *unpacker, size_t room, Buffer *out, Error *err)
{
    ZSTD_inBuffer input = {unpacker->input.data, unpacker->input.size, unpacker->input_used};
    ZSTD_outBuffer output = {buffer_reserve(out, room), room, 0};
    const size_t result = ZSTD_decompressStream(unpacker->zstd, &output, &input);
    if (ZSTD_isError(result))
        return FAIL(err, ERR_INVALID, "the zstd data cannot be read: %s",
                    ZSTD_getErrorName(result));
    unpacker->input_used = input.pos;
    out->size += output.pos;
    unpacker->in_frame = result != 0;
    return OK;
}

Status unpack_read(Unpacker *unpacker, size_t size, Buffer *out, Error *err)
{
    if (unpacker->codec == CODEC_NONE)
        return read_stored(unpacker, size, out, err);
    const bool gzip = unpacker->codec == CODEC_GZIP;
    for (const size_t end = out->size + size; out->size < end;) {
        if (unpacker->input_used == unpacker->input.size) {
            unpacker->input_used = unpacker->input.size = 0;
            TRY(read_stored(unpacker, INPUT_SIZE, &unpacker->input, err));
        }
        if (!unpacker->input.size && !unpacker->in_frame)
            break;
        const size_t before = out->size;
        TRY((gzip ? run_gzip : run_zstd)(unpacker, end - before, out, err));
        if (!unpacker->input.size && unpacker->in_frame && out->size == before)
            return FAIL(err, ERR_INVALID, "the %s data is cut short", gzip ? "gzip" : "zstd");
        unpacker->unpacked_size += (int64_t)(out->size - before);
        if (unpacker->unpacked_size > UNPACKED_SIZE_MAX)
            return FAIL(err, ERR_TOO_LARGE, "the body decompresses to more than %d GB",
                        (int)(UNPACKED_SIZE_MAX >> 30));
    }
    return OK;
}
