// When each table next needs a look. A commit brings that time forward in its own transaction, so a
// crash forgets no table, and one that nothing happens to costs nothing. Safe from any thread.
#pragma once
#include "server/db/db.h"

// Commits that come close together share one look.
#define LOOK_DELAY_MS 250

typedef struct Look {
    int64_t ref;
    const char *uuid;
    int64_t due_ms;
    int64_t wakes;
} Look;

typedef VEC(Look) Looks;

// On a catalog branch, a table is added by its first commit or job there. Twice does no harm.
MUST_USE Status schedule_add(Txn *txn, int64_t ref, const char *uuid, Error *err);
MUST_USE Status schedule_remove(Txn *txn, int64_t ref, const char *uuid, Error *err);
MUST_USE Status schedule_wake(Txn *txn, int64_t ref, const char *uuid, Error *err);
MUST_USE Status schedule_list(Txn *txn, int64_t ref, Arena *arena, Strings *out_uuids, Error *err);
MUST_USE Status schedule_wake_all(Db *db, Error *err);
// Wakes them all if the looks were timed for another default window than this.
MUST_USE Status schedule_follow_window(Db *db, const char *window, Error *err);

// The earliest few, due or not. *out lives in `arena`.
MUST_USE Status schedule_next(Db *db, Arena *arena, Looks *out, Error *err);
MUST_USE Status schedule_get(Db *db, int64_t ref, const char *uuid, Look *out, Error *err);
// Stores the look's time. A wake that came since it was read is not lost.
MUST_USE Status schedule_put(Db *db, const Look *look, Error *err);
