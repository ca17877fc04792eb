#include "server/jobs/task.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "server/catalog/journal.h"
#include "server/catalog/refs.h"
#include "server/jobs/survey.h"
#include "server/reclaim/reclaim.h"

#include <inttypes.h>

LABELLED_COUNTER(endings, "frazil_jobs_ended_total", "Jobs that a worker has brought to an end.");

// A job that stayed "running" would be done again, so this insists.
static void store_job(const Task *task, const Job *job)
{
    Error err;
    for (Status status; (status = job_log_update(task->workshop->catalog->db, job, &err)) != OK;) {
        if (status == ERR_CANCELLED)
            return;
        log_error("recording job %" PRId64 ": %s", job->id, err.message);
        if (atomic_load(task->stopping))
            return;
        clock_sleep_ms(POLL_MS);
    }
}

// Gives the run a workshop of its own.
static void fence_in(Run *run, Fence fence)
{
    Workshop *workshop = ARENA_NEW(&run->arena, Workshop);
    *workshop = *run->workshop;
    workshop->catalog = catalog_fenced(workshop->catalog, fence, &run->arena);
    run->workshop = workshop;
}

static Status check_job(void *job, Txn *txn, Error *err)
{
    return job_log_fence(txn, job, err);
}

static Status start_job(Task *task, Error *err)
{
    Run *run = &task->run;
    Job job;
    TRY(job_log_get(task->workshop->catalog->db, run->job.id, &run->arena, &job, err));
    const Status status =
        job_log_start(task->workshop->catalog->db, task->workshop->leases, &job, &task->lease, err);
    if (status == ERR_OUTCOME_UNKNOWN) { // If it did start, no worker would ever end it.
        job.state = JOB_QUEUED;
        store_job(task, &job);
    }
    TRY(status);
    run->result = json_give(json_object(), &run->arena);
    fence_in(run, (Fence){check_job, &run->job});
    LOCKED(task->mutex);
    run->job = job;
    return OK;
}

static void end_job(Task *task, Status status, const Error *err)
{
    Run *run = &task->run;
    Job job = run->job;
    SCOPED(buffer_free) Buffer result = {0};
    json_write(&result, run->result);
    job.result = buffer_string(&result);
    job.error = status == OK ? NULL : err->message;
    job.state = status == OK ? JOB_COMPLETED : JOB_FAILED;
    if (status == ERR_CANCELLED)
        job.state = JOB_CANCELLED;
    if (status == ERR_CANCELLED && atomic_load(task->stopping)) {
        job.state = JOB_QUEUED;
        job.result = job.error = NULL;
    }
    const char *table = table_name_shown(&job.table, &run->arena);
    if (job.state == JOB_FAILED)
        log_warning("job %" PRId64 ", %s %s, failed: %s", job.id, job.service, table, job.error);
    else if (job.state == JOB_COMPLETED &&
             (job.requested || !service_find(job.service)->is_routine))
        log_info("job %" PRId64 ", %s %s: %s", job.id, job.service, table, job.result);
    if (job_has_ended(&job))
        counter_add_to(&endings, LABELS("service", job.service, "state", job_state_name(job.state)),
                       1);
    store_job(task, &job);
}

// A scheduled job may have been queued for long.
static Status check_still_allowed(const Task *task, Error *err)
{
    const Job *job = &task->run.job;
    if (job->requested)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    Subject subject;
    TRY(subject_load(task->run.workshop, job->table.ref, job->uuid, &scratch, &subject, err));
    if (!subject_has_services(&subject))
        return FAIL(err, ERR_CANCELLED, "services were turned off");
    return service_next_start(task->service, &subject, subject.now_ms) > subject.now_ms
               ? FAIL(err, ERR_CANCELLED, "the window closed before a worker was free")
               : OK;
}

// Returns OK once the job has started, however it ends.
static Status run_job(Task *task, Error *err)
{
    Run *run = &task->run;
    const bool resumes = run->resume_ms;
    if (!resumes)
        TRY(start_job(task, err));
    run->resume_ms = 0;
    Status status = resumes ? OK : check_still_allowed(task, err);
    if (atomic_load(&run->cancel))
        status = FAIL(err, ERR_CANCELLED, "the job was stopped");
    if (status == OK)
        status = task->service->run(run, err);
    if (status != OK || !run->resume_ms) {
        run->resume_ms = 0;
        end_job(task, status, err);
    } else if (!resumes) {
        Job waiting = run->job;
        waiting.state = JOB_WAITING;
        store_job(task, &waiting);
    }
    return OK;
}

static Status tidy(const Catalog *catalog, Error *err)
{
    Db *db = catalog->db;
    TRY(refs_prune(catalog, clock_now_ms(), err));
    TRY(timeline_prune(db, clock_now_ms(), err));
    TRY(journal_prune(db, clock_now_ms(), err));
    TRY(receipts_prune(db, clock_now_ms(), err));
    return job_log_prune(db, clock_now_ms(), err);
}

static Status check_lease(void *lease, Txn *txn, Error *err)
{
    return lease_fence(txn, ((const Lease *)lease)->token, err);
}

static Status purge(Task *task, Error *err)
{
    Run *run = &task->run;
    Leases *leases = task->workshop->leases;
    Status status =
        lease_acquire(leases, arena_printf(&run->arena, "purge %s", task->uuid), &task->lease, err);
    if (status == ERR_CONFLICT) { // It stays due for as long as its holder takes.
        clock_sleep_ms(POLL_MS);
        return OK;
    }
    TRY(status);
    fence_in(run, (Fence){check_lease, &task->lease});
    status = reclaim_purge(run->workshop->catalog, task->uuid, &run->cancel, err);
    lease_release(leases, &task->lease);
    return status;
}

Status task_run(Task *task, Error *err)
{
    switch (task->kind) {
    case TASK_JOB:
        return run_job(task, err);
    case TASK_LOOK:
        return survey_and_schedule(task->workshop, &task->look, err);
    case TASK_PURGE:
        return purge(task, err);
    default:
        return tidy(task->workshop->catalog, err);
    }
}

void task_give_up(Task *task)
{
    task->run.resume_ms = 0;
    end_job(task, ERR_CANCELLED, &(Error){0});
}
