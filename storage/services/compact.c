#include "storage/services/compact.h"

#include "storage/scan/deletes.h"
#include "storage/write/delete_writer.h"

// The most that a quick change carries over.
#define QUICK_DELETE_FILES 64
#define QUICK_ORDER_BLOCKS 4

void compact_begin(const RewriteTools *tools, const Ordering *ordering, Arena *arena,
                   Compaction *out)
{
    *out = (Compaction){.view = *tools->view,
                        .tools = tools,
                        .ordering = ordering,
                        .map_writer = row_map_writer_open(tools->output, arena),
                        .arena = arena};
}

// The trouble that a group has met.
typedef struct Trouble {
    Compaction *compaction;
    bool is_fatal; // Some file is damaged or missing, rather than of a kind that we cannot carry.
} Trouble;

static Status note_trouble(Trouble *trouble, const ContentFile *file, Status status,
                           const Error *err)
{
    trouble->is_fatal |= status != OK && status != ERR_UNSUPPORTED;
    return faults_add(&trouble->compaction->faults, file, status, trouble->compaction->arena, err);
}

static Status load_inputs(Trouble *trouble, const CompactGroup *group, Rewrite *out, Error *err)
{
    Compaction *compaction = trouble->compaction;
    for (size_t i = 0; i < group->files.count; i++) {
        RewriteInput input = {
            .file = fileset_find(compaction->view.files, group->files.items[i]->path)};
        if (!input.file)
            continue;
        const Status status =
            deletes_load(&compaction->view, input.file, compaction->arena, &input.dropped, err);
        TRY(note_trouble(trouble, input.file, status, err));
        if (status == OK)
            VEC_PUSH(compaction->arena, out->inputs, input);
    }
    return OK;
}

// Takes out the input that failed, and every other that would. Finding them one attempt at a time
// would rewrite the good ones again and again.
static Status weed_inputs(Trouble *trouble, Rewrite *rewrite, const ContentFile *failed, Error *err)
{
    size_t kept = 0;
    for (size_t i = 0; i < rewrite->inputs.count; i++) {
        const RewriteInput input = rewrite->inputs.items[i];
        if (input.file == failed)
            continue;
        const Status status = rewrite_try_reading(trouble->compaction->tools, input.file, err);
        TRY(note_trouble(trouble, input.file, status, err));
        if (status == OK)
            rewrite->inputs.items[kept++] = input;
    }
    rewrite->inputs.count = kept;
    return OK;
}

static Status keep_group(Compaction *compaction, const CompactGroup *group, Rewrite *rewrite,
                         Error *err)
{
    // Files that only look small, because they compress badly, would be rewritten for ever.
    if (group->only_merges && rewrite->outputs.count >= rewrite->inputs.count)
        return OK;
    for (size_t i = 0; i < rewrite->outputs.count; i++)
        rewrite->outputs.items[i].sequence_number = compaction->view.snapshot->sequence_number;
    TRY(row_map_add_group(compaction->map_writer, rewrite, err));
    VEC_PUSH(compaction->arena, compaction->groups, *rewrite);
    return OK;
}

// No one input is known to be at fault, so all rest; unless it was the disk or the store.
static Status blame_all(Trouble *trouble, const Rewrite *rewrite, Status status, const Error *err)
{
    if (status != ERR_CORRUPT && status != ERR_UNSUPPORTED && status != ERR_INVALID &&
        status != ERR_TOO_LARGE)
        return status;
    for (size_t i = 0; i < rewrite->inputs.count; i++)
        TRY(note_trouble(trouble, rewrite->inputs.items[i].file, status, err));
    return OK;
}

Status compact_add_group(Compaction *compaction, const CompactGroup *group, Error *err)
{
    Trouble trouble = {.compaction = compaction};
    Rewrite rewrite = {.ordering = group->sorts ? compaction->ordering : NULL,
                       .row_map = compaction->map_writer};
    TRY(load_inputs(&trouble, group, &rewrite, err));
    for (int attempts = 0;
         attempts < 2 && !trouble.is_fatal && rewrite.inputs.count > group->only_merges;
         attempts++) {
        const ContentFile *unread;
        row_map_forget_group(compaction->map_writer);
        const Status status =
            rewrite_files(compaction->tools, compaction->arena, &rewrite, &unread, err);
        if (status == OK)
            return keep_group(compaction, group, &rewrite, err);
        if (!unread)
            return blame_all(&trouble, &rewrite, status, err);
        TRY(note_trouble(&trouble, unread, status, err));
        TRY(weed_inputs(&trouble, &rewrite, unread, err));
    }
    return OK;
}

Status compact_finish(Compaction *compaction, Error *err)
{
    row_map_forget_group(compaction->map_writer);
    return row_map_finish(compaction->map_writer, &compaction->row_map, err);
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

// Position deletes usually settle it, which spares reading the data file.
static Status check_still_deleted(Fitting *fitting, const ContentFile *data, FileList deletes,
                                  const RowSet *dropped, bool *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    RowSet *revived = rowset_new(&scratch);
    rowset_add_all(revived, dropped);
    for (FileContent kind = CONTENT_POSITION_DELETES;
         kind <= CONTENT_EQUALITY_DELETES && rowset_count_below(revived, data->record_count);
         kind++) {
        const RowSet *deleted;
        TRY(load_deletes(fitting, data, files_of_kind(deletes, kind, &scratch), &scratch, &deleted,
                         err));
        rowset_remove_all(revived, deleted);
    }
    *out = !rowset_count_below(revived, data->record_count);
    return OK;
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

    if (files_without(then, now, &scratch).count) // Replaced, or rolled back.
        TRY(check_still_deleted(fitting, live, now, input->dropped, out_fits, err));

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
    if (!views_read_alike(&compaction->view, head))
        return OK;
    Fitting fitting = {
        .compaction = compaction, .head = head, .quick = quick, .arena = arena, .change = *out};
    for (size_t i = 0; i < compaction->groups.count; i++) {
        bool fits;
        TRY(add_group(&fitting, i, &fits, err));
        *out_dropped -= fits;
    }
    *out = fitting.change;
    if (!out->removed.count)
        return OK;
    properties_set(&out->summary, ROW_MAP_KEY, compaction->row_map.location, arena);
    change_drop_idle_deletes(out, head->files, arena);
    return deletions_write(output, head, fitting.deletions.items, fitting.deletions.count, arena,
                           out, err);
}
