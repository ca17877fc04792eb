// Views and functions in the catalog: names that point at a metadata file and have no data.
// Results live in `arena`. Safe from any thread.
//
// 1. A file is durable before a name points at it, and a pointer moves by compare-and-swap.
// 2. Their folders lie in no table's location, and no table's location may come to cover them.
// 3. None of their files is ever deleted.
#pragma once
#include "server/catalog/catalog.h"
#include "storage/iceberg/view_metadata.h"

// Views share their names with tables; functions have names of their own.
typedef enum DefinitionKind {
    DEFINITION_VIEW,
    DEFINITION_FUNCTION,
} DefinitionKind;

typedef struct Definition {
    const char *file;
    Bytes text; // Its JSON.
} Definition;

// One that is missing is ERR_NO_VIEW or ERR_NO_FUNCTION, also when its namespace is.
MUST_USE Status catalog_load_definition(Catalog *catalog, DefinitionKind kind,
                                        const TableName *name, Arena *arena, Definition *out,
                                        Error *err);
MUST_USE Status catalog_drop_definition(Catalog *catalog, DefinitionKind kind,
                                        const TableName *name, Error *err);
MUST_USE Status catalog_has_definition(Catalog *catalog, DefinitionKind kind, const TableName *name,
                                       bool *out, Error *err);

// A stored file, whether or not a name points at it. A damaged one is ERR_CORRUPT.
MUST_USE Status catalog_read_definition(Catalog *catalog, DefinitionKind kind, const char *file,
                                        Arena *arena, Definition *out, Error *err);

// Both give it a UUID and a location where it has none. A name that is taken is ERR_EXISTS.
MUST_USE Status catalog_create_view(Catalog *catalog, const TableName *name, NewView view,
                                    Arena *arena, Definition *out, Error *err);
MUST_USE Status catalog_create_function(Catalog *catalog, const TableName *name,
                                        const json_t *metadata, Arena *arena, Definition *out,
                                        Error *err);

// Adopts a stored metadata file; one that is missing or damaged is ERR_INVALID.
MUST_USE Status catalog_register_view(Catalog *catalog, const TableName *name, const char *file,
                                      Arena *arena, Definition *out, Error *err);

// After ERR_OUTCOME_UNKNOWN the commit may have landed; after any other failure it has not.
MUST_USE Status catalog_update_view(Catalog *catalog, const TableName *name,
                                    const json_t *requirements, const json_t *updates, Arena *arena,
                                    Definition *out, Error *err);

MUST_USE Status catalog_rename_view(Catalog *catalog, const TableName *from, const TableName *to,
                                    Error *err);
