// The text and the file of a version of table metadata. Parts are spliced in as they were kept.
#include "storage/iceberg/metadata_private.h"

#include "base/map.h"
#include "base/shared.h"
#include "base/text.h"
#include "storage/iceberg/metadata_file.h"
#include "storage/iceberg/update.h"

#include <assert.h>

#define PREVIOUS_VERSIONS_DEFAULT 100

// The logs hold thousands of numbers, and printf would be most of a commit's work.
static void write_number(Buffer *out, const char *before, int64_t number)
{
    char digits[20];
    size_t at = sizeof digits;
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    do {
        digits[--at] = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    buffer_append_text(out, before);
    if (number < 0)
        buffer_append_byte(out, '-');
    buffer_append(out, digits + at, sizeof digits - at);
}

static void write_string(Buffer *out, const char *before, const char *text)
{
    buffer_append_text(out, before);
    json_write_string(out, bytes_of(text));
}

static void write_raw(Buffer *out, const char *before, Bytes text)
{
    buffer_append_text(out, before);
    buffer_append_bytes(out, text);
}

static const char *comma(size_t index)
{
    return index ? "," : "";
}

static void write_identity(Buffer *out, const Metadata *metadata)
{
    write_number(out, "{\"format-version\":", metadata->format_version);
    write_string(out, ",\"table-uuid\":", metadata->uuid);
    write_string(out, ",\"location\":", metadata->location);
    if (metadata->format_version >= 2)
        write_number(out, ",\"last-sequence-number\":", metadata->last_sequence_number);
    if (metadata->format_version >= 3)
        write_number(out, ",\"next-row-id\":", metadata->next_row_id);
    write_number(out, ",\"last-updated-ms\":", metadata->last_updated_ms);
    write_number(out, ",\"last-column-id\":", metadata->last_column_id);
    write_number(out, ",\"last-partition-id\":", metadata->last_partition_id);
}

static void write_layout(Buffer *out, const Metadata *metadata)
{
    if (metadata->format_version == 1) {
        write_raw(out, ",\"schema\":", metadata->schema->text);
        write_raw(out, ",\"partition-spec\":", metadata->spec->fields_text);
    }
    write_number(out, ",\"current-schema-id\":", metadata->schema->id);
    write_number(out, ",\"default-spec-id\":", metadata->spec->id);
    write_number(out, ",\"default-sort-order-id\":", metadata->sort_order->id);
    buffer_append_text(out, ",\"schemas\":[");
    for (size_t i = 0; i < metadata->schemas.count; i++)
        write_raw(out, comma(i), metadata->schemas.items[i]->text);
    buffer_append_text(out, "],\"partition-specs\":[");
    for (size_t i = 0; i < metadata->specs.count; i++)
        write_raw(out, comma(i), metadata->specs.items[i]->text);
    buffer_append_text(out, "],\"sort-orders\":[");
    for (size_t i = 0; i < metadata->sort_orders.count; i++)
        write_raw(out, comma(i), metadata->sort_orders.items[i]->text);
    buffer_append_text(out, "],\"properties\":{");
    for (size_t i = 0; i < metadata->properties.count; i++) {
        write_string(out, comma(i), metadata->properties.items[i].key);
        write_string(out, ":", metadata->properties.items[i].value);
    }
    buffer_append_byte(out, '}');
}

static void write_ref(Buffer *out, const SnapshotRef *ref)
{
    write_number(out, ":{\"snapshot-id\":", ref->snapshot_id);
    write_string(out, ",\"type\":", ref->is_branch ? "branch" : "tag");
    if (ref->min_snapshots_to_keep != -1)
        write_number(out, ",\"min-snapshots-to-keep\":", ref->min_snapshots_to_keep);
    if (ref->max_snapshot_age_ms != -1)
        write_number(out, ",\"max-snapshot-age-ms\":", ref->max_snapshot_age_ms);
    if (ref->max_ref_age_ms != -1)
        write_number(out, ",\"max-ref-age-ms\":", ref->max_ref_age_ms);
    buffer_append_bytes(out, ref->unknown_text);
    buffer_append_byte(out, '}');
}

static void write_refs(Buffer *out, const Metadata *metadata)
{
    const SnapshotRef *branch = metadata_ref(metadata, MAIN_BRANCH);
    // Old readers want -1 for none. From v3 on it is left out, as the REST schema allows no null.
    if (branch || metadata->format_version < 3)
        write_number(out, ",\"current-snapshot-id\":", branch ? branch->snapshot_id : NO_SNAPSHOT);
    buffer_append_text(out, ",\"refs\":{");
    for (size_t i = 0; i < metadata->refs.count; i++) {
        write_string(out, comma(i), metadata->refs.items[i].name);
        write_ref(out, &metadata->refs.items[i]);
    }
    buffer_append_byte(out, '}');
}

static void write_statistics(Buffer *out, const char *key, const StatisticsFiles *files)
{
    buffer_printf(out, ",\"%s\":[", key);
    for (size_t i = 0; i < files->count; i++)
        write_raw(out, comma(i), files->items[i].text);
    buffer_append_byte(out, ']');
}

static void write_encryption_keys(Buffer *out, const Metadata *metadata)
{
    if (!metadata->encryption_keys.count)
        return;
    buffer_append_text(out, ",\"encryption-keys\":[");
    for (size_t i = 0; i < metadata->encryption_keys.count; i++)
        write_raw(out, comma(i), metadata->encryption_keys.items[i].text);
    buffer_append_byte(out, ']');
}

static void write_logs(Buffer *out, const Metadata *metadata)
{
    buffer_append_text(out, ",\"snapshot-log\":[");
    for (size_t i = 0; i < metadata->snapshot_log.count; i++) {
        const SnapshotLogEntry *entry = &metadata->snapshot_log.items[i];
        buffer_append_text(out, comma(i));
        write_number(out, "{\"timestamp-ms\":", entry->timestamp_ms);
        write_number(out, ",\"snapshot-id\":", entry->snapshot_id);
        buffer_append_byte(out, '}');
    }
    buffer_append_text(out, "],\"metadata-log\":[");
    for (size_t i = 0; i < metadata->metadata_log.count; i++) {
        const MetadataLogEntry *entry = &metadata->metadata_log.items[i];
        buffer_append_text(out, comma(i));
        write_number(out, "{\"timestamp-ms\":", entry->timestamp_ms);
        write_string(out, ",\"metadata-file\":", entry->location);
        buffer_append_byte(out, '}');
    }
    buffer_append_byte(out, ']');
}

// Near enough that the buffer neither grows often nor ends up half empty in the cache.
static size_t estimate_size(const Metadata *metadata)
{
    size_t size = 1024 + 72 * metadata->snapshot_log.count +
                  (112 + strlen(metadata->location)) * metadata->metadata_log.count;
    for (size_t i = 0; i < metadata->snapshots.count; i++)
        size += metadata->snapshots.items[i]->text.size + 1;
    for (size_t i = 0; i < metadata->schemas.count; i++)
        size += metadata->schemas.items[i]->text.size + 1;
    return size;
}

void metadata_build_text(Metadata *metadata)
{
    Buffer out = {0};
    buffer_reserve(&out, estimate_size(metadata));
    write_identity(&out, metadata);
    write_layout(&out, metadata);
    write_refs(&out, metadata);
    buffer_append_text(&out, ",\"snapshots\":[");
    metadata->snapshots_start = out.size;
    for (size_t i = 0; i < metadata->snapshots.count; i++)
        write_raw(&out, comma(i), metadata->snapshots.items[i]->text);
    metadata->snapshots_end = out.size;
    buffer_append_byte(&out, ']');
    write_statistics(&out, "statistics", &metadata->statistics);
    write_statistics(&out, "partition-statistics", &metadata->partition_statistics);
    write_encryption_keys(&out, metadata);
    write_logs(&out, metadata);
    buffer_append_bytes(&out, metadata->unknown_text);
    buffer_append_byte(&out, '}');
    metadata->text = buffer_move(&out, shared_arena(metadata));
}

void metadata_text_of_refs(const Metadata *metadata, Arena *arena, Bytes out[3])
{
    Map written = {0};
    Buffer heads = {0};
    for (size_t i = 0; i < metadata->refs.count; i++) {
        const Snapshot *head = metadata_snapshot(metadata, metadata->refs.items[i].snapshot_id);
        if (!head || map_has(&written, bytes_at(&head->id, sizeof head->id)))
            continue;
        write_raw(&heads, comma(written.entries.count), head->text);
        map_put(&written, bytes_at(&head->id, sizeof head->id), NULL, arena);
    }
    const Bytes text = metadata->text;
    out[0] = bytes_at(text.data, metadata->snapshots_start);
    out[1] = buffer_move(&heads, arena);
    out[2] = bytes_at(text.data + metadata->snapshots_end, text.size - metadata->snapshots_end);
}

static size_t previous_versions_max(const Metadata *metadata)
{
    const char *text =
        properties_get(&metadata->properties, "write.metadata.previous-versions-max");
    int64_t most;
    if (!text || !text_to_int64(bytes_of(text), &most))
        return PREVIOUS_VERSIONS_DEFAULT;
    return (size_t)MAX(most, 1);
}

static void log_previous(Metadata *parts, const Metadata *previous, Arena *arena)
{
    MetadataLogEntry entry = {previous->last_updated_ms, previous->file};
    if (parts->metadata_log.count) // Java cannot load a table whose log steps back in time.
        entry.timestamp_ms = MAX(entry.timestamp_ms, VEC_LAST(parts->metadata_log).timestamp_ms);
    parts->last_updated_ms = MAX(parts->last_updated_ms, entry.timestamp_ms);
    VEC_DETACH(arena, parts->metadata_log);
    VEC_PUSH(arena, parts->metadata_log, entry);
    const size_t kept = MIN(parts->metadata_log.count, previous_versions_max(parts));
    parts->metadata_log.items += parts->metadata_log.count - kept;
    parts->metadata_log.count = kept;
}

const Metadata *metadata_seal(const Metadata *draft, const Metadata *previous, Arena *arena)
{
    assert(!previous || previous->file);
    SCOPED(arena_release) Arena scratch = {0};
    Metadata parts = *draft;
    if (previous)
        log_previous(&parts, previous, &scratch);
    Metadata *sealed = metadata_freeze(&parts, arena);
    sealed->file = arena_strdup(shared_arena(sealed),
                                metadata_file_next(draft->location, &draft->properties,
                                                   previous ? previous->file : NULL, &scratch));
    metadata_build_text(sealed);
    return sealed;
}

const Metadata *metadata_stage(const Metadata *draft, Arena *arena)
{
    Metadata *staged = metadata_freeze(draft, arena);
    metadata_build_text(staged);
    return staged;
}

const Metadata *metadata_disguise(const Metadata *stored, Properties overrides, Arena *arena)
{
    SCOPED(arena_release) Arena scratch = {0};
    Metadata parts = *stored;
    parts.properties = properties_copy(&stored->properties, &scratch);
    for (size_t i = 0; i < overrides.count; i++)
        properties_set(&parts.properties, overrides.items[i].key, overrides.items[i].value,
                       &scratch);
    Metadata *shown = metadata_freeze(&parts, arena);
    shown->file = arena_strdup(shared_arena(shown), stored->file);
    metadata_build_text(shown);
    return shown;
}

Status metadata_save(Store *store, const Metadata *metadata, Error *err)
{
    assert(metadata->file);
    return metadata_file_write(store, metadata->file, metadata->text, err);
}
