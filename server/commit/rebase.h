// Rebase: a commit that went stale only over our own row-preserving services, or only in its
// sequence number or row ids, lands as if it had been made on the new head.
//
// 1. It only adds a chain of snapshots to one branch, starting from the head that it asserts, and
//    its other requirements hold. A parentless replace keeps its other updates.
// 2. Every snapshot since that head is row-preserving by our own records, not by its label.
// 3. What each snapshot changes comes from comparing live files, never from entry statuses.
// 4. Manifests and lists are written anew under new names. Only data and delete files are shared
//    with the client, which may delete its own manifests as soon as we reply.
#pragma once
#include "server/commit/draft.h"

// Any failure means that the commit is a conflict after all, and that the draft must be rolled
// back. The message then says why, or is empty when rebasing was never in question.
MUST_USE Status rebase_commit(Draft *draft, const json_t *requirements, const json_t *updates,
                              Error *err);
