// One piece of work, and doing it. The pool (jobs.c) chooses tasks, and is the only user of this.
#pragma once
#include "server/jobs/service.h"

#include <sys/queue.h>

#define POLL_MS SECOND_MS // For work that a second server added.

typedef enum TaskKind {
    TASK_JOB,
    TASK_LOOK,
    TASK_PURGE,
    TASK_TIDY,
} TaskKind;

// Work that a worker has, or a job that waits without one. Its strings live in the run's arena.
typedef struct Task {
    LIST_ENTRY(Task) link;
    TaskKind kind;
    const char *uuid;
    const Service *service;
    Look look;
    Run run;
    Lease lease;                       // Of a job or a purge.
    int64_t stored_done, stored_total; // The progress that the database has.
    bool parked;

    // The pool's. It reads the run's job with that mutex held.
    Workshop *workshop; // With no fence.
    pthread_mutex_t *mutex;
    const atomic_bool *stopping;
} Task;

// On a worker's thread, with no lock held. A job gives OK once it has started, however it ends. If
// it then has a `resume_ms`, it is to be run again.
MUST_USE Status task_run(Task *task, Error *err);
void task_give_up(Task *task); // A parked job, when the pool stops. It is queued again.
