// A folder for one test, removed with all that it holds when `arena` is released.
#pragma once
#include "tests/unit/check.h"

#include "base/arena.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

static inline int remove_visited(const char *path, const struct stat *info, int kind,
                                 struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

static inline void remove_folder(void *path)
{
    nftw(path, remove_visited, 16, FTW_DEPTH | FTW_PHYS);
}

static inline const char *temp_folder(Arena *arena)
{
    const char *parent = getenv("TMPDIR");
    char *path = arena_printf(arena, "%s/frazil-test-XXXXXX", parent ? parent : "/tmp");
    assert_non_null(mkdtemp(path));
    arena_defer(arena, remove_folder, path);
    return path;
}
