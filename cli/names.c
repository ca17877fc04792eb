#include "cli/names.h"

#include "base/text.h"

#include <ctype.h>

#define COMPARED_MAX 255

static const char *read_quoted(const char *at, Buffer *level)
{
    for (at++; *at && (*at != '"' || at[1] == '"'); at += 1 + (*at == '"'))
        buffer_append_byte(level, (uint8_t)*at);
    return *at ? at + 1 : NULL;
}

Status name_levels(const char *dotted, Arena *arena, json_t **out, Error *err)
{
    *out = json_give(json_array(), arena);
    for (const char *at = dotted;; at++) {
        SCOPED(buffer_free) Buffer level = {0};
        const char *end = *at == '"' ? read_quoted(at, &level) : strchrnul(at, '.');
        if (*at != '"')
            buffer_append(&level, at, (size_t)(end - at));
        if (!end || (*end && *end != '.') || !level.size || !utf8_valid(buffer_bytes(&level)))
            return FAIL(err, ERR_INVALID,
                        "%s is not a name such as shop.orders, or shop.\"with.dots\"", dotted);
        json_array_append_new(*out, json_text(buffer_string(&level)));
        if (!*(at = end))
            return OK;
    }
}

Status name_of_table(const char *dotted, Arena *arena, json_t **out, Error *err)
{
    json_t *levels;
    TRY(name_levels(dotted, arena, &levels, err));
    const size_t last = json_array_size(levels) - 1;
    if (!last)
        return FAIL(err, ERR_INVALID, "a table is named as NAMESPACE.TABLE, not \"%s\"", dotted);
    *out = json_give(json_pack("{sOsO}", "namespace", levels, "name", json_array_get(levels, last)),
                     arena);
    json_array_remove(levels, last);
    return OK;
}

static void append_level(Buffer *out, const char *level)
{
    if (!level)
        return;
    const bool is_quoted = *level == '"' || strchr(level, '.');
    buffer_printf(out, "%s%s", out->size ? "." : "", is_quoted ? "\"" : "");
    for (const char *at = level; *at; at++)
        buffer_printf(out, "%s%c", is_quoted && *at == '"' ? "\"" : "", *at);
    buffer_append_text(out, is_quoted ? "\"" : "");
}

const char *name_dotted(const json_t *levels, const char *last, Arena *arena)
{
    SCOPED(buffer_free) Buffer text = {0};
    for (size_t i = 0; i < json_array_size(levels); i++)
        append_level(&text, json_string_value(json_array_get(levels, i)));
    append_level(&text, last);
    return arena_string(arena, buffer_bytes(&text));
}

static bool is_alike(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

// Letters added, left out, changed or swapped, in any case.
static size_t edits_between(const char *a, const char *b)
{
    const size_t a_size = strnlen(a, COMPARED_MAX), b_size = strnlen(b, COMPARED_MAX);
    size_t rows[3][COMPARED_MAX + 1] = {0};
    for (size_t i = 0; i <= a_size; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3], *higher = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b_size; j++) {
            row[j] = !i || !j ? i + j
                              : MIN(MIN(above[j], row[j - 1]) + 1,
                                    above[j - 1] + !is_alike(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && is_alike(a[i - 1], b[j - 2]) && is_alike(a[i - 2], b[j - 1]))
                row[j] = MIN(row[j], higher[j - 2] + 1);
        }
    }
    return rows[a_size % 3][b_size];
}

void guess_consider(Guess *guess, const char *candidate)
{
    const size_t distance = edits_between(guess->typed, candidate);
    const size_t allowed = MIN(strlen(guess->typed) / 5 + 1, 3);
    if (distance <= allowed && (!guess->best || distance < guess->distance)) {
        guess->best = candidate;
        guess->distance = distance;
    }
}
