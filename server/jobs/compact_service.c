// Compacts a table's data files, and then tidies its delete files and manifests.
#include "server/jobs/conversion.h"
#include "server/jobs/deferral.h"
#include "server/jobs/instalments.h"
#include "storage/services/delete_rewrite.h"
#include "storage/services/manifest_plan.h"

static Status assess(const Subject *subject, const Job *last, Look *look, Verdict *out, Error *err)
{
    (void)look;
    TableView view;
    KnownFaults known;
    CompactPolicy policy;
    Arena *arena = subject->arena;
    TRY(subject_open_main(subject, &view, err));
    TRY(faults_load(subject, compact_service.name, &view, &known, err));
    TRY(subject_policy(subject, COMPACT_SCHEDULED, false, &policy, err));
    policy.resting = &known.resting;
    const DeletePlan deletes =
        delete_plan(&view, &subject->settings, DELETES_MERGE, &known.resting, arena);
    Chore chore = {"delete files that are small or dangling", deletes.retired.count};
    if (!chore.count)
        chore = (Chore){"fragmented manifests",
                        manifest_plan(&view, &subject->settings, false, arena).count};
    TRY(instalments_assess(subject, last, &view, &policy, chore, out, err));
    faults_judge(&known, subject, last, out);
    return OK;
}

// A scheduled job's last step, which waits for writers as the others do.
typedef struct Tidying {
    Bench bench;
    DeleteRewrite deletes;
    Publication publication;
    size_t regrouped_manifests;
} Tidying;

typedef struct Progress {
    FaultTally tally;
    Instalments *instalments; // NULL once they are done.
    Tidying *tidying;
} Progress;

static Status make_change(void *context, const Output *output, const TableView *head, bool riding,
                          Arena *arena, Change *out, Error *err)
{
    (void)output;
    Tidying *tidying = context;
    *out = (Change){.operation = "replace", .summary = tidying->deletes.change.summary};
    if (delete_rewrite_fits(&tidying->deletes, head))
        *out = tidying->deletes.change;
    out->regrouped = manifest_plan(head, &tidying->bench.subject.settings, false, arena);
    if (riding && !regrouping_is_quick(&out->regrouped))
        return FAIL(err, ERR_CONFLICT, "writing the manifests again would take too long");
    tidying->regrouped_manifests = out->regrouped.count;
    return OK;
}

// Leaves `progress` with no tidying when there is nothing to publish.
static Status prepare_tidying(Run *run, Progress *progress, Error *err)
{
    Arena *arena = &run->arena;
    Tidying *tidying = ARENA_NEW(arena, Tidying);
    Bench *bench = &tidying->bench;
    KnownFaults known;
    TRY(bench_open(run, arena, bench, err));
    TRY(faults_load_for(run, &bench->subject, &bench->view, &known, err));
    const Settings *settings = &bench->subject.settings;
    const DeletePlan plan =
        delete_plan(&bench->view, settings, DELETES_MERGE, &known.resting, arena);
    TRY(delete_rewrite_run(&bench->output, &bench->view, run->workshop->indexes, &plan,
                           &run->cancel, arena, &tidying->deletes, err));
    tally_add_faults(&progress->tally, run, &tidying->deletes.faults);
    tidying->publication = (Publication){.run = run, .make = make_change, .context = tidying};
    if (!change_is_empty(&tidying->deletes.change) ||
        manifest_plan(&bench->view, settings, false, arena).count)
        progress->tidying = tidying;
    return OK;
}

static Status tidy(Run *run, Progress *progress, Error *err)
{
    if (!progress->tidying)
        TRY(prepare_tidying(run, progress, err));
    if (!progress->tidying)
        return OK;
    Publication *publication = &progress->tidying->publication;
    TRY(deferral_publish(publication, err));
    if (run->resume_ms)
        return OK;
    run_report_commit(run, publication->snapshot_id, &publication->removed, &publication->added);
    run_add_count(run, "rewritten-manifests", (int64_t)progress->tidying->regrouped_manifests);
    return OK;
}

static Status go_on(Run *run, Progress *progress, Error *err)
{
    if (progress->instalments)
        TRY(instalments_run(progress->instalments, err));
    if (run->resume_ms)
        return OK;
    progress->instalments = NULL;
    return run->job.requested ? conversion_run(run, DELETES_ALL, &progress->tally, err)
                              : tidy(run, progress, err);
}

static Status run(Run *run, Error *err)
{
    Progress *progress = run->state;
    if (!progress) {
        run->state = progress = ARENA_NEW(&run->arena, Progress);
        progress->instalments = instalments_new(run, false, &progress->tally);
    }
    const Status status = go_on(run, progress, err);
    return status == OK && run->resume_ms ? OK : tally_finish(&progress->tally, run, status, err);
}

const Service compact_service = {.name = "compact", .is_heavy = true, .assess = assess, .run = run};
