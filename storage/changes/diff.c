#include "storage/changes/diff.h"

#include "storage/scan/deletes.h"
#include "storage/scan/equality.h"

typedef struct Comparison {
    Diff *diff;
    Arena *arena, *scratch;
    Manifest changed;      // Delete files that only one view has, listed by what they may apply to.
    bool has_wide_deletes; // Some of them name no single data file.
} Comparison;

// Entries inherit their sequence numbers from the list, so those must agree too.
static bool *find_shared(const FileSet *set, const FileSet *other, Arena *arena)
{
    Map by_path = {0};
    for (size_t i = 0; i < other->list.count; i++)
        map_put(&by_path, bytes_of(other->list.items[i].path), &other->list.items[i], arena);
    bool *shared = ARENA_ARRAY(arena, bool, set->list.count);
    for (size_t i = 0; i < set->list.count; i++) {
        MapEntry *twin = map_entry(&by_path, bytes_of(set->list.items[i].path), arena);
        const ManifestFile *listed = twin->value;
        shared[i] = listed && listed->sequence_number == set->list.items[i].sequence_number;
        twin->value = NULL; // A manifest that is listed twice counts twice.
    }
    return shared;
}

static FileList unshared_files(const FileSet *set, const bool *shared, bool deletes, Arena *arena)
{
    FileList files = {0};
    for (size_t i = 0; i < set->list.count; i++) {
        if (shared[i] || set->list.items[i].holds_deletes != deletes)
            continue;
        for (size_t j = 0; j < set->manifests[i]->files.count; j++)
            VEC_PUSH(arena, files, set->manifests[i]->files.items[j]);
    }
    return files;
}

typedef struct Twins {
    const ContentFile *files[SIDE_COUNT]; // The same file in each view, or NULL.
} Twins;

typedef VEC(Twins) TwinList;

// A file that an engine added twice has its rows twice, so each entry has at most one twin.
static TwinList pair_off(FileList before, FileList after, Arena *arena)
{
    TwinList pairs = {.items = ARENA_ARRAY(arena, Twins, before.count + after.count)};
    Twins **next_same = ARENA_ARRAY(arena, Twins *, before.count);
    Map single = {0};
    for (size_t i = 0; i < before.count; i++) {
        MapEntry *entry = map_entry(&single, file_identity(before.items[i], arena), arena);
        next_same[i] = entry->value;
        entry->value = &pairs.items[pairs.count];
        pairs.items[pairs.count++].files[SIDE_REMOVED] = before.items[i];
    }
    for (size_t i = 0; i < after.count; i++) {
        MapEntry *entry = map_entry(&single, file_identity(after.items[i], arena), arena);
        Twins *twins = entry->value;
        if (twins &&
            bytes_equal(twins->files[SIDE_REMOVED]->partition_key, after.items[i]->partition_key))
            entry->value = next_same[twins - pairs.items];
        else
            twins = &pairs.items[pairs.count++];
        twins->files[SIDE_ADDED] = after.items[i];
    }
    return pairs;
}

static bool is_unchanged(const Twins *twins)
{
    const ContentFile *before = twins->files[SIDE_REMOVED], *after = twins->files[SIDE_ADDED];
    return before && after && before->sequence_number == after->sequence_number;
}

static void note_changed_deletes(Comparison *comparison, const ContentFile *file)
{
    const Metadata *metadata = comparison->diff->sides[SIDE_ADDED].view->metadata;
    manifest_add_file(&comparison->changed, file, metadata_spec(metadata, file->spec_id),
                      comparison->scratch);
    comparison->has_wide_deletes |= !file_target(file).size;
}

static bool has_changed_deletes(const Comparison *comparison, const ContentFile *data)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Metadata *metadata = comparison->diff->sides[SIDE_ADDED].view->metadata;
    FileList deletes = {0};
    manifest_add_deletes_for(&comparison->changed, data, &scratch, &deletes);
    for (size_t i = 0; i < deletes.count; i++) {
        if (equality_may_reach(metadata, deletes.items[i], data))
            return true;
    }
    return false;
}

static Status compare_deletes(Comparison *comparison, const Twins *twins, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DiffSide *sides = comparison->diff->sides;
    const RowSet *deleted[SIDE_COUNT];
    for (Side side = 0; side < SIDE_COUNT; side++)
        TRY(deletes_load(sides[side].view, twins->files[side], &scratch, &deleted[side], err));
    for (Side side = 0; side < SIDE_COUNT; side++) {
        RowSet *rows = rowset_new(&scratch);
        rowset_add_all(rows, deleted[side == SIDE_REMOVED ? SIDE_ADDED : SIDE_REMOVED]);
        rowset_remove_all(rows, deleted[side]);
        if (!rowset_count_below(rows, twins->files[side]->record_count))
            continue;
        RowSet *kept = rowset_new(comparison->arena);
        rowset_add_all(kept, rows);
        VEC_PUSH(comparison->arena, sides[side].files, (FileRows){twins->files[side], kept});
    }
    return OK;
}

static Status compare_file(Comparison *comparison, const Twins *twins, Error *err)
{
    if (twins->files[SIDE_REMOVED] && twins->files[SIDE_ADDED])
        return !is_unchanged(twins) || has_changed_deletes(comparison, twins->files[SIDE_ADDED])
                   ? compare_deletes(comparison, twins, err)
                   : OK;
    const Side side = twins->files[SIDE_REMOVED] ? SIDE_REMOVED : SIDE_ADDED;
    VEC_PUSH(comparison->arena, comparison->diff->sides[side].files,
             (FileRows){twins->files[side], NULL});
    return OK;
}

// Compares the data files of a manifest that both views have.
static Status compare_shared(Comparison *comparison, const Manifest *manifest, Error *err)
{
    const Map *targets = &comparison->changed.by_target;
    // Looking up the targets would miss a file that the manifest has twice.
    const bool visits_all = comparison->has_wide_deletes ||
                            manifest->files.count <= targets->entries.count ||
                            manifest->files.count != manifest->by_identity.entries.count;
    for (size_t i = 0; i < (visits_all ? manifest->files.count : targets->entries.count); i++) {
        const ContentFile *file =
            visits_all ? manifest->files.items[i]
                       : map_get(&manifest->by_identity, targets->entries.items[i].key);
        if (file)
            TRY(compare_file(comparison, &(Twins){{file, file}}, err));
    }
    return OK;
}

Status diff_find(const TableView *before, const TableView *after, Arena *arena, Diff *out,
                 Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    *out = (Diff){.sides = {{.view = before}, {.view = after}}};
    Comparison comparison = {.diff = out, .arena = arena, .scratch = &scratch};
    const FileSet *old = before->files, *new = after->files;
    const bool *shared_old = find_shared(old, new, &scratch);
    const bool *shared_new = find_shared(new, old, &scratch);

    const TwinList deletes = pair_off(unshared_files(old, shared_old, true, &scratch),
                                      unshared_files(new, shared_new, true, &scratch), &scratch);
    for (size_t i = 0; i < deletes.count; i++) {
        for (Side side = 0; side < SIDE_COUNT && !is_unchanged(&deletes.items[i]); side++) {
            if (deletes.items[i].files[side])
                note_changed_deletes(&comparison, deletes.items[i].files[side]);
        }
    }

    const TwinList data = pair_off(unshared_files(old, shared_old, false, &scratch),
                                   unshared_files(new, shared_new, false, &scratch), &scratch);
    for (size_t i = 0; i < data.count; i++)
        TRY(compare_file(&comparison, &data.items[i], err));
    for (size_t i = 0; i < new->list.count; i++) {
        if (shared_new[i] && !new->list.items[i].holds_deletes)
            TRY(compare_shared(&comparison, new->manifests[i], err));
    }
    return OK;
}
