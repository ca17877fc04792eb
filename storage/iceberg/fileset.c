#include "storage/iceberg/fileset.h"

#include "base/parallel.h"
#include "base/text.h"

#include <inttypes.h>

#define MANIFEST_BUDGET ((size_t)2 << 30)

// What a set needs from a manifest besides its public part, which comes first.
typedef struct ParsedManifest {
    Manifest manifest;
    FileTotals totals;
    int64_t files[3], rows[3]; // By EntryStatus.
} ParsedManifest;

Bytes file_identity(const ContentFile *file, Arena *arena)
{
    if (file->content_offset < 0)
        return bytes_of(file->path);
    return bytes_of(arena_printf(arena, "%s\n%" PRId64, file->path, file->content_offset));
}

Bytes file_target(const ContentFile *deletes)
{
    if (deletes->content != CONTENT_POSITION_DELETES)
        return (Bytes){0};
    if (deletes->referenced_data_file)
        return bytes_of(deletes->referenced_data_file);
    const ColumnMetrics *paths = content_file_metrics(deletes, FIELD_ID_DELETE_FILE_PATH);
    return paths && bytes_equal(paths->lower, paths->upper) ? paths->lower : (Bytes){0};
}

// Counts come from files, so their sums may not overflow into undefined behaviour.
static void add(int64_t *sum, int64_t more)
{
    if (__builtin_add_overflow(*sum, more, sum))
        *sum = INT64_MAX;
}

void file_totals_add(FileTotals *totals, const ContentFile *file)
{
    add(file->content == CONTENT_DATA ? &totals->data_files : &totals->delete_files, 1);
    add(&totals->size, file->content_size >= 0 ? file->content_size : file->size);
    add(file->content == CONTENT_DATA               ? &totals->records
        : file->content == CONTENT_POSITION_DELETES ? &totals->position_deletes
                                                    : &totals->equality_deletes,
        file->record_count);
}

static void add_totals(FileTotals *totals, const FileTotals *more)
{
    add(&totals->data_files, more->data_files);
    add(&totals->delete_files, more->delete_files);
    add(&totals->size, more->size);
    add(&totals->records, more->records);
    add(&totals->position_deletes, more->position_deletes);
    add(&totals->equality_deletes, more->equality_deletes);
}

static void list_under(Map *map, Bytes key, const ContentFile *file, Arena *arena)
{
    MapEntry *entry = map_entry(map, key, arena);
    if (!entry->value)
        entry->value = ARENA_NEW(arena, FileList);
    FileList *list = entry->value;
    VEC_PUSH(arena, *list, file);
}

void manifest_add_file(Manifest *manifest, const ContentFile *file, const PartitionSpec *spec,
                       Arena *arena)
{
    VEC_PUSH(arena, manifest->files, file);
    if (file->content == CONTENT_DATA)
        return;
    if (file_target(file).size)
        list_under(&manifest->by_target, file_target(file), file, arena);
    else if (file->content == CONTENT_EQUALITY_DELETES && spec && spec_is_unpartitioned(spec))
        VEC_PUSH(arena, manifest->global, file);
    else
        list_under(&manifest->by_partition, file->partition_key, file, arena);
}

typedef struct Loading {
    Store *store;
    const Metadata *metadata;
    FileSet *set;
    VEC(size_t) missing; // Manifests that have to be read.
} Loading;

static Status read_manifest(Store *store, const Metadata *metadata, const ManifestFile *listed,
                            ParsedManifest *parsed, Error *err)
{
    Arena *arena = shared_arena(parsed);
    arena->budget = MANIFEST_BUDGET;

    ContentFiles entries;
    TRY(manifest_read(store, metadata, listed, arena, &entries, err));
    const PartitionSpec *spec = metadata_spec(metadata, listed->spec_id);
    for (size_t i = 0; i < entries.count; i++) {
        const ContentFile *file = &entries.items[i];
        if ((file->content != CONTENT_DATA) != listed->holds_deletes)
            return FAIL(err, ERR_CORRUPT, "%s mixes data and delete files", listed->path);
        parsed->files[file->status]++;
        add(&parsed->rows[file->status], file->record_count);
        if (file->status == ENTRY_DELETED)
            continue;
        manifest_add_file(&parsed->manifest, file, spec, arena);
        file_totals_add(&parsed->totals, file);
    }
    return OK;
}

static Status parse_manifest(void *context, size_t index, Error *err)
{
    const Loading *loading = context;
    const size_t at = loading->missing.items[index];
    ParsedManifest *parsed = (ParsedManifest *)loading->set->manifests[at];
    TRY(read_manifest(loading->store, loading->metadata, &loading->set->list.items[at], parsed,
                      err));
    Manifest *manifest = &parsed->manifest;
    Arena *arena = shared_arena(parsed);
    for (size_t i = 0; i < manifest->files.count; i++) {
        const ContentFile *file = manifest->files.items[i];
        map_put(&manifest->by_identity, file_identity(file, arena), file, arena);
    }
    return OK;
}

Bytes manifest_cache_key(const char *word, const Metadata *metadata, const ManifestFile *listed,
                         Arena *arena)
{
    return bytes_of(arena_printf(arena, "%s %s %d %" PRId64 " %" PRId64 " %" PRId64 " %d %d %s",
                                 word, metadata->uuid, metadata->schema->id,
                                 listed->sequence_number, listed->snapshot_id, listed->first_row_id,
                                 listed->spec_id, listed->holds_deletes, listed->path));
}

Status manifest_load(const Storage *storage, const Metadata *metadata, const ManifestFile *listed,
                     Arena *arena, const Manifest **out, Error *err)
{
    const Bytes key = manifest_cache_key("manifest", metadata, listed, arena);
    *out = cache_get(storage->cache, key, arena);
    if (*out)
        return OK;
    ParsedManifest *parsed = SHARED_IN(arena, ParsedManifest);
    TRY(read_manifest(storage->store, metadata, listed, parsed, err));
    cache_put(storage->cache, key, parsed);
    *out = &parsed->manifest;
    return OK;
}

// Entries inherit from the list, so the same file under other numbers is another manifest.
static bool reads_the_same(const ManifestFile *a, const ManifestFile *b)
{
    return a->sequence_number == b->sequence_number && a->snapshot_id == b->snapshot_id &&
           a->first_row_id == b->first_row_id && a->spec_id == b->spec_id &&
           a->holds_deletes == b->holds_deletes;
}

// Gives each entry of the list a manifest: one that `near` has, or an empty one to be read.
static void share_manifests(Loading *loading, const FileSet *near, Arena *scratch)
{
    FileSet *set = loading->set;
    Arena *arena = shared_arena(set);
    Map known = {0};
    for (size_t i = 0; near && i < near->list.count; i++)
        map_put(&known, bytes_of(near->list.items[i].path), &near->list.items[i], scratch);

    set->manifests = ARENA_ARRAY(arena, const Manifest *, set->list.count);
    for (size_t i = 0; i < set->list.count; i++) {
        const ManifestFile *same = map_get(&known, bytes_of(set->list.items[i].path));
        if (near && same && reads_the_same(same, &set->list.items[i])) {
            set->manifests[i] = shared_hold(near->manifests[same - near->list.items], arena);
        } else {
            set->manifests[i] = &SHARED_IN(arena, ParsedManifest)->manifest;
            VEC_PUSH(scratch, loading->missing, i);
        }
    }
}

static void sum_up(FileSet *set)
{
    for (size_t i = 0; i < set->list.count; i++) {
        const ParsedManifest *parsed = (const ParsedManifest *)set->manifests[i];
        ManifestFile *listed = &set->list.items[i];
        listed->added_files = parsed->files[ENTRY_ADDED];
        listed->existing_files = parsed->files[ENTRY_EXISTING];
        listed->deleted_files = parsed->files[ENTRY_DELETED];
        listed->added_rows = parsed->rows[ENTRY_ADDED];
        listed->existing_rows = parsed->rows[ENTRY_EXISTING];
        listed->deleted_rows = parsed->rows[ENTRY_DELETED];
        add_totals(&set->totals, &parsed->totals);
        arena_charge(shared_arena(set), shared_size(parsed));
    }
}

static Status read_manifests(Store *store, const Metadata *metadata, const FileSet *near,
                             FileSet *set, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Loading loading = {.store = store, .metadata = metadata, .set = set};
    share_manifests(&loading, near, &scratch);
    TRY(parallel_for_io(loading.missing.count, parse_manifest, &loading, err));
    sum_up(set);
    return OK;
}

Status fileset_read(Store *store, const Metadata *metadata, const Snapshot *snapshot,
                    const FileSet *near, Arena *arena, const FileSet **out, Error *err)
{
    FileSet *set = SHARED_IN(arena, FileSet);
    *out = set;
    if (!snapshot)
        return OK;
    set->list_path = arena_strdup(shared_arena(set), snapshot->manifest_list);
    TRY(manifest_list_read(store, snapshot, shared_arena(set), &set->list, err));
    return read_manifests(store, metadata, near, set, err);
}

// Sets are cached by ref, with one more place a table for whatever else is read. They are
// also kept apart by schema, which decides the types of their partition values.
static Bytes cache_key(const Metadata *metadata, const char *ref_name, Arena *arena)
{
    return bytes_of(arena_printf(arena, "files %s %lld %d %s", metadata->uuid,
                                 (long long)metadata->lane, metadata->schema->id, ref_name));
}

static const char *ref_at(const Metadata *metadata, const Snapshot *snapshot)
{
    if (metadata_head(metadata, MAIN_BRANCH) == snapshot)
        return MAIN_BRANCH;
    for (size_t i = 0; i < metadata->refs.count; i++) {
        if (metadata->refs.items[i].snapshot_id == snapshot->id)
            return metadata->refs.items[i].name;
    }
    return "";
}

Status fileset_load(const Storage *storage, const Metadata *metadata, const Snapshot *snapshot,
                    Arena *arena, const FileSet **out, Error *err)
{
    if (!snapshot)
        return fileset_read(storage->store, metadata, NULL, NULL, arena, out, err);

    SCOPED(arena_release) Arena scratch = {0};
    const Bytes key = cache_key(metadata, ref_at(metadata, snapshot), &scratch);
    const FileSet *near = cache_get(storage->cache, key, &scratch);
    if (!near)
        near = cache_get(storage->cache, cache_key(metadata, MAIN_BRANCH, &scratch), &scratch);
    if (near && near->list_path && text_equal(near->list_path, snapshot->manifest_list)) {
        *out = shared_hold(near, arena);
        return OK;
    }
    TRY(fileset_read(storage->store, metadata, snapshot, near, arena, out, err));
    cache_put(storage->cache, key, *out);
    return OK;
}

static FileList all_files(const FileSet *set, bool deletes, Arena *arena)
{
    FileList files = {0};
    for (size_t i = 0; i < set->list.count; i++) {
        const FileList *some = &set->manifests[i]->files;
        for (size_t j = 0; set->list.items[i].holds_deletes == deletes && j < some->count; j++)
            VEC_PUSH(arena, files, some->items[j]);
    }
    return files;
}

FileList fileset_data_files(const FileSet *set, Arena *arena)
{
    return all_files(set, false, arena);
}

FileList fileset_delete_files(const FileSet *set, Arena *arena)
{
    return all_files(set, true, arena);
}

FileList files_of_kind(FileList files, FileContent content, Arena *arena)
{
    FileList some = {0};
    for (size_t i = 0; i < files.count; i++) {
        if (files.items[i]->content == content)
            VEC_PUSH(arena, some, files.items[i]);
    }
    return some;
}

static const ContentFile *find(const FileSet *set, bool deletes, Bytes identity)
{
    for (size_t i = 0; i < set->list.count; i++) {
        const ContentFile *file = set->list.items[i].holds_deletes == deletes
                                      ? map_get(&set->manifests[i]->by_identity, identity)
                                      : NULL;
        if (file)
            return file;
    }
    return NULL;
}

const ContentFile *fileset_find(const FileSet *set, const char *data_path)
{
    return find(set, false, bytes_of(data_path));
}

const ContentFile *fileset_find_same(const FileSet *set, const ContentFile *file)
{
    SCOPED(arena_release) Arena scratch = {0};
    return find(set, file->content != CONTENT_DATA, file_identity(file, &scratch));
}

// The files of the manifests of `set` that `other` does not have.
static FileList unshared_files(const FileSet *set, const FileSet *other, Arena *arena)
{
    Map shared = {0};
    for (size_t i = 0; i < other->list.count; i++)
        map_entry(&shared, bytes_of(other->list.items[i].path), arena);
    FileList files = {0};
    for (size_t i = 0; i < set->list.count; i++) {
        const FileList *some = &set->manifests[i]->files;
        if (map_has(&shared, bytes_of(set->list.items[i].path)))
            continue;
        for (size_t j = 0; j < some->count; j++)
            VEC_PUSH(arena, files, some->items[j]);
    }
    return files;
}

FileList files_without(FileList files, FileList others, Arena *arena)
{
    SCOPED(arena_release) Arena scratch = {0};
    Map known = {0};
    for (size_t i = 0; i < others.count; i++)
        map_entry(&known, file_identity(others.items[i], &scratch), &scratch);
    FileList missing = {0};
    for (size_t i = 0; i < files.count; i++) {
        if (!map_has(&known, file_identity(files.items[i], &scratch)))
            VEC_PUSH(arena, missing, files.items[i]);
    }
    return missing;
}

FileList fileset_subtract(const FileSet *set, const FileSet *other, Arena *arena)
{
    SCOPED(arena_release) Arena scratch = {0};
    return files_without(unshared_files(set, other, &scratch), unshared_files(other, set, &scratch),
                         arena);
}

// The part of a snapshot that lies in manifests which `other` does not list.
static Status read_unshared(Store *store, const Metadata *metadata, ManifestFiles list,
                            ManifestFiles other, Arena *arena, const FileSet **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Map shared = {0};
    for (size_t i = 0; i < other.count; i++)
        map_entry(&shared, bytes_of(other.items[i].path), &scratch);
    FileSet *set = SHARED_IN(arena, FileSet);
    for (size_t i = 0; i < list.count; i++) {
        if (!map_has(&shared, bytes_of(list.items[i].path)))
            VEC_PUSH(shared_arena(set), set->list, list.items[i]);
    }
    *out = set;
    return read_manifests(store, metadata, NULL, set, err);
}

Status fileset_diff(Store *store, const Metadata *metadata, const Snapshot *before,
                    const Snapshot *after, Arena *arena, FileList *out_added, FileList *out_removed,
                    Error *err)
{
    ManifestFiles old_list = {0}, new_list = {0};
    const FileSet *old, *fresh;
    if (before)
        TRY(manifest_list_read(store, before, arena, &old_list, err));
    if (after)
        TRY(manifest_list_read(store, after, arena, &new_list, err));
    TRY(read_unshared(store, metadata, old_list, new_list, arena, &old, err));
    TRY(read_unshared(store, metadata, new_list, old_list, arena, &fresh, err));
    *out_added = fileset_subtract(fresh, old, arena);
    *out_removed = fileset_subtract(old, fresh, arena);
    return OK;
}

static bool may_apply(const ContentFile *deletes, const ContentFile *data)
{
    if (deletes->content == CONTENT_EQUALITY_DELETES)
        return data->sequence_number < deletes->sequence_number;
    if (data->sequence_number > deletes->sequence_number)
        return false;
    const ColumnMetrics *paths = content_file_metrics(deletes, FIELD_ID_DELETE_FILE_PATH);
    return file_target(deletes).size || !paths || !paths->lower.data || !paths->upper.data ||
           (bytes_compare(paths->lower, bytes_of(data->path)) <= 0 &&
            bytes_compare(bytes_of(data->path), paths->upper) <= 0);
}

static void add_applying(FileList *out, const FileList *candidates, const ContentFile *data,
                         Arena *arena)
{
    for (size_t i = 0; candidates && i < candidates->count; i++) {
        if (may_apply(candidates->items[i], data))
            VEC_PUSH(arena, *out, candidates->items[i]);
    }
}

void manifest_add_deletes_for(const Manifest *manifest, const ContentFile *data, Arena *arena,
                              FileList *out)
{
    add_applying(out, map_get(&manifest->by_target, bytes_of(data->path)), data, arena);
    add_applying(out, map_get(&manifest->by_partition, data->partition_key), data, arena);
    add_applying(out, &manifest->global, data, arena);
}

void deletes_drop_hidden(FileList *deletes)
{
    bool has_vector = false;
    for (size_t i = 0; i < deletes->count; i++)
        has_vector |= deletes->items[i]->format == FORMAT_PUFFIN;
    size_t kept = 0;
    for (size_t i = 0; i < deletes->count; i++) {
        const ContentFile *file = deletes->items[i];
        if (!has_vector || file->format == FORMAT_PUFFIN ||
            file->content == CONTENT_EQUALITY_DELETES)
            deletes->items[kept++] = file;
    }
    deletes->count = kept;
}

FileList fileset_deletes_for(const FileSet *set, const ContentFile *data, Arena *arena)
{
    FileList deletes = {0};
    for (size_t i = 0; set->totals.delete_files && i < set->list.count; i++) {
        if (set->list.items[i].holds_deletes)
            manifest_add_deletes_for(set->manifests[i], data, arena, &deletes);
    }
    deletes_drop_hidden(&deletes);
    return deletes;
}
