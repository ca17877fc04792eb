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

// Any failure means that the commit is a conflict after all, and that the draft must be rolled
// back. The message then says why, or is empty when rebasing was never in question.
// `is_alone`: the request changes no other table.
MUST_USE Status rebase_commit(Draft *draft, const json_t *requirements, const json_t *updates,
                              bool is_alone, Error *err);
