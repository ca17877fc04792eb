#include "cli/show.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdlib.h>

#define EARLIEST_TIME_MS INT64_C(1000000000000) // Fewer milliseconds are a duration.

const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_member(object, key));
    return text ? text : "";
}

static const char *name_in(const json_t *object, Arena *arena)
{
    static const char *const keys[] = {"name", "table", "view", "function"};
    const char *last = NULL;
    for (size_t i = 0; i < COUNT_OF(keys) && !last; i++)
        last = json_string_value(json_member(object, keys[i]));
    return json_is_true(json_member(object, "catalog"))
               ? "the catalog"
               : name_dotted(json_member(object, "namespace"), last, arena);
}

static bool is_name(const json_t *value)
{
    return json_object_size(value) == 2 && json_member(value, "namespace") &&
           json_member(value, "name");
}

static const char *shown(const char *key, const json_t *value, Arena *arena)
{
    const int64_t number = json_integer_value(value);
    if (!value || json_is_null(value) || json_is_string(value))
        return json_is_string(value) ? json_string_value(value) : "";
    if (json_is_boolean(value))
        return json_is_true(value) ? "yes" : "no";
    if (text_ends_with(key, "-ms") && number >= EARLIEST_TIME_MS)
        return screen_time(number, arena);
    if (text_ends_with(key, "bytes") && json_is_integer(value))
        return screen_size(number, arena);
    if (is_name(value) || text_equal(key, "namespace"))
        return is_name(value) ? name_in(value, arena) : name_dotted(value, NULL, arena);
    SCOPED(buffer_free) Buffer text = {0};
    if (!json_is_array(value))
        json_write(&text, value);
    for (size_t i = 0; i < json_array_size(value); i++)
        buffer_printf(&text, "%s%s", i ? ", " : "", shown("", json_array_get(value, i), arena));
    return arena_string(arena, buffer_bytes(&text));
}

const char *shown_at(const json_t *object, const char *path, Arena *arena)
{
    const char *dot = strchr(path, '.');
    if (dot)
        return shown_at(json_object_getn(object, path, (size_t)(dot - path)), dot + 1, arena);
    return *path ? shown(path, json_member(object, path), arena) : name_in(object, arena);
}

const char *shown_outcome(const json_t *job, Arena *arena)
{
    if (!json_member(job, "result") || json_member(job, "error"))
        return text_at(job, json_member(job, "error") ? "error" : "reason");
    SCOPED(buffer_free) Buffer text = {0};
    const char *key;
    json_t *value;
    json_object_foreach(json_member(job, "result"), key, value)
    {
        if (json_integer_value(value))
            buffer_printf(&text, "%s%s %s", text.size ? ", " : "", key, shown(key, value, arena));
    }
    return arena_string(arena, buffer_bytes(&text));
}

void show_json(const json_t *value)
{
    char *text = json_dumps(value, JSON_INDENT(2) | JSON_ENCODE_ANY), *rest = text;
    for (const char *line; (line = strsep(&rest, "\n"));)
        screen_say(stdout, "%s", line);
    free(text);
}

Status show_list(const Client *client, const json_t *reply, const char *key,
                 const ShownColumn *columns)
{
    if (client->json) {
        show_json(reply);
        return OK;
    }
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(grid_end) Grid grid = {.has_titles = true};
    const json_t *items = json_member(reply, key);
    for (size_t i = 0; i <= json_array_size(items); i++) {
        grid_start_row(&grid);
        for (const ShownColumn *column = columns; column->title; column++)
            grid_add(&grid,
                     bytes_of(i ? shown_at(json_array_get(items, i - 1), column->path, &scratch)
                                : column->title));
    }
    return OK;
}

static void add_members(Grid *grid, const json_t *object, const char *indent, Arena *arena)
{
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)object, key, value)
    {
        const json_t *first = json_array_get(value, 0);
        const bool is_time =
            text_ends_with(key, "-ms") && json_integer_value(value) >= EARLIEST_TIME_MS;
        const char *label = arena_printf(arena, "%s%.*s", indent,
                                         (int)(strlen(key) - (is_time ? strlen("-ms") : 0)), key);
        const char *inner = arena_printf(arena, "%s  ", indent);
        if (json_is_object(value) && !is_name(value)) {
            GRID_ROW(grid, label);
            add_members(grid, value, inner, arena);
        } else if (json_is_object(first) || (first && text_equal(key, "files"))) {
            for (size_t i = 0; i < json_array_size(value); i++) {
                const json_t *item = json_array_get(value, i);
                GRID_ROW(grid, i ? "" : label, json_is_object(item) ? "" : shown("", item, arena));
                add_members(grid, item, inner, arena);
            }
        } else {
            GRID_ROW(grid, label, shown(key, value, arena));
        }
    }
}

Status show_object(const Client *client, const json_t *object)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(grid_end) Grid grid = {0};
    if (client->json)
        show_json(object);
    else
        add_members(&grid, object, "", &scratch);
    return OK;
}

Status show_outcome(const Client *client, const json_t *reply, const char *format, ...)
{
    Error line;
    va_list values;
    va_start(values, format);
    vsnprintf(line.message, sizeof line.message, format, values);
    va_end(values);
    if (!client->json)
        screen_say(stdout, "%s", line.message);
    else if (reply)
        show_json(reply);
    else
        puts("{}");
    return OK;
}
