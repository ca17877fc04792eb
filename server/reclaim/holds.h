// Holds on deletion, for tables whose pointer may be behind the store, as after a restore. Newer
// files would then look like orphans, and the queue may name files that newer versions need.
// Safe from any thread.
//
// 1. Nothing of a held table is deleted or taken for an orphan, and its purge waits.
// 2. A metadata file that was newer than the pointer when the hold began is unproven: its commit
//    may have been acknowledged, or may have lost its swap. Only a person can tell.
// 3. Lifting a hold starts the grace period of all that is queued anew.
#pragma once
#include "server/catalog/catalog.h"
#include "server/catalog/entries.h"

// The metadata files of the table that are numbered after this version, the newest last, but for
// those that other catalog refs have made. *out lives in `arena`.
MUST_USE Status hold_find_newer(const Catalog *catalog, const Metadata *metadata, Arena *arena,
                                Strings *out, Error *err);

MUST_USE Status hold_place(Txn *txn, const char *table_uuid, Strings unproven, Error *err);
// On every table and every purge, while no server runs.
MUST_USE Status hold_place_on_all(Txn *txn, Error *err);
MUST_USE Status hold_pass_on(Txn *txn, const char *from_uuid, const char *to_uuid, Error *err);

typedef struct Hold {
    bool is_on;
    Strings unproven; // The newest last.
} Hold;

MUST_USE Status hold_read(Db *db, const char *table_uuid, Arena *arena, Hold *out, Error *err);
bool hold_names(const Hold *hold, const char *file); // As unproven.
MUST_USE Status hold_list_purges(Db *db, Arena *arena, Strings *out_uuids, Error *err);
MUST_USE Status hold_lift(Txn *txn, const char *table_uuid, Error *err);
