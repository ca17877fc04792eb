// Pointing a branch or a tag at a retained snapshot, which may be archived: rollbacks and
// savepoints. Side state rolls back with the rows, and the index needs no repair. Safe from any
// thread. They fail as commit_propose() does, and a snapshot that has expired is ERR_GONE.
#pragma once
#include "server/commit/coordinator.h"

typedef struct RefMove {
    const Table *table;
    const char *name;       // Of the branch or the tag.
    const Snapshot *target; // Retained when the table was loaded.
    const Rider *rider;     // Or NULL. Its outcome is what `describe` returns.
    // Called with the ref's snapshot before the move, or NO_SNAPSHOT. The result outlives the move.
    const char *(*describe)(void *context, int64_t previous_id);
    void *context;
} RefMove;

typedef struct RollbackOptions {
    const int64_t *expected_id; // Or NULL. Any other head is ERR_CONFLICT.
    // Also makes the target's schema the current one, with a spec and an order that suit it; only
    // for main. Without it, a target whose rows do not fit the current schema is ERR_INVALID.
    bool restores_schema;
} RollbackOptions;

// A target that has lost a file is ERR_CORRUPT, since the branch could no longer be read. One that
// breaks the table's constraints is ERR_INVALID.
MUST_USE Status rollback_branch(Coordinator *coordinator, const RefMove *move,
                                RollbackOptions options, Error *err);

// A name that a branch has, or a tag of another snapshot, is ERR_EXISTS. -1: it never expires.
MUST_USE Status savepoint_create(Coordinator *coordinator, const RefMove *move, int64_t max_age_ms,
                                 Error *err);
// Takes no target. A name that no tag has is ERR_NOT_FOUND.
MUST_USE Status savepoint_delete(Coordinator *coordinator, const RefMove *move, Error *err);
