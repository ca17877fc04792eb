#include "server/jobs/instalments.h"

#include "base/text.h"
#include "server/jobs/deferral.h"
#include "server/jobs/delegation.h"
#include "storage/iceberg/cluster_by.h"
#include "storage/services/compact.h"
#include "storage/services/manifest_plan.h"

#define OUTDATED_GROUPS "outdated-groups"
#define OVERTAKEN "overtaken-by-writers"
#define ROUNDS_MAX 3 // Of a requested job that loses to writers.
// An instalment ends after this many files' worth of the target size, or this long.
#define INSTALMENT_TARGET_FILES 16
#define INSTALMENT_MS (30 * SECOND_MS)

// It lives in the run's arena, as its publication must.
typedef struct Instalment {
    Instalments *all;
    Arena *arena; // For its parts.
    Bench bench;
    Compaction compaction;
    Publication publication;
    size_t dropped_groups, regrouped_manifests;
    bool has_waited, head_moved;
} Instalment;

struct Instalments {
    Run *run;
    bool clusters;
    FaultTally *tally;
    int rounds;
    bool is_outdated; // Some group of this round was.

    Arena *plan_arena; // NULL between rounds.
    CompactPolicy policy;
    CompactPlan plan;
    size_t next_group;
    double done_size, total_size, group_end_size;

    Instalment *current; // Finished, and not yet published; or NULL.
    Status failure;      // Of the disk or the store, which ends the job after that one.
    Error cause;
    Status spark_failure; // Ends it once all that it does itself is done.
    Error spark_cause;
};

Status subject_policy(const Subject *subject, CompactGoal goal, bool clusters, CompactPolicy *out,
                      Error *err)
{
    *out = (CompactPolicy){.settings = &subject->settings, .goal = goal, .clusters = clusters};
    TRY(delegation_load(subject, &out->delegated, err));
    const char *by = properties_get(&subject->properties, CLUSTER_BY_PROPERTY);
    const Status status =
        ordering_of(subject->table.metadata, by, subject->arena, &out->ordering, err);
    return clusters ? status : OK;
}

// A job that ran ahead of a burst of commits left out its tail, which may be too short to start
// another. So once the table is quiet, one more takes that in.
static bool may_finish_burst(const Job *last, const CompactPolicy *policy)
{
    return job_result_has(last, OVERTAKEN) && policy->settings->compact_min_files > 2;
}

static CompactPlan plan_for(const TableView *view, CompactPolicy policy, bool finishes_burst,
                            Arena *arena)
{
    if (policy.clusters && !policy.ordering)
        return (CompactPlan){.obstacle = NO_ORDERING};
    // Two services that wanted the same files would waste each other's work.
    if (!policy.clusters && policy.ordering && policy.goal == COMPACT_SCHEDULED)
        return (CompactPlan){.obstacle = "the table has an order, so cluster rewrites its files"};
    Settings settings = *policy.settings;
    if (finishes_burst)
        settings.compact_min_files = 2;
    policy.settings = &settings;
    return compact_plan(view, &policy, arena);
}

Status instalments_assess(const Subject *subject, const Job *last, const TableView *view,
                          const CompactPolicy *policy, Chore chore, Verdict *out, Error *err)
{
    CompactPlan plan = plan_for(view, *policy, false, subject->arena);
    const bool finishes_burst =
        !plan.groups.count && !chore.count && may_finish_burst(last, policy);
    if (finishes_burst)
        plan = plan_for(view, *policy, true, subject->arena);
    if (plan.groups.count)
        chore = (Chore){policy->clusters ? "files that are out of order or much deleted"
                                         : "files that are small, much deleted or Avro",
                        compact_plan_file_count(&plan)};
    *out = (Verdict){.run_ms = NEVER_MS, .reason = plan.obstacle, .skipped = plan.skipped};
    if (!out->reason)
        out->reason = policy->clusters ? "no partition has enough that is out of order or deleted"
                                       : "no partition has enough small files or deleted rows";
    if (!chore.count)
        return OK;
    if (last && !last->requested && last->state == JOB_COMPLETED &&
        text_equal(last->metadata_file, subject->table.metadata->file) &&
        !job_result_has(last, "snapshot-id")) {
        out->reason = "rewriting the small files would not make them fewer";
        return OK;
    }
    // Where a writer replaced the files under the last one, working ahead would be wasted again.
    const int64_t max_delay_ms = subject->settings.compact_max_delay_ms;
    int64_t quiet_ms = 0;
    if (last && (finishes_burst || job_result_has(last, OUTDATED_GROUPS))) {
        TRY(deferral_quiet_time(subject, &quiet_ms, err));
        quiet_ms = MIN(quiet_ms, clock_after(last->ended_ms, max_delay_ms));
    }
    out->deadline_ms = clock_after(subject->now_ms, max_delay_ms);
    out->run_ms = quiet_ms;
    out->reason = arena_printf(subject->arena, "%s: %zu%s", chore.what, chore.count,
                               out->run_ms > subject->now_ms ? "; waiting for quiet" : "");
    return OK;
}

Instalments *instalments_new(Run *run, bool clusters, FaultTally *tally)
{
    Instalments *all = ARENA_NEW(&run->arena, Instalments);
    *all = (Instalments){.run = run, .clusters = clusters, .tally = tally};
    return all;
}

static void report_plan(Run *run, const CompactPlan *plan)
{
    FileTotals totals = {0};
    for (size_t i = 0; i < plan->groups.count; i++) {
        for (size_t j = 0; j < plan->groups.items[i].files.count; j++)
            file_totals_add(&totals, plan->groups.items[i].files.items[j]);
    }
    run_add_count(run, "rewritten-data-files", totals.data_files);
    run_add_count(run, "removed-bytes", totals.size);
}

static Status make_plan(Instalments *all, Error *err)
{
    Run *run = all->run;
    Arena *arena = all->plan_arena = run_new_arena(run);
    Bench *bench = ARENA_NEW(arena, Bench);
    KnownFaults known;
    const CompactGoal goal = run->job.options.full ? COMPACT_FULL
                             : run->job.requested  ? COMPACT_REQUESTED
                                                   : COMPACT_SCHEDULED;
    TRY(bench_open(run, arena, bench, err));
    TRY(faults_load_for(run, &bench->subject, &bench->view, &known, err));
    TRY(subject_policy(&bench->subject, goal, all->clusters, &all->policy, err));
    CompactPolicy policy = all->policy;
    policy.resting = &known.resting;
    JobHistory history;
    TRY(job_log_history(run->workshop->catalog->db, run->job.table.ref, run->job.uuid,
                        run->job.service, arena, &history, err));
    all->plan =
        plan_for(&bench->view, policy, may_finish_burst(history.last_ended, &policy), arena);

    json_put_text(run->result, "note", all->plan.obstacle);
    run_add_count(run, "rewritten-data-files", 0);
    tally_add_skipped(all->tally, run, &all->plan.skipped);
    all->spark_failure = delegation_run(run, bench, &policy, &all->plan, &all->spark_cause);
    if (all->spark_failure == ERR_CANCELLED)
        return FAIL(err, ERR_CANCELLED, "%s", all->spark_cause.message);

    all->next_group = 0;
    all->is_outdated = false;
    for (size_t i = 0; i < all->plan.groups.count; i++)
        all->total_size += all->plan.groups.items[i].size;
    run_report_progress(run, (int64_t)all->done_size, (int64_t)MIN(all->total_size, 0x1p62));
    return OK;
}

static void advance(void *context, double size)
{
    Instalments *all = context;
    all->done_size = MIN(all->done_size + size, all->group_end_size);
    run_report_progress(all->run, (int64_t)MIN(all->done_size, 0x1p62),
                        (int64_t)MIN(all->total_size, 0x1p62));
}

static Status make_change(void *context, const Output *output, const TableView *head, bool riding,
                          Arena *arena, Change *out, Error *err)
{
    Instalment *instalment = context;
    const Instalments *all = instalment->all;
    instalment->head_moved = head->snapshot != instalment->bench.view.snapshot;
    const Status status = compact_change(&instalment->compaction, output, head, riding, arena, out,
                                         &instalment->dropped_groups, err);
    // Flink's sink refers to no older file, so nothing is gained by waiting until it is quiet.
    if (status == ERR_CONFLICT && riding &&
        properties_get(&head->snapshot->summary, "flink.job-id"))
        atomic_store(&all->run->hurry, true);
    TRY(status);
    const bool is_thorough = all->run->job.requested && all->next_group == all->plan.groups.count;
    if (!change_is_empty(out))
        out->regrouped =
            manifest_plan(head, &instalment->bench.subject.settings, is_thorough, arena);
    if (riding && !regrouping_is_quick(&out->regrouped))
        out->regrouped.count = 0;
    instalment->regrouped_manifests = out->regrouped.count;
    return OK;
}

static Status rewrite_some(Instalments *all, Instalment *instalment, Error *err)
{
    Bench *bench = &instalment->bench;
    TRY(bench_open(all->run, instalment->arena, bench, err));
    bench->tools.advance = advance;
    bench->tools.context = all;
    // The plan's order may name columns that have gone since.
    CompactPolicy now;
    TRY(subject_policy(&bench->subject, all->policy.goal, all->clusters, &now, err));
    const Ordering *planned = all->policy.ordering;
    if ((planned ? planned->fingerprint : 0) != (now.ordering ? now.ordering->fingerprint : 0) ||
        output_obstacle(bench->view.metadata, instalment->arena)) {
        all->next_group = all->plan.groups.count;
        all->is_outdated = true;
    }

    compact_begin(&bench->tools, now.ordering, instalment->arena, &instalment->compaction);
    const int64_t end_ms = clock_steady_ms() + INSTALMENT_MS;
    const double end_size =
        all->done_size + (double)bench->subject.settings.target_file_size * INSTALMENT_TARGET_FILES;
    while (all->next_group < all->plan.groups.count && all->failure == OK &&
           all->done_size <= end_size && clock_steady_ms() < end_ms) {
        const CompactGroup *group = &all->plan.groups.items[all->next_group++];
        all->group_end_size = all->done_size + group->size;
        all->failure = compact_add_group(&instalment->compaction, group, &all->cause);
        advance(all, group->size);
    }
    tally_add_faults(all->tally, all->run, &instalment->compaction.faults);
    if (all->failure == ERR_CANCELLED ||
        (all->failure != OK && !instalment->compaction.groups.count))
        return FAIL(err, all->failure, "%s", all->cause.message);
    return compact_finish(&instalment->compaction, err);
}

static Status run_instalment(Instalments *all, Error *err)
{
    Run *run = all->run;
    if (!all->current) {
        Instalment *fresh = all->current = ARENA_NEW(&run->arena, Instalment);
        fresh->all = all;
        fresh->arena = run_new_arena(run);
        fresh->publication = (Publication){.run = run, .make = make_change, .context = fresh};
        TRY(rewrite_some(all, fresh, err));
    }
    Instalment *instalment = all->current;
    const Publication *publication = &instalment->publication;
    if (instalment->compaction.groups.count)
        TRY(deferral_publish(&instalment->publication, err));
    instalment->has_waited |= run->resume_ms != 0;
    if (run->resume_ms)
        return OK;
    if (instalment->has_waited && instalment->head_moved)
        json_put(run->result, OVERTAKEN, json_true());
    run_report_commit(run, publication->snapshot_id, &publication->removed, &publication->added);
    run_add_count(run, "rewritten-data-files", publication->removed.data_files);
    run_add_count(run, "rewritten-manifests", (int64_t)instalment->regrouped_manifests);
    if (instalment->dropped_groups)
        run_add_count(run, OUTDATED_GROUPS, (int64_t)instalment->dropped_groups);
    all->is_outdated |= instalment->dropped_groups > 0;
    arena_release(instalment->arena);
    all->current = NULL;
    return all->failure == OK ? OK : FAIL(err, all->failure, "%s", all->cause.message);
}

Status instalments_run(Instalments *all, Error *err)
{
    Run *run = all->run;
    for (;;) {
        if (!all->plan_arena)
            TRY(make_plan(all, err));
        if (run->job.options.dry_run) {
            report_plan(run, &all->plan);
            return OK;
        }
        while (!run->resume_ms && (all->current || all->next_group < all->plan.groups.count))
            TRY(run_instalment(all, err));
        if (run->resume_ms)
            return OK;
        arena_release(all->plan_arena);
        all->plan_arena = NULL;
        if (all->spark_failure != OK)
            return FAIL(err, all->spark_failure, "%s", all->spark_cause.message);
        if (!all->is_outdated || !run->job.requested) // The next look finds what is left.
            return OK;
        if (++all->rounds == ROUNDS_MAX)
            return FAIL(err, ERR_CONFLICT, "writers kept replacing the files being compacted");
    }
}
