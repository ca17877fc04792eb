// Making and deleting catalog branches and tags. Safe from any thread; results live in `arena`.
#pragma once
#include "server/catalog/refs.h"

// ERR_CONFLICT unless the ref is at that head. NULL expects nothing.
MUST_USE Status ref_check_head(const Ref *ref, const int64_t *expected_head, Error *err);

// *made has its name, type and creator, and is filled in. An ill-formed name is ERR_INVALID, and
// one that is taken ERR_EXISTS. It takes the same time whatever the catalog holds.
MUST_USE Status ref_create(Catalog *catalog, const char *from, const int64_t *expected_head,
                           Arena *arena, Ref *made, Error *err);

// Queues the files that only this ref held, and purges the tables that only this branch ever had.
// Refs that were made from it stay as they are.
MUST_USE Status ref_delete(Catalog *catalog, const Ref *ref, const int64_t *expected_head,
                           Error *err);
