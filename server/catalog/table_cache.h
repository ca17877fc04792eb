// The newest metadata of each table, kept in the shared cache under its ref and UUID. The database
// says which version is current, so a stale entry costs a load and never changes an answer.
// Only server/catalog uses this.
#pragma once
#include "server/catalog/entries.h"

void table_cache_put(Catalog *catalog, int64_t ref, const Metadata *metadata);
void table_cache_remove(Catalog *catalog, int64_t ref, const char *uuid);

// Whichever version is there, held by `arena`, or NULL.
const Metadata *table_cache_get(Catalog *catalog, const Entry *entry, Arena *arena);
bool entry_points_at(const Entry *entry, const Metadata *metadata); // Accepts NULL.

// From the store, past the cache.
MUST_USE Status table_read_version(Catalog *catalog, const Entry *entry, Arena *arena,
                                   const Metadata **out, Error *err);

MUST_USE Status table_missing(const TableName *name, Error *err); // ERR_NO_TABLE, in words.
