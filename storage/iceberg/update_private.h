// A version of table metadata while updates are applied to it. Only the update*.c files use this.
#pragma once
#include "base/map.h"
#include "storage/iceberg/metadata_private.h"

typedef struct Builder {
    const Metadata *base; // NULL for a new table.
    int64_t now_ms;
    Arena scratch; // Holds the vectors of `next`, and every new part.
    Metadata next;
    bool changed;

    const Schema *last_schema; // What -1 stands for.
    const PartitionSpec *last_spec;
    const SortOrder *last_sort_order;

    // By id, the snapshots that were added, and as NULL those that were removed. Expiry sends an
    // update for each snapshot, so `next.snapshots` loses them only at the end.
    Map snapshot_changes;
    bool removed_snapshots;
    json_t *properties; // Stands in for `next.properties` once one is set or removed.
} Builder;

typedef Status ApplyUpdate(Builder *builder, const json_t *update, Error *err);

// update_layout.c: schemas, partition specs and sort orders.
ApplyUpdate update_add_schema, update_set_current_schema, update_remove_schemas;
ApplyUpdate update_add_spec, update_set_default_spec, update_remove_partition_specs;
ApplyUpdate update_add_sort_order, update_set_default_sort_order;
MUST_USE Status builder_finish_layout(Builder *builder, Error *err);

// update_history.c: snapshots, refs and statistics.
ApplyUpdate update_add_snapshot, update_remove_snapshots;
ApplyUpdate update_set_snapshot_ref, update_remove_snapshot_ref;
ApplyUpdate update_set_statistics, update_remove_statistics;
ApplyUpdate update_set_partition_statistics, update_remove_partition_statistics;
void builder_finish_history(Builder *builder);
