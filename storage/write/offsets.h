// How far each stream has fed a table. It is side state, so it commits, branches and rolls back
// with the rows, and outlives expiry. One file holds all of a table's streams, as JSON:
//     {"version": 1, "streams": {STREAM: {LANE: [NEXT, EPOCH]}}}
// A lane is whatever its stream counts along, such as a topic's partition.
#pragma once
#include "storage/iceberg/change.h"
#include "storage/scan/view.h"
#include "storage/write/output.h"

typedef struct Offset {
    int64_t next;  // -1: the table has none.
    int64_t epoch; // The stream's own mark of the start that this follows from.
} Offset;

#define NO_OFFSET ((Offset){-1, 0})

typedef struct Advance {
    const char *lane;
    Offset from, to;
} Advance;

typedef struct Progress {
    const char *stream;
    VEC(Advance) advances;
} Progress;

// The lanes of a stream at `snapshot`, which may be NULL. *out, held by `arena`, is NULL for none.
// A missing or damaged file is an error that names it.
MUST_USE Status offsets_load(const Storage *storage, const Metadata *metadata,
                             const Snapshot *snapshot, const char *stream, Arena *arena,
                             const json_t **out, Error *err);
Offset offsets_get(const json_t *lanes, const char *lane);
void offsets_put(json_t *lanes, const char *lane, Offset offset);

// Makes the progress part of a change to `head`, whose summary must be the caller's to alter. It is
// ERR_CONFLICT unless each lane stands at its `from`. With no `change` it only checks that.
MUST_USE Status offsets_advance(const Storage *storage, const Output *output, const Snapshot *head,
                                const Progress *progress, Arena *arena, Change *change, Error *err);
