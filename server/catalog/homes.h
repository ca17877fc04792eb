// The home of a table, view or function: the namespace whose grants hold for it on every catalog
// ref, whatever each calls it. Safe from any thread; results live in `arena`.
#pragma once
#include "server/catalog/entries.h"

typedef struct Home {
    // Where main has it or last had it, or "" if that is unknown. Otherwise its own.
    const char *namespace;
    int64_t time_ms; // When it is known to have been there; NEVER_MS while main has it.
    bool is_mains;   // Main has it or had it.
} Home;

// Uses the entry's ref, namespace, UUID and time of creation. The ref need no longer have it.
MUST_USE Status home_find(Source source, const Entry *entry, Arena *arena, Home *out, Error *err);

// What a ref other than main has, and main lacks or has in another namespace: of one kind in one
// namespace or, with no kind, anywhere. The latter costs the rows that it does not share with main.
MUST_USE Status homes_list_away(Source source, EntryKey within, Arena *arena, Entries *out,
                                Error *err);
