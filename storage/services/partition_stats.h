// Partition statistics files, as the Iceberg specification has them.
#pragma once
#include "storage/scan/view.h"
#include "storage/write/output.h"

#include <stdatomic.h>

bool partition_stats_apply(const Metadata *metadata); // Whether any of its specs has a field.
const StatisticsFile *partition_stats_of(const Metadata *metadata, int64_t snapshot_id); // Or NULL.
bool partition_stats_are_ours(const StatisticsFile *file);

typedef struct PartitionStats {
    const char *location;
    int64_t size, partitions;
    bool by_difference;
} PartitionStats;

// Writes the file for the view's snapshot, under <location>/_frazil/statistics/. Where a near
// ancestor has one of ours, it reads only that and the manifests that have changed since. *out
// lives in `arena`. `cancel` may be NULL.
MUST_USE Status partition_stats_write(const Output *output, const TableView *view,
                                      const atomic_bool *cancel, Arena *arena, PartitionStats *out,
                                      Error *err);
