// Table metadata from its JSON file, in format versions 1 to 3.
#include "storage/iceberg/metadata_private.h"

#include "base/shared.h"
#include "base/text.h"
#include "storage/iceberg/metadata_file.h"
#include "storage/iceberg/part.h"

#include <strings.h>
#include <xxhash.h>

// clang-format off
static const char *const known_members[] = {
    "format-version", "table-uuid", "location", "last-sequence-number", "last-updated-ms",
    "last-column-id", "schema", "schemas", "current-schema-id", "partition-spec",
    "partition-specs", "default-spec-id", "last-partition-id", "sort-orders",
    "default-sort-order-id", "properties", "current-snapshot-id", "next-row-id", "refs",
    "snapshots", "snapshot-log", "metadata-log", "statistics", "partition-statistics",
    "encryption-keys", NULL};
static const char *const known_ref_members[] = {
    "snapshot-id", "type", "min-snapshots-to-keep", "max-snapshot-age-ms", "max-ref-age-ms", NULL};
// clang-format on

static const char *format_uuid(const uint8_t uuid[16], Arena *arena)
{
    SCOPED(buffer_free) Buffer text = {0};
    uuid_append(&text, uuid);
    return arena_string(arena, buffer_bytes(&text));
}

Status uuid_from_text(const char *text, Arena *arena, const char **out, Error *err)
{
    uint8_t uuid[16];
    if (!uuid_decode(bytes_of(text), uuid))
        return FAIL(err, ERR_INVALID, "\"%.200s\" is not a UUID", text);
    *out = format_uuid(uuid, arena);
    return OK;
}

// Every load of the file must give the same answer, on every server.
static const char *uuid_from_location(const char *location, Arena *arena)
{
    XXH128_canonical_t hash;
    XXH128_canonicalFromHash(&hash, XXH3_128bits(location, strlen(location)));
    hash.digest[6] = (uint8_t)(0x80 | (hash.digest[6] & 0x0f)); // Version 8: a custom scheme.
    hash.digest[8] = (uint8_t)(0x80 | (hash.digest[8] & 0x3f));
    return format_uuid(hash.digest, arena);
}

Status table_location_from_json(const json_t *object, Arena *arena, const char **out, Error *err)
{
    const char *location;
    TRY(json_need_string(object, "location", &location, err));
    if (!*location)
        return FAIL(err, ERR_INVALID, "a table's location cannot be empty");
    *out = folder_without_slash(location, arena);
    return OK;
}

static Status read_retention(const json_t *json, const char *key, int64_t most, int64_t *out,
                             Error *err)
{
    *out = -1;
    TRY(json_maybe_int64(json, key, out, err));
    if (json_member(json, key) && (*out < 1 || *out > most))
        return FAIL(err, ERR_INVALID, "\"%s\" must be from 1 to %lld", key, (long long)most);
    return OK;
}

Status snapshot_ref_from_json(const json_t *json, const char *name, SnapshotRef *out, Error *err)
{
    const char *type;
    *out = (SnapshotRef){.name = name};
    TRY(part_check_object(json, "a ref", err));
    TRY(json_need_int64(json, "snapshot-id", &out->snapshot_id, err));
    TRY(json_need_string(json, "type", &type, err));
    out->is_branch = strcasecmp(type, "branch") == 0;
    if (!out->is_branch && strcasecmp(type, "tag") != 0)
        return FAIL(err, ERR_INVALID, "Invalid snapshot ref type: %.200s", type);
    TRY(read_retention(json, "min-snapshots-to-keep", INT32_MAX, &out->min_snapshots_to_keep, err));
    TRY(read_retention(json, "max-snapshot-age-ms", INT64_MAX, &out->max_snapshot_age_ms, err));
    TRY(read_retention(json, "max-ref-age-ms", INT64_MAX, &out->max_ref_age_ms, err));
    if (out->is_branch)
        return OK;
    if (text_equal(name, MAIN_BRANCH))
        return FAIL(err, ERR_INVALID, "Cannot set main to a tag, it must be a branch");
    if (out->min_snapshots_to_keep != -1 || out->max_snapshot_age_ms != -1)
        return FAIL(err, ERR_INVALID,
                    "Tags do not support setting min-snapshots-to-keep or max-snapshot-age-ms");
    return OK;
}

// We make no use of these, but other readers cannot load a table that lacks them.
static Status check_blob(const json_t *blob, Arena *arena, Error *err)
{
    const char *type;
    int64_t number;
    int32_t field_id;
    json_t *fields;
    Properties properties;
    TRY(part_check_object(blob, "a blob's metadata", err));
    TRY(json_need_string(blob, "type", &type, err));
    TRY(json_need_int64(blob, "snapshot-id", &number, err));
    TRY(json_need_int64(blob, "sequence-number", &number, err));
    TRY(json_need_array(blob, "fields", &fields, err));
    for (size_t i = 0; i < json_array_size(fields); i++)
        TRY(part_id(json_array_get(fields, i), "fields", &field_id, err));
    return properties_from_json(json_member(blob, "properties"), arena, &properties, err);
}

Status statistics_from_json(const json_t *json, bool of_partitions, Arena *arena,
                            StatisticsFile *out, Error *err)
{
    int64_t size;
    TRY(part_check_object(json, "a statistics file", err));
    TRY(json_need_int64(json, "snapshot-id", &out->snapshot_id, err));
    TRY(json_need_string(json, "statistics-path", &out->path, err));
    TRY(json_need_int64(json, "file-size-in-bytes", &size, err));
    if (!of_partitions) {
        json_t *blobs;
        TRY(json_need_int64(json, "file-footer-size-in-bytes", &size, err));
        TRY(json_need_array(json, "blob-metadata", &blobs, err));
        for (size_t i = 0; i < json_array_size(blobs); i++)
            TRY(check_blob(json_array_get(blobs, i), arena, err));
    }
    out->text = part_text(json, arena);
    return OK;
}

Status encryption_key_from_json(const json_t *json, Arena *arena, EncryptionKey *out, Error *err)
{
    const char *text;
    Properties properties;
    TRY(part_check_object(json, "an encryption key", err));
    TRY(json_need_string(json, "key-id", &out->id, err));
    TRY(json_need_string(json, "encrypted-key-metadata", &text, err));
    TRY(json_maybe_string(json, "encrypted-by-id", &text, err));
    TRY(properties_from_json(json_member(json, "properties"), arena, &properties, err));
    out->text = part_text(json, arena);
    return OK;
}

static Status read_identity(const json_t *json, Arena *arena, Metadata *parts, Error *err)
{
    TRY(part_check_object(json, "table metadata", err));
    TRY(json_need_int32(json, "format-version", &parts->format_version, err));
    if (parts->format_version < 1 || parts->format_version > FORMAT_VERSION_MAX)
        return FAIL(err, ERR_UNSUPPORTED, "Cannot read unsupported version %d (supported: 1 to %d)",
                    parts->format_version, FORMAT_VERSION_MAX);
    TRY(table_location_from_json(json, arena, &parts->location, err));
    const char *uuid = NULL;
    TRY(json_maybe_string(json, "table-uuid", &uuid, err));
    if (uuid)
        return uuid_from_text(uuid, arena, &parts->uuid, err);
    parts->uuid = uuid_from_location(parts->location, arena);
    return OK;
}

static Status read_counters(const json_t *json, Metadata *parts, Error *err)
{
    TRY(json_need_int64(json, "last-updated-ms", &parts->last_updated_ms, err));
    TRY(json_need_int32(json, "last-column-id", &parts->last_column_id, err));
    if (parts->format_version >= 2)
        TRY(json_need_int64(json, "last-sequence-number", &parts->last_sequence_number, err));
    if (parts->format_version >= 3)
        TRY(json_need_int64(json, "next-row-id", &parts->next_row_id, err));
    if (parts->last_sequence_number < 0 || parts->last_sequence_number == INT64_MAX ||
        parts->next_row_id < 0)
        return FAIL(err, ERR_INVALID, "last-sequence-number or next-row-id is out of range");
    return OK;
}

// The array `key` and the id of its current item. Where format v1 lacks them, the array holds
// `only`, whose reference this takes, and the id stays as it is.
static Status read_choices(const json_t *json, const char *key, const char *id_key, json_t *only,
                           Arena *arena, json_t **array, int32_t *current_id, Error *err)
{
    *array = json_give(json_array(), arena);
    if (only)
        json_array_append_new(*array, only);
    if (only && !json_member(json, key) &&
        json_integer_value(json_member(json, "format-version")) == 1)
        return OK;
    TRY(json_need_array(json, key, array, err));
    return json_need_int32(json, id_key, current_id, err);
}

static Status read_schemas(const json_t *json, Arena *arena, Metadata *parts, Error *err)
{
    json_t *array, *only = json_member(json, "schema");
    int32_t id = (int32_t)json_integer_value(json_object_get(only, "schema-id"));
    TRY(read_choices(json, "schemas", "current-schema-id", json_incref(only), arena, &array, &id,
                     err));
    for (size_t i = 0; i < json_array_size(array); i++) {
        const Schema *schema;
        TRY(schema_from_json(json_array_get(array, i), arena, &schema, err));
        VEC_PUSH(arena, parts->schemas, schema);
    }
    parts->schema = metadata_schema(parts, id);
    return parts->schema ? OK : FAIL(err, ERR_INVALID, "Cannot find current schema %d", id);
}

static Status read_specs(const json_t *json, Arena *arena, Metadata *parts, Error *err)
{
    json_t *array, *fields = json_member(json, "partition-spec");
    json_t *only = fields ? json_pack("{sO}", "fields", fields) : NULL;
    int32_t id = 0;
    TRY(read_choices(json, "partition-specs", "default-spec-id", only, arena, &array, &id, err));
    parts->last_partition_id = PARTITION_FIELD_ID_FIRST - 1;
    for (size_t i = 0; i < json_array_size(array); i++) {
        const PartitionSpec *spec;
        TRY(spec_from_json(json_array_get(array, i), arena, &spec, err));
        VEC_PUSH(arena, parts->specs, spec);
        parts->last_partition_id = MAX(parts->last_partition_id, spec_highest_field_id(spec));
    }
    TRY(json_maybe_int32(json, "last-partition-id", &parts->last_partition_id, err));
    parts->spec = metadata_spec(parts, id);
    return parts->spec ? OK : FAIL(err, ERR_INVALID, "Cannot find default partition spec %d", id);
}

static Status read_sort_orders(const json_t *json, Arena *arena, Metadata *parts, Error *err)
{
    json_t *array;
    int32_t id = 0;
    TRY(read_choices(json, "sort-orders", "default-sort-order-id", json_pack("{s[]}", "fields"),
                     arena, &array, &id, err));
    if (!json_array_size(array)) // Some writers do not list the unsorted order.
        json_array_append_new(array, json_pack("{s[]}", "fields"));
    for (size_t i = 0; i < json_array_size(array); i++) {
        const SortOrder *order;
        TRY(sort_order_from_json(json_array_get(array, i), arena, &order, err));
        VEC_PUSH(arena, parts->sort_orders, order);
    }
    parts->sort_order = metadata_sort_order(parts, id);
    return parts->sort_order ? OK : FAIL(err, ERR_INVALID, "Cannot find default sort order %d", id);
}

static Status read_refs(const json_t *json, Arena *arena, Metadata *parts, Error *err)
{
    json_t *refs = NULL, *value;
    const char *name;
    TRY(json_maybe_object(json, "refs", &refs, err));
    json_object_foreach(refs, name, value)
    {
        SnapshotRef ref;
        TRY_WITH(snapshot_ref_from_json(value, name, &ref, err), err, "ref %.200s", name);
        ref.unknown_text = part_unknown_text(value, known_ref_members, arena);
        VEC_PUSH(arena, parts->refs, ref);
    }
    int64_t current = NO_SNAPSHOT;
    TRY(json_maybe_int64(json, "current-snapshot-id", &current, err));
    const SnapshotRef *branch = metadata_ref(parts, MAIN_BRANCH);
    if (branch && branch->snapshot_id != current)
        return FAIL(err, ERR_INVALID, "Current snapshot ID does not match main branch");
    if (!branch && current != NO_SNAPSHOT)
        VEC_PUSH(arena, parts->refs, (SnapshotRef){MAIN_BRANCH, current, true, -1, -1, -1, {0}});
    return OK;
}

static Status read_snapshot(const json_t *json, Arena *arena, Metadata *parts, Error *err)
{
    const Snapshot *snapshot;
    TRY(snapshot_from_json(json, arena, &snapshot, err));
    if (snapshot->sequence_number > parts->last_sequence_number)
        return FAIL(err, ERR_INVALID, "snapshot %lld is numbered above last-sequence-number",
                    (long long)snapshot->id);
    VEC_PUSH(arena, parts->snapshots, snapshot);
    return OK;
}

static Status read_snapshot_log_entry(const json_t *json, Arena *arena, Metadata *parts, Error *err)
{
    SnapshotLogEntry entry;
    TRY(json_need_int64(json, "timestamp-ms", &entry.timestamp_ms, err));
    TRY(json_need_int64(json, "snapshot-id", &entry.snapshot_id, err));
    VEC_PUSH(arena, parts->snapshot_log, entry);
    return OK;
}

static Status read_metadata_log_entry(const json_t *json, Arena *arena, Metadata *parts, Error *err)
{
    MetadataLogEntry entry;
    TRY(json_need_int64(json, "timestamp-ms", &entry.timestamp_ms, err));
    TRY(json_need_string(json, "metadata-file", &entry.location, err));
    VEC_PUSH(arena, parts->metadata_log, entry);
    return OK;
}

static Status read_statistics(const json_t *json, Arena *arena, Metadata *parts, Error *err)
{
    StatisticsFile file;
    TRY(statistics_from_json(json, false, arena, &file, err));
    VEC_PUSH(arena, parts->statistics, file);
    return OK;
}

static Status read_partition_statistics(const json_t *json, Arena *arena, Metadata *parts,
                                        Error *err)
{
    StatisticsFile file;
    TRY(statistics_from_json(json, true, arena, &file, err));
    VEC_PUSH(arena, parts->partition_statistics, file);
    return OK;
}

static Status read_encryption_key(const json_t *json, Arena *arena, Metadata *parts, Error *err)
{
    EncryptionKey key;
    TRY(encryption_key_from_json(json, arena, &key, err));
    VEC_PUSH(arena, parts->encryption_keys, key);
    return OK;
}

static const struct {
    const char *key;
    Status (*read_item)(const json_t *json, Arena *arena, Metadata *parts, Error *err);
} lists[] = {
    {"snapshots", read_snapshot},
    {"snapshot-log", read_snapshot_log_entry},
    {"metadata-log", read_metadata_log_entry},
    {"statistics", read_statistics},
    {"partition-statistics", read_partition_statistics},
    {"encryption-keys", read_encryption_key},
};

static Status read_lists(const json_t *json, Arena *arena, Metadata *parts, Error *err)
{
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        json_t *array = NULL;
        TRY(json_maybe_array(json, lists[list].key, &array, err));
        for (size_t i = 0; i < json_array_size(array); i++)
            TRY_WITH(lists[list].read_item(json_array_get(array, i), arena, parts, err), err,
                     "%s[%zu]", lists[list].key, i);
    }
    return OK;
}

static Status check_snapshot_ids(const Metadata *metadata, Error *err)
{
    for (size_t i = 0; i < metadata->snapshots.count; i++) {
        const Snapshot *snapshot = metadata->snapshots.items[i];
        if (metadata_snapshot(metadata, snapshot->id) != snapshot)
            return FAIL(err, ERR_INVALID, "two snapshots have id %lld", (long long)snapshot->id);
    }
    for (size_t i = 0; i < metadata->refs.count; i++) {
        const SnapshotRef *ref = &metadata->refs.items[i];
        if (!metadata_snapshot(metadata, ref->snapshot_id))
            return FAIL(err, ERR_INVALID, "ref %.200s points at missing snapshot %lld", ref->name,
                        (long long)ref->snapshot_id);
    }
    return OK;
}

static Status read_parts(Bytes contents, Arena *arena, Metadata *parts, Error *err)
{
    json_t *json;
    TRY(metadata_file_parse(contents, arena, &json, err));
    TRY(read_identity(json, arena, parts, err));
    TRY(read_counters(json, parts, err));
    TRY(read_schemas(json, arena, parts, err));
    TRY(read_specs(json, arena, parts, err));
    TRY(read_sort_orders(json, arena, parts, err));
    TRY(properties_from_json(json_member(json, "properties"), arena, &parts->properties, err));
    TRY(read_refs(json, arena, parts, err));
    parts->unknown_text = part_unknown_text(json, known_members, arena);
    return read_lists(json, arena, parts, err);
}

static Status read_metadata(Bytes contents, const char *file, Arena *arena, const Metadata **out,
                            Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Metadata parts = {0};
    TRY(read_parts(contents, &scratch, &parts, err));
    Metadata *metadata = metadata_freeze(&parts, arena);
    TRY(check_snapshot_ids(metadata, err));
    metadata->file = arena_strdup(shared_arena(metadata), file);
    // Built anew, so that clients get one spelling whoever wrote the file, and old v1 completed.
    metadata_build_text(metadata);
    *out = metadata;
    return OK;
}

Status metadata_parse(Bytes contents, const char *file, Arena *arena, const Metadata **out,
                      Error *err)
{
    const Status status = read_metadata(contents, file, arena, out, err);
    TRY_WITH(status == ERR_INVALID ? ERR_CORRUPT : status, err, "reading table metadata %s", file);
    return OK;
}

Status metadata_load(Store *store, const char *file, Arena *arena, const Metadata **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = arena_with_budget(METADATA_BYTES_MAX);
    Bytes contents;
    TRY(store_get(store, file, &scratch, &contents, err));
    return metadata_parse(contents, file, arena, out, err);
}
