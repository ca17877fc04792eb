// Bodies of rows: CSV, JSON and Debezium's events. It runs under two names, csv and json, each with
// seeds of its own. Parts: options as lines of NAME=VALUE; then pieces of the body, which
// line ends join. Beside a body's own options there are:
// - content-type and key, as in a request
// - table, to write to the sample table rather than a new one
// - pack, gzip or zstd, to compress the body first
// - messages, to take the pieces as a broker's keys and values in turn
#include "base/text.h"
#include "tests/fuzz/rows.h"
#include "tests/fuzz/sample.h"

#define ZSTD_MAGIC "\x28\xb5\x2f\xfd"
#define ZSTD_SIZE_MAX 64 // Four bytes of a frame can rightly hold 128 kB.

static const char *option(const void *context, const char *name)
{
    const Strings *lines = context;
    for (size_t i = 0; i < lines->count; i++)
        if (text_starts_with(lines->items[i], name) && lines->items[i][strlen(name)] == '=')
            return lines->items[i] + strlen(name) + 1;
    return NULL;
}

static Status open_messages(const Input *input, const BodyOptions *options, Arena *arena,
                            RowSource **out, Error *err)
{
    Message *items = ARENA_ARRAY(arena, Message, PARTS_MAX);
    Messages *messages = ARENA_NEW(arena, Messages);
    messages->items = items;
    for (const Bytes *key = input->parts + 1; key + 1 < input->parts + input->count; key += 2)
        items[messages->count++] = (Message){.key = key[0].size ? key[0] : (Bytes){0},
                                             .value = key[1].size ? key[1] : (Bytes){0}};
    TRY_REQUEST(row_source_of_messages(messages, options, arena, out, err));
    return OK;
}

static Status open_pieces(const Input *input, const BodyOptions *options, Arena *arena,
                          RowSource **out, Error *err)
{
    SCOPED(buffer_free) Buffer body = {0}, packed = {0};
    for (size_t i = 1; i < input->count; i++) {
        buffer_append_text(&body, i > 1 ? "\n" : "");
        buffer_append_bytes(&body, input->parts[i]);
    }
    if (body.size > ZSTD_SIZE_MAX && memmem(body.data, body.size, ZSTD_MAGIC, strlen(ZSTD_MAGIC)))
        return FAIL(err, ERR_TOO_LARGE, "it could take minutes to read");
    const char *pack = option(options->context, "pack");
    const Codec codec = !pack ? CODEC_NONE : text_equal(pack, "gzip") ? CODEC_GZIP : CODEC_ZSTD;
    compress_append(codec, 1, buffer_bytes(&body), &packed);
    return open_body(buffer_bytes(&packed), options, arena, out, err);
}

Status fuzz(const Input *input, Arena *arena, Error *err)
{
    Strings *lines = ARENA_NEW(arena, Strings);
    *lines = text_split(input_text(input, 0, arena), '\n', arena);
    BodyOptions *options = ARENA_NEW(arena, BodyOptions);
    *options = (BodyOptions){option(lines, "content-type"), .option = option, .context = lines};
    RowSource *source;
    TRY((option(lines, "messages") ? open_messages : open_pieces)(input, options, arena, &source,
                                                                  err));
    const char *key = option(lines, "key");
    const Column *rows, *again;
    TRY(load_rows(source, option(lines, "table") ? sample()->metadata->schema : NULL,
                  text_split(key ? key : "", ',', arena), arena, &rows, err));

    // What frazil would answer, it must take back as the same rows.
    const Bytes text = rows_as_json(rows, arena);
    TRY(status_among(read_json_rows(text, rows->type, arena, &again, err), 1U << ERR_TOO_LARGE,
                     "reading the rows back", err));
    must_equal(text, rows_as_json(again, arena));
    return OK;
}
