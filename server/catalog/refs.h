// Catalog refs. What one sees is in versions.h, and what it has taken from others in ancestry.h. A
// deleted branch lasts, hidden, while it is a layer of another ref. Results live in `arena`.
#pragma once
#include "server/catalog/entries.h"

typedef enum RefType {
    REF_BRANCH,
    REF_TAG,
    REF_PENDING, // A hidden tag of the source, while a merge is under way.
} RefType;

const char *ref_type_name(RefType type);

typedef struct Ref {
    int64_t id;
    const char *name;
    RefType type;
    const char *origin, *creator; // The ref that it was made from, and by whom; or NULL.
    int64_t created_ms;
    int64_t head; // The id of its newest item in the journal.
} Ref;

typedef VEC(Ref) Refs;

// Branches and tags. A missing one is ERR_NOT_FOUND. The first is quick, and for main needs no
// query.
MUST_USE Status ref_find_id(Db *db, const char *name, int64_t *out, bool *out_is_tag, Error *err);
MUST_USE Status ref_find(Source source, const char *name, Arena *arena, Ref *out, Error *err);
MUST_USE Status ref_list(Source source, Arena *arena, Refs *out, Error *err); // Main first.
MUST_USE Status ref_refuse_tag(const char *name, Error *err);                 // ERR_INVALID.

// Takes the name, the type and the creator from *made, and fills in the rest. A name that is taken
// is ERR_EXISTS.
MUST_USE Status ref_fork(Txn *txn, const Ref *from, Ref *made, Error *err);

// Notes that `into` now has all that a pending ref has.
MUST_USE Status ref_absorb(Txn *txn, int64_t into, const Ref *pending, Error *err);
MUST_USE Status ref_note_merge(Txn *txn, int64_t into, const char *from, Error *err); // Journal.

MUST_USE Status ref_remove(const Catalog *catalog, Txn *txn, const Ref *ref, Error *err);
// Removes the pending refs that a crash has left behind.
MUST_USE Status refs_prune(const Catalog *catalog, int64_t now_ms, Error *err);
