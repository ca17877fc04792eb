#include "server/jobs/jobs.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "server/jobs/records.h"
#include "server/jobs/survey.h"
#include "server/jobs/task.h"
#include "server/reclaim/reclaim.h"
#include "storage/iceberg/paimon_owner.h"

#include <stdlib.h>

#define HEAVY_WORKERS_USUAL_MAX 4
#define LIGHT_WORKERS 2 // Left for indexing and cleaning, where there are more than that.
#define JOB_MEMORY_USUAL ((size_t)256 << 20)
#define JOB_MEMORY_MIN ((size_t)64 << 20) // Fewer heavy jobs run at once, rather than have less.
#define AWAIT_POLL_MS 200                 // For a job that another process ends.
#define TIDY_INTERVAL_MS HOUR_MS

struct Jobs {
    Workshop *workshop;
    Db *db;
    pthread_t threads[WORKERS_MAX + 1]; // One more than may run jobs, so that looks go on.
    size_t thread_count, running_max, heavy_max, job_memory;

    pthread_mutex_t choosing; // One idle worker looks for work, and sleeps holding this.
    int64_t tidy_ms, progress_ms;
    // When tables last began a job, by the hash of their UUID. Those that collide share turns.
    uint64_t turns[4096], last_turn;

    pthread_mutex_t mutex; // Guards the rest, and is never held during a database call.
    pthread_cond_t woken, job_ended;
    LIST_HEAD(, Task) tasks;
    int64_t wake_ms; // When to look for work, at the latest.
    uint64_t endings;
    atomic_bool stopping;
};

static void wake_at(Jobs *jobs, int64_t time_ms)
{
    LOCKED(&jobs->mutex);
    if (time_ms < jobs->wake_ms) {
        jobs->wake_ms = time_ms;
        pthread_cond_signal(&jobs->woken);
    }
}

static void cancel_task(void *task)
{
    atomic_store(&((Task *)task)->run.cancel, true);
}

// Choosing work. These are called with the mutex held.

static Task *add_task(Jobs *jobs, TaskKind kind, const char *uuid)
{
    Task *task = heap_alloc(1, sizeof *task);
    task->kind = kind;
    task->mutex = &jobs->mutex;
    task->stopping = &jobs->stopping;
    task->uuid = arena_strdup(&task->run.arena, uuid);
    task->workshop = task->run.workshop = jobs->workshop;
    task->lease = (Lease){.lost = cancel_task, .context = task};
    task->run.memory_budget = jobs->job_memory;
    atomic_init(&task->run.cancel, jobs->stopping);
    LIST_INSERT_HEAD(&jobs->tasks, task, link);
    return task;
}

// With `like` NULL, any task of the table.
static Task *find_task(const Jobs *jobs, const char *uuid, const Task *like)
{
    for (Task *task = LIST_FIRST(&jobs->tasks); task; task = LIST_NEXT(task, link)) {
        if (text_equal(task->uuid, uuid) &&
            (!like || (task->kind == like->kind && task->service == like->service &&
                       task->run.job.table.ref == like->run.job.table.ref)))
            return task;
    }
    return NULL;
}

static bool has_room(const Jobs *jobs, bool is_heavy)
{
    size_t running = 0, heavy = 0;
    for (const Task *task = LIST_FIRST(&jobs->tasks); task; task = LIST_NEXT(task, link)) {
        running += (task->kind == TASK_JOB || task->kind == TASK_PURGE) && !task->parked;
        heavy += task->service && task->service->is_heavy && !task->parked;
    }
    return running < jobs->running_max && (!is_heavy || heavy < jobs->heavy_max);
}

// Each service has its own turns, or a table that is often indexed would be compacted last.
static uint64_t *turn_of(Jobs *jobs, const Job *job)
{
    const uint64_t hash = map_hash(bytes_of(job->uuid)) ^ map_hash(bytes_of(job->service));
    return &jobs->turns[hash % COUNT_OF(jobs->turns)];
}

static bool goes_before(Jobs *jobs, const Job *job, const Job *other)
{
    if (job->requested != other->requested)
        return job->requested;
    const uint64_t turn = *turn_of(jobs, job), others_turn = *turn_of(jobs, other);
    return turn != others_turn ? turn < others_turn : job->id < other->id;
}

// What the database says could be done.
typedef struct Openings {
    JobList queued[SERVICE_COUNT];
    Looks looks;
    const char *purge_uuid;
    int64_t purge_ms;
} Openings;

static Task *choose_job(Jobs *jobs, const Openings *openings)
{
    const Job *best = NULL;
    for (size_t i = 0; i < SERVICE_COUNT; i++) {
        for (size_t j = 0; j < openings->queued[i].count; j++) {
            const Job *job = &openings->queued[i].items[j];
            Task *other =
                find_task(jobs, job->uuid,
                          &(Task){.service = services[i], .run.job.table.ref = job->table.ref});
            if (other && job->requested && !job->options.dry_run && other->run.job.id != job->id)
                atomic_store(&other->run.hurry, true);
            const bool waits =
                job->must_wait || (other && !(other->parked && job->options.dry_run));
            if (!waits && has_room(jobs, services[i]->is_heavy) &&
                (!best || goes_before(jobs, job, best)))
                best = job;
        }
    }
    if (!best)
        return NULL;
    *turn_of(jobs, best) = ++jobs->last_turn;
    Task *task = add_task(jobs, TASK_JOB, best->uuid);
    task->service = service_find(best->service);
    task->run.job.id = best->id;
    task->run.job.table.ref = best->table.ref;
    return task;
}

static bool is_due(Jobs *jobs, int64_t time_ms, int64_t now_ms)
{
    if (time_ms > now_ms)
        jobs->wake_ms = MIN(jobs->wake_ms, time_ms);
    return time_ms <= now_ms;
}

// What is left of these jobs is a commit, so they wait for no heavy one.
static Task *choose_parked(Jobs *jobs, int64_t now_ms)
{
    if (!has_room(jobs, false))
        return NULL;
    for (Task *task = LIST_FIRST(&jobs->tasks); task; task = LIST_NEXT(task, link)) {
        if (task->parked && (atomic_load(&task->run.hurry) || atomic_load(&task->run.cancel) ||
                             is_due(jobs, task->run.resume_ms, now_ms))) {
            task->parked = false;
            return task;
        }
    }
    return NULL;
}

static Task *choose_chore(Jobs *jobs, const Openings *openings, int64_t now_ms)
{
    if (is_due(jobs, openings->purge_ms, now_ms) && has_room(jobs, false) &&
        !find_task(jobs, openings->purge_uuid, NULL))
        return add_task(jobs, TASK_PURGE, openings->purge_uuid);
    if (is_due(jobs, jobs->tidy_ms, now_ms)) {
        jobs->tidy_ms = now_ms + TIDY_INTERVAL_MS;
        return add_task(jobs, TASK_TIDY, NULL);
    }
    for (size_t i = 0; i < openings->looks.count; i++) {
        const Look *look = &openings->looks.items[i];
        if (is_due(jobs, look->due_ms, now_ms) &&
            !find_task(jobs, look->uuid, &(Task){.kind = TASK_LOOK})) {
            Task *task = add_task(jobs, TASK_LOOK, look->uuid);
            task->look = *look;
            task->look.uuid = task->uuid;
            return task;
        }
    }
    return NULL;
}

static Status read_openings(Db *db, Arena *arena, Openings *out, Error *err)
{
    for (size_t i = 0; i < SERVICE_COUNT; i++)
        TRY(job_log_queued(db, services[i]->name, arena, &out->queued[i], err));
    TRY(schedule_next(db, arena, &out->looks, err));
    return reclaim_next_purge(db, arena, &out->purge_uuid, &out->purge_ms, err);
}

static bool begin_choosing(Jobs *jobs)
{
    LOCKED(&jobs->mutex);
    jobs->wake_ms = clock_now_ms() + POLL_MS;
    return !jobs->stopping;
}

static Task *choose_or_sleep(Jobs *jobs)
{
    SCOPED(arena_release) Arena scratch = {0};
    Openings openings = {0};
    Error err;
    if (read_openings(jobs->db, &scratch, &openings, &err) != OK) {
        log_error("looking for work: %s", err.message);
        openings = (Openings){.purge_ms = NEVER_MS};
    }
    LOCKED(&jobs->mutex);
    const int64_t now_ms = clock_now_ms(), started_ms = clock_steady_ms();
    Task *task = choose_parked(jobs, now_ms);
    if (!task)
        task = choose_job(jobs, &openings);
    if (!task)
        task = choose_chore(jobs, &openings, now_ms);
    while (!task && !jobs->stopping) {
        const int64_t left_ms =
            MIN(jobs->wake_ms - now_ms, POLL_MS) - (clock_steady_ms() - started_ms);
        if (left_ms <= 0)
            break;
        clock_wait_ms(&jobs->woken, &jobs->mutex, left_ms);
    }
    return task;
}

// Those of a table that was dropped, or one by its id.
static void stop_jobs(Jobs *jobs, const TableEvent *drop, int64_t id)
{
    {
        LOCKED(&jobs->mutex);
        for (Task *task = LIST_FIRST(&jobs->tasks); task; task = LIST_NEXT(task, link)) {
            const Job *job = &task->run.job;
            if (task->kind == TASK_JOB &&
                (drop ? text_equal(task->uuid, drop->uuid) && job->table.ref == drop->ref
                      : job->id == id))
                atomic_store(&task->run.cancel, true);
        }
    }
    wake_at(jobs, 0);
}

static JobList take_new_progress(Jobs *jobs, Arena *arena)
{
    LOCKED(&jobs->mutex);
    JobList advanced = {0};
    for (Task *task = LIST_FIRST(&jobs->tasks); task; task = LIST_NEXT(task, link)) {
        const Run *run = &task->run;
        const Job job = {.id = run->job.id,
                         .attempt = run->job.attempt,
                         .done = atomic_load(&run->done),
                         .total = atomic_load(&run->total)};
        if (job.done != task->stored_done || job.total != task->stored_total)
            VEC_PUSH(arena, advanced, job);
        task->stored_done = job.done;
        task->stored_total = job.total;
    }
    return advanced;
}

// Stores progress, by which a job may learn that another process has cancelled it, and takes over
// the jobs of those that have died.
static void keep_in_step(Jobs *jobs)
{
    if (clock_steady_ms() < jobs->progress_ms)
        return;
    jobs->progress_ms = clock_steady_ms() + POLL_MS / 2;
    SCOPED(arena_release) Arena scratch = {0};
    const JobList advanced = take_new_progress(jobs, &scratch);
    for (size_t i = 0; i < advanced.count; i++) {
        if (job_log_progress(jobs->db, &advanced.items[i], &(Error){0}) == ERR_CANCELLED)
            stop_jobs(jobs, NULL, advanced.items[i].id);
    }
    Error err;
    if (job_log_recover(jobs->db, &err) != OK)
        log_error("looking for interrupted jobs: %s", err.message);
}

static Task *next_task(Jobs *jobs)
{
    LOCKED(&jobs->choosing);
    Task *task = NULL;
    while (!task && begin_choosing(jobs)) {
        keep_in_step(jobs);
        task = choose_or_sleep(jobs);
    }
    return task;
}

// Doing it.

// Parks the task if it has more to do, and otherwise frees it.
static void put_down(Jobs *jobs, Task *task)
{
    const bool parks = task->run.resume_ms;
    {
        LOCKED(&jobs->mutex);
        task->parked = parks;
        if (!parks)
            LIST_REMOVE(task, link);
        jobs->endings++;
        pthread_cond_broadcast(&jobs->job_ended);
    }
    wake_at(jobs, 0);
    if (!parks) {
        lease_let_go(jobs->workshop->leases, &task->lease);
        arena_release(&task->run.arena);
        free(task);
    }
}

static void *work(void *context)
{
    Jobs *jobs = context;
    parallel_enter_background();
    for (Task *task; (task = next_task(jobs));) {
        Error err;
        const Status status = task_run(task, &err);
        if (status != OK && status != ERR_CANCELLED) {
            log_error("table %s: %s", task->uuid ? task->uuid : "records", err.message);
            clock_sleep_ms(POLL_MS); // The same task is likely to come straight back.
        }
        put_down(jobs, task);
    }
    return NULL;
}

// Following the catalog.

static void follow_change(void *context, const TableEvent *event)
{
    Jobs *jobs = context;
    if (event->after) {
        wake_at(jobs, clock_now_ms() + LOOK_DELAY_MS);
        return;
    }
    stop_jobs(jobs, event, 0);
    if (event->is_last)
        indexes_forget(jobs->workshop->indexes, event->uuid);
}

static void set_limits(Jobs *jobs, JobLimits limits)
{
    const size_t heavy_usual = MIN(MAX(parallel_core_count() / 2, 1), HEAVY_WORKERS_USUAL_MAX);
    jobs->running_max =
        MIN(limits.workers ? limits.workers : heavy_usual + LIGHT_WORKERS, WORKERS_MAX);
    jobs->heavy_max = MAX(jobs->running_max, LIGHT_WORKERS + 1) - LIGHT_WORKERS;
    const size_t memory = limits.memory ? limits.memory : jobs->heavy_max * JOB_MEMORY_USUAL;
    jobs->heavy_max = MIN(jobs->heavy_max, MAX(memory / JOB_MEMORY_MIN, 1));
    jobs->job_memory = memory / jobs->heavy_max;
}

Status jobs_open(Workshop *workshop, JobLimits limits, Jobs **out, Error *err)
{
    TRY(job_log_recover(workshop->catalog->db, err));
    Jobs *jobs = heap_alloc(1, sizeof *jobs);
    jobs->workshop = workshop;
    jobs->db = workshop->catalog->db;
    set_limits(jobs, limits);
    jobs->tidy_ms = clock_now_ms() + MINUTE_MS;
    pthread_mutex_init(&jobs->choosing, NULL);
    pthread_mutex_init(&jobs->mutex, NULL);
    pthread_cond_init(&jobs->woken, NULL);
    pthread_cond_init(&jobs->job_ended, NULL);
    records_subscribe(workshop->catalog);
    catalog_subscribe(workshop->catalog,
                      (CatalogListener){.landed = follow_change, .context = jobs});
    for (; !limits.is_off && jobs->thread_count <= jobs->running_max; jobs->thread_count++) {
        if (pthread_create(&jobs->threads[jobs->thread_count], NULL, work, jobs) != 0) {
            jobs_close(jobs);
            return FAIL(err, ERR_IO, "cannot start a worker thread");
        }
    }
    *out = jobs;
    return OK;
}

void jobs_close(Jobs *jobs)
{
    if (!jobs)
        return;
    {
        LOCKED(&jobs->mutex);
        jobs->stopping = true;
        for (Task *task = LIST_FIRST(&jobs->tasks); task; task = LIST_NEXT(task, link))
            atomic_store(&task->run.cancel, true);
        pthread_cond_signal(&jobs->woken);
    }
    for (size_t i = 0; i < jobs->thread_count; i++)
        pthread_join(jobs->threads[i], NULL);
    for (Task *task = LIST_FIRST(&jobs->tasks), *next; task; task = next) { // The parked ones.
        next = LIST_NEXT(task, link);
        task_give_up(task);
        put_down(jobs, task);
    }
    pthread_cond_destroy(&jobs->job_ended);
    pthread_cond_destroy(&jobs->woken);
    pthread_mutex_destroy(&jobs->mutex);
    pthread_mutex_destroy(&jobs->choosing);
    free(jobs);
}

Status jobs_request(Jobs *jobs, const Table *table, const Service *service, JobOptions options,
                    Arena *arena, Job *out, Error *err)
{
    if (paimon_owns(table->metadata))
        return FAIL(err, ERR_INVALID, "Cannot run %s: " PAIMON_OWNS, service->name);
    if (service->needs_main && table->name.ref != MAIN_REF)
        return FAIL(err, ERR_INVALID, "Cannot run %s: " ONLY_ON_MAIN, service->name);
    JobHistory history;
    TRY(job_log_history(jobs->db, table->name.ref, table->metadata->uuid, service->name, arena,
                        &history, err));
    *out = job_for(table, service, history.last_ended, "requested");
    out->options = options;
    out->requested = true;
    TRY(job_log_add(jobs->db, out, err));
    wake_at(jobs, 0);
    return OK;
}

// Returns the count of endings once it has passed `seen`, or the time is up.
static uint64_t await_ending(Jobs *jobs, uint64_t seen, int64_t timeout_ms)
{
    LOCKED(&jobs->mutex);
    if (jobs->endings == seen && timeout_ms > 0)
        clock_wait_ms(&jobs->job_ended, &jobs->mutex, timeout_ms);
    return jobs->endings;
}

Status jobs_await(Jobs *jobs, int64_t id, int64_t timeout_ms, Arena *arena, Job *out, Error *err)
{
    const int64_t end_ms = clock_steady_ms() + timeout_ms;
    for (uint64_t seen = await_ending(jobs, 0, 0);;) {
        SCOPED(arena_release) Arena scratch = {0};
        TRY(job_log_get(jobs->db, id, &scratch, out, err));
        if (job_has_ended(out) || clock_steady_ms() >= end_ms)
            return job_log_get(jobs->db, id, arena, out, err);
        seen = await_ending(jobs, seen, MIN(end_ms - clock_steady_ms(), AWAIT_POLL_MS));
    }
}

Status jobs_delete(Jobs *jobs, int64_t id, Error *err)
{
    for (bool was_open = false;; was_open = true) {
        SCOPED(arena_release) Arena scratch = {0};
        Job job;
        TRY(job_log_get(jobs->db, id, &scratch, &job, err));
        if (job_has_ended(&job))
            return was_open ? OK : job_log_remove(jobs->db, id, err);
        const Status status = job_log_cancel(jobs->db, job, err);
        if (status == OK)
            stop_jobs(jobs, NULL, id);
        if (status != ERR_CANCELLED) // Otherwise it has just started or ended: look again.
            return status;
    }
}

Status jobs_wake(Jobs *jobs, int64_t ref, const char *uuid, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(jobs->db, &txn, err));
    TRY(schedule_wake(&txn, ref, uuid, err));
    TRY(txn_commit(&txn, err));
    wake_at(jobs, clock_now_ms() + LOOK_DELAY_MS);
    return OK;
}
