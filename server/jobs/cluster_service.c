// Keeps the rows of a table that has an order in that order, sorting only what is new.
#include "server/jobs/instalments.h"

static Status assess(const Subject *subject, const Job *last, Look *look, Verdict *out, Error *err)
{
    (void)look;
    *out = (Verdict){.run_ms = NEVER_MS, .reason = NO_ORDERING};
    CompactPolicy policy;
    const Status status = subject_policy(subject, COMPACT_SCHEDULED, true, &policy, err);
    TRY(status == ERR_IO || status == ERR_UNAVAILABLE ? status : OK);
    // Only a change to the table or its policy can mend this, and that brings another look.
    if (status != OK)
        out->reason = arena_strdup(subject->arena, err->message);
    if (!policy.ordering)
        return OK;

    TableView view;
    KnownFaults known;
    TRY(subject_open_main(subject, &view, err));
    TRY(faults_load(subject, cluster_service.name, &view, &known, err));
    policy.resting = &known.resting;
    TRY(instalments_assess(subject, last, &view, &policy, (Chore){0}, out, err));
    faults_judge(&known, subject, last, out);
    return OK;
}

typedef struct Progress {
    FaultTally tally;
    Instalments *instalments;
} Progress;

static Status run(Run *run, Error *err)
{
    Progress *progress = run->state;
    if (!progress) {
        run->state = progress = ARENA_NEW(&run->arena, Progress);
        progress->instalments = instalments_new(run, true, &progress->tally);
    }
    const Status status = instalments_run(progress->instalments, err);
    return status == OK && run->resume_ms ? OK : tally_finish(&progress->tally, run, status, err);
}

const Service cluster_service = {.name = "cluster", .is_heavy = true, .assess = assess, .run = run};
