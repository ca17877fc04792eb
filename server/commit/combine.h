// Merges another catalog ref's version of a table into this one's draft.
//
// 1. If only one side changed rows or the layout, the table gets that side's rows.
// 2. If both changed rows, theirs must only have appended, and no key that we have or that the base
//    had. Properties, and the table's own branches and tags, merge by name.
// 3. No snapshot of ours changes or goes. Theirs keep their ids. Where we have given out sequence
//    numbers or row ids too, they are made again on our head, as a stale commit is (replay.h).
// 4. Where that fails and we only rewrote, theirs are taken as they are, and our rewrites leave the
//    branch as after a rollback. A file that a rewrite removed never comes back in a later
//    snapshot: an engine's cleaner would delete it.
#pragma once
#include "server/commit/coordinator.h"

// A table as a catalog ref had it. `events_ref` is the one whose timeline goes with that.
typedef struct Version {
    Table table;
    int64_t events_ref;
} Version;

// What cannot be merged is ERR_CONFLICT, with the reason. The draft must then be given up. Both
// hold the result to what an engine's commit must pass.
MUST_USE Status combine_table(Draft *draft, const Version *base, const Version *theirs,
                              bool by_manager, Error *err);
MUST_USE Status combine_take(Draft *draft, const Version *theirs, bool by_manager,
                             Error *err); // As it is.

// Whether only services have touched the version since the base, and have changed no row.
MUST_USE Status combine_is_unchanged(Db *db, const Version *base, const Version *version, bool *out,
                                     Error *err);

// Adds to `events` one for each snapshot that `after` has as they do, and `before` has not. The
// last may be NULL.
MUST_USE Status combine_copy_events(Db *db, const Version *theirs, const Metadata *before,
                                    const Metadata *after, Arena *arena, Events *events,
                                    Error *err);
