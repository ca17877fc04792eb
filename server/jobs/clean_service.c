// Expires and archives snapshots, and deletes the queued files whose grace has passed.
#include "server/jobs/expiry_plan.h"
#include "server/jobs/mirror_report.h"
#include "server/jobs/service.h"
#include "server/reclaim/archival.h"
#include "server/timeline/archive.h"
#include "storage/iceberg/update.h"

// A deletion reads every manifest that the metadata reaches, so a busy table is cleaned only this
// often, unless its retention or its grace period is short enough to need more.
#define INTERVAL_MAX_MS (10 * MINUTE_MS)
#define ARCHIVED_AT_ONCE 1000
#define FILES_LISTED_MAX 1000

static Status plan_for(const Subject *subject, ExpiryPlan *out, Error *err)
{
    const Policy policy = {subject->properties, subject->origins, subject->settings};
    return expiry_plan(subject->workshop->catalog->db, &subject->table, &policy, subject->now_ms,
                       subject->arena, out, err);
}

static bool has_expired(const ExpiryPlan *plan)
{
    return plan->expiry.refs.count || plan->expiry.snapshot_ids.count || plan->last_expired;
}

static int64_t interval_ms(const Settings *settings)
{
    return MIN(MIN(settings->clean_grace_ms, settings->max_snapshot_age_ms) / 4, INTERVAL_MAX_MS);
}

static Status assess(const Subject *subject, const Job *last, Look *look, Verdict *out, Error *err)
{
    (void)look;
    const Settings *settings = &subject->settings;
    *out = (Verdict){.run_ms = NEVER_MS, .reason = reclaim_obstacle(&subject->table, settings)};
    if (out->reason)
        return OK;
    ExpiryPlan plan;
    int64_t deletion_ms = NEVER_MS, cleared_ms;
    TRY(plan_for(subject, &plan, err));
    if (subject->table.sharing != SHARING_WITH_MAIN)
        TRY(reclaim_next_due(subject->workshop->catalog->db, subject->table.metadata->uuid,
                             settings, &deletion_ms, err));
    TRY(mirror_cleared_until(subject, &cleared_ms, err));
    if (deletion_ms > clock_after(cleared_ms, settings->clean_grace_ms))
        deletion_ms = NEVER_MS; // The end of the mirror's job brings another look.
    const int64_t expiry_ms = has_expired(&plan) ? subject->now_ms : plan.expiry.next_ms;
    out->run_ms = MIN(expiry_ms, deletion_ms);
    out->reason = out->run_ms == NEVER_MS    ? "nothing is due to expire or to be deleted"
                  : out->run_ms == expiry_ms ? "snapshots reach the end of their retention"
                                             : "files reach the end of their grace period";
    int64_t archive_ms = plan.expiry.archive_ms;
    if (last) {
        out->run_ms = MAX(out->run_ms, last->ended_ms + interval_ms(settings));
        archive_ms =
            MAX(archive_ms, last->ended_ms + MIN(plan.archive_min_age_ms / 4, INTERVAL_MAX_MS));
    }
    if (archive_ms < out->run_ms)
        *out = (Verdict){.run_ms = archive_ms, .reason = "the metadata holds many old snapshots"};
    if (plan.is_cut_off)
        *out = (Verdict){.run_ms = subject->now_ms,
                         .reason = "an engine has expired snapshots newer than the archived ones"};
    return OK;
}

typedef struct Removal {
    Run *run;
    Table before;
    const Metadata *after;
    size_t refs, expired, leaving;
} Removal;

// Planned in the table's turn, so that no ref can move between the plan and the commit.
static Status apply_removal(void *context, Draft *draft, Error *err)
{
    Removal *removal = context;
    removal->before = *draft->table;
    removal->before.metadata = draft->metadata;
    Policy policy;
    ExpiryPlan plan;
    TRY(policy_load(draft->catalog->db, &removal->before, draft->arena, &policy, err));
    TRY(expiry_plan(draft->catalog->db, &removal->before, &policy, draft->now_ms, draft->arena,
                    &plan, err));
    removal->refs = plan.expiry.refs.count;
    removal->expired = plan.expiry.snapshot_ids.count;
    removal->leaving = plan.expiry.leaving_ids.count;
    TRY(draft_update(draft, expire_updates(&plan.expiry, draft->arena), ORIGIN_SERVICE, err));
    removal->after = draft->metadata;
    return OK;
}

static Status record_removal(void *context, Txn *txn, Error *err)
{
    const Removal *removal = context;
    TRY(job_log_fence(txn, &removal->run->job, err));
    return removal->leaving ? archive_keep_log(txn, &removal->before, removal->after, err) : OK;
}

static void report(Run *run, size_t refs, int64_t expired, size_t archived)
{
    run_add_count(run, "expired-snapshots", expired);
    run_add_count(run, "expired-refs", (int64_t)refs);
    run_add_count(run, "archived-snapshots", (int64_t)archived);
}

static Status foretell(Run *run, const Subject *subject, const ExpiryPlan *plan, Sweep *sweep,
                       Error *err)
{
    const Metadata *metadata = subject->table.metadata;
    Expiry expiry = plan->expiry;
    expiry.leaving_ids.count = 0; // That frees no file.
    report(run, expiry.refs.count, (int64_t)expiry.snapshot_ids.count + plan->archived_expired,
           expiry.to_archive.count);
    sweep->supposed_position = plan->last_expired;
    if (!expiry.refs.count && !expiry.snapshot_ids.count)
        return OK;
    TRY(metadata_update(metadata, expire_updates(&expiry, &run->arena), subject->now_ms,
                        &run->arena, &sweep->supposed, err));
    sweep->supposed = metadata_seal(sweep->supposed, metadata, &run->arena);
    return OK;
}

static Status carry_out(Run *run, const Subject *subject, const ExpiryPlan *plan, Error *err)
{
    Catalog *catalog = run->workshop->catalog;
    const Expiry *expiry = &plan->expiry;
    int64_t expired;
    TRY(archival_expire(catalog->db, &subject->table, plan->last_expired, &expired, err));
    report(run, 0, expired, 0);
    for (size_t done = 0; done < expiry->to_archive.count; done += ARCHIVED_AT_ONCE) {
        const size_t count = MIN(expiry->to_archive.count - done, ARCHIVED_AT_ONCE);
        run_report_progress(run, (int64_t)done, (int64_t)expiry->to_archive.count);
        TRY_WITH(archival_add(catalog, &subject->table, expiry->to_archive.items + done, count,
                              &run->cancel, err),
                 err, "archiving");
        report(run, 0, 0, count);
    }
    Removal removal = {.run = run};
    if (expiry->refs.count || expiry->snapshot_ids.count || expiry->to_archive.count ||
        expiry->leaving_ids.count)
        TRY(commit_propose(run->workshop->coordinator, run->job.table.ref, run->job.uuid,
                           (Proposal){apply_removal, record_removal, &removal}, &run->arena, NULL,
                           err));
    report(run, removal.refs, (int64_t)removal.expired, 0);
    return OK;
}

static Status add_lost(const Subject *subject, ExpiryPlan *plan, Error *err)
{
    Catalog *catalog = subject->workshop->catalog;
    int64_t lost;
    Archived oldest;
    TRY(archival_find_lost(catalog, &subject->table, &lost, err));
    if (lost <= plan->last_expired)
        return OK;
    TRY(archive_oldest(catalog->db, &subject->table, subject->arena, &oldest, err));
    plan->last_expired = lost;
    plan->archived_expired = lost + 1 - oldest.position;
    return OK;
}

// A scheduled run that is only for archiving leaves deletion until enough has come together.
static Status should_sweep(const Run *run, const Subject *subject, const ExpiryPlan *plan,
                           bool *out, Error *err)
{
    int64_t due_ms;
    TRY(reclaim_next_due(run->workshop->catalog->db, run->job.uuid, &subject->settings, &due_ms,
                         err));
    *out = run->job.requested || !plan->expiry.to_archive.count ||
           clock_after(due_ms, interval_ms(&subject->settings)) <= clock_now_ms();
    return OK;
}

static void report_sweep(Run *run, const Sweep *sweep)
{
    run_add_count(run, "deleted-files", (int64_t)sweep->files.count);
    if (sweep->obstacle)
        json_put_text(run->result, "note",
                      arena_printf(&run->arena, "nothing is deleted: %s", sweep->obstacle));
    if (!sweep->dry_run)
        return;
    json_t *files = json_array();
    for (size_t i = 0; i < MIN(sweep->files.count, FILES_LISTED_MAX); i++)
        json_array_append_new(files, json_text(sweep->files.items[i]));
    json_put(run->result, "files", files);
}

static Status report_mirror(Run *run, int64_t cleared_ms, Error *err)
{
    int64_t released_ms = 0;
    if (cleared_ms != NEVER_MS)
        TRY(reclaim_last_released(run->workshop->catalog->db, run->job.uuid, &released_ms, err));
    if (released_ms > MAX(cleared_ms, 0))
        json_put_text(run->result, "note", "some files wait for the mirror to let go of them");
    return OK;
}

static Status run(Run *run, Error *err)
{
    Catalog *catalog = run->workshop->catalog;
    Subject subject;
    ExpiryPlan plan;
    Sweep sweep = {.dry_run = run->job.options.dry_run, .cancel = &run->cancel};
    TRY(subject_load(run->workshop, run->job.table.ref, run->job.uuid, &run->arena, &subject, err));
    TRY(plan_for(&subject, &plan, err));
    if (subject.settings.gc_enabled && !plan.is_cut_off)
        TRY_WITH(add_lost(&subject, &plan, err), err, "nothing was expired or deleted");
    TRY(subject_confine(&subject, &catalog, err));
    // While a head is damaged, the snapshots before it are the way back.
    if (has_expired(&plan) || plan.expiry.to_archive.count)
        TRY_WITH(reclaim_check_heads(catalog->storage.store, subject.table.metadata, err), err,
                 "nothing was expired or deleted");
    TRY(sweep.dry_run ? foretell(run, &subject, &plan, &sweep, err)
                      : carry_out(run, &subject, &plan, err));
    bool sweeps;
    TRY(should_sweep(run, &subject, &plan, &sweeps, err));
    TRY(mirror_cleared_until(&subject, &sweep.cleared_ms, err));
    if (subject.table.sharing == SHARING_WITH_MAIN) { // The sweep is main's.
        sweeps = run->job.requested;
        sweep.supposed = NULL;
    }
    if (sweeps)
        TRY(reclaim_sweep(catalog, run->job.table.ref, run->job.uuid, &run->arena, &sweep, err));
    report_sweep(run, &sweep);
    return sweep.obstacle ? OK : report_mirror(run, sweep.cleared_ms, err);
}

const Service clean_service = {
    .name = "clean", .suits_branches = true, .assess = assess, .run = run};
