// A page of a plan, as the specification's ScanTasks.
#pragma once
#include "storage/scan/plan.h"

typedef struct TaskFormat {
    VEC(int32_t) stats_ids;     // The fields whose metrics go with each data file.
    bool omits_null_partitions; // For a client that cannot parse a null partition value.
} TaskFormat;

// Appends the members "file-scan-tasks" and "delete-files".
void scan_tasks_write(Buffer *out, const Metadata *metadata, const PlanPage *page,
                      const TaskFormat *format);
