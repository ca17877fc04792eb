// Turns equality deletes into position deletes as soon as they land. It does not wait for quiet:
// the writers that leave them refer to no older file, so their commits are rebased or retried over
// it.
#include "server/jobs/conversion.h"
#include "server/jobs/rewriting.h"

static Status assess(const Subject *subject, const Job *last, Look *look, Verdict *out, Error *err)
{
    (void)look;
    *out = (Verdict){.run_ms = NEVER_MS, .reason = "frazil.deletes.convert is false"};
    if (!subject->settings.deletes_convert)
        return OK;
    TableView view;
    TRY(subject_open_main(subject, &view, err));
    out->reason = "the table has no equality deletes";
    const FileList deletes = fileset_delete_files(view.files, subject->arena);
    if (!files_of_kind(deletes, CONTENT_EQUALITY_DELETES, subject->arena).count)
        return OK;

    KnownFaults known;
    TRY(faults_load(subject, deletes_service.name, &view, &known, err));
    const DeletePlan plan =
        delete_plan(&view, &subject->settings, DELETES_CONVERT, &known.resting, subject->arena);
    out->skipped = plan.skipped;
    out->reason = "the equality deletes cannot be converted";
    if (plan.equality_files) {
        out->run_ms = subject->now_ms;
        out->reason =
            arena_printf(subject->arena, "equality delete files: %zu", plan.equality_files);
    }
    faults_judge(&known, subject, last, out);
    return OK;
}

static Status run(Run *run, Error *err)
{
    FaultTally tally = {0};
    return tally_finish(&tally, run, conversion_run(run, DELETES_CONVERT, &tally, err), err);
}

const Service deletes_service = {
    .name = "deletes", .suits_branches = true, .assess = assess, .run = run};
