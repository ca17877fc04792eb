#include "storage/services/delete_plan.h"

#include "storage/scan/equality.h"
#include "storage/services/tiers.h"

#define POSITIONS_ALWAYS_MERGED 1024

typedef struct Planner {
    const TableView *view;
    const Settings *settings;
    DeleteGoal goal;
    bool converts;
    Arena *arena;
    Screen screen;
    Map in_use, wanted, blocked;
} Planner;

void entry_set_add(Map *set, const ContentFile *file, Arena *arena)
{
    if (!entry_set_has(set, file))
        map_entry(set, file_identity(file, arena), arena);
}

bool entry_set_has(const Map *set, const ContentFile *file)
{
    SCOPED(arena_release) Arena scratch = {0};
    return map_has(set, file_identity(file, &scratch));
}

FileList deletes_that_may_reach(const TableView *view, const ContentFile *data, Arena *arena)
{
    FileList deletes = fileset_deletes_for(view->files, data, arena);
    const size_t count = deletes.count;
    deletes.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (equality_may_reach(view->metadata, deletes.items[i], data))
            deletes.items[deletes.count++] = deletes.items[i];
    }
    return deletes;
}

// In tiers, unless all are to be merged.
static FileList choose_merged(const Planner *planner, FileList positions, Arena *arena)
{
    Pieces pieces = {0};
    for (size_t i = 0; planner->goal != DELETES_CONVERT && i < positions.count; i++)
        VEC_PUSH(arena, pieces,
                 (Piece){(double)positions.items[i]->record_count, positions.items[i]});
    int64_t least = 2;
    if (planner->goal == DELETES_MERGE) {
        tiers_choose(&pieces, 0, (TierRule){0.5, POSITIONS_ALWAYS_MERGED});
        least = MAX(planner->settings->compact_min_files, 2);
    }
    FileList chosen = {0};
    for (size_t i = 0; (int64_t)pieces.count >= least && i < pieces.count; i++)
        VEC_PUSH(arena, chosen, pieces.items[i].item);
    return chosen;
}

static void plan_data_file(Planner *planner, const ContentFile *data)
{
    SCOPED(arena_release) Arena scratch = {0};
    const FileList deletes = deletes_that_may_reach(planner->view, data, &scratch);
    const FileList positions = files_of_kind(deletes, CONTENT_POSITION_DELETES, &scratch);
    const size_t skipped_before = planner->screen.skipped.count;
    const bool passes = !deletes.count || screen_passes(&planner->screen, data, positions);
    if (positions.count == deletes.count)
        planner->screen.skipped.count = skipped_before;
    for (size_t i = 0; i < deletes.count; i++) {
        entry_set_add(&planner->in_use, deletes.items[i], planner->arena);
        if (!passes)
            entry_set_add(&planner->blocked, deletes.items[i], planner->arena);
    }
    const FileList merged = choose_merged(planner, positions, &scratch);
    for (size_t i = 0; i < merged.count; i++)
        entry_set_add(&planner->wanted, merged.items[i], planner->arena);
}

static bool should_retire(Planner *planner, const ContentFile *file)
{
    // Idle equality deletes too are left to a conversion, which does not wait for quiet.
    if (file->content == CONTENT_EQUALITY_DELETES && planner->goal == DELETES_MERGE &&
        planner->settings->deletes_convert)
        return false;
    if (!entry_set_has(&planner->in_use, file))
        return true;
    if (file->content == CONTENT_EQUALITY_DELETES)
        return planner->converts && screen_passes(&planner->screen, file, (FileList){0}) &&
               !entry_set_has(&planner->blocked, file);
    return entry_set_has(&planner->wanted, file) && !entry_set_has(&planner->blocked, file);
}

DeletePlan delete_plan(const TableView *view, const Settings *settings, DeleteGoal goal,
                       const Map *resting, Arena *arena)
{
    DeletePlan plan = {0};
    if (!view->files->totals.delete_files || view->metadata->encryption_keys.count)
        return plan;
    Planner planner = {
        view,           settings,
        goal,           .converts = goal != DELETES_MERGE && settings->deletes_convert,
        .arena = arena, .screen = screen_of(view, resting, arena)};
    const FileList data = fileset_data_files(view->files, arena);
    for (size_t i = 0; i < data.count; i++)
        plan_data_file(&planner, data.items[i]);
    const FileList deletes = fileset_delete_files(view->files, arena);
    for (size_t i = 0; i < deletes.count; i++) {
        const ContentFile *file = deletes.items[i];
        if (!should_retire(&planner, file)) {
            if (goal == DELETES_ALL && file->content == CONTENT_POSITION_DELETES &&
                !file_target(file).size && !entry_set_has(&planner.blocked, file))
                VEC_PUSH(arena, plan.doubtful, file);
            continue;
        }
        VEC_PUSH(arena, plan.retired, file);
        plan.equality_files += file->content == CONTENT_EQUALITY_DELETES;
        if (entry_set_has(&planner.in_use, file))
            VEC_PUSH(arena, plan.needed, file);
    }
    plan.skipped = planner.screen.skipped;
    return plan;
}
