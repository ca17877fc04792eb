// Namespaces in the catalog, named by their levels joined with NAMESPACE_SEPARATOR. Results live in
// `arena`, and a namespace that is missing is ERR_NO_NAMESPACE. Safe from any thread.
#pragma once
#include "server/catalog/catalog.h"

// Also creates the missing levels above it. A name that is taken is ERR_EXISTS.
MUST_USE Status catalog_create_namespace(Catalog *catalog, int64_t ref, const char *namespace,
                                         const Properties *properties, Error *err);

MUST_USE Status catalog_has_namespace(Catalog *catalog, int64_t ref, const char *namespace,
                                      bool *out, Error *err);
MUST_USE Status catalog_load_namespace(Catalog *catalog, int64_t ref, const char *namespace,
                                       Arena *arena, Properties *out, Error *err);

typedef struct PropertyChange {
    Properties updates;
    Strings removals;
    Strings removed, missing; // Filled in: the removals that were there, and those that were not.
} PropertyChange;

// A key that is both updated and removed is ERR_UNPROCESSABLE. A rider's outcome is the JSON object
// {"removed", "missing"}.
MUST_USE Status catalog_update_namespace(Catalog *catalog, int64_t ref, const char *namespace,
                                         PropertyChange *change, Arena *arena, Error *err);

// ERR_NOT_EMPTY while it holds a table, a view, a function or another namespace.
MUST_USE Status catalog_drop_namespace(Catalog *catalog, int64_t ref, const char *namespace,
                                       Error *err);
