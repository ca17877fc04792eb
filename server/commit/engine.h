// The steps of an engine's commit, which a transaction takes for each of its tables.
// Only server/commit uses this.
#pragma once
#include "server/commit/coordinator.h"
#include "server/commit/rebase.h"

typedef enum Sent {
    SENT_NO_SNAPSHOT,
    SENT_NEW,    // It adds a snapshot that the table has never had.
    SENT_BEFORE, // Every snapshot that it adds has landed.
} Sent;

MUST_USE Status engine_check_sent(const Draft *draft, const EngineCommit *commit, Sent *out,
                                  Error *err);

// Checks the requirements and applies the updates, rebasing them where that is allowed.
MUST_USE Status engine_apply(Draft *draft, const TableCommit *commit, Error *err);

// The first version of the table that a commit with assert-create makes, held by `arena`.
MUST_USE Status engine_draft_table(const Coordinator *coordinator, const EngineCommit *commit,
                                   Arena *arena, const Metadata **out, Error *err);

MUST_USE Status engine_check_sender(const EngineCommit *commit, Error *err); // ERR_CANCELLED.

// A draft with no changes yet, which borrows the table and lives in `arena`. Its store is confined.
MUST_USE Status coordinator_start_draft(const Coordinator *coordinator, const Table *table,
                                        Arena *arena, Draft *out, Error *err);

// A handle on the catalog that acts for the commit's sender, and carries its rider.
Catalog engine_catalog(const Coordinator *coordinator, const EngineCommit *commit);

// commit_propose() for a request, which is refused if the line is full.
MUST_USE Status coordinator_submit(Coordinator *coordinator, const Table *table, Proposal proposal,
                                   Arena *arena, Table *out, Error *err);
// Likewise waits for the table's turn, and keeps other commits waiting until `arena` is released.
MUST_USE Status coordinator_hold_turn(Coordinator *coordinator, int64_t ref, const char *table_uuid,
                                      Arena *arena, Error *err);
// Gives up the files that were written for a draft, all but the first `keep`.
void coordinator_discard(const Coordinator *coordinator, Draft *draft, size_t keep);
