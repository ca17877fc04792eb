// Tables that have been staged and not yet committed. They are recorded only where the catalog
// confines tables (confinement.h), and a record ends when its folders are claimed or it expires.
// Folders are canonical, with a slash at the end. Results live in `arena`.
#pragma once
#include "base/clock.h"
#include "server/catalog/entries.h"

#define STAGING_LIFETIME_MS (7 * DAY_MS)

MUST_USE Status staging_record(Txn *txn, const TableName *name, const char *uuid, Strings folders,
                               Error *err);

// The folders of what is staged under a name, the newest first; with a `uuid`, only that table's.
MUST_USE Status staging_folders(Source source, const TableName *name, const char *uuid,
                                Arena *arena, Strings *out, Error *err);

// Whether the folder is, holds or lies in one that is staged under another name. `name` may be
// NULL.
MUST_USE Status staging_overlaps(Source source, const TableName *name, const char *folder,
                                 bool *out, Error *err);

// Forgets the staged table with this UUID, and those whose folders overlap this one.
MUST_USE Status staging_end(Txn *txn, const char *uuid, const char *folder, Error *err);
