// The commit coordinator: the one place that decides whether a change applies, and moves a pointer.
// Threads may share a Coordinator.
#pragma once
#include "server/catalog/tables.h"

typedef struct Coordinator Coordinator;

Coordinator *coordinator_open(Catalog *catalog);  // Borrows the catalog.
void coordinator_close(Coordinator *coordinator); // Accepts NULL. No commit may be under way.

// A commit as an engine sends it. Borrowed for the call.
typedef struct EngineCommit {
    TableName name;
    const json_t *requirements, *updates; // Arrays. With assert-create it makes the table.
    const char *idempotency_key;          // Or NULL.
    // Asked just before the commit is applied, from any thread; may be NULL. Some clients delete
    // their files when they give up waiting, so a commit whose sender has gone must not land.
    bool (*sender_has_gone)(void *context);
    void *context;
} EngineCommit;

// On OK the commit is durable, and *out is the table with it. After ERR_OUTCOME_UNKNOWN it may
// have landed; after any other failure it has not and will not.
MUST_USE Status commit_from_engine(Coordinator *coordinator, const EngineCommit *commit,
                                   Arena *arena, Table *out, Error *err);
