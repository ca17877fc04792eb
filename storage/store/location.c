#include "storage/store/location.h"

#include "base/text.h"

#include <strings.h>

// What follows `prefix`, or NULL. Schemes and hosts ignore case.
static const char *after_prefix(const char *text, const char *prefix)
{
    const size_t size = strlen(prefix);
    return strncasecmp(text, prefix, size) == 0 ? text + size : NULL;
}

// The absolute path that a local location names, or NULL.
static const char *local_path(const char *location)
{
    static const char *const spellings[] = {"file://localhost", "file://", "file:", ""};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const char *path = after_prefix(location, spellings[i]);
        if (path)
            return *path == '/' ? path : NULL;
    }
    return NULL;
}

static const char *tidy_local(const char *path, Arena *arena)
{
    SCOPED(buffer_free) Buffer tidy = {0};
    while (*(path += strspn(path, "/"))) {
        const Bytes step = bytes_at(path, strcspn(path, "/"));
        if (!bytes_equal(step, bytes_of("."))) {
            buffer_append_byte(&tidy, '/');
            buffer_append_bytes(&tidy, step);
        }
        path += step.size;
    }
    return arena_printf(arena, LOCATION_FILE "%s", tidy.size ? buffer_string(&tidy) : "/");
}

const char *location_canonical(const char *location, Arena *arena)
{
    static const char *const s3_spellings[] = {"s3://", "s3a://", "s3n://"};
    for (size_t i = 0; i < COUNT_OF(s3_spellings); i++) {
        const char *rest = after_prefix(location, s3_spellings[i]);
        if (rest)
            return arena_printf(arena, LOCATION_S3 "%s", rest);
    }
    const char *path = local_path(location);
    return path ? tidy_local(path, arena) : arena_strdup(arena, location);
}

// Without closing slashes, of which those that belong to a scheme are none.
static size_t size_of_folder(const char *folder)
{
    const char *scheme_end = strstr(folder, "://");
    const size_t least = scheme_end ? (size_t)(scheme_end - folder) + strlen("://") : 0;
    size_t size = strlen(folder);
    while (size > least && folder[size - 1] == '/')
        size--;
    return size;
}

static bool climbs(const char *location)
{
    for (const char *at = location; (at = strstr(at, "/..")); at++)
        if (at[3] == '/' || at[3] == '\0')
            return true;
    return false;
}

// The steps from `root` down to `location`: empty when they are one folder, NULL when it is
// outside.
static const char *steps_below(const char *root, const char *location, Arena *arena)
{
    root = location_canonical(root, arena);
    location = location_canonical(location, arena);
    const size_t size = size_of_folder(root);
    if (!*root || strncmp(root, location, size) != 0 || climbs(location))
        return NULL;
    const char *rest = location + size;
    return *rest == '/' || *rest == '\0' ? rest + strspn(rest, "/") : NULL;
}

bool location_contains(const char *root, const char *location)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *steps = steps_below(root, location, &scratch);
    return steps && *steps;
}

bool location_covers(const char *root, const char *location)
{
    SCOPED(arena_release) Arena scratch = {0};
    return steps_below(root, location, &scratch) != NULL;
}

bool location_is_plain(const char *location)
{
    for (const char *at = location; *at; at++)
        if ((unsigned char)*at < ' ')
            return false;
    const char *path = location + strlen(LOCATION_S3);
    return !strpbrk(path, "*?$\\") && !strstr(path, "//") && !strstr(path, "/./") &&
           !text_ends_with(path, "/.") && !climbs(path);
}

const char *location_join(const char *root, const char *relative, Arena *arena)
{
    return arena_printf(arena, "%.*s/%s", (int)size_of_folder(root), root,
                        relative + strspn(relative, "/"));
}

const char *location_last_step(const char *location)
{
    const char *slash = strrchr(location, '/');
    return slash ? slash + 1 : location;
}
