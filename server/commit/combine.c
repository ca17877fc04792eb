#include "server/commit/combine.h"

#include "base/text.h"
#include "server/commit/appends.h"
#include "server/commit/divergence.h"
#include "server/commit/engine.h"
#include "server/commit/interval.h"
#include "server/commit/replay.h"
#include "server/commit/validate.h"
#include "storage/iceberg/metadata_merge.h"
#include "storage/iceberg/paimon_owner.h"
#include "storage/iceberg/side_state.h"
#include "storage/index/secondary.h"
#include "storage/write/constraints.h"
#include "storage/write/merge_rules.h"

#include <inttypes.h>

typedef struct Combination {
    Draft *draft;
    Divergence sides;
    const Metadata *base, *ours, *theirs;
    VEC(Link) links;
    bool by_manager;
    int64_t head_id; // Where main is to go.
} Combination;

static const Snapshot *head_of(const Metadata *metadata)
{
    return metadata_head(metadata, MAIN_BRANCH);
}

// ---- Reading their snapshots ----

// A snapshot that leaves side state alone must inherit ours.
static Status settle_side_state(const Combination *combination, Link *link, Error *err)
{
    Arena *arena = combination->draft->arena;
    if (!text_equal(side_state_in(link->sent), side_state_in(link->parent))) {
        link->origin = ORIGIN_ROWS;
        return text_equal(side_state_in(head_of(combination->ours)),
                          side_state_in(head_of(combination->base)))
                   ? OK
                   : FAIL(err, ERR_CONFLICT, "both sides changed its tombstones or stream offsets");
    }
    Properties *summary = ARENA_NEW(arena, Properties);
    for (size_t i = 0; i < link->sent->summary.count; i++)
        if (!text_equal(link->sent->summary.items[i].key, SIDE_STATE_KEY))
            VEC_PUSH(arena, *summary, link->sent->summary.items[i]);
    link->summary = summary;
    return OK;
}

// The files of appends that have expired count as those of the next.
static void take_in_expired(Link *link, Arena *arena)
{
    for (size_t i = 0; i < link->added.count; i++) {
        ContentFile *file = ARENA_NEW(arena, ContentFile);
        *file = *link->added.items[i];
        file->sequence_number = link->sent->sequence_number;
        file->inherits_row_id = true;
        link->added.items[i] = file;
    }
}

static Status add_link(Combination *combination, const Snapshot *parent, const Stride *stride,
                       bool follows_expired, Error *err)
{
    Draft *draft = combination->draft;
    Link link = {.parent = parent, .sent = stride->snapshot, .origin = stride->event.origin};
    const Event *landed; // By way of a third ref.
    TRY(draft_find_event(draft, link.sent->id, &landed, err));
    if (landed)
        return FAIL(err, ERR_CONFLICT, "the target has had snapshot %" PRId64 " already",
                    link.sent->id);
    TRY(replay_check_snapshot(draft->metadata, link.sent, err));
    TRY(fileset_diff(draft->catalog->storage.store, draft->metadata, parent, link.sent,
                     draft->arena, &link.added, &link.removed, err));
    if (text_equal(stride->event.action, "append")) {
        TRY(appends_check_files(link.added, link.removed, err));
        link.removed.count = 0; // Java drops dead delete files as it goes; they can stay.
    }
    if (follows_expired)
        take_in_expired(&link, draft->arena);
    TRY(settle_side_state(combination, &link, err));
    VEC_PUSH(draft->arena, combination->links, link);
    return OK;
}

static bool deletes_by_value(const Combination *combination)
{
    SCOPED(arena_release) Arena scratch = {0};
    for (size_t i = 0; i < combination->links.count; i++)
        if (files_of_kind(combination->links.items[i].added, CONTENT_EQUALITY_DELETES, &scratch)
                .count)
            return true;
    return false;
}

// Their rewrites are left out, and so is what an earlier merge took from us.
static Status read_links(Combination *combination, Error *err)
{
    const Side *theirs = &combination->sides.theirs;
    const Snapshot *parent = theirs->fork;
    bool follows_expired = false;
    for (size_t i = theirs->strides.count; i-- > 0;) {
        const Stride *stride = &theirs->strides.items[i];
        const bool counts = stride->is_new && !stride->event.row_preserving;
        if ((!stride->snapshot || follows_expired) &&
            !(counts && text_equal(stride->event.action, "append")))
            return FAIL(err, ERR_CONFLICT,
                        "snapshots that the merge needs have expired on the source");
        if (!stride->is_new && deletes_by_value(combination))
            return FAIL(err, ERR_CONFLICT,
                        "the source's equality deletes would reach rows that it merged after them");
        if (counts && stride->snapshot)
            TRY(add_link(combination, parent, stride, follows_expired, err));
        follows_expired = !stride->snapshot;
        parent = stride->snapshot ? stride->snapshot : parent;
    }
    return OK;
}

// ---- Making them again ----

// A writer that copies a row keeps its id. Only the files from before the sides parted have the
// same ids on both.
static Status check_row_ids(const Combination *combination, const TableView *head, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Side *ours = &combination->sides.ours, *theirs = &combination->sides.theirs;
    TableView common = {0};
    for (size_t i = 0; head->metadata->format_version > 2 && i < combination->links.count; i++) {
        const Link *link = &combination->links.items[i];
        Map touched = {0};
        if (files_of_kind(link->added, CONTENT_DATA, &scratch).count)
            TRY(paths_touched(head, link->added, link->removed, &scratch, &touched, err));
        if (touched.entries.count && !common.files)
            TRY(view_open_near(head, (ours->fork_depth > theirs->fork_depth ? ours : theirs)->fork,
                               &scratch, &common, err));
        for (size_t j = 0; j < touched.entries.count; j++) {
            const char *path = arena_string(&scratch, touched.entries.items[j].key);
            const ContentFile *file = fileset_find(common.files, path);
            if (!file || file->first_row_id < 0)
                return FAIL(err, ERR_CONFLICT,
                            "rows of %s were copied with ids that they have on the source alone",
                            path);
        }
    }
    return OK;
}

static Status check_keys(const Combination *combination, const TableView *head, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    TableView base;
    if (!head->schema->key_ids.count)
        return combination->sides.ours.has_gap
                   ? FAIL(err, ERR_CONFLICT,
                          "the target's history has a gap, so it may have these rows already")
                   : OK;
    TRY(view_open_near(head, head_of(combination->base), &scratch, &base, err));
    for (size_t i = 0; i < combination->links.count; i++)
        TRY(appends_check_absent(combination->draft->indexes, head, &base,
                                 combination->links.items[i].added, err));
    return OK;
}

static void add_row_maps(const Stride *strides, size_t count, Arena *arena, Strings *out)
{
    while (count-- > 0)
        if (strides[count].event.row_map)
            VEC_PUSH(arena, *out, strides[count].event.row_map);
}

static Status replay_theirs(Combination *combination, Error *err)
{
    Draft *draft = combination->draft;
    const Divergence *sides = &combination->sides;
    if (sides->theirs.is_cut)
        return FAIL(err, ERR_CONFLICT, "it was rolled back or replaced on the source");
    if (draft->metadata->format_version != combination->base->format_version)
        return FAIL(err, ERR_CONFLICT, "its format version has changed");
    TableView head;
    TRY(view_open(&draft->catalog->storage, draft->metadata, head_of(combination->ours),
                  draft->arena, &head, err));
    TRY(read_links(combination, err));
    TRY(check_row_ids(combination, &head, err));
    if (sides->ours.drift > DRIFT_REWRITES)
        TRY(check_keys(combination, &head, err));

    Replay replay = {.links = combination->links.items,
                     .count = combination->links.count,
                     .has_moved = true,
                     .deadline_ms = NEVER_MS};
    add_row_maps(sides->base.strides.items, sides->theirs.fork_depth, draft->arena,
                 &replay.row_maps);
    add_row_maps(sides->ours.strides.items, sides->ours.strides.count, draft->arena,
                 &replay.row_maps);
    for (size_t i = 0; i < replay.count; i++)
        combination->head_id = replay.links[i].sent->id;
    return replay_links(draft, &head, &replay, err);
}

// ---- Choosing how ----

static void adopt_theirs(Combination *combination)
{
    Draft *draft = combination->draft;
    draft->metadata = metadata_adopt_snapshots(combination->base, draft->metadata,
                                               combination->theirs, draft->arena);
    combination->head_id = snapshot_id_of(head_of(combination->theirs));
}

// Ours has given out none of the numbers that their snapshots have.
static bool has_new_numbers(const Combination *combination)
{
    const Side *theirs = &combination->sides.theirs;
    for (size_t i = 0; i < theirs->strides.count; i++) {
        const Snapshot *snapshot = theirs->strides.items[i].snapshot;
        if (snapshot && !metadata_snapshot(combination->ours, snapshot->id) &&
            !snapshot_comes_after(snapshot, combination->ours))
            return false;
    }
    return true;
}

// Their snapshots then follow on from ours, as if they had been committed here.
static bool has_stood_still(const Combination *combination)
{
    const Side *ours = &combination->sides.ours, *theirs = &combination->sides.theirs;
    const Snapshot *fork = ours->fork;
    return !ours->strides.count && !ours->is_cut && !ours->fork_depth && !theirs->has_remade &&
           (theirs->is_cut || !theirs->fork_depth) && has_new_numbers(combination) &&
           combination->ours->last_sequence_number <=
               MAX(combination->base->last_sequence_number, fork ? fork->sequence_number : 0) &&
           combination->ours->next_row_id <= MAX(combination->base->next_row_id,
                                                 fork ? fork->first_row_id + fork->added_rows : 0);
}

// A file that has gone or is damaged will not come back for another try.
static Status as_conflict(Status status)
{
    return status == ERR_NOT_FOUND || status == ERR_CORRUPT || status == ERR_UNSUPPORTED ||
                   status == ERR_INVALID || status == ERR_EXISTS
               ? ERR_CONFLICT
               : status;
}

static Status combine_rows(Combination *combination, Error *err)
{
    const Side *ours = &combination->sides.ours, *theirs = &combination->sides.theirs;
    if (has_stood_still(combination)) {
        adopt_theirs(combination);
        return OK;
    }
    if (theirs->drift == DRIFT_REWRITES ||
        snapshot_is_same(head_of(combination->ours), head_of(combination->theirs)))
        return OK;
    if (ours->drift > DRIFT_REWRITES && theirs->drift > DRIFT_APPENDS)
        return FAIL(err, ERR_CONFLICT,
                    "both sides changed its rows, and the source did more than append");
    return as_conflict(replay_theirs(combination, err));
}

// The line of each is then the base's and its own snapshots, and ours has the base's rows.
static bool has_only_rewritten(const Combination *combination)
{
    const Side *ours = &combination->sides.ours;
    return ours->drift == DRIFT_REWRITES && !ours->has_remade &&
           !combination->sides.theirs.has_remade;
}

// The numbers that we gave out there would stay in use.
static bool has_written_aside(const Combination *combination)
{
    for (size_t i = 0; i < combination->ours->refs.count; i++) {
        const SnapshotRef *ref = &combination->ours->refs.items[i];
        if (!text_equal(ref->name, MAIN_BRANCH) &&
            !metadata_snapshot(combination->base, ref->snapshot_id))
            return true;
    }
    return false;
}

static Status combine_refs(const Combination *combination, Error *err)
{
    Draft *draft = combination->draft;
    return metadata_merge_refs(combination->base, draft->metadata, combination->theirs,
                               combination->head_id, has_only_rewritten(combination), draft->now_ms,
                               draft->arena, &draft->metadata, err);
}

static Status combine_history(Combination *combination, Error *err)
{
    Draft *draft = combination->draft;
    const Draft before = *draft;
    Status status = combine_rows(combination, err);
    if (status == OK)
        status = combine_refs(combination, err);
    if (status != ERR_CONFLICT || !has_only_rewritten(combination) ||
        has_written_aside(combination))
        return status;
    draft->metadata = before.metadata;
    draft->events.count = before.events.count;
    draft->wasted = draft->written.count;
    adopt_theirs(combination);
    return combine_refs(combination, err);
}

static Status check_layouts(const Combination *combination, Error *err)
{
    if (metadata_same_layout(combination->ours, combination->theirs))
        return OK;
    const bool is_ours = !metadata_same_layout(combination->ours, combination->base);
    const Side *other = is_ours ? &combination->sides.theirs : &combination->sides.ours;
    if (other->drift > DRIFT_REWRITES)
        return FAIL(err, ERR_CONFLICT,
                    "the %s changed its schema, partitioning or format, and the %s its rows",
                    is_ours ? "target" : "source", is_ours ? "source" : "target");
    return OK;
}

static Status find_sides(Db *db, const Version *base, const Version *ours, const Version *theirs,
                         Arena *arena, Divergence *out, Error *err)
{
    *out = (Divergence){{.table = &base->table, .events_ref = base->events_ref},
                        {.table = &ours->table, .events_ref = ours->events_ref},
                        {.table = &theirs->table, .events_ref = theirs->events_ref}};
    return divergence_find(db, out, arena, err);
}

// What one side has set must suit the schema, which may be the other's.
static Status check_settings(const Metadata *side, const Metadata *merged, Error *err)
{
    TRY(index_columns_check(side, merged, err));
    TRY(merge_rules_check(side, merged, err));
    return constraints_check_definitions(side, merged, err);
}

static Status combine(Combination *combination, Error *err)
{
    Draft *draft = combination->draft;
    const Metadata *ours = combination->ours, *theirs = combination->theirs;
    TRY(metadata_merge_outline(combination->base, ours, theirs, draft->arena, &draft->metadata,
                               err));
    TRY(check_layouts(combination, err));
    TRY(check_settings(ours, draft->metadata, err));
    TRY(check_settings(theirs, draft->metadata, err));
    TRY(engine_admit(draft, ours, combination->by_manager, err));
    TRY(combine_history(combination, err));
    TRY(paimon_check_change(ours, draft->metadata, err));
    return validate_constraints(draft, ours, false, err);
}

Status combine_take(Draft *draft, const Version *theirs, bool by_manager, Error *err)
{
    const Metadata *ours = draft->metadata;
    draft->metadata = theirs->table.metadata;
    Status status = engine_admit(draft, ours, by_manager, err);
    if (status == OK)
        status = validate_constraints(draft, ours, false, err);
    return as_conflict(status);
}

Status combine_table(Draft *draft, const Version *base, const Version *theirs, bool by_manager,
                     Error *err)
{
    const Version ours = {*draft->table, draft->table->name.ref};
    Combination combination = {.draft = draft,
                               .base = base->table.metadata,
                               .ours = draft->metadata,
                               .theirs = theirs->table.metadata,
                               .by_manager = by_manager,
                               .head_id = snapshot_id_of(head_of(draft->metadata))};
    TRY(find_sides(draft->catalog->db, base, &ours, theirs, draft->arena, &combination.sides, err));
    return as_conflict(combine(&combination, err));
}

Status combine_is_unchanged(Db *db, const Version *base, const Version *version, bool *out,
                            Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Divergence sides;
    TRY(find_sides(db, base, base, version, &scratch, &sides, err));
    *out = sides.theirs.drift == DRIFT_REWRITES &&
           metadata_only_history_differs(base->table.metadata, version->table.metadata);
    return OK;
}

Status combine_copy_events(Db *db, const Version *theirs, const Metadata *before,
                           const Metadata *after, Arena *arena, Events *events, Error *err)
{
    for (size_t i = 0; i < after->snapshots.count; i++) {
        const Snapshot *snapshot = after->snapshots.items[i];
        const Event *known;
        if ((before && metadata_snapshot(before, snapshot->id)) ||
            !snapshot_is_same(snapshot, metadata_snapshot(theirs->table.metadata, snapshot->id)))
            continue;
        TRY(timeline_find(db, theirs->events_ref, after->uuid, snapshot->id, arena, &known, err));
        VEC_PUSH(arena, *events,
                 known && text_equal(known->manifest_list, snapshot->manifest_list)
                     ? *known
                     : event_of_snapshot(snapshot, (Event){.origin = ORIGIN_ENGINE}));
    }
    return OK;
}
