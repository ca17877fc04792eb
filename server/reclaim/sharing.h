// Deleting the files of a table that several catalog refs hold. Safe from any thread.
//
// 1. What any ref's version reaches stays. A version that no ref sees any longer is queued whole.
// 2. Main answers for a table that it has: its policy counts, whichever ref is being cleaned.
// 3. A drop decides the fate of the files if it is main's, or that of the last branch with a table
//    that main never had. From then on nothing is deleted while any ref holds a version.
#pragma once
#include "server/reclaim/reach.h"

// Loads the table from the ref that answers for it.
MUST_USE Status sharing_load_table(Catalog *catalog, int64_t ref, const char *table_uuid,
                                   Arena *arena, Table *out, Error *err);

// Adds the versions that other refs hold. One that cannot be read is an error.
MUST_USE Status sharing_add_versions(const Catalog *catalog, const Table *table, Reach *reach,
                                     Error *err);

// Rule 3, before or after the ref has dropped it.
MUST_USE Status sharing_decides_fate(Source source, int64_t ref, const char *table_uuid, bool *out,
                                     Error *err);

// A CatalogListener's `release`.
MUST_USE Status sharing_release(Txn *txn, const char *table_uuid, const char *metadata_file,
                                bool is_last, Error *err);
