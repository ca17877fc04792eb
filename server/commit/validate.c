#include "server/commit/validate.h"

#include "base/text.h"
#include "storage/scan/deletes.h"
#include "storage/write/constraints.h"

#include <inttypes.h>

#define LIST_BUDGET ((size_t)256 << 20)

// A file that we can never read does not stop its writer. One that we cannot read just now does.
static Status excuse_unreadable(Status status)
{
    return status == ERR_IO || status == ERR_UNAVAILABLE ? status : OK;
}

// Spares plain appends the reading of any file, and writers that copy on write that of manifests.
static Status find_adds_deletes(Store *store, const Snapshot *snapshot, bool *out, Error *err)
{
    *out = false;
    if (text_equal(snapshot->operation, "append") &&
        !properties_get(&snapshot->summary, "added-delete-files"))
        return OK;
    SCOPED(arena_release) Arena scratch = arena_with_budget(LIST_BUDGET);
    ManifestFiles list;
    TRY(manifest_list_read(store, snapshot, &scratch, &list, err));
    for (size_t i = 0; i < list.count; i++)
        *out |= list.items[i].holds_deletes && list.items[i].snapshot_id == snapshot->id;
    return OK;
}

static Status check_targets(const TableView *after, const FileSet *before, const ContentFile *file,
                            Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Strings targets;
    const Status status = deletes_read_targets(after, file, &scratch, &targets, err);
    if (status != OK)
        return excuse_unreadable(status);
    for (size_t i = 0; i < targets.count; i++) {
        const char *path = targets.items[i];
        if (fileset_find(after->files, path) || fileset_find(before, path))
            continue;
        const Snapshot *snapshot = after->snapshot;
        return FAIL(
            err, ERR_CONFLICT,
            "Cannot delete rows of %s, which is no longer in the table at snapshot %" PRId64, path,
            snapshot->parent_id == NO_SNAPSHOT ? snapshot->id : snapshot->parent_id);
    }
    return OK;
}

static Status check_only_vector(const FileSet *files, const ContentFile *vector, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *path = vector->referenced_data_file;
    const ContentFile *data = path ? fileset_find(files, path) : NULL;
    const FileList deletes = data ? fileset_deletes_for(files, data, &scratch) : (FileList){0};
    for (size_t i = 0; i < deletes.count; i++) {
        const ContentFile *other = deletes.items[i];
        if (other != vector && other->format == FORMAT_PUFFIN)
            return FAIL(err, ERR_CONFLICT,
                        "Cannot add a second deletion vector for %s: snapshot %" PRId64
                        " gave it one, in %s",
                        path, other->snapshot_id, other->path);
    }
    return OK;
}

// A rewrite of position delete files may carry along some that have long been dangling. One that
// takes equality deletes away needs its new deletes to reach their rows.
static bool only_carries_deletes(const Snapshot *snapshot, const FileSet *before,
                                 const FileSet *after)
{
    SCOPED(arena_release) Arena scratch = {0};
    return text_equal(snapshot->operation, "replace") &&
           !files_of_kind(fileset_subtract(before, after, &scratch), CONTENT_EQUALITY_DELETES,
                          &scratch)
                .count;
}

Status validate_deletes(const Draft *draft, int64_t snapshot_id, Error *err)
{
    const Storage *storage = &draft->catalog->storage;
    const Metadata *metadata = draft->metadata;
    const Snapshot *snapshot = metadata_snapshot(metadata, snapshot_id);
    const Snapshot *parent = snapshot ? metadata_snapshot(metadata, snapshot->parent_id) : NULL;
    bool adds_deletes = false;
    if (snapshot && (parent || snapshot->parent_id == NO_SNAPSHOT) && metadata->format_version > 1)
        TRY(excuse_unreadable(find_adds_deletes(storage->store, snapshot, &adds_deletes, err)));
    if (!adds_deletes)
        return OK;

    // The new snapshot comes first: it is a head, so its set is the one worth caching.
    SCOPED(arena_release) Arena scratch = {0};
    TableView after;
    const FileSet *before;
    Status status = view_open(storage, metadata, snapshot, &scratch, &after, err);
    if (status == OK)
        status =
            fileset_read(storage->store, metadata, parent, after.files, &scratch, &before, err);
    if (status != OK)
        return excuse_unreadable(status);
    const FileList added = fileset_subtract(after.files, before, &scratch);
    const bool may_dangle = only_carries_deletes(snapshot, before, after.files);
    for (size_t i = 0; i < added.count; i++) {
        const ContentFile *file = added.items[i];
        if (!parent && file->snapshot_id != snapshot->id)
            continue; // It is only carried along.
        if (file->content == CONTENT_POSITION_DELETES && !may_dangle)
            TRY(check_targets(&after, before, file, err));
        if (file->format == FORMAT_PUFFIN)
            TRY(check_only_vector(after.files, file, err));
    }
    return OK;
}

static Bytes id_key(const Snapshot *snapshot)
{
    return bytes_at(&snapshot->id, sizeof snapshot->id);
}

static Map histories_of_refs(const Metadata *metadata, Arena *arena)
{
    Map ids = {0};
    for (size_t i = 0; i < metadata->refs.count; i++) {
        for (const Snapshot *next =
                 metadata_snapshot(metadata, metadata->refs.items[i].snapshot_id);
             next && !map_has(&ids, id_key(next));
             next = metadata_snapshot(metadata, next->parent_id))
            map_entry(&ids, id_key(next), arena);
    }
    return ids;
}

// What the branch held before; for a new one, its newest snapshot that some ref already had. One
// that was only staged has never been checked.
static const Snapshot *earlier_head(const Metadata *before, const Metadata *after,
                                    const SnapshotRef *ref)
{
    if (!before || metadata_ref(before, ref->name))
        return before ? metadata_head(before, ref->name) : NULL;
    SCOPED(arena_release) Arena scratch = {0};
    const Map known = histories_of_refs(before, &scratch);
    const Snapshot *snapshot = metadata_snapshot(after, ref->snapshot_id);
    for (size_t steps = 0; snapshot && steps < after->snapshots.count; steps++) {
        if (map_has(&known, id_key(snapshot)))
            return snapshot;
        snapshot = metadata_snapshot(after, snapshot->parent_id);
    }
    return NULL;
}

static bool has_same_key(const Schema *a, const Schema *b)
{
    return a->key_ids.count == b->key_ids.count &&
           (!a->key_ids.count || memcmp(a->key_ids.items, b->key_ids.items,
                                        a->key_ids.count * sizeof *a->key_ids.items) == 0);
}

static Status check_branch(const Draft *draft, const Metadata *before, const SnapshotRef *ref,
                           bool keys_are_unique, Error *err)
{
    const Metadata *metadata = draft->metadata;
    const Snapshot *was = earlier_head(before, metadata, ref);
    const bool has_new_key = before && !has_same_key(before->schema, metadata->schema);
    if (was && was->id == ref->snapshot_id && !has_new_key)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    TableView after;
    TRY(view_open(&draft->catalog->storage, metadata, metadata_snapshot(metadata, ref->snapshot_id),
                  &scratch, &after, err));
    TableView earlier;
    const Status opened = view_open_near(&after, was, &scratch, &earlier, err);
    TRY(excuse_unreadable(opened));
    if (opened != OK) // A branch can leave a damaged head, and then all its rows are checked.
        TRY(view_open_near(&after, NULL, &scratch, &earlier, err));
    TRY(constraints_check_rows(&earlier, &after, err));
    if (has_new_key)
        TRY(view_open_near(&after, NULL, &scratch, &earlier, err));
    return keys_are_unique ? OK : constraints_check_keys(draft->indexes, &earlier, &after, err);
}

Status validate_constraints(const Draft *draft, const Metadata *before, bool keys_are_unique,
                            Error *err)
{
    const Metadata *metadata = draft->metadata;
    if (!constraints_exist(metadata))
        return OK;
    TRY(constraints_check_definitions(before, metadata, err));
    for (size_t i = 0; i < metadata->refs.count; i++) {
        const SnapshotRef *ref = &metadata->refs.items[i];
        const Status status =
            ref->is_branch ? check_branch(draft, before, ref, keys_are_unique, err) : OK;
        // A 404 would tell the client that the table has gone.
        if (status == ERR_NOT_FOUND)
            return FAIL(err, ERR_INVALID, "Cannot check the table's constraints: %s", err->message);
        TRY(status);
    }
    return OK;
}

void validate_prepare(Indexes *indexes, const Storage *storage, const Metadata *metadata,
                      const json_t *updates)
{
    if (!constraints_enforce_key(metadata))
        return;
    for (size_t i = 0; i < json_array_size(updates); i++) {
        const json_t *update = json_array_get(updates, i);
        const char *branch = json_string_value(json_object_get(update, "ref-name"));
        SCOPED(arena_release) Arena scratch = {0};
        TableView view;
        IndexMatches none;
        Error ignored;
        if (update_is(update, "set-snapshot-ref") && branch && metadata_head(metadata, branch) &&
            (view_open(storage, metadata, metadata_head(metadata, branch), &scratch, &view,
                       &ignored) != OK ||
             index_find(indexes, &view, NULL, 0, &scratch, &none, &ignored) != OK))
            return;
    }
}
