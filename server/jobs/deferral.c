#include "server/jobs/deferral.h"

#include "base/text.h"
#include "server/reclaim/reclaim.h"
#include "storage/write/row_map.h"

#define REWRITE_MEMORY_MS DAY_MS // For how long an engine's overwrite or delete counts as recent.
#define RECHECK_MAX_MS SECOND_MS // While waiting, in case the table's properties change.

// When the loads of a table with this activity stop counting; 0 if they do not count.
static Status find_settling(const Subject *subject, const Activity *activity, int64_t *out_ms,
                            Error *err)
{
    int64_t loaded_ms = 0;
    if (clock_now_ms() - activity->rewrite_ms < REWRITE_MEMORY_MS)
        TRY(loads_last(subject->workshop->loads, subject->table.metadata->uuid, &loaded_ms, err));
    *out_ms = loaded_ms ? clock_after(loaded_ms, subject->settings.compact_load_quiet_ms) : 0;
    return OK;
}

Status deferral_quiet_time(const Subject *subject, int64_t *out_ms, Error *err)
{
    const Table *table = &subject->table;
    Activity activity;
    TRY(timeline_activity(subject->workshop->catalog->db, table->name.ref, table->metadata->uuid,
                          &activity, err));
    const int64_t commit_ms =
        activity.commit_ms || !table->adopted ? activity.commit_ms : table->created_ms;
    int64_t loads_ms;
    TRY(find_settling(subject, &activity, &loads_ms, err));
    *out_ms = commit_ms ? clock_after(commit_ms, subject->settings.compact_quiet_ms) : 0;
    *out_ms = MAX(*out_ms, loads_ms);
    return OK;
}

static Status add_change(Publication *publication, Draft *draft, bool riding, Error *err)
{
    const char *branch = publication->run->job.options.branch;
    publication->snapshot_id = 0;
    publication->added = publication->removed = (FileTotals){0};
    publication->kept = (Strings){0};
    Output output;
    TableView head;
    Change change;
    TRY(draft_output(draft, &output, err));
    TRY(view_open(&draft->catalog->storage, draft->metadata, metadata_head(draft->metadata, branch),
                  draft->arena, &head, err));
    TRY(publication->make(publication->context, &output, &head, riding, draft->arena, &change,
                          err));
    if (change_is_empty(&change))
        return OK;

    const Snapshot *snapshot;
    const Event event = {.origin = ORIGIN_SERVICE,
                         .row_preserving = !publication->changes_rows,
                         .row_map = properties_get(&change.summary, ROW_MAP_KEY)};
    TRY(draft_add_to_branch(draft, branch, &change, event, &snapshot, err));
    publication->snapshot_id = snapshot->id;
    if (event.row_map)
        VEC_PUSH(draft->arena, publication->kept, event.row_map);
    for (size_t i = 0; i < change.added.count; i++) {
        file_totals_add(&publication->added, &change.added.items[i]);
        VEC_PUSH(draft->arena, publication->kept, change.added.items[i].path);
    }
    for (size_t i = 0; i < change.removed.count; i++)
        file_totals_add(&publication->removed, change.removed.items[i]);
    return OK;
}

static Status apply(void *publication, Draft *draft, Error *err)
{
    return add_change(publication, draft, false, err);
}

static Status check_may_ride(const Run *run, const Draft *draft, Error *err)
{
    const Snapshot *head = metadata_head(draft->metadata, run->job.options.branch);
    bool moved = false, rewrote = false;
    for (size_t i = 0; i < draft->events.count; i++) {
        const Event *event = &draft->events.items[i];
        if (event->origin != ORIGIN_ENGINE)
            continue;
        moved |= head && event->snapshot_id == head->id;
        rewrote |= text_equal(event->action, "overwrite") || text_equal(event->action, "delete");
    }
    if (!moved)
        return FAIL(err, ERR_CONFLICT, "no engine has just written to the branch");

    Subject subject;
    Activity activity;
    TRY(subject_load(run->workshop, run->job.table.ref, run->job.uuid, draft->arena, &subject,
                     err));
    TRY(timeline_activity(draft->catalog->db, run->job.table.ref, run->job.uuid, &activity, err));
    int64_t loads_ms;
    TRY(find_settling(&subject, &activity, &loads_ms, err));
    if (!subject_has_services(&subject) || (!rewrote && loads_ms > clock_now_ms()))
        return FAIL(err, ERR_CONFLICT, "another engine may be rewriting rows");
    return OK;
}

static Status ride(void *context, Draft *draft, Error *err)
{
    Publication *publication = context;
    TRY(check_may_ride(publication->run, draft, err));
    return add_change(publication, draft, true, err);
}

static Status record(void *context, Txn *txn, Error *err)
{
    const Publication *publication = context;
    const Job *job = &publication->run->job;
    TRY(job_log_fence(txn, job, err));
    for (size_t i = 0; i < publication->kept.count; i++)
        TRY(reclaim_keep(txn, job->uuid, publication->kept.items[i], err));
    return OK;
}

static Passengers *passengers_of(const Publication *publication)
{
    return coordinator_passengers(publication->run->workshop->coordinator);
}

Status deferral_publish_now(Publication *publication, Error *err)
{
    Run *run = publication->run;
    if (passengers_withdraw(passengers_of(publication), &publication->passenger)) {
        *err = publication->passenger.err;
        return publication->passenger.status;
    }
    return commit_propose(run->workshop->coordinator, run->job.table.ref, run->job.uuid,
                          (Proposal){apply, record, publication}, &run->arena, NULL, err);
}

static void withdraw(void *context)
{
    Publication *publication = context;
    passengers_withdraw(passengers_of(publication), &publication->passenger);
}

static void offer(Publication *publication)
{
    Run *run = publication->run;
    if (publication->passenger.table_uuid)
        return;
    publication->passenger = (Passenger){.ref = run->job.table.ref,
                                         .table_uuid = run->job.uuid,
                                         .proposal = {ride, record, publication}};
    // Clean-ups run newest first, so this comes before anything that `make` uses is freed.
    arena_defer(&run->arena, withdraw, publication);
    passengers_offer(passengers_of(publication), &publication->passenger);
}

static Status find_publish_time(const Run *run, int64_t *out_ms, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Subject subject;
    TRY(subject_load(run->workshop, run->job.table.ref, run->job.uuid, &scratch, &subject, err));
    if (!subject_has_services(&subject))
        return FAIL(err, ERR_CANCELLED, "services were turned off");
    TRY(deferral_quiet_time(&subject, out_ms, err));
    const int64_t longest_ms =
        clock_after(run->job.created_ms, subject.settings.compact_max_delay_ms);
    *out_ms = MIN(*out_ms, MIN(run->job.deadline_ms, longest_ms));
    return OK;
}

Status deferral_publish(Publication *publication, Error *err)
{
    Run *run = publication->run;
    int64_t publish_ms = 0;
    if (!run->job.requested && !atomic_load(&run->hurry) &&
        !passengers_has_arrived(passengers_of(publication), &publication->passenger))
        TRY(find_publish_time(run, &publish_ms, err));
    const int64_t now_ms = clock_now_ms();
    if (publish_ms <= now_ms)
        return deferral_publish_now(publication, err);
    offer(publication);
    run->resume_ms = MIN(publish_ms, now_ms + RECHECK_MAX_MS);
    return OK;
}
