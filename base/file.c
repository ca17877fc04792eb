#include "base/file.h"

#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define TEXT_BYTES_MAX ((size_t)1 << 20)

Status file_read_text(const char *path, Arena *arena, char **out, Error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return FAIL(err, ERR_INVALID, "cannot read %s: %s", path, strerror(errno));
    SCOPED(buffer_free) Buffer text = {0};
    while (!feof(file) && !ferror(file) && text.size <= TEXT_BYTES_MAX) {
        uint8_t *room = buffer_reserve(&text, BUFSIZ);
        text.size += fread(room, 1, BUFSIZ, file);
    }
    const int cause = ferror(file) ? errno : text.size > TEXT_BYTES_MAX ? EFBIG : 0;
    fclose(file);
    if (cause)
        return FAIL(err, ERR_INVALID, "cannot read %s: %s", path, strerror(cause));
    while (text.size && isspace(text.data[text.size - 1]))
        text.size--;
    *out = arena_string(arena, buffer_bytes(&text));
    if (text_starts_with(*out, BYTE_ORDER_MARK))
        *out += strlen(BYTE_ORDER_MARK);
    return OK;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

Status file_or_variable(const char *name, Arena *arena, const char **out, Error *err)
{
    const char *path = variable(arena_printf(arena, "%s_FILE", name));
    *out = variable(name);
    if (!path)
        return OK;
    char *text;
    TRY_WITH(file_read_text(path, arena, &text, err), err, "%s_FILE", name);
    *out = text;
    // An empty secret must not pass for none, which may mean no authentication.
    return *text ? OK : FAIL(err, ERR_INVALID, "%s_FILE: %s is empty", name, path);
}
