// A record is a Head, then varints and byte strings. Only this file writes records, and they never
// leave memory, so reading checks nothing.
#include "storage/iceberg/packed_manifest.h"

#define PACKED_BUDGET ((size_t)2 << 30)

struct PackedManifest {
    int32_t spec_id;
    VEC(const uint8_t *) records;
};

typedef struct Head {
    const Value *partition; // Entries of one partition share both.
    const uint8_t *partition_key;
} Head;

typedef struct Packer {
    PackedManifest *manifest;
    Buffer *record;
} Packer;

// Most numbers are -1 or more.
static void put_number(Buffer *out, int64_t number)
{
    uint8_t *start = buffer_reserve(out, 10), *at = start;
    uint64_t rest = (uint64_t)number + 1;
    for (; rest >= 0x80; rest >>= 7)
        *at++ = (uint8_t)(rest | 0x80);
    *at++ = (uint8_t)rest;
    out->size += (size_t)(at - start);
}

static inline int64_t take_number(const uint8_t **at)
{
    uint64_t number = 0;
    for (unsigned shift = 0;; shift += 7) {
        const uint8_t byte = *(*at)++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return (int64_t)(number - 1);
    }
}

static void put_bytes(Buffer *out, Bytes bytes)
{
    put_number(out, bytes.data ? (int64_t)bytes.size : -1);
    if (bytes.data)
        buffer_append_bytes(out, bytes);
}

static inline Bytes take_bytes(const uint8_t **at)
{
    const int64_t size = take_number(at);
    if (size < 0)
        return (Bytes){0};
    *at += size;
    return bytes_at(*at - size, (size_t)size);
}

static void put_lists(Buffer *out, const ContentFile *file)
{
    put_number(out, (int64_t)file->split_offsets.count);
    for (size_t i = 0; i < file->split_offsets.count; i++)
        put_number(out, file->split_offsets.items[i]);
    put_number(out, (int64_t)file->metrics.count);
    for (size_t i = 0; i < file->metrics.count; i++) {
        const ColumnMetrics *metrics = &file->metrics.items[i];
        put_number(out, metrics->field_id);
        put_number(out, metrics->size);
        put_number(out, metrics->value_count);
        put_number(out, metrics->null_count);
        put_number(out, metrics->nan_count);
        put_bytes(out, metrics->lower);
        put_bytes(out, metrics->upper);
    }
}

static void take_lists(const uint8_t *at, UnpackedFile *room)
{
    ContentFile *file = &room->file;
    file->split_offsets.count = (size_t)take_number(&at);
    file->split_offsets.items =
        (void *)buffer_reserve(&room->split_offsets, file->split_offsets.count * sizeof(int64_t));
    for (size_t i = 0; i < file->split_offsets.count; i++)
        file->split_offsets.items[i] = take_number(&at);
    file->metrics.count = (size_t)take_number(&at);
    file->metrics.items =
        (void *)buffer_reserve(&room->metrics, file->metrics.count * sizeof(ColumnMetrics));
    for (size_t i = 0; i < file->metrics.count; i++) {
        ColumnMetrics *metrics = &file->metrics.items[i];
        metrics->field_id = (int32_t)take_number(&at);
        metrics->size = take_number(&at);
        metrics->value_count = take_number(&at);
        metrics->null_count = take_number(&at);
        metrics->nan_count = take_number(&at);
        metrics->lower = take_bytes(&at);
        metrics->upper = take_bytes(&at);
    }
}

static Status pack(void *context, const ContentFile *file, Error *err)
{
    const Packer *packer = context;
    if (file->status == ENTRY_DELETED)
        return OK;
    Buffer *out = packer->record;
    out->size = 0;
    buffer_append(out, &(Head){file->partition, file->partition_key.data}, sizeof(Head));
    put_number(out, (int64_t)file->partition_key.size);
    put_number(out, file->status);
    put_number(out, file->format);
    put_number(out, file->snapshot_id);
    put_number(out, file->sequence_number);
    put_number(out, file->file_sequence_number);
    put_number(out, file->first_row_id);
    put_number(out, file->inherits_sequence_number);
    put_number(out, file->inherits_row_id);
    put_number(out, file->record_count);
    put_number(out, file->size);
    put_number(out, file->sort_order_id);
    put_bytes(out, bytes_at(file->path, strlen(file->path) + 1));
    put_bytes(out, file->key_metadata);
    put_lists(out, file);

    Arena *arena = shared_arena(packer->manifest);
    TRY(arena_check(arena, 1, out->size, err));
    VEC_PUSH(arena, packer->manifest->records, arena_copy(arena, buffer_bytes(out)).data);
    return OK;
}

const ContentFile *packed_manifest_file(const PackedManifest *manifest, size_t index,
                                        UnpackedFile *room)
{
    Head head;
    memcpy(&head, manifest->records.items[index], sizeof head);
    const uint8_t *at = manifest->records.items[index] + sizeof head;
    ContentFile *file = &room->file;
    *file = content_file_new(CONTENT_DATA, FORMAT_PARQUET, NULL);
    file->spec_id = manifest->spec_id;
    file->partition = head.partition;
    file->partition_key = bytes_at(head.partition_key, (size_t)take_number(&at));
    file->status = (EntryStatus)take_number(&at);
    file->format = (FileFormat)take_number(&at);
    file->snapshot_id = take_number(&at);
    file->sequence_number = take_number(&at);
    file->file_sequence_number = take_number(&at);
    file->first_row_id = take_number(&at);
    file->inherits_sequence_number = take_number(&at);
    file->inherits_row_id = take_number(&at);
    file->record_count = take_number(&at);
    file->size = take_number(&at);
    file->sort_order_id = (int32_t)take_number(&at);
    file->path = (const char *)take_bytes(&at).data;
    file->key_metadata = take_bytes(&at);
    take_lists(at, room);
    return file;
}

size_t packed_manifest_count(const PackedManifest *manifest)
{
    return manifest->records.count;
}

void unpacked_file_free(UnpackedFile *room)
{
    buffer_free(&room->metrics);
    buffer_free(&room->split_offsets);
}

Status packed_manifest_load(const Storage *storage, const Metadata *metadata,
                            const ManifestFile *listed, Arena *arena, const PackedManifest **out,
                            Error *err)
{
    const Bytes key = manifest_cache_key("packed", metadata, listed, arena);
    *out = cache_get(storage->cache, key, arena);
    if (*out)
        return OK;
    SCOPED(buffer_free) Buffer record = {0};
    PackedManifest *manifest = SHARED_IN(arena, PackedManifest);
    manifest->spec_id = listed->spec_id;
    shared_arena(manifest)->budget = PACKED_BUDGET;
    TRY(manifest_visit(storage->store, metadata, listed, pack, &(Packer){manifest, &record},
                       shared_arena(manifest), err));
    cache_put(storage->cache, key, manifest);
    *out = manifest;
    return OK;
}
