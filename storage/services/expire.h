// Which refs and snapshots have outlived Iceberg's retention rules. A branch also keeps its history
// back to the newest checkpoint of each streaming writer, for up to a week: those writers walk the
// chain to find where they were, and write rows twice if it is broken.
#pragma once
#include "storage/iceberg/metadata.h"
#include "storage/iceberg/settings.h"

typedef struct Expiry {
    Strings refs;
    VEC(int64_t) snapshot_ids;
    int64_t next_ms; // When more may expire if nothing is committed; or NEVER_MS.
} Expiry;

// A pure function. The result lives in `arena`, and borrows from the metadata.
Expiry expire_plan(const Metadata *metadata, const Settings *settings, int64_t now_ms,
                   Arena *arena);

json_t *expire_updates(const Expiry *expiry, Arena *arena); // Held by `arena`.
