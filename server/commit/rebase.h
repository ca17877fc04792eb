// Rebase: a commit that went stale over our own row-preserving services, or only in its sequence
// number or row ids, lands as if it had been made on the new head. Where the table allows it, so
// does an append that went stale over other writers.
//
// 1. It only adds a chain of snapshots to one branch, starting from the head that it asserts, and
//    its other requirements hold. A parentless replace keeps its other updates.
// 2. Every snapshot since that head is row-preserving by our own records, not by its label. If one
//    is not, appends.h has the conditions.
// 3. What each snapshot changes comes from comparing live files, never from entry statuses. Rows
//    that it removes are followed to where they now are (storage/write/redirect.h).
// 4. Manifests and lists are written anew under new names. Only data and delete files are shared
//    with the client, which may delete its own manifests as soon as we reply.
#pragma once
#include "server/commit/draft.h"

// What an engine's snapshots change does not depend on the head, so it can be read while other
// commits have the table's turn.
typedef struct ReadAhead ReadAhead;

// For a commit that is already stale and could pass other writers; otherwise NULL, as it is after
// any failure. It lives in `arena`, and borrows the table.
const ReadAhead *rebase_read_ahead(Store *store, const Metadata *metadata, const json_t *updates,
                                   Arena *arena);

typedef struct TableCommit {
    const json_t *requirements, *updates;
    const ReadAhead *read_ahead; // Or NULL.
    bool is_alone;               // The request changes no other table.
    bool by_manager;
} TableCommit;

// Any failure means that the commit is a conflict after all, and that the draft must be rolled
// back. The message then says why, or is empty when rebasing was never in question.
MUST_USE Status rebase_commit(Draft *draft, const TableCommit *commit, Error *err);
