#include "storage/services/expire.h"

#include "base/clock.h"
#include "base/text.h"
#include "storage/services/partition_stats.h"

#define SURPLUS_SHARE 10 // Archival waits for this share more than the metadata should hold.

typedef struct Planner {
    const Metadata *metadata;
    const Retention *retention;
    int64_t now_ms;
    Map retained, at_hand, on_a_ref; // Of snapshot ids. Those at hand stay in the metadata.
    Arena *scratch, *arena;
    Expiry expiry;
} Planner;

typedef VEC(const Snapshot *) Chain; // From a head backwards.

static Bytes id_of(const Snapshot *snapshot)
{
    return bytes_at(&snapshot->id, sizeof snapshot->id);
}

static int64_t old_at_ms(const Snapshot *snapshot, int64_t age_ms)
{
    return clock_after(clock_after(snapshot->timestamp_ms, age_ms), 1);
}

// Also notes when the answer will change.
static bool is_younger(Planner *planner, const Snapshot *snapshot, int64_t age_ms)
{
    if (old_at_ms(snapshot, age_ms) <= planner->now_ms)
        return false;
    planner->expiry.next_ms = MIN(planner->expiry.next_ms, old_at_ms(snapshot, age_ms));
    return true;
}

// What names the streaming writer that made a snapshot, or NULL.
static const char *streaming_writer(const Snapshot *snapshot, Arena *arena)
{
    const Properties *summary = &snapshot->summary;
    for (size_t i = 0; i < summary->count; i++) {
        const Property *property = &summary->items[i];
        if (text_starts_with(property->key, "kafka.connect.offsets"))
            return property->key;
        if (text_equal(property->key, "spark.sql.streaming.queryId"))
            return property->value;
        if (text_equal(property->key, "flink.job-id")) {
            const char *operator_id = properties_get(summary, "flink.operator-id");
            return arena_printf(arena, "%s %s", property->value, operator_id ? operator_id : "");
        }
    }
    return NULL;
}

int64_t expire_oldest_checkpoint_ms(const Metadata *metadata, const Settings *settings,
                                    int64_t now_ms)
{
    SCOPED(arena_release) Arena scratch = {0};
    Map writers = {0};
    int64_t oldest_ms = now_ms;
    for (size_t i = metadata->snapshots.count; i-- > 0;) {
        const Snapshot *snapshot = metadata->snapshots.items[i];
        const char *writer = streaming_writer(snapshot, &scratch);
        if (!writer || map_has(&writers, bytes_of(writer)))
            continue;
        map_entry(&writers, bytes_of(writer), &scratch);
        if (old_at_ms(snapshot, settings->clean_checkpoint_age_ms) > now_ms)
            oldest_ms = MIN(oldest_ms, snapshot->timestamp_ms);
    }
    return oldest_ms;
}

static int64_t or_default(int64_t value, int64_t usual)
{
    return value >= 0 ? value : usual;
}

int64_t expire_max_age_ms(const SnapshotRef *branch, const Settings *settings)
{
    return or_default(branch ? branch->max_snapshot_age_ms : -1, settings->max_snapshot_age_ms);
}

// These tell how much of a chain their rule keeps.

static size_t kept_for_writers(Planner *planner, Chain chain)
{
    Map writers = {0};
    size_t keep = 0;
    for (size_t i = 0; i < chain.count; i++) {
        const char *writer = streaming_writer(chain.items[i], planner->scratch);
        if (!writer || map_has(&writers, bytes_of(writer)))
            continue;
        map_entry(&writers, bytes_of(writer), planner->scratch);
        if (is_younger(planner, chain.items[i],
                       planner->retention->settings->clean_checkpoint_age_ms))
            keep = i + 1;
    }
    return keep;
}

// A reader whose snapshot a rollback left off the branch needs it, to learn what was undone. Its
// age counts from the next commit.
static void retain_abandoned(Planner *planner, const Hold *hold, Chain chain)
{
    const Snapshot *held = metadata_snapshot(planner->metadata, hold->snapshot_id), *next = NULL;
    for (size_t i = 0; held && i < chain.count; i++) {
        if (chain.items[i] == held)
            return;
        if (chain.items[i]->timestamp_ms > held->timestamp_ms)
            next = chain.items[i];
    }
    if (held && (!next || is_younger(planner, next, hold->max_age_ms)))
        map_entry(&planner->retained, id_of(held), planner->scratch);
}

static size_t kept_for_readers(Planner *planner, const char *branch, Chain chain)
{
    size_t most = 0;
    for (size_t i = 0; i < planner->retention->holds.count; i++) {
        const Hold *hold = &planner->retention->holds.items[i];
        if (!text_equal(hold->branch, branch))
            continue;
        retain_abandoned(planner, hold, chain);
        size_t keep = 1;
        while (keep < chain.count && chain.items[keep - 1]->id != hold->snapshot_id &&
               old_at_ms(chain.items[keep - 1], hold->max_age_ms) > planner->now_ms)
            keep++;
        if (keep > 1)
            is_younger(planner, chain.items[keep - 2], hold->max_age_ms);
        most = MAX(most, keep);
    }
    return most;
}

// Of the retained chain, the first `least` stay in the metadata whatever their age.
static void plan_archival(Planner *planner, Chain chain, size_t least, bool is_main)
{
    const Retention *retention = planner->retention;
    size_t stay = chain.count;
    while (stay > least &&
           old_at_ms(chain.items[stay - 1], retention->archive_min_age_ms) <= planner->now_ms)
        stay--;
    for (size_t i = 0; i < stay; i++)
        map_entry(&planner->at_hand, id_of(chain.items[i]), planner->scratch);

    int64_t wanted = MAX(retention->archive_max_snapshots / SURPLUS_SHARE, 1), ready_ms = 0;
    for (size_t i = chain.count; is_main && i-- > least;) {
        if (map_has(&retention->archived, id_of(chain.items[i])))
            continue;
        if (i >= stay)
            VEC_PUSH(planner->arena, planner->expiry.to_archive, chain.items[i]);
        ready_ms = MAX(ready_ms, old_at_ms(chain.items[i], retention->archive_min_age_ms));
        if (--wanted == 0)
            planner->expiry.archive_ms = ready_ms;
    }
}

static void retain_history(Planner *planner, const SnapshotRef *branch, const Snapshot *head)
{
    const Metadata *metadata = planner->metadata;
    const Settings *settings = planner->retention->settings;
    Chain chain = {0};
    // The bound on its length guards against a chain that loops.
    for (const Snapshot *at = head; at && chain.count < metadata->snapshots.count;
         at = metadata_snapshot(metadata, at->parent_id)) {
        VEC_PUSH(planner->scratch, chain, at);
        map_entry(&planner->on_a_ref, id_of(at), planner->scratch);
    }
    const int64_t age_ms = expire_max_age_ms(branch, settings);
    size_t least =
        (size_t)MAX(or_default(branch->min_snapshots_to_keep, settings->min_snapshots_to_keep), 1);
    size_t keep = least;
    while (keep < chain.count && is_younger(planner, chain.items[keep], age_ms))
        keep++;
    const size_t for_writers = kept_for_writers(planner, chain);
    const size_t for_readers = kept_for_readers(planner, branch->name, chain);
    keep = MAX(keep, MAX(for_writers, for_readers));
    chain.count = MIN(chain.count, keep);
    for (size_t i = 0; i < chain.count; i++)
        map_entry(&planner->retained, id_of(chain.items[i]), planner->scratch);

    least = MAX(MAX(least, for_writers), (size_t)planner->retention->archive_max_snapshots);
    // The archive expires by the rule of main, which would be too soon for such a branch.
    if (age_ms > expire_max_age_ms(metadata_ref(metadata, MAIN_BRANCH), settings))
        least = chain.count;
    plan_archival(planner, chain, least, text_equal(branch->name, MAIN_BRANCH));
}

static void retain_refs(Planner *planner)
{
    const Metadata *metadata = planner->metadata;
    for (size_t i = 0; i < metadata->refs.count; i++) {
        const SnapshotRef *ref = &metadata->refs.items[i];
        const Snapshot *head = metadata_snapshot(metadata, ref->snapshot_id);
        if (!head)
            continue;
        const int64_t age_ms =
            or_default(ref->max_ref_age_ms, planner->retention->settings->max_ref_age_ms);
        if (!text_equal(ref->name, MAIN_BRANCH) && !is_younger(planner, head, age_ms)) {
            VEC_PUSH(planner->arena, planner->expiry.refs, ref->name);
        } else if (ref->is_branch) {
            retain_history(planner, ref, head);
        } else {
            map_entry(&planner->retained, id_of(head), planner->scratch);
            map_entry(&planner->at_hand, id_of(head), planner->scratch);
        }
    }
}

// Statistics leave the metadata with their snapshot. Ours are made again for the head.
static void keep_statistics_at_hand(Planner *planner, const StatisticsFiles *files)
{
    for (size_t i = 0; i < files->count; i++) {
        const int64_t *id = &files->items[i].snapshot_id;
        if (!partition_stats_are_ours(&files->items[i]))
            map_entry(&planner->at_hand, bytes_at(id, sizeof *id), planner->scratch);
    }
}

Expiry expire_plan(const Metadata *metadata, const Retention *retention, int64_t now_ms,
                   Arena *arena)
{
    SCOPED(arena_release) Arena scratch = {0};
    Planner planner = {metadata,       retention,
                       now_ms,         .scratch = &scratch,
                       .arena = arena, .expiry = {.next_ms = NEVER_MS, .archive_ms = NEVER_MS}};
    retain_refs(&planner);
    if (retention->anchor) {
        map_entry(&planner.retained, id_of(retention->anchor), &scratch);
        map_entry(&planner.at_hand, id_of(retention->anchor), &scratch);
    }
    keep_statistics_at_hand(&planner, &metadata->statistics);
    keep_statistics_at_hand(&planner, &metadata->partition_statistics);
    for (size_t i = 0; i < metadata->snapshots.count; i++) {
        const Snapshot *snapshot = metadata->snapshots.items[i];
        const Bytes id = id_of(snapshot);
        if (map_has(&retention->archived, id) && !map_has(&planner.at_hand, id)) {
            VEC_PUSH(arena, planner.expiry.leaving_ids, snapshot->id);
            planner.expiry.archive_ms = now_ms;
        } else if (!map_has(&planner.retained, id)) {
            // A young snapshot that no ref reaches may be staged for an audit, or rolled back from.
            if (map_has(&planner.on_a_ref, id) ||
                !is_younger(&planner, snapshot, retention->settings->max_snapshot_age_ms))
                VEC_PUSH(arena, planner.expiry.snapshot_ids, snapshot->id);
        }
    }
    return planner.expiry;
}

json_t *expire_updates(const Expiry *expiry, Arena *arena)
{
    json_t *updates = json_give(json_array(), arena), *ids = json_array();
    for (size_t i = 0; i < expiry->refs.count; i++)
        json_array_append_new(updates, json_pack("{ssss}", "action", "remove-snapshot-ref",
                                                 "ref-name", expiry->refs.items[i]));
    for (size_t i = 0; i < expiry->snapshot_ids.count; i++)
        json_array_append_new(ids, json_integer(expiry->snapshot_ids.items[i]));
    for (size_t i = 0; i < expiry->leaving_ids.count; i++)
        json_array_append_new(ids, json_integer(expiry->leaving_ids.items[i]));
    json_array_append_new(updates,
                          json_pack("{ssso}", "action", "remove-snapshots", "snapshot-ids", ids));
    return updates;
}
