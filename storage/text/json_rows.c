#include "storage/text/json_rows.h"

#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <yajl/yajl_parse.h>

#define STEP_SIZE_MAX ((size_t)512 << 10)

// Follows \u escapes, because yajl turns half of a surrogate pair into some other character.
typedef struct Escapes {
    int position; // Bytes of the current escape that have passed.
    uint32_t code;
    bool wants_low;
} Escapes;

struct JsonParser {
    RowReader reader;
    TextStream *stream; // NULL for single values.
    yajl_handle yajl;
    Escapes escapes;
    DatumTree tree;
    Bytes name; // Of the next datum.
    uint32_t open[ROW_DEPTH_MAX];
    size_t depth;
    bool in_array; // Of rows.
    bool takes_any_value;
    size_t value_count, row_size;

    Bytes slice;    // What yajl is working on,
    size_t counted; // and how much of it `lines` has seen.
    LineCounter lines;
    int64_t row_line;

    Status status; // Of a callback.
    Error *err;
};

static int64_t line_at(JsonParser *parser, size_t offset)
{
    offset = MIN(MAX(offset, parser->counted), parser->slice.size);
    line_counter_add(&parser->lines,
                     bytes_at(parser->slice.data + parser->counted, offset - parser->counted));
    parser->counted = offset;
    return parser->lines.ends + 1;
}

static Status located(const JsonParser *parser, int64_t line, Status status)
{
    if (parser->stream)
        error_prefix(parser->err, "line %" PRId64, line);
    return status;
}

static void start_value(JsonParser *parser)
{
    datum_tree_clear(&parser->tree);
    parser->name = bytes_of("");
    parser->row_line = line_at(parser, yajl_get_bytes_consumed(parser->yajl));
}

static Status send_value(JsonParser *parser)
{
    const Datum *row = datum_tree_root(&parser->tree);
    const RowSink *sink = &parser->reader.sink;
    parser->value_count++;
    parser->row_size = 0;
    if (!parser->stream)
        return OK;
    if (row->kind != DATUM_OBJECT && !parser->takes_any_value)
        return FAIL(parser->err, ERR_INVALID, "line %" PRId64 ": a row must be an object, not %s",
                    parser->row_line, datum_show(row).text);
    return sink->take(sink->context, row, parser->row_line, parser->err);
}

// The callbacks return whether yajl should go on.

static int end_value(JsonParser *parser)
{
    if (!parser->depth)
        parser->status = send_value(parser);
    return parser->status == OK;
}

static Datum *add_datum(JsonParser *parser, DatumKind kind)
{
    if (!parser->depth)
        start_value(parser);
    if (datum_tree_count(&parser->tree) > ROW_VALUES_MAX)
        parser->status =
            located(parser, parser->row_line, datum_tree_check(&parser->tree, 0, parser->err));
    return datum_tree_add(&parser->tree, kind, parser->name);
}

static int add_scalar(JsonParser *parser, DatumKind kind, const void *text, size_t size)
{
    Datum *datum = add_datum(parser, kind);
    datum->text = datum_tree_keep(&parser->tree, text, size);
    return end_value(parser);
}

static int on_null(void *parser)
{
    return add_scalar(parser, DATUM_NULL, "", 0);
}

static int on_boolean(void *parser, int truth)
{
    const Bytes text = bytes_of(truth ? "true" : "false");
    return add_scalar(parser, DATUM_BOOLEAN, text.data, text.size);
}

static int on_number(void *parser, const char *text, size_t size)
{
    return add_scalar(parser, DATUM_NUMBER, text, size);
}

static int on_string(void *parser, const unsigned char *text, size_t size)
{
    return add_scalar(parser, DATUM_STRING, text, size);
}

static int on_name(void *context, const unsigned char *text, size_t size)
{
    JsonParser *parser = context;
    parser->name = datum_tree_keep(&parser->tree, text, size);
    return true;
}

static int open_nested(JsonParser *parser, DatumKind kind)
{
    if (parser->depth == ROW_DEPTH_MAX) {
        error_set(parser->err, "JSON nests more than %d deep", ROW_DEPTH_MAX);
        parser->status = located(parser, parser->row_line, ERR_TOO_LARGE);
        return false;
    }
    add_datum(parser, kind);
    parser->open[parser->depth++] = (uint32_t)datum_tree_count(&parser->tree) - 1;
    return parser->status == OK;
}

static int on_object(void *parser)
{
    return open_nested(parser, DATUM_OBJECT);
}

static int on_array(void *context)
{
    JsonParser *parser = context;
    if (parser->depth || parser->in_array || !parser->stream)
        return open_nested(parser, DATUM_ARRAY);
    parser->in_array = true;
    return true;
}

static int on_end(void *context)
{
    JsonParser *parser = context;
    if (!parser->depth) {
        parser->in_array = false;
        return true;
    }
    datum_tree_end(&parser->tree, parser->open[--parser->depth]);
    return end_value(parser);
}

// False when the byte leaves half of a surrogate pair alone.
static bool follow_escape(Escapes *escapes, uint8_t byte)
{
    if (escapes->position < 2) {
        const bool goes_on = byte == (escapes->position ? 'u' : '\\');
        escapes->position = goes_on ? escapes->position + 1 : 0;
        escapes->code = 0;
        return goes_on || !escapes->wants_low;
    }
    escapes->code = escapes->code << 4 | ((byte & 0xfU) + (isdigit(byte) ? 0 : 9));
    if (++escapes->position < 6)
        return true;
    const bool fits = ((escapes->code & 0xfc00) == 0xdc00) == escapes->wants_low;
    *escapes = (Escapes){.wants_low = (escapes->code & 0xfc00) == 0xd800};
    return fits;
}

// How much of the text comes before any broken pair.
static size_t check_escapes(Escapes *escapes, Bytes text)
{
    for (size_t at = 0; at < text.size; at++) {
        if (!escapes->position && !escapes->wants_low) {
            const uint8_t *next = memchr(text.data + at, '\\', text.size - at);
            if (!next)
                break;
            at = (size_t)(next - text.data);
        }
        if (!follow_escape(escapes, text.data[at]))
            return at;
    }
    return text.size;
}

static bool ends_line(uint8_t byte)
{
    return byte == '\n' || byte == '\r';
}

// The few characters around an offset that share its line.
static Bytes excerpt(Bytes text, size_t at)
{
    size_t start = at, end = at;
    while (start && at - start < 30 && !ends_line(text.data[start - 1]))
        start--;
    while (end < text.size && end - at < 20 && !ends_line(text.data[end]))
        end++;
    while (start < end && (text.data[start] & 0xc0) == 0x80)
        start++;
    while (end > start && !utf8_valid(bytes_at(text.data + start, end - start)))
        end--;
    return bytes_at(text.data + start, end - start);
}

static Status syntax_error(JsonParser *parser)
{
    const size_t used = MIN(yajl_get_bytes_consumed(parser->yajl), parser->slice.size);
    const size_t at = used ? used - 1 : 0;
    const Bytes near = excerpt(parser->slice, at);
    const bool not_finite =
        memmem(near.data, near.size, "NaN", 3) || memmem(near.data, near.size, "Infinity", 8);
    char *words = (char *)yajl_get_error(parser->yajl, 0, NULL, 0);
    const char *cause = strstr(words, ": ") ? strstr(words, ": ") + 2 : words;
    size_t size = strlen(cause);
    while (size && strchr(".\n", cause[size - 1]))
        size--;
    error_set(parser->err, "not valid JSON near `%.*s`: %.*s%s", BYTES_SHOWN(near), (int)size,
              cause, not_finite ? "; NaN and Infinity need quotes" : "");
    yajl_free_error(parser->yajl, (unsigned char *)words);
    return located(parser, line_at(parser, at), ERR_INVALID);
}

static Status feed(JsonParser *parser, Bytes text)
{
    parser->slice = bytes_at(text.data, check_escapes(&parser->escapes, text));
    parser->counted = 0;
    parser->row_size += text.size;
    if (yajl_parse(parser->yajl, text.data, parser->slice.size) != yajl_status_ok)
        return parser->status != OK ? parser->status : syntax_error(parser);
    const int64_t line = line_at(parser, text.size);
    if (parser->slice.size == text.size)
        return OK;
    error_set(parser->err, "a \\u escape is only half of a surrogate pair");
    return located(parser, line, ERR_INVALID);
}

// A line end finishes a number, and is an error in a string, which yajl's own finish lets pass.
static Status finish(JsonParser *parser)
{
    const int64_t line = parser->depth ? parser->row_line : parser->lines.ends + 1;
    const Status status = feed(parser, bytes_of("\n"));
    if (parser->status != OK || (status == OK && !parser->depth && !parser->in_array))
        return status;
    error_set(parser->err, "the JSON is cut short: %s is not closed",
              status != OK    ? "a value"
              : parser->depth ? "an object or array"
                              : "the array of rows");
    return located(parser, line, ERR_INVALID);
}

static Status step(RowReader *self, Error *err)
{
    JsonParser *parser = (JsonParser *)self;
    parser->err = err;
    TRY_WITH(datum_tree_check(&parser->tree, parser->row_size, err), err, "line %" PRId64,
             parser->depth ? parser->row_line : parser->lines.ends + 1);
    // Steps grow within a long row, since yajl reads an unfinished string again from its start.
    const size_t size = MIN(MAX(ROW_STEP_SIZE, parser->row_size / 4), STEP_SIZE_MAX);
    Bytes text;
    TRY_WITH(text_stream_take(parser->stream, size, &text, err), err, "line %" PRId64,
             parser->lines.ends + 1);
    self->ended = !text.size;
    return self->ended ? finish(parser) : feed(parser, text);
}

static void json_parser_close(void *handle)
{
    JsonParser *parser = handle;
    yajl_free(parser->yajl);
    datum_tree_free(&parser->tree);
}

static JsonParser *json_parser_open(Arena *arena)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_name,
        .yajl_end_map = on_end,
        .yajl_start_array = on_array,
        .yajl_end_array = on_end,
    };
    JsonParser *parser = ARENA_NEW(arena, JsonParser);
    parser->yajl = yajl_alloc(&callbacks, NULL, parser);
    yajl_config(parser->yajl, yajl_allow_multiple_values, 1);
    yajl_config(parser->yajl, yajl_dont_validate_strings, 1); // The text is UTF-8 already.
    arena_defer(arena, json_parser_close, parser);
    return parser;
}

static Status read_value(JsonParser *parser, Bytes text, Error *err)
{
    parser->err = err;
    parser->value_count = 0;
    TRY(feed(parser, text));
    TRY(finish(parser));
    return parser->value_count == 1 ? OK : FAIL(err, ERR_INVALID, "not one JSON value");
}

Status json_read_value(JsonParser **parser, Bytes text, Arena *arena, const Datum **out, Error *err)
{
    if (!*parser)
        *parser = json_parser_open(arena);
    TRY(datum_tree_check(&(DatumTree){0}, text.size, err));
    if (!utf8_valid(text))
        return FAIL(err, ERR_INVALID, "the text is not UTF-8");
    TRY(read_value(*parser, text, err));
    *out = datum_tree_root(&(*parser)->tree);
    return OK;
}

Status json_unwrap(JsonParser **parser, const Spelling *spelling, Arena *arena, const Datum **datum,
                   Error *err)
{
    static const Datum null = {.kind = DATUM_NULL, .span = 1};
    if (!datum_is_text(*datum))
        return OK;
    if (spelling_is_null(spelling, *datum)) {
        *datum = &null;
        return OK;
    }
    if (!*parser)
        *parser = json_parser_open(arena);
    TRY_WITH(read_value(*parser, (*datum)->text, err), err, "%s", datum_show(*datum).text);
    *datum = datum_tree_root(&(*parser)->tree);
    return OK;
}

RowReader *json_rows_open(TextBody *body, RowSink sink, Arena *arena)
{
    JsonParser *parser = json_parser_open(arena);
    parser->reader = (RowReader){.step = step, .sink = sink};
    parser->stream = text_stream_open(body, arena);
    return &parser->reader;
}

RowReader *json_values_open(TextBody *body, RowSink sink, Arena *arena)
{
    RowReader *reader = json_rows_open(body, sink, arena);
    ((JsonParser *)reader)->takes_any_value = true;
    return reader;
}
