// Reading the versions of a table that other catalog refs hold. Results live in `arena`. Safe from
// any thread.
#pragma once
#include "server/catalog/tables.h"

// The version that an entry of any ref points at. It adds nothing to the cache, but takes what that
// has for `near_ref`.
MUST_USE Status catalog_load_version(Catalog *catalog, const Entry *entry, int64_t near_ref,
                                     Arena *arena, Table *out, Error *err);
// The same, but *out has NULL metadata unless it is readable or the store is failing just now.
MUST_USE Status catalog_load_version_if_any(Catalog *catalog, const Entry *entry, Arena *arena,
                                            Table *out, Error *err);

// Up to `most` of the versions of the table that other refs hold, the newest first, through the
// cache. Those that cannot be read are passed over.
MUST_USE Status catalog_load_others(Catalog *catalog, const Table *table, Arena *arena,
                                    const Metadata **out, size_t most, size_t *out_count,
                                    Error *err);
