#include "storage/services/compact.h"

#include "base/text.h"
#include "storage/scan/deletes.h"
#include "storage/write/delete_writer.h"

// The most that a quick change carries over.
#define QUICK_DELETE_FILES 64
#define QUICK_ORDER_BLOCKS 4

static void note_failure(Compaction *compaction, Status status, const Error *err)
{
    if (compaction->failure != OK)
        return;
    compaction->failure = status;
    compaction->cause = *err;
}

static void remove_input(Rewrite *rewrite, const ContentFile *file)
{
    size_t kept = 0;
    for (size_t i = 0; i < rewrite->inputs.count; i++) {
        if (rewrite->inputs.items[i].file != file)
            rewrite->inputs.items[kept++] = rewrite->inputs.items[i];
    }
    rewrite->inputs.count = kept;
}

static Status run_group(const Output *output, const CompactGroup *group, const atomic_bool *cancel,
                        RowMapWriter *row_map, Arena *arena, Compaction *compaction, Error *err)
{
    const TableView *view = &compaction->view;
    Rewrite rewrite = {0};
    for (size_t i = 0; i < group->files.count; i++) {
        RewriteInput input = {.file = group->files.items[i]};
        TRY(deletes_load(view, input.file, arena, &input.dropped, err));
        VEC_PUSH(arena, rewrite.inputs, input);
    }
    for (;;) {
        if (rewrite.inputs.count < (group->for_deletes ? 1U : 2U))
            return OK;
        const ContentFile *refused = NULL;
        const Status status = rewrite_files(output, view, cancel, arena, &rewrite, &refused, err);
        if (status == OK)
            break;
        if (!refused)
            return status;
        note_failure(compaction, status, err);
        VEC_PUSH(arena, compaction->skipped,
                 (SkippedFile){refused->path, arena_strdup(arena, err->message)});
        remove_input(&rewrite, refused);
    }
    for (size_t i = 0; i < rewrite.outputs.count; i++)
        rewrite.outputs.items[i].sequence_number = view->snapshot->sequence_number;
    // Files that only look small, because they compress badly, would be rewritten for ever.
    if (!group->for_deletes && rewrite.outputs.count >= rewrite.inputs.count)
        return OK;
    TRY(row_map_add_group(row_map, &rewrite, err));
    VEC_PUSH(arena, compaction->groups, rewrite);
    return OK;
}

Status compact_run(const Output *output, const TableView *view, const CompactPlan *plan,
                   CompactGoal goal, const atomic_bool *cancel, Arena *arena, Compaction *out,
                   Error *err)
{
    *out = (Compaction){.view = *view, .goal = goal, .skipped = plan->skipped};
    RowMapWriter *row_map = row_map_writer_open(output, arena);
    for (size_t i = 0; i < plan->groups.count; i++) {
        const Status status =
            run_group(output, &plan->groups.items[i], cancel, row_map, arena, out, err);
        row_map_forget_group(row_map);
        if (status == ERR_CANCELLED)
            return status;
        if (status != OK)
            note_failure(out, status, err);
    }
    return row_map_finish(row_map, &out->row_map, err);
}

// Whether the inputs would still be read as they were.
static bool reads_the_same(const TableView *base, const TableView *head)
{
    return base->metadata->format_version == head->metadata->format_version &&
           base->schema->id == head->schema->id &&
           text_equal(properties_get(&base->metadata->properties, NAME_MAPPING_PROPERTY),
                      properties_get(&head->metadata->properties, NAME_MAPPING_PROPERTY));
}

// A change in the making.
typedef struct Fitting {
    const Compaction *compaction;
    const TableView *head;
    bool quick;
    size_t files_read;
    Arena *arena;
    Change change;
    VEC(RowDeletion) deletions;
} Fitting;

static Status too_slow(Error *err)
{
    return FAIL(err, ERR_CONFLICT, "carrying the new deletes over would take too long");
}

static Status load_deletes(Fitting *fitting, const ContentFile *data, FileList deletes,
                           Arena *arena, const RowSet **out, Error *err)
{
    for (size_t i = 0; fitting->quick && i < deletes.count; i++) {
        if (deletes.items[i]->content == CONTENT_EQUALITY_DELETES ||
            ++fitting->files_read > QUICK_DELETE_FILES)
            return too_slow(err);
    }
    return deletes_load_some(fitting->head, data, deletes, arena, out, err);
}

// The input's rows that were deleted since it was read, in `arena`.
static Status find_new_deletes(Fitting *fitting, const RewriteInput *input, Arena *arena,
                               const RowSet **out, bool *out_fits, Error *err)
{
    const TableView *base = &fitting->compaction->view;
    const ContentFile *live = fileset_find(fitting->head->files, input->file->path);
    *out_fits = live && live->sequence_number == input->file->sequence_number &&
                live->first_row_id == input->file->first_row_id;
    if (!*out_fits)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    const FileList then = fileset_deletes_for(base->files, input->file, &scratch);
    const FileList now = fileset_deletes_for(fitting->head->files, live, &scratch);

    if (files_without(then, now, &scratch).count) { // Replaced, or rolled back.
        const RowSet *deleted;
        TRY(load_deletes(fitting, live, now, &scratch, &deleted, err));
        RowSet *revived = rowset_new(&scratch);
        rowset_add_all(revived, input->dropped);
        rowset_remove_all(revived, deleted);
        *out_fits = !rowset_count_below(revived, live->record_count);
    }

    const FileList fresh = files_without(now, then, &scratch);
    FileList carried = {0};
    for (size_t i = 0; i < fresh.count; i++) {
        if (fresh.items[i]->content == CONTENT_POSITION_DELETES ||
            fresh.items[i]->sequence_number <= base->snapshot->sequence_number)
            VEC_PUSH(&scratch, carried, fresh.items[i]);
    }
    return load_deletes(fitting, live, carried, arena, out, err);
}

static Status add_group(Fitting *fitting, size_t index, bool *out_fits, Error *err)
{
    const Rewrite *rewrite = &fitting->compaction->groups.items[index];
    const RowMap *map = &fitting->compaction->row_map;
    const MappedGroup *mapped = &map->groups.items[index];
    Arena *arena = fitting->arena;
    SCOPED(arena_release) Arena scratch = {0};
    const RowSet **deleted = ARENA_ARRAY(&scratch, const RowSet *, rewrite->inputs.count);
    *out_fits = true;
    for (size_t i = 0; i < rewrite->inputs.count && *out_fits; i++) {
        TRY(find_new_deletes(fitting, &rewrite->inputs.items[i], &scratch, &deleted[i], out_fits,
                             err));
        if (fitting->quick && deleted[i] && mapped->order.count > QUICK_ORDER_BLOCKS)
            return too_slow(err);
    }
    if (!*out_fits)
        return OK;

    RowSet **moved = ARENA_ARRAY(arena, RowSet *, rewrite->outputs.count);
    for (size_t i = 0; i < rewrite->outputs.count; i++)
        moved[i] = rowset_new(arena);
    TRY(row_map_translate(fitting->head->storage.store, map, mapped, deleted, moved, err));
    for (size_t i = 0; i < rewrite->inputs.count; i++)
        VEC_PUSH(arena, fitting->change.removed,
                 fileset_find(fitting->head->files, rewrite->inputs.items[i].file->path));
    for (size_t i = 0; i < rewrite->outputs.count; i++) {
        VEC_PUSH(arena, fitting->change.added, rewrite->outputs.items[i]);
        if (rowset_count(moved[i]))
            VEC_PUSH(arena, fitting->deletions,
                     (RowDeletion){&rewrite->outputs.items[i], moved[i]});
    }
    return OK;
}

Status compact_change(const Compaction *compaction, const Output *output, const TableView *head,
                      bool quick, Arena *arena, Change *out, size_t *out_dropped, Error *err)
{
    *out = (Change){.operation = "replace"};
    properties_set(&out->summary, "engine-name", "frazil", arena);
    *out_dropped = compaction->groups.count;
    if (!reads_the_same(&compaction->view, head))
        return OK;
    Fitting fitting = {
        .compaction = compaction, .head = head, .quick = quick, .arena = arena, .change = *out};
    for (size_t i = 0; i < compaction->groups.count; i++) {
        bool fits;
        TRY(add_group(&fitting, i, &fits, err));
        *out_dropped -= fits;
    }
    *out = fitting.change;
    if (out->removed.count)
        properties_set(&out->summary, ROW_MAP_KEY, compaction->row_map.location, arena);
    if (out->removed.count || compaction->goal != COMPACT_SCHEDULED)
        change_drop_idle_deletes(out, head->files, arena);
    return deletions_write(output, head, fitting.deletions.items, fitting.deletions.count, arena,
                           out, err);
}
