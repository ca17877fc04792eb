// Makes a table over the files of another format's, or brings one up to date with them.
#pragma once
#include "server/commit/coordinator.h"
#include "storage/formats/import.h"

typedef struct Imported {
    Table table;
    bool is_new;
    int64_t snapshots; // That were added.
} Imported;

// All or nothing, through a manager's `catalog`. `properties` are only for a new table. A name that
// is taken by anything but an import of this source is ERR_EXISTS, and a fault in the source is
// ERR_INVALID; otherwise it fails as import_read() and commit_propose() do. *out lives in `arena`.
MUST_USE Status commit_import(Coordinator *coordinator, Catalog *catalog, const TableName *name,
                              ImportRequest request, Properties properties, Arena *arena,
                              Imported *out, Error *err);

typedef struct Following {
    bool is_dry_run;                                       // Only count the snapshots.
    Status (*record)(void *context, Txn *txn, Error *err); // As in a Proposal.
    void *context;
} Following;

// The same for `imported->table`, from the source that its properties name, if it may read that.
MUST_USE Status commit_import_again(Coordinator *coordinator, Catalog *catalog, Following following,
                                    Arena *arena, Imported *imported, Error *err);
