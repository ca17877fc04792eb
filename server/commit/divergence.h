// What has happened to the main branch of a table on two catalog refs since their base. Snapshots
// that have expired are known by their events. Only server/commit uses this.
#pragma once
#include "server/timeline/timeline.h"

// Each includes those before it.
typedef enum Drift {
    DRIFT_REWRITES, // Nothing, or our own rewrites that preserve rows.
    DRIFT_APPENDS,
    DRIFT_ANY,
} Drift;

// One snapshot of a side.
typedef struct Stride {
    Event event;              // From our records or, without one, from the snapshot.
    const Snapshot *snapshot; // NULL once it has expired.
    bool is_new;              // Or else an earlier merge made it again from one that the base has.
} Stride;

typedef struct Side {
    const Table *table;
    int64_t events_ref; // The catalog ref that has the events of this version.

    // Filled in.
    VEC(Stride) strides;  // From the head back.
    const Snapshot *fork; // The last that it has in common with the base; NULL if that had none.
    size_t fork_depth;    // How many of the base's snapshots came after that.
    bool is_cut;          // By a rollback, a replace or lost records: its strides do not tell all.
    bool has_gap;         // They end at a snapshot of which nothing is known.
    bool has_remade;      // Some stride is not new.
    Drift drift;
} Side;

typedef struct Divergence {
    Side base, ours, theirs; // The base's strides are its line, as far back as needed.
} Divergence;

// The sides have their first two members set. Results live in `arena`.
MUST_USE Status divergence_find(Db *db, Divergence *divergence, Arena *arena, Error *err);
