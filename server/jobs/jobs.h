// The worker pool that runs table services. Commits wake it, and jobs are durable: one that a crash
// or a stop interrupts is redone, by any process that shares the database. Requested jobs go first,
// and otherwise tables take turns. Workers run at a lower priority than requests. Threads may share
// a Jobs.
#pragma once
#include "server/jobs/service.h"

typedef struct Jobs Jobs;

#define WORKERS_MAX 64

// 0 takes a default that suits the machine.
typedef struct JobLimits {
    size_t workers; // Jobs at once.
    size_t memory;  // Bytes that the heavy ones share.
    bool is_off;    // Other processes run the jobs, and this one only asks for them.
} JobLimits;

// Subscribes to the catalog, recovers interrupted jobs and starts the workers. Borrows the
// workshop.
MUST_USE Status jobs_open(Workshop *workshop, JobLimits limits, Jobs **out, Error *err);
// Stops the workers; what they were doing is queued for the next start. Accepts NULL.
void jobs_close(Jobs *jobs);

// Queues a job that runs whatever the table's thresholds and however busy it is.
MUST_USE Status jobs_request(Jobs *jobs, const Table *table, const Service *service,
                             JobOptions options, Arena *arena, Job *out, Error *err);

// Returns the job once it has ended, or as it stands when the time is up. *out lives in `arena`.
MUST_USE Status jobs_await(Jobs *jobs, int64_t id, int64_t timeout_ms, Arena *arena, Job *out,
                           Error *err);

// Cancels a job that has not ended; it may have published already. Removes one that has.
MUST_USE Status jobs_delete(Jobs *jobs, int64_t id, Error *err);

// Asks for a look at the table although nothing was committed.
MUST_USE Status jobs_wake(Jobs *jobs, int64_t ref, const char *uuid, Error *err);
