#include "server/commit/interval.h"

#include "base/text.h"
#include "storage/scan/deletes.h"

#include <inttypes.h>

#define STEPS_MAX 100000
#define STEPS_SEARCHED_MAX 32 // For a file to blame.
#define PATHS_SHOWN_MAX 3

static bool is_append(const Snapshot *snapshot)
{
    return text_equal(snapshot->operation, "append");
}

static Status find_step(const Draft *draft, int64_t id, Step *out, Error *err)
{
    *out = (Step){.snapshot = metadata_snapshot(draft->metadata, id)};
    if (out->snapshot && is_append(out->snapshot))
        return OK; // No service of ours appends, so there is no need to ask.
    const Event *event;
    TRY(draft_find_event(draft, id, &event, err));
    if (!event)
        return OK;
    out->is_row_preserving = event->row_preserving;
    out->row_map = event->row_map;
    if (!out->snapshot && event->manifest_list) {
        Snapshot *gone = ARENA_NEW(draft->arena, Snapshot);
        *gone = (Snapshot){.id = id,
                           .parent_id = event->parent_id,
                           .manifest_list = event->manifest_list,
                           .schema_id = -1,
                           .operation = event->action};
        out->snapshot = gone;
    }
    return OK;
}

Status interval_find(const Draft *draft, int64_t parent_id, const Snapshot *head, Interval *out,
                     Error *err)
{
    *out = (Interval){0};
    Step step = {0};
    if (parent_id != NO_SNAPSHOT) {
        TRY(find_step(draft, parent_id, &step, err));
        if (!step.snapshot)
            return FAIL(err, ERR_CONFLICT, "its parent has expired");
    }
    out->base = step.snapshot;
    for (int64_t id = head->id; id != parent_id; id = step.snapshot->parent_id) {
        step.snapshot = NULL;
        if (id != NO_SNAPSHOT && out->steps.count < STEPS_MAX)
            TRY(find_step(draft, id, &step, err));
        if (!step.snapshot || (out->base && step.snapshot->sequence_number &&
                               step.snapshot->sequence_number < out->base->sequence_number))
            return FAIL(err, ERR_CONFLICT, "its parent is not in the history of snapshot %" PRId64,
                        head->id);
        VEC_PUSH(draft->arena, out->steps, step);
        out->changes_rows |= !step.is_row_preserving;
    }
    return OK;
}

const Snapshot *interval_before(const Interval *interval, size_t step)
{
    return step + 1 < interval->steps.count ? interval->steps.items[step + 1].snapshot
                                            : interval->base;
}

Status paths_touched(const TableView *view, FileList added, FileList removed, Arena *arena,
                     Map *out, Error *err)
{
    for (size_t i = 0; i < removed.count; i++) {
        if (removed.items[i]->content == CONTENT_DATA)
            map_entry(out, arena_copy(arena, bytes_of(removed.items[i]->path)), arena);
    }
    for (size_t i = 0; i < added.count; i++) {
        Strings targets = {0};
        if (added.items[i]->content == CONTENT_POSITION_DELETES)
            TRY(deletes_read_targets(view, added.items[i], arena, &targets, err));
        for (size_t j = 0; j < targets.count; j++)
            map_entry(out, bytes_of(targets.items[j]), arena);
    }
    return OK;
}

// Appends those of `paths` that the step touched.
static Status list_shared(const TableView *head, const Interval *interval, size_t step,
                          const Map *paths, Buffer *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    FileList added, removed;
    Map theirs = {0};
    TRY(fileset_diff(head->storage.store, head->metadata, interval_before(interval, step),
                     interval->steps.items[step].snapshot, &scratch, &added, &removed, err));
    TRY(paths_touched(head, added, removed, &scratch, &theirs, err));
    size_t count = 0;
    for (size_t i = 0; i < paths->entries.count; i++) {
        const Bytes path = paths->entries.items[i].key;
        if (map_has(&theirs, path) && count++ < PATHS_SHOWN_MAX)
            buffer_printf(out, "%s%s", count > 1 ? ", " : "", (const char *)path.data);
    }
    if (count > PATHS_SHOWN_MAX)
        buffer_printf(out, " and %zu more", count - PATHS_SHOWN_MAX);
    return OK;
}

Status interval_blame(const TableView *head, const Interval *interval, const Map *paths, Error *err)
{
    SCOPED(buffer_free) Buffer shared = {0};
    const Snapshot *first = NULL;
    for (size_t i = interval->steps.count, searched = 0; i-- > 0;) {
        const Snapshot *snapshot = interval->steps.items[i].snapshot;
        if (interval->steps.items[i].is_row_preserving)
            continue;
        first = first ? first : snapshot;
        if (paths->entries.count && !is_append(snapshot) && searched++ < STEPS_SEARCHED_MAX &&
            list_shared(head, interval, i, paths, &shared, err) == OK && shared.size)
            return FAIL(err, ERR_CONFLICT, "snapshot %" PRId64 " (%s) also changed rows of %s",
                        snapshot->id, snapshot->operation, buffer_string(&shared));
    }
    first = first ? first : head->snapshot;
    return FAIL(err, ERR_CONFLICT, "snapshot %" PRId64 " (%s) came from another writer", first->id,
                first->operation);
}
