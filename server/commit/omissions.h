// What real clients leave out of a commit, and the server has to make up for.
#pragma once
#include "server/commit/draft.h"

// PyIceberg asserts only the first branch that a transaction writes. So a branch that is not
// asserted, and moves to new snapshots that do not start from its head, is ERR_CONFLICT.
MUST_USE Status omissions_check_branches(const Metadata *before, const Metadata *after,
                                         const json_t *requirements, Error *err);

// The first snapshot after an upgrade to format v3 also gives ids to the old rows, and DuckDB
// leaves those out of its `added-rows`, so that later rows would get the same ids. Returns the
// updates with that count raised to what the manifest list shows, where the list can be read.
// Paimon gives no ids and sends no count, so its snapshot gets a count of 0.
const json_t *omissions_count_row_ids(const Draft *draft, const json_t *updates);
