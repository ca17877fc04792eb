// Which manifests a scan draws on.
#include "base/text.h"
#include "storage/scan/plan.h"

#include <inttypes.h>

static Bytes copy_bound(Bytes bound, Arena *arena)
{
    return bound.data ? arena_copy(arena, bound) : bound;
}

static ManifestFile copy_listed(const ManifestFile *listed, Arena *arena)
{
    ManifestFile copy = *listed;
    copy.path = arena_strdup(arena, listed->path);
    copy.key_metadata = copy_bound(listed->key_metadata, arena);
    memset(&copy.partitions, 0, sizeof copy.partitions);
    for (size_t i = 0; i < listed->partitions.count; i++) {
        PartitionSummary summary = listed->partitions.items[i];
        summary.lower = copy_bound(summary.lower, arena);
        summary.upper = copy_bound(summary.upper, arena);
        VEC_PUSH(arena, copy.partitions, summary);
    }
    return copy;
}

static Status add_own_manifests(Store *store, const Snapshot *snapshot, Arena *arena,
                                ManifestFiles *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    ManifestFiles all;
    TRY(manifest_list_read(store, snapshot, &scratch, &all, err));
    for (size_t i = 0; i < all.count; i++) {
        ManifestFile *listed = &all.items[i];
        if (!snapshot->manifest_list) // Then only the entries tell who added them.
            listed->snapshot_id = snapshot->id;
        if (listed->snapshot_id == snapshot->id && !listed->holds_deletes)
            VEC_PUSH(arena, *out, copy_listed(listed, arena));
    }
    return OK;
}

// Oldest first.
static Status list_appended(const Scan *scan, Arena *arena, ManifestFiles *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    VEC(const Snapshot *) chain = {0};
    for (int64_t id = scan->snapshot->id; id != scan->start_id || id == NO_SNAPSHOT;) {
        const Snapshot *snapshot = metadata_snapshot(scan->metadata, id);
        if (!snapshot || chain.count == scan->metadata->snapshots.count)
            return FAIL(err, ERR_INVALID,
                        "Starting snapshot (exclusive) %" PRId64
                        " is not a parent ancestor of end snapshot %" PRId64,
                        scan->start_id, scan->snapshot->id);
        VEC_PUSH(&scratch, chain, snapshot);
        id = snapshot->parent_id;
    }
    for (size_t i = chain.count; i-- > 0;) {
        if (text_equal(chain.items[i]->operation, "append"))
            TRY(add_own_manifests(scan->storage.store, chain.items[i], arena, out, err));
    }
    return OK;
}

Status plan_manifests(const Scan *scan, Arena *arena, const ManifestFiles **out, Error *err)
{
    static const ManifestFiles none;
    const Snapshot *snapshot = scan->snapshot;
    *out = scan->files ? &scan->files->list : &none;
    if (scan->files || !snapshot)
        return OK;
    const Bytes key = bytes_of(
        arena_printf(arena, "manifests %s %d %" PRId64 " %" PRId64 " %s", scan->metadata->uuid,
                     scan->is_incremental, scan->start_id, snapshot->id,
                     snapshot->manifest_list ? snapshot->manifest_list : ""));
    *out = cache_get(scan->storage.cache, key, arena);
    if (*out)
        return OK;
    ManifestFiles *list = SHARED_IN(arena, ManifestFiles);
    if (scan->is_incremental)
        TRY(list_appended(scan, shared_arena(list), list, err));
    else
        TRY(manifest_list_read(scan->storage.store, snapshot, shared_arena(list), list, err));
    cache_put(scan->storage.cache, key, list);
    *out = list;
    return OK;
}
