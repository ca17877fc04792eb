// How two versions of a key's row become one: the frazil.merge.* properties, bound to a schema.
#pragma once
#include "storage/column/column.h"
#include "storage/iceberg/metadata.h"
#include "storage/iceberg/settings.h"

typedef struct MergeRules {
    const Type *type; // The schema's.
    MergeEngine engine;
    Aggregate *aggregates;       // For each top-level field.
    bool *outlives_soft_delete;  // Likewise: it is required, or it places or orders the row.
    VEC(const Field *) order_by; // Top-level fields.
    bool by_log;                 // No order is set, so that is the column of log positions.
    int64_t tombstone_ms;
} MergeRules;

// For the current schema, borrowing from it. A property that names no suitable column is
// ERR_INVALID.
MUST_USE Status merge_rules_of(const Metadata *metadata, Arena *arena, MergeRules *out, Error *err);

// The same check for a new version of a table, if it changes those properties. `before` may be
// NULL.
MUST_USE Status merge_rules_check(const Metadata *before, const Metadata *after, Error *err);

bool merge_rules_combine(const MergeRules *rules); // Whether a new row is made from the old one.

// A row whose first columns are the schema's.
typedef struct RowRef {
    const Column *batch; // NULL for no row.
    size_t slot;
} RowRef;

// Append one row to `out`, a batch of the schema's type. A sum that overflows, and a required
// column that ends as null, are ERR_INVALID and name the column; `out` is then of no use.
MUST_USE Status merge_rules_apply(const MergeRules *rules, RowRef old, RowRef update, Column *out,
                                  Error *err);
void merge_rules_soft_delete(const MergeRules *rules, RowRef old, RowRef update, Column *out);
