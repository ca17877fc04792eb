// Spreads work over threads, on pools that the process shares.
#pragma once
#include "base/status.h"

#include <stddef.h>

size_t parallel_core_count(void); // Those that the process may use.

// For good, lowers the priority of the calling thread and gives its loops pools of their own.
void parallel_enter_background(void);

typedef Status (*ParallelTask)(void *context, size_t index, Error *err);

// Runs task(context, i) for each i below `count`, starting them in order, and returns when all
// have ended. The caller works too, so a busy pool only makes it serial, and tasks may nest.
// After a failure no further task starts, and the first failure is returned.
MUST_USE Status parallel_for(size_t count, ParallelTask task, void *context, Error *err);

// The same for tasks that mostly wait for a disk or a store, on more threads than there are cores.
MUST_USE Status parallel_for_io(size_t count, ParallelTask task, void *context, Error *err);

// Tasks that run while their starter does something else.
typedef struct Errand Errand;
Errand *errand_start(size_t count, ParallelTask task, void *context); // At least one.
Errand *errand_start_io(ParallelTask task, void *context);            // One that mostly waits.
// Joins in until all have ended. Frees the errand and clears *errand, which may already be NULL.
MUST_USE Status errand_end(Errand **errand, Error *err);
