#include "storage/write/redirect.h"

#include "storage/scan/deletes.h"
#include "storage/write/delete_writer.h"
#include "storage/write/rows_change.h"

#include <inttypes.h>

// Rows of one data file that are to go.
typedef struct Doomed {
    bool is_whole;
    bool was_whole; // Some were in a file that the writer removed.
    RowSet *rows;
} Doomed;

typedef struct Redirector {
    const Redirection *how;
    Arena *arena;
    Map doomed;   // A data file's path to its Doomed; NULL once that has moved on.
    Map new_data; // The writer's new data files, by path.
    Map removed;  // The identities in the change.
    Change change;
} Redirector;

static Doomed *doomed_at(Redirector *redirector, const char *path)
{
    MapEntry *entry = map_entry(&redirector->doomed, bytes_of(path), redirector->arena);
    if (!entry->value) {
        Doomed *doomed = entry->value = ARENA_NEW(redirector->arena, Doomed);
        doomed->rows = rowset_new(redirector->arena);
    }
    return entry->value;
}

static void remove_file(Redirector *redirector, const ContentFile *file)
{
    const Bytes identity = file_identity(file, redirector->arena);
    if (map_has(&redirector->removed, identity))
        return;
    map_entry(&redirector->removed, identity, redirector->arena);
    VEC_PUSH(redirector->arena, redirector->change.removed, file);
}

// Whether the file is new with this snapshot, or else stands at the head just as the writer saw it.
static bool is_untouched(const Redirector *redirector, const char *path)
{
    const Redirection *how = redirector->how;
    const ContentFile *then = fileset_find(how->before->files, path);
    const ContentFile *now = fileset_find(how->head->files, path);
    if (!then || !now)
        return map_has(&redirector->new_data, bytes_of(path));
    SCOPED(arena_release) Arena scratch = {0};
    const FileList old = fileset_deletes_for(how->before->files, then, &scratch);
    const FileList fresh = fileset_deletes_for(how->head->files, now, &scratch);
    return old.count == fresh.count && !files_without(old, fresh, &scratch).count;
}

static Status add_position_deletes(Redirector *redirector, const ContentFile *file, Error *err)
{
    const Redirection *how = redirector->how;
    Strings targets;
    TRY(deletes_read_targets(how->after, file, redirector->arena, &targets, err));
    bool fits = true;
    for (size_t i = 0; i < targets.count; i++)
        fits &= is_untouched(redirector, targets.items[i]);
    if (fits)
        VEC_PUSH(redirector->arena, redirector->change.added, *file);
    for (size_t i = 0; !fits && i < targets.count; i++) {
        SCOPED(arena_release) Arena scratch = {0};
        const RowSet *rows;
        TRY(deletes_load_some(how->after, &(ContentFile){.path = targets.items[i]},
                              (FileList){&file, 1, 1}, &scratch, &rows, err));
        rowset_add_all(doomed_at(redirector, targets.items[i])->rows, rows);
    }
    return OK;
}

// A map may list a group that never landed, because another rewrite took its inputs. Only outputs
// that did land can be live, or be the inputs of anything.
static bool has_landed(const Moves *moves, const Map *inputs, const MappedGroup *group)
{
    for (size_t i = 0; i < group->outputs.count; i++) {
        const char *path = group->outputs.items[i].path;
        if (fileset_find(moves->head, path) || map_has(inputs, bytes_of(path)))
            return true;
    }
    return false;
}

static void note_mover(Moves *moves, const Map *inputs, const MappedGroup *group)
{
    const bool is_certain = has_landed(moves, inputs, group);
    for (size_t i = 0; (is_certain || !group->outputs.count) && i < group->inputs.count; i++) {
        const char *path = group->inputs.items[i].path;
        if (!fileset_find(moves->head, path) &&
            (is_certain || !map_has(&moves->mover, bytes_of(path))))
            map_put(&moves->mover, bytes_of(path), group, moves->arena);
    }
}

static Status read_moves(Moves *moves, Store *store, Error *err)
{
    if (moves->maps.count)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    Map inputs = {0};
    for (size_t i = 0; i < moves->locations.count; i++) {
        RowMap map;
        TRY(row_map_read(store, moves->locations.items[i], moves->arena, &map, err));
        VEC_PUSH(moves->arena, moves->maps, map);
        for (size_t j = 0; j < map.groups.count; j++)
            for (size_t k = 0; k < map.groups.items[j].inputs.count; k++)
                map_entry(&inputs, bytes_of(map.groups.items[j].inputs.items[k].path), &scratch);
    }
    for (size_t i = 0; i < moves->maps.count; i++)
        for (size_t j = 0; j < moves->maps.items[i].groups.count; j++)
            note_mover(moves, &inputs, &moves->maps.items[i].groups.items[j]);
    return OK;
}

Status redirect_check_new(Moves *moves, Store *store, FileList added, Error *err)
{
    TRY(read_moves(moves, store, err));
    for (size_t i = 0; i < added.count; i++) {
        if (map_has(&moves->mover, bytes_of(added.items[i]->path)))
            return FAIL(err, ERR_CONFLICT, "%s was in the table already, and has been rewritten",
                        added.items[i]->path);
    }
    return OK;
}

static Status follow_group(Redirector *redirector, const RowMap *map, const MappedGroup *group,
                           Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Doomed **from = ARENA_ARRAY(&scratch, Doomed *, group->inputs.count);
    size_t touched = 0, whole = 0;
    bool was_whole = false;
    for (size_t i = 0; i < group->inputs.count; i++) {
        const Bytes path = bytes_of(group->inputs.items[i].path);
        if (map_get(&redirector->how->moves->mover, path) != group ||
            !(from[i] = map_get(&redirector->doomed, path)))
            continue;
        map_put(&redirector->doomed, path, NULL, redirector->arena);
        touched++;
        whole += from[i]->is_whole;
        was_whole |= from[i]->is_whole || from[i]->was_whole;
    }
    if (!touched)
        return OK;

    const RowSet **rows = ARENA_ARRAY(&scratch, const RowSet *, group->inputs.count);
    RowSet **moved = ARENA_ARRAY(&scratch, RowSet *, group->outputs.count);
    for (size_t i = 0; i < group->outputs.count; i++) {
        Doomed *to = doomed_at(redirector, group->outputs.items[i].path);
        to->is_whole = whole == group->inputs.count;
        to->was_whole = was_whole;
        moved[i] = to->rows;
    }
    if (whole == group->inputs.count)
        return OK;
    for (size_t i = 0; i < group->inputs.count; i++) {
        if (from[i] && from[i]->is_whole)
            rowset_add_below(from[i]->rows, group->inputs.items[i].record_count);
        rows[i] = from[i] ? from[i]->rows : NULL;
    }
    return row_map_translate(redirector->how->output->store, map, group, rows, moved, err);
}

static const ContentFile *find_data(const Redirector *redirector, Bytes path)
{
    const ContentFile *added = map_get(&redirector->new_data, path);
    return added ? added : fileset_find(redirector->how->head->files, (const char *)path.data);
}

static Status follow_moves(Redirector *redirector, Error *err)
{
    bool has_moved = false;
    for (size_t i = 0; i < redirector->doomed.entries.count; i++)
        has_moved |= !find_data(redirector, redirector->doomed.entries.items[i].key);
    if (!has_moved)
        return OK;
    Moves *moves = redirector->how->moves;
    TRY(read_moves(moves, redirector->how->output->store, err));
    for (size_t i = 0; i < moves->maps.count; i++) {
        const RowMap *map = &moves->maps.items[i];
        for (size_t j = 0; j < map->groups.count; j++)
            TRY(follow_group(redirector, map, &map->groups.items[j], err));
    }
    return OK;
}

static void remove_data_file(Redirector *redirector, const ContentFile *data)
{
    remove_file(redirector, data);
    const FileList deletes =
        fileset_deletes_for(redirector->how->head->files, data, redirector->arena);
    for (size_t i = 0; i < deletes.count; i++) {
        if (file_target(deletes.items[i]).size)
            remove_file(redirector, deletes.items[i]);
    }
}

static Status settle_doomed(Redirector *redirector, Error *err)
{
    const Redirection *how = redirector->how;
    VEC(RowDeletion) deletions = {0};
    for (size_t i = 0; i < redirector->doomed.entries.count; i++) {
        const MapEntry *entry = &redirector->doomed.entries.items[i];
        const Doomed *doomed = entry->value;
        if (!doomed || (!doomed->is_whole && !rowset_count(doomed->rows)))
            continue;
        const ContentFile *data = find_data(redirector, entry->key);
        if (!data)
            return FAIL(err, ERR_CONFLICT,
                        "%s is no longer in the table, and no row map says where its rows went",
                        (const char *)entry->key.data);
        if (doomed->is_whole ||
            (doomed->was_whole && rowset_count(doomed->rows) == data->record_count)) {
            remove_data_file(redirector, data);
            continue;
        }
        if (doomed->was_whole && rewrites_on_write(how->head->metadata, &how->output->settings))
            return FAIL(err, ERR_CONFLICT,
                        "a file that it removes was merged with others into %s, and the table "
                        "takes no delete files",
                        data->path);
        if (doomed->was_whole)
            properties_set(&redirector->change.summary, COMPACT_NEXT_KEY, "true",
                           redirector->arena);
        VEC_PUSH(redirector->arena, deletions, (RowDeletion){data, doomed->rows});
    }

    Change written = {0};
    TRY(deletions_write(how->output, how->head, deletions.items, deletions.count, redirector->arena,
                        &written, err));
    for (size_t i = 0; i < written.added.count; i++)
        VEC_PUSH(redirector->arena, redirector->change.added, written.added.items[i]);
    for (size_t i = 0; i < written.removed.count; i++)
        remove_file(redirector, written.removed.items[i]);
    return OK;
}

static Status check_nothing_revives(const Redirection *how, Arena *arena, Error *err)
{
    FileList revived;
    TRY(deletes_find_revived(how->before, how->after, arena, &revived, err));
    return revived.count ? FAIL(err, ERR_CONFLICT, "it brings deleted rows of %s back",
                                revived.items[0]->path)
                         : OK;
}

// Leaving a delete file is always safe, since the writer's snapshot deletes its rows anyway.
// Returns whether one for several data files may have become idle.
static bool remove_deletes(Redirector *redirector, const ContentFile *file)
{
    const ContentFile *live = fileset_find_same(redirector->how->head->files, file);
    const Bytes target = file_target(file);
    if (live && target.size && is_untouched(redirector, arena_string(redirector->arena, target)))
        remove_file(redirector, live);
    return live && !target.size;
}

Status redirect_change(const Redirection *redirection, Arena *arena, Change *change, Error *err)
{
    TRY(check_nothing_revives(redirection, arena, err));
    Redirector redirector = {.how = redirection, .arena = arena, .change = *change};
    redirector.change.summary = properties_copy(&change->summary, arena);
    redirector.change.added = (ContentFiles){0};
    redirector.change.removed = (FileList){0};
    for (size_t i = 0; i < change->added.count; i++) {
        const ContentFile *file = &change->added.items[i];
        if (file->content == CONTENT_DATA)
            map_put(&redirector.new_data, bytes_of(file->path), file, arena);
        if (file->content != CONTENT_POSITION_DELETES)
            VEC_PUSH(arena, redirector.change.added, *file);
    }
    for (size_t i = 0; i < change->added.count; i++) {
        if (change->added.items[i].content == CONTENT_POSITION_DELETES)
            TRY(add_position_deletes(&redirector, &change->added.items[i], err));
    }
    bool may_leave_idle = false;
    for (size_t i = 0; i < change->removed.count; i++) {
        const ContentFile *file = change->removed.items[i];
        if (file->content == CONTENT_DATA)
            doomed_at(&redirector, file->path)->is_whole = true;
        else
            may_leave_idle |= remove_deletes(&redirector, file);
    }
    TRY(follow_moves(&redirector, err));
    TRY(settle_doomed(&redirector, err));
    if (may_leave_idle)
        change_drop_idle_deletes(&redirector.change, redirection->head->files, arena);
    *change = redirector.change;
    return OK;
}
