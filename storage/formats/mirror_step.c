#include "storage/formats/mirror_step.h"

#include "base/text.h"
#include "storage/changes/diff.h"
#include "storage/formats/mirror_actions.h"
#include "storage/formats/mirror_fit.h"
#include "storage/formats/mirror_schema.h"
#include "storage/formats/mirror_vectors.h"
#include "storage/formats/source.h"
#include "storage/scan/deletes.h"
#include "storage/store/location.h"

#include <inttypes.h>
#include <xxhash.h>

// A data file that the step looks at, and that is live after it.
typedef struct Item {
    const ContentFile *file;
    const char *uri;
    bool is_new, is_changed; // To the snapshot; in which rows are deleted.

    bool is_culprit;
    const char *stats;
    Bytes blob;
    int64_t deleted;
} Item;

typedef struct Step {
    MirrorLog *log;
    const MirrorSite *site;
    const TableView *before, *after; // The first is NULL if it cannot be compared with.
    bool is_whole;                   // Every file is looked at.
    MirrorSchema schema;
    MirrorCommit commit;
    Map items;   // By URI.
    Map leaving; // The URIs of the files that left the snapshot. Some may have come back.
    Arena *arena;
} Step;

bool mirror_is_unreadable(Status status)
{
    return status == ERR_NOT_FOUND || status == ERR_CORRUPT || status == ERR_INVALID ||
           status == ERR_FORBIDDEN || status == ERR_UNSUPPORTED;
}

// ---- Which files to look at ----

static Status uri_of(Step *step, const ContentFile *file, const char **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(buffer_free) Buffer uri = {0};
    const char *path = location_canonical(file->path, &scratch), *root = step->site->location;
    if (!location_contains(root, path)) {
        step->commit.mark.culprit = file->path;
        return FAIL(err, ERR_UNSUPPORTED, "%s: it lies outside the table's location", file->path);
    }
    percent_encode(&uri, bytes_of(path + strlen(root) + 1), "/=");
    *out = arena_string(step->arena, buffer_bytes(&uri));
    return OK;
}

static Status item_for(Step *step, const ContentFile *file, Item **out, Error *err)
{
    const char *uri;
    TRY(uri_of(step, file, &uri, err));
    MapEntry *entry = map_entry(&step->items, bytes_of(uri), step->arena);
    if (!entry->value) {
        Item *item = entry->value = ARENA_NEW(step->arena, Item);
        const bool is_known = step->before && map_get(&step->log->state.files, entry->key);
        *item = (Item){.file = file, .uri = uri, .is_changed = !is_known};
    }
    *out = entry->value;
    return OK;
}

static Status refuse_twice(const ContentFile *file, Error *err)
{
    return FAIL(err, ERR_UNSUPPORTED, "%s: the snapshot has it twice", file->path);
}

static Status take_difference(Step *step, Side side, const FileRows *changed, Error *err)
{
    const ContentFile *file = changed->file;
    Item *item;
    if (side == SIDE_REMOVED && !changed->rows) {
        const char *uri;
        TRY(uri_of(step, file, &uri, err));
        map_entry(&step->leaving, bytes_of(uri), step->arena);
        return OK;
    }
    TRY(item_for(step, side == SIDE_ADDED ? file : fileset_find(step->after->files, file->path),
                 &item, err));
    item->is_changed = true;
    if (changed->rows)
        return OK;
    const Bytes key = bytes_of(item->uri);
    if (item->is_new || (map_get(&step->log->state.files, key) && !map_has(&step->leaving, key)))
        return refuse_twice(file, err);
    item->is_new = true;
    return OK;
}

static Status find_differences(Step *step, Error *err)
{
    Diff diff;
    TRY(diff_find(step->before, step->after, step->arena, &diff, err));
    for (Side side = 0; side < SIDE_COUNT; side++) {
        for (size_t i = 0; i < diff.sides[side].files.count; i++)
            TRY(take_difference(step, side, &diff.sides[side].files.items[i], err));
    }
    return OK;
}

static Status find_all(Step *step, Error *err)
{
    const FileList files = fileset_data_files(step->after->files, step->arena);
    step->is_whole = true;
    step->leaving = step->log->state.files;
    for (size_t i = 0; i < files.count; i++) {
        Item *item;
        TRY(item_for(step, files.items[i], &item, err));
        if (item->file != files.items[i])
            return refuse_twice(item->file, err);
    }
    return OK;
}

// ---- What becomes of them ----

static Status examine(void *context, size_t index, Arena *arena, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Step *step = context;
    Item *item = step->items.entries.items[index].value;
    if (step->is_whole || item->is_new) {
        const Status status = mirror_fit(step->after, item->file, step->schema.is_mapped, err);
        item->is_culprit = status == ERR_UNSUPPORTED;
        TRY(status);
    }
    item->stats = mirror_schema_stats(&step->schema, item->file, arena);
    const RowSet *deleted = NULL;
    if (item->is_changed)
        TRY(deletes_load(step->after, item->file, &scratch, &deleted, err));
    item->blob = mirror_vector_blob(deleted, item->file->record_count, arena, &item->deleted);
    return OK;
}

static Status examine_all(Step *step, Error *err)
{
    Status status = source_for_each(step->items.entries.count, examine, step, step->arena, err);
    if (status == ERR_CONFLICT && !step->schema.is_mapped) {
        step->schema.is_mapped = true; // Which also changes how statistics name their columns.
        TRY(step->is_whole ? OK : find_all(step, err));
        return examine_all(step, err);
    }
    for (size_t i = 0; status == ERR_UNSUPPORTED && i < step->items.entries.count; i++) {
        const Item *item = step->items.entries.items[i].value;
        if (item->is_culprit)
            step->commit.mark.culprit = item->file->path;
    }
    return status;
}

static Status add_actions(Step *step, const Item *item, bool changes_rows, VectorWriter *vectors,
                          Error *err)
{
    MirrorCommit *commit = &step->commit;
    const MirrorFile *old = map_get(&step->log->state.files, bytes_of(item->uri));
    MirrorFile file = {.uri = item->uri,
                       .size = item->file->size,
                       .modified_ms = old ? old->modified_ms : commit->mark.time_ms,
                       .stats = item->stats};
    if (old && !item->is_changed)
        file.vector = old->vector;
    else if (item->deleted)
        TRY(vector_writer_add(vectors, item->blob, item->deleted, &file.vector, err));
    if (file.vector.text)
        commit->definition.features |= FEATURE_VECTORS;

    const bool is_same = old && mirror_vector_equal(&old->vector, &file.vector);
    if (old && !is_same)
        VEC_PUSH(step->arena, commit->removed, (MirrorAction){*old, changes_rows});
    if (!is_same || !text_equal(old->stats, file.stats))
        VEC_PUSH(step->arena, commit->added, (MirrorAction){file, changes_rows && !is_same});
    return OK;
}

static Status list_actions(Step *step, Error *err)
{
    const Snapshot *from = step->before ? step->before->snapshot : NULL;
    const Snapshot *to = step->after->snapshot;
    const bool changes_rows =
        !from || !to || to->parent_id != from->id || !text_equal(to->operation, "replace");
    for (size_t i = 0; i < step->leaving.entries.count; i++) {
        const Bytes uri = step->leaving.entries.items[i].key;
        const MirrorFile *old = map_get(&step->log->state.files, uri);
        if (old && !map_has(&step->items, uri))
            VEC_PUSH(step->arena, step->commit.removed, (MirrorAction){*old, changes_rows});
    }
    SCOPED(vector_writer_free)
    VectorWriter vectors = {
        .site = step->site, .version = step->log->version + 1, .arena = step->arena};
    for (size_t i = 0; i < step->items.entries.count; i++)
        TRY(add_actions(step, step->items.entries.items[i].value, changes_rows, &vectors, err));
    return vector_writer_flush(&vectors, err);
}

// A feature stays once it has been used, as Delta's protocol asks.
static Status prepare(Step *step, Error *err)
{
    const Metadata *metadata = step->after->metadata;
    const MirrorDefinition *before = &step->log->state.definition;
    MirrorDefinition *definition = &step->commit.definition;
    definition->features = before->features & ~(unsigned)FEATURE_STOPPED;
    TRY(mirror_schema_check(&step->after->schema->type, &definition->features, err));
    step->schema = (MirrorSchema){&step->after->schema->type,
                                  definition->features & FEATURE_MAPPING, metadata->uuid};
    const Status compared = step->before ? find_differences(step, err) : OK;
    if (compared != ERR_UNSUPPORTED && mirror_is_unreadable(compared)) {
        // Perhaps only the older one is.
        step->before = NULL;
        step->items = (Map){0};
    } else {
        TRY(compared);
    }
    if (!step->before || !text_equal(step->commit.mark.layout, step->log->mark.layout))
        TRY(find_all(step, err));
    TRY(examine_all(step, err));
    definition->schema = mirror_schema_text(&step->schema, step->arena);
    if (step->schema.is_mapped) {
        definition->features |= FEATURE_MAPPING;
        definition->last_column_id = MAX(before->last_column_id, metadata->last_column_id);
    }
    return list_actions(step, err);
}

// ---- Going along the route ----

static const char *layout_of(const TableView *view, Arena *arena)
{
    const char *mapping = properties_get(&view->metadata->properties, NAME_MAPPING_PROPERTY);
    const uint64_t seed = mapping ? XXH3_64bits(mapping, strlen(mapping)) : 0;
    const Bytes shape = view->schema->shape;
    return arena_printf(arena, "%016" PRIx64,
                        (uint64_t)XXH3_64bits_withSeed(shape.data, shape.size, seed));
}

static Status take_step(const MirrorWalk *walk, const TableView *before, const TableView *after,
                        const Waypoint *to, bool judges_afresh, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    MirrorLog *log = walk->log;
    const MirrorMark *last = &log->mark;
    Step step = {.log = log,
                 .site = walk->site,
                 .before = last->obstacle ? NULL : before,
                 .after = after,
                 .arena = &scratch};
    MirrorMark *mark = &step.commit.mark;
    *mark = (MirrorMark){.time_ms = to->time_ms,
                         .snapshot_id = snapshot_id_of(to->snapshot),
                         .edition = mirror_edition(to->snapshot),
                         .logged_ms = to->logged_ms,
                         .layout = layout_of(after, &scratch),
                         .operation = to->snapshot ? to->snapshot->operation : NULL};
    const bool has_layout = text_equal(mark->layout, last->layout);
    const bool is_there = has_layout && mark->snapshot_id == last->snapshot_id &&
                          (!to->snapshot || mirror_is_edition(to->snapshot, last->edition));
    if (is_there && !(last->obstacle && judges_afresh))
        return OK;
    if (has_layout && last->culprit && !judges_afresh &&
        fileset_find(after->files, last->culprit)) {
        mark->obstacle = last->obstacle;
        mark->culprit = last->culprit;
        return mirror_log_stop(log, walk->site, mark, err);
    }
    const Status status = prepare(&step, err);
    if (status == ERR_UNSUPPORTED) {
        mark->obstacle = arena_strdup(&scratch, err->message);
        return mirror_log_stop(log, walk->site, mark, err);
    }
    return status == OK ? mirror_log_commit(log, walk->site, step.commit, err) : status;
}

Status mirror_walk(const MirrorWalk *walk, Route route, Error *err)
{
    SCOPED(arena_release) Arena older = {0};
    SCOPED(arena_release) Arena newer = {0};
    MirrorLog *log = walk->log;
    TableView before;
    bool has_before = false;
    if (log->version >= 0 && (mirror_is_edition(walk->start, log->mark.edition) ||
                              log->mark.snapshot_id == NO_SNAPSHOT)) {
        const Status status = view_open_near(walk->head, walk->start, &older, &before, err);
        TRY(mirror_is_unreadable(status) ? OK : status);
        has_before = status == OK;
    }
    TRY(mirror_log_checkpoint(log, walk->site, err));
    for (size_t i = 0; i < route.count; i++, arena_release(&newer)) {
        const Waypoint *to = &route.items[i];
        const bool is_last = i + 1 == route.count;
        const bool is_near = has_before && to->snapshot != walk->head->snapshot;
        TableView after;
        walk->report(walk->site->context, (int64_t)i, (int64_t)route.count);
        Status status =
            view_open_near(is_near ? &before : walk->head, to->snapshot, &newer, &after, err);
        after.schema = to->schema;
        if (status == OK)
            status = take_step(walk, has_before ? &before : NULL, &after, to,
                               is_last && walk->judges_afresh, err);
        if (mirror_is_unreadable(status) && !is_last)
            continue;
        TRY(status);
        TRY(mirror_log_checkpoint(log, walk->site, err));
        const Arena spent = older;
        older = newer;
        newer = spent;
        before = after;
        has_before = true;
    }
    return OK;
}
