// A look at one table: which services should run on it, when, and why. Safe from any thread.
#pragma once
#include "server/jobs/service.h"

typedef struct ServiceStanding {
    const Service *service;
    JobHistory history;
    Verdict verdict; // With the wait after a failure, and with services that are off.
    Status status;   // Not OK when the table could not be judged; the verdict's reason says why.
} ServiceStanding;

typedef struct Survey {
    Subject subject;
    Look look;
    ServiceStanding standings[SERVICE_COUNT];
} Survey;

// Changes nothing. *out lives in `arena`.
MUST_USE Status survey_table(Workshop *workshop, int64_t ref, const char *uuid, Arena *arena,
                             Survey *out, Error *err);

// Surveys the table, queues the jobs that are due, and schedules the next look.
MUST_USE Status survey_and_schedule(Workshop *workshop, const Look *look, Error *err);

// A job for the table, not yet queued. It borrows from the arguments.
Job job_for(const Table *table, const Service *service, const Job *last, const char *reason);
