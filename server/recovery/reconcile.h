// Brings a catalog that is behind the store, or empty, up to date with the markers there.
//
// 1. It writes only to the database, which no server may have open, and deletes no file.
// 2. Only a marker that is newer than the database changes it. A metadata file with no marker is
//    reported, and never adopted.
// 3. A marker takes no name from another table: tables that clash get a suffix.
// 4. Every table and every purge ends up held (server/reclaim/holds.h).
#pragma once
#include "server/catalog/catalog.h"

typedef struct Outcome {
    const char *verdict;          // One word.
    const char *subject, *detail; // The second may be NULL.
    bool needs_attention;
} Outcome;

typedef VEC(Outcome) Outcomes;

// The catalog must have no listener yet. `catalog_id` is for an empty one, and may be 0. What
// became of each table is added to *out, in `arena`. After a failure, discard the database.
MUST_USE Status reconcile(Catalog *catalog, int64_t catalog_id, Arena *arena, Outcomes *out,
                          Error *err);
