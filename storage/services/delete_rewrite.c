#include "storage/services/delete_rewrite.h"

#include "storage/scan/deletes.h"
#include "storage/scan/equality.h"
#include "storage/services/keyed_deletes.h"
#include "storage/write/delete_writer.h"

typedef struct Worker {
    const TableView *view;
    const atomic_bool *cancel;
    Arena *arena;
    Map retired, staying; // Entry sets; the second overrules the first.
    Map doubtful;
    Map indexed;      // An entry set of equality deletes,
    Map indexed_rows; // and what keyed_deletes_find() made of them.
    VEC(RowDeletion) deletions;
    DeleteRewrite *out;
} Worker;

static bool is_leaving(const Worker *worker, const ContentFile *file)
{
    return entry_set_has(&worker->retired, file) && !entry_set_has(&worker->staying, file);
}

// If the index cannot answer, as when some file is unreadable, scanning finds out which.
static Status ask_index(Worker *worker, Indexes *indexes, FileList retired, Error *err)
{
    FileList keyed = {0};
    for (size_t i = 0; i < retired.count; i++) {
        if (deletes_are_on_key(worker->view->schema, retired.items[i]))
            VEC_PUSH(worker->arena, keyed, retired.items[i]);
    }
    if (!keyed.count)
        return OK;
    const Status status = keyed_deletes_find(indexes, worker->view, keyed, worker->cancel,
                                             worker->arena, &worker->indexed_rows, err);
    for (size_t i = 0; status == OK && i < keyed.count; i++)
        entry_set_add(&worker->indexed, keyed.items[i], worker->arena);
    return status == ERR_CANCELLED || status == ERR_UNAVAILABLE ? status : OK;
}

// One that is damaged would otherwise fail every data file, and so hold up all the others.
static Status weed_equality_deletes(Worker *worker, FileList retired, Error *err)
{
    for (size_t i = 0; i < retired.count; i++) {
        const ContentFile *file = retired.items[i];
        if (file->content != CONTENT_EQUALITY_DELETES || entry_set_has(&worker->indexed, file))
            continue;
        const Status status = equality_try_reading(worker->view, file, err);
        TRY(faults_add(&worker->out->faults, file, status, worker->arena, err));
        if (status != OK)
            entry_set_add(&worker->staying, file, worker->arena);
    }
    return OK;
}

// The rows that the leaving files delete, and no position delete that stays does.
static Status find_rows(Worker *worker, const ContentFile *data, FileList deletes, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    FileList to_read = {0}, others = {0};
    for (size_t i = 0; i < deletes.count; i++) {
        const ContentFile *file = deletes.items[i];
        if (is_leaving(worker, file) && !entry_set_has(&worker->indexed, file))
            VEC_PUSH(&scratch, to_read, file);
        else if (file->content == CONTENT_POSITION_DELETES)
            VEC_PUSH(&scratch, others, file);
    }
    const RowSet *indexed = map_get(&worker->indexed_rows, bytes_of(data->path)), *read, *known;
    if (!indexed && !to_read.count)
        return OK;
    TRY(deletes_load_some(worker->view, data, to_read, &scratch, &read, err));
    TRY(deletes_load_some(worker->view, data, others, &scratch, &known, err));
    RowSet *rows = rowset_new(worker->arena);
    rowset_add_all(rows, indexed);
    rowset_add_all(rows, read);
    rowset_remove_all(rows, known);
    if (rowset_count(rows))
        VEC_PUSH(worker->arena, worker->deletions, (RowDeletion){data, rows});
    return OK;
}

static Status settle_doubts(Worker *worker, const ContentFile *data, FileList deletes, Error *err)
{
    for (size_t i = 0; worker->doubtful.entries.count && i < deletes.count; i++) {
        if (!entry_set_has(&worker->doubtful, deletes.items[i]) ||
            !is_leaving(worker, deletes.items[i]))
            continue;
        SCOPED(arena_release) Arena scratch = {0};
        const RowSet *rows;
        TRY(deletes_load_some(worker->view, data, (FileList){&deletes.items[i], 1, 1}, &scratch,
                              &rows, err));
        if (rowset_count(rows))
            entry_set_add(&worker->staying, deletes.items[i], worker->arena);
    }
    return OK;
}

static Status visit_data_file(Worker *worker, const ContentFile *data, Error *err)
{
    if (worker->cancel && atomic_load(worker->cancel))
        return FAIL(err, ERR_CANCELLED, "the rewrite of deletes was stopped");
    SCOPED(arena_release) Arena scratch = {0};
    const FileList deletes = deletes_that_may_reach(worker->view, data, &scratch);
    Status status = settle_doubts(worker, data, deletes, err);
    if (status == OK)
        status = find_rows(worker, data, deletes, err);
    for (size_t i = 0; status != OK && i < deletes.count; i++)
        entry_set_add(&worker->staying, deletes.items[i], worker->arena);
    return faults_add(&worker->out->faults, data, status, worker->arena, err);
}

static Status make_change(Worker *worker, const Output *output, FileList retired, Error *err)
{
    DeleteRewrite *out = worker->out;
    FileList leaving = {0};
    for (size_t i = 0; i < retired.count; i++) {
        if (!is_leaving(worker, retired.items[i]))
            continue;
        VEC_PUSH(worker->arena, leaving, retired.items[i]);
        out->converted_files += retired.items[i]->content == CONTENT_EQUALITY_DELETES;
        out->indexed_files += entry_set_has(&worker->indexed, retired.items[i]);
    }
    if (!leaving.count)
        return OK;
    Change *change = &out->change;
    TRY(deletions_write(output, worker->view, worker->deletions.items, worker->deletions.count,
                        worker->arena, change, err));
    for (size_t i = 0; i < change->removed.count; i++) {
        if (!is_leaving(worker, change->removed.items[i]))
            VEC_PUSH(worker->arena, leaving, change->removed.items[i]);
    }
    change->removed = leaving;
    if (out->converted_files && change->added.count)
        change->operation = "overwrite";
    return OK;
}

Status delete_rewrite_run(const Output *output, const TableView *view, Indexes *indexes,
                          const DeletePlan *plan, const atomic_bool *cancel, Arena *arena,
                          DeleteRewrite *out, Error *err)
{
    *out = (DeleteRewrite){.view = *view, .change.operation = "replace"};
    properties_set(&out->change.summary, "engine-name", "frazil", arena);
    Worker worker = {.view = view, .cancel = cancel, .arena = arena, .out = out};
    FileList retired = plan->retired;
    retired.capacity = retired.count; // So that adding to it leaves the plan's as it is.
    for (size_t i = 0; i < plan->doubtful.count; i++) {
        entry_set_add(&worker.doubtful, plan->doubtful.items[i], arena);
        VEC_PUSH(arena, retired, plan->doubtful.items[i]);
    }
    if (!retired.count)
        return OK;
    for (size_t i = 0; i < retired.count; i++)
        entry_set_add(&worker.retired, retired.items[i], arena);
    TRY(ask_index(&worker, indexes, plan->needed, err));
    TRY(weed_equality_deletes(&worker, plan->needed, err));
    const FileList data = fileset_data_files(view->files, arena);
    for (size_t i = 0; i < data.count; i++)
        TRY(visit_data_file(&worker, data.items[i], err));
    return make_change(&worker, output, retired, err);
}

static bool descends_from(const TableView *head, const Snapshot *base)
{
    const Snapshot *snapshot = head->snapshot;
    for (size_t steps = head->metadata->snapshots.count; snapshot && steps; steps--) {
        if (snapshot->id == base->id || snapshot->parent_id == base->id)
            return true;
        snapshot = metadata_snapshot(head->metadata, snapshot->parent_id);
    }
    return false;
}

// A file that was removed and added anew has its deleted rows back. A second vector for one data
// file would make the table unreadable.
static bool target_is_unchanged(const TableView *base, const TableView *head,
                                const ContentFile *added)
{
    SCOPED(arena_release) Arena scratch = {0};
    const ContentFile *data = fileset_find(head->files, added->referenced_data_file);
    if (!data || data->sequence_number != fileset_find(base->files, data->path)->sequence_number)
        return false;
    if (added->format != FORMAT_PUFFIN)
        return true;
    const FileList deletes = fileset_deletes_for(head->files, data, &scratch);
    for (size_t i = 0; i < deletes.count; i++) {
        if (deletes.items[i]->content == CONTENT_POSITION_DELETES &&
            !fileset_find_same(base->files, deletes.items[i]))
            return false;
    }
    return true;
}

bool delete_rewrite_fits(const DeleteRewrite *rewrite, const TableView *head)
{
    const TableView *base = &rewrite->view;
    const Change *change = &rewrite->change;
    if (change_is_empty(change))
        return true;
    if (!views_read_alike(base, head) || !descends_from(head, base->snapshot))
        return false;
    SCOPED(arena_release) Arena scratch = {0};
    Map removed = {0};
    for (size_t i = 0; i < change->removed.count; i++) {
        if (!fileset_find_same(head->files, change->removed.items[i]))
            return false;
        entry_set_add(&removed, change->removed.items[i], &scratch);
    }
    for (size_t i = 0; i < change->added.count; i++) {
        if (!target_is_unchanged(base, head, &change->added.items[i]))
            return false;
    }
    const FileList fresh =
        files_of_kind(fileset_subtract(head->files, base->files, &scratch), CONTENT_DATA, &scratch);
    for (size_t i = 0; i < fresh.count; i++) {
        const FileList deletes = fileset_deletes_for(head->files, fresh.items[i], &scratch);
        for (size_t j = 0; j < deletes.count; j++) {
            if (entry_set_has(&removed, deletes.items[j]))
                return false;
        }
    }
    return true;
}
