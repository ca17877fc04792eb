#include "server/reclaim/reach.h"

#include "storage/iceberg/side_state.h"
#include "storage/store/location.h"
#include "storage/write/row_map.h"

#define DELETED_AT_ONCE 1000

#define MANIFEST_BUDGET ((size_t)2 << 30)

static Status check_cancel(const Reach *reach, Error *err)
{
    return reach->cancel && atomic_load(reach->cancel)
               ? FAIL(err, ERR_CANCELLED, "the cleaning was stopped")
               : OK;
}

// True if the file is new to the reach.
static bool add(Reach *reach, const char *location, FileKind kind)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Bytes key = bytes_of(location_canonical(location, &scratch));
    // A metadata file that is only in a log there keeps none of the files that it names.
    const Reached *ignored = reach->ignored ? map_get(&reach->ignored->files, key) : NULL;
    if (ignored && (kind != KIND_TABLE || ignored->kind == KIND_TABLE))
        return false;
    Reached *reached = map_get(&reach->files, key);
    if (reached && reached->kind >= kind)
        return false;
    if (!reached) {
        reached = ARENA_NEW(reach->arena, Reached);
        reached->location = arena_string(reach->arena, key);
        map_put(&reach->files, bytes_of(reached->location), reached, reach->arena);
    }
    reached->kind = kind;
    return true;
}

void reach_add_file(Reach *reach, const char *location, FileKind kind)
{
    add(reach, location, kind);
}

// Only what no later try could read: a store that refuses us just now may not next time.
static Status forgive(const Reach *reach, const char *location, Status status, bool released)
{
    Error unused;
    const bool is_hopeless =
        status == ERR_NOT_FOUND || status == ERR_CORRUPT || status == ERR_UNSUPPORTED ||
        (status == ERR_FORBIDDEN && store_check_allowed(reach->store, location, &unused) != OK);
    return released && is_hopeless ? OK : status;
}

static Status add_snapshot(Reach *reach, const Snapshot *snapshot, bool released, Error *err)
{
    TRY(check_cancel(reach, err));
    SCOPED(arena_release) Arena scratch = arena_with_budget(MANIFEST_BUDGET);
    const Strings state = side_state_named_by(snapshot, &scratch);
    for (size_t i = 0; i < state.count; i++)
        add(reach, state.items[i], KIND_FILE);
    if (snapshot->manifest_list && !add(reach, snapshot->manifest_list, KIND_MANIFEST_LIST))
        return OK;
    ManifestFiles list;
    const Status status = manifest_list_read(reach->store, snapshot, &scratch, &list, err);
    if (status != OK)
        return forgive(reach,
                       snapshot->manifests.count ? snapshot->manifests.items[0]
                                                 : snapshot->manifest_list,
                       status, released);
    for (size_t i = 0; i < list.count; i++) {
        ManifestFile manifest = list.items[i];
        if (!add(reach, manifest.path, KIND_MANIFEST))
            continue;
        manifest.path = arena_strdup(reach->arena, manifest.path);
        manifest.key_metadata = manifest.key_metadata.data
                                    ? arena_copy(reach->arena, manifest.key_metadata)
                                    : manifest.key_metadata;
        manifest.has_partitions = false;
        memset(&manifest.partitions, 0, sizeof manifest.partitions);
        VEC_PUSH(reach->arena, reach->unread, (Unread){manifest, released});
    }
    return OK;
}

Status reach_add_snapshot(Reach *reach, const Snapshot *snapshot, Error *err)
{
    return add_snapshot(reach, snapshot, false, err);
}

Status reach_add_heads(Reach *reach, const Metadata *metadata, Error *err)
{
    for (size_t i = 0; i < metadata->refs.count; i++) {
        const Snapshot *head = metadata_snapshot(metadata, metadata->refs.items[i].snapshot_id);
        if (head)
            TRY(reach_add_snapshot(reach, head, err));
    }
    return OK;
}

static Status add_table(Reach *reach, const Metadata *metadata, bool released, Error *err)
{
    if (metadata->file)
        add(reach, metadata->file, KIND_TABLE);
    for (size_t i = 0; i < metadata->metadata_log.count; i++)
        add(reach, metadata->metadata_log.items[i].location, KIND_FILE);
    for (size_t i = 0; i < metadata->statistics.count; i++)
        add(reach, metadata->statistics.items[i].path, KIND_FILE);
    for (size_t i = 0; i < metadata->partition_statistics.count; i++)
        add(reach, metadata->partition_statistics.items[i].path, KIND_FILE);
    for (size_t i = 0; i < metadata->snapshots.count; i++) {
        const char *row_map = row_map_in_use(metadata, metadata->snapshots.items[i]);
        if (row_map)
            add(reach, row_map, KIND_FILE);
        TRY(add_snapshot(reach, metadata->snapshots.items[i], released, err));
    }
    return OK;
}

bool reach_has_table(const Reach *reach, const char *metadata_file)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Reached *reached =
        map_get(&reach->files, bytes_of(location_canonical(metadata_file, &scratch)));
    return reached && reached->kind == KIND_TABLE;
}

Status reach_add_table(Reach *reach, const Metadata *metadata, Error *err)
{
    return add_table(reach, metadata, false, err);
}

Status reach_add_queued(Reach *reach, Queued file, Error *err)
{
    Snapshot snapshot = {.id = 1, .operation = ""};
    if (file.kind == KIND_MANIFEST_LIST || file.kind == KIND_MANIFEST) {
        if (file.kind == KIND_MANIFEST_LIST)
            snapshot.manifest_list = file.location;
        else
            snapshot.manifests = (Strings){&file.location, 1, 1};
        TRY(add_snapshot(reach, &snapshot, true, err));
    }
    if (!add(reach, file.location, file.kind) || file.kind != KIND_TABLE)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    const Metadata *metadata;
    const Status status = metadata_load(reach->store, file.location, &scratch, &metadata, err);
    return status == OK ? add_table(reach, metadata, true, err)
                        : forgive(reach, file.location, status, true);
}

Status reach_read_manifests(Reach *reach, ContentVisitor visit, void *context, Error *err)
{
    for (size_t i = 0; i < reach->unread.count; i++) {
        TRY(check_cancel(reach, err));
        const Unread *unread = &reach->unread.items[i];
        SCOPED(arena_release) Arena scratch = arena_with_budget(MANIFEST_BUDGET);
        ContentFiles entries;
        const Status status =
            manifest_read(reach->store, NULL, &unread->manifest, &scratch, &entries, err);
        TRY(forgive(reach, unread->manifest.path, status, unread->released));
        for (size_t j = 0; visit && status == OK && j < entries.count; j++) {
            if (entries.items[j].status != ENTRY_DELETED)
                visit(context, location_canonical(entries.items[j].path, &scratch));
        }
    }
    reach->unread.count = 0;
    return OK;
}

static void add_content(void *reach, const char *location)
{
    add(reach, location, KIND_FILE);
}

Status reach_add_contents(Reach *reach, Error *err)
{
    return reach_read_manifests(reach, add_content, reach, err);
}

Status reach_delete(const Reach *reach, Db *db, const char *within, bool dry_run, Arena *arena,
                    Strings *out, Error *err)
{
    for (FileKind kind = KIND_FILE; kind <= KIND_TABLE; kind++) {
        const size_t first = out->count;
        for (size_t i = 0; i < reach->files.entries.count; i++) {
            const Reached *reached = reach->files.entries.items[i].value;
            if (reached && reached->kind == kind && location_contains(within, reached->location))
                VEC_PUSH(arena, *out, arena_strdup(arena, reached->location));
        }
        TRY(check_cancel(reach, err));
        for (size_t at = first; !dry_run && at < out->count; at += DELETED_AT_ONCE) {
            TRY(check_cancel(reach, err));
            TRY(db_check_fence(db, err));
            TRY(store_delete(reach->store, within, out->items + at,
                             MIN(out->count - at, DELETED_AT_ONCE), err));
        }
    }
    return OK;
}
