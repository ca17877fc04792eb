// The metadata of a user-defined function, kept as its JSON tree. Fields that we do not know
// survive. Pure functions, which fail with ERR_INVALID.
#pragma once
#include "base/json.h"

// Checks `draft` against the specification, and fills in what follows from the rest of it: the
// format version, each definition's id and the first log entry. `uuid` and `location` are for a
// draft that names none. *out is held by `arena`.
MUST_USE Status function_metadata_create(const json_t *draft, const char *uuid,
                                         const char *location, int64_t now_ms, Arena *arena,
                                         const json_t **out, Error *err);
