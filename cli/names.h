// Names as people type them: levels with dots between them, and mistyped ones.
#pragma once
#include "base/json.h"

// A level that holds a dot stands in double quotes, where "" is one quote. *out is an array of
// strings, held by `arena`. Fails with ERR_INVALID.
MUST_USE Status name_levels(const char *dotted, Arena *arena, json_t **out, Error *err);
// The same for NAMESPACE.TABLE, as {"namespace", "name"}.
MUST_USE Status name_of_table(const char *dotted, Arena *arena, json_t **out, Error *err);

// The reverse of both. `last` may be NULL.
const char *name_dotted(const json_t *levels, const char *last, Arena *arena);

// Finds the candidate that is nearest to what was typed, if any is near enough to have been meant.
typedef struct Guess {
    const char *typed;
    const char *best; // Borrowed from the caller; or NULL.
    size_t distance;
} Guess;

void guess_consider(Guess *guess, const char *candidate);
