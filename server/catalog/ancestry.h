// What each catalog ref has taken from the others, and so the bases of a merge.
//
// 1. Freezing a branch makes a point: a hidden ref that sees what the branch sees at that moment.
// 2. The ancestors of a ref, or of a point, say for each other branch the newest point that it has.
// 3. The bases of two refs are the points that both have, but for those that another such point
//    has. There are several only where the two have each merged the same refs.
// 4. A point lasts while it is an ancestor of a ref. That of a deleted branch goes sooner, once it
//    can be no base: all refs that have it have it by way of one other branch.
#pragma once
#include "server/catalog/entries.h"

typedef VEC(int64_t) Points;

// These four are for refs.c. A ref is never its own ancestor.
MUST_USE Status ancestry_inherit(Txn *txn, int64_t ref, int64_t from, Error *err);
MUST_USE Status ancestry_add(Txn *txn, int64_t ref, int64_t branch, int64_t point, Error *err);
MUST_USE Status ancestry_forget(Txn *txn, int64_t ref, Error *err); // Its own, not others' of it.
MUST_USE Status ancestry_list_spent(Txn *txn, Arena *arena, Points *out, Error *err);

// The newest first, in `arena`. ERR_NOT_FOUND means that one of the two has been deleted.
MUST_USE Status ancestry_find_bases(Source source, int64_t ref, int64_t other, Arena *arena,
                                    Points *out, Error *err);
bool points_equal(Points a, Points b);

// Notes that the row or the drop which `ref` has just written is no change of its own, but that of
// `from`.
MUST_USE Status ancestry_note_copy(Txn *txn, int64_t ref, int64_t from, const char *identity,
                                   Error *err);

// Whether what `point` has of the entry with this identity is later than what `other` has. That
// is false for both if each has a change that the other never saw.
MUST_USE Status ancestry_is_later(Source source, int64_t point, int64_t other, const char *identity,
                                  bool *out, Error *err);
