#include "server/jobs/expiry_plan.h"

#include "base/clock.h"
#include "server/reclaim/reclaim.h"
#include "server/timeline/archive.h"
#include "server/timeline/consumers.h"
#include "server/timeline/history.h"

#define MAX_SNAPSHOTS_USUAL 1000
#define ENGINE_MEMORY_MS DAY_MS // For how long an engine's write counts as recent.

typedef struct Planning {
    Db *db;
    const Table *table;
    int64_t now_ms;
    Retention retention;
    Archived oldest, newest;
    const Snapshot *successor; // Of the newest, in the metadata; or that itself; or NULL.
    Arena *arena;
} Planning;

// Whoever says how long snapshots last expects engines to see them for so long.
static Status choose_limits(Planning *planning, const Policy *policy, Error *err)
{
    const Table *table = planning->table;
    const Settings *settings = &policy->settings;
    const SnapshotRef *main = metadata_ref(table->metadata, MAIN_BRANCH);
    const bool has_age =
        properties_get(&policy->properties, "history.expire.max-snapshot-age-ms") ||
        (main && main->max_snapshot_age_ms >= 0);
    int64_t most = settings->archive_max_snapshots, age_ms = settings->archive_min_age_ms;
    if (most < 0)
        most = has_age ? INT64_MAX : MAX_SNAPSHOTS_USUAL;
    // A merge takes only what is in the metadata, so a catalog branch has no archive.
    if (reclaim_obstacle(table, settings) || table->name.ref != MAIN_REF)
        most = INT64_MAX;
    if (age_ms < 0) {
        Activity activity;
        TRY(timeline_activity(planning->db, table->name.ref, table->metadata->uuid, &activity,
                              err));
        const int64_t written_ms = MAX(activity.write_ms, table->adopted ? table->created_ms : 0);
        age_ms = planning->now_ms - written_ms < ENGINE_MEMORY_MS ? HOUR_MS : MINUTE_MS;
    }
    planning->retention.archive_max_snapshots = most;
    planning->retention.archive_min_age_ms = age_ms;
    return OK;
}

// A consumer whose snapshot has expired cannot go on, whatever is kept for it.
static Status read_holds(Planning *planning, Error *err)
{
    const Table *table = planning->table;
    ConsumerHolds holds;
    TRY(consumers_holds(planning->db, table->name.ref, table->metadata->uuid, planning->arena,
                        &holds, err));
    for (size_t i = 0; i < holds.count; i++) {
        const ConsumerHold *hold = &holds.items[i];
        const Snapshot *snapshot;
        TRY(history_find(planning->db, table, hold->snapshot_id, planning->arena, &snapshot, err));
        if (snapshot || hold->snapshot_id == NO_SNAPSHOT)
            VEC_PUSH(planning->arena, planning->retention.holds,
                     (Hold){hold->branch, hold->snapshot_id, hold->max_age_ms});
    }
    return OK;
}

// Snapshots are listed in the order that they came, so only those up to the successor are asked
// for.
static Status read_archive(Planning *planning, Error *err)
{
    const Table *table = planning->table;
    TRY(archive_oldest(planning->db, table, planning->arena, &planning->oldest, err));
    TRY(archive_newest(planning->db, table, planning->arena, &planning->newest, err));
    const Snapshot *newest = planning->newest.snapshot;
    for (size_t i = table->metadata->snapshots.count; newest && i-- > 0;) {
        const Snapshot *snapshot = table->metadata->snapshots.items[i];
        if (!planning->successor &&
            (snapshot->parent_id == newest->id || snapshot->id == newest->id))
            planning->successor = snapshot;
        bool is_archived = false;
        if (planning->successor)
            TRY(archive_has(planning->db, table, snapshot->id, &is_archived, err));
        if (is_archived)
            map_entry(&planning->retention.archived, bytes_at(&snapshot->id, sizeof snapshot->id),
                      planning->arena);
    }
    return OK;
}

// The first position that a rule keeps, and when that will change.
typedef struct Kept {
    int64_t position, until_ms;
} Kept;

// Keeps what is younger than `age_ms`, from `first` on. With a `lag` of 1, a snapshot counts as
// young while the next one is.
static Status keep_young(const Planning *planning, int64_t first, int64_t age_ms, int64_t lag,
                         Kept *kept, Error *err)
{
    Archived young;
    const int64_t since_ms = planning->now_ms - age_ms;
    TRY(archive_next(planning->db, planning->table, MAX(first, planning->oldest.position) + lag,
                     since_ms, planning->arena, &young, err));
    if (!young.snapshot && lag && planning->successor->timestamp_ms >= since_ms)
        young = (Archived){planning->newest.position + 1, planning->successor};
    if (!young.snapshot || young.position - lag > kept->position)
        return OK;
    const int64_t until_ms = clock_after(clock_after(young.snapshot->timestamp_ms, age_ms), 1);
    kept->until_ms =
        young.position - lag < kept->position ? until_ms : MAX(kept->until_ms, until_ms);
    kept->position = young.position - lag;
    return OK;
}

static Status plan_archive(const Planning *planning, ExpiryPlan *out, Error *err)
{
    const Retention *retention = &planning->retention;
    const SnapshotRef *main = metadata_ref(planning->table->metadata, MAIN_BRANCH);
    Kept kept = {planning->newest.position + 1, NEVER_MS};
    out->is_cut_off = !planning->successor;
    const int64_t least = main && main->min_snapshots_to_keep >= 0
                              ? main->min_snapshots_to_keep
                              : retention->settings->min_snapshots_to_keep;
    if (planning->successor) // It may have been raised since the snapshots were archived.
        kept.position -= MAX(least - (int64_t)planning->table->metadata->snapshots.count, 0);
    if (planning->successor)
        TRY(keep_young(planning, 0, expire_max_age_ms(main, retention->settings), 0, &kept, err));
    for (size_t i = 0; planning->successor && i < retention->holds.count; i++) {
        const Hold *hold = &retention->holds.items[i];
        Archived held;
        TRY(archive_find(planning->db, planning->table, hold->snapshot_id, planning->arena, &held,
                         err));
        if (held.snapshot || hold->snapshot_id == NO_SNAPSHOT)
            TRY(keep_young(planning, held.position, hold->max_age_ms, 1, &kept, err));
    }
    out->archived_expired = MAX(kept.position - planning->oldest.position, 0);
    out->last_expired = out->archived_expired ? kept.position - 1 : 0;
    out->expiry.next_ms = MIN(out->expiry.next_ms, kept.until_ms);
    return OK;
}

Status expiry_plan(Db *db, const Table *table, const Policy *policy, int64_t now_ms, Arena *arena,
                   ExpiryPlan *out, Error *err)
{
    *out = (ExpiryPlan){.expiry = {.next_ms = NEVER_MS, .archive_ms = NEVER_MS}};
    if (!policy->settings.gc_enabled)
        return OK;
    Planning planning = {db, table, now_ms, .retention.settings = &policy->settings,
                         .arena = arena};
    TRY(choose_limits(&planning, policy, err));
    TRY(read_holds(&planning, err));
    TRY(read_archive(&planning, err));
    if (planning.oldest.snapshot && planning.newest.snapshot)
        TRY(plan_archive(&planning, out, err));
    if (out->last_expired < planning.newest.position)
        planning.retention.anchor = planning.successor;
    const int64_t archive_next_ms = out->expiry.next_ms;
    out->expiry = expire_plan(table->metadata, &planning.retention, now_ms, arena);
    out->expiry.next_ms = MIN(out->expiry.next_ms, archive_next_ms);
    out->archive_min_age_ms = planning.retention.archive_min_age_ms;
    return OK;
}
