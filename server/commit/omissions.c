#include "server/commit/omissions.h"

#include "base/text.h"
#include "storage/iceberg/paimon_owner.h"

#include <inttypes.h>

#define LIST_BUDGET ((size_t)256 << 20)

static bool is_asserted(const json_t *requirements, const char *branch)
{
    for (size_t i = 0; i < json_array_size(requirements); i++) {
        const json_t *requirement = json_array_get(requirements, i);
        if (text_equal(json_string_value(json_object_get(requirement, "ref")), branch))
            return true;
    }
    return false;
}

Status omissions_check_branches(const Metadata *before, const Metadata *after,
                                const json_t *requirements, Error *err)
{
    for (size_t i = 0; i < before->refs.count; i++) {
        const SnapshotRef *was = &before->refs.items[i];
        const Snapshot *first = metadata_head(after, was->name);
        if (!was->is_branch || !first || metadata_snapshot(before, first->id) ||
            is_asserted(requirements, was->name))
            continue;
        for (size_t steps = 0; steps < after->snapshots.count; steps++) {
            const Snapshot *parent = metadata_snapshot(after, first->parent_id);
            if (!parent || metadata_snapshot(before, parent->id))
                break;
            first = parent;
        }
        if (first->parent_id != NO_SNAPSHOT && first->parent_id != was->snapshot_id)
            return FAIL(err, ERR_CONFLICT,
                        "Requirement failed: branch %.200s has changed: expected id %" PRId64
                        " != %" PRId64,
                        was->name, first->parent_id, was->snapshot_id);
    }
    return OK;
}

// How many ids the snapshot's list hands out, or 0 if that cannot be told.
static int64_t count_listed_ids(Store *store, const Snapshot *snapshot)
{
    SCOPED(arena_release) Arena scratch = arena_with_budget(LIST_BUDGET);
    ManifestFiles list;
    Error ignored;
    if (manifest_list_read(store, snapshot, &scratch, &list, &ignored) != OK)
        return 0;
    Int128 end = snapshot->first_row_id;
    for (size_t i = 0; i < list.count; i++) {
        const ManifestFile *manifest = &list.items[i];
        if (!manifest->holds_deletes && manifest->first_row_id >= snapshot->first_row_id)
            end = MAX(end, (Int128)manifest->first_row_id + manifest->added_rows +
                               manifest->existing_rows);
    }
    return end <= INT64_MAX ? (int64_t)end - snapshot->first_row_id : 0;
}

static bool is_paimons_without_row_ids(const Draft *draft, const json_t *json)
{
    const Snapshot *snapshot;
    Error ignored;
    return json && draft->metadata->format_version >= 3 && !json_member(json, "first-row-id") &&
           snapshot_from_json(json, draft->arena, &snapshot, &ignored) == OK &&
           paimon_wrote(snapshot);
}

const json_t *omissions_count_row_ids(const Draft *draft, const json_t *updates)
{
    // Only the last can be raised, as the ids of those after it would follow from it.
    size_t last = json_array_size(updates);
    while (last && !update_is(json_array_get(updates, last - 1), "add-snapshot"))
        last--;
    const json_t *json =
        last ? json_object_get(json_array_get(updates, last - 1), "snapshot") : NULL;
    if (is_paimons_without_row_ids(draft, json)) {
        json_t *copy = json_give(json_deep_copy(updates), draft->arena);
        json_t *filled = json_object_get(json_array_get(copy, last - 1), "snapshot");
        json_put_int(filled, "first-row-id", draft->metadata->next_row_id);
        json_put_int(filled, "added-rows", 0);
        return copy;
    }
    const json_t *parent_id = json_member(json, "parent-snapshot-id");
    const Snapshot *parent =
        parent_id ? metadata_snapshot(draft->metadata, json_integer_value(parent_id)) : NULL;
    const Snapshot *snapshot;
    Error ignored;
    if (!parent || parent->first_row_id >= 0 || !json_member(json, "first-row-id") ||
        snapshot_from_json(json, draft->arena, &snapshot, &ignored) != OK ||
        snapshot->added_rows < 0)
        return updates;
    const int64_t count = count_listed_ids(draft->catalog->storage.store, snapshot);
    if (count <= snapshot->added_rows)
        return updates;
    json_t *copy = json_give(json_deep_copy(updates), draft->arena);
    json_put_int(json_object_get(json_array_get(copy, last - 1), "snapshot"), "added-rows", count);
    return copy;
}
