// What the files that read, change and write table metadata share. Nobody else includes this.
#pragma once
#include "storage/iceberg/metadata.h"

// Makes a shared version, held by `arena`, from a plain struct whose parts are all borrowed.
// It has no file and no text yet.
Metadata *metadata_freeze(const Metadata *parts, Arena *arena);
void metadata_build_text(Metadata *metadata); // Of a frozen version.

// The folder that a path property names, or else `usual` in the location.
const char *folder_by_property(const char *location, const Properties *properties, const char *key,
                               const char *usual, Arena *arena);
const char *folder_without_slash(const char *folder, Arena *arena);

// These read what both a file and an update may hold. Results live in `arena` or borrow from the
// JSON. They fail with ERR_INVALID.
MUST_USE Status uuid_from_text(const char *text, Arena *arena, const char **out, Error *err);
MUST_USE Status table_location_from_json(const json_t *object, Arena *arena, const char **out,
                                         Error *err);
MUST_USE Status snapshot_ref_from_json(const json_t *json, const char *name, SnapshotRef *out,
                                       Error *err);
MUST_USE Status statistics_from_json(const json_t *json, bool of_partitions, Arena *arena,
                                     StatisticsFile *out, Error *err);
MUST_USE Status encryption_key_from_json(const json_t *json, Arena *arena, EncryptionKey *out,
                                         Error *err);

// Points a vector at a copy of its items in `arena`, so that it can change or outlive them.
#define VEC_DETACH(arena, vec)                                                                     \
    do {                                                                                           \
        void *detached = arena_alloc((arena), (vec).count + 1, sizeof *(vec).items);               \
        if ((vec).count)                                                                           \
            memcpy(detached, (vec).items, (vec).count * sizeof *(vec).items);                      \
        (vec).items = detached;                                                                    \
        (vec).capacity = (vec).count + 1;                                                          \
    } while (0)

#define VEC_LAST(vec) ((vec).items[(vec).count - 1])

// Removes an item and keeps the order of the rest.
#define VEC_REMOVE(vec, index)                                                                     \
    do {                                                                                           \
        const size_t removed = (index);                                                            \
        (vec).count--;                                                                             \
        memmove((vec).items + removed, (vec).items + removed + 1,                                  \
                ((vec).count - removed) * sizeof *(vec).items);                                    \
    } while (0)
