// What the routes that follow a table or the catalog share: offsets, and long polling.
#pragma once
#include "api/api.h"

#define WAIT_MS_MAX (5 * MINUTE_MS)

// A place on a branch, which may be NULL: a snapshot id, an ISO time, `earliest`, which is
// NO_SNAPSHOT, or `current`. An id is not looked up. `name` is for messages.
MUST_USE Status parse_offset(Request *request, const Table *table, const char *branch,
                             const char *name, const char *text, int64_t *out, Error *err);
const char *offset_text(int64_t id, Arena *arena);

// The snapshot with this id or, if that is NULL, the branch's head at this time. It may be
// archived. One that is not retained is ERR_NOT_FOUND. *out is held by the request's arena.
MUST_USE Status find_retained(Request *request, const Table *table, const char *branch,
                              const char *id, const char *time, const Snapshot **out, Error *err);

// A member that holds such a place, or a snapshot id or a time, as a string or as an integer.
// *out is left as it is when the member is absent.
MUST_USE Status json_maybe_word(const json_t *object, const char *key, Arena *arena,
                                const char **out, Error *err);

typedef struct LongPoll {
    Request *request;
    const char *table_uuid; // NULL for all tables.
    int64_t deadline_ms;
    uint64_t mark;
} LongPoll;

// Reads `wait-ms`. Call it before the first look at the database.
MUST_USE Status long_poll_start(Request *request, const char *table_uuid, LongPoll *out,
                                Error *err);
// Waits until another look is worthwhile. False at once when the time is up, the client has gone
// or the server is stopping.
bool long_poll_wait(LongPoll *poll);
