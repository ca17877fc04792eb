// Expires snapshots, and deletes the queued files whose grace has passed.
#include "server/jobs/service.h"
#include "server/reclaim/reclaim.h"
#include "storage/iceberg/update.h"
#include "storage/services/expire.h"

// Each run reads every retained manifest, so a busy table is cleaned only this often, unless its
// retention or its grace period is short enough to need more.
#define INTERVAL_MAX_MS (10 * MINUTE_MS)
#define FILES_LISTED_MAX 1000

static Status assess(const Subject *subject, const Job *last, Look *look, Verdict *out, Error *err)
{
    (void)look;
    const Settings *settings = &subject->settings;
    const Metadata *metadata = subject->table.metadata;
    *out = (Verdict){.run_ms = NEVER_MS, .reason = reclaim_obstacle(&subject->table, settings)};
    if (out->reason)
        return OK;
    const Expiry expiry = expire_plan(metadata, settings, subject->now_ms, subject->arena);
    const int64_t expiry_ms =
        expiry.refs.count || expiry.snapshot_ids.count ? subject->now_ms : expiry.next_ms;
    int64_t deletion_ms;
    TRY(reclaim_next_due(subject->workshop->catalog->db, metadata->uuid, settings, &deletion_ms,
                         err));

    out->run_ms = MIN(expiry_ms, deletion_ms);
    out->reason = out->run_ms == NEVER_MS    ? "nothing is due to expire or to be deleted"
                  : out->run_ms == expiry_ms ? "snapshots reach the end of their retention"
                                             : "files reach the end of their grace period";
    const int64_t shortest_ms = MIN(settings->clean_grace_ms, settings->max_snapshot_age_ms);
    if (last && out->run_ms != NEVER_MS)
        out->run_ms = MAX(out->run_ms, last->ended_ms + MIN(shortest_ms / 4, INTERVAL_MAX_MS));
    return OK;
}

typedef struct Expiring {
    Run *run;
    size_t refs, snapshots;
} Expiring;

// Planned in the table's turn, so that no ref can move between the plan and the commit.
static Status apply_expiry(void *context, Draft *draft, Error *err)
{
    Expiring *expiring = context;
    Table table = *draft->table;
    table.metadata = draft->metadata;
    Policy policy;
    TRY(policy_load(draft->catalog->db, &table, draft->arena, &policy, err));
    const Settings settings = policy.settings;
    const Expiry expiry = settings.gc_enabled
                              ? expire_plan(draft->metadata, &settings, draft->now_ms, draft->arena)
                              : (Expiry){0};
    expiring->refs = expiry.refs.count;
    expiring->snapshots = expiry.snapshot_ids.count;
    return draft_update(draft, expire_updates(&expiry, draft->arena), ORIGIN_SERVICE, err);
}

static Status fence(void *context, Txn *txn, Error *err)
{
    return job_log_fence(txn, &((Expiring *)context)->run->job, err);
}

static Status expire(Run *run, const Subject *subject, Sweep *sweep, Error *err)
{
    const Metadata *metadata = subject->table.metadata;
    const Expiry expiry = subject->settings.gc_enabled ? expire_plan(metadata, &subject->settings,
                                                                     subject->now_ms, &run->arena)
                                                       : (Expiry){0};
    Expiring expiring = {run, expiry.refs.count, expiry.snapshot_ids.count};
    if (expiring.refs || expiring.snapshots) {
        // While a head is damaged, the snapshots before it are the way back.
        TRY_WITH(reclaim_check_heads(run->workshop->catalog->storage.store, metadata, err), err,
                 "nothing was expired or deleted");
        if (sweep->dry_run) {
            TRY(metadata_update(metadata, expire_updates(&expiry, &run->arena), subject->now_ms,
                                &run->arena, &sweep->supposed, err));
            sweep->supposed = metadata_seal(sweep->supposed, metadata, &run->arena);
        } else {
            TRY(commit_propose(run->workshop->coordinator, run->job.table.ref, run->job.uuid,
                               (Proposal){apply_expiry, fence, &expiring}, &run->arena, NULL, err));
        }
    }
    run_add_count(run, "expired-snapshots", (int64_t)expiring.snapshots);
    run_add_count(run, "expired-refs", (int64_t)expiring.refs);
    return OK;
}

static Status run(Run *run, Error *err)
{
    Subject subject;
    Sweep sweep = {.dry_run = run->job.options.dry_run, .cancel = &run->cancel};
    TRY(subject_load(run->workshop, run->job.table.ref, run->job.uuid, &run->arena, &subject, err));
    TRY(expire(run, &subject, &sweep, err));
    TRY(reclaim_sweep(run->workshop->catalog, run->job.table.ref, run->job.uuid, &run->arena,
                      &sweep, err));

    run_add_count(run, "deleted-files", (int64_t)sweep.files.count);
    if (sweep.obstacle)
        json_put_text(run->result, "note",
                      arena_printf(&run->arena, "nothing is deleted: %s", sweep.obstacle));
    if (sweep.dry_run) {
        json_t *files = json_array();
        for (size_t i = 0; i < MIN(sweep.files.count, FILES_LISTED_MAX); i++)
            json_array_append_new(files, json_text(sweep.files.items[i]));
        json_put(run->result, "files", files);
    }
    return OK;
}

const Service clean_service = {.name = "clean", .assess = assess, .run = run};
