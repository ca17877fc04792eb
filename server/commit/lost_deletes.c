#include "server/commit/lost_deletes.h"

#include "base/text.h"

#define LIST_BUDGET ((size_t)256 << 20)

// Spares writers that only copy on write the reading of any manifest.
static bool adds_deletes(Store *store, const Snapshot *snapshot)
{
    if (!text_equal(snapshot->operation, "overwrite") && !text_equal(snapshot->operation, "delete"))
        return false;
    SCOPED(arena_release) Arena scratch = arena_with_budget(LIST_BUDGET);
    ManifestFiles list;
    Error ignored;
    if (manifest_list_read(store, snapshot, &scratch, &list, &ignored) != OK)
        return false;
    for (size_t i = 0; i < list.count; i++) {
        if (list.items[i].holds_deletes && list.items[i].snapshot_id == snapshot->id)
            return true;
    }
    return false;
}

Status lost_deletes_check(const Draft *draft, int64_t snapshot_id, Error *err)
{
    const Storage *storage = &draft->catalog->storage;
    const Metadata *metadata = draft->metadata;
    const Snapshot *snapshot = metadata_snapshot(metadata, snapshot_id);
    const Snapshot *parent = snapshot ? metadata_snapshot(metadata, snapshot->parent_id) : NULL;
    if (!parent || metadata->format_version < 2 || !adds_deletes(storage->store, snapshot))
        return OK;

    // The new snapshot comes first: it is a head, so its set is the one worth caching.
    SCOPED(arena_release) Arena scratch = {0};
    const FileSet *before, *after;
    Error ignored;
    if (fileset_load(storage, metadata, snapshot, &scratch, &after, &ignored) != OK ||
        fileset_read(storage->store, metadata, parent, after, &scratch, &before, &ignored) != OK)
        return OK;
    const FileList added = fileset_subtract(after, before, &scratch);
    for (size_t i = 0; i < added.count; i++) {
        const Bytes target = file_target(added.items[i]);
        const char *path = target.size ? arena_string(&scratch, target) : NULL;
        if (path && !fileset_find(after, path) && !fileset_find(before, path))
            return FAIL(err, ERR_CONFLICT,
                        "Cannot delete rows of %s, which is no longer in the table", path);
    }
    return OK;
}
