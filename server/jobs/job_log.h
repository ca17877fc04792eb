// Jobs as the database keeps them. A job that is running has an attempt number and a lease, and
// whatever it writes to the database is fenced by those: once the lease has ended, the old holder
// can neither publish nor end it. A service runs once at a time for a table, in all processes
// together. Results live in `arena`. Safe from any thread.
#pragma once
#include "server/catalog/catalog.h"
#include "server/db/leases.h"

typedef enum JobState {
    JOB_QUEUED,
    JOB_RUNNING,
    JOB_WAITING, // Its work is done, and waits for the table to be quiet.
    JOB_COMPLETED,
    JOB_FAILED,
    JOB_CANCELLED,
} JobState;

typedef struct JobOptions {
    const char *branch;
    bool full, dry_run;
} JobOptions;

typedef struct Job {
    int64_t id;
    const char *ref_name; // As it is read; NULL once the catalog branch has been deleted.
    TableName table;      // As it is called now; once dropped, as it was when the job was made.
    const char *uuid;
    const char *service;
    JobOptions options;
    bool requested; // Rather than scheduled.
    const char *reason;
    const char *metadata_file; // The table's version when the job was made.
    JobState state;
    int64_t attempt;
    int64_t failures;                         // Of the service's jobs before it, in a row.
    int64_t deadline_ms;                      // When it stops waiting for quiet.
    int64_t created_ms, started_ms, ended_ms; // 0: not yet.
    int64_t done, total;                      // Its progress; 0 while it has reported none.
    const char *result;                       // A JSON object, or NULL.
    const char *error;
    bool must_wait; // For another job, which some process has. Only job_log_queued() says.
} Job;

typedef VEC(Job) JobList;

const char *job_state_name(JobState state);
bool job_has_ended(const Job *job);
bool job_result_has(const Job *job, const char *key); // `job` may be NULL.

// Gives the job its id and its time. Fails with ERR_NO_TABLE if the table has just been dropped,
// and a job that was not requested with ERR_CONFLICT if another process has just added one like it.
MUST_USE Status job_log_add(Db *db, Job *job, Error *err);

MUST_USE Status job_log_get(Db *db, int64_t id, Arena *arena, Job *out,
                            Error *err); // Or NOT_FOUND.

typedef struct JobFilter {
    const char *uuid, *service, *state; // NULL: any.
    int64_t ref;                        // 0: any.
    int64_t below_id, limit;
} JobFilter;

// Newest first.
MUST_USE Status job_log_list(Db *db, JobFilter filter, Arena *arena, JobList *out, Error *err);
// The first few that wait for a worker: those that were requested, and then the oldest.
MUST_USE Status job_log_queued(Db *db, const char *service, Arena *arena, JobList *out, Error *err);

// A service's jobs for one table, dry runs aside. Each is NULL when there is none.
typedef struct JobHistory {
    const Job *open, *last_ended;
} JobHistory;

MUST_USE Status job_log_history(Db *db, int64_t ref, const char *uuid, const char *service,
                                Arena *arena, JobHistory *out, Error *err);

// Starts a queued job's next attempt, which *job describes even after a failure. ERR_CANCELLED when
// it is no longer queued, or must wait. The caller lets the lease go, however this ends.
MUST_USE Status job_log_start(Db *db, Leases *leases, Job *job, Lease *lease, Error *err);
// ERR_CANCELLED unless this attempt is still the job's.
MUST_USE Status job_log_fence(Txn *txn, const Job *job, Error *err);
// Stores `done` and `total`. ERR_CANCELLED as the fence.
MUST_USE Status job_log_progress(Db *db, const Job *job, Error *err);
// Stores the state, result and error, behind the fence. Unless the job goes on, the files that it
// held are released.
MUST_USE Status job_log_update(Db *db, const Job *job, Error *err);

// For anybody. ERR_CANCELLED if the job has started or ended since it was read.
MUST_USE Status job_log_cancel(Db *db, Job job, Error *err);

// Queues again the unfinished jobs whose leases have ended, but fails those that have been
// interrupted so often that they may be the cause.
MUST_USE Status job_log_recover(Db *db, Error *err);
MUST_USE Status job_log_cancel_table(Txn *txn, int64_t ref, const char *uuid, Error *err);
MUST_USE Status job_log_remove(Db *db, int64_t id, Error *err); // One that has ended.
// Drops old jobs, but for the last of each service of a table, by which the next is timed.
MUST_USE Status job_log_prune(Db *db, int64_t now_ms, Error *err);

// Appends gauges for Prometheus.
MUST_USE Status job_log_write_metrics(Db *db, Buffer *out, Error *err);
