// One process at a time uses a data directory, since each takes the cache in it for its own.
#pragma once
#include "base/arena.h"

// Holds the lock on the file `path` until `arena` is released or the process ends, however it
// ends. ERR_UNAVAILABLE names the process that has it.
MUST_USE Status data_dir_lock(const char *path, Arena *arena, Error *err);
