// What every commit must pass, stale or not. Only server/commit and server/ingest use this.
#pragma once
#include "server/commit/draft.h"

// An engine that retries on a new head can send deletes that were planned for an older one. So it
// is ERR_CONFLICT if this snapshot of the draft adds position deletes for a data file that neither
// it nor its parent holds, or leaves a file two deletion vectors. No data file is read. What cannot
// be read passes, unless the store is failing; so does NO_SNAPSHOT.
MUST_USE Status validate_deletes(const Draft *draft, int64_t snapshot_id, Error *err);

// Holds each branch that differs from `before`, which is NULL for a new table, to the table's
// constraints (storage/write/constraints.h).
MUST_USE Status validate_constraints(const Draft *draft, const Metadata *before,
                                     bool keys_are_unique, Error *err);

// Before a commit with these updates waits for its turn: builds whatever index validating it will
// need, which would otherwise keep all other commits waiting. A failure is left for later.
void validate_prepare(Indexes *indexes, const Storage *storage, const Metadata *metadata,
                      const json_t *updates);
