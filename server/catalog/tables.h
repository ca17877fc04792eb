// Tables in the catalog. Results live in `arena`. Safe from any thread.
#pragma once
#include "server/catalog/catalog.h"

// Reads the pointer from the database, and the metadata from the cache if it has that version.
// Both fail with ERR_NO_TABLE, also when the namespace is missing.
MUST_USE Status catalog_load_table(Catalog *catalog, const TableName *name, Arena *arena,
                                   Table *out, Error *err);
MUST_USE Status catalog_load_table_by_uuid(Catalog *catalog, int64_t ref, const char *uuid,
                                           Arena *arena, Table *out, Error *err);

// Seals and stores a new table's first version, and gives it its name. A name that is taken is
// ERR_EXISTS; a location that is not allowed, or overlaps another table's, is refused.
MUST_USE Status catalog_add_table(Catalog *catalog, const TableName *name, const Metadata *draft,
                                  Arena *arena, Table *out, Error *err);

// OK when the table with this UUID may move to `location`. catalog_swap() checks it again.
MUST_USE Status catalog_check_location(Catalog *catalog, const char *uuid, const char *location,
                                       Error *err);

// Moves the table's pointer from `before` to the stored version `after` and commits `txn`, so that
// whatever the caller wrote in it lands together with the pointer. ERR_CONFLICT means that the
// pointer had moved or the table is gone; otherwise as txn_commit(). Only server/commit calls it.
MUST_USE Status catalog_swap(Catalog *catalog, Txn *txn, const Table *before, const Metadata *after,
                             Error *err);
