// The journal of every change to the catalog's entries, for readers who keep a cursor. An item
// lands in the transaction of its change. Ids have no gaps and rise in the order of those
// transactions, so a reader neither misses nor repeats one. Safe from any thread.
#pragma once
#include "base/clock.h"
#include "server/catalog/catalog.h"

#define JOURNAL_LIFETIME_MS (7 * DAY_MS)

// Of an item about a catalog ref itself: create, merge or drop. Its name is that of the ref from
// which the entries came.
#define JOURNAL_REF "ref"

// For a query on `refs`: the id of that one's newest item.
#define JOURNAL_HEAD                                                                               \
    "COALESCE(CASE WHEN refs.id = 1"                                                               \
    " THEN (SELECT id FROM journal WHERE ref = 1 ORDER BY id DESC LIMIT 1)"                        \
    " ELSE (SELECT max(id) FROM journal WHERE ref = refs.id AND ref <> 1) END, refs.head)"

typedef struct JournalItem {
    int64_t id, time_ms; // Given by the journal.
    const char *action;  // create, drop, rename or commit; update for a namespace's properties.
    const char *kind;    // namespace, table, view or function; or JOURNAL_REF.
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

// Up to `limit` items below an id that led to a ref, the newest first: its own, and then those of
// the refs that it was made from. Its cursor is of no use.
MUST_USE Status journal_read_back(Db *db, int64_t ref, int64_t below_id, int64_t limit,
                                  Arena *arena, JournalPage *out, Error *err);

MUST_USE Status journal_prune(Db *db, int64_t now_ms, Error *err);
