// What one catalog ref has changed since another. It costs the entries that they do not share.
#pragma once
#include "server/catalog/ancestry.h"
#include "server/catalog/refs.h"

// One namespace, table, view or function. At least one of the two is found.
typedef struct Difference {
    Entry before, after;
    bool is_unclear; // Several bases have changed it apart, and `before` is just one of theirs.
} Difference;

typedef VEC(Difference) Differences;

// The same apart from its name: the metadata file, or a namespace's properties.
bool entry_has_same_contents(const Entry *a, const Entry *b);
bool entry_is_same(const Entry *a, const Entry *b);          // In name too; or neither is found.
const Entry *difference_entry(const Difference *difference); // The later one that is found.

// Each thing is compared with the base that has its latest version. In order of name, each
// namespace before what is in it. *out lives in `arena`.
MUST_USE Status diff_refs(Source source, Points bases, int64_t after, Arena *arena,
                          Differences *out, Error *err);

// What the ref named `name` has changed since it and `against` last had all in common, which is
// what a merge into that one would bring. *out_head is its head from before it was read.
MUST_USE Status diff_since_base(Db *db, const char *name, const char *against, Arena *arena,
                                Differences *out, int64_t *out_head, Error *err);
