#include "storage/services/expire.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"

#define CHECKPOINT_LIFETIME_MS (7 * DAY_MS)

typedef struct Planner {
    const Metadata *metadata;
    const Settings *settings;
    int64_t now_ms;
    Map retained, on_a_ref; // Of snapshot ids.
    Arena *scratch;
    Expiry expiry;
} Planner;

static Bytes id_of(const Snapshot *snapshot)
{
    return bytes_at(&snapshot->id, sizeof snapshot->id);
}

// Also notes when the answer will change.
static bool is_younger(Planner *planner, const Snapshot *snapshot, int64_t age_ms)
{
    const int64_t old_at_ms = clock_after(clock_after(snapshot->timestamp_ms, age_ms), 1);
    if (old_at_ms <= planner->now_ms)
        return false;
    planner->expiry.next_ms = MIN(planner->expiry.next_ms, old_at_ms);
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

static int64_t or_default(int64_t value, int64_t usual)
{
    return value >= 0 ? value : usual;
}

static void retain_history(Planner *planner, const SnapshotRef *branch, const Snapshot *head)
{
    const Settings *settings = planner->settings;
    const int64_t least =
        or_default(branch->min_snapshots_to_keep, settings->min_snapshots_to_keep);
    const int64_t age_ms = or_default(branch->max_snapshot_age_ms, settings->max_snapshot_age_ms);
    VEC(const Snapshot *) chain = {0};
    Map writers = {0};
    size_t keep = 0;
    bool by_rule = true;
    // The bound on its length guards against a chain that loops.
    for (const Snapshot *at = head; at && chain.count < planner->metadata->snapshots.count;
         at = metadata_snapshot(planner->metadata, at->parent_id)) {
        VEC_PUSH(planner->scratch, chain, at);
        map_entry(&planner->on_a_ref, id_of(at), planner->scratch);
        by_rule =
            by_rule && ((int64_t)chain.count <= MAX(least, 1) || is_younger(planner, at, age_ms));
        const char *writer = streaming_writer(at, planner->scratch);
        const bool is_newest_checkpoint = writer && !map_has(&writers, bytes_of(writer));
        if (is_newest_checkpoint)
            map_entry(&writers, bytes_of(writer), planner->scratch);
        if (by_rule || (is_newest_checkpoint && is_younger(planner, at, CHECKPOINT_LIFETIME_MS)))
            keep = chain.count;
    }
    for (size_t i = 0; i < keep; i++)
        map_entry(&planner->retained, id_of(chain.items[i]), planner->scratch);
}

Expiry expire_plan(const Metadata *metadata, const Settings *settings, int64_t now_ms, Arena *arena)
{
    SCOPED(arena_release) Arena scratch = {0};
    Planner planner = {metadata, settings, now_ms, .scratch = &scratch, .expiry.next_ms = NEVER_MS};
    for (size_t i = 0; i < metadata->refs.count; i++) {
        const SnapshotRef *ref = &metadata->refs.items[i];
        const Snapshot *head = metadata_snapshot(metadata, ref->snapshot_id);
        if (!head)
            continue;
        if (!text_equal(ref->name, MAIN_BRANCH) &&
            !is_younger(&planner, head, or_default(ref->max_ref_age_ms, settings->max_ref_age_ms)))
            VEC_PUSH(arena, planner.expiry.refs, ref->name);
        else if (ref->is_branch)
            retain_history(&planner, ref, head);
        else
            map_entry(&planner.retained, id_of(head), &scratch);
    }
    for (size_t i = 0; i < metadata->snapshots.count; i++) {
        const Snapshot *snapshot = metadata->snapshots.items[i];
        if (map_has(&planner.retained, id_of(snapshot)))
            continue;
        // A young snapshot that no ref reaches may be staged for an audit, or rolled back from.
        if (map_has(&planner.on_a_ref, id_of(snapshot)) ||
            !is_younger(&planner, snapshot, settings->max_snapshot_age_ms))
            VEC_PUSH(arena, planner.expiry.snapshot_ids, snapshot->id);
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
    json_array_append_new(updates,
                          json_pack("{ssso}", "action", "remove-snapshots", "snapshot-ids", ids));
    return updates;
}
