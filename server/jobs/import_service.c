// Brings an imported table up to date with its source.
#include "base/text.h"
#include "server/commit/importing.h"
#include "server/jobs/service.h"

static const char *obstacle_of(const Subject *subject, const char *branch)
{
    if (!properties_get(&subject->table.metadata->properties, IMPORT_SOURCE_PROPERTY))
        return "the table was not imported";
    return text_equal(branch, MAIN_BRANCH) ? NULL : "only main follows the source";
}

static Status assess(const Subject *subject, const Job *last, Look *look, Verdict *out, Error *err)
{
    (void)look, (void)err;
    *out = (Verdict){.run_ms = NEVER_MS, .reason = obstacle_of(subject, MAIN_BRANCH)};
    if (out->reason)
        return OK;
    if (!subject_is_following(subject)) {
        out->reason = "frazil.import.interval-ms is not set";
        return OK;
    }
    out->reason = "the source may have changed";
    out->run_ms = clock_after(last ? last->ended_ms : subject->table.created_ms,
                              subject->settings.import_interval_ms);
    return OK;
}

static Status fence(void *job, Txn *txn, Error *err)
{
    return job_log_fence(txn, job, err);
}

static Status run(Run *run, Error *err)
{
    Subject subject;
    TRY(subject_load(run->workshop, run->job.table.ref, run->job.uuid, &run->arena, &subject, err));
    const char *obstacle = obstacle_of(&subject, run->job.options.branch);
    json_put_text(run->result, "note", obstacle);
    if (obstacle)
        return OK;
    const Following following = {
        .is_dry_run = run->job.options.dry_run, .record = fence, .context = &run->job};
    Imported imported = {.table = subject.table};
    TRY(commit_import_again(run->workshop->coordinator, run->workshop->catalog, following,
                            &run->arena, &imported, err));
    run_add_count(run, "added-snapshots", imported.snapshots);
    return OK;
}

const Service import_service = {.name = "import", .assess = assess, .run = run};
