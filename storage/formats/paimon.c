// The files of the newest snapshot of a Paimon append table.
#include "storage/formats/source.h"

#include "base/compress.h"
#include "base/map.h"
#include "base/text.h"
#include "storage/avro/records_json.h"
#include "storage/formats/paimon_layout.h"
#include "storage/puffin/puffin.h"
#include "storage/store/location.h"

#include <inttypes.h>

#define KIND_ADD 0
#define NARROW_VECTOR_MAGIC 1581511376

typedef struct Tracked {
    SourceFile file;
    const char *partition; // As its entry has it.
    int64_t schema_id;
    int64_t balance; // Additions less deletions.
} Tracked;

typedef struct Paimon {
    const SourceQuery *query;
    Arena *arena;
    PaimonLayout layout;
    Map objects; // Of ObjectInfo, by name. Names are unique, and how folders are spelled varies.
    Map files;   // Of Tracked, by name.
    int64_t entries; // Of the last manifest.
    uint64_t rows;
    const char *state; // The name of the snapshot's own list. Its id may be used again.
} Paimon;

typedef struct Newest {
    const char *prefix;
    int64_t number;
} Newest;

static Status note_number(void *context, const ObjectInfo *object, Error *err)
{
    (void)err;
    Newest *newest = context;
    int64_t number;
    if (text_starts_with(object->location, newest->prefix) &&
        text_to_int64(bytes_of(object->location + strlen(newest->prefix)), &number))
        newest->number = MAX(newest->number, number);
    return OK;
}

// Of the files KIND/KIND-N, or -1. The file LATEST is only a hint.
static Status find_newest(const Paimon *paimon, const char *kind, int64_t *out, Error *err)
{
    const char *folder = location_join(paimon->query->location, kind, paimon->arena);
    Newest newest = {arena_printf(paimon->arena, "%s/%s-", folder, kind), -1};
    TRY(store_list(paimon->query->store, folder, note_number, &newest, err));
    *out = newest.number;
    return OK;
}

static Status add_object(void *context, const ObjectInfo *object, Error *err)
{
    (void)err;
    Paimon *paimon = context;
    ObjectInfo *kept = ARENA_NEW(paimon->arena, ObjectInfo);
    *kept = (ObjectInfo){arena_strdup(paimon->arena, object->location), object->size, 0};
    MapEntry *entry =
        map_entry(&paimon->objects, bytes_of(location_last_step(kept->location)), paimon->arena);
    kept->size = entry->value ? -1 : kept->size;
    entry->value = kept;
    return OK;
}

static Status find_object(const Paimon *paimon, Bytes name, const ObjectInfo **out, Error *err)
{
    *out = map_get(&paimon->objects, name);
    if (*out && (*out)->size >= 0)
        return OK;
    return FAIL(err, ERR_CORRUPT, "%s holds %s file named %.*s", paimon->query->location,
                *out ? "more than one" : "no", BYTES_SHOWN(name));
}

// `name` is a file of the folder manifest/.
static Status visit(Paimon *paimon, const char *name, AvroJsonVisitor visitor, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *location = arena_printf(&scratch, "%s/manifest/%s", paimon->query->location, name);
    Bytes contents;
    TRY(source_get(paimon->query->store, location, &scratch, &contents, err));
    TRY_WITH(avro_visit_json(contents, visitor, paimon, err), err, "%s", location);
    return OK;
}

// ---- Data files ----

static Status take_entry(void *context, json_t *entry, Error *err)
{
    Paimon *paimon = context;
    SCOPED(buffer_free) Buffer row = {0};
    const json_t *file = json_member(entry, "_FILE");
    const char *name, *partition;
    int64_t kind, rows;
    TRY(json_need_int64(entry, "_KIND", &kind, err));
    TRY(json_need_int64(file, "_ROW_COUNT", &rows, err));
    TRY(json_need_string(entry, "_PARTITION", &partition, err));
    TRY(json_need_string(file, "_FILE_NAME", &name, err));
    Tracked *tracked = map_get(&paimon->files, bytes_of(name));
    if (!tracked) {
        tracked = ARENA_NEW(paimon->arena, Tracked);
        map_put(&paimon->files, arena_copy(paimon->arena, bytes_of(name)), tracked, paimon->arena);
        tracked->partition = arena_strdup(paimon->arena, partition);
        TRY(json_need_int64(file, "_SCHEMA_ID", &tracked->schema_id, err));
        if (!hex_decode(bytes_of(partition), &row))
            return FAIL(err, ERR_CORRUPT, "_PARTITION is not bytes");
        TRY(paimon_partition(&paimon->layout, buffer_bytes(&row), paimon->arena,
                             &tracked->file.partition, err));
    }
    if (!text_equal(tracked->partition, partition))
        return FAIL(err, ERR_UNSUPPORTED, "several partitions have a file named %.200s", name);
    paimon->rows += kind == KIND_ADD ? (uint64_t)rows : -(uint64_t)rows;
    tracked->balance += kind == KIND_ADD ? 1 : -1;
    paimon->entries++;
    return OK;
}

// An Avro file that is cut between blocks is still valid, so its entries are counted.
static Status take_manifest(void *context, json_t *listed, Error *err)
{
    Paimon *paimon = context;
    const char *name;
    int32_t added, deleted;
    TRY(json_need_string(listed, "_FILE_NAME", &name, err));
    TRY(json_need_int32(listed, "_NUM_ADDED_FILES", &added, err));
    TRY(json_need_int32(listed, "_NUM_DELETED_FILES", &deleted, err));
    paimon->entries = 0;
    TRY(visit(paimon, name, take_entry, err));
    if (paimon->entries != (int64_t)added + deleted)
        return FAIL(err, ERR_CORRUPT, "%.300s has other entries than this counts", name);
    return OK;
}

// ---- Deletion vectors ----

// Both kinds are a size, a magic number and a bitmap, and a checksum. The wide one is Puffin's.
static Status read_vector(const Paimon *paimon, const ObjectInfo *file, int64_t offset,
                          RowSet **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(buffer_free) Buffer blob = {0};
    Store *store = paimon->query->store;
    StoreReader *reader;
    uint8_t head[8];
    if (offset < 0 || offset > file->size)
        return FAIL(err, ERR_CORRUPT, "%s has no offset %" PRId64, file->location, offset);
    TRY(store_reader_open(store, file->location, &scratch, &reader, err));
    TRY(store_read(reader, offset, sizeof head, head, err));
    const size_t size = load_be32(head);
    if (size < 4 || (int64_t)size + 8 > file->size - offset)
        return FAIL(err, ERR_CORRUPT, "a vector passes the end of %s", file->location);
    if (load_be32(head + 4) != NARROW_VECTOR_MAGIC)
        return puffin_read_vector(store, file->location, offset, (int64_t)size + 8, paimon->arena,
                                  out, err);
    // With a count of 1 before it and a key of 0 for its magic, it is a wide bitmap.
    buffer_append_le64(&blob, 1);
    uint8_t *body = buffer_extend(&blob, size + 4);
    TRY(store_read(reader, offset + 4, size + 4, body, err));
    if (checksum_crc32(bytes_at(body, size)) != load_be32(body + size))
        return FAIL(err, ERR_CORRUPT, "a vector in %s fails its checksum", file->location);
    memset(body, 0, 4);
    return rowset_deserialize(bytes_at(blob.data, blob.size - 4), paimon->arena, out, err);
}

static Status take_index(void *context, json_t *entry, Error *err)
{
    Paimon *paimon = context;
    const json_t *ranges = json_member(entry, "_DELETIONS_VECTORS_RANGES");
    const char *index_name, *name;
    int64_t kind, offset;
    TRY(json_need_int64(entry, "_KIND", &kind, err));
    TRY(json_need_string(entry, "_FILE_NAME", &index_name, err));
    if (!ranges &&
        text_equal(json_string_value(json_member(entry, "_INDEX_TYPE")), "DELETION_VECTORS"))
        return FAIL(err, ERR_UNSUPPORTED, "it does not say where in %.200s vectors lie",
                    index_name);
    for (size_t i = 0; kind == KIND_ADD && i < json_array_size(ranges); i++) {
        const ObjectInfo *index;
        RowSet *rows;
        TRY(json_need_string(json_array_get(ranges, i), "f0", &name, err));
        TRY(json_need_int64(json_array_get(ranges, i), "f1", &offset, err));
        Tracked *tracked = map_get(&paimon->files, bytes_of(name));
        if (!tracked || tracked->balance <= 0)
            continue;
        TRY(find_object(paimon, bytes_of(index_name), &index, err));
        TRY(read_vector(paimon, index, offset, &rows, err));
        rowset_add_all(rows, tracked->file.vector.rows);
        tracked->file.vector = (SourceVector){.count = rowset_count(rows), .rows = rows};
    }
    return OK;
}

// ---- The snapshot ----

static Status read_snapshot(Paimon *paimon, int64_t id, Error *err)
{
    static const char *const lists[] = {"baseManifestList", "deltaManifestList"};
    const SourceQuery *query = paimon->query;
    const char *location =
        arena_printf(paimon->arena, "%s/snapshot/snapshot-%" PRId64, query->location, id);
    const char *name, *index = NULL;
    json_t *snapshot;
    TRY(source_get_json(query->store, location, paimon->arena, &snapshot, err));
    TRY(store_list(query->store, query->location, add_object, paimon, err));
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const ObjectInfo *list;
        const json_t *size = json_member(snapshot, arena_printf(paimon->arena, "%sSize", lists[i]));
        TRY_WITH(json_need_string(snapshot, lists[i], &name, err), err, "%s", location);
        TRY(find_object(paimon, bytes_of(name), &list, err));
        if (size && json_integer_value(size) != list->size)
            return FAIL(err, ERR_CORRUPT, "%s is not of the size that its snapshot gives",
                        list->location);
        TRY(visit(paimon, name, take_manifest, err));
    }
    const json_t *total = json_member(snapshot, "totalRecordCount");
    if (total && (uint64_t)json_integer_value(total) != paimon->rows)
        return FAIL(err, ERR_CORRUPT, "%s counts other rows than its manifests have", location);
    paimon->state = name;
    TRY_WITH(json_maybe_string(snapshot, "indexManifest", &index, err), err, "%s", location);
    return index ? visit(paimon, index, take_index, err) : OK;
}

static Status add_live_files(const Paimon *paimon, SourceTable *out, Error *err)
{
    const size_t schema_count = paimon->layout.schemas.count;
    Type *stored = ARENA_ARRAY(paimon->arena, Type, schema_count);
    for (size_t i = 0; i < paimon->files.entries.count; i++) {
        const MapEntry *entry = &paimon->files.entries.items[i];
        const Tracked *tracked = entry->value;
        const size_t schema = (size_t)tracked->schema_id;
        const ObjectInfo *object;
        if (tracked->balance <= 0)
            continue;
        TRY(find_object(paimon, entry->key, &object, err));
        if (!text_ends_with(object->location, ".parquet"))
            return FAIL(err, ERR_UNSUPPORTED, "%s is not a Parquet file", object->location);
        if (schema >= schema_count)
            return FAIL(err, ERR_CORRUPT, "the schema of %s is missing", object->location);
        if (stored[schema].kind != TYPE_STRUCT)
            TRY(paimon_stored_as(&paimon->layout, schema, paimon->arena, &stored[schema], err));
        SourceFile file = tracked->file;
        file.path = object->location;
        file.size = object->size;
        file.stored = &stored[schema];
        file.end = SOURCE_LIVE;
        VEC_PUSH(paimon->arena, out->files, file);
    }
    return OK;
}

Status paimon_read(const SourceQuery *query, Arena *arena, SourceTable *out, Error *err)
{
    Paimon *paimon = ARENA_NEW(arena, Paimon);
    *paimon = (Paimon){.query = query, .arena = arena};
    int64_t snapshot_id, schema_id;
    TRY(find_newest(paimon, "snapshot", &snapshot_id, err));
    TRY(find_newest(paimon, "schema", &schema_id, err));
    if (schema_id < 0)
        return FAIL(err, ERR_INVALID, "%s is no Paimon table: it has no schema", query->location);
    TRY(paimon_layout(query, schema_id, arena, &paimon->layout, err));
    if (snapshot_id < 0)
        return FAIL(err, ERR_INVALID, "%s has no snapshot yet", query->location);
    TRY(read_snapshot(paimon, snapshot_id, err));
    *out =
        (SourceTable){.is_flat = true,
                      .identity = arena_printf(arena, "%" PRId64 "/%s", schema_id, paimon->state)};
    VEC_PUSH(arena, out->versions,
             (SourceVersion){.number = snapshot_id, .layout = &paimon->layout.layout});
    return add_live_files(paimon, out, err);
}
