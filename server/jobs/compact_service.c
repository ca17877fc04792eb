// Compacts a table, yielding to its writers: a scheduled compaction starts, and is published, only
// when the table is quiet or it has waited its longest.
#include "base/text.h"
#include "server/jobs/service.h"
#include "server/reclaim/reclaim.h"
#include "storage/services/compact.h"

#include <inttypes.h>

#define REWRITE_MEMORY_MS DAY_MS // For how long an engine's overwrite or delete counts as recent.
#define RECHECK_MAX_MS SECOND_MS // While waiting, in case the table's properties change.
#define ROUNDS_MAX 3             // Of a requested compaction that loses to writers.

// An engine that rewrites rows validates against the table just before it commits, and fails on its
// own if we have moved its files since it loaded the table. So for it, loads count too.
static Status find_quiet_time(const Subject *subject, int64_t *out_ms, Error *err)
{
    const Table *table = &subject->table;
    Activity activity;
    TRY(timeline_activity(subject->workshop->catalog->db, table->name.ref, table->metadata->uuid,
                          &activity, err));
    const int64_t commit_ms =
        activity.commit_ms || !table->adopted ? activity.commit_ms : table->created_ms;
    *out_ms = commit_ms ? clock_after(commit_ms, subject->settings.compact_quiet_ms) : 0;
    const int64_t loaded_ms = *workshop_load_time(subject->workshop, table->metadata->uuid);
    if (loaded_ms && subject->now_ms - activity.rewrite_ms < REWRITE_MEMORY_MS)
        *out_ms = MAX(*out_ms, clock_after(loaded_ms, subject->settings.compact_load_quiet_ms));
    return OK;
}

static int64_t count_files(const CompactPlan *plan)
{
    size_t files = 0;
    for (size_t i = 0; i < plan->groups.count; i++)
        files += plan->groups.items[i].files.count;
    return (int64_t)files;
}

static Status assess(const Subject *subject, const Job *last, Look *look, Verdict *out, Error *err)
{
    const Metadata *metadata = subject->table.metadata;
    TableView view;
    TRY(view_open(&subject->workshop->catalog->storage, metadata,
                  metadata_head(metadata, MAIN_BRANCH), subject->arena, &view, err));
    const CompactPlan plan =
        compact_plan(&view, &subject->settings, COMPACT_SCHEDULED, subject->arena);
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

    int64_t quiet_ms;
    TRY(find_quiet_time(subject, &quiet_ms, err));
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
    Run *run;
    Compaction compaction;
    // What the publication came to.
    Strings kept;
    FileTotals added, removed;
    int64_t snapshot_id;
    size_t dropped_groups;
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

static Status apply(void *context, Draft *draft, Error *err)
{
    Round *round = context;
    const char *branch = round->run->job.options.branch;
    *round = (Round){.run = round->run, .compaction = round->compaction};
    Output output;
    TableView head;
    Change change;
    TRY(draft_output(draft, &output, err));
    TRY(view_open(&draft->catalog->storage, draft->metadata, metadata_head(draft->metadata, branch),
                  draft->arena, &head, err));
    TRY(compact_change(&round->compaction, &output, &head, draft->arena, &change,
                       &round->dropped_groups, err));
    if (!change.removed.count)
        return OK;

    const Snapshot *snapshot;
    const Event event = {.origin = ORIGIN_SERVICE, .row_preserving = true};
    TRY(draft_add_to_branch(draft, branch, &change, event, &snapshot, err));
    round->snapshot_id = snapshot->id;
    for (size_t i = 0; i < change.added.count; i++) {
        file_totals_add(&round->added, &change.added.items[i]);
        VEC_PUSH(draft->arena, round->kept, change.added.items[i].path);
    }
    for (size_t i = 0; i < change.removed.count; i++)
        file_totals_add(&round->removed, change.removed.items[i]);
    return OK;
}

static Status record(void *context, Txn *txn, Error *err)
{
    const Round *round = context;
    TRY(job_log_fence(txn, &round->run->job, err));
    for (size_t i = 0; i < round->kept.count; i++)
        TRY(reclaim_keep(txn, round->run->job.uuid, round->kept.items[i], err));
    return OK;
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
        TRY(commit_propose(run->workshop->coordinator, run->job.table.ref, run->job.uuid,
                           (Proposal){apply, record, round}, &run->arena, NULL, err));
    report(run, &round->removed, &round->added);
    if (round->snapshot_id)
        json_put_text(run->result, "snapshot-id",
                      arena_printf(&run->arena, "%" PRId64, round->snapshot_id));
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
    const CompactPlan plan = compact_plan(&view, &subject.settings, goal, &run->arena);
    json_put_text(run->result, "note", plan.obstacle);
    if (run->job.options.dry_run || plan.obstacle) {
        report_plan(run, &plan);
        return OK;
    }
    const Output output = {view.storage.store, view.metadata, subject.settings, hold_file, run};
    Round *round = ARENA_NEW(&run->arena, Round);
    round->run = run;
    run->state = round;
    return compact_run(&output, &view, &plan, goal, &run->cancel, &run->arena, &round->compaction,
                       err);
}

// Sets the run's `resume_ms` if it should go on waiting.
static Status wait_for_quiet(Run *run, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Subject subject;
    int64_t quiet_ms;
    TRY(subject_load(run->workshop, run->job.table.ref, run->job.uuid, &scratch, &subject, err));
    if (!subject_has_services(&subject))
        return FAIL(err, ERR_CANCELLED, "services were turned off");
    TRY(find_quiet_time(&subject, &quiet_ms, err));
    const int64_t longest_ms =
        clock_after(run->job.created_ms, subject.settings.compact_max_delay_ms);
    const int64_t publish_ms = MIN(quiet_ms, MIN(run->job.deadline_ms, longest_ms));
    if (publish_ms > subject.now_ms && !atomic_load(&run->hurry))
        run->resume_ms = MIN(publish_ms, subject.now_ms + RECHECK_MAX_MS);
    return OK;
}

static Status run(Run *run, Error *err)
{
    for (int rounds = 1;; rounds++, run->state = NULL) {
        if (!run->state)
            TRY(rewrite(run, err));
        Round *round = run->state;
        if (round && round->compaction.groups.count && !run->job.requested)
            TRY(wait_for_quiet(run, err));
        if (!round || run->resume_ms)
            return OK;
        TRY(publish(run, round, err));
        if (!round->dropped_groups)
            return OK;
        run_add_count(run, "outdated-groups", (int64_t)round->dropped_groups);
        if (!run->job.requested) // The next look at the table finds what is left.
            return OK;
        if (rounds == ROUNDS_MAX)
            return FAIL(err, ERR_CONFLICT, "writers kept replacing the files being compacted");
    }
}

const Service compact_service = {.name = "compact", .is_heavy = true, .assess = assess, .run = run};
