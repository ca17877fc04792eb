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

// Lets the draft reach the folders that it has added since `before`, if the sender may have them.
MUST_USE Status engine_admit(Draft *draft, const Metadata *before, bool by_manager, Error *err);

// The first version of the table that a commit with assert-create makes, held by `arena`.
MUST_USE Status engine_draft_table(const Coordinator *coordinator, const EngineCommit *commit,
                                   Arena *arena, const Metadata **out, Error *err);

// In the pointer's transaction: ERR_INVALID if the sender would go on to delete files that another
// catalog ref may need. It has then loaded the table before that ref was made, or ignores
// gc.enabled.
MUST_USE Status engine_check_expiry(const EngineCommit *commit, const Draft *draft, Txn *txn,
                                    Error *err);

MUST_USE Status engine_check_sender(const EngineCommit *commit, Error *err); // ERR_CANCELLED.

// A handle on the catalog that acts for the commit's sender, and carries its rider.
Catalog engine_catalog(const Coordinator *coordinator, const EngineCommit *commit);

// commit_propose() for a request, which is refused if the line is full.
MUST_USE Status coordinator_submit(Coordinator *coordinator, const Table *table, Proposal proposal,
                                   Arena *arena, Table *out, Error *err);
