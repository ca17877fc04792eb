// The updates that change snapshots, refs and statistics.
#include "storage/iceberg/update_private.h"

#include "base/clock.h"
#include "base/text.h"
#include "storage/iceberg/part.h"

// How far ahead of our clock a writer's may set the snapshot log.
#define CLOCK_LEAD_MAX_MS (30 * SECOND_MS)

// A stale number comes from a lost race, so the writer should refresh and try again.
#define STALE(err, ...) FAIL((err), ERR_CONFLICT, "Validation failed, please retry: " __VA_ARGS__)

static const Snapshot *added_snapshot(const Builder *builder, int64_t id)
{
    return map_get(&builder->snapshot_changes, bytes_at(&id, sizeof id));
}

static const Snapshot *find_snapshot(const Builder *builder, int64_t id)
{
    if (map_has(&builder->snapshot_changes, bytes_at(&id, sizeof id)))
        return added_snapshot(builder, id);
    return builder->base ? metadata_snapshot(builder->base, id) : NULL;
}

static void change_snapshot(Builder *builder, const Snapshot *snapshot, const Snapshot *to)
{
    map_put(&builder->snapshot_changes, bytes_at(&snapshot->id, sizeof snapshot->id), to,
            &builder->scratch);
    builder->changed = true;
}

static Status take_sequence_number(Metadata *next, const Snapshot *snapshot, Error *err)
{
    if (!snapshot->manifest_list)
        return FAIL(err, ERR_INVALID, "a snapshot needs a \"manifest-list\" from format v2 on");
    // A replace starts a new history, and may carry the number that it took when it began.
    if (snapshot->parent_id != NO_SNAPSHOT &&
        snapshot->sequence_number <= next->last_sequence_number)
        return STALE(err,
                     "Cannot add snapshot with sequence number %lld older than last sequence "
                     "number %lld",
                     (long long)snapshot->sequence_number, (long long)next->last_sequence_number);
    next->last_sequence_number = MAX(next->last_sequence_number, snapshot->sequence_number);
    return OK;
}

static Status take_row_ids(Metadata *next, const Snapshot *snapshot, Error *err)
{
    if (snapshot->first_row_id == -1 || snapshot->added_rows == -1)
        return FAIL(err, ERR_INVALID, "Cannot add a snapshot: %s is null",
                    snapshot->first_row_id == -1 ? "first-row-id" : "added-rows");
    if (snapshot->first_row_id < next->next_row_id)
        return STALE(err,
                     "Cannot add a snapshot, first-row-id is behind table next-row-id: "
                     "%lld < %lld",
                     (long long)snapshot->first_row_id, (long long)next->next_row_id);
    next->next_row_id = snapshot->first_row_id + snapshot->added_rows;
    return OK;
}

Status update_add_snapshot(Builder *builder, const json_t *update, Error *err)
{
    Metadata *next = &builder->next;
    json_t *json;
    const Snapshot *snapshot;
    TRY(json_need_object(update, "snapshot", &json, err));
    if (next->format_version == 1) { // With a number, the table would not load again.
        json = part_copy(json, &builder->scratch);
        json_object_del(json, "sequence-number");
    }
    TRY(snapshot_from_json(json, &builder->scratch, &snapshot, err));
    if (!next->schema)
        return FAIL(err, ERR_INVALID, "Attempting to add a snapshot before a schema is added");
    if (find_snapshot(builder, snapshot->id))
        return FAIL(err, ERR_INVALID, "Snapshot already exists for id: %lld",
                    (long long)snapshot->id);
    if (next->format_version >= 2)
        TRY(take_sequence_number(next, snapshot, err));
    if (next->format_version >= 3)
        TRY(take_row_ids(next, snapshot, err));
    VEC_PUSH(&builder->scratch, next->snapshots, snapshot);
    change_snapshot(builder, snapshot, snapshot);
    return OK;
}

// Java cannot load a table whose log steps back in time, and writers' clocks differ.
static void log_current_snapshot(Builder *builder, const Snapshot *snapshot)
{
    Metadata *next = &builder->next;
    int64_t time_ms = builder->now_ms; // A rollback happens now, whenever its snapshot was made.
    if (added_snapshot(builder, snapshot->id))
        time_ms = MIN(snapshot->timestamp_ms, builder->now_ms + CLOCK_LEAD_MAX_MS);
    if (next->snapshot_log.count)
        time_ms = MAX(time_ms, VEC_LAST(next->snapshot_log).timestamp_ms);
    VEC_PUSH(&builder->scratch, next->snapshot_log, (SnapshotLogEntry){time_ms, snapshot->id});
}

static bool same_ref(const SnapshotRef *a, const SnapshotRef *b)
{
    return a->snapshot_id == b->snapshot_id && a->is_branch == b->is_branch &&
           a->min_snapshots_to_keep == b->min_snapshots_to_keep &&
           a->max_snapshot_age_ms == b->max_snapshot_age_ms &&
           a->max_ref_age_ms == b->max_ref_age_ms;
}

Status update_set_snapshot_ref(Builder *builder, const json_t *update, Error *err)
{
    Metadata *next = &builder->next;
    const char *name;
    SnapshotRef ref;
    TRY(json_need_string(update, "ref-name", &name, err));
    TRY(snapshot_ref_from_json(update, name, &ref, err));
    const Snapshot *snapshot = find_snapshot(builder, ref.snapshot_id);
    if (!snapshot)
        return FAIL(err, ERR_INVALID, "Cannot set %.200s to unknown snapshot: %lld", name,
                    (long long)ref.snapshot_id);

    const SnapshotRef *old = metadata_ref(next, name);
    if (old && same_ref(old, &ref))
        return OK;
    if (text_equal(name, MAIN_BRANCH) && (!old || old->snapshot_id != ref.snapshot_id))
        log_current_snapshot(builder, snapshot);
    if (old) {
        ref.unknown_text = old->unknown_text;
        next->refs.items[old - next->refs.items] = ref;
    } else {
        VEC_PUSH(&builder->scratch, next->refs, ref);
    }
    builder->changed = true;
    return OK;
}

Status update_remove_snapshot_ref(Builder *builder, const json_t *update, Error *err)
{
    const char *name;
    TRY(json_need_string(update, "ref-name", &name, err));
    const SnapshotRef *ref = metadata_ref(&builder->next, name);
    if (ref) {
        VEC_REMOVE(builder->next.refs, (size_t)(ref - builder->next.refs.items));
        builder->changed = true;
    }
    return OK;
}

static void drop_statistics(Builder *builder, StatisticsFiles *files, int64_t snapshot_id)
{
    for (size_t at = files->count; at-- > 0;) {
        if (files->items[at].snapshot_id == snapshot_id) {
            VEC_REMOVE(*files, at);
            builder->changed = true;
        }
    }
}

static Status set_statistics(Builder *builder, const json_t *update, const char *key,
                             StatisticsFiles *files, Error *err)
{
    json_t *json;
    StatisticsFile file;
    TRY(json_need_object(update, key, &json, err));
    TRY(statistics_from_json(json, files == &builder->next.partition_statistics, &builder->scratch,
                             &file, err));
    for (size_t i = 0; i < files->count; i++)
        if (bytes_equal(files->items[i].text, file.text))
            return OK;
    drop_statistics(builder, files, file.snapshot_id);
    VEC_PUSH(&builder->scratch, *files, file);
    builder->changed = true;
    return OK;
}

static Status remove_statistics(Builder *builder, const json_t *update, StatisticsFiles *files,
                                Error *err)
{
    int64_t snapshot_id;
    TRY(json_need_int64(update, "snapshot-id", &snapshot_id, err));
    drop_statistics(builder, files, snapshot_id);
    return OK;
}

Status update_set_statistics(Builder *builder, const json_t *update, Error *err)
{
    return set_statistics(builder, update, "statistics", &builder->next.statistics, err);
}

Status update_remove_statistics(Builder *builder, const json_t *update, Error *err)
{
    return remove_statistics(builder, update, &builder->next.statistics, err);
}

Status update_set_partition_statistics(Builder *builder, const json_t *update, Error *err)
{
    return set_statistics(builder, update, "partition-statistics",
                          &builder->next.partition_statistics, err);
}

Status update_remove_partition_statistics(Builder *builder, const json_t *update, Error *err)
{
    return remove_statistics(builder, update, &builder->next.partition_statistics, err);
}

static void remove_snapshot(Builder *builder, const Snapshot *snapshot)
{
    Metadata *next = &builder->next;
    change_snapshot(builder, snapshot, NULL);
    builder->removed_snapshots = true;
    drop_statistics(builder, &next->statistics, snapshot->id);
    drop_statistics(builder, &next->partition_statistics, snapshot->id);
    for (size_t at = next->refs.count; at-- > 0;)
        if (next->refs.items[at].snapshot_id == snapshot->id)
            VEC_REMOVE(next->refs, at);
}

Status update_remove_snapshots(Builder *builder, const json_t *update, Error *err)
{
    json_t *ids;
    TRY(json_need_array(update, "snapshot-ids", &ids, err));
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const json_t *id = json_array_get(ids, i);
        if (!json_is_integer(id))
            return FAIL(err, ERR_INVALID, "\"snapshot-ids\" must hold only integers");
        const Snapshot *snapshot = find_snapshot(builder, json_integer_value(id));
        if (snapshot)
            remove_snapshot(builder, snapshot);
    }
    return OK;
}

static void drop_removed_snapshots(Builder *builder)
{
    Metadata *next = &builder->next;
    size_t kept = 0;
    for (size_t i = 0; i < next->snapshots.count; i++)
        if (find_snapshot(builder, next->snapshots.items[i]->id) == next->snapshots.items[i])
            next->snapshots.items[kept++] = next->snapshots.items[i];
    next->snapshots.count = kept;

    // A gap would make time travel answer with the wrong snapshot, so all before it goes too.
    size_t first = next->snapshot_log.count;
    while (first && find_snapshot(builder, next->snapshot_log.items[first - 1].snapshot_id))
        first--;
    next->snapshot_log.items += first;
    next->snapshot_log.count -= first;
}

// A snapshot that was current only in the middle of this commit was never seen by anyone.
static void drop_passing_log_entries(Builder *builder)
{
    Metadata *next = &builder->next;
    const SnapshotRef *current = metadata_ref(next, MAIN_BRANCH);
    size_t kept = builder->base ? builder->base->snapshot_log.count : 0;
    for (size_t i = kept; i < next->snapshot_log.count; i++) {
        const int64_t id = next->snapshot_log.items[i].snapshot_id;
        if (!added_snapshot(builder, id) || (current && current->snapshot_id == id))
            next->snapshot_log.items[kept++] = next->snapshot_log.items[i];
    }
    next->snapshot_log.count = kept;
}

void builder_finish_history(Builder *builder)
{
    Metadata *next = &builder->next;
    drop_passing_log_entries(builder);
    if (builder->removed_snapshots)
        drop_removed_snapshots(builder);
    next->last_updated_ms = MAX(next->last_updated_ms, builder->now_ms);
    if (next->snapshot_log.count)
        next->last_updated_ms =
            MAX(next->last_updated_ms, VEC_LAST(next->snapshot_log).timestamp_ms);
}
