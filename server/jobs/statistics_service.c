// Keeps a partition statistics file for the head of a partitioned table. It takes the place of our
// earlier one, and never of an engine's.
#include "server/jobs/rewriting.h"
#include "server/reclaim/reclaim.h"
#include "storage/services/partition_stats.h"

#include <inttypes.h>

#define REST_FACTOR 50 // A table rests at least so many times as long as its last job took.

// Why the snapshot, which may be NULL, gets no file; or NULL.
static const char *obstacle_of(const Metadata *metadata, const Snapshot *head)
{
    return !partition_stats_apply(metadata)         ? "the table is not partitioned"
           : !head                                  ? "the table has no snapshot"
           : partition_stats_of(metadata, head->id) ? "the head has its statistics"
                                                    : NULL;
}

static Status assess(const Subject *subject, const Job *last, Look *look, Verdict *out, Error *err)
{
    (void)look;
    (void)err;
    const Metadata *metadata = subject->table.metadata;
    *out = (Verdict){.run_ms = NEVER_MS,
                     .reason = subject->settings.statistics_enabled
                                   ? obstacle_of(metadata, metadata_head(metadata, MAIN_BRANCH))
                                   : "frazil.statistics.enabled is false"};
    if (out->reason)
        return OK;
    const int64_t took_ms = last && last->started_ms ? last->ended_ms - last->started_ms : 0;
    const int64_t interval_ms = subject->settings.statistics_interval_ms;
    out->reason = "the head has no partition statistics";
    out->run_ms = clock_after(last ? last->ended_ms : subject->table.created_ms,
                              interval_ms ? MAX(interval_ms, took_ms * REST_FACTOR) : 0);
    return OK;
}

typedef struct Filing {
    Run *run;
    int64_t snapshot_id;
    PartitionStats stats;
    bool is_filed;
} Filing;

static bool is_a_head(const Metadata *metadata, int64_t snapshot_id)
{
    for (size_t i = 0; i < metadata->refs.count; i++) {
        if (metadata->refs.items[i].snapshot_id == snapshot_id)
            return true;
    }
    return false;
}

static Status apply(void *context, Draft *draft, Error *err)
{
    Filing *filing = context;
    const Metadata *metadata = draft->metadata;
    filing->is_filed = metadata_snapshot(metadata, filing->snapshot_id) &&
                       !partition_stats_of(metadata, filing->snapshot_id);
    if (!filing->is_filed)
        return OK;
    json_t *update, *file = json_object();
    json_t *updates = updates_of("set-partition-statistics", draft->arena, &update);
    json_put_int(file, "snapshot-id", filing->snapshot_id);
    json_put_text(file, "statistics-path", filing->stats.location);
    json_put_int(file, "file-size-in-bytes", filing->stats.size);
    json_put(update, "partition-statistics", file);
    for (size_t i = 0; i < metadata->partition_statistics.count; i++) {
        const StatisticsFile *old = &metadata->partition_statistics.items[i];
        if (!partition_stats_are_ours(old) || is_a_head(metadata, old->snapshot_id))
            continue;
        json_array_extend(updates,
                          updates_of("remove-partition-statistics", draft->arena, &update));
        json_put_int(update, "snapshot-id", old->snapshot_id);
    }
    return draft_update(draft, updates, ORIGIN_SERVICE, err);
}

static Status record(void *context, Txn *txn, Error *err)
{
    const Filing *filing = context;
    const Job *job = &filing->run->job;
    TRY(job_log_fence(txn, job, err));
    return filing->is_filed ? reclaim_keep(txn, job->uuid, filing->stats.location, err) : OK;
}

static Status run(Run *run, Error *err)
{
    Bench *bench = ARENA_NEW(&run->arena, Bench);
    TRY(bench_open(run, &run->arena, bench, err));
    const char *obstacle = obstacle_of(bench->view.metadata, bench->view.snapshot);
    json_put_text(run->result, "note", obstacle);
    if (obstacle)
        return OK;
    Filing filing = {.run = run, .snapshot_id = bench->view.snapshot->id};
    json_put_text(run->result, "snapshot-id",
                  arena_printf(&run->arena, "%" PRId64, filing.snapshot_id));
    if (run->job.options.dry_run)
        return OK;
    TRY(partition_stats_write(&bench->output, &bench->view, &run->cancel, &run->arena,
                              &filing.stats, err));
    run_add_count(run, "partitions", filing.stats.partitions);
    json_put(run->result, "by-difference", json_boolean(filing.stats.by_difference));
    return commit_propose(run->workshop->coordinator, run->job.table.ref, run->job.uuid,
                          (Proposal){apply, record, &filing}, &run->arena, NULL, err);
}

const Service statistics_service = {.name = "statistics", .assess = assess, .run = run};
