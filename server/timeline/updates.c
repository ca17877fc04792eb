#include "server/timeline/updates.h"

#include "base/text.h"

#include <inttypes.h>

static void add_event(Events *events, Origin origin, const char *heading, json_t *detail,
                      Arena *arena)
{
    Buffer text = {0};
    json_write(&text, detail);
    json_decref(detail);
    VEC_PUSH(arena, *events,
             (Event){.origin = origin,
                     .action = "update",
                     .snapshot_id = NO_SNAPSHOT,
                     .parent_id = NO_SNAPSHOT,
                     .heading = heading,
                     .detail = (const char *)buffer_move(&text, arena).data});
}

// Where archival broke the chain of parents, the later snapshot is taken to descend from the other.
static bool descends_from(const Metadata *metadata, const Snapshot *snapshot, const Snapshot *other)
{
    for (size_t steps = 0; snapshot->id != other->id; steps++) {
        const Snapshot *parent = metadata_snapshot(metadata, snapshot->parent_id);
        if (!parent || steps == metadata->snapshots.count)
            return snapshot->parent_id != NO_SNAPSHOT &&
                   snapshot->timestamp_ms > other->timestamp_ms;
        snapshot = parent;
    }
    return true;
}

static void describe_move(const Metadata *before, const SnapshotRef *ref, Origin origin,
                          Arena *arena, Events *events)
{
    const Snapshot *old = metadata_head(before, ref->name);
    const Snapshot *target = metadata_snapshot(before, ref->snapshot_id);
    if (old && old->id == ref->snapshot_id)
        return;
    // An engine that moves a branch forward is publishing. Our own route only rolls back, or
    // undoes that.
    if (ref->is_branch &&
        (!old || !target || (origin != ORIGIN_REQUEST && descends_from(before, target, old))))
        return;
    json_t *detail = json_object();
    json_put_text(detail, ref->is_branch ? "branch" : "savepoint", ref->name);
    json_put(detail, "snapshot-id", json_sprintf("%" PRId64, ref->snapshot_id));
    if (old)
        json_put(detail, "previous-snapshot-id", json_sprintf("%" PRId64, old->id));
    add_event(events, origin, ref->is_branch ? "rollback" : "savepoint", detail, arena);
}

void updates_describe(const Metadata *before, const Metadata *after, const json_t *updates,
                      Origin origin, bool needs_event, Arena *arena, Events *events)
{
    SCOPED(arena_release) Arena scratch = {0};
    const size_t event_count = events->count;
    Map actions = {0}, refs = {0};
    Strings names = {0};
    for (size_t i = 0; i < json_array_size(updates); i++) {
        const json_t *update = json_array_get(updates, i);
        const char *action = json_string_value(json_object_get(update, "action"));
        const char *name = json_string_value(json_object_get(update, "ref-name"));
        if (!map_has(&actions, bytes_of(action)))
            VEC_PUSH(&scratch, names, action);
        map_entry(&actions, bytes_of(action), &scratch);
        if (!text_equal(action, "set-snapshot-ref") || map_has(&refs, bytes_of(name)))
            continue;
        map_entry(&refs, bytes_of(name), &scratch);
        const SnapshotRef *ref = metadata_ref(after, name);
        if (ref)
            describe_move(before, ref, origin, arena, events);
    }
    if (needs_event && events->count == event_count)
        add_event(events, origin, "update", json_pack("{so}", "updates", json_texts(&names)),
                  arena);
}
