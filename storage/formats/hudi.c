// The newest completed base file of each of a Hudi table's file groups.
#include "storage/formats/source.h"

#include "base/map.h"
#include "base/text.h"
#include "storage/avro/records_json.h"
#include "storage/formats/hudi_columns.h"
#include "storage/store/location.h"

#define TABLE_VERSION_MAX 9
#define DIGITS "0123456789"

typedef struct Instant {
    const char *time;
    int64_t number;     // The same.
    const char *commit; // Its completed file, if it wrote data;
    const char *ended;  // and when that was, as far as its name says.
    bool is_savepoint;
} Instant;

typedef struct Hudi {
    const SourceQuery *query;
    Arena *arena;
    Properties properties;
    const char *timeline; // Its folder.
    Map instants;         // By time.
    const char *first;    // Instants before this one have been archived, and so were completed.
    Map replaced;         // File groups, as PARTITION/ID.
    Map slices;           // Of Slice, by file group.
    Map written;          // The base files that commits name, relative to the table.
    const char *schema;
    bool is_schema_sure; // It is not a table service's, which may be behind the writers'.
    size_t records;      // Read from the last commit.
} Hudi;

typedef struct Slice {
    SourceFile file;
    const char *time, *twin;
} Slice;

// ---- hoodie.properties ----

static bool is_set(const Hudi *hudi, const char *key, const char *word)
{
    const char *value = properties_get(&hudi->properties, key);
    return value && text_is_word(bytes_of(value), word);
}

static int64_t number_of(const Hudi *hudi, const char *key)
{
    const char *text = properties_get(&hudi->properties, key);
    int64_t number;
    return text && text_to_int64(bytes_of(text), &number) ? number : 0;
}

static Status read_properties(Hudi *hudi, Error *err)
{
    const char *table = hudi->query->location;
    Bytes text;
    const Status status = source_get(hudi->query->store,
                                     location_join(table, ".hoodie/hoodie.properties", hudi->arena),
                                     hudi->arena, &text, err);
    if (status == ERR_NOT_FOUND)
        return FAIL(err, ERR_INVALID, "%s is no Hudi table: it has no hoodie.properties", table);
    TRY(status);
    const Strings lines = text_split(arena_string(hudi->arena, text), '\n', hudi->arena);
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i], *equals = strchr(line, '=');
        if (equals)
            VEC_PUSH(hudi->arena, hudi->properties,
                     (Property){arena_string(hudi->arena, bytes_at(line, (size_t)(equals - line))),
                                arena_string(hudi->arena,
                                             bytes_at(equals + 1, strcspn(equals + 1, "\r")))});
    }
    return OK;
}

static Status check_properties(const Hudi *hudi, bool is_read_optimized, Error *err)
{
    // Each with the one value that it may have, if any.
    static const Property limits[] = {
        {"hoodie.table.base.file.format", "parquet"},
        {"hoodie.table.multiple.base.file.formats.enable", "false"},
        {"hoodie.table.format", "native"},
        {"hoodie.datasource.write.drop.partition.columns", "false"},
        {"hoodie.bootstrap.base.path", ""},
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        const char *value = properties_get(&hudi->properties, limits[i].key);
        if (value && !is_set(hudi, limits[i].key, limits[i].value))
            return FAIL(err, ERR_UNSUPPORTED, "%s=%.200s is not supported", limits[i].key, value);
    }
    if (number_of(hudi, "hoodie.table.version") > TABLE_VERSION_MAX)
        return FAIL(err, ERR_UNSUPPORTED, "a hoodie.table.version above %d is not supported",
                    TABLE_VERSION_MAX);
    if (!is_read_optimized && is_set(hudi, "hoodie.table.type", "merge_on_read"))
        return FAIL(err, ERR_UNSUPPORTED,
                    "the table is MERGE_ON_READ, and its logs cannot be imported; the format "
                    "hudi-read-optimized takes its base files alone");
    return OK;
}

// ---- The timeline ----

static Status add_instant(void *context, const ObjectInfo *object, Error *err)
{
    (void)err;
    Hudi *hudi = context;
    const char *name = object->location + strlen(hudi->timeline) + 1, *action = strchr(name, '.');
    const size_t digits = strspn(name, DIGITS);
    int64_t number;
    if (!text_to_int64(bytes_at(name, digits), &number) || !action || strchr(name, '/'))
        return OK;
    const Bytes time = arena_copy(hudi->arena, bytes_at(name, digits));
    MapEntry *entry = map_entry(&hudi->instants, time, hudi->arena);
    Instant *instant = entry->value = entry->value ? entry->value : ARENA_NEW(hudi->arena, Instant);
    instant->time = (const char *)time.data;
    instant->number = number;
    instant->is_savepoint |= text_starts_with(action, ".savepoint");
    if (text_equal(action, ".commit") || text_equal(action, ".deltacommit") ||
        text_equal(action, ".replacecommit")) {
        instant->commit = arena_strdup(hudi->arena, object->location);
        instant->ended =
            location_last_step(instant->commit) + (name[digits] == '_' ? digits + 1 : 0);
    }
    return OK;
}

static void note_written(Hudi *hudi, json_t *by_partition)
{
    const char *partition;
    json_t *stats;
    json_object_foreach(by_partition, partition, stats)
    {
        for (size_t i = 0; i < json_array_size(stats); i++) {
            const char *path = json_string_value(json_member(json_array_get(stats, i), "path"));
            if (path)
                map_put(&hudi->written, arena_copy(hudi->arena, bytes_of(path)), NULL, hudi->arena);
        }
    }
}

static void note_schema(Hudi *hudi, const char *schema, const char *operation)
{
    const bool is_sure = !text_equal(operation, "CLUSTER") && !text_equal(operation, "COMPACT") &&
                         !text_equal(operation, "LOG_COMPACT") && !text_equal(operation, "INDEX");
    if (!schema || !*schema || text_equal(schema, "\"null\"") ||
        (hudi->schema && is_sure <= hudi->is_schema_sure))
        return;
    hudi->schema = arena_strdup(hudi->arena, schema);
    hudi->is_schema_sure = is_sure;
}

static Status take_commit(void *context, json_t *commit, Error *err)
{
    Hudi *hudi = context;
    const json_t *extra = json_member(commit, "extraMetadata");
    const char *partition;
    json_t *ids;
    if (json_member(extra, "latest_schema"))
        return FAIL(err, ERR_UNSUPPORTED, "hoodie.schema.on.read.enable is not supported");
    hudi->records++;
    note_schema(hudi, json_string_value(json_member(extra, "schema")),
                json_string_value(json_member(commit, "operationType")));
    note_written(hudi, json_member(commit, "partitionToWriteStats"));
    json_object_foreach(json_member(commit, "partitionToReplaceFileIds"), partition, ids)
    {
        for (size_t i = 0; i < json_array_size(ids); i++) {
            const char *id = json_string_value(json_array_get(ids, i));
            if (!id)
                return FAIL(err, ERR_CORRUPT, "a file id is not a string");
            const char *group =
                arena_printf(hudi->arena, "%s%s%s", partition, *partition ? "/" : "", id);
            map_put(&hudi->replaced, bytes_of(group), NULL, hudi->arena);
        }
    }
    return OK;
}

static Status read_commit(Hudi *hudi, const char *location, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Bytes text;
    json_t *commit;
    TRY(source_get(hudi->query->store, location, &scratch, &text, err));
    hudi->records = 0;
    if (text.size && text.data[0] == '{') {
        TRY(json_parse(text, &scratch, &commit, err));
        return take_commit(hudi, commit, err);
    }
    if (text.size)
        TRY(avro_visit_json(text, take_commit, hudi, err));
    return hudi->records ? OK : FAIL(err, ERR_CORRUPT, "it is empty, or has been cut");
}

static int latest_first(const void *a, const void *b)
{
    return strcmp(((const Instant *)b)->ended, ((const Instant *)a)->ended);
}

static Status read_timeline(Hudi *hudi, int64_t *out_newest, Error *err)
{
    Arena *arena = hudi->arena;
    const char *path = properties_get(&hudi->properties, "hoodie.timeline.path");
    hudi->timeline = location_join(hudi->query->location, ".hoodie", arena);
    if (number_of(hudi, "hoodie.timeline.layout.version") >= 2)
        hudi->timeline =
            source_folder(location_join(hudi->timeline, path ? path : "timeline", arena), arena);
    TRY(store_list(hudi->query->store, hudi->timeline, add_instant, hudi, err));
    VEC(Instant) commits = {0};
    for (size_t i = 0; i < hudi->instants.entries.count; i++) {
        const Instant *instant = hudi->instants.entries.items[i].value;
        if (instant->commit)
            VEC_PUSH(arena, commits, *instant);
    }
    VEC_SORT(commits, latest_first);
    const Instant *first = NULL;
    for (size_t i = 0; i < commits.count; i++) {
        const Instant *instant = &commits.items[i];
        // Archiving may pass over a savepoint, so one starts the timeline only if all are such.
        if (!first ||
            (instant->is_savepoint == first->is_savepoint ? strcmp(instant->time, first->time) < 0
                                                          : first->is_savepoint))
            first = instant;
        TRY_WITH(read_commit(hudi, instant->commit, err), err, "%s", instant->commit);
    }
    if (!first || !hudi->schema)
        return FAIL(err, ERR_INVALID, "%s has no completed commit with a schema", hudi->timeline);
    hudi->first = first->time;
    *out_newest = commits.items[0].number;
    return OK;
}

// ---- Base files, which are named ID_TOKEN_TIME.parquet ----

typedef struct BaseName {
    Bytes group; // PARTITION/ID, or empty for another kind of file.
    const char *time;
} BaseName;

static Status parse_name(const char *relative, Arena *arena, BaseName *out, Error *err)
{
    const char *slash = strrchr(relative, '/'), *name = slash ? slash + 1 : relative;
    const char *token = strchr(name, '_');
    const char *tail = token ? token + 1 + strspn(token + 1, DIGITS "-") : "";
    *out = (BaseName){0};
    if (text_starts_with(relative, ".hoodie/") || *name == '.' || !text_ends_with(name, ".parquet"))
        return OK;
    const size_t digits = *tail == '_' ? strspn(tail + 1, DIGITS) : 0;
    if (!digits || token == name || !text_equal(tail + 1 + digits, ".parquet"))
        return FAIL(err, ERR_UNSUPPORTED, "%s is not named as Hudi names a base file", relative);
    out->time = arena_string(arena, bytes_at(tail + 1, digits));
    out->group = arena_copy(arena, bytes_at(relative, (size_t)(token - relative)));
    return OK;
}

// A task that was tried twice may leave a file that its commit does not name.
static bool is_committed(const Hudi *hudi, const char *relative, const char *time)
{
    return map_has(&hudi->instants, bytes_of(time)) ? map_has(&hudi->written, bytes_of(relative))
                                                    : strcmp(time, hudi->first) < 0;
}

static Status add_file(void *context, const ObjectInfo *object, Error *err)
{
    Hudi *hudi = context;
    Arena *arena = hudi->arena;
    const char *relative = object->location + strlen(hudi->query->location) + 1;
    BaseName name;
    TRY(parse_name(relative, arena, &name, err));
    if (!name.time || !is_committed(hudi, relative, name.time) ||
        map_has(&hudi->replaced, name.group))
        return OK;
    MapEntry *entry = map_entry(&hudi->slices, name.group, arena);
    Slice *slice = entry->value = entry->value ? entry->value : ARENA_NEW(arena, Slice);
    const int order = slice->time ? strcmp(name.time, slice->time) : 1;
    const char *path = order < 0 ? NULL : arena_strdup(arena, object->location);
    if (order == 0)
        slice->twin = path;
    else if (order > 0)
        *slice = (Slice){{.path = path, .size = object->size, .end = SOURCE_LIVE}, name.time, NULL};
    return OK;
}

// An older file of the group would otherwise stand in for one that is lost, or has just been
// cleaned.
static Status check_none_missing(const Hudi *hudi, Error *err)
{
    for (size_t i = 0; i < hudi->written.entries.count; i++) {
        SCOPED(arena_release) Arena scratch = {0};
        const char *relative = (const char *)hudi->written.entries.items[i].key.data;
        BaseName name;
        TRY(parse_name(relative, &scratch, &name, err));
        if (!name.time || map_has(&hudi->replaced, name.group))
            continue;
        const Slice *slice = map_get(&hudi->slices, name.group);
        if (!slice || strcmp(slice->time, name.time) < 0)
            return FAIL(err, ERR_NOT_FOUND, "a commit names %s/%s, which is missing",
                        hudi->query->location, relative);
    }
    return OK;
}

static Status read_table(const SourceQuery *query, bool is_read_optimized, Arena *arena,
                         SourceTable *out, Error *err)
{
    Hudi hudi = {.query = query, .arena = arena};
    SourceLayout *layout = ARENA_NEW(arena, SourceLayout);
    SourceVersion version = {.layout = layout};
    TRY(read_properties(&hudi, err));
    TRY_WITH(check_properties(&hudi, is_read_optimized, err), err, "%s", query->location);
    // The timeline first, so that the listing has every file of its commits.
    TRY(read_timeline(&hudi, &version.number, err));
    TRY(store_list(query->store, query->location, add_file, &hudi, err));
    TRY(check_none_missing(&hudi, err));
    TRY(hudi_columns(hudi.schema, !is_set(&hudi, "hoodie.populate.meta.fields", "false"), arena,
                     &layout->columns, err));
    layout->stored = layout->columns;
    const char *key = properties_get(&hudi.properties, "hoodie.table.recordkey.fields");
    *out = (SourceTable){.is_flat = true, .key = text_split(key ? key : "", ',', arena)};
    VEC_PUSH(arena, out->versions, version);
    for (size_t i = 0; i < hudi.slices.entries.count; i++) {
        const Slice *slice = hudi.slices.entries.items[i].value;
        if (slice->twin)
            return FAIL(err, ERR_CORRUPT, "%s and %s are two tries at one base file",
                        slice->file.path, location_last_step(slice->twin));
        VEC_PUSH(arena, out->files, slice->file);
    }
    return OK;
}

Status hudi_read(const SourceQuery *query, Arena *arena, SourceTable *out, Error *err)
{
    return read_table(query, false, arena, out, err);
}

Status hudi_read_optimized(const SourceQuery *query, Arena *arena, SourceTable *out, Error *err)
{
    return read_table(query, true, arena, out, err);
}
