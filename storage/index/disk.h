// The files of the local cache, which anyone may cut short, overwrite or delete at any time.
// Nothing here is synced. Safe from any thread. Failures are ERR_IO.
#pragma once
#include "base/arena.h"

#define DRAFT_SUFFIX ".tmp"

// A file being written. Releasing its arena closes it, and deletes it unless it was kept.
typedef struct Draft {
    int descriptor;
    const char *path;
} Draft;

// Makes the folder if need be.
MUST_USE Status draft_open(const char *folder, Arena *arena, Draft **out, Error *err);
MUST_USE Status draft_write(const Draft *draft, int64_t offset, Bytes bytes, Error *err);
void draft_keep(const Draft *draft, const char *path); // Best effort: the folder may be gone.

// A whole file in memory. It needs no descriptor, and outlives the file's name.
typedef struct Mapping {
    const uint8_t *data;
    size_t size;
} Mapping;

// *out is unmapped with `arena`.
MUST_USE Status mapping_open(int descriptor, Arena *arena, const Mapping **out, Error *err);
// The only safe way to read a mapping. What the file no longer holds comes back as zeros.
void mapping_copy(const Mapping *mapping, size_t offset, size_t size, uint8_t *out);

MUST_USE Status folder_make(const char *folder, Error *err); // With its parents.
// The names in a folder, in `arena`; none if it cannot be read.
Strings folder_names(const char *folder, Arena *arena);
int64_t folder_size(const char *folder); // Of the files directly in it.
void folder_remove(const char *folder);  // With those files. Best effort.
