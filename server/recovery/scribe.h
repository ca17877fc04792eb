// The thread that keeps markers (marker.h) up to date.
//
// 1. It follows the journal, so a commit does nothing for it and a crash loses track of no change.
// 2. Changes that come within one delay share a marker, and an idle table costs no store request.
// 3. A marker is deleted only once a newer one is durable, or its table has been purged.
// 4. A table whose marker cannot be written is tried again later, and holds up no other.
// 5. A table's marker is brought up to date before any of its files is deleted, so that the newest
//    marker always names a whole version.
// 6. A database that is behind the journal's marker is an old copy. Until it is known not to be,
//    no marker is written and no file is deleted. So is one that has lost commits while it was
//    served.
#pragma once
#include "server/catalog/catalog.h"

#define GONE_BACK                                                                                  \
    "the catalog database has lost commits: stop every server, run `frazil backup`, and pass "     \
    "that "                                                                                        \
    "to `frazil restore`"

typedef struct Scribe Scribe;

// Borrows the catalog, and subscribes to it. Call it before the journal is pruned. A backup, or
// another old copy, that has not been restored is ERR_CONFLICT.
MUST_USE Status scribe_open(Catalog *catalog, int64_t delay_ms, Scribe **out, Error *err);
void scribe_close(Scribe *scribe); // Accepts NULL. It first writes what is waiting, if it can.

// A catalog's id, which is 0 until it has been served, and the newest id in its journal.
typedef struct Lineage {
    int64_t catalog_id, sequence;
    int64_t marked; // The newest id that a scribe has taken in.
    bool is_copy;   // See db_file_copy().
} Lineage;

MUST_USE Status scribe_read_lineage(Db *db, Lineage *out, Error *err);

// For a recovered catalog: takes this id, and empties the journal, whose ids then go on beyond all
// that the lost catalog can have given out, and beyond `marked`.
MUST_USE Status scribe_start_anew(Db *db, int64_t catalog_id, int64_t marked, Error *err);
