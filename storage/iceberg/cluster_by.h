// The property that says how a table is clustered, before its columns are looked up.
#pragma once
#include "base/arena.h"

#define CLUSTER_BY_PROPERTY "frazil.cluster.by"
#define ZORDER_COLUMNS_MAX 16

typedef struct ClusterColumn {
    const char *name;
    bool descending, nulls_first;
} ClusterColumn;

typedef struct ClusterBy {
    VEC(ClusterColumn) columns; // None for `none`.
    bool is_zorder;
} ClusterBy;

// Reads `none`, `zorder(a, b)` or `a, b desc nulls first`. *out lives in `arena`. Fails with
// ERR_INVALID.
MUST_USE Status cluster_by_parse(const char *text, Arena *arena, ClusterBy *out, Error *err);
