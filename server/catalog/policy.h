// The properties by which services treat a table: its own, over the policies of the namespaces
// above it, the nearest first. Safe from any thread.
//
// A registered table never inherits frazil.services.enabled=true. That allows the deletion of files
// which another catalog may still serve, so only the table itself can say it.
#pragma once
#include "server/catalog/catalog.h"
#include "storage/iceberg/settings.h"

typedef struct Policy {
    Properties properties;
    Properties origins; // For each inherited key, the namespace that set it.
    Settings settings;
} Policy;

bool policy_is_inheritable(const char *key);

// *out lives in `arena`, and borrows from the metadata. ERR_INVALID as settings_read(), with *out
// filled.
MUST_USE Status policy_load(Db *db, const Table *table, Arena *arena, Policy *out, Error *err);
MUST_USE Status policy_load_within(Txn *txn, const Table *table, Arena *arena, Policy *out,
                                   Error *err);

// Refuses, with ERR_INVALID, an ill-formed policy, and a frazil.* property that is no policy.
MUST_USE Status policy_check_namespace(const Properties *properties, Error *err);

// Tell the listeners that one table's policy may have changed, or that of all below a namespace.
MUST_USE Status policy_announce(const Catalog *catalog, Txn *txn, int64_t ref, const char *uuid,
                                Error *err);
MUST_USE Status policy_announce_below(const Catalog *catalog, Txn *txn, int64_t ref,
                                      const char *namespace, Error *err);
