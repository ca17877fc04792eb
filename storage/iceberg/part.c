#include "storage/iceberg/part.h"

#include "base/text.h"

static void write_without_nulls(Buffer *out, const json_t *json);

static void write_members(Buffer *out, const json_t *object)
{
    const char *key, *separator = "";
    json_t *value;
    json_object_foreach((json_t *)object, key, value)
    {
        if (json_is_null(value))
            continue;
        buffer_append_text(out, separator);
        separator = ",";
        json_write_string(out, bytes_of(key));
        buffer_append_byte(out, ':');
        if (text_ends_with(key, "-default")) // Inside a column's default, null is a value.
            json_write(out, value);
        else
            write_without_nulls(out, value);
    }
}

static void write_without_nulls(Buffer *out, const json_t *json)
{
    if (json_is_object(json)) {
        buffer_append_byte(out, '{');
        write_members(out, json);
        buffer_append_byte(out, '}');
    } else if (json_is_array(json)) {
        buffer_append_byte(out, '[');
        for (size_t i = 0; i < json_array_size(json); i++) {
            buffer_append_text(out, i ? "," : "");
            write_without_nulls(out, json_array_get(json, i));
        }
        buffer_append_byte(out, ']');
    } else if (json_is_string(json)) {
        json_write_string(out, bytes_at(json_string_value(json), json_string_length(json)));
    } else {
        json_write(out, json);
    }
}

Bytes part_text(const json_t *json, Arena *arena)
{
    SCOPED(buffer_free) Buffer text = {0};
    write_without_nulls(&text, json);
    return arena_copy(arena, buffer_bytes(&text));
}

Bytes part_unknown_text(const json_t *object, const char *const *known, Arena *arena)
{
    SCOPED(buffer_free) Buffer text = {0};
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)object, key, value)
    {
        const char *const *name = known;
        while (*name && !text_equal(*name, key))
            name++;
        if (*name)
            continue;
        buffer_append_byte(&text, ',');
        json_write_string(&text, bytes_of(key));
        buffer_append_byte(&text, ':');
        json_write(&text, value);
    }
    return arena_copy(arena, buffer_bytes(&text));
}

json_t *part_copy(const json_t *json, Arena *arena)
{
    return json_give(json_deep_copy(json), arena);
}

Status part_check_object(const json_t *json, const char *what, Error *err)
{
    return json_is_object(json) ? OK : FAIL(err, ERR_INVALID, "%s must be a JSON object", what);
}

Status part_id(const json_t *item, const char *key, int32_t *out, Error *err)
{
    const json_int_t id = json_integer_value(item);
    if (!json_is_integer(item) || id < INT32_MIN || id > INT32_MAX)
        return FAIL(err, ERR_INVALID, "\"%s\" must hold only 32-bit integers", key);
    *out = (int32_t)id;
    return OK;
}
