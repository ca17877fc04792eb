// Streams as the database keeps them. Results live in `arena`. Safe from any thread.
#pragma once
#include "base/json.h"
#include "server/db/db.h"

typedef struct StreamRow {
    const char *name;
    int64_t version; // A new one tells whoever runs the stream to start it afresh.
    json_t *definition;
    const char *state; // running, paused or failed.
    const char *error; // Why it failed, or NULL.
    json_t *pins;      // Where lanes start: see run_put_pin().
    json_t *start;     // One that has yet to become pins, or NULL,
    int64_t epoch;     // and the epoch that they will have.
    int64_t created_ms;
} StreamRow;

typedef VEC(StreamRow) StreamRows;

MUST_USE Status stream_log_add(Db *db, const StreamRow *row, Error *err); // Or ERR_EXISTS.
MUST_USE Status stream_log_list(Db *db, Arena *arena, StreamRows *out, Error *err); // By name.

// These fail with ERR_NOT_FOUND.
MUST_USE Status stream_log_get(Db *db, const char *name, Arena *arena, StreamRow *out, Error *err);
MUST_USE Status stream_log_remove(Db *db, const char *name, Error *err);

// ERR_CONFLICT unless the stream still has this version.
MUST_USE Status stream_log_check(Txn *txn, const char *name, int64_t version, Error *err);

// Stores what may change of a row, and gives it a new version if it `restarts`. It is ERR_CONFLICT
// if the stored one has changed since it was read.
MUST_USE Status stream_log_update(Db *db, StreamRow *row, bool had_start, bool restarts,
                                  Error *err);
