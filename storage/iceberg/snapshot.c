#include "storage/iceberg/snapshot.h"

#include "base/shared.h"
#include "storage/iceberg/part.h"

// Leaves room to count on from any number that we accept.
#define COUNTER_MAX (INT64_MAX / 4)

static Status read_counter(const json_t *json, const char *key, int64_t *out, Error *err)
{
    if (!json_member(json, key))
        return OK;
    TRY(json_need_int64(json, key, out, err));
    if (*out < 0 || *out > COUNTER_MAX)
        return FAIL(err, ERR_INVALID, "Invalid %s (%s): %lld", key,
                    *out < 0 ? "cannot be negative" : "too large", (long long)*out);
    return OK;
}

static Status read_numbers(const json_t *json, Snapshot *snapshot, Error *err)
{
    snapshot->parent_id = NO_SNAPSHOT;
    snapshot->schema_id = -1;
    snapshot->first_row_id = snapshot->added_rows = -1;
    TRY(json_need_int64(json, "snapshot-id", &snapshot->id, err));
    TRY(json_maybe_int64(json, "parent-snapshot-id", &snapshot->parent_id, err));
    TRY(json_need_int64(json, "timestamp-ms", &snapshot->timestamp_ms, err));
    TRY(json_maybe_int32(json, "schema-id", &snapshot->schema_id, err));
    TRY(read_counter(json, "sequence-number", &snapshot->sequence_number, err));
    TRY(read_counter(json, "first-row-id", &snapshot->first_row_id, err));
    TRY(read_counter(json, "added-rows", &snapshot->added_rows, err));
    if (snapshot->id == NO_SNAPSHOT)
        return FAIL(err, ERR_INVALID, "a snapshot's id cannot be -1");
    if (snapshot->id == snapshot->parent_id)
        return FAIL(err, ERR_INVALID, "a snapshot cannot be its own parent");
    return OK;
}

static Status read_manifests(const json_t *json, Snapshot *snapshot, Error *err)
{
    Arena *arena = shared_arena(snapshot);
    if (json_member(json, "manifest-list") || !json_member(json, "manifests")) {
        const char *list;
        TRY(json_need_string(json, "manifest-list", &list, err));
        snapshot->manifest_list = arena_strdup(arena, list);
        return OK;
    }
    json_t *manifests;
    TRY(json_need_array(json, "manifests", &manifests, err));
    for (size_t i = 0; i < json_array_size(manifests); i++) {
        const char *path = json_string_value(json_array_get(manifests, i));
        if (!path)
            return FAIL(err, ERR_INVALID, "\"manifests\" must hold only strings");
        VEC_PUSH(arena, snapshot->manifests, arena_strdup(arena, path));
    }
    return OK;
}

static Status read_summary(const json_t *json, Snapshot *snapshot, Error *err)
{
    json_t *summary = NULL;
    TRY(json_maybe_object(json, "summary", &summary, err));
    TRY_WITH(properties_from_json(summary, shared_arena(snapshot), &snapshot->summary, err), err,
             "snapshot summary");
    snapshot->operation = properties_get(&snapshot->summary, "operation");
    if (!snapshot->operation) // Other readers also assume the operation that promises least.
        snapshot->operation = snapshot->summary.count ? "overwrite" : "";
    return OK;
}

Status snapshot_from_json(const json_t *json, Arena *arena, const Snapshot **out, Error *err)
{
    TRY(part_check_object(json, "a snapshot", err));
    Snapshot *snapshot = SHARED_IN(arena, Snapshot);
    TRY(read_numbers(json, snapshot, err));
    TRY(read_manifests(json, snapshot, err));
    TRY(read_summary(json, snapshot, err));
    const char *key_id = NULL;
    TRY(json_maybe_string(json, "key-id", &key_id, err));
    snapshot->text = part_text(json, shared_arena(snapshot));
    *out = snapshot;
    return OK;
}
