// Named readers of a table's changes, whose offsets the server keeps. Safe from any thread.
#pragma once
#include "server/db/db.h"

// Expiry keeps the branch's history back to this snapshot, and the snapshot itself, but none that
// is older than `max_age_ms`. They may be archived.
typedef struct ConsumerHold {
    const char *branch;
    int64_t snapshot_id; // NO_SNAPSHOT: it has read nothing yet, and needs all of the history.
    int64_t max_age_ms;
} ConsumerHold;

typedef VEC(ConsumerHold) ConsumerHolds;

// *out lives in `arena`.
MUST_USE Status consumers_holds(Db *db, int64_t ref, const char *table_uuid, Arena *arena,
                                ConsumerHolds *out, Error *err);
