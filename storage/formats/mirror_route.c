#include "storage/formats/mirror_route.h"

#include "base/map.h"

typedef struct Router {
    const Metadata *metadata;
    SnapshotFinder finder;
    int64_t snapshot_id, logged_ms; // Where the route has come to.
    Arena *arena;
    Route *route;
} Router;

typedef VEC(const Snapshot *) Ancestors;

static Bytes key_of(const int64_t *id)
{
    return bytes_at(id, sizeof *id);
}

// Keeps those after the point at which the snapshot's line and the route's have parted. Where that
// has expired, it keeps those made since the route's last move.
static void cut_at_fork(const Router *router, const Snapshot *snapshot, Arena *scratch,
                        Ancestors *ancestors)
{
    Map behind = {0};
    for (const int64_t *id = &router->snapshot_id;
         *id != NO_SNAPSHOT && !map_has(&behind, key_of(id));) {
        const Snapshot *own = metadata_snapshot(router->metadata, *id);
        map_entry(&behind, key_of(id), scratch);
        id = own ? &own->parent_id : id;
    }
    for (size_t i = 0; i <= ancestors->count; i++) {
        const Snapshot *child = i ? ancestors->items[i - 1] : snapshot;
        if (map_has(&behind, key_of(&child->id)) || map_has(&behind, key_of(&child->parent_id))) {
            ancestors->count = i;
            return;
        }
    }
    while (ancestors->count &&
           ancestors->items[ancestors->count - 1]->timestamp_ms <= router->logged_ms)
        ancestors->count--;
}

// The newest first, back to where the route is, or has been.
static Status find_ancestors(const Router *router, const Snapshot *head, Arena *scratch,
                             Ancestors *out, Error *err)
{
    Map seen = {0};
    for (const Snapshot *snapshot = head; snapshot->parent_id != router->snapshot_id;) {
        const Bytes key = key_of(&snapshot->parent_id);
        const Snapshot *parent = metadata_snapshot(router->metadata, snapshot->parent_id);
        if (!parent && router->logged_ms >= 0 && snapshot->timestamp_ms >= router->logged_ms)
            TRY(router->finder.find(router->finder.context, snapshot->parent_id, router->arena,
                                    &parent, err));
        if (!parent || map_has(&seen, key)) {
            cut_at_fork(router, head, scratch, out);
            break;
        }
        map_entry(&seen, key, scratch);
        VEC_PUSH(scratch, *out, snapshot = parent);
    }
    return OK;
}

static void add(Router *router, const Snapshot *snapshot, int64_t time_ms)
{
    const Metadata *metadata = router->metadata;
    const Schema *schema = snapshot ? metadata_schema(metadata, snapshot->schema_id) : NULL;
    VEC_PUSH(router->arena, *router->route,
             (Waypoint){snapshot, schema ? schema : metadata->schema, time_ms, router->logged_ms});
    router->snapshot_id = snapshot_id_of(snapshot);
}

static Status go_to(Router *router, const Snapshot *snapshot, int64_t time_ms, int64_t logged_ms,
                    Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Metadata *metadata = router->metadata;
    const bool moves = snapshot_id_of(snapshot) != router->snapshot_id;
    Ancestors ancestors = {0};
    if (moves && snapshot)
        TRY(find_ancestors(router, snapshot, &scratch, &ancestors, err));
    for (size_t i = ancestors.count; i-- > 0;) {
        // One that the log would show, and does not, reached the branch with its descendant.
        const Snapshot *ancestor = ancestors.items[i];
        const bool came_along =
            ancestor->timestamp_ms < router->logged_ms ||
            (metadata->snapshot_log.count &&
             metadata->snapshot_log.items[0].timestamp_ms <= ancestor->timestamp_ms);
        add(router, ancestor,
            came_along ? MAX(time_ms, 0) - (int64_t)i - 1 : ancestor->timestamp_ms);
    }
    router->logged_ms = MAX(router->logged_ms, logged_ms);
    if (moves)
        add(router, snapshot, time_ms);
    return OK;
}

Status mirror_route(const Metadata *metadata, const MirrorMark *from, SnapshotFinder finder,
                    Arena *arena, Route *out, Error *err)
{
    *out = (Route){0};
    Router router = {metadata, finder, from->snapshot_id, from->logged_ms, arena, out};
    for (size_t i = 0; i < metadata->snapshot_log.count; i++) {
        const SnapshotLogEntry *entry = &metadata->snapshot_log.items[i];
        const Snapshot *snapshot = metadata_snapshot(metadata, entry->snapshot_id);
        if (snapshot && entry->timestamp_ms > router.logged_ms)
            TRY(go_to(&router, snapshot, entry->timestamp_ms, entry->timestamp_ms, err));
    }
    const Snapshot *head = metadata_head(metadata, MAIN_BRANCH);
    TRY(go_to(&router, head, metadata->last_updated_ms, router.logged_ms, err));
    if (!out->count || out->items[out->count - 1].schema != metadata->schema)
        VEC_PUSH(arena, *out,
                 (Waypoint){head, metadata->schema, metadata->last_updated_ms, router.logged_ms});
    return OK;
}
