// Replays a Delta table's log, to learn which versions have each file.
#include "storage/formats/source.h"

#include "base/map.h"
#include "base/text.h"
#include "storage/formats/delta_layout.h"
#include "storage/formats/delta_log.h"
#include "storage/formats/delta_vector.h"
#include "storage/store/location.h"

#include <inttypes.h>

#define VECTOR_MAGIC 1681511377
#define VECTOR_FRAME 8 // A length before it in a file, and a checksum after.

// ---- Deletion vectors ----

static Status read_inline(const char *text, int64_t size, Arena *arena, const RowSet **out,
                          Error *err)
{
    SCOPED(buffer_free) Buffer bytes = {0};
    RowSet *rows;
    if (!z85_decode(bytes_of(text), &bytes) || size < 4 || (size_t)size > bytes.size)
        return FAIL(err, ERR_CORRUPT, "an inline deletion vector is damaged");
    if (load_le32(bytes.data) != VECTOR_MAGIC)
        return FAIL(err, ERR_UNSUPPORTED, "an inline deletion vector is not in the portable form");
    TRY(rowset_deserialize(bytes_at(bytes.data + 4, (size_t)size - 4), arena, &rows, err));
    *out = rows;
    return OK;
}

static Status read_vector(const char *table, const json_t *json, Arena *arena, SourceVector *out,
                          Error *err)
{
    const char *kind, *text;
    int32_t size;
    TRY(json_need_string(json, "storageType", &kind, err));
    TRY(json_need_string(json, "pathOrInlineDv", &text, err));
    TRY(json_maybe_int64(json, "offset", &out->offset, err));
    TRY(json_need_int32(json, "sizeInBytes", &size, err));
    TRY(json_need_int64(json, "cardinality", &out->count, err));
    out->size = (int64_t)size + VECTOR_FRAME;
    if (text_equal(kind, "i"))
        return read_inline(text, size, arena, &out->rows, err);
    if (text_equal(kind, "u"))
        return delta_vector_locate(table, text, arena, &out->file, err);
    if (text_equal(kind, "p"))
        return delta_locate(table, text, arena, &out->file, err);
    return FAIL(err, ERR_UNSUPPORTED, "deletion vectors of type \"%.20s\" are not supported", kind);
}

// ---- Replay ----

// What is known of a path. Its last file is live unless that has an end.
typedef struct Tracked {
    size_t file;
    const char *vector_id;
} Tracked;

typedef struct Definition {
    const json_t *protocol, *metadata;
} Definition;

typedef struct Replay {
    const char *table;
    Arena *arena;
    SourceTable *source;
    Map by_path; // Of Tracked.
    Definition definition;
    size_t index; // Of the version being read; also 0 for those before the first that is kept.
    bool has_files, changes_rows;
} Replay;

static const char *vector_id_of(const json_t *action, Arena *arena)
{
    const json_t *vector = json_member(action, "deletionVector");
    const char *text = json_string_value(json_member(vector, "pathOrInlineDv"));
    return text ? arena_printf(arena, "%s@%" PRId64, text,
                               (int64_t)json_integer_value(json_member(vector, "offset")))
                : NULL;
}

static Status read_file(const Replay *replay, const json_t *add, SourceFile *out, Error *err)
{
    json_t *values = NULL, *value, *vector = NULL;
    const char *name;
    TRY(json_need_int64(add, "size", &out->size, err));
    TRY(json_maybe_object(add, "partitionValues", &values, err));
    TRY(json_maybe_object(add, "deletionVector", &vector, err));
    json_object_foreach(values, name, value)
    {
        if (!json_is_string(value) && !json_is_null(value))
            return FAIL(err, ERR_CORRUPT, "the partition value of %.200s is not a string", name);
        if (json_string_length(value))
            properties_set(&out->partition, name, json_string_value(value), replay->arena);
    }
    return vector ? read_vector(replay->table, vector, replay->arena, &out->vector, err) : OK;
}

// A commit that changes a vector may list the addition before the removal.
static Status take_file(Replay *replay, const json_t *action, bool is_added, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Arena *arena = replay->arena;
    const char *uri, *path, *vector_id = vector_id_of(action, &scratch);
    TRY(json_need_string(action, "path", &uri, err));
    TRY(delta_locate(replay->table, uri, &scratch, &path, err));
    replay->has_files = true;
    replay->changes_rows |= !json_is_false(json_member(action, "dataChange"));
    Tracked *tracked = map_get(&replay->by_path, bytes_of(path));
    SourceFile *last = tracked ? &replay->source->files.items[tracked->file] : NULL;
    if (last && last->end == SOURCE_LIVE && (is_added || text_equal(tracked->vector_id, vector_id)))
        last->end = replay->index;
    if (!is_added)
        return OK;
    SourceFile file = {.path = last ? last->path : arena_strdup(arena, path),
                       .first = replay->index,
                       .end = SOURCE_LIVE};
    TRY(read_file(replay, action, &file, err));
    if (!tracked)
        map_put(&replay->by_path, bytes_of(file.path), tracked = ARENA_NEW(arena, Tracked), arena);
    *tracked = (Tracked){replay->source->files.count, arena_strdup(arena, vector_id)};
    VEC_PUSH(arena, replay->source->files, file);
    return OK;
}

static Status take_action(void *context, json_t *action, Error *err)
{
    Replay *replay = context;
    json_t *protocol = json_member(action, "protocol"), *metadata = json_member(action, "metaData");
    const json_t *add = json_member(action, "add"), *remove = json_member(action, "remove");
    if (protocol)
        replay->definition.protocol = json_give(json_incref(protocol), replay->arena);
    if (metadata)
        replay->definition.metadata = json_give(json_incref(metadata), replay->arena);
    return add || remove ? take_file(replay, add ? add : remove, add != NULL, err) : OK;
}

// From the newest back, for as long as they can be read.
static Status read_layouts(SourceTable *source, const Definition *definitions, Arena *arena,
                           Error *err)
{
    SourceLayout *layout = NULL;
    for (size_t i = source->versions.count; i--; source->oldest = i) {
        const Definition *one = &definitions[i];
        if (!layout || one[0].protocol != one[1].protocol || one[0].metadata != one[1].metadata) {
            layout = ARENA_NEW(arena, SourceLayout);
            const Status status = delta_layout(one->protocol, one->metadata, arena, layout, err);
            if (status != OK)
                return i + 1 == source->versions.count ? status : OK;
        }
        source->versions.items[i].layout = layout;
    }
    return OK;
}

Status delta_read(const SourceQuery *query, Arena *arena, SourceTable *out, Error *err)
{
    *out = (SourceTable){0};
    DeltaEntries entries;
    TRY(delta_log_list(query->store, query->location, query->known, SOURCE_VERSIONS_MAX, arena,
                       &entries, err));
    const int64_t newest = entries.items[entries.count - 1].version;
    const int64_t first = MIN(newest, MAX(query->known, newest - SOURCE_VERSIONS_MAX + 1));
    Replay replay = {.table = query->location, .arena = arena, .source = out};
    Definition definitions[SOURCE_VERSIONS_MAX];
    for (size_t i = 0; i < entries.count; i++) {
        const DeltaEntry *entry = &entries.items[i];
        replay.index = out->versions.count;
        replay.has_files = replay.changes_rows = false;
        TRY(delta_log_visit(query->store, query->location, entry, take_action, &replay, err));
        if (entry->version < first)
            continue;
        definitions[replay.index] = replay.definition;
        VEC_PUSH(arena, out->versions,
                 (SourceVersion){.number = entry->version,
                                 .keeps_rows = replay.has_files && !replay.changes_rows});
    }
    TRY_WITH(read_layouts(out, definitions, arena, err), err, "%s", query->location);
    return json_need_string(replay.definition.metadata, "id", &out->identity, err);
}
