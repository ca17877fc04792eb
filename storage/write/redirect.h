// Fits a snapshot that removes rows onto a head that holds the same rows as its parent did, in
// other files. Safe from any thread.
//
// 1. A removed data file that is still live goes, with the deletes that are for it alone.
// 2. Rows of a file that has been rewritten are followed through the row maps. A new file that
//    loses all its rows goes. Otherwise they become deletes, if the table can take those.
// 3. The writer's own delete file is kept only if nothing has happened to its data files. Otherwise
//    its rows are written anew, on format v3 in one vector with those that the head has.
// 4. Equality deletes are kept: with their new sequence number they reach the rewritten files too.
// 5. A delete file may be removed only if that brings no row back.
#pragma once
#include "storage/iceberg/change.h"
#include "storage/write/row_map.h"

// The rewrites between the writer's parent and the head. Set the first three members.
typedef struct Moves {
    Strings locations;   // Of their row maps, oldest first.
    const FileSet *head; // Before any of the writer's snapshots.
    Arena *arena;

    VEC(RowMap) maps; // Read when first needed.
    Map mover;        // A path to the group that took it out of the table.
} Moves;

typedef struct Redirection {
    const TableView *before, *after; // The writer's parent and snapshot.
    const TableView *head;
    const Output *output;
    Moves *moves;
} Redirection;

// Turns a change from `before` to `after` into one to `head`, in `arena`. It may write delete
// files. A change that cannot be made to fit is ERR_CONFLICT, and names the file.
MUST_USE Status redirect_change(const Redirection *redirection, Arena *arena, Change *change,
                                Error *err);

// ERR_CONFLICT if one of the rewrites took in one of these files, whose rows would then be there
// twice.
MUST_USE Status redirect_check_new(Moves *moves, Store *store, FileList added, Error *err);
