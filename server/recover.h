// Makes the catalog database of a server that is down, from a backup or from nothing, and the
// markers in its store.
#pragma once
#include "server/recovery/reconcile.h"
#include "server/server.h"

typedef struct Recovery {
    const char *backup; // Or NULL.
    int64_t catalog_id; // Without a backup; 0 for the only one.
    bool dry_run;
} Recovery;

// The database appears whole or not at all, and one that exists is ERR_EXISTS. Of the options it
// uses those on files and the store. *out lives in `arena`.
MUST_USE Status server_recover(const ServerOptions *options, Recovery recovery, Arena *arena,
                               Outcomes *out, Error *err);
