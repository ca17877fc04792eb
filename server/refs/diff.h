// What one catalog ref has changed since another. It costs the entries that they do not share.
#pragma once
#include "server/catalog/refs.h"

// One namespace, table, view or function. At least one of the two is found.
typedef struct Difference {
    Entry before, after;
} Difference;

typedef VEC(Difference) Differences;

// The same apart from its name: the metadata file, or a namespace's properties.
bool entry_has_same_contents(const Entry *a, const Entry *b);
const Entry *difference_entry(const Difference *difference); // The later one that is found.

// In order of name, each namespace before what is in it. *out lives in `arena`.
MUST_USE Status diff_refs(Source source, int64_t before, int64_t after, Arena *arena,
                          Differences *out, Error *err);

// What the ref named `name` has changed since it and `against` last had all in common, which is
// what a merge into that one would bring. *out_head is its head from before it was read.
MUST_USE Status diff_since_base(Db *db, const char *name, const char *against, Arena *arena,
                                Differences *out, int64_t *out_head, Error *err);
