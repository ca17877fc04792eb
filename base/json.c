#include "base/json.h"

#include "base/text.h"

#include <stdlib.h>

#define REPLACEMENT_CHARACTER 0xfffd

static void drop_reference(void *value)
{
    json_decref(value);
}

json_t *json_give(json_t *value, Arena *arena)
{
    arena_defer(arena, drop_reference, value);
    return value;
}

// jansson's own limit is deeper than the recursive code that reads the tree should go.
static bool nests_too_deep(Bytes text)
{
    size_t depth = 0;
    bool in_string = false;
    for (size_t i = 0; i < text.size; i++) {
        const uint8_t c = text.data[i];
        if (c == '"')
            in_string = !in_string;
        else if (in_string)
            i += c == '\\';
        else if ((c == '[' || c == '{') && ++depth > JSON_DEPTH_MAX)
            return true;
        else if ((c == ']' || c == '}') && depth)
            depth--;
    }
    return false;
}

Status json_parse(Bytes text, Arena *arena, json_t **out, Error *err)
{
    if (nests_too_deep(text))
        return FAIL(err, ERR_TOO_LARGE, "JSON nests deeper than the limit of %d levels",
                    JSON_DEPTH_MAX);
    json_error_t syntax;
    json_t *root =
        json_loadb(text.size ? (const char *)text.data : "", text.size, JSON_DECODE_ANY, &syntax);
    if (!root) {
        const bool encoding = json_error_code(&syntax) == json_error_invalid_utf8;
        return FAIL(err, ERR_INVALID, "malformed JSON at line %d, column %d: %s%s", syntax.line,
                    syntax.column, encoding ? "invalid UTF-8: " : "", syntax.text);
    }
    *out = json_give(root, arena);
    return OK;
}

json_t *json_member(const json_t *object, const char *key)
{
    json_t *member = json_object_get(object, key);
    return json_is_null(member) ? NULL : member;
}

static Status need(const json_t *object, const char *key, json_type type, const char *expected,
                   json_t **out, Error *err)
{
    if (!json_is_object(object))
        return FAIL(err, ERR_INVALID, "expected a JSON object with \"%s\"", key);
    json_t *member = json_member(object, key);
    if (!member)
        return FAIL(err, ERR_INVALID, "\"%s\" is missing", key);
    if ((json_is_false(member) ? JSON_TRUE : json_typeof(member)) != type)
        return FAIL(err, ERR_INVALID, "\"%s\" must be %s", key, expected);
    *out = member;
    return OK;
}

Status json_need_string(const json_t *object, const char *key, const char **out, Error *err)
{
    json_t *member;
    TRY(need(object, key, JSON_STRING, "a string", &member, err));
    *out = json_string_value(member);
    return OK;
}

Status json_need_int64(const json_t *object, const char *key, int64_t *out, Error *err)
{
    json_t *member;
    TRY(need(object, key, JSON_INTEGER, "an integer", &member, err));
    *out = json_integer_value(member);
    return OK;
}

Status json_need_int32(const json_t *object, const char *key, int32_t *out, Error *err)
{
    int64_t wide;
    TRY(json_need_int64(object, key, &wide, err));
    if (wide < INT32_MIN || wide > INT32_MAX)
        return FAIL(err, ERR_INVALID, "\"%s\" must fit 32 bits", key);
    *out = (int32_t)wide;
    return OK;
}

Status json_need_bool(const json_t *object, const char *key, bool *out, Error *err)
{
    json_t *member;
    TRY(need(object, key, JSON_TRUE, "true or false", &member, err));
    *out = json_is_true(member);
    return OK;
}

Status json_need_array(const json_t *object, const char *key, json_t **out, Error *err)
{
    return need(object, key, JSON_ARRAY, "an array", out, err);
}

Status json_need_object(const json_t *object, const char *key, json_t **out, Error *err)
{
    return need(object, key, JSON_OBJECT, "an object", out, err);
}

Status json_maybe_string(const json_t *object, const char *key, const char **out, Error *err)
{
    return json_member(object, key) ? json_need_string(object, key, out, err) : OK;
}

Status json_maybe_int64(const json_t *object, const char *key, int64_t *out, Error *err)
{
    return json_member(object, key) ? json_need_int64(object, key, out, err) : OK;
}

Status json_maybe_int32(const json_t *object, const char *key, int32_t *out, Error *err)
{
    return json_member(object, key) ? json_need_int32(object, key, out, err) : OK;
}

Status json_maybe_bool(const json_t *object, const char *key, bool *out, Error *err)
{
    return json_member(object, key) ? json_need_bool(object, key, out, err) : OK;
}

Status json_maybe_array(const json_t *object, const char *key, json_t **out, Error *err)
{
    return json_member(object, key) ? json_need_array(object, key, out, err) : OK;
}

Status json_maybe_object(const json_t *object, const char *key, json_t **out, Error *err)
{
    return json_member(object, key) ? json_need_object(object, key, out, err) : OK;
}

// Takes one character off the front of `text`.
static uint32_t next_character(Bytes *text)
{
    uint32_t code = REPLACEMENT_CHARACTER;
    const size_t size = utf8_decode(*text, &code);
    const size_t step = size ? size : 1;
    *text = bytes_at(text->data + step, text->size - step);
    return code;
}

json_t *json_text(const char *text)
{
    SCOPED(buffer_free) Buffer mended = {0};
    for (Bytes rest = bytes_of(text); rest.size;)
        utf8_append(&mended, next_character(&rest));
    return json_string_nocheck(buffer_string(&mended));
}

json_t *json_texts(const Strings *texts)
{
    json_t *array = json_array();
    for (size_t i = 0; i < texts->count; i++)
        json_array_append_new(array, json_text(texts->items[i]));
    return array;
}

void json_put(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new_nocheck(object, key, value) != 0)
        abort(); // Out of memory.
}

void json_put_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_put(object, key, json_text(text));
}

void json_put_int(json_t *object, const char *key, int64_t number)
{
    json_put(object, key, json_integer(number));
}

static int append_dumped(const char *text, size_t size, void *out)
{
    buffer_append(out, text, size);
    return 0;
}

void json_write(Buffer *out, const json_t *value)
{
    if (json_dump_callback(value, append_dumped, out, JSON_COMPACT | JSON_ENCODE_ANY) != 0)
        abort(); // Out of memory, or a tree that we built wrongly.
}

static bool is_plain(uint8_t c)
{
    return c >= 0x20 && c < 0x7f && c != '"' && c != '\\';
}

void json_write_string(Buffer *out, Bytes text)
{
    buffer_append_byte(out, '"');
    while (text.size) {
        size_t plain = 0;
        while (plain < text.size && is_plain(text.data[plain]))
            plain++;
        buffer_append(out, text.data, plain);
        text = bytes_at(text.data + plain, text.size - plain);
        if (!text.size)
            break;

        const uint32_t code = next_character(&text);
        static const char escaped[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
        const char *known = code && code < 0x80 ? strchr(escaped, (int)code) : NULL;
        if (known)
            buffer_printf(out, "\\%c", letters[known - escaped]);
        else if (code < 0x80)
            buffer_printf(out, "\\u%04x", code);
        else
            utf8_append(out, code);
    }
    buffer_append_byte(out, '"');
}
