// A table at one snapshot, ready to be read. It is immutable, and threads may share it.
#pragma once
#include "storage/column/name_mapping.h"
#include "storage/iceberg/fileset.h"

#define FILE_CACHE_IDLE_MS INT64_C(120000) // For footers and deleted positions.
#define NAME_MAPPING_PROPERTY "schema.name-mapping.default"

typedef struct TableView {
    Storage storage;
    const Metadata *metadata;
    const Snapshot *snapshot; // NULL for a table with no rows yet.
    const Schema *schema;     // The current one, unless the caller travels in time.
    const FileSet *files;
    const NameMapping *mapping;    // Or NULL.
    bool ignores_equality_deletes; // For finding the rows that they delete.
    const Field *indexed; // Which index answers for it: this column's, or if NULL the key's.
} TableView;

// All that *out points to is held by `arena`.
MUST_USE Status view_open(const Storage *storage, const Metadata *metadata,
                          const Snapshot *snapshot, Arena *arena, TableView *out, Error *err);
// Another snapshot of the same table, or NULL for none, sharing what it can with `near` and leaving
// the cache as it is. *out also borrows the metadata and the name mapping of `near`.
MUST_USE Status view_open_near(const TableView *near, const Snapshot *snapshot, Arena *arena,
                               TableView *out, Error *err);
