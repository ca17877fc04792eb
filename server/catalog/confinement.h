// Keeps the server from lending its reach to those who may write only some tables. All of this
// holds where `Catalog.confines` is set; elsewhere the checks pass and no handle is narrowed.
//
// 1. Files that a table's metadata names are read only through a handle from catalog_confine(). It
//    reaches the table's own folders and its READ_LOCATIONS_PROPERTY, and nothing else.
// 2. A folder is a table's own if the table has claimed it (locations.h) and nothing else has
//    claimed it, a folder in it or one above it. Only registering can make claims overlap.
// 3. Only a manager of the catalog may claim a folder that holds files, set the property, or choose
//    a table's UUID, by which caches, grants and history are kept.
// 4. A table's writers can overwrite its metadata file. So what it may reach is kept in the
//    database, and a file that strays from that is refused.
// 5. That record is one for all catalog refs, and only main changes it for a table that they share.
//    This rule holds with or without `confines`, since cleaning also goes by one location.
//
// Safe from any thread. Folders are canonical, with a slash at the end. Results live in `arena`.
#pragma once
#include "server/catalog/entries.h"
#include "storage/iceberg/settings.h"

#define SERVERS_FOLDER "_frazil/" // No table or view may claim one, or a folder in one.

typedef struct Folders {
    Strings own;      // None lies in another.
    Strings borrowed; // Only to be read.
} Folders;

MUST_USE Status confinement_folders(const Catalog *catalog, const char *uuid, Arena *arena,
                                    Folders *out, Error *err);

// The folders outside its location that this version asks to use or to read.
Strings confinement_asked_beyond(const Metadata *metadata, Arena *arena);

// A handle on the same catalog whose store reaches only what the table with this UUID may.
MUST_USE Status catalog_confine(Catalog *catalog, const char *uuid, Arena *arena, Catalog **out,
                                Error *err);
// Lets such a handle also reach what `after`, which has been admitted, adds to `before`.
void confinement_widen(Catalog *handle, const Metadata *before, const Metadata *after,
                       Arena *arena);

// Before anything is written for `after`, and outside any transaction: ERR_FORBIDDEN if rule 3
// stands against it, and ERR_INVALID for a folder that is taken. `before` is NULL for a new table.
MUST_USE Status confinement_admit(const Catalog *catalog, const TableName *name,
                                  const Metadata *before, const Metadata *after, Error *err);
// The same for a table that a merge brings: it has its folders, and borrows only what is on record.
MUST_USE Status confinement_admit_held(const Catalog *catalog, const Metadata *metadata,
                                       Error *err);
// Rule 5, for a commit but not a merge: ERR_INVALID.
MUST_USE Status confinement_check_branch(const Catalog *catalog, int64_t ref,
                                         const Metadata *before, const Metadata *after, Error *err);
// The same for a table that is registered or created, which may bring any folders.
MUST_USE Status confinement_check_branch_new(const Catalog *catalog, const Table *table,
                                             Error *err);
// As confinement_admit(), for a folder of a view or a function.
MUST_USE Status confinement_admit_used(const Catalog *catalog, const char *holder,
                                       const char *location, Error *err);
// ERR_FORBIDDEN unless a commit may create a table with this UUID: it was staged under this name.
MUST_USE Status confinement_admit_uuid(const Catalog *catalog, const TableName *name,
                                       const char *uuid, Error *err);

// Whether a table that was dropped at that time may have its folders back: ERR_INVALID if one is
// taken, and ERR_FORBIDDEN if one has gained a file, which may be another table's.
MUST_USE Status confinement_admit_again(const Catalog *catalog, const char *uuid, Strings folders,
                                        int64_t dropped_ms, Error *err);

// These check rule 2 again in the transaction that claims. The first two also keep the records.
MUST_USE Status confinement_record(const Catalog *catalog, Txn *txn, const Metadata *before,
                                   const Table *after, Error *err);
MUST_USE Status confinement_stage(const Catalog *catalog, Txn *txn, const Table *staged,
                                  Error *err);
MUST_USE Status confinement_check_used(const Catalog *catalog, Txn *txn, const char *holder,
                                       const char *location, Error *err);

// Makes the record of what the table may read agree with this version.
MUST_USE Status confinement_record_borrowed(Txn *txn, const Metadata *metadata, Error *err);

// Rule 4, for a table's metadata as it was just read from the store: ERR_CORRUPT.
MUST_USE Status confinement_check_stored(const Catalog *catalog, const Metadata *metadata,
                                         Error *err);
