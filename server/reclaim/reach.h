// The files that metadata reaches, always read from the store and never from a cache. Lists are
// read as they are added, and manifests only when their contents are asked for, one at a time.
// Only server/reclaim uses this.
#pragma once
#include "server/reclaim/queue.h"

typedef struct Reached {
    const char *location; // Canonical.
    FileKind kind;
} Reached;

typedef struct Unread {
    ManifestFile manifest;
    bool released;
} Unread;

// Set the first four members, and leave the rest zero.
typedef struct Reach {
    Store *store;
    const struct Reach *ignored; // What this reaches is passed over; may be NULL.
    const atomic_bool *cancel;   // May be NULL.
    Arena *arena;
    Map files; // A canonical location to its Reached, for all but manifests' contents.
    VEC(Unread) unread;
} Reach;

// Every failure to read is an error.
MUST_USE Status reach_add_table(Reach *reach, const Metadata *metadata, Error *err);
MUST_USE Status reach_add_snapshot(Reach *reach, const Snapshot *snapshot, Error *err);
MUST_USE Status reach_add_heads(Reach *reach, const Metadata *metadata, Error *err); // Of its refs.
// An engine may have deleted a released file already, so one that is missing or damaged stands for
// itself alone.
MUST_USE Status reach_add_queued(Reach *reach, Queued file, Error *err);

bool reach_has_table(const Reach *reach, const char *metadata_file); // With all that it reaches.
void reach_add_file(Reach *reach, const char *location, FileKind kind);

// Visits the data and delete files that are live in the manifests added since the last call.
// The location is canonical, and borrowed for the call. With no visitor, they are only read.
typedef void (*ContentVisitor)(void *context, const char *location);
MUST_USE Status reach_read_manifests(Reach *reach, ContentVisitor visit, void *context, Error *err);

// Adds those files to the reach itself.
MUST_USE Status reach_add_contents(Reach *reach, Error *err);

// Deletes the reach's files that lie below `within`, but those whose Reached has been set to NULL,
// and adds them to `out`. A dry run only adds them.
MUST_USE Status reach_delete(const Reach *reach, Db *db, const char *within, bool dry_run,
                             Arena *arena, Strings *out, Error *err);
