#include "storage/services/compact_plan.h"

#include "storage/iceberg/change.h"
#include "storage/scan/file_scan.h"
#include "storage/write/output.h"

// Below this, rewriting a file once more costs less than reading it separately does.
#define ALWAYS_MERGED_SIZE (INT64_C(1) << 20)
#define GROUP_TARGET_FILES 16 // A group's size, in files of the target size.

typedef struct Partition {
    FileList files;
    double rows;
} Partition;

typedef struct Planner {
    const TableView *view;
    const Settings *settings;
    CompactGoal goal;
    Arena *arena;
    CompactPlan plan;
    Map repeated; // The paths that have more than one live entry.
} Planner;

json_t *skipped_files_to_json(const SkippedFiles *files)
{
    json_t *array = json_array();
    for (size_t i = 0; i < MIN(files->count, 100); i++)
        json_array_append_new(array, json_pack("{soso}", "file", json_text(files->items[i].path),
                                               "reason", json_text(files->items[i].reason)));
    return array;
}

static const char *file_obstacle(const Planner *planner, const ContentFile *file, FileList deletes)
{
    if (file_scan_obstacle(file))
        return file_scan_obstacle(file);
    // Readers see its rows twice, and one entry cannot be removed without the other.
    if (map_has(&planner->repeated, bytes_of(file->path)))
        return "it is in the table more than once";
    const PartitionSpec *spec = metadata_spec(planner->view->metadata, file->spec_id);
    for (size_t i = 0; i < spec->fields.count; i++) {
        if (spec->fields.items[i].transform.kind == TRANSFORM_UNKNOWN)
            return "its partition spec has an unknown transform";
    }
    for (size_t i = 0; i < deletes.count; i++) {
        const char *obstacle = file_scan_obstacle(deletes.items[i]);
        if (obstacle)
            return arena_printf(planner->arena, "its delete file %s cannot be read: %s",
                                deletes.items[i]->path, obstacle);
    }
    return NULL;
}

// Deletes that name no one file are taken to fall evenly on the rows that they may apply to.
static double deleted_share(const Planner *planner, const Partition *partition,
                            const ContentFile *file, FileList deletes)
{
    double share = 0;
    for (size_t i = 0; i < deletes.count; i++) {
        const ContentFile *some = deletes.items[i];
        const double rows = file_target(some).size ? (double)file->record_count
                            : bytes_equal(some->partition_key, file->partition_key)
                                ? partition->rows
                                : (double)planner->view->files->totals.records;
        share += (double)some->record_count / MAX(rows, 1);
    }
    return share;
}

static int by_size(const void *a, const void *b)
{
    const ContentFile *x = *(const ContentFile *const *)a, *y = *(const ContentFile *const *)b;
    return (x->size > y->size) - (x->size < y->size);
}

static int by_age(const void *a, const void *b)
{
    const ContentFile *x = *(const ContentFile *const *)a, *y = *(const ContentFile *const *)b;
    if (x->sequence_number != y->sequence_number)
        return x->sequence_number < y->sequence_number ? -1 : 1;
    return strcmp(x->path, y->path);
}

// Leaves out the largest files while they dwarf the rest, so that a row is rewritten only when its
// file is about to grow by half: a logarithmic number of times.
static void drop_larger_tiers(FileList *small)
{
    VEC_SORT(*small, by_size);
    double rest = 0;
    for (size_t i = 0; i < small->count; i++)
        rest += (double)small->items[i]->size;
    for (; small->count; small->count--) {
        const int64_t largest = small->items[small->count - 1]->size;
        rest -= (double)largest;
        if (largest <= ALWAYS_MERGED_SIZE || (double)largest <= 2 * rest)
            break;
    }
}

static void add_groups(Planner *planner, FileList files, bool for_deletes)
{
    VEC_SORT(files, by_age);
    const double size_max = (double)planner->settings->target_file_size * GROUP_TARGET_FILES;
    for (size_t first = 0, end = 0; first < files.count; first = end) {
        for (double size = 0; end < files.count && size < size_max; end++)
            size += (double)files.items[end]->size;
        end += end + 1 == files.count; // One file alone is no group.
        const FileList some = {files.items + first, end - first, end - first};
        VEC_PUSH(planner->arena, planner->plan.groups, (CompactGroup){some, for_deletes});
    }
}

static bool stands_in_for_removal(const Metadata *metadata, FileList deletes)
{
    for (size_t i = 0; i < deletes.count; i++) {
        const Snapshot *adder = metadata_snapshot(metadata, deletes.items[i]->snapshot_id);
        if (adder && deletes.items[i]->content == CONTENT_POSITION_DELETES &&
            properties_get(&adder->summary, COMPACT_NEXT_KEY))
            return true;
    }
    return false;
}

static void plan_partition(Planner *planner, const Partition *partition)
{
    const Settings *settings = planner->settings;
    FileList chosen = {0}, small = {0};
    for (size_t i = 0; i < partition->files.count; i++) {
        SCOPED(arena_release) Arena scratch = {0};
        const ContentFile *file = partition->files.items[i];
        const FileList deletes = fileset_deletes_for(planner->view->files, file, &scratch);
        const char *obstacle = file_obstacle(planner, file, deletes);
        if (obstacle)
            VEC_PUSH(planner->arena, planner->plan.skipped, (SkippedFile){file->path, obstacle});
        else if (planner->goal == COMPACT_FULL ||
                 (deletes.count && deleted_share(planner, partition, file, deletes) >=
                                       settings->compact_delete_ratio) ||
                 stands_in_for_removal(planner->view->metadata, deletes))
            VEC_PUSH(planner->arena, chosen, file);
        else if (file->size < settings->target_file_size / 4 * 3)
            VEC_PUSH(planner->arena, small, file);
    }

    const bool for_deletes = chosen.count > 0;
    const int64_t least = planner->goal == COMPACT_SCHEDULED ? settings->compact_min_files : 2;
    if (planner->goal == COMPACT_SCHEDULED)
        drop_larger_tiers(&small);
    if (!for_deletes && (int64_t)small.count < MAX(least, 2))
        return;
    for (size_t i = 0; i < small.count; i++)
        VEC_PUSH(planner->arena, chosen, small.items[i]);
    add_groups(planner, chosen, for_deletes);
}

static void find_repeated(Planner *planner, FileList files)
{
    SCOPED(arena_release) Arena scratch = {0};
    Map seen = {0};
    for (size_t i = 0; i < files.count; i++) {
        MapEntry *entry = map_entry(&seen, bytes_of(files.items[i]->path), &scratch);
        if (entry->value)
            map_entry(&planner->repeated, entry->key, planner->arena);
        entry->value = planner;
    }
}

CompactPlan compact_plan(const TableView *view, const Settings *settings, CompactGoal goal,
                         Arena *arena)
{
    Planner planner = {view, settings, goal, arena,
                       .plan.obstacle = output_obstacle(view->metadata, arena)};
    if (planner.plan.obstacle)
        return planner.plan;
    const FileList files = fileset_data_files(view->files, arena);
    find_repeated(&planner, files);
    Map partitions = {0};
    for (size_t i = 0; i < files.count; i++) {
        MapEntry *entry = map_entry(&partitions, files.items[i]->partition_key, arena);
        if (!entry->value)
            entry->value = ARENA_NEW(arena, Partition);
        Partition *partition = entry->value;
        VEC_PUSH(arena, partition->files, files.items[i]);
        partition->rows += (double)files.items[i]->record_count;
    }
    for (size_t i = 0; i < partitions.entries.count; i++)
        plan_partition(&planner, partitions.entries.items[i].value);
    return planner.plan;
}
