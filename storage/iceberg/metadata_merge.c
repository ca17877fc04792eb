#include "storage/iceberg/metadata_merge.h"

#include "base/map.h"
#include "base/text.h"
#include "storage/iceberg/metadata_private.h"
#include "storage/iceberg/update.h"

// Schemas, specs and sort orders all have an id and a shape.
#define SAME_PARTS(a, b, list, out)                                                                \
    do {                                                                                           \
        (out) &= (a)->list.count == (b)->list.count;                                               \
        for (size_t at = 0; (out) && at < (a)->list.count; at++)                                   \
            (out) = (a)->list.items[at]->id == (b)->list.items[at]->id &&                          \
                    bytes_equal((a)->list.items[at]->shape, (b)->list.items[at]->shape);           \
    } while (0)

bool metadata_same_layout(const Metadata *a, const Metadata *b)
{
    bool same = a->format_version == b->format_version && text_equal(a->location, b->location) &&
                a->schema->id == b->schema->id && a->spec->id == b->spec->id &&
                a->sort_order->id == b->sort_order->id && a->last_column_id == b->last_column_id &&
                a->last_partition_id == b->last_partition_id &&
                a->encryption_keys.count == b->encryption_keys.count;
    SAME_PARTS(a, b, schemas, same);
    SAME_PARTS(a, b, specs, same);
    SAME_PARTS(a, b, sort_orders, same);
    for (size_t i = 0; same && i < a->encryption_keys.count; i++)
        same = bytes_equal(a->encryption_keys.items[i].text, b->encryption_keys.items[i].text);
    return same;
}

bool snapshot_is_same(const Snapshot *a, const Snapshot *b)
{
    return a == b || (a && b && a->id == b->id && text_equal(a->manifest_list, b->manifest_list));
}

bool snapshot_comes_after(const Snapshot *snapshot, const Metadata *metadata)
{
    return (metadata->format_version < 2 ||
            snapshot->sequence_number > metadata->last_sequence_number) &&
           (snapshot->first_row_id < 0 || snapshot->first_row_id >= metadata->next_row_id);
}

bool metadata_follows(const Metadata *later, const Metadata *metadata)
{
    bool follows = later->last_sequence_number >= metadata->last_sequence_number &&
                   later->next_row_id >= metadata->next_row_id;
    for (size_t i = 0; follows && i < metadata->snapshots.count; i++) {
        const Snapshot *snapshot = metadata->snapshots.items[i];
        follows = snapshot_is_same(snapshot, metadata_snapshot(later, snapshot->id)) &&
                  (metadata_snapshot(metadata, snapshot->parent_id) ||
                   !metadata_snapshot(later, snapshot->parent_id));
    }
    for (size_t i = 0; follows && i < later->snapshots.count; i++) {
        const Snapshot *snapshot = later->snapshots.items[i];
        follows =
            metadata_snapshot(metadata, snapshot->id) || snapshot_comes_after(snapshot, metadata);
    }
    return follows;
}

// Main's head is left out, since rows decide where that goes. A missing main has no settings.
static bool same_ref(const char *name, const SnapshotRef *a, const SnapshotRef *b)
{
    static const SnapshotRef plain = {.is_branch = true,
                                      .min_snapshots_to_keep = -1,
                                      .max_snapshot_age_ms = -1,
                                      .max_ref_age_ms = -1};
    const bool is_main = text_equal(name, MAIN_BRANCH);
    if (!is_main && (!a || !b))
        return a == b;
    a = a ? a : &plain;
    b = b ? b : &plain;
    return (is_main || a->snapshot_id == b->snapshot_id) && a->is_branch == b->is_branch &&
           a->min_snapshots_to_keep == b->min_snapshots_to_keep &&
           a->max_snapshot_age_ms == b->max_snapshot_age_ms &&
           a->max_ref_age_ms == b->max_ref_age_ms;
}

bool metadata_only_history_differs(const Metadata *base, const Metadata *side)
{
    bool same =
        metadata_same_layout(base, side) && base->properties.count == side->properties.count;
    for (size_t i = 0; same && i < side->properties.count; i++) {
        const Property *property = &side->properties.items[i];
        same = text_equal(property->value, properties_get(&base->properties, property->key));
    }
    for (size_t i = 0; same && i < side->refs.count; i++) {
        const SnapshotRef *ref = &side->refs.items[i];
        same = same_ref(ref->name, ref, metadata_ref(base, ref->name));
    }
    return same;
}

// ---- The outline ----

// Our old snapshots may need a part that they have removed.
#define TAKE_PARTS(next, ours, theirs, list, find, scratch, out_clashes)                           \
    do {                                                                                           \
        (next)->list.count = (next)->list.capacity = 0;                                            \
        for (size_t at = 0; at < (theirs)->list.count; at++)                                       \
            VEC_PUSH((scratch), (next)->list, (theirs)->list.items[at]);                           \
        for (size_t at = 0; at < (ours)->list.count; at++) {                                       \
            const int32_t id = (ours)->list.items[at]->id;                                         \
            if (!find((theirs), id))                                                               \
                VEC_PUSH((scratch), (next)->list, (ours)->list.items[at]);                         \
            else                                                                                   \
                (out_clashes) |=                                                                   \
                    !bytes_equal(find((theirs), id)->shape, (ours)->list.items[at]->shape);        \
        }                                                                                          \
    } while (0)

static Status take_layout(Metadata *next, const Metadata *ours, const Metadata *theirs,
                          Arena *scratch, Error *err)
{
    bool clashes = false;
    TAKE_PARTS(next, ours, theirs, schemas, metadata_schema, scratch, clashes);
    TAKE_PARTS(next, ours, theirs, specs, metadata_spec, scratch, clashes);
    TAKE_PARTS(next, ours, theirs, sort_orders, metadata_sort_order, scratch, clashes);
    next->format_version = theirs->format_version;
    next->location = theirs->location;
    next->last_column_id = theirs->last_column_id;
    next->last_partition_id = theirs->last_partition_id;
    next->schema = theirs->schema;
    next->spec = theirs->spec;
    next->sort_order = theirs->sort_order;
    next->encryption_keys = theirs->encryption_keys;
    return clashes || theirs->format_version < ours->format_version
               ? FAIL(err, ERR_CONFLICT,
                      "its layouts on the two sides do not come from one another")
               : OK;
}

static Status merge_property(const char *key, const Metadata *const sides[3], json_t *merged,
                             bool *changed, Error *err)
{
    const char *base = properties_get(&sides[0]->properties, key);
    const char *ours = properties_get(&sides[1]->properties, key);
    const char *theirs = properties_get(&sides[2]->properties, key);
    if (text_equal(theirs, base) || text_equal(theirs, ours))
        return OK;
    if (!text_equal(ours, base))
        return FAIL(err, ERR_CONFLICT, "both sides changed its property %.200s", key);
    json_object_del(merged, key);
    json_put_text(merged, key, theirs);
    *changed = true;
    return OK;
}

Status metadata_merge_outline(const Metadata *base, const Metadata *ours, const Metadata *theirs,
                              Arena *arena, const Metadata **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Metadata next = *ours;
    bool changed = !metadata_same_layout(theirs, base) && !metadata_same_layout(theirs, ours);
    if (changed && !metadata_same_layout(ours, base))
        return FAIL(err, ERR_CONFLICT, "both sides changed its schema, partitioning or format");
    if (changed)
        TRY(take_layout(&next, ours, theirs, &scratch, err));

    const Metadata *const sides[] = {base, ours, theirs};
    json_t *merged = json_give(properties_to_json(&ours->properties), &scratch);
    for (size_t side = 0; side < COUNT_OF(sides); side += 2)
        for (size_t i = 0; i < sides[side]->properties.count; i++)
            TRY(merge_property(sides[side]->properties.items[i].key, sides, merged, &changed, err));
    TRY(properties_from_json(merged, &scratch, &next.properties, err));
    *out = changed ? metadata_freeze(&next, arena) : ours;
    return OK;
}

// ---- History ----

static Bytes key_of(const Snapshot *snapshot)
{
    return bytes_at(&snapshot->id, sizeof snapshot->id);
}

// The ids of those of theirs that came before a snapshot of the base, which has let go of them.
static Map ids_let_go(const Metadata *base, const Metadata *theirs, Arena *arena)
{
    Map ids = {0};
    for (size_t i = 0; i < base->snapshots.count; i++) {
        for (const Snapshot *older = metadata_snapshot(theirs, base->snapshots.items[i]->parent_id);
             older && !metadata_snapshot(base, older->id) && !map_has(&ids, key_of(older));
             older = metadata_snapshot(theirs, older->parent_id))
            map_entry(&ids, key_of(older), arena);
    }
    return ids;
}

// The ids of those that lead to the refs which they have moved, back to the base.
static Map ids_moved_to(const Metadata *base, const Metadata *theirs, Arena *arena)
{
    Map ids = {0};
    for (size_t i = 0; i < theirs->refs.count; i++) {
        for (const Snapshot *next = metadata_snapshot(theirs, theirs->refs.items[i].snapshot_id);
             next && !metadata_snapshot(base, next->id) && !map_has(&ids, key_of(next));
             next = metadata_snapshot(theirs, next->parent_id))
            map_entry(&ids, key_of(next), arena);
    }
    return ids;
}

const Metadata *metadata_adopt_snapshots(const Metadata *base, const Metadata *ours,
                                         const Metadata *theirs, Arena *arena)
{
    SCOPED(arena_release) Arena scratch = {0};
    Metadata next = *ours;
    const Map let_go = ids_let_go(base, theirs, &scratch);
    const Map moved_to = ids_moved_to(base, theirs, &scratch);
    VEC_DETACH(&scratch, next.snapshots);
    for (size_t i = 0; i < theirs->snapshots.count; i++) {
        const Snapshot *snapshot = theirs->snapshots.items[i];
        if (!metadata_snapshot(base, snapshot->id) && !metadata_snapshot(ours, snapshot->id) &&
            !map_has(&let_go, key_of(snapshot)) &&
            (snapshot_comes_after(snapshot, base) || map_has(&moved_to, key_of(snapshot))))
            VEC_PUSH(&scratch, next.snapshots, snapshot);
    }
    next.last_sequence_number = MAX(ours->last_sequence_number, theirs->last_sequence_number);
    next.next_row_id = MAX(ours->next_row_id, theirs->next_row_id);
    return next.snapshots.count == ours->snapshots.count ? ours : metadata_freeze(&next, arena);
}

typedef struct RefMerge {
    const Metadata *base, *theirs, *merged;
    bool has_same_rows;
    Map let_go;
    json_t *updates;
    Arena *arena;
} RefMerge;

// A NULL ref removes the name.
static void set_ref(const RefMerge *merge, const char *name, const SnapshotRef *ref)
{
    json_t *update = json_pack("{ss}", "action", ref ? "set-snapshot-ref" : "remove-snapshot-ref");
    json_array_append_new(merge->updates, update);
    json_put_text(update, "ref-name", name);
    if (!ref)
        return;
    json_put_text(update, "type", ref->is_branch ? "branch" : "tag");
    json_put_int(update, "snapshot-id", ref->snapshot_id);
    update_put_retention(update, ref);
}

// We may have expired an old snapshot that they have pointed a ref at since.
static void restore_if_old(RefMerge *merge, const Snapshot *snapshot)
{
    if (snapshot && !metadata_snapshot(merge->merged, snapshot->id) &&
        (snapshot_is_same(snapshot, metadata_snapshot(merge->base, snapshot->id)) ||
         map_has(&merge->let_go, key_of(snapshot))))
        merge->merged = metadata_restore_snapshot(merge->merged, snapshot, merge->arena);
}

// *out is the ref as it is to be, or NULL.
static Status choose_ref(const RefMerge *merge, const char *name, const SnapshotRef **out,
                         Error *err)
{
    const SnapshotRef *base = metadata_ref(merge->base, name),
                      *theirs = metadata_ref(merge->theirs, name);
    *out = metadata_ref(merge->merged, name);
    if (same_ref(name, theirs, base) || same_ref(name, theirs, *out))
        return OK;
    if (!same_ref(name, *out, base))
        return FAIL(err, ERR_CONFLICT, "both sides changed its branch or tag %.200s", name);
    *out = theirs;
    return OK;
}

static Status merge_ref(RefMerge *merge, const char *name, Error *err)
{
    const SnapshotRef *chosen;
    if (text_equal(name, MAIN_BRANCH))
        return OK;
    TRY(choose_ref(merge, name, &chosen, err));
    if (chosen == metadata_ref(merge->merged, name))
        return OK;
    const Snapshot *named = metadata_head(merge->theirs, name);
    restore_if_old(merge, named);
    const Snapshot *here = named ? metadata_snapshot(merge->merged, named->id) : NULL;
    if (!snapshot_is_same(here, named) && !(here && merge->has_same_rows))
        return FAIL(err, ERR_CONFLICT,
                    "its branch or tag %.200s names a snapshot that the merge cannot keep as it is",
                    name);
    set_ref(merge, name, chosen);
    return OK;
}

static Status merge_main(RefMerge *merge, int64_t head_id, Error *err)
{
    const SnapshotRef *chosen;
    TRY(choose_ref(merge, MAIN_BRANCH, &chosen, err));
    chosen = chosen ? chosen : metadata_ref(merge->theirs, MAIN_BRANCH);
    if (!chosen || head_id == NO_SNAPSHOT) {
        set_ref(merge, MAIN_BRANCH, NULL);
        return OK;
    }
    SnapshotRef main = *chosen;
    main.snapshot_id = head_id;
    restore_if_old(merge, metadata_snapshot(merge->theirs, head_id));
    set_ref(merge, MAIN_BRANCH, &main);
    return OK;
}

static bool has_statistics(const StatisticsFiles *files, int64_t snapshot_id)
{
    for (size_t i = 0; i < files->count; i++)
        if (files->items[i].snapshot_id == snapshot_id)
            return true;
    return false;
}

static Status add_statistics(const RefMerge *merge, bool of_partitions, Error *err)
{
#define FILES_OF(metadata)                                                                         \
    (of_partitions ? &(metadata)->partition_statistics : &(metadata)->statistics)
    for (size_t i = 0; i < FILES_OF(merge->theirs)->count; i++) {
        const StatisticsFile *file = &FILES_OF(merge->theirs)->items[i];
        const Snapshot *here = metadata_snapshot(merge->merged, file->snapshot_id);
        json_t *json;
        if (!here || !snapshot_is_same(here, metadata_snapshot(merge->theirs, here->id)) ||
            has_statistics(FILES_OF(merge->base), here->id) ||
            has_statistics(FILES_OF(merge->merged), here->id))
            continue;
        TRY(json_parse(file->text, merge->arena, &json, err));
        json_array_append_new(
            merge->updates, json_pack("{sssO}", "action",
                                      of_partitions ? "set-partition-statistics" : "set-statistics",
                                      of_partitions ? "partition-statistics" : "statistics", json));
    }
    return OK;
}

Status metadata_merge_refs(const Metadata *base, const Metadata *ours, const Metadata *theirs,
                           int64_t head_id, bool has_same_rows, int64_t now_ms, Arena *arena,
                           const Metadata **out, Error *err)
{
    RefMerge merge = {base,
                      theirs,
                      ours,
                      has_same_rows,
                      ids_let_go(base, theirs, arena),
                      json_give(json_array(), arena),
                      arena};
    TRY(merge_main(&merge, head_id, err));
    for (size_t i = 0; i < theirs->refs.count; i++)
        TRY(merge_ref(&merge, theirs->refs.items[i].name, err));
    for (size_t i = 0; i < base->refs.count; i++)
        if (!metadata_ref(theirs, base->refs.items[i].name))
            TRY(merge_ref(&merge, base->refs.items[i].name, err));
    TRY(add_statistics(&merge, false, err));
    TRY(add_statistics(&merge, true, err));
    return metadata_update(merge.merged, merge.updates, now_ms, arena, out, err);
}
