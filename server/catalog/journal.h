// The journal of every change to the catalog's entries, for readers who keep a cursor. An item
// lands in the transaction of its change. Ids have no gaps and rise in the order of those
// transactions, so a reader neither misses nor repeats one. Safe from any thread.
#pragma once
#include "base/clock.h"
#include "server/catalog/catalog.h"

#define JOURNAL_LIFETIME_MS (7 * DAY_MS)

typedef struct JournalItem {
    int64_t id, time_ms; // Given by the journal.
    const char *action;  // create, drop, rename or commit; update for a namespace's properties.
    const char *kind;    // namespace, table, view or function.
    TableName name;      // A namespace's is its last level, within the others.
    const char *old_namespace, *old_name; // Of a rename.
    const char *uuid, *metadata_file;     // NULL for a namespace.
    const int64_t *snapshot_id;           // The head of main after a table's commit; or NULL.
} JournalItem;

MUST_USE Status journal_record(Txn *txn, const JournalItem *item, Error *err);

// The cursors that may be read from: that before the oldest item, and that after the newest.
typedef struct JournalBounds {
    int64_t earliest, current;
} JournalBounds;

MUST_USE Status journal_bounds(Db *db, JournalBounds *out, Error *err);

typedef struct JournalPage {
    VEC(JournalItem) items;
    int64_t cursor; // Where to go on.
} JournalPage;

// Up to `limit` items of a catalog ref after `cursor`, oldest first. *out lives in `arena`.
// ERR_GONE means that some have been pruned, and a cursor that was never given out is ERR_INVALID.
MUST_USE Status journal_read(Db *db, int64_t ref, int64_t cursor, int64_t limit, Arena *arena,
                             JournalPage *out, Error *err);

MUST_USE Status journal_prune(Db *db, int64_t now_ms, Error *err);
