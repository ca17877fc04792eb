// Drives the Avro, manifest and deletion vector codecs on local files, and prints JSON.
//
//   avro_tool dump FILE                       the records of a container file
//   avro_tool recode FILE OUT CODEC           the same records under another codec
//   avro_tool read METADATA                   the current snapshot's manifests, with their entries
//   avro_tool paths METADATA                  the same without partitions and metrics
//   avro_tool rewrite METADATA FOLDER         writes all of them again, with FOLDER/list.avro
//   avro_tool read-vector FILE OFFSET SIZE    a deletion vector's positions
//   avro_tool write-vector FILE DATA_FILE     writes the positions on standard input
//   avro_tool damage FILE STEP COMMAND...     cuts and alters every STEPth byte of FILE in turn,
//                                             and prints how the command fared each time
#include "base/text.h"
#include "storage/avro/container.h"
#include "storage/iceberg/manifest.h"
#include "storage/puffin/puffin.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct Run {
    Store *store;
    Arena *arena;
    char **args;
    json_t *out; // An array.
} Run;

static json_t *hex_json(Bytes bytes)
{
    if (!bytes.data)
        return json_null();
    SCOPED(buffer_free) Buffer text = {0};
    hex_append(&text, bytes);
    return json_string(buffer_string(&text));
}

// Reals are printed exactly, and bytes and strings in hex.
static json_t *value_json(Value value)
{
    char text[64];
    uint8_t decimal[sizeof(Int128)];
    switch (value.kind) {
    case VALUE_INTEGER:
        return json_integer(value.integer);
    case VALUE_REAL:
        snprintf(text, sizeof text, "%a", value.real);
        return json_pack("{ss}", "real", text);
    case VALUE_DECIMAL:
        decimal_to_bytes(value.decimal, decimal, sizeof decimal);
        return json_pack("{so}", "decimal", hex_json(bytes_at(decimal, sizeof decimal)));
    case VALUE_BYTES:
        return hex_json(value.bytes);
    default:
        return json_null();
    }
}

// Appends the next value to `out`. Records become arrays, and maps arrays of keys and values.
static Status decode(Cursor *in, const AvroType *type, json_t *out, Error *err)
{
    TRY(avro_read_branch(in, type, &type, err));
    if (type->kind < AVRO_RECORD) {
        Value value;
        TRY(avro_read_value(in, type, &value, err));
        json_array_append_new(out, value_json(value));
        return OK;
    }
    json_t *parts = json_array();
    json_array_append_new(out, parts);
    for (size_t i = 0; i < type->fields.count; i++)
        TRY(decode(in, type->fields.items[i].type, parts, err));
    for (AvroItems items = {0}; type->kind != AVRO_RECORD;) {
        bool more;
        TRY(avro_next_item(in, &items, &more, err));
        if (!more)
            break;
        if (type->kind == AVRO_MAP)
            TRY(decode(in, &(AvroType){.kind = AVRO_STRING}, parts, err));
        TRY(decode(in, type->item, parts, err));
    }
    return OK;
}

// Skipping finds each record's bytes, which bounds the depth, and decoding must then use them all.
static Status next_record(AvroReader *reader, Bytes *out, bool *more, Error *err)
{
    TRY(avro_reader_next(reader, more, err));
    const size_t start = reader->record.offset;
    if (*more)
        TRY(avro_skip(&reader->record, reader->schema, err));
    *out = bytes_at(*more ? reader->record.data + start : NULL, reader->record.offset - start);
    return OK;
}

static Status open_container(const Run *run, AvroReader **out, Error *err)
{
    Bytes file;
    TRY(store_get(run->store, run->args[0], run->arena, &file, err));
    return avro_reader_open(file, run->arena, out, err);
}

static Status dump(const Run *run, Error *err)
{
    AvroReader *reader;
    TRY(open_container(run, &reader, err));
    for (;;) {
        Bytes record;
        bool more;
        TRY(next_record(reader, &record, &more, err));
        if (!more)
            return OK;
        Cursor in = cursor_over(record);
        TRY(decode(&in, reader->schema, run->out, err));
        if (cursor_left(&in))
            abort();
    }
}

static Status recode(const Run *run, Error *err)
{
    const char *name = run->args[2];
    const Codec codec = text_equal(name, "deflate")     ? CODEC_DEFLATE
                        : text_equal(name, "snappy")    ? CODEC_SNAPPY
                        : text_equal(name, "zstandard") ? CODEC_ZSTD
                                                        : CODEC_NONE;
    AvroReader *reader;
    TRY(open_container(run, &reader, err));
    AvroWriter *writer = avro_writer_open(*avro_reader_header(reader, "avro.schema"),
                                          &(AvroHeaderEntry){"note", bytes_of("recoded")}, 1, codec,
                                          CODEC_DEFAULT_LEVEL, run->arena);
    for (;;) {
        Bytes record;
        bool more;
        TRY(next_record(reader, &record, &more, err));
        if (!more)
            return store_create(run->store, run->args[1], avro_writer_finish(writer), err);
        buffer_append_bytes(&writer->record, record);
        avro_writer_end_record(writer);
    }
}

#define PUT_NUMBER(json, from, member) json_put_int((json), #member, (from)->member)

static json_t *array_in(json_t *object, const char *key)
{
    json_t *array = json_array();
    json_put(object, key, array);
    return array;
}

static void put_parts(json_t *json, const PartitionSpec *spec, const ContentFile *file)
{
    json_t *array = array_in(json, "partition");
    for (size_t i = 0; spec && i < spec->fields.count; i++)
        json_array_append_new(array, value_json(file->partition[i]));
    array = array_in(json, "metrics");
    for (size_t i = 0; i < file->metrics.count; i++) {
        const ColumnMetrics *m = content_file_metrics(file, file->metrics.items[i].field_id);
        json_array_append_new(array, json_pack("[iIIIIoo]", m->field_id, (json_int_t)m->size,
                                               (json_int_t)m->value_count,
                                               (json_int_t)m->null_count, (json_int_t)m->nan_count,
                                               hex_json(m->lower), hex_json(m->upper)));
    }
    array = array_in(json, "split_offsets");
    for (size_t i = 0; i < file->split_offsets.count; i++)
        json_array_append_new(array, json_integer(file->split_offsets.items[i]));
    array = array_in(json, "equality_ids");
    for (size_t i = 0; i < file->equality_ids.count; i++)
        json_array_append_new(array, json_integer(file->equality_ids.items[i]));
}

static json_t *entry_json(const Metadata *metadata, const ContentFile *file)
{
    json_t *json = json_object();
    PUT_NUMBER(json, file, status);
    PUT_NUMBER(json, file, snapshot_id);
    PUT_NUMBER(json, file, sequence_number);
    PUT_NUMBER(json, file, file_sequence_number);
    PUT_NUMBER(json, file, first_row_id);
    PUT_NUMBER(json, file, content);
    PUT_NUMBER(json, file, format);
    PUT_NUMBER(json, file, record_count);
    PUT_NUMBER(json, file, size);
    PUT_NUMBER(json, file, sort_order_id);
    PUT_NUMBER(json, file, content_offset);
    PUT_NUMBER(json, file, content_size);
    json_put_text(json, "path", file->path);
    json_put_text(json, "referenced_data_file", file->referenced_data_file);
    json_put(json, "key_metadata", hex_json(file->key_metadata));
    json_put(json, "partition_key", hex_json(file->partition_key));
    put_parts(json, metadata ? metadata_spec(metadata, file->spec_id) : NULL, file);
    return json;
}

static json_t *manifest_json(const ManifestFile *manifest)
{
    json_t *json = json_object();
    json_put_text(json, "path", manifest->path);
    PUT_NUMBER(json, manifest, size);
    PUT_NUMBER(json, manifest, spec_id);
    PUT_NUMBER(json, manifest, holds_deletes);
    PUT_NUMBER(json, manifest, sequence_number);
    PUT_NUMBER(json, manifest, min_sequence_number);
    PUT_NUMBER(json, manifest, snapshot_id);
    PUT_NUMBER(json, manifest, added_files);
    PUT_NUMBER(json, manifest, existing_files);
    PUT_NUMBER(json, manifest, deleted_files);
    PUT_NUMBER(json, manifest, added_rows);
    PUT_NUMBER(json, manifest, existing_rows);
    PUT_NUMBER(json, manifest, deleted_rows);
    PUT_NUMBER(json, manifest, first_row_id);
    json_t *array = manifest->has_partitions ? array_in(json, "partitions") : NULL;
    for (size_t i = 0; i < manifest->partitions.count; i++) {
        const PartitionSummary *summary = &manifest->partitions.items[i];
        json_array_append_new(array,
                              json_pack("[bioo]", summary->contains_null, summary->contains_nan,
                                        hex_json(summary->lower), hex_json(summary->upper)));
    }
    return json;
}

static Status load_list(const Run *run, const Metadata **metadata, ManifestFiles *list, Error *err)
{
    TRY(metadata_load(run->store, run->args[0], run->arena, metadata, err));
    return manifest_list_read(run->store, metadata_head(*metadata, MAIN_BRANCH), run->arena, list,
                              err);
}

static Status read_manifests(const Run *run, bool in_full, Error *err)
{
    const Metadata *metadata;
    ManifestFiles list;
    TRY(load_list(run, &metadata, &list, err));
    metadata = in_full ? metadata : NULL;
    for (size_t i = 0; i < list.count; i++) {
        ContentFiles files;
        TRY(manifest_read(run->store, metadata, &list.items[i], run->arena, &files, err));
        json_t *json = manifest_json(&list.items[i]), *entries = array_in(json, "entries");
        json_array_append_new(run->out, json);
        for (size_t j = 0; j < files.count; j++)
            json_array_append_new(entries, entry_json(metadata, &files.items[j]));
    }
    return OK;
}

static Status read_in_full(const Run *run, Error *err)
{
    return read_manifests(run, true, err);
}

static Status read_paths(const Run *run, Error *err)
{
    return read_manifests(run, false, err);
}

static Status rewrite_manifest(const Run *run, const Metadata *metadata, const char *location,
                               ManifestFile *manifest, Error *err)
{
    const ManifestFile old = *manifest;
    ContentFiles files;
    TRY(manifest_read(run->store, metadata, &old, run->arena, &files, err));
    for (ContentFile *file = files.items; file < files.items + files.count; file++) {
        if (file->inherits_sequence_number && file->status == ENTRY_ADDED)
            file->sequence_number = file->file_sequence_number = INHERITED;
        if (file->inherits_row_id)
            file->first_row_id = INHERITED;
    }
    const ManifestTarget target = {metadata, old.snapshot_id, NO_SNAPSHOT, old.sequence_number, -1};
    TRY(manifest_write(run->store, location, &target, files.items, files.count, run->arena,
                       manifest, err));
    manifest->first_row_id = old.first_row_id;
    return OK;
}

static Status rewrite(const Run *run, Error *err)
{
    const Metadata *metadata;
    ManifestFiles list;
    TRY(load_list(run, &metadata, &list, err));
    for (size_t i = 0; i < list.count; i++)
        TRY(rewrite_manifest(run, metadata,
                             arena_printf(run->arena, "%s/%zu.avro", run->args[1], i),
                             &list.items[i], err));
    const Snapshot *head = metadata_head(metadata, MAIN_BRANCH);
    const ManifestTarget target = {metadata, head->id, head->parent_id, head->sequence_number,
                                   head->first_row_id};
    return manifest_list_write(run->store, arena_printf(run->arena, "%s/list.avro", run->args[1]),
                               &target, list.items, list.count, err);
}

static Status read_vector(const Run *run, Error *err)
{
    RowSet *set;
    TRY(puffin_read_vector(run->store, run->args[0], atoll(run->args[1]), atoll(run->args[2]),
                           run->arena, &set, err));
    int64_t positions[1000], next = 0;
    for (size_t count = COUNT_OF(positions); count == COUNT_OF(positions);) {
        count = rowset_read(set, next, positions, COUNT_OF(positions));
        for (size_t i = 0; i < count; i++)
            json_array_append_new(run->out, json_integer(positions[i]));
        next = count == COUNT_OF(positions) ? positions[count - 1] + 1 : next;
    }
    return OK;
}

static Status write_vector(const Run *run, Error *err)
{
    RowSet *set = rowset_new(run->arena);
    for (int64_t position; scanf("%" SCNd64, &position) == 1;)
        rowset_add(set, position);
    PuffinVector vector;
    TRY(puffin_write_vector(run->store, run->args[0], run->args[1], set, &vector, err));
    json_array_append_new(run->out, json_integer(vector.file_size));
    json_array_append_new(run->out, json_integer(vector.offset));
    json_array_append_new(run->out, json_integer(vector.size));
    return OK;
}

static Status run_command(Store *store, char **words, json_t *out, Error *err);

// Appends the status and the message, or 0 and a checksum of what the command printed.
static void try_damaged(const Run *run, Bytes contents, json_t *results)
{
    FILE *file = fopen(run->args[0], "wb");
    if (!file || fwrite(contents.data, 1, contents.size, file) != contents.size || fclose(file))
        abort();
    json_auto_t *out = json_array();
    SCOPED(buffer_free) Buffer text = {0};
    Error err;
    const Status status = run_command(run->store, run->args + 2, out, &err);
    json_write(&text, out);
    json_array_append_new(results,
                          json_pack("[io]", (int)status,
                                    status ? json_text(err.message)
                                           : json_integer(checksum_crc32(buffer_bytes(&text)))));
}

// Prints the results for cut files, for altered ones, and for the whole one.
static Status damage(const Run *run, Error *err)
{
    Bytes original;
    TRY(store_get(run->store, run->args[0], run->arena, &original, err));
    uint8_t *copy = (uint8_t *)arena_string(run->arena, original);
    json_t *cut = json_array(), *altered = json_array();
    json_array_append_new(run->out, cut);
    json_array_append_new(run->out, altered);
    static const uint8_t flips[] = {0x01, 0x80, 0xff, 0x02, 0x7e};
    for (size_t at = 0, turn = 0; at < original.size; at += (size_t)atoi(run->args[1]), turn++) {
        try_damaged(run, bytes_at(copy, at), cut);
        copy[at] ^= flips[turn % COUNT_OF(flips)];
        try_damaged(run, bytes_at(copy, original.size), altered);
        copy[at] = original.data[at];
    }
    try_damaged(run, original, run->out);
    return OK;
}

static Status run_command(Store *store, char **words, json_t *out, Error *err)
{
    static const struct {
        const char *name;
        size_t arg_count;
        Status (*run)(const Run *, Error *);
    } commands[] = {
        {"dump", 1, dump},
        {"recode", 3, recode},
        {"read", 1, read_in_full},
        {"paths", 1, read_paths},
        {"rewrite", 2, rewrite},
        {"read-vector", 3, read_vector},
        {"write-vector", 2, write_vector},
        {"damage", 3, damage},
    };
    SCOPED(arena_release) Arena arena = {0};
    size_t count = 0;
    while (words[count])
        count++;
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (count > commands[i].arg_count && text_equal(words[0], commands[i].name))
            return commands[i].run(&(Run){store, &arena, words + 1, out}, err);
    return FAIL(err, ERR_INVALID, "unknown command, or too few arguments");
}

// Files must lie below the working directory.
int main(int argc, char **argv)
{
    (void)argc;
    SCOPED(arena_release) Arena arena = {0};
    json_auto_t *out = json_array();
    char *root = realpath(".", NULL);
    arena_defer(&arena, free, root);
    StoreOptions options = {0};
    VEC_PUSH(&arena, options.roots, root);
    Store *store = NULL;
    Error err;
    Status status = store_open(&options, &store, &err);
    if (status == OK)
        status = run_command(store, argv + 1, out, &err);
    store_close(store);
    if (status == OK)
        return json_dumpf(out, stdout, JSON_COMPACT);
    fprintf(stderr, "%s\n", err.message);
    return 100 + (int)status;
}
