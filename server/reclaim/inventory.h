// Whether the files that a table refers to are in the store. It uses no cache, and changes nothing.
// Results live in `arena`. Safe from any thread.
#pragma once
#include "server/catalog/catalog.h"

#include <stdatomic.h>

typedef struct Inventory {
    bool heads_only;           // Only the snapshots that branches and tags point at.
    const atomic_bool *cancel; // Or NULL.

    // Filled in.
    int64_t files;
    Strings missing;
    Strings unreachable; // Outside the allowed locations, or refused by the store.
} Inventory;

// A manifest or a list that cannot be read fails the call, naming the file. Earlier metadata files
// do not count: no reader needs them, and engines delete them.
MUST_USE Status inventory_take(Store *store, const Metadata *metadata, Arena *arena,
                               Inventory *inventory, Error *err);

// The same for the files that only the table's archived snapshots keep in its location.
MUST_USE Status inventory_take_of_archive(Catalog *catalog, const Table *table, Arena *arena,
                                          Inventory *inventory, Error *err);
