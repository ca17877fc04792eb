// The states of a table's main branch that its mirror has yet to go through, in order: what the
// snapshot log shows, rollbacks too; the ancestors that it leaves out, as after a fast-forward or
// archival; and last the head under the current schema.
#pragma once
#include "storage/formats/mirror_mark.h"
#include "storage/iceberg/metadata.h"

typedef struct Waypoint {
    const Snapshot *snapshot; // NULL: the branch is empty.
    const Schema *schema;
    int64_t time_ms;   // From when the branch was so.
    int64_t logged_ms; // As in MirrorMark.
} Waypoint;

typedef VEC(Waypoint) Route;

// Finds a snapshot that is retained, in the metadata or not. *out is NULL if there is none.
typedef struct SnapshotFinder {
    Status (*find)(const void *context, int64_t id, Arena *arena, const Snapshot **out, Error *err);
    const void *context;
} SnapshotFinder;

// A mirror that has not begun starts with the oldest ancestor in the metadata. The route is never
// empty: its end may be where the mirror is. *out lives in `arena`, and borrows from the metadata.
MUST_USE Status mirror_route(const Metadata *metadata, const MirrorMark *from,
                             SnapshotFinder finder, Arena *arena, Route *out, Error *err);
