#include "server/jobs/job_log.h"

#include "base/metrics.h"
#include "base/text.h"
#include "server/catalog/entries.h"
#include "server/db/counters.h"
#include "server/jobs/schedule.h"
#include "server/reclaim/reclaim.h"

#include <inttypes.h>

#define JOB_LIFETIME_MS (7 * DAY_MS)
#define SCHEDULED_JOBS_KEPT 20 // For each table and service.
#define CRASHES_MAX 5

// Grants go by where a table is now, and its readers may not know where it was before.
#define PRESENT(column)                                                                            \
    " COALESCE((SELECT e." column                                                                  \
    " FROM entries e WHERE e.uuid = jobs.uuid AND e.ref = jobs.ref AND e.removed = 0), " column    \
    "),"
// clang-format off
#define SELECT_JOB_COLUMNS \
    "SELECT id, ref," PRESENT("namespace") PRESENT("name") " uuid, service, branch, is_full," \
    " dry_run, requested, reason, metadata_file, state, attempt, failures, deadline_ms," \
    " created_ms, started_ms, ended_ms, result, error, done, total," \
    " (SELECT r.name FROM refs r WHERE r.id = jobs.ref AND r.type = 'branch')"
// clang-format on
#define SELECT_JOBS SELECT_JOB_COLUMNS ", 0 FROM jobs"
#define IS_OPEN "state IN ('queued', 'running', 'waiting')"
#define HAS_LEASE "EXISTS (SELECT 1 FROM leases WHERE token = jobs.lease)"
// A dry run does not wait for a job that only waits.
#define MUST_WAIT                                                                                  \
    "EXISTS (SELECT 1 FROM jobs o WHERE o.state IN ('running', 'waiting')"                         \
    " AND o.service = jobs.service AND o.uuid || '' = jobs.uuid AND o.ref = jobs.ref"              \
    " AND (o.state = 'running' OR jobs.dry_run = 0))" // The || keeps it to the index of states.

static const char *const states[] = {"queued",    "running", "waiting",
                                     "completed", "failed",  "cancelled"};

const char *job_state_name(JobState state)
{
    return states[state];
}

bool job_has_ended(const Job *job)
{
    return job->state >= JOB_COMPLETED;
}

static Job job_from_row(const DbValue *row)
{
    Job job = {.id = row[0].integer,
               .table = {row[1].integer, row[2].text, row[3].text},
               .uuid = row[4].text,
               .service = row[5].text,
               .options = {row[6].text, row[7].integer, row[8].integer},
               .requested = row[9].integer,
               .reason = row[10].text,
               .metadata_file = row[11].text,
               .attempt = row[13].integer,
               .failures = row[14].integer,
               .deadline_ms = row[15].integer,
               .created_ms = row[16].integer,
               .started_ms = row[17].integer,
               .ended_ms = row[18].integer,
               .result = row[19].text,
               .error = row[20].text,
               .done = row[21].integer,
               .total = row[22].integer,
               .ref_name = row[23].text,
               .must_wait = row[24].integer};
    while (job.state < JOB_CANCELLED && !text_equal(states[job.state], row[12].text))
        job.state++;
    return job;
}

static Status read_jobs(Db *db, Statement query, Arena *arena, JobList *out, Error *err)
{
    DbRows rows;
    TRY(db_read(db, query, arena, &rows, err));
    *out = (JobList){0};
    for (size_t i = 0; i < rows.count; i++)
        VEC_PUSH(arena, *out, job_from_row(rows.items[i]));
    return OK;
}

static Status check_none_open(Txn *txn, const Job *job, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(txn_query(
        txn,
        SQL("SELECT 1 FROM (SELECT state FROM jobs WHERE uuid = $1 AND service = $2"
            " AND ref = $3 AND dry_run = 0 ORDER BY id DESC LIMIT 1) newest WHERE " IS_OPEN,
            db_text(job->uuid), db_text(job->service), db_int(job->table.ref)),
        &scratch, &rows, err));
    return rows.count ? FAIL(err, ERR_CONFLICT, "the table has such a job already") : OK;
}

static Status schedule_on_branch(Txn *txn, const Job *job, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Entry entry;
    TRY(entry_find_by_uuid(source_inside(txn), job->table.ref, job->uuid, &scratch, &entry, err));
    return entry.found ? schedule_add(txn, job->table.ref, job->uuid, err) : OK;
}

Status job_log_add(Db *db, Job *job, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(db, &txn, err));
    if (!job->requested)
        TRY(check_none_open(&txn, job, err));
    if (job->requested && job->table.ref != MAIN_REF)
        TRY(schedule_on_branch(&txn, job, err));
    TRY(counter_next(&txn, "jobs", &job->id, err));
    job->state = JOB_QUEUED;
    job->created_ms = clock_now_ms();
    int64_t added;
    TRY(txn_execute(
        &txn,
        SQL("INSERT INTO jobs (id, ref, uuid, namespace, name, service, branch, is_full, dry_run,"
            " requested, reason, metadata_file, state, failures, deadline_ms, created_ms, total)"
            " SELECT $1, ref, uuid, $4, $5, $6, $7, $8, $9, $10, $11, $12, 'queued', $13, $14, $15,"
            " $16 FROM schedule WHERE ref = $2 AND uuid = $3",
            db_int(job->id), db_int(job->table.ref), db_text(job->uuid),
            db_text(job->table.namespace), db_text(job->table.name), db_text(job->service),
            db_text(job->options.branch), db_int(job->options.full), db_int(job->options.dry_run),
            db_int(job->requested), db_text(job->reason), db_text(job->metadata_file),
            db_int(job->failures), db_int(job->deadline_ms), db_int(job->created_ms),
            db_int(job->total)),
        &added, err));
    if (!added)
        return FAIL(err, ERR_NO_TABLE, "Table does not exist: %s", job->table.name);
    return txn_commit(&txn, err);
}

Status job_log_get(Db *db, int64_t id, Arena *arena, Job *out, Error *err)
{
    JobList jobs;
    TRY(read_jobs(db, SQL(SELECT_JOBS " WHERE id = $1", db_int(id)), arena, &jobs, err));
    if (!jobs.count)
        return FAIL(err, ERR_NOT_FOUND, "Job does not exist: %" PRId64, id);
    *out = jobs.items[0];
    return OK;
}

Status job_log_list(Db *db, JobFilter filter, Arena *arena, JobList *out, Error *err)
{
    return read_jobs(
        db,
        SQL(SELECT_JOBS
            " WHERE id < $1 AND uuid = COALESCE($2, uuid)"
            " AND service = COALESCE($3, service)"
            " AND state = COALESCE($4, state) AND $6 IN (0, ref) ORDER BY id DESC LIMIT $5",
            db_int(filter.below_id), db_text(filter.uuid), db_text(filter.service),
            db_text(filter.state), db_int(filter.limit), db_int(filter.ref)),
        arena, out, err);
}

Status job_log_queued(Db *db, const char *service, Arena *arena, JobList *out, Error *err)
{
    return read_jobs(db,
                     SQL(SELECT_JOB_COLUMNS ", CASE WHEN " MUST_WAIT " THEN 1 ELSE 0 END"
                                            " FROM jobs WHERE state = 'queued' AND service = $1"
                                            " ORDER BY requested DESC, id LIMIT 64",
                         db_text(service)),
                     arena, out, err);
}

Status job_log_history(Db *db, int64_t ref, const char *uuid, const char *service, Arena *arena,
                       JobHistory *out, Error *err)
{
    JobList jobs;
    TRY(read_jobs(db,
                  SQL(SELECT_JOBS " WHERE uuid = $1 AND service = $2 AND ref = $3 AND dry_run = 0"
                                  " ORDER BY id DESC LIMIT 8",
                      db_text(uuid), db_text(service), db_int(ref)),
                  arena, &jobs, err));
    *out = (JobHistory){0};
    for (size_t i = 0; i < jobs.count; i++) {
        const Job *job = &jobs.items[i];
        if (!job_has_ended(job))
            out->open = job;
        else if (!out->last_ended)
            out->last_ended = job;
    }
    return OK;
}

Status job_log_start(Db *db, Leases *leases, Job *job, Lease *lease, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(txn_end) Txn txn = {0};
    int64_t changed;
    job->started_ms = clock_now_ms();
    job->state = JOB_RUNNING;
    job->attempt++;
    TRY(txn_begin(db, &txn, err));
    const Status status =
        lease_take(leases, &txn, arena_printf(&scratch, "job %" PRId64, job->id), lease, err);
    TRY(status == ERR_CONFLICT ? ERR_CANCELLED : status);
    TRY(txn_execute(
        &txn,
        SQL("UPDATE jobs SET state = 'running', attempt = $2, started_ms = $3, done = 0, lease = $4"
            " WHERE id = $1 AND state = 'queued' AND attempt = $2 - 1 AND NOT " MUST_WAIT,
            db_int(job->id), db_int(job->attempt), db_int(job->started_ms), db_int(lease->token)),
        &changed, err));
    if (!changed)
        return FAIL(err, ERR_CANCELLED, "the job cannot start now");
    return txn_commit(&txn, err);
}

static Status check_attempt(Txn *txn, const Job *job, bool needs_lease, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(txn_query(txn,
                  SQL("SELECT 1 FROM jobs WHERE id = $1 AND attempt = $2 AND " IS_OPEN
                      " AND ($3 = 0 OR " HAS_LEASE ")",
                      db_int(job->id), db_int(job->attempt), db_int(needs_lease)),
                  &scratch, &rows, err));
    return rows.count ? OK : FAIL(err, ERR_CANCELLED, "the job was cancelled or started again");
}

Status job_log_fence(Txn *txn, const Job *job, Error *err)
{
    return check_attempt(txn, job, true, err);
}

Status job_log_progress(Db *db, const Job *job, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(db, &txn, err));
    TRY(job_log_fence(&txn, job, err));
    TRY(txn_execute(&txn,
                    SQL("UPDATE jobs SET done = $2, total = $3 WHERE id = $1", db_int(job->id),
                        db_int(job->done), db_int(job->total)),
                    NULL, err));
    return txn_commit(&txn, err);
}

static Status prune_table(Txn *txn, const Job *job, Error *err)
{
    return txn_execute(
        txn,
        SQL("DELETE FROM jobs WHERE uuid = $1 AND service = $2 AND requested = 0"
            " AND ref = $4 AND NOT " IS_OPEN " AND id < (SELECT min(id) FROM (SELECT id FROM jobs"
            " WHERE uuid = $1 AND service = $2 AND ref = $4 ORDER BY id DESC LIMIT $3) newest)",
            db_text(job->uuid), db_text(job->service), db_int(SCHEDULED_JOBS_KEPT),
            db_int(job->table.ref)),
        NULL, err);
}

static Status update(Txn *txn, const Job *job, Error *err)
{
    const bool lets_go = job->state == JOB_QUEUED || job_has_ended(job);
    TRY(txn_execute(txn,
                    SQL("UPDATE jobs SET state = $2, attempt = attempt + $3, ended_ms = $4,"
                        " result = $5, error = $6 WHERE id = $1",
                        db_int(job->id), db_text(states[job->state]), db_int(lets_go),
                        db_int(job_has_ended(job) ? clock_now_ms() : 0), db_text(job->result),
                        db_text(job->error)),
                    NULL, err));
    if (!lets_go)
        return OK;
    TRY(txn_execute(txn,
                    SQL("DELETE FROM leases WHERE token = (SELECT lease FROM jobs WHERE id = $1)",
                        db_int(job->id)),
                    NULL, err));
    TRY(reclaim_release(txn, job->uuid, job->id, err));
    TRY(schedule_wake(txn, job->table.ref, job->uuid, err));
    return prune_table(txn, job, err);
}

static Status update_if_current(Db *db, const Job *job, bool needs_lease, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(db, &txn, err));
    TRY(check_attempt(&txn, job, needs_lease, err));
    TRY(update(&txn, job, err));
    return txn_commit(&txn, err);
}

Status job_log_update(Db *db, const Job *job, Error *err)
{
    return update_if_current(db, job, true, err);
}

Status job_log_cancel(Db *db, Job job, Error *err)
{
    job.state = JOB_CANCELLED;
    job.error = "cancelled on request";
    return update_if_current(db, &job, false, err);
}

Status job_log_recover(Db *db, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    JobList jobs;
    TRY(read_jobs(
        db, SQL_PLAIN(SELECT_JOBS " WHERE state IN ('running', 'waiting') AND NOT " HAS_LEASE),
        &scratch, &jobs, err));
    if (!jobs.count)
        return OK;
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(db, &txn, err));
    for (size_t i = 0; i < jobs.count; i++) {
        Job *job = &jobs.items[i];
        DbRows rows;
        TRY(txn_query(&txn,
                      SQL("UPDATE jobs SET crashes = crashes + $2"
                          " WHERE id = $1 AND attempt = $3 AND " IS_OPEN " RETURNING crashes",
                          db_int(job->id), db_int(job->state == JOB_RUNNING), db_int(job->attempt)),
                      &scratch, &rows, err));
        if (!rows.count) // Another process has just seen to it.
            continue;
        const bool gives_up = rows.items[0][0].integer >= CRASHES_MAX;
        job->state = gives_up ? JOB_FAILED : JOB_QUEUED;
        job->error = gives_up ? "the server died again and again while this job ran" : NULL;
        TRY(update(&txn, job, err));
    }
    return txn_commit(&txn, err);
}

Status job_log_cancel_table(Txn *txn, int64_t ref, const char *uuid, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows open;
    TRY(txn_query(txn,
                  SQL("SELECT id FROM jobs WHERE uuid = $1 AND ref = $2 AND " IS_OPEN,
                      db_text(uuid), db_int(ref)),
                  &scratch, &open, err));
    for (size_t i = 0; i < open.count; i++)
        TRY(reclaim_release(txn, uuid, open.items[i][0].integer, err));
    TRY(txn_execute(txn,
                    SQL("DELETE FROM leases WHERE token IN"
                        " (SELECT lease FROM jobs WHERE uuid = $1 AND ref = $2 AND " IS_OPEN ")",
                        db_text(uuid), db_int(ref)),
                    NULL, err));
    return txn_execute(
        txn,
        SQL("UPDATE jobs SET state = 'cancelled', ended_ms = $3,"
            " error = 'the table was dropped' WHERE uuid = $1 AND ref = $2 AND " IS_OPEN,
            db_text(uuid), db_int(ref), db_int(clock_now_ms())),
        NULL, err);
}

Status job_log_remove(Db *db, int64_t id, Error *err)
{
    return db_write(db, SQL("DELETE FROM jobs WHERE id = $1 AND NOT " IS_OPEN, db_int(id)), NULL,
                    err);
}

Status job_log_prune(Db *db, int64_t now_ms, Error *err)
{
    return db_write(
        db,
        SQL("DELETE FROM jobs WHERE ended_ms < $1 AND NOT " IS_OPEN
            " AND (dry_run <> 0 OR NOT EXISTS (SELECT 1 FROM schedule s"
            " WHERE s.ref = jobs.ref AND s.uuid = jobs.uuid) OR EXISTS (SELECT 1 FROM jobs o"
            " WHERE o.uuid = jobs.uuid AND o.service = jobs.service AND o.id > jobs.id"
            " AND o.ref = jobs.ref AND o.dry_run = 0))",
            db_int(now_ms - JOB_LIFETIME_MS)),
        NULL, err);
}

bool job_result_has(const Job *job, const char *key)
{
    SCOPED(arena_release) Arena scratch = {0};
    return job && job->result && strstr(job->result, arena_printf(&scratch, "\"%s\":", key));
}

Status job_log_write_metrics(Db *db, Buffer *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows open, backlog;
    TRY(db_read(
        db,
        SQL_PLAIN("SELECT service, state, COUNT(*) FROM jobs"
                  " WHERE state IN ('queued', 'running', 'waiting') GROUP BY service, state"),
        &scratch, &open, err));
    // A table with a backlog has an index job that is under way, or its last one failed.
    TRY(db_read(db,
                SQL_PLAIN("SELECT CAST(COALESCE(SUM(total - done), 0) AS BIGINT) FROM jobs j"
                          " JOIN schedule s ON s.ref = j.ref AND s.uuid = j.uuid"
                          " WHERE service = 'index' AND state IN ('queued', 'running', 'failed')"
                          " AND id = (SELECT MAX(id) FROM jobs WHERE uuid = j.uuid AND ref = j.ref"
                          "  AND service = 'index' AND dry_run = 0)"),
                &scratch, &backlog, err));
    metrics_write_family(out, "frazil_jobs", "gauge", "Jobs that have not ended.");
    for (size_t i = 0; i < open.count; i++) {
        const DbValue *row = open.items[i];
        metrics_write_sample(out, "frazil_jobs",
                             LABELS("service", row[0].text, "state", row[1].text), row[2].integer);
    }
    metrics_write_family(out, "frazil_index_backlog_rows", "gauge",
                         "Rows that the index service has found unindexed, and has yet to index.");
    metrics_write_sample(out, "frazil_index_backlog_rows", NULL, backlog.items[0][0].integer);
    return OK;
}
