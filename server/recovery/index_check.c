#include "server/recovery/index_check.h"

#include "base/text.h"
#include "storage/index/key_scan.h"
#include "storage/scan/deletes.h"

typedef struct FileCheck {
    Indexes *indexes;
    const TableView *view;
    IndexCheck *check;
    const RowSet *deleted;
    int64_t position; // Of the next batch.
    bool differs;
} FileCheck;

static Status check_batch(void *context, const KeyBatch *batch, Error *err)
{
    FileCheck *file = context;
    if (file->check->cancel && atomic_load(file->check->cancel))
        return FAIL(err, ERR_CANCELLED, "the check was stopped");
    SCOPED(arena_release) Arena scratch = {0};
    const size_t count = batch->rows->count;
    IndexMatches matches;
    TRY(index_find(file->indexes, file->view, batch->hashes, count, &scratch, &matches, err));
    for (size_t row = 0, at = 0; row < count; row++, file->position++) {
        const size_t first = at;
        bool is_found = false;
        for (; at < matches.count && matches.items[at].key == row; at++)
            is_found |= matches.items[at].position == file->position &&
                        text_equal(matches.items[at].file->path, batch->file->path);
        const bool is_live = !rowset_contains(file->deleted, file->position);
        file->differs |= is_found != is_live;
        file->check->rows += is_live;
        file->check->duplicated_rows += is_live && at - first > 1;
    }
    return OK;
}

Status index_check(Indexes *indexes, const TableView *view, Arena *arena, IndexCheck *check,
                   Error *err)
{
    KeySpec key;
    TRY(key_spec_of_view(view, arena, &key, err));
    const FileList files = fileset_data_files(view->files, arena);
    for (size_t i = 0; i < files.count; i++) {
        SCOPED(arena_release) Arena scratch = {0};
        FileCheck file = {.indexes = indexes, .view = view, .check = check};
        TRY(deletes_load(view, files.items[i], &scratch, &file.deleted, err));
        TRY(keys_visit(view, &key, files.items[i], check_batch, &file, err));
        if (file.differs)
            VEC_PUSH(arena, check->differing, files.items[i]->path);
    }
    return OK;
}
