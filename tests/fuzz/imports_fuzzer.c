// The source of an import. Parts: JSON, and then any files that are not. The JSON has a "format", a
// "key", and the "files" for a first import and those that come "later". Each file is a path and a
// body: the number of a part, a text, an object, an array of lines, or null for the hex in "data",
// which few changes reach. A member whose name starts with $ becomes a string of JSON, and lines of
// JSON may stand for the records of an Avro file.
#include "base/clock.h"
#include "base/text.h"
#include "storage/avro/records_json.h"
#include "storage/formats/import.h"
#include "storage/iceberg/update.h"
#include "storage/scan/deletes.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/memory_store.h"
#include "tests/fuzz/sample.h"

#include <assert.h>

#define SOURCE MEMORY_ROOT "/source"
#define SOURCE_FAULTS                                                                              \
    (FILE_FAULTS | REQUEST_FAULTS | 1U << ERR_NOT_FOUND | 1U << ERR_FORBIDDEN | 1U << ERR_CONFLICT)

Status __wrap_avro_visit_json(Bytes file, AvroJsonVisitor visit, void *context, Error *err);
Status __real_avro_visit_json(Bytes file, AvroJsonVisitor visit, void *context, Error *err);

Status __wrap_avro_visit_json(Bytes file, AvroJsonVisitor visit, void *context, Error *err)
{
    if (file.size && file.data[0] != '{')
        return __real_avro_visit_json(file, visit, context, err);
    SCOPED(arena_release) Arena scratch = {0};
    const Strings lines = text_split(arena_string(&scratch, file), '\n', &scratch);
    for (size_t i = 0; i < lines.count; i++) {
        json_t *record;
        TRY(json_parse(bytes_of(lines.items[i]), &scratch, &record, err));
        TRY(visit(context, record, err));
    }
    return OK;
}

// Only the outermost such members, since each level of them would double the escapes.
static json_t *with_strings(json_t *json)
{
    json_t *copy = json_is_object(json)  ? json_object()
                   : json_is_array(json) ? json_array()
                                         : json_incref(json);
    json_t *value;
    const char *key;
    for (size_t i = 0; (value = json_array_get(json, i)); i++)
        json_array_append_new(copy, with_strings(value));
    json_object_foreach(json, key, value)
    {
        SCOPED(buffer_free) Buffer text = {0};
        if (*key == '$') {
            json_write(&text, value);
            json_put_text(copy, key + 1, buffer_string(&text));
        } else {
            json_put(copy, key, with_strings(value));
        }
    }
    return copy;
}

static Bytes body_of(const Input *input, const json_t *source, json_t *given, Arena *arena)
{
    if (json_is_integer(given))
        return input->parts[(size_t)json_integer_value(given) % PARTS_MAX];
    if (json_is_string(given))
        return bytes_of(json_string_value(given));
    Buffer text = {0};
    const char *data = json_string_value(json_member(source, "data"));
    if (json_is_null(given) && data)
        hex_decode(bytes_of(data), &text);
    const json_t *json = json_give(with_strings(given), arena);
    if (json_is_object(json))
        json_write(&text, json);
    for (size_t i = 0; i < json_array_size(json); i++) {
        json_write(&text, json_array_get(json, i));
        buffer_append_byte(&text, '\n');
    }
    return buffer_move(&text, arena);
}

// As in a real source, no file is written twice.
static Status put_files(Store *store, const Input *input, const json_t *source, const char *stage,
                        Arena *arena, Error *err)
{
    const json_t *files = json_member(source, stage);
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *path = json_string_value(json_array_get(json_array_get(files, i), 0));
        json_t *body = json_array_get(json_array_get(files, i), 1);
        if (!path || !body)
            continue;
        const char *location = arena_printf(arena, SOURCE "/%s", path);
        ObjectInfo old;
        if (store_stat(store, location, arena, &old, err) != OK)
            TRY(store_create(store, location, body_of(input, source, body, arena), err));
    }
    return OK;
}

static void update(const Metadata **table, const json_t *updates, Arena *arena)
{
    Error failure, *err = &failure;
    MUST(metadata_update(*table, updates, clock_now_ms(), arena, table, err));
}

static TableView head_of(const Storage *storage, const Metadata *table, Arena *arena)
{
    Error failure, *err = &failure;
    TableView view;
    MUST(view_open(storage, table, metadata_head(table, MAIN_BRANCH), arena, &view, err));
    return view;
}

static void check_version(const Import *import, size_t version, const TableView *view)
{
    Error failure, *err = &failure;
    int64_t files = 0, deleted = 0, live;
    for (size_t i = 0; i < import->source.files.count; i++) {
        const SourceFile *file = &import->source.files.items[i];
        if (file->first > version || file->end <= version)
            continue;
        assert(fileset_find(view->files, file->path));
        files++;
        deleted += file->vector.count;
    }
    MUST(deletes_count_live_rows(view, &live, err));
    assert(view->files->totals.data_files == files);
    assert(view->files->totals.records - live == deleted);
}

// What has been read and not refused must commit.
static void take_version(const Storage *storage, const Import *import, size_t version,
                         const Metadata **table, Arena *arena)
{
    Error failure, *err = &failure;
    update(table, import_updates(import, version, *table, arena), arena);
    TableView head = head_of(storage, *table, arena);
    Output output = sample_output(storage->store);
    output.metadata = *table;
    Change change;
    json_t *snapshot;
    MUST(import_change(import, version, &output, &head, arena, &change, err));
    MUST(change_write_snapshot(storage->store, *table, head.snapshot, head.files, &change,
                               clock_now_ms(), arena, &(Strings){0}, &snapshot, err));
    json_t *updates =
        json_pack("[{sssO}{sssssssO}]", "action", "add-snapshot", "snapshot", snapshot, "action",
                  "set-snapshot-ref", "ref-name", MAIN_BRANCH, "type", "branch", "snapshot-id",
                  json_member(snapshot, "snapshot-id"));
    update(table, json_give(updates, arena), arena);
    head = head_of(storage, *table, arena);
    check_version(import, version, &head);
}

static Status create_table(const Import *import, bool wants_v3, Arena *arena, const Metadata **out,
                           Error *err)
{
    NewTable table = {.uuid = sample()->metadata->uuid,
                      .location = MEMORY_ROOT "/table",
                      .schema = import->schemas[import->first]->json,
                      .spec = import_spec(import, import->first, arena),
                      .keeps_ids = true};
    if (wants_v3 || import_needs_version_3(import))
        properties_set(&table.properties, "format-version", "3", arena);
    TRY_REQUEST(metadata_create(&table, clock_now_ms(), arena, out, err));
    return OK;
}

Status fuzz(const Input *input, Arena *given, Error *err)
{
    // Each version holds views and manifests, which is no claim of the input's.
    Arena *arena = ARENA_NEW(given, Arena);
    arena_tie(arena, given);
    json_t *json;
    ImportRequest request = {.location = SOURCE};
    TRY(json_parse(input->parts[0], arena, &json, err));
    TRY(json_need_string(json, "format", &request.format, err));
    const char *key = json_string_value(json_member(json, "key"));
    request.key = text_split(key ? key : "", ',', arena);
    const Storage storage = memory_storage(false, arena);
    const Metadata *table = NULL;
    static const char *const stages[] = {"files", "later"};
    for (size_t stage = 0; stage < COUNT_OF(stages); stage++, request.key.count = 0) {
        TRY(put_files(storage.store, input, json, stages[stage], arena, err));
        TableView view = table ? head_of(&storage, table, arena) : (TableView){0};
        Import import;
        TRY(status_among(
            import_read(storage.store, &request, table ? &view : NULL, arena, &import, err),
            SOURCE_FAULTS, "import_read", err));
        assert(table || import_count(&import));
        assert(json_member(json, stages[stage]) || !import_count(&import));
        if (!table)
            TRY(create_table(&import, json_is_true(json_member(json, "v3")), arena, &table, err));
        for (size_t i = import.first; i < import.source.versions.count; i++)
            take_version(&storage, &import, i, &table, arena);
    }
    return OK;
}
