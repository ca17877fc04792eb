// Commits the staged batches of one branch that waited together. Only server/ingest uses this.
#pragma once
#include "server/ingest/ingest.h"

typedef struct Pending {
    int64_t ref;
    const char *branch;
    StagedRows staged;
    // To evolve the schema in the same commit: the updates, and the version that they were made
    // for.
    const json_t *updates;
    const Metadata *unevolved;
    const char *idempotency_key, *fingerprint;
    const Progress *progress; // Or NULL.
    Fence fence;

    // The outcome.
    bool is_settled;
    bool is_outdated; // The table's schema or layout changed, so the rows must be staged again.
    Status status;
    Error *err;
    Arena *arena;
    const char *reply; // In that arena.
} Pending;

typedef struct Landing {
    Coordinator *coordinator;
    Indexes *indexes;
    const char *spill_folder;
} Landing;

// For base/turns.h, with a Landing as the context and Pendings as the items.
bool landing_joins(void *const *items, size_t count, const void *next);
void landing_serve(void *context, void *const *items, size_t count);
