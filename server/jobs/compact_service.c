// Compacts a table. The work is done at once, and published so that it yields to writers.
#include "base/text.h"
#include "server/jobs/deferral.h"
#include "server/reclaim/reclaim.h"
#include "storage/services/compact.h"

#include <inttypes.h>

#define OUTDATED_GROUPS "outdated-groups"
#define OVERTAKEN "overtaken-by-writers"
#define ROUNDS_MAX 3 // Of a requested compaction that loses to writers.

static int64_t count_files(const CompactPlan *plan)
{
    size_t files = 0;
    for (size_t i = 0; i < plan->groups.count; i++)
        files += plan->groups.items[i].files.count;
    return (int64_t)files;
}

static bool reported(const Job *job, const char *quoted_key)
{
    return job && job->result && strstr(job->result, quoted_key);
}

// A compaction that ran ahead of a burst of commits left out its tail, which may be too short to
// start another. So once the table is quiet, one more takes that in.
static Settings settings_after(const Subject *subject, const Job *last)
{
    Settings settings = subject->settings;
    if (reported(last, "\"" OVERTAKEN "\""))
        settings.compact_min_files = MIN(settings.compact_min_files, 2);
    return settings;
}

static Status assess(const Subject *subject, const Job *last, Look *look, Verdict *out, Error *err)
{
    const Metadata *metadata = subject->table.metadata;
    TableView view;
    TRY(view_open(&subject->workshop->catalog->storage, metadata,
                  metadata_head(metadata, MAIN_BRANCH), subject->arena, &view, err));
    CompactPlan plan = compact_plan(&view, &subject->settings, COMPACT_SCHEDULED, subject->arena);
    const Settings lenient = settings_after(subject, last);
    const bool finishes_burst =
        !plan.groups.count && lenient.compact_min_files < subject->settings.compact_min_files;
    if (finishes_burst)
        plan = compact_plan(&view, &lenient, COMPACT_SCHEDULED, subject->arena);
    *out = (Verdict){.run_ms = NEVER_MS, .reason = plan.obstacle, .skipped = plan.skipped};
    const int64_t wanted_ms = look->wanted_ms ? look->wanted_ms : subject->now_ms;
    look->wanted_ms = 0;
    if (!plan.groups.count) {
        if (!out->reason)
            out->reason = "no partition has enough small files or deleted rows";
        return OK;
    }
    if (last && !last->requested && last->state == JOB_COMPLETED &&
        text_equal(last->metadata_file, metadata->file)) {
        out->reason = "rewriting the small files would not make them fewer";
        return OK;
    }

    // Where a writer replaced the files under the last one, working ahead would be wasted again.
    int64_t quiet_ms = 0;
    if (finishes_burst || reported(last, "\"" OUTDATED_GROUPS "\""))
        TRY(deferral_quiet_time(subject, &quiet_ms, err));
    out->deadline_ms = clock_after(wanted_ms, subject->settings.compact_max_delay_ms);
    out->run_ms = MIN(quiet_ms, out->deadline_ms);
    if (out->run_ms > subject->now_ms)
        look->wanted_ms = wanted_ms;
    out->reason =
        arena_printf(subject->arena, "files that are small or much deleted: %" PRId64 "%s",
                     count_files(&plan), look->wanted_ms ? "; waiting for quiet" : "");
    return OK;
}

typedef struct Round {
    Compaction compaction;
    Publication publication;
    size_t dropped_groups;
    bool has_waited, head_moved;
} Round;

static Status hold_file(void *context, const char *location, Error *err)
{
    const Run *run = context;
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(run->workshop->catalog->db, &txn, err));
    TRY(job_log_fence(&txn, &run->job, err));
    TRY(reclaim_hold(&txn, run->job.uuid, run->job.id, location, err));
    return txn_commit(&txn, err);
}

static Status make_change(void *context, const Output *output, const TableView *head, bool riding,
                          Arena *arena, Change *out, Error *err)
{
    Round *round = context;
    round->head_moved = head->snapshot != round->compaction.view.snapshot;
    return compact_change(&round->compaction, output, head, riding, arena, out,
                          &round->dropped_groups, err);
}

static void report(Run *run, const FileTotals *removed, const FileTotals *added)
{
    run_add_count(run, "rewritten-data-files", removed->data_files);
    run_add_count(run, "removed-delete-files", removed->delete_files);
    run_add_count(run, "removed-bytes", removed->size);
    if (!added)
        return;
    run_add_count(run, "added-data-files", added->data_files);
    run_add_count(run, "added-delete-files", added->delete_files);
    run_add_count(run, "added-bytes", added->size);
    run_add_count(run, "written-rows", added->records);
}

static Status publish(Run *run, Round *round, Error *err)
{
    const Compaction *compaction = &round->compaction;
    if (compaction->groups.count || (run->job.requested && compaction->failure == OK))
        TRY(deferral_publish(&round->publication, err));
    round->has_waited |= run->resume_ms != 0;
    if (run->resume_ms)
        return OK;
    if (round->has_waited && round->head_moved)
        json_put(run->result, OVERTAKEN, json_true());
    report(run, &round->publication.removed, &round->publication.added);
    if (round->publication.snapshot_id)
        json_put_text(run->result, "snapshot-id",
                      arena_printf(&run->arena, "%" PRId64, round->publication.snapshot_id));
    if (compaction->skipped.count)
        json_put(run->result, "skipped-files", skipped_files_to_json(&compaction->skipped));
    if (compaction->failure != OK)
        *err = compaction->cause;
    return compaction->failure;
}

static void report_plan(Run *run, const CompactPlan *plan)
{
    FileTotals totals = {0};
    for (size_t i = 0; i < plan->groups.count; i++) {
        for (size_t j = 0; j < plan->groups.items[i].files.count; j++)
            file_totals_add(&totals, plan->groups.items[i].files.items[j]);
    }
    report(run, &totals, NULL);
    if (plan->skipped.count)
        json_put(run->result, "skipped-files", skipped_files_to_json(&plan->skipped));
}

// Leaves the run with no state when there is nothing to publish.
static Status rewrite(Run *run, Error *err)
{
    Subject subject;
    TableView view;
    TRY(subject_load(run->workshop, run->job.table.ref, run->job.uuid, &run->arena, &subject, err));
    TRY(run_open_view(run, &subject, &view, err));
    const CompactGoal goal = run->job.options.full ? COMPACT_FULL
                             : run->job.requested  ? COMPACT_REQUESTED
                                                   : COMPACT_SCHEDULED;
    JobHistory history;
    TRY(job_log_history(run->workshop->catalog->db, run->job.table.ref, run->job.uuid,
                        run->job.service, &run->arena, &history, err));
    const Settings settings = settings_after(&subject, history.last_ended);
    const CompactPlan plan = compact_plan(&view, &settings, goal, &run->arena);
    json_put_text(run->result, "note", plan.obstacle);
    if (run->job.options.dry_run || plan.obstacle) {
        report_plan(run, &plan);
        return OK;
    }
    const Output output = {view.storage.store, view.metadata, subject.settings, hold_file, run};
    Round *round = ARENA_NEW(&run->arena, Round);
    round->publication = (Publication){.run = run, .make = make_change, .context = round};
    run->state = round;
    return compact_run(&output, &view, &plan, goal, &run->cancel, &run->arena, &round->compaction,
                       err);
}

static Status run(Run *run, Error *err)
{
    for (int rounds = 1;; rounds++, run->state = NULL) {
        if (!run->state)
            TRY(rewrite(run, err));
        Round *round = run->state;
        if (!round)
            return OK;
        TRY(publish(run, round, err));
        if (run->resume_ms || !round->dropped_groups)
            return OK;
        run_add_count(run, OUTDATED_GROUPS, (int64_t)round->dropped_groups);
        if (!run->job.requested) // The next look at the table finds what is left.
            return OK;
        if (rounds == ROUNDS_MAX)
            return FAIL(err, ERR_CONFLICT, "writers kept replacing the files being compacted");
    }
}

const Service compact_service = {.name = "compact", .is_heavy = true, .assess = assess, .run = run};
