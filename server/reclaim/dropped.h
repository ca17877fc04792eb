// Dropped tables, remembered so that they can be restored. Results live in `arena`. Safe from any
// thread.
#pragma once
#include "base/clock.h"
#include "server/catalog/entries.h"

#define RESTORE_USUAL_MS (7 * DAY_MS) // Without a purge.

typedef enum Fate { // Stored as these numbers.
    FATE_KEPT,
    FATE_PURGING, // Its files are deleted at `until_ms`.
    FATE_PURGED,
} Fate;

typedef struct Dropped {
    const char *uuid;          // NULL: there is none.
    TableName name;            // Its texts, and the file, are NULL if its metadata was unreadable.
    const char *metadata_file; // Its last.
    const char *location;
    int64_t created_ms;
    bool adopted;
    int64_t dropped_ms, until_ms; // It can be restored until then, or while its purge is held.
    Fate fate;
} Dropped;

typedef VEC(Dropped) DroppedTables;

// Adds or replaces. `folders` are all that it owned (server/catalog/locations.h).
MUST_USE Status dropped_put(Txn *txn, const Dropped *dropped, Strings folders, Error *err);
MUST_USE Status dropped_forget(Txn *txn, const char *uuid, Error *err);
MUST_USE Status dropped_find(Source source, const char *uuid, Arena *arena, Dropped *out,
                             Error *err);

MUST_USE Status dropped_folders(Source source, const char *uuid, Arena *arena, Strings *out,
                                Error *err);

// Those that can be restored, the last to be dropped first.
MUST_USE Status dropped_list(Db *db, int64_t ref, Arena *arena, DroppedTables *out, Error *err);
// Those that cannot, and whose files nothing more will happen to.
MUST_USE Status dropped_list_spent(Db *db, Arena *arena, DroppedTables *out, Error *err);

// Whether all in the location is this table's: it is named for it, and no other that was dropped
// has left files there.
MUST_USE Status dropped_has_folder_alone(Source source, const char *uuid, const char *location,
                                         bool *out, Error *err);

// Brings back a table that was dropped from the namespace of `name`, under that name, or with none
// under its own, and calls off its purge. ERR_NO_TABLE if there is none or its time has passed, and
// ERR_CONFLICT if a file of a branch or a tag is missing; otherwise as catalog_add_table(). With
// newer metadata files in its folder, which another catalog may serve, it is held (holds.h).
MUST_USE Status dropped_restore(Catalog *catalog, const char *uuid, TableName name, Arena *arena,
                                Table *out, Error *err);
