#include "storage/services/compact_plan.h"

#include "storage/iceberg/change.h"
#include "storage/services/runs.h"
#include "storage/services/tiers.h"
#include "storage/write/output.h"

#define ALWAYS_MERGED_SIZE (INT64_C(1) << 20)
#define GROUP_TARGET_FILES 16        // A group's size, in files of the target size.
#define SORTED_GROUP_SIZE_MIN 0x1p33 // One long run prunes far better than several short ones.
#define LOOSE_SHARE 0.2              // Of a partition, from which it is worth sorting.
#define BADNESS_OF_DELETED_FILE 10   // Against 1 for each file that a reader must open.

typedef struct Partition {
    FileList files;
    double rows;
} Partition;

// What the deletes make of a data file.
typedef struct Wear {
    bool is_due; // It is rewritten whatever its size.
    double badness;
} Wear;

typedef struct Planner {
    const TableView *view;
    const CompactPolicy *policy;
    const Settings *settings;
    Arena *arena;
    Screen screen;
    Map wear; // By path.
    CompactPlan plan;
} Planner;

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

// The partition's files that can be rewritten, each with its wear noted.
static FileList examine(Planner *planner, const Partition *partition)
{
    FileList usable = {0};
    for (size_t i = 0; i < partition->files.count; i++) {
        SCOPED(arena_release) Arena scratch = {0};
        const ContentFile *file = partition->files.items[i];
        const FileList deletes = fileset_deletes_for(planner->view->files, file, &scratch);
        if (!screen_passes(&planner->screen, file, deletes))
            continue;
        const double share = deleted_share(planner, partition, file, deletes);
        Wear *wear = ARENA_NEW(planner->arena, Wear);
        wear->is_due = planner->policy->goal == COMPACT_FULL || file->format == FORMAT_AVRO ||
                       (deletes.count && share >= planner->settings->compact_delete_ratio) ||
                       stands_in_for_removal(planner->view->metadata, deletes);
        wear->badness = 1 + (double)deletes.count + BADNESS_OF_DELETED_FILE * MIN(share, 1);
        map_put(&planner->wear, bytes_of(file->path), wear, planner->arena);
        VEC_PUSH(planner->arena, usable, file);
    }
    return usable;
}

static const Wear *wear_of(const Planner *planner, const ContentFile *file)
{
    return map_get(&planner->wear, bytes_of(file->path));
}

static int by_age(const void *a, const void *b)
{
    const ContentFile *x = *(const ContentFile *const *)a, *y = *(const ContentFile *const *)b;
    if (x->sequence_number != y->sequence_number)
        return x->sequence_number < y->sequence_number ? -1 : 1;
    return strcmp(x->path, y->path);
}

static double group_size_max(const Planner *planner, bool sorts)
{
    const double size = (double)planner->settings->target_file_size * GROUP_TARGET_FILES;
    return sorts ? MAX(size, SORTED_GROUP_SIZE_MIN) : size;
}

static void add_groups(Planner *planner, FileList files, bool sorts, bool only_merges)
{
    VEC_SORT(files, by_age);
    for (size_t first = 0, end = 0; first < files.count; first = end) {
        CompactGroup group = {.sorts = sorts, .only_merges = only_merges};
        // One file alone is no group.
        for (; end < files.count &&
               (group.size < group_size_max(planner, sorts) || end + 1 == files.count);
             end++) {
            VEC_PUSH(planner->arena, group.files, files.items[end]);
            group.size += (double)files.items[end]->size;
            group.badness += wear_of(planner, files.items[end])->badness;
        }
        VEC_PUSH(planner->arena, planner->plan.groups, group);
    }
}

static void add_all(Planner *planner, FileList *files, FileList more)
{
    for (size_t i = 0; i < more.count; i++)
        VEC_PUSH(planner->arena, *files, more.items[i]);
}

// Each goes alone and as it is, so that it keeps its place in the run.
static void renew_run(Planner *planner, const SortedRun *run)
{
    for (size_t i = 0; i < run->files.count; i++) {
        if (wear_of(planner, run->files.items[i])->is_due)
            add_groups(planner, (FileList){&run->files.items[i], 1, 1}, false, false);
    }
}

static TierRule tier_rule(const Planner *planner, double growth)
{
    const int64_t size = MIN(ALWAYS_MERGED_SIZE, planner->settings->target_file_size / 4);
    return (TierRule){growth, (double)size};
}

static size_t least_merged(const Planner *planner)
{
    return planner->policy->goal == COMPACT_SCHEDULED
               ? (size_t)MAX(planner->settings->compact_min_files, 2)
               : 2;
}

// Spark sizes files by an estimate, and what it made too small is not worth making again.
static bool is_settled(const Planner *planner, const ContentFile *file)
{
    return planner->policy->goal == COMPACT_SCHEDULED &&
           file_delegated_ordering(file, planner->policy->delegated);
}

static void plan_merging(Planner *planner, FileList files)
{
    FileList chosen = {0};
    Pieces small = {0};
    double due_size = 0;
    for (size_t i = 0; i < files.count; i++) {
        const ContentFile *file = files.items[i];
        if (wear_of(planner, file)->is_due) {
            VEC_PUSH(planner->arena, chosen, file);
            due_size += (double)file->size;
        } else if (file_is_small(file, planner->settings->target_file_size) &&
                   !is_settled(planner, file)) {
            VEC_PUSH(planner->arena, small, (Piece){(double)file->size, file});
        }
    }
    const bool only_merges = !chosen.count;
    if (planner->policy->goal == COMPACT_SCHEDULED)
        tiers_choose(&small, due_size, tier_rule(planner, 0.5));
    if (only_merges && small.count < least_merged(planner))
        return;
    for (size_t i = 0; i < small.count; i++)
        VEC_PUSH(planner->arena, chosen, small.items[i].item);
    add_groups(planner, chosen, planner->policy->ordering, only_merges);
}

// A run of one file loses nothing by being sorted with others.
static void plan_merging_beside(Planner *planner, SortedRuns found)
{
    for (size_t i = 0; i < found.runs.count; i++) {
        const SortedRun *run = found.runs.items[i];
        if (run->files.count == 1)
            add_all(planner, &found.loose, run->files);
        else
            renew_run(planner, run);
    }
    plan_merging(planner, found.loose);
}

static void plan_clustering(Planner *planner, SortedRuns found)
{
    const CompactGoal goal = planner->policy->goal;
    double loose_size = 0, run_size = 0;
    bool is_due = found.loose.count && goal != COMPACT_SCHEDULED;
    for (size_t i = 0; i < found.loose.count; i++) {
        loose_size += (double)found.loose.items[i]->size;
        is_due |= wear_of(planner, found.loose.items[i])->is_due;
    }
    Pieces runs = {0};
    for (size_t i = 0; i < found.runs.count; i++) {
        const SortedRun *run = found.runs.items[i];
        run_size += run->size;
        if (goal == COMPACT_FULL || run->size < group_size_max(planner, true) / 2)
            VEC_PUSH(planner->arena, runs, (Piece){run->size, run});
        else
            renew_run(planner, run);
    }
    is_due |= goal == COMPACT_FULL || found.loose.count >= least_merged(planner) ||
              loose_size >= (double)planner->settings->target_file_size ||
              loose_size > LOOSE_SHARE * (loose_size + run_size);

    const size_t run_count = runs.count;
    if (goal != COMPACT_FULL)
        tiers_choose(&runs, is_due ? loose_size : 0, tier_rule(planner, 1));
    if (!is_due && runs.count < least_merged(planner))
        runs.count = found.loose.count = 0;
    for (size_t i = 0; i < run_count; i++) {
        const SortedRun *run = runs.items[i].item;
        if (i < runs.count)
            add_all(planner, &found.loose, run->files);
        else
            renew_run(planner, run);
    }
    add_groups(planner, found.loose, true, false);
}

static void plan_partition(Planner *planner, const Partition *partition)
{
    const CompactPolicy *policy = planner->policy;
    const FileList files = examine(planner, partition);
    if (!policy->ordering) {
        plan_merging(planner, files);
        return;
    }
    const SortedRuns found = runs_find(files, policy->ordering, policy->delegated,
                                       planner->settings->target_file_size, planner->arena);
    if (policy->clusters)
        plan_clustering(planner, found);
    else
        plan_merging_beside(planner, found);
}

static int worst_first(const void *a, const void *b)
{
    const CompactGroup *x = a, *y = b;
    if (x->badness != y->badness)
        return x->badness > y->badness ? -1 : 1;
    return by_age(x->files.items, y->files.items);
}

CompactPlan compact_plan(const TableView *view, const CompactPolicy *policy, Arena *arena)
{
    Planner planner = {view, policy, policy->settings, arena,
                       .plan.obstacle = output_obstacle(view->metadata, arena)};
    if (planner.plan.obstacle)
        return planner.plan;
    planner.screen = screen_of(view, policy->resting, arena);
    const FileList files = fileset_data_files(view->files, arena);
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
    VEC_SORT(planner.plan.groups, worst_first);
    planner.plan.skipped = planner.screen.skipped;
    return planner.plan;
}

size_t compact_plan_file_count(const CompactPlan *plan)
{
    size_t files = 0;
    for (size_t i = 0; i < plan->groups.count; i++)
        files += plan->groups.items[i].files.count;
    return files;
}
