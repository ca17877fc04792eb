#include "storage/services/manifest_plan.h"

#include "storage/services/tiers.h"

#define ALWAYS_MERGED_SIZE (64 << 10)
// More than an entry and each column's metrics take, for where headers hide their true size.
#define ENTRY_SIZE_GUESS 100
#define METRICS_SIZE_GUESS 30

// The manifests of one spec that hold data, or deletes.
typedef struct Kind {
    const PartitionSpec *spec;
    Pieces small, large; // Of ManifestFile.
    double entry_size;
} Kind;

static double live_entries(const ManifestFile *listed)
{
    return (double)listed->added_files + (double)listed->existing_files;
}

static void add_manifest(Kind *kind, const ManifestFile *listed, const Manifest *manifest,
                         int64_t target_size, Arena *arena)
{
    const Piece piece = {(double)listed->size, listed};
    if (listed->size < target_size / 2)
        VEC_PUSH(arena, kind->small, piece);
    else
        VEC_PUSH(arena, kind->large, piece);
    const double guess =
        ENTRY_SIZE_GUESS + METRICS_SIZE_GUESS * (double)manifest->files.items[0]->metrics.count;
    const double average = piece.size / (double)manifest->files.count;
    const double size = MAX(MIN(guess, average), 1);
    kind->entry_size = kind->entry_size > 0 ? MIN(kind->entry_size, size) : size;
}

static bool starts_before_end(const Type *type, const ManifestFile *a, const ManifestFile *b)
{
    Value start, end;
    Error ignored;
    return a->partitions.count && b->partitions.count && a->partitions.items[0].lower.data &&
           b->partitions.items[0].upper.data &&
           value_from_binary(type, a->partitions.items[0].lower, &start, &ignored) == OK &&
           value_from_binary(type, b->partitions.items[0].upper, &end, &ignored) == OK &&
           value_compare(start, end) < 0;
}

// By the first partition field. Those that merely meet in one value do not.
static bool interleaves(const Type *type, const Pieces *manifests, size_t index)
{
    const ManifestFile *ours = manifests->items[index].item;
    for (size_t i = 0; i < manifests->count; i++) {
        const ManifestFile *other = manifests->items[i].item;
        if (i != index && starts_before_end(type, ours, other) &&
            starts_before_end(type, other, ours))
            return true;
    }
    return false;
}

static void plan_kind(const Metadata *metadata, const Settings *settings, bool requested,
                      Kind *kind, Arena *arena, Regrouping *out)
{
    Pieces chosen = kind->small;
    if (!requested)
        tiers_choose(&chosen, 0, (TierRule){0.5, ALWAYS_MERGED_SIZE});
    const double each = MAX((double)settings->manifest_target_size / kind->entry_size, 1);
    double entries = 0;
    for (size_t i = 0; i < chosen.count; i++)
        entries += live_entries(chosen.items[i].item);
    // They must become fewer, or they would be rewritten for ever.
    const size_t entries_each = (size_t)MIN(each, INT32_MAX);
    if ((int64_t)chosen.count < (requested ? 2 : settings->manifests_min_count) ||
        entries > (double)entries_each * ((double)chosen.count - 1))
        chosen.count = 0;

    const Type partition = metadata_partition_type(metadata, kind->spec, arena);
    for (size_t i = 0; requested && partition.field_count && i < kind->large.count; i++) {
        if (interleaves(&partition.fields[0].type, &kind->large, i))
            VEC_PUSH(arena, chosen, kind->large.items[i]);
    }
    for (size_t i = 0; i < chosen.count; i++)
        VEC_PUSH(arena, *out,
                 (Regrouped){((const ManifestFile *)chosen.items[i].item)->path, entries_each});
}

Regrouping manifest_plan(const TableView *view, const Settings *settings, bool requested,
                         Arena *arena)
{
    const FileSet *files = view->files;
    Map kinds = {0};
    for (size_t i = 0; i < files->list.count; i++) {
        const ManifestFile *listed = &files->list.items[i];
        const PartitionSpec *spec = metadata_spec(view->metadata, listed->spec_id);
        // The next commit of ours drops a manifest with no live entry.
        if (!spec || spec_has_unknown_transform(spec) || !files->manifests[i]->files.count)
            continue;
        const char *key = arena_printf(arena, "%d %d", listed->spec_id, listed->holds_deletes);
        MapEntry *entry = map_entry(&kinds, bytes_of(key), arena);
        Kind *kind = entry->value = entry->value ? entry->value : ARENA_NEW(arena, Kind);
        kind->spec = spec;
        add_manifest(kind, listed, files->manifests[i], settings->manifest_target_size, arena);
    }
    Regrouping plan = {0};
    for (size_t i = 0; i < kinds.entries.count; i++)
        plan_kind(view->metadata, settings, requested, kinds.entries.items[i].value, arena, &plan);
    return plan;
}
