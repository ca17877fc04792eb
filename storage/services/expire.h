// Which refs and snapshots have outlived Iceberg's retention rules, and which of the rest may leave
// the metadata file for the archive.
//
// 1. A branch keeps its history, in the metadata, back to the newest checkpoint of each streaming
//    writer, for a time: those writers walk the chain to find where they were, and write rows twice
//    if it is broken.
// 2. It keeps its history back to each reader's hold, though that may be archived.
// 3. Only ancestors of `main` are archived, the oldest first. One that a tag names, that has
//    statistics or that another branch needs at hand is copied, and stays in the metadata too.
// 4. The snapshot that follows the archive stays for as long as the archive does, even off every
//    branch: its absence is how an engine's expiry shows.
#pragma once
#include "base/map.h"
#include "storage/iceberg/metadata.h"
#include "storage/iceberg/settings.h"

// Keeps a branch's snapshots back to this one, each until its child is `max_age_ms` old.
typedef struct Hold {
    const char *branch;
    int64_t snapshot_id;
    int64_t max_age_ms;
} Hold;

typedef struct Retention {
    const Settings *settings;
    VEC(Hold) holds;
    int64_t archive_max_snapshots; // For each branch to keep in the metadata; INT64_MAX: all.
    int64_t archive_min_age_ms;
    Map archived;           // The ids of the metadata's snapshots that the archive has.
    const Snapshot *anchor; // What follows an archive that is to stay; or NULL.
} Retention;

typedef VEC(int64_t) SnapshotIds;

typedef struct Expiry {
    Strings refs;
    SnapshotIds snapshot_ids;
    int64_t next_ms; // When more may expire if nothing is committed; or NEVER_MS.

    VEC(const Snapshot *) to_archive;
    SnapshotIds leaving_ids; // In the archive, and no longer needed in the metadata.
    int64_t archive_ms;      // When there is enough to archive for it to be worth a commit.
} Expiry;

// A pure function. The result lives in `arena`, and borrows from the metadata.
Expiry expire_plan(const Metadata *metadata, const Retention *retention, int64_t now_ms,
                   Arena *arena);

int64_t expire_max_age_ms(const SnapshotRef *branch, const Settings *settings); // Accepts NULL.

// When the slowest streaming writer that may still resume last committed; at most `now_ms`.
int64_t expire_oldest_checkpoint_ms(const Metadata *metadata, const Settings *settings,
                                    int64_t now_ms);

// Removes what has expired and what is leaving. Held by `arena`.
json_t *expire_updates(const Expiry *expiry, Arena *arena);
