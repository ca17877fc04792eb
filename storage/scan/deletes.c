#include "storage/scan/deletes.h"

#include "storage/puffin/puffin.h"
#include "storage/scan/equality.h"
#include "storage/scan/file_scan.h"

#include <inttypes.h>

// What a position delete file or a vector holds; a shared object.
typedef struct Positions {
    Map by_data_file; // A path to a RowSet.
} Positions;

const Type *position_delete_type(void)
{
    static const Field fields[] = {
        {FIELD_ID_DELETE_FILE_PATH, "file_path", true, {.kind = TYPE_STRING}, NULL, NULL},
        {FIELD_ID_DELETE_POSITION, "pos", true, {.kind = TYPE_LONG}, NULL, NULL},
    };
    static const Type type = {.kind = TYPE_STRUCT, .fields = fields, .field_count = 2};
    return &type;
}

static RowSet *rows_of(Positions *positions, Bytes data_path)
{
    Arena *arena = shared_arena(positions);
    MapEntry *entry = map_entry(&positions->by_data_file, data_path, arena);
    if (!entry->value) {
        entry->key = arena_copy(arena, data_path);
        entry->value = rowset_new(arena);
    }
    return entry->value;
}

static Status read_position_file(const TableView *view, const ContentFile *file, Positions *out,
                                 Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    FileScan scan;
    TRY(file_scan_open(view, file, position_delete_type(), &arena, &scan, err));
    Column *batch = column_in(&arena, position_delete_type());
    for (size_t rows = 1; rows; column_clear(batch)) {
        TRY(file_scan_read(&scan, BATCH_ROWS, batch, &rows, err));
        RowSet *set = NULL;
        Bytes previous = {0};
        for (size_t row = 0; row < rows; row++) {
            const Bytes path = column_get(&batch->children[0], row).bytes;
            const int64_t position = column_get(&batch->children[1], row).integer;
            if (position < 0)
                return FAIL(err, ERR_CORRUPT, "%s deletes position %" PRId64, file->path, position);
            if (!set || !bytes_equal(path, previous))
                set = rows_of(out, path);
            rowset_add(set, position);
            previous = path;
        }
    }
    return OK;
}

static Status read_vector(const TableView *view, const ContentFile *file, Positions *out,
                          Error *err)
{
    if (file_scan_obstacle(file) || !file->referenced_data_file)
        return FAIL(err, ERR_UNSUPPORTED, "%s is encrypted, or names no data file", file->path);
    Arena *arena = shared_arena(out);
    RowSet *rows;
    TRY(puffin_read_vector(view->storage.store, file->path, file->content_offset,
                           file->content_size, arena, &rows, err));
    if (rowset_count(rows) != file->record_count)
        return FAIL(err, ERR_CORRUPT, "%s deletes %" PRId64 " rows, but its manifest says %" PRId64,
                    file->path, rowset_count(rows), file->record_count);
    map_put(&out->by_data_file, arena_copy(arena, file_target(file)), rows, arena);
    return OK;
}

static Status load_positions(const TableView *view, const ContentFile *file, Arena *arena,
                             const Positions **out, Error *err)
{
    const Bytes key =
        bytes_of(arena_printf(arena, "positions %s %" PRId64 " %s", view->metadata->uuid,
                              file->content_offset, file->path));
    *out = cache_get(view->storage.cache, key, arena);
    if (*out)
        return OK;
    Positions *positions = SHARED_IN(arena, Positions);
    TRY(file->format == FORMAT_PUFFIN ? read_vector(view, file, positions, err)
                                      : read_position_file(view, file, positions, err));
    for (size_t i = 0; i < positions->by_data_file.entries.count; i++)
        arena_charge(shared_arena(positions),
                     rowset_size(positions->by_data_file.entries.items[i].value));
    cache_put_briefly(view->storage.cache, key, positions, FILE_CACHE_IDLE_MS);
    *out = positions;
    return OK;
}

Status deletes_load_some(const TableView *view, const ContentFile *data, FileList deletes,
                         Arena *arena, const RowSet **out, Error *err)
{
    *out = NULL;
    if (!deletes.count)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    RowSet *rows = rowset_new(arena);
    FileList by_value = {0};
    for (size_t i = 0; i < deletes.count; i++) {
        if (deletes.items[i]->content == CONTENT_EQUALITY_DELETES) {
            VEC_PUSH(&scratch, by_value, deletes.items[i]);
            continue;
        }
        const Positions *positions;
        TRY(load_positions(view, deletes.items[i], &scratch, &positions, err));
        rowset_add_all(rows, map_get(&positions->by_data_file, bytes_of(data->path)));
    }
    if (by_value.count && !view->ignores_equality_deletes)
        TRY(equality_find_rows(view, data, by_value, rows, err));
    *out = rows;
    return OK;
}

Status deletes_load(const TableView *view, const ContentFile *data, Arena *arena,
                    const RowSet **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    return deletes_load_some(view, data, fileset_deletes_for(view->files, data, &scratch), arena,
                             out, err);
}

Status deletes_read_targets(const TableView *view, const ContentFile *deletes, Arena *arena,
                            Strings *out, Error *err)
{
    *out = (Strings){0};
    if (file_target(deletes).size) {
        VEC_PUSH(arena, *out, arena_string(arena, file_target(deletes)));
        return OK;
    }
    const Positions *positions;
    TRY(load_positions(view, deletes, arena, &positions, err));
    for (size_t i = 0; i < positions->by_data_file.entries.count; i++)
        VEC_PUSH(arena, *out, (const char *)positions->by_data_file.entries.items[i].key.data);
    return OK;
}

static Status has_revived(const TableView *before, const TableView *after, const ContentFile *data,
                          bool *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const ContentFile *then = fileset_find(before->files, data->path);
    *out = false;
    if (!then)
        return OK;
    const FileList now = fileset_deletes_for(after->files, data, &scratch);
    const FileList gone =
        files_without(fileset_deletes_for(before->files, then, &scratch), now, &scratch);
    const RowSet *was_deleted, *is_deleted;
    TRY(deletes_load_some(before, then, gone, &scratch, &was_deleted, err));
    if (!rowset_count(was_deleted))
        return OK;
    TRY(deletes_load_some(after, data, now, &scratch, &is_deleted, err));
    RowSet *revived = rowset_new(&scratch);
    rowset_add_all(revived, was_deleted);
    rowset_remove_all(revived, is_deleted);
    *out = rowset_count_below(revived, data->record_count);
    return OK;
}

Status deletes_find_revived(const TableView *before, const TableView *after, Arena *arena,
                            FileList *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const FileList removed = fileset_subtract(before->files, after->files, &scratch);
    FileList suspects = {0};
    for (size_t i = 0; i < removed.count; i++) {
        const Bytes target = file_target(removed.items[i]);
        if (removed.items[i]->content != CONTENT_DATA && !target.size) {
            suspects = fileset_data_files(after->files, &scratch);
            break;
        }
        const ContentFile *data =
            target.size ? fileset_find(after->files, arena_string(&scratch, target)) : NULL;
        if (data)
            VEC_PUSH(&scratch, suspects, data);
    }
    *out = (FileList){0};
    for (size_t i = 0; i < suspects.count; i++) {
        bool revived;
        TRY(has_revived(before, after, suspects.items[i], &revived, err));
        if (revived)
            VEC_PUSH(arena, *out, suspects.items[i]);
    }
    return OK;
}

Status deletes_count_live_rows(const TableView *view, int64_t *out, Error *err)
{
    *out = view->files->totals.records;
    if (!view->files->totals.delete_files)
        return OK;
    SCOPED(arena_release) Arena arena = {0};
    const FileList files = fileset_data_files(view->files, &arena);
    for (size_t i = 0; i < files.count; i++) {
        SCOPED(arena_release) Arena scratch = {0};
        const RowSet *deleted;
        TRY(deletes_load(view, files.items[i], &scratch, &deleted, err));
        *out -= rowset_count_below(deleted, files.items[i]->record_count);
    }
    return OK;
}
