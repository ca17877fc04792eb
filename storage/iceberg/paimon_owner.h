// Tables that Paimon keeps in the catalog, as copies of its own. Their manifests and data lie in
// its warehouse, and it deletes them in its own time. It drops and makes again a table whose head
// is not its last snapshot, and fails on one whose schema is not its last. So nothing else may
// change such a table. Safe from any thread.
#pragma once
#include "storage/iceberg/metadata.h"

#define PAIMON_OWNS "Paimon commits to the table, and keeps its files itself"

// Paimon does not sign its snapshots, but no other writer numbers them and names their lists as it
// does. Accepts NULL.
bool paimon_wrote(const Snapshot *snapshot);
bool paimon_owns(const Metadata *metadata); // By the head of main.

// ERR_INVALID if anything but Paimon has changed the history, schema or partitioning of its table.
MUST_USE Status paimon_check_change(const Metadata *before, const Metadata *after, Error *err);
