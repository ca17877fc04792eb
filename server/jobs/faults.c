#include "server/jobs/faults.h"

#include "base/text.h"

#define REST_MIN_MS (10 * SECOND_MS)
#define REST_MAX_MS DAY_MS
#define KEPT_MS (7 * DAY_MS) // After its rest, for a file that has not failed again.
#define FAILED_FILES "failed-files"

static bool is_live(const TableView *view, const char *path)
{
    const ContentFile deletes = content_file_new(CONTENT_EQUALITY_DELETES, FORMAT_PARQUET, path);
    return fileset_find(view->files, path) || fileset_find_same(view->files, &deletes);
}

Status faults_load(const Subject *subject, const char *service, const TableView *view,
                   KnownFaults *out, Error *err)
{
    *out = (KnownFaults){.retry_ms = NEVER_MS};
    DbRows rows;
    TRY(db_read(subject->workshop->catalog->db,
                SQL("SELECT location, reason, retry_ms FROM file_faults"
                    " WHERE ref = $1 AND uuid = $2 AND service = $3 ORDER BY location",
                    db_int(subject->table.name.ref), db_text(view->metadata->uuid),
                    db_text(service)),
                subject->arena, &rows, err));
    for (size_t i = 0; i < rows.count; i++) {
        const DbValue *row = rows.items[i];
        if (!is_live(view, row[0].text))
            continue;
        VEC_PUSH(subject->arena, out->files, (SkippedFile){row[0].text, row[1].text});
        if (row[2].integer > subject->now_ms) {
            map_entry(&out->resting, bytes_of(row[0].text), subject->arena);
            out->retry_ms = MIN(out->retry_ms, row[2].integer);
        }
    }
    return OK;
}

Status faults_load_for(Run *run, const Subject *subject, const TableView *view, KnownFaults *out,
                       Error *err)
{
    *out = (KnownFaults){.retry_ms = NEVER_MS};
    return run->job.requested ? OK : faults_load(subject, run->job.service, view, out, err);
}

void faults_judge(const KnownFaults *known, const Subject *subject, const Job *last,
                  Verdict *verdict)
{
    for (size_t i = 0; i < known->files.count; i++)
        VEC_PUSH(subject->arena, verdict->skipped, known->files.items[i]);
    if (verdict->run_ms == NEVER_MS && known->retry_ms != NEVER_MS)
        verdict->reason = "waiting to try again the files that could not be read";
    verdict->run_ms = MIN(verdict->run_ms, known->retry_ms);
    verdict->skips_back_off = job_result_has(last, FAILED_FILES);
}

static void copy_files(SkippedFiles *to, const SkippedFiles *from, Arena *arena)
{
    Map known = {0};
    for (size_t i = 0; from->count && i < to->count; i++)
        map_entry(&known, bytes_of(to->items[i].path), arena);
    for (size_t i = 0; i < from->count; i++) {
        if (!map_has(&known, bytes_of(from->items[i].path)))
            VEC_PUSH(arena, *to,
                     (SkippedFile){arena_strdup(arena, from->items[i].path),
                                   arena_strdup(arena, from->items[i].reason)});
    }
}

void tally_add_skipped(FaultTally *tally, Run *run, const SkippedFiles *skipped)
{
    copy_files(&tally->skipped, skipped, &run->arena);
}

void tally_add_faults(FaultTally *tally, Run *run, const Faults *faults)
{
    copy_files(&tally->faults.files, &faults->files, &run->arena);
    if (tally->faults.first == OK)
        tally->faults.first = faults->first;
}

static Status store_fault(Txn *txn, const Job *job, SkippedFile file, Error *err)
{
    return txn_execute(
        txn,
        SQL("INSERT INTO file_faults (ref, uuid, service, location, reason, rest_ms, retry_ms)"
            " VALUES ($1, $2, $3, $4, $5, $6, $7)"
            " ON CONFLICT (ref, uuid, service, location) DO UPDATE SET reason = $5,"
            " retry_ms = $7 + file_faults.rest_ms, rest_ms = CASE WHEN file_faults.rest_ms * 2 < $8"
            " THEN file_faults.rest_ms * 2 ELSE $8 END",
            db_int(job->table.ref), db_text(job->uuid), db_text(job->service), db_text(file.path),
            db_text(file.reason), db_int(REST_MIN_MS), db_int(clock_now_ms() + REST_MIN_MS),
            db_int(REST_MAX_MS)),
        NULL, err);
}

static Status store_faults(const Run *run, const SkippedFiles *files, bool tried_all, Error *err)
{
    const Job *job = &run->job;
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(run->workshop->catalog->db, &txn, err));
    TRY(txn_execute(
        &txn, SQL("DELETE FROM file_faults WHERE retry_ms < $1", db_int(clock_now_ms() - KEPT_MS)),
        NULL, err));
    if (tried_all)
        TRY(txn_execute(&txn,
                        SQL("DELETE FROM file_faults WHERE ref = $1 AND uuid = $2 AND service = $3",
                            db_int(job->table.ref), db_text(job->uuid), db_text(job->service)),
                        NULL, err));
    for (size_t i = 0; i < files->count; i++)
        TRY(store_fault(&txn, job, files->items[i], err));
    return txn_commit(&txn, err);
}

Status tally_finish(const FaultTally *tally, Run *run, Status status, Error *err)
{
    const Job *job = &run->job;
    const SkippedFiles *failed = &tally->faults.files;
    SkippedFiles shown = {0};
    copy_files(&shown, failed, &run->arena);
    copy_files(&shown, &tally->skipped, &run->arena);
    if (shown.count)
        json_put(run->result, "skipped-files", skipped_files_to_json(&shown));

    const bool tried_all =
        job->requested && status == OK && text_equal(job->options.branch, MAIN_BRANCH);
    Error unstored;
    if ((failed->count || tried_all) && !job->options.dry_run &&
        store_faults(run, failed, tried_all, &unstored) != OK && status == OK)
        return FAIL(err, ERR_IO, "%s", unstored.message);
    if (status != OK || !failed->count)
        return status;
    json_put_int(run->result, FAILED_FILES, (int64_t)failed->count);
    return FAIL(err, tally->faults.first, "%s", failed->items[0].reason);
}

Status faults_forget_branch(Txn *txn, int64_t ref, Error *err)
{
    return txn_execute(txn, SQL("DELETE FROM file_faults WHERE ref = $1", db_int(ref)), NULL, err);
}
