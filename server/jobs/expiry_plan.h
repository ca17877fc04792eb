// What should expire or be archived, by a table's policy, its consumers and its archive. It reads
// only the database. Safe from any thread.
#pragma once
#include "server/catalog/policy.h"
#include "storage/services/expire.h"

typedef struct ExpiryPlan {
    Expiry expiry;            // Its `next_ms` covers the archive too.
    int64_t last_expired;     // The archive has expired up to this position; or 0.
    int64_t archived_expired; // That many snapshots.
    bool is_cut_off;          // It has all expired, since an engine expired what followed it.
    int64_t archive_min_age_ms;
} ExpiryPlan;

// *out lives in `arena`, and borrows from the metadata.
MUST_USE Status expiry_plan(Db *db, const Table *table, const Policy *policy, int64_t now_ms,
                            Arena *arena, ExpiryPlan *out, Error *err);
