// Named readers of a table's changes, whose offsets the server keeps. They go with their table.
// Results live in `arena`. Safe from any thread.
#pragma once
#include "server/catalog/catalog.h"

#define CONSUMERS_MAX 1000 // For each table.

// Expiry keeps the branch's history back to this snapshot, and the snapshot itself, but none that
// is older than `max_age_ms`. A snapshot's age counts from the commit that followed it, so that a
// reader who had caught up with an idle table loses nothing. They may be archived.
typedef struct ConsumerHold {
    const char *branch;
    int64_t snapshot_id; // NO_SNAPSHOT: it has read nothing yet, and needs all of the history.
    int64_t max_age_ms;
} ConsumerHold;

typedef VEC(ConsumerHold) ConsumerHolds;

MUST_USE Status consumers_holds(Db *db, int64_t ref, const char *table_uuid, Arena *arena,
                                ConsumerHolds *out, Error *err);

typedef struct Consumer {
    const char *name;
    ConsumerHold hold;
    int64_t created_ms, acknowledged_ms; // 0: not yet.
} Consumer;

typedef VEC(Consumer) Consumers;

// Sets its `created_ms`. A name that is taken is ERR_EXISTS, and one that is unfit ERR_INVALID.
MUST_USE Status consumer_create(Db *db, const Table *table, Consumer *consumer, Error *err);
MUST_USE Status consumers_list(Db *db, const Table *table, Arena *arena, Consumers *out,
                               Error *err); // By name.

// These fail with ERR_NOT_FOUND.
MUST_USE Status consumer_get(Db *db, const Table *table, const char *name, Arena *arena,
                             Consumer *out, Error *err);
MUST_USE Status consumer_delete(Db *db, const Table *table, const char *name, Error *err);
// Stores the consumer's offset, which may also have moved back, and sets its `acknowledged_ms`.
// With `expected_id`, it is ERR_CONFLICT unless the stored offset is that or already the new one.
MUST_USE Status consumer_advance(Db *db, const Table *table, Consumer *consumer,
                                 const int64_t *expected_id, Error *err);

MUST_USE Status consumers_forget(Txn *txn, int64_t ref, const char *table_uuid, Error *err);
