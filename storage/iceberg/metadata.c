// Looking things up in table metadata, and the making of a shared version.
#include "storage/iceberg/metadata_private.h"

#include "base/shared.h"
#include "storage/iceberg/metadata_file.h"
#include "storage/store/location.h"

// The slot that holds the snapshot, or the empty one where it would go.
static const Snapshot **snapshot_slot(const Metadata *metadata, int64_t id)
{
    const size_t mask = metadata->snapshot_slot_count - 1;
    size_t at = (size_t)(((uint64_t)id * UINT64_C(0x9e3779b97f4a7c15)) >> 32) & mask;
    while (metadata->snapshot_slots[at] && metadata->snapshot_slots[at]->id != id)
        at = (at + 1) & mask;
    return &metadata->snapshot_slots[at];
}

static void index_snapshots(Metadata *metadata, Arena *arena)
{
    size_t count = 2;
    while (count < 2 * metadata->snapshots.count)
        count *= 2;
    metadata->snapshot_slot_count = count;
    metadata->snapshot_slots = ARENA_ARRAY(arena, const Snapshot *, count);
    for (size_t i = 0; i < metadata->snapshots.count; i++)
        *snapshot_slot(metadata, metadata->snapshots.items[i]->id) = metadata->snapshots.items[i];
}

static const void *shared_part(const Metadata *metadata, size_t index)
{
    if (index < metadata->snapshots.count)
        return metadata->snapshots.items[index];
    index -= metadata->snapshots.count;
    if (index < metadata->schemas.count)
        return metadata->schemas.items[index];
    index -= metadata->schemas.count;
    if (index < metadata->specs.count)
        return metadata->specs.items[index];
    index -= metadata->specs.count;
    return index < metadata->sort_orders.count ? metadata->sort_orders.items[index] : NULL;
}

static void release_shared_parts(void *metadata)
{
    const void *part;
    for (size_t i = 0; (part = shared_part(metadata, i)); i++)
        shared_release(part);
}

// A cache keeps one version of a table, so that version answers for the size of its parts.
static void hold_shared_parts(Metadata *metadata, Arena *arena)
{
    VEC_DETACH(arena, metadata->snapshots);
    VEC_DETACH(arena, metadata->schemas);
    VEC_DETACH(arena, metadata->specs);
    VEC_DETACH(arena, metadata->sort_orders);
    size_t size = 0;
    const void *part;
    for (size_t i = 0; (part = shared_part(metadata, i)); i++) {
        shared_retain(part);
        size += shared_size(part);
    }
    arena_charge(arena, size);
    arena_defer(arena, release_shared_parts, metadata);
}

static void copy_statistics(StatisticsFiles *files, Arena *arena)
{
    VEC_DETACH(arena, *files);
    for (size_t i = 0; i < files->count; i++) {
        files->items[i].path = arena_strdup(arena, files->items[i].path);
        files->items[i].text = arena_copy(arena, files->items[i].text);
    }
}

static void copy_lists(Metadata *metadata, Arena *arena)
{
    VEC_DETACH(arena, metadata->snapshot_log);
    VEC_DETACH(arena, metadata->metadata_log);
    for (size_t i = 0; i < metadata->metadata_log.count; i++) {
        MetadataLogEntry *entry = &metadata->metadata_log.items[i];
        entry->location = arena_strdup(arena, entry->location);
    }
    VEC_DETACH(arena, metadata->refs);
    for (size_t i = 0; i < metadata->refs.count; i++) {
        SnapshotRef *ref = &metadata->refs.items[i];
        ref->name = arena_strdup(arena, ref->name);
        ref->unknown_text = arena_copy(arena, ref->unknown_text);
    }
    VEC_DETACH(arena, metadata->encryption_keys);
    for (size_t i = 0; i < metadata->encryption_keys.count; i++) {
        EncryptionKey *key = &metadata->encryption_keys.items[i];
        *key = (EncryptionKey){arena_strdup(arena, key->id), arena_copy(arena, key->text)};
    }
    copy_statistics(&metadata->statistics, arena);
    copy_statistics(&metadata->partition_statistics, arena);
}

Metadata *metadata_freeze(const Metadata *parts, Arena *arena)
{
    Metadata *metadata = SHARED_IN(arena, Metadata);
    Arena *own = shared_arena(metadata);
    *metadata = *parts;
    metadata->file = NULL;
    metadata->text = (Bytes){0};
    metadata->uuid = arena_strdup(own, parts->uuid);
    metadata->location = arena_strdup(own, parts->location);
    metadata->unknown_text = arena_copy(own, parts->unknown_text);
    metadata->properties = properties_copy(&parts->properties, own);
    copy_lists(metadata, own);
    hold_shared_parts(metadata, own);
    index_snapshots(metadata, own);
    return metadata;
}

const Schema *metadata_schema(const Metadata *metadata, int32_t id)
{
    for (size_t i = 0; i < metadata->schemas.count; i++)
        if (metadata->schemas.items[i]->id == id)
            return metadata->schemas.items[i];
    return NULL;
}

const PartitionSpec *metadata_spec(const Metadata *metadata, int32_t id)
{
    for (size_t i = 0; i < metadata->specs.count; i++)
        if (metadata->specs.items[i]->id == id)
            return metadata->specs.items[i];
    return NULL;
}

const SortOrder *metadata_sort_order(const Metadata *metadata, int32_t id)
{
    for (size_t i = 0; i < metadata->sort_orders.count; i++)
        if (metadata->sort_orders.items[i]->id == id)
            return metadata->sort_orders.items[i];
    return NULL;
}

const Snapshot *metadata_snapshot(const Metadata *metadata, int64_t id)
{
    return metadata->snapshot_slot_count ? *snapshot_slot(metadata, id) : NULL;
}

const SnapshotRef *metadata_ref(const Metadata *metadata, const char *name)
{
    for (size_t i = 0; i < metadata->refs.count; i++)
        if (strcmp(metadata->refs.items[i].name, name) == 0)
            return &metadata->refs.items[i];
    return NULL;
}

const Snapshot *metadata_head(const Metadata *metadata, const char *ref_name)
{
    const SnapshotRef *ref = metadata_ref(metadata, ref_name);
    return ref ? metadata_snapshot(metadata, ref->snapshot_id) : NULL;
}

const Field *metadata_field(const Metadata *metadata, int32_t field_id)
{
    const Field *newest = type_find(&metadata->schema->type, field_id);
    if (newest)
        return newest;
    int32_t newest_id = INT32_MIN;
    for (size_t i = 0; i < metadata->schemas.count; i++) {
        const Schema *schema = metadata->schemas.items[i];
        const Field *field = schema->id >= newest_id ? type_find(&schema->type, field_id) : NULL;
        if (field) {
            newest = field;
            newest_id = schema->id;
        }
    }
    return newest;
}

Type metadata_partition_type(const Metadata *metadata, const PartitionSpec *spec, Arena *arena)
{
    Field *fields = ARENA_ARRAY(arena, Field, spec->fields.count);
    for (size_t i = 0; i < spec->fields.count; i++) {
        const PartitionField *field = &spec->fields.items[i];
        const Field *source = metadata_field(metadata, field->source_id);
        fields[i] = (Field){.id = field->field_id, .name = field->name};
        if (source && !type_is_nested(&source->type))
            fields[i].type = transform_result_type(field->transform, &source->type);
    }
    return (Type){.kind = TYPE_STRUCT, .fields = fields, .field_count = spec->fields.count};
}

const char *folder_by_property(const char *location, const Properties *properties, const char *key,
                               const char *usual, Arena *arena)
{
    const char *chosen = properties_get(properties, key);
    if (!chosen || !*chosen)
        return location_join(location, usual, arena);
    return folder_without_slash(chosen, arena);
}

const char *metadata_folder(const Metadata *metadata, Arena *arena)
{
    return metadata_file_folder(metadata->location, &metadata->properties, arena);
}

const char *metadata_data_folder(const Metadata *metadata, Arena *arena)
{
    return folder_by_property(metadata->location, &metadata->properties, "write.data.path", "data",
                              arena);
}

const char *folder_without_slash(const char *folder, Arena *arena)
{
    size_t size = strlen(folder);
    while (size > 1 && folder[size - 1] == '/')
        size--;
    return arena_string(arena, bytes_at(folder, size));
}
