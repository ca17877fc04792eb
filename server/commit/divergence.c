#include "server/commit/divergence.h"

#include "base/text.h"
#include "server/timeline/history.h"
#include "storage/iceberg/metadata_merge.h"

#define STRIDES_MAX 100000

typedef struct Search {
    Db *db;
    const Side *base;
    Map line; // The id of each of the base's strides, to that stride.
    Arena *arena;
} Search;

static Bytes key_of(const Stride *stride)
{
    return bytes_at(&stride->event.snapshot_id, sizeof stride->event.snapshot_id);
}

// An event counts only if it is of this very snapshot. *out has no action if nothing is known.
static Status find_stride(const Search *search, const Side *side, int64_t id, Stride *out,
                          Error *err)
{
    const Event *event;
    *out = (Stride){0};
    TRY(history_find(search->db, side->table, id, search->arena, &out->snapshot, err));
    TRY(timeline_find(search->db, side->events_ref, side->table->metadata->uuid, id, search->arena,
                      &event, err));
    if (event && (!out->snapshot || text_equal(event->manifest_list, out->snapshot->manifest_list)))
        out->event = *event;
    else if (out->snapshot)
        out->event = event_of_snapshot(out->snapshot, (Event){0});
    return OK;
}

static void map_base(Search *search)
{
    search->line = (Map){0};
    for (size_t i = 0; i < search->base->strides.count; i++)
        map_put(&search->line, key_of(&search->base->strides.items[i]),
                &search->base->strides.items[i], search->arena);
}

// Events are read later, and only for the few that came after a fork.
static void list_base(Search *search, Side *base)
{
    const Metadata *metadata = base->table->metadata;
    for (const Snapshot *next = metadata_head(metadata, MAIN_BRANCH);
         next && base->strides.count < metadata->snapshots.count;
         next = metadata_snapshot(metadata, next->parent_id))
        VEC_PUSH(search->arena, base->strides,
                 (Stride){event_of_snapshot(next, (Event){0}), next, false});
    map_base(search);
}

static int64_t id_before(const Side *base)
{
    const size_t count = base->strides.count;
    return count ? base->strides.items[count - 1].event.parent_id : NO_SNAPSHOT;
}

// A side that took the base in by a merge may have parted from it before all that it retains.
static Status extend_base(Search *search, Side *base, Error *err)
{
    while (id_before(base) != NO_SNAPSHOT && base->strides.count < STRIDES_MAX) {
        Stride stride;
        TRY(find_stride(search, base, id_before(base), &stride, err));
        if (!stride.event.action)
            break;
        VEC_PUSH(search->arena, base->strides, stride);
    }
    map_base(search);
    return OK;
}

static Status walk_to_fork(const Search *search, Side *side, Error *err)
{
    const Side *base = search->base;
    *side = (Side){.table = side->table, .events_ref = side->events_ref};
    int64_t id = snapshot_id_of(metadata_head(side->table->metadata, MAIN_BRANCH));
    while (id != NO_SNAPSHOT && side->strides.count < STRIDES_MAX) {
        Stride stride;
        const Stride *known = map_get(&search->line, bytes_at(&id, sizeof id));
        TRY(find_stride(search, side, id, &stride, err));
        if (known && (known->snapshot || stride.snapshot) && stride.event.action &&
            text_equal(known->event.manifest_list, stride.event.manifest_list)) {
            side->fork = known->snapshot ? known->snapshot : stride.snapshot;
            side->fork_depth = (size_t)(known - base->strides.items);
            return OK;
        }
        if (!stride.event.action)
            break;
        stride.is_new = !known;
        VEC_PUSH(search->arena, side->strides, stride);
        id = stride.event.parent_id;
    }
    // Both lines may start from the empty table.
    side->fork_depth = base->strides.count;
    side->has_gap = id != NO_SNAPSHOT;
    side->is_cut = side->has_gap || id_before(base) != NO_SNAPSHOT;
    return OK;
}

// The base's snapshots after the fork must have been made again here, or have changed no row.
static Status check_nothing_undone(const Search *search, Side *side, Error *err)
{
    Map remade = {0};
    for (size_t i = 0; i < side->strides.count; i++)
        if (!side->strides.items[i].is_new)
            map_entry(&remade, key_of(&side->strides.items[i]), search->arena);
    side->has_remade = remade.entries.count;
    for (size_t i = 0; i < side->fork_depth && !side->is_cut; i++) {
        Stride *passed = &search->base->strides.items[i];
        TRY(find_stride(search, search->base, passed->event.snapshot_id, passed, err));
        side->is_cut = !passed->event.row_preserving && !map_has(&remade, key_of(passed));
    }
    return OK;
}

// Both may have taken the same snapshots from a third ref.
static void pass_shared_strides(Side *ours, Side *theirs)
{
    while (!ours->is_cut && !theirs->is_cut && ours->strides.count && theirs->strides.count) {
        const Stride *a = &ours->strides.items[ours->strides.count - 1];
        const Stride *b = &theirs->strides.items[theirs->strides.count - 1];
        if (!a->snapshot || !snapshot_is_same(a->snapshot, b->snapshot))
            return;
        ours->fork = theirs->fork = a->snapshot;
        ours->fork_depth = theirs->fork_depth = 0;
        ours->strides.count--;
        theirs->strides.count--;
    }
}

static Drift drift_of(const Side *side)
{
    Drift drift = side->is_cut ? DRIFT_ANY : DRIFT_REWRITES;
    for (size_t i = 0; i < side->strides.count; i++) {
        const Stride *stride = &side->strides.items[i];
        if (stride->is_new && !stride->event.row_preserving)
            drift =
                MAX(drift, text_equal(stride->event.action, "append") ? DRIFT_APPENDS : DRIFT_ANY);
    }
    return drift;
}

Status divergence_find(Db *db, Divergence *divergence, Arena *arena, Error *err)
{
    Search search = {.db = db, .base = &divergence->base, .arena = arena};
    Side *const sides[] = {&divergence->ours, &divergence->theirs};
    list_base(&search, &divergence->base);
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        TRY(walk_to_fork(&search, sides[i], err));
    if ((!sides[0]->fork || !sides[1]->fork) && id_before(&divergence->base) != NO_SNAPSHOT) {
        TRY(extend_base(&search, &divergence->base, err));
        for (size_t i = 0; i < COUNT_OF(sides); i++)
            TRY(walk_to_fork(&search, sides[i], err));
    }
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        TRY(check_nothing_undone(&search, sides[i], err));
    pass_shared_strides(sides[0], sides[1]);
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        sides[i]->drift = drift_of(sides[i]);
    return OK;
}
