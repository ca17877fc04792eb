#include "storage/services/compact.h"

#include "base/text.h"
#include "storage/scan/deletes.h"
#include "storage/write/delete_writer.h"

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
                        Arena *arena, Compaction *compaction, Error *err)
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
    if (group->for_deletes || rewrite.outputs.count < rewrite.inputs.count)
        VEC_PUSH(arena, compaction->groups, rewrite);
    return OK;
}

Status compact_run(const Output *output, const TableView *view, const CompactPlan *plan,
                   CompactGoal goal, const atomic_bool *cancel, Arena *arena, Compaction *out,
                   Error *err)
{
    *out = (Compaction){.view = *view, .goal = goal, .skipped = plan->skipped};
    for (size_t i = 0; i < plan->groups.count; i++) {
        const Status status = run_group(output, &plan->groups.items[i], cancel, arena, out, err);
        if (status == ERR_CANCELLED)
            return status;
        if (status != OK)
            note_failure(out, status, err);
    }
    return OK;
}

// Whether the inputs would still be read as they were.
static bool reads_the_same(const TableView *base, const TableView *head)
{
    return base->metadata->format_version == head->metadata->format_version &&
           base->schema->id == head->schema->id &&
           text_equal(properties_get(&base->metadata->properties, NAME_MAPPING_PROPERTY),
                      properties_get(&head->metadata->properties, NAME_MAPPING_PROPERTY));
}

static FileList missing_from(FileList files, FileList others, Arena *arena)
{
    Map known = {0};
    for (size_t i = 0; i < others.count; i++)
        map_entry(&known, file_identity(others.items[i], arena), arena);
    FileList missing = {0};
    for (size_t i = 0; i < files.count; i++) {
        if (!map_has(&known, file_identity(files.items[i], arena)))
            VEC_PUSH(arena, missing, files.items[i]);
    }
    return missing;
}

// Adds to `moved` the input's rows that were deleted since it was read, at their new places.
static Status carry_deletes(const TableView *base, const TableView *head, const Rewrite *rewrite,
                            const RewriteInput *input, RowSet *const *moved, bool *out_fits,
                            Error *err)
{
    const ContentFile *live = fileset_find(head->files, input->file->path);
    *out_fits = live && live->sequence_number == input->file->sequence_number &&
                live->first_row_id == input->file->first_row_id;
    if (!*out_fits)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    const FileList then = fileset_deletes_for(base->files, input->file, &scratch);
    const FileList now = fileset_deletes_for(head->files, live, &scratch);

    if (missing_from(then, now, &scratch).count) { // Replaced, or rolled back.
        const RowSet *deleted;
        TRY(deletes_load_some(head, live, now, &scratch, &deleted, err));
        RowSet *revived = rowset_new(&scratch);
        rowset_add_all(revived, input->dropped);
        rowset_remove_all(revived, deleted);
        *out_fits = !rowset_count_below(revived, live->record_count);
    }

    const FileList fresh = missing_from(now, then, &scratch);
    FileList carried = {0};
    for (size_t i = 0; i < fresh.count; i++) {
        if (fresh.items[i]->content == CONTENT_POSITION_DELETES ||
            fresh.items[i]->sequence_number <= base->snapshot->sequence_number)
            VEC_PUSH(&scratch, carried, fresh.items[i]);
    }
    const RowSet *rows;
    TRY(deletes_load_some(head, live, carried, &scratch, &rows, err));
    rewrite_map_rows(rewrite, input, rows, moved);
    return OK;
}

typedef VEC(RowDeletion) RowDeletions;

static Status add_group(const TableView *base, const TableView *head, const Rewrite *rewrite,
                        Arena *arena, Change *change, RowDeletions *deletions, bool *out_fits,
                        Error *err)
{
    RowSet **moved = ARENA_ARRAY(arena, RowSet *, rewrite->outputs.count);
    for (size_t i = 0; i < rewrite->outputs.count; i++)
        moved[i] = rowset_new(arena);
    *out_fits = true;
    for (size_t i = 0; i < rewrite->inputs.count && *out_fits; i++)
        TRY(carry_deletes(base, head, rewrite, &rewrite->inputs.items[i], moved, out_fits, err));
    if (!*out_fits)
        return OK;

    for (size_t i = 0; i < rewrite->inputs.count; i++)
        VEC_PUSH(arena, change->removed,
                 fileset_find(head->files, rewrite->inputs.items[i].file->path));
    for (size_t i = 0; i < rewrite->outputs.count; i++) {
        VEC_PUSH(arena, change->added, rewrite->outputs.items[i]);
        if (rowset_count(moved[i]))
            VEC_PUSH(arena, *deletions, (RowDeletion){&rewrite->outputs.items[i], moved[i]});
    }
    return OK;
}

Status compact_change(const Compaction *compaction, const Output *output, const TableView *head,
                      Arena *arena, Change *out, size_t *out_dropped, Error *err)
{
    *out = (Change){.operation = "replace"};
    properties_set(&out->summary, "engine-name", "frazil", arena);
    *out_dropped = compaction->groups.count;
    if (!reads_the_same(&compaction->view, head))
        return OK;
    RowDeletions deletions = {0};
    for (size_t i = 0; i < compaction->groups.count; i++) {
        bool fits;
        TRY(add_group(&compaction->view, head, &compaction->groups.items[i], arena, out, &deletions,
                      &fits, err));
        *out_dropped -= fits;
    }
    if (out->removed.count || compaction->goal != COMPACT_SCHEDULED)
        change_drop_idle_deletes(out, head->files, arena);
    return deletions_write(output, head, deletions.items, deletions.count, arena, out, err);
}
