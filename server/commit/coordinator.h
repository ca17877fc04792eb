// The commit coordinator: the one place that decides whether a change applies, and moves a pointer.
// Threads may share a Coordinator.
//
// 1. OK means that the commit's manifests, the metadata file and the pointer are durable.
// 2. Any failure but ERR_OUTCOME_UNKNOWN means that the commit did not and will not land.
// 3. Commits to one table apply in arrival order, and tables do not wait for each other. Commits
//    that wait together share one metadata file and one database transaction. A request that
//    finds the line full is ERR_UNAVAILABLE; the server's own proposals always get in.
// 4. The pointer moves by compare-and-swap, with the events and receipts in the same transaction.
//    The queues only save work: all of this holds with a second server on the same database.
// 5. A resend of a commit that landed, known by its snapshots or its receipt, succeeds and changes
//    nothing.
// 6. An engine's commit opens no data file, unless the table asked for checks of keys or rows.
// 7. A transaction is one commit to several tables: it changes all of them or none.
#pragma once
#include "server/catalog/tables.h"
#include "server/commit/passengers.h"

typedef struct Coordinator Coordinator;

// Borrows both. Up to `queue_max` requests may be in line for one table.
Coordinator *coordinator_open(Catalog *catalog, Indexes *indexes, size_t queue_max);
void coordinator_close(Coordinator *coordinator); // Accepts NULL. No commit may be under way.

// Who is told of files that were written for a commit that may not have landed.
typedef struct WasteListener {
    void (*discard)(void *context, const char *table_uuid, Strings files);
    void *context;
} WasteListener;

// Only before the coordinator is shared between threads.
void coordinator_subscribe(Coordinator *coordinator, WasteListener listener);

// Waits for the table's turn. *out, held by `arena`, is the table with the commit; it may be NULL.
MUST_USE Status commit_propose(Coordinator *coordinator, int64_t ref, const char *table_uuid,
                               Proposal proposal, Arena *arena, Table *out, Error *err);

Catalog *coordinator_catalog(const Coordinator *coordinator);
Indexes *coordinator_indexes(const Coordinator *coordinator);
size_t coordinator_queue_max(const Coordinator *coordinator);
MUST_USE Status coordinator_refuse_busy(Error *err); // ERR_UNAVAILABLE, in words.
Passengers *coordinator_passengers(const Coordinator *coordinator);

// For commits to several tables, whose pointers move together.

// A draft with no changes yet, which borrows the table and lives in `arena`. Its store is confined.
MUST_USE Status coordinator_start_draft(const Coordinator *coordinator, const Table *table,
                                        Arena *arena, Draft *out, Error *err);

// Waits for the table's turn, unless its line is full, and keeps other commits waiting until
// `arena` is released.
MUST_USE Status coordinator_hold_turn(Coordinator *coordinator, int64_t ref, const char *table_uuid,
                                      Arena *arena, Error *err);

// Gives up the files that were written for a draft, all but the first `keep`.
void coordinator_discard(const Coordinator *coordinator, Draft *draft, size_t keep);

// A commit as an engine sends it. Borrowed for the call.
typedef struct EngineCommit {
    TableName name;
    const json_t *requirements, *updates; // Arrays. With assert-create it makes the table.
    const Rider *rider;                   // Or NULL.
    bool by_manager;                      // As Catalog.for_manager.
    bool may_delete_files;                // Of the snapshots that it removes.
    // Asked, last of all just before the pointer moves, from any thread; may be NULL. Some clients
    // delete their files when they give up waiting, so a commit whose sender has gone must not
    // land.
    bool (*sender_has_gone)(void *context);
    void *context;
} EngineCommit;

// On OK the commit is durable, and *out is the table with it. After ERR_OUTCOME_UNKNOWN it may
// have landed; after any other failure it has not and will not.
MUST_USE Status commit_from_engine(Coordinator *coordinator, const EngineCommit *commit,
                                   Arena *arena, Table *out, Error *err);

#define TRANSACTION_TABLES_MAX 1000

// The same for commits to different tables of one catalog ref, all from one sender and with one
// rider. A table that comes twice is ERR_INVALID.
MUST_USE Status commit_transaction(Coordinator *coordinator, const EngineCommit *commits,
                                   size_t count, Error *err);
