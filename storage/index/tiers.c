// Which segments to merge, and which files to drop on the way.
//
// A tier holds segments within a factor of four in size, and is merged when it has four. So a
// table has at most three a tier, and a row is rewritten about once for each tier.
#include "base/log.h"
#include "storage/index/call.h"
#include "storage/index/merge.h"

#define TIER_WIDTH 4
#define LOWEST_TIER_WEIGHT 4096
#define TIER_COUNT 9     // Segments of 2^28 rows are large enough,
#define INPUTS_MAX 15    // and this many smaller ones fit SEGMENT_ROWS_MAX.
#define FILE_WEIGHT 8    // A file's name takes the room of about this many rows.
#define DEAD_SHARE 3     // A segment is rewritten when one part in this many is dead.
#define SEGMENTS_MANY 32 // More than full tiers hold.

static int64_t weight_of(int64_t rows, int64_t files)
{
    return rows + files * FILE_WEIGHT;
}

static int64_t segment_weight(const Segment *segment)
{
    return weight_of(segment->head.rows, (int64_t)segment->head.files.count);
}

static int tier_of(const Segment *segment)
{
    int tier = 0;
    for (int64_t bound = LOWEST_TIER_WEIGHT; segment_weight(segment) >= bound; bound *= TIER_WIDTH)
        tier++;
    return tier;
}

// The segments of the lowest tier that is full, or none.
static Segments full_tier(Segments segments, Arena *arena)
{
    for (int tier = 0; tier < TIER_COUNT; tier++) {
        Segments members = {0};
        for (size_t i = segments.count; i-- > 0 && members.count < INPUTS_MAX;)
            if (tier_of(segments.items[i]) == tier)
                VEC_PUSH(arena, members, segments.items[i]);
        if (members.count >= TIER_WIDTH)
            return members;
    }
    return (Segments){0};
}

void file_ids_add(Map *ids, FileList files, Arena *arena)
{
    FileId *kept = ARENA_ARRAY(arena, FileId, files.count);
    for (size_t i = 0; i < files.count; i++) {
        kept[i] = segment_file_of(files.items[i]).id;
        map_entry(ids, file_id_bytes(&kept[i]), arena);
    }
}

// `seen` has the manifests whose files were added before.
static void hold_files(const FileSet *set, Map *seen, Map *held, Arena *arena)
{
    for (size_t i = 0; i < set->list.count; i++) {
        const Bytes path = bytes_of(set->list.items[i].path);
        if (set->list.items[i].holds_deletes || map_has(seen, path))
            continue;
        map_entry(seen, arena_copy(arena, path), arena);
        file_ids_add(held, set->manifests[i]->files, arena);
    }
}

static Status hold_heads(IndexCall *call, const Metadata *metadata, Map *seen, Map *held,
                         Error *err)
{
    for (size_t i = 0; i < metadata->refs.count; i++) {
        SCOPED(arena_release) Arena scratch = {0};
        const Snapshot *head = metadata_snapshot(metadata, metadata->refs.items[i].snapshot_id);
        if (head == call->view->snapshot)
            continue;
        const FileSet *set;
        TRY(indexing_may_go_on(call->cancel, err));
        TRY(fileset_load(&call->view->storage, metadata, head, &scratch, &set, err));
        hold_files(set, seen, held, call->arena);
    }
    return OK;
}

Status tiers_held_files(IndexCall *call, const Map **out, Error *err)
{
    *out = call->held;
    if (*out)
        return OK;
    Map seen = {0}, *held = ARENA_NEW(call->arena, Map);
    hold_files(call->view->files, &seen, held, call->arena);
    TRY(hold_heads(call, call->view->metadata, &seen, held, err));
    for (size_t i = 0; call->upkeep && i < call->upkeep->other_count; i++) {
        const Status status = hold_heads(call, call->upkeep->others[i], &seen, held, err);
        TRY(status == ERR_CANCELLED ? status
                                    : OK); // Their damage must not stop this view's upkeep.
    }
    *out = call->held = held;
    return OK;
}

// With no `held`, every file stays. So do those of a segment that a lookup built from newer
// metadata than the view's, which cannot know them.
static bool is_dead(const IndexCall *call, const Map *held, const Segment *segment,
                    const SegmentFile *file)
{
    return held && segment->head.as_of_ms <= call->view->metadata->last_updated_ms &&
           !map_has(held, file_id_bytes(&file->id));
}

typedef struct Planner {
    MergePlan plan;
    Map taken;
    int64_t rows;
    bool loses_files;
} Planner;

static void plan_input(const IndexCall *call, const Map *held, Segment *segment, Planner *planner,
                       Arena *arena)
{
    MergePlan *plan = &planner->plan;
    int64_t *shifts = ARENA_ARRAY(arena, int64_t, segment->head.files.count);
    const size_t before = plan->files.count;
    for (size_t i = 0; i < segment->head.files.count; i++) {
        const SegmentFile *file = &segment->head.files.items[i];
        const bool dead = is_dead(call, held, segment, file);
        planner->loses_files |= dead;
        shifts[i] = ROW_DROPPED;
        if (dead || map_has(&planner->taken, file_id_bytes(&file->id)))
            continue;
        map_entry(&planner->taken, file_id_bytes(&file->id), arena);
        VEC_PUSH(arena, plan->files, *file);
        shifts[i] = planner->rows - file->first_row;
        planner->rows += file->rows;
    }
    if (plan->files.count == before)
        return;
    plan->shifts[plan->inputs.count] = shifts;
    VEC_PUSH(arena, plan->inputs, segment);
    plan->as_of_ms = MAX(plan->as_of_ms, segment->head.as_of_ms);
}

static Status merge_claimed(IndexCall *call, Segments inputs, const Map *held, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Planner planner = {.plan.shifts = ARENA_ARRAY(&scratch, int64_t *, inputs.count)};
    for (size_t i = 0; i < inputs.count; i++)
        plan_input(call, held, inputs.items[i], &planner, &scratch);
    Segment *merged = NULL;
    if (planner.plan.files.count)
        TRY(merge_write(&call->home, &planner.plan, call->cancel, &scratch, &merged, err));
    table_replace(call->table, inputs, merged, planner.loses_files ? call->view->files : NULL);
    call->report.merged_segments += (int64_t)inputs.count;
    return OK;
}

// Does nothing if another call got to one of the inputs first.
static Status merge(IndexCall *call, Segments inputs, const Map *held, Error *err)
{
    if (!table_claim(call->table, inputs))
        return OK;
    const Status status = merge_claimed(call, inputs, held, err);
    table_discard_damaged(call->table, inputs);
    table_unclaim(call->table, inputs);
    return status == ERR_CORRUPT ? OK : status;
}

// Stands for what keeps files that the view lacks from being dead: other refs, and being newer.
static uint64_t reasons_to_keep(const TableView *view, Segments segments)
{
    uint64_t hash = 1;
    for (size_t i = 0; i < segments.count; i++)
        if (segments.items[i]->head.as_of_ms > view->metadata->last_updated_ms)
            hash = (uint64_t)view->metadata->last_updated_ms;
    for (size_t i = 0; i < view->metadata->refs.count; i++) {
        const int64_t *id = &view->metadata->refs.items[i].snapshot_id;
        if (!view->snapshot || *id != view->snapshot->id)
            hash += map_hash(bytes_at(id, sizeof *id));
    }
    return hash;
}

static int64_t view_weight(const TableView *view)
{
    const FileTotals *totals = &view->files->totals;
    return weight_of(MIN(MAX(totals->records, 0), INT64_MAX / 4), totals->data_files);
}

// The weight of what is indexed beyond the view's own files.
static int64_t spare_weight(const IndexCall *call, Segments segments)
{
    int64_t weight = 0;
    for (size_t i = 0; i < segments.count; i++)
        weight += segment_weight(segments.items[i]);
    return MAX(weight - view_weight(call->view), 0);
}

// Goes by totals alone, so that asking is cheap. What the last sweep had to leave does not count.
static bool wants_sweep(const IndexCall *call, Segments segments)
{
    int64_t left;
    table_recall(call->table, &call->table->spare_weight, reasons_to_keep(call->view, segments),
                 &left);
    const int64_t dead = spare_weight(call, segments) - left;
    return dead * (DEAD_SHARE - 1) > view_weight(call->view) + left;
}

static bool is_worth_rewriting(const IndexCall *call, const Map *held, const Segment *segment)
{
    int64_t dead = 0;
    for (size_t i = 0; i < segment->head.files.count; i++) {
        const SegmentFile *file = &segment->head.files.items[i];
        dead += is_dead(call, held, segment, file) ? weight_of(file->rows, 1) : 0;
    }
    return dead * DEAD_SHARE >= segment_weight(segment);
}

// Frees the room of replaced files, which would otherwise wait for their tier to fill.
static Status sweep(IndexCall *call, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Segments segments = table_unclaimed(call->table, &scratch);
    if (!wants_sweep(call, segments))
        return OK;
    const Map *held;
    TRY(tiers_held_files(call, &held, err));
    for (size_t i = 0; i < segments.count; i++)
        if (is_worth_rewriting(call, held, segments.items[i]))
            TRY(merge(call, (Segments){&segments.items[i], 1, 1}, held, err));
    table_remember(call->table, &call->table->spare_weight, reasons_to_keep(call->view, segments),
                   spare_weight(call, table_unclaimed(call->table, &scratch)));
    return OK;
}

bool tiers_want_merge(IndexCall *call)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Segments segments = table_unclaimed(call->table, &scratch);
    return full_tier(segments, &scratch).count || wants_sweep(call, segments);
}

static Status merge_tiers(IndexCall *call, bool drops_files, size_t down_to, Error *err)
{
    // Lookups may add segments all the while, and this must still end.
    for (size_t rounds = call->table->mapped; rounds > 0; rounds--) {
        SCOPED(arena_release) Arena scratch = {0};
        const Segments segments = table_unclaimed(call->table, &scratch);
        const Segments inputs = full_tier(segments, &scratch);
        if (!inputs.count || segments.count <= down_to)
            break;
        const Map *held = NULL;
        if (drops_files)
            TRY(tiers_held_files(call, &held, err));
        TRY(merge(call, inputs, held, err));
    }
    return OK;
}

Status tiers_merge(IndexCall *call, Error *err)
{
    TRY(sweep(call, err));
    return merge_tiers(call, true, 0, err);
}

void tiers_relieve(IndexCall *call)
{
    Error err;
    if (call->table->mapped > SEGMENTS_MANY && merge_tiers(call, false, SEGMENTS_MANY, &err) != OK)
        log_warning("cannot merge index segments: %s", err.message);
}
