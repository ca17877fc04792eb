// Partition specs and sort orders. Both are shared objects (base/shared.h).
#pragma once
#include "base/json.h"
#include "storage/iceberg/transform.h"

#define PARTITION_FIELD_ID_FIRST 1000

typedef struct PartitionField {
    int32_t source_id; // -1 for a transform of several columns.
    int32_t field_id;
    const char *name;
    Transform transform;
} PartitionField;

typedef struct PartitionSpec {
    int32_t id;
    VEC(PartitionField) fields;
    Bytes text;        // Its JSON,
    Bytes fields_text; // and that of its "fields" alone.
    Bytes shape;       // Equal exactly for specs that differ in no more than their ids.
} PartitionSpec;

typedef struct SortField {
    int32_t source_id; // -1 for a transform of several columns.
    Transform transform;
    bool descending, nulls_first;
} SortField;

typedef struct SortOrder {
    int32_t id;
    VEC(SortField) fields;
    Bytes text;
    Bytes shape; // Equal exactly for orders that differ in no more than their id.
} SortOrder;

// *out is held by `arena`. Both fail with ERR_INVALID.
MUST_USE Status spec_from_json(const json_t *json, Arena *arena, const PartitionSpec **out,
                               Error *err);
MUST_USE Status sort_order_from_json(const json_t *json, Arena *arena, const SortOrder **out,
                                     Error *err);

bool spec_is_unpartitioned(const PartitionSpec *spec); // No fields, or only void ones.
bool spec_has_unknown_transform(const PartitionSpec *spec);
int32_t spec_highest_field_id(const PartitionSpec *spec); // At least the one before the first.

// ERR_INVALID unless every field suits its source among `columns`, a schema's struct.
MUST_USE Status spec_check(const PartitionSpec *spec, const Type *columns, Error *err);
MUST_USE Status sort_order_check(const SortOrder *order, const Type *columns, Error *err);
