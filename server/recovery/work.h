// One recovery, as its steps share it. Only server/recovery uses this, on one thread.
#pragma once
#include "server/recovery/findings.h"
#include "server/recovery/reconcile.h"

// A table, a view or a function: as the database has it, and as its marker does.
typedef struct Step {
    Entry have, want; // Each may be not `found`.
    const char *home; // A table's, by its marker.
    Strings homes;    // With its earlier ones.
    Strings unproven; // By its marker.
    const char *name; // That it has until it is placed.
} Step;

typedef struct Work {
    Catalog *catalog;
    Findings findings;
    int64_t sequence; // The database's.
    Word word;        // On the catalog; with no sequence unless it is newer.
    VEC(Step) steps;
    Outcomes *outcomes;
    Arena *arena;
} Work;

// Outcomes that need the operator. The detail is copied.
void work_warn(Work *work, const char *verdict, const char *subject, const char *detail);
void work_warn_of(Work *work, const char *verdict, EntryKey key, const char *detail);

// On main. *out lives in the work's arena.
MUST_USE Status work_find_entry(Work *work, const char *uuid, Entry *out, Error *err);
