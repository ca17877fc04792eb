// What a table's owner demands of every write: frazil.key.enforce and frazil.check.NAME. They judge
// what a write brings, so rows from before a demand may stay, and may be copied by a rewrite.
// Safe from any thread. A broken constraint is ERR_INVALID, and names the key or the row.
#pragma once
#include "storage/iceberg/settings.h"
#include "storage/index/index.h"

bool constraints_exist(const Metadata *metadata);
bool constraints_enforce_key(const Metadata *metadata);

// Refuses a check that does not fit the schema, unless it did not fit in `before` (or NULL) either.
MUST_USE Status constraints_check_definitions(const Metadata *before, const Metadata *after,
                                              Error *err);

#define BROKEN_CHECK_WORDS "The row " // What the error for a row that breaks a check starts with.

// The views are of one metadata, and `before` may be empty. Each reads the new files' columns.
MUST_USE Status constraints_check_rows(const TableView *before, const TableView *after, Error *err);
// Refuses a key that has several rows in `after`, and more than it had.
MUST_USE Status constraints_check_keys(Indexes *indexes, const TableView *before,
                                       const TableView *after, Error *err);
