#include "storage/formats/mirror_state.h"

#include "storage/formats/mirror_actions.h"
#include "storage/formats/mirror_mark.h"
#include "storage/parquet/writer.h"

#include <inttypes.h>

#define ROWS_AT_ONCE 4096

// clang-format off
#define LEAF(number, called, of) {.id = (number), .name = (called), .type.kind = TYPE_##of}
#define KEY(number) {.id = (number), .name = "key", .required = true, .type.kind = TYPE_STRING}
#define GROUP(number, called, of, ...) \
    {.id = (number), .name = (called), .type = {.kind = TYPE_##of, \
     .fields = (const Field[]){__VA_ARGS__}, \
     .field_count = sizeof((Field[]){__VA_ARGS__}) / sizeof(Field)}}
#define TEXTS(number, called) GROUP(number, called, LIST, LEAF((number) + 1, "element", STRING))
#define PAIRS(number, called) \
    GROUP(number, called, MAP, KEY((number) + 1), LEAF((number) + 2, "value", STRING))

// append_add() follows the order of `add`. The ids mean nothing to Delta.
static const Field actions[] = {
    GROUP(1, "add", STRUCT,
          LEAF(2, "path", STRING), PAIRS(3, "partitionValues"), LEAF(6, "size", LONG),
          LEAF(7, "modificationTime", LONG), LEAF(8, "dataChange", BOOLEAN),
          LEAF(9, "stats", STRING),
          GROUP(10, "deletionVector", STRUCT,
                LEAF(11, "storageType", STRING), LEAF(12, "pathOrInlineDv", STRING),
                LEAF(13, "offset", INT), LEAF(14, "sizeInBytes", INT),
                LEAF(15, "cardinality", LONG))),
    GROUP(20, "metaData", STRUCT,
          LEAF(21, "id", STRING),
          GROUP(22, "format", STRUCT, LEAF(23, "provider", STRING), PAIRS(24, "options")),
          LEAF(27, "schemaString", STRING), TEXTS(28, "partitionColumns"),
          PAIRS(30, "configuration"), LEAF(33, "createdTime", LONG)),
    GROUP(40, "protocol", STRUCT,
          LEAF(41, "minReaderVersion", INT), LEAF(42, "minWriterVersion", INT),
          TEXTS(43, "readerFeatures"), TEXTS(45, "writerFeatures")),
};
// clang-format on
static const Type checkpoint = {
    .kind = TYPE_STRUCT, .fields = actions, .field_count = COUNT_OF(actions)};

void mirror_state_add(MirrorState *state, const MirrorFile *file)
{
    MirrorFile *copy = ARENA_NEW(state->arena, MirrorFile);
    *copy = *file;
    copy->uri = arena_strdup(state->arena, file->uri);
    copy->stats = arena_strdup(state->arena, file->stats);
    copy->vector.text = arena_strdup(state->arena, file->vector.text);
    MapEntry *entry = map_entry(&state->files, bytes_of(copy->uri), state->arena);
    state->replaced += entry->value != NULL;
    entry->value = copy;
}

void mirror_state_remove(MirrorState *state, const MirrorFile *file)
{
    const MirrorFile *known = map_get(&state->files, bytes_of(file->uri));
    if (!known || !mirror_vector_equal(&known->vector, &file->vector))
        return;
    map_put(&state->files, bytes_of(known->uri), NULL, state->arena);
    state->replaced++;
}

static Status take_action(void *context, json_t *action, Error *err)
{
    MirrorState *state = context;
    const json_t *add = json_member(action, "add"), *remove = json_member(action, "remove");
    if (!add && !remove)
        return mirror_read_definition(action, state->arena, &state->definition, err);
    MirrorFile file;
    TRY(mirror_read_file(add ? add : remove, &file, err));
    if (add && !file.stats)
        return FAIL(err, ERR_CORRUPT, "%.300s has no statistics", file.uri);
    (add ? mirror_state_add : mirror_state_remove)(state, &file);
    return OK;
}

Status mirror_state_replay(MirrorState *state, const MirrorSite *site, const DeltaEntry *entry,
                           Error *err)
{
    const Status status = delta_log_visit_as(site->store, site->location, entry, &checkpoint,
                                             take_action, state, err);
    if (status == OK && !state->definition.id)
        return FAIL(err, ERR_CORRUPT, "%s has no metaData", entry->parts.items[0].location);
    return status == ERR_INVALID || status == ERR_UNSUPPORTED ? ERR_CORRUPT : status;
}

static void append_json(Column *column, json_t *json)
{
    const Type *type = column->type;
    const char *key;
    json_t *value;
    if (!json) {
        column_append_nulls(column, 1);
        return;
    }
    if (!type_is_nested(type)) {
        column_append(column, json_is_string(json) ? value_bytes(bytes_of(json_string_value(json)))
                                                   : value_integer(json_integer_value(json)));
        return;
    }
    for (size_t i = 0; type->kind == TYPE_STRUCT && i < type->field_count; i++)
        append_json(&column->children[i], json_member(json, type->fields[i].name));
    for (size_t i = 0; i < json_array_size(json); i++)
        append_json(&column->children[0], json_array_get(json, i));
    json_object_foreach(type->kind == TYPE_MAP ? json : NULL, key, value)
    {
        column_append(&column->children[0], value_bytes(bytes_of(key)));
        append_json(&column->children[1], value);
    }
    column_end_slot(column);
}

static void append_vector(Column *column, const MirrorVector *vector)
{
    if (!vector->text) {
        column_append_nulls(column, 1);
        return;
    }
    const Value values[] = {value_bytes(bytes_of(mirror_vector_type(vector))),
                            value_bytes(bytes_of(vector->text)),
                            vector->offset ? value_integer(vector->offset) : value_null(),
                            value_integer(vector->size), value_integer(vector->cardinality)};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        column_append(&column->children[i], values[i]);
    column_end_slot(column);
}

static void append_add(Column *batch, const MirrorFile *file)
{
    Column *add = &batch->children[0], *member = add->children;
    column_append(member++, value_bytes(bytes_of(file->uri)));
    column_end_slot(member++);
    column_append(member++, value_integer(file->size));
    column_append(member++, value_integer(file->modified_ms));
    column_append(member++, value_integer(false));
    column_append(member++, value_bytes(bytes_of(file->stats)));
    append_vector(member, &file->vector);
    column_end_slot(add);
    for (size_t i = 1; i < batch->child_count; i++)
        column_append_nulls(&batch->children[i], 1);
    column_end_slot(batch);
}

static Status write_checkpoint(const MirrorState *state, Store *store, const char *location,
                               Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    ParquetWriter *writer;
    TRY(parquet_writer_open(store, location, &checkpoint, &(ParquetOptions){.codec = CODEC_SNAPPY},
                            &scratch, &writer, err));
    Column *batch = column_in(&scratch, &checkpoint);
    json_t *protocol = mirror_protocol_json(&state->definition, &scratch);
    json_t *metadata = mirror_metadata_json(&state->definition, &scratch);
    append_json(batch, json_give(json_pack("{sO}", "protocol", protocol), &scratch));
    append_json(batch, json_give(json_pack("{sO}", "metaData", metadata), &scratch));
    for (size_t i = 0; i < state->files.entries.count; i++) {
        const MirrorFile *file = state->files.entries.items[i].value;
        if (!file)
            continue;
        if (batch->count == ROWS_AT_ONCE || column_size(batch) > BATCH_BYTES) {
            TRY(parquet_write(writer, batch, err));
            column_clear(batch);
        }
        append_add(batch, file);
    }
    TRY(parquet_write(writer, batch, err));
    return parquet_writer_finish(writer, &(ParquetSummary){0}, err);
}

Status mirror_state_checkpoint(const MirrorState *state, const MirrorSite *site, int64_t version,
                               Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    TRY(site->may_write(site->context, err));
    const Status status = write_checkpoint(
        state, site->store, mirror_log_file(site, version, ".checkpoint.parquet", &scratch), err);
    return status == ERR_EXISTS ? OK : status;
}

// Objects are written once, so the hint is missing for a moment. Readers then list the log.
Status mirror_state_advertise(const MirrorState *state, const MirrorSite *site, int64_t version,
                              Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *hint = arena_printf(&scratch, "%s/" MIRROR_HINT, site->location);
    size_t rows = 2;
    for (size_t i = 0; i < state->files.entries.count; i++)
        rows += state->files.entries.items[i].value != NULL;
    if (site->erase)
        TRY(site->erase(site->context, (Strings){&hint, 1, 1}, err));
    const char *text =
        arena_printf(&scratch, "{\"version\":%" PRId64 ",\"size\":%zu}\n", version, rows);
    const Status status = store_create(site->store, hint, bytes_of(text), err);
    return status == ERR_EXISTS ? OK : status;
}
