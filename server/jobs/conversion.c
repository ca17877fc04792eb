#include "server/jobs/conversion.h"

#include "base/text.h"
#include "server/jobs/deferral.h"
#include "server/jobs/rewriting.h"
#include "storage/services/delete_rewrite.h"
#include "storage/services/manifest_plan.h"

#define QUICK_MS (3 * SECOND_MS)
#define QUICK_NEW_ROWS 2000000 // In the files that came meanwhile, which would have to be read.
#define ROUNDS_MAX 4

typedef struct Round {
    Run *run;
    DeleteGoal goal;
    Bench bench;
    KnownFaults known;
    DeleteRewrite prepared;
    bool was_quick;
    Publication publication;

    // What the change came to.
    int64_t converted_files, indexed_files, regrouped_manifests;
    bool is_behind;
} Round;

static bool should_redo(Round *round, const TableView *head, bool fits)
{
    SCOPED(arena_release) Arena scratch = {0};
    const FileList fresh = fileset_subtract(head->files, round->bench.view.files, &scratch);
    double rows = 0;
    for (size_t i = 0; i < fresh.count; i++)
        rows += (double)fresh.items[i]->record_count;
    round->is_behind = !fits || (round->bench.subject.settings.deletes_convert &&
                                 files_of_kind(fresh, CONTENT_EQUALITY_DELETES, &scratch).count);
    return round->is_behind && round->was_quick && rows <= QUICK_NEW_ROWS;
}

static Status make_change(void *context, const Output *output, const TableView *head, bool riding,
                          Arena *arena, Change *out, Error *err)
{
    (void)riding;
    Round *round = context;
    Run *run = round->run;
    const Settings *settings = &round->bench.subject.settings;
    DeleteRewrite rewrite = round->prepared;
    const bool fits = delete_rewrite_fits(&rewrite, head);
    if (should_redo(round, head, fits)) {
        const DeletePlan plan =
            delete_plan(head, settings, round->goal, &round->known.resting, arena);
        TRY(delete_rewrite_run(output, head, run->workshop->indexes, &plan, &run->cancel, arena,
                               &rewrite, err));
        round->is_behind = false;
    } else if (!fits) {
        rewrite = (DeleteRewrite){.change.operation = "replace"};
    }
    *out = rewrite.change;
    // This commit is being made anyway, and an upsert stream leaves a manifest with each of its
    // own.
    if (!change_is_empty(out) || round->goal == DELETES_ALL)
        out->regrouped = manifest_plan(head, settings, round->goal == DELETES_ALL, arena);
    if (round->goal != DELETES_ALL && !regrouping_is_quick(&out->regrouped))
        out->regrouped.count = 0;
    round->converted_files = rewrite.converted_files;
    round->indexed_files = rewrite.indexed_files;
    round->regrouped_manifests = (int64_t)out->regrouped.count;
    return OK;
}

static void report_plan(Run *run, const DeletePlan *plan, size_t manifests)
{
    run_add_count(run, "converted-delete-files", (int64_t)plan->equality_files);
    run_add_count(run, "removed-delete-files", (int64_t)plan->retired.count);
    run_add_count(run, "rewritten-manifests", (int64_t)manifests);
}

static Status run_round(Round *round, FaultTally *tally, Arena *arena, Error *err)
{
    Run *run = round->run;
    Bench *bench = &round->bench;
    TRY(bench_open(run, arena, bench, err));
    TRY(faults_load_for(run, &bench->subject, &bench->view, &round->known, err));
    const Settings *settings = &bench->subject.settings;
    const DeletePlan plan =
        delete_plan(&bench->view, settings, round->goal, &round->known.resting, arena);
    const size_t manifests =
        round->goal == DELETES_ALL ? manifest_plan(&bench->view, settings, true, arena).count : 0;
    tally_add_skipped(tally, run, &plan.skipped);
    if (run->job.options.dry_run) {
        report_plan(run, &plan, manifests);
        return OK;
    }

    const int64_t started_ms = clock_steady_ms();
    TRY(delete_rewrite_run(&bench->output, &bench->view, run->workshop->indexes, &plan,
                           &run->cancel, arena, &round->prepared, err));
    round->was_quick = clock_steady_ms() - started_ms < QUICK_MS;
    tally_add_faults(tally, run, &round->prepared.faults);
    Publication *publication = &round->publication;
    *publication = (Publication){.run = run, .make = make_change, .context = round};
    // A job that is failing commits nothing for the manifests alone.
    if (!change_is_empty(&round->prepared.change) || (manifests && !tally->faults.files.count))
        TRY(deferral_publish_now(publication, err));
    run_report_commit(run, publication->snapshot_id, &publication->removed, &publication->added);
    run_add_count(run, "converted-delete-files", round->converted_files);
    run_add_count(run, "converted-by-index", round->indexed_files);
    run_add_count(run, "rewritten-manifests", round->regrouped_manifests);
    return OK;
}

Status conversion_run(Run *run, DeleteGoal goal, FaultTally *tally, Error *err)
{
    for (int rounds = 0; rounds < ROUNDS_MAX; rounds++) {
        SCOPED(arena_release) Arena arena = {0};
        Round *round = ARENA_NEW(&arena, Round);
        round->run = run;
        round->goal = goal;
        TRY(run_round(round, tally, &arena, err));
        if (!round->is_behind)
            break;
    }
    return OK;
}

// From the summary alone, so that other tables' loads read no manifest.
static bool may_have_equality_deletes(const Snapshot *head)
{
    const char *total = properties_get(&head->summary, "total-equality-deletes");
    return total
               ? !text_equal(total, "0")
               : text_equal(head->operation, "overwrite") || text_equal(head->operation, "delete");
}

bool conversion_is_near(Workshop *workshop, const Table *table, int64_t waited_ms)
{
    const Snapshot *head = metadata_head(table->metadata, MAIN_BRANCH);
    if (!head || !may_have_equality_deletes(head))
        return false;
    SCOPED(arena_release) Arena arena = {0};
    Subject subject;
    JobHistory history;
    Verdict verdict;
    Error ignored;
    const int64_t ref = table->name.ref;
    const char *uuid = table->metadata->uuid;
    if (subject_load(workshop, ref, uuid, &arena, &subject, &ignored) != OK ||
        !subject_has_services(&subject) || waited_ms >= subject.settings.deletes_load_wait_ms ||
        job_log_history(workshop->catalog->db, ref, uuid, deletes_service.name, &arena, &history,
                        &ignored) != OK ||
        (history.last_ended && history.last_ended->state == JOB_FAILED))
        return false;
    subject.table = *table; // It may have been converted already.
    return deletes_service.assess(&subject, NULL, &(Look){0}, &verdict, &ignored) == OK &&
           verdict.run_ms <= subject.now_ms && !verdict.skipped.count;
}
