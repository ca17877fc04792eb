#include "storage/services/manifest_plan.h"

#include "storage/services/tiers.h"

#define ALWAYS_MERGED_SIZE (64 << 10)
#define QUICK_ENTRIES 20000
// More than an entry and each column's metrics take, for where headers hide their true size.
#define ENTRY_SIZE_GUESS 100
#define METRICS_SIZE_GUESS 30

typedef struct Candidate {
    const char *path;
    size_t entries;
    Value lower, upper; // Of the first partition field.
} Candidate;

// The manifests of one spec that hold data, or deletes.
typedef struct Kind {
    bool weighs_ranges;
    Pieces small, large; // Of Candidate.
    double entry_size;
} Kind;

static const Candidate *candidate_of(const Kind *kind, const ManifestFile *listed, FileList files,
                                     Arena *arena)
{
    Candidate *candidate = ARENA_NEW(arena, Candidate);
    *candidate = (Candidate){.path = listed->path, .entries = files.count};
    for (size_t i = 0; kind->weighs_ranges && i < files.count; i++) {
        const Value value = files.items[i]->partition[0];
        if (!i || value_compare(value, candidate->lower) < 0)
            candidate->lower = value;
        if (!i || value_compare(value, candidate->upper) > 0)
            candidate->upper = value;
    }
    return candidate;
}

static void add_manifest(Kind *kind, const ManifestFile *listed, const Manifest *manifest,
                         int64_t target_size, Arena *arena)
{
    const Piece piece = {(double)listed->size, candidate_of(kind, listed, manifest->files, arena)};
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

// Those that merely meet in one value do not.
static bool interleaves(const Pieces *manifests, size_t index)
{
    const Candidate *ours = manifests->items[index].item;
    for (size_t i = 0; i < manifests->count; i++) {
        const Candidate *other = manifests->items[i].item;
        if (i != index && value_compare(ours->lower, other->upper) < 0 &&
            value_compare(other->lower, ours->upper) < 0)
            return true;
    }
    return false;
}

static void plan_kind(const Settings *settings, bool requested, Kind *kind, Arena *arena,
                      Regrouping *out)
{
    Pieces chosen = kind->small;
    if (!requested)
        tiers_choose(&chosen, 0, (TierRule){0.5, ALWAYS_MERGED_SIZE});
    const double each = MAX((double)settings->manifest_target_size / kind->entry_size, 1);
    double entries = 0;
    for (size_t i = 0; i < chosen.count; i++)
        entries += (double)((const Candidate *)chosen.items[i].item)->entries;
    // They must become fewer, or they would be rewritten for ever.
    const size_t entries_each = (size_t)MIN(each, INT32_MAX);
    if ((int64_t)chosen.count < (requested ? 2 : settings->manifests_min_count) ||
        entries > (double)entries_each * ((double)chosen.count - 1))
        chosen.count = 0;

    for (size_t i = 0; kind->weighs_ranges && i < kind->large.count; i++) {
        if (interleaves(&kind->large, i))
            VEC_PUSH(arena, chosen, kind->large.items[i]);
    }
    for (size_t i = 0; i < chosen.count; i++) {
        const Candidate *candidate = chosen.items[i].item;
        VEC_PUSH(arena, *out, (Regrouped){candidate->path, candidate->entries, entries_each});
    }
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
        kind->weighs_ranges = requested && spec->fields.count;
        add_manifest(kind, listed, files->manifests[i], settings->manifest_target_size, arena);
    }
    Regrouping plan = {0};
    for (size_t i = 0; i < kinds.entries.count; i++)
        plan_kind(settings, requested, kinds.entries.items[i].value, arena, &plan);
    return plan;
}

bool regrouping_is_quick(const Regrouping *plan)
{
    size_t entries = 0;
    for (size_t i = 0; i < plan->count; i++)
        entries += plan->items[i].entries;
    return entries <= QUICK_ENTRIES;
}
