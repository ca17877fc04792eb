// View metadata, kept as its JSON tree: a view is small and seldom changes. Pure functions, whose
// results are held by `arena`. A malformed or impossible request is ERR_INVALID.
#pragma once
#include "storage/iceberg/properties.h"

// Whether engines can load the view. The other functions take only metadata that passes this.
MUST_USE Status view_metadata_check(const json_t *view, Error *err);

typedef struct NewView {
    const char *uuid, *location;
    const json_t *schema, *version;
    const json_t *properties; // Or NULL.
} NewView;

MUST_USE Status view_metadata_create(const NewView *view, int64_t now_ms, Arena *arena,
                                     const json_t **out, Error *err);

// Checks the requirements, of which a failed one is ERR_CONFLICT, and applies the updates in order.
// *out is `base` itself when nothing changes.
MUST_USE Status view_metadata_update(const json_t *base, const json_t *requirements,
                                     const json_t *updates, int64_t now_ms, Arena *arena,
                                     const json_t **out, Error *err);
