#include "storage/text/charset.h"

#include "base/text.h"

#include <ctype.h>
#include <iconv.h>

#define CHUNK_SIZE ((size_t)64 << 10)
#define CHARACTER_SIZE_MAX 4
#define UTF8 "UTF-8"
#define WESTERN "Windows-1252"
#define UTF8_MARK "\xef\xbb\xbf"

struct TextStream {
    TextBody *body;
    Unpacker *unpacker;
    Buffer raw, converted;
    size_t raw_used;
    Bytes ready;
    iconv_t converter; // Or NULL.
    bool started, ended;
};

static bool starts_with(Bytes text, const char *prefix, size_t size)
{
    return text.size >= size && memcmp(text.data, prefix, size) == 0;
}

static const char *charset_by_mark(Bytes head)
{
    if (starts_with(head, "\xff\xfe\0\0", 4))
        return "UTF-32LE";
    if (starts_with(head, "\0\0\xfe\xff", 4))
        return "UTF-32BE";
    if (starts_with(head, "\xff\xfe", 2))
        return "UTF-16LE";
    if (starts_with(head, "\xfe\xff", 2))
        return "UTF-16BE";
    return starts_with(head, UTF8_MARK, 3) ? UTF8 : NULL;
}

// In UTF-16, each ASCII character has a zero byte, always on the same side.
static const char *charset_by_zeros(Bytes head)
{
    size_t zeros[2] = {0};
    for (size_t i = 0; i < head.size; i++)
        zeros[i % 2] += !head.data[i];
    const size_t most = MAX(zeros[0], zeros[1]);
    if (most < MAX(2, head.size / 16) || most < 4 * MIN(zeros[0], zeros[1]))
        return NULL;
    return zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
}

static iconv_t open_converter(const char *charset)
{
    iconv_t converter = iconv_open(UTF8, charset);
    return (intptr_t)converter == -1 ? NULL : converter;
}

static bool is_known(const char *charset)
{
    // iconv reads what follows a slash as leave to drop characters.
    for (const char *at = charset; *at; at++) {
        if (!isalnum((unsigned char)*at) && *at != '-' && *at != '_')
            return false;
    }
    iconv_t converter = *charset ? open_converter(charset) : NULL;
    return converter && iconv_close(converter) == 0;
}

Status charset_detect(Bytes head, const char *declared, const char **out, Error *err)
{
    if (declared && !is_known(declared))
        return FAIL(err, ERR_INVALID,
                    "charset \"%.100s\" is not known; some that are: utf-8, utf-16, windows-1252",
                    declared);
    *out = charset_by_mark(head);
    if (!*out)
        *out = charset_by_zeros(head);
    if (*out || !declared)
        return OK;
    const Bytes name = bytes_of(declared);
    if (text_is_word(name, "utf-8") || text_is_word(name, "utf8"))
        *out = UTF8;
    else if (text_is_word(name, "iso-8859-1") || text_is_word(name, "latin1"))
        *out = WESTERN; // What such files hold in practice, as browsers also assume.
    else
        *out = declared;
    return OK;
}

static void text_stream_close(void *handle)
{
    TextStream *stream = handle;
    if (stream->converter)
        iconv_close(stream->converter);
    buffer_free(&stream->raw);
    buffer_free(&stream->converted);
}

TextStream *text_stream_open(TextBody *body, Arena *arena)
{
    TextStream *stream = ARENA_NEW(arena, TextStream);
    *stream = (TextStream){.body = body, .unpacker = unpack_open(body->spool, body->codec, arena)};
    arena_defer(arena, text_stream_close, stream);
    return stream;
}

// Reads on, keeping what was left unused.
static Status read_raw(TextStream *stream, size_t size, Error *err)
{
    const size_t kept = stream->raw.size - stream->raw_used;
    if (kept)
        memmove(stream->raw.data, stream->raw.data + stream->raw_used, kept);
    stream->raw.size = kept;
    stream->raw_used = 0;
    TRY(unpack_read(stream->unpacker, size, &stream->raw, err));
    stream->ended = stream->raw.size < kept + size;
    return OK;
}

static size_t skip_ascii(Bytes text, size_t at)
{
    while (text.size - at >= 8 && !(load_le64(text.data + at) & 0x8080808080808080U))
        at += 8;
    while (at < text.size && text.data[at] < 0x80)
        at++;
    return at;
}

static size_t character_size(Bytes text, size_t at)
{
    uint32_t code;
    return utf8_decode(bytes_at(text.data + at, text.size - at), &code);
}

typedef struct Census {
    int64_t characters; // Well-formed in UTF-8, and beyond ASCII.
    int64_t strays;     // Bytes that are not.
    int64_t crowded;    // Strays that follow two other bytes beyond ASCII.
} Census;

static void count_characters(TextStream *stream, Census *census)
{
    const Bytes text = buffer_bytes(&stream->raw);
    const size_t end = stream->ended ? text.size : text.size - CHARACTER_SIZE_MAX;
    size_t at = skip_ascii(text, 0);
    while (at < end) {
        const size_t size = character_size(text, at);
        census->characters += size > 0;
        census->strays += !size;
        census->crowded += !size && at >= 2 && (text.data[at - 1] & text.data[at - 2] & 0x80);
        at = skip_ascii(text, at + MAX(size, 1));
    }
    stream->raw_used = at;
}

// Western text is hardly ever well-formed UTF-8 by chance, and seldom has three accents in a row,
// as Cyrillic, Greek and Asian code pages do. Anything else is read as UTF-8, and so is refused.
static Status settle_charset(TextBody *body, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    TextStream *stream = text_stream_open(body, &scratch);
    Census census = {0};
    while (!stream->ended) {
        TRY(read_raw(stream, CHUNK_SIZE, err));
        count_characters(stream, &census);
    }
    const bool western =
        census.strays > 10 * census.characters && census.strays > 5 * census.crowded;
    body->charset = western ? WESTERN : UTF8;
    return OK;
}

static void pass_utf8(TextStream *stream)
{
    const Bytes text = buffer_bytes(&stream->raw);
    size_t at = skip_ascii(text, 0);
    for (size_t size; (size = character_size(text, at));)
        at = skip_ascii(text, at + size);
    stream->raw_used = at;
    stream->ready = bytes_at(text.data, at);
}

static Status convert(TextStream *stream, Error *err)
{
    if (!stream->converter)
        stream->converter = open_converter(stream->body->charset);
    if (!stream->converter)
        return FAIL(err, ERR_IO, "this system cannot convert from %s", stream->body->charset);
    size_t left = stream->raw.size, room = left * CHARACTER_SIZE_MAX;
    char *from = (char *)stream->raw.data, *to = (char *)buffer_reserve(&stream->converted, room);
    // It stops at a bad or unfinished character, with which the next round then starts.
    iconv(stream->converter, &from, &left, &to, &room);
    stream->raw_used = stream->raw.size - left;
    stream->ready = bytes_at(stream->converted.data, (size_t)(to - (char *)stream->converted.data));
    return OK;
}

static Status refill(TextStream *stream, size_t size, Error *err)
{
    TextBody *body = stream->body;
    TRY(read_raw(stream, size, err));
    if (!body->charset && skip_ascii(buffer_bytes(&stream->raw), 0) < stream->raw.size)
        TRY(settle_charset(body, err));
    if (!body->charset || text_equal(body->charset, UTF8))
        pass_utf8(stream);
    else
        TRY(convert(stream, err));
    if (stream->raw.size && !stream->raw_used)
        return FAIL(err, ERR_INVALID,
                    "byte 0x%02X is not valid %s: the text is damaged, or needs the charset option",
                    stream->raw.data[0], body->charset);
    while (!stream->started && starts_with(stream->ready, UTF8_MARK, 3))
        stream->ready = bytes_at(stream->ready.data + 3, stream->ready.size - 3);
    stream->started = true;
    return OK;
}

Status text_stream_take(TextStream *stream, size_t size, Bytes *out, Error *err)
{
    while (!stream->ready.size && (!stream->ended || stream->raw_used < stream->raw.size))
        TRY(refill(stream, MAX(size, CHUNK_SIZE), err));
    *out = bytes_at(stream->ready.data, MIN(size, stream->ready.size));
    stream->ready = bytes_at(out->data + out->size, stream->ready.size - out->size);
    return OK;
}

void line_counter_add(LineCounter *counter, Bytes text)
{
    if (!text.size)
        return;
    const uint8_t *end = text.data + text.size;
    for (const uint8_t *at = text.data; (at = memchr(at, '\r', (size_t)(end - at))); at++)
        counter->ends++;
    for (const uint8_t *at = text.data; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        counter->ends += !(at == text.data ? counter->after_cr : at[-1] == '\r');
    counter->after_cr = end[-1] == '\r';
}
