// Where rows belong: in which partition of the table's spec, and where in its sort order.
#pragma once
#include "storage/column/column.h"
#include "storage/iceberg/manifest.h"

typedef struct PlacementPart {
    const Field *source; // NULL for a void field whose column was dropped.
    Transform transform;
    bool descending, nulls_first;
} PlacementPart;

typedef struct Placement {
    const PartitionSpec *spec;
    int32_t sort_order_id;    // -1 when rows are left as they come.
    VEC(PlacementPart) parts; // The spec's fields, and then the sort order's.
} Placement;

// For the current spec, sort order and schema, borrowing from them. A spec that cannot be written
// under is ERR_UNSUPPORTED; such a sort order is passed over.
MUST_USE Status placement_of(const Metadata *metadata, Arena *arena, Placement *out, Error *err);

// Adds a sort key to `keys` for each row, from the first `part_count` parts. The batch holds the
// source fields, found by id. A key begins with the bytes of its partition alone.
void placement_add_keys(const Placement *placement, size_t part_count, const Column *batch,
                        Column *keys);

// A stand-in for a file in a row's partition. It lives in `arena`.
const ContentFile *placement_partition(const Placement *placement, const Column *batch, size_t row,
                                       Arena *arena);
// The bytes that the keys of such a file's rows begin with.
void placement_append_prefix(Buffer *out, const Placement *placement, const ContentFile *file);
