// Rewrites Parquet files as one, through the reader and the writer, and prints the summary as JSON
// with bounds in hex. Its one argument is a JSON object:
//   schema, inputs, output    An Iceberg schema and absolute paths.
//   codec, level, group-size, group-rows, page-size, page-rows, dictionary-size
//   bloom, bloom-rate, bloom-size
//   batch-rows                How many rows to gather for each write.
//   copy                      Copy this many leading fields of each row group that allows it.
//   relay                     Relay the columns that allow it, without each input's rows in this
//   list. by-name                   Match columns by name.
#include "base/text.h"
#include "storage/iceberg/schema.h"
#include "storage/parquet/relay.h"
#include "storage/parquet/writer.h"
#include "storage/scan/table_scan.h"

#include <libgen.h>
#include <stdio.h>

typedef struct Rewrite {
    const json_t *request;
    const Type *type;
    Store *store;
    ParquetWriter *writer;
    Column *batch;
    size_t batch_rows;
    int64_t copied_groups, relayed_fields;
} Rewrite;

static int64_t number(const json_t *request, const char *key, int64_t fallback)
{
    const json_t *member = json_member(request, key);
    return member ? json_integer_value(member) : fallback;
}

static Status read_codec(const json_t *request, Codec *out, Error *err)
{
    static const char *const names[] = {
        [CODEC_NONE] = "none", [CODEC_SNAPPY] = "snappy",   [CODEC_GZIP] = "gzip",
        [CODEC_ZSTD] = "zstd", [CODEC_DEFLATE] = "deflate", [CODEC_BROTLI] = "brotli",
        [CODEC_LZ4] = "lz4",
    };
    const char *name = "zstd";
    TRY(json_maybe_string(request, "codec", &name, err));
    for (*out = 0; *out < COUNT_OF(names); ++*out)
        if (text_equal(name, names[*out]))
            return OK;
    return FAIL(err, ERR_INVALID, "no codec is called %s", name);
}

static Status read_options(const json_t *request, Arena *arena, ParquetOptions *out, Error *err)
{
    const json_t *bloom = json_member(request, "bloom");
    int32_t *ids = ARENA_ARRAY(arena, int32_t, json_array_size(bloom));
    for (size_t i = 0; i < json_array_size(bloom); i++)
        ids[i] = (int32_t)json_integer_value(json_array_get(bloom, i));
    *out = (ParquetOptions){
        .level = (int)number(request, "level", CODEC_DEFAULT_LEVEL),
        .group_size = number(request, "group-size", 0),
        .group_rows = number(request, "group-rows", 0),
        .page_size = number(request, "page-size", 0),
        .page_rows = number(request, "page-rows", 0),
        .dictionary_size = number(request, "dictionary-size", 0),
        .bloom_field_ids = ids,
        .bloom_count = json_array_size(bloom),
        .bloom_false_positive_rate = json_number_value(json_member(request, "bloom-rate")),
        .bloom_size_max = number(request, "bloom-size", 0),
    };
    return read_codec(request, &out->codec, err);
}

static Status write_batch(Rewrite *rewrite, Error *err)
{
    TRY(parquet_write(rewrite->writer, rewrite->batch, err));
    column_clear(rewrite->batch);
    return OK;
}

static Status open_reader(const Rewrite *rewrite, const ParquetFile *file, const Type *type,
                          Arena *arena, ParquetReader **out, Error *err)
{
    Projection *projection = ARENA_NEW(arena, Projection);
    projection->type = type;
    projection->by_name = json_is_true(json_member(rewrite->request, "by-name"));
    return parquet_reader_open(rewrite->store, file, projection, arena, out, err);
}

static Status encode_group(Rewrite *rewrite, ParquetReader *reader, ParquetGroup group, Error *err)
{
    TRY(parquet_seek(reader, group.first_row, err));
    for (size_t count, left = (size_t)group.row_count; left; left -= count) {
        const size_t wanted = MIN(left, rewrite->batch_rows - rewrite->batch->count);
        TRY(parquet_read(reader, wanted, rewrite->batch, &count, err));
        if (count < wanted || rewrite->batch->count == rewrite->batch_rows)
            TRY(write_batch(rewrite, err));
    }
    return OK;
}

static Status copy_group(Rewrite *rewrite, const ParquetFile *file, size_t index,
                         size_t field_count, Error *err)
{
    TRY(write_batch(rewrite, err));
    rewrite->copied_groups++;
    if (field_count == rewrite->type->field_count)
        return parquet_copy_group(rewrite->writer, file, index, field_count, NULL, err);

    const Type type = {.kind = TYPE_STRUCT,
                       .fields = rewrite->type->fields + field_count,
                       .field_count = rewrite->type->field_count - field_count};
    const ParquetGroup group = parquet_group(file, index);
    SCOPED(arena_release) Arena arena = {0};
    Column *rest = column_in(&arena, &type);
    ParquetReader *reader;
    TRY(open_reader(rewrite, file, &type, &arena, &reader, err));
    TRY(parquet_seek(reader, group.first_row, err));
    for (size_t count, left = (size_t)group.row_count; left; left -= count)
        TRY(parquet_read(reader, left, rest, &count, err));
    return parquet_copy_group(rewrite->writer, file, index, field_count, rest, err);
}

static Status relay_rows(Rewrite *rewrite, ParquetRelay *relay, ParquetReader *others,
                         const RowSet *dropped, int64_t first, size_t *count, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    Column *rest = column_in(&arena, relay_rest_type(relay));
    TRY(parquet_read(others, *count, rest, count, err));
    uint8_t *keep = ARENA_ARRAY(&arena, uint8_t, *count);
    for (size_t i = 0; i < *count; i++)
        keep[i] = !rowset_contains(dropped, first + (int64_t)i);
    RelayedRows rows = {relay, *count, keep,
                        .rest = batch_without(rest, first, dropped, column_in(&arena, rest->type))};
    TRY(relay_skip_dropped(&rows, err));
    while (rows.count)
        TRY(parquet_write_relayed(rewrite->writer, &rows, SIZE_MAX, err));
    return OK;
}

static Status relay_file(Rewrite *rewrite, const ParquetFile *file, ParquetRelay *relay,
                         Arena *arena, Error *err)
{
    const json_t *positions = json_member(rewrite->request, "relay");
    RowSet *dropped = rowset_new(arena);
    for (size_t i = 0; i < json_array_size(positions); i++)
        rowset_add(dropped, json_integer_value(json_array_get(positions, i)));
    const Type *rest = relay_rest_type(relay);
    rewrite->relayed_fields += (int64_t)(rewrite->type->field_count - rest->field_count);
    ParquetReader *others;
    TRY(open_reader(rewrite, file, rest, arena, &others, err));
    TRY(write_batch(rewrite, err));
    for (size_t i = 0; i < parquet_group_count(file); i++) {
        const ParquetGroup group = parquet_group(file, i);
        if (group.row_count)
            TRY(relay_start_group(relay, i, err));
        for (size_t count, done = 0; done < (size_t)group.row_count; done += count) {
            count = MIN((size_t)group.row_count - done, rewrite->batch_rows);
            TRY(relay_rows(rewrite, relay, others, dropped, group.first_row + (int64_t)done, &count,
                           err));
        }
    }
    return OK;
}

static Status rewrite_file(Rewrite *rewrite, const char *path, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    ObjectInfo info;
    const ParquetFile *file;
    ParquetReader *reader;
    TRY(store_stat(rewrite->store, path, &arena, &info, err));
    TRY(parquet_open(rewrite->store, path, info.size, &arena, &file, err));
    TRY(open_reader(rewrite, file, rewrite->type, &arena, &reader, err));
    ParquetRelay *relay =
        json_member(rewrite->request, "relay") ? relay_open(reader, &arena) : NULL;
    if (relay)
        return relay_file(rewrite, file, relay, &arena, err);
    const size_t copied_fields = (size_t)number(rewrite->request, "copy", 0);
    for (size_t i = 0; i < parquet_group_count(file); i++) {
        if (copied_fields && parquet_can_copy(rewrite->writer, file, i, copied_fields))
            TRY(copy_group(rewrite, file, i, copied_fields, err));
        else
            TRY(encode_group(rewrite, reader, parquet_group(file, i), err));
    }
    return OK;
}

static void put_bound(json_t *object, const char *key, const Type *type, Value value)
{
    SCOPED(buffer_free) Buffer binary = {0};
    SCOPED(buffer_free) Buffer hex = {0};
    if (value.kind != VALUE_NULL) {
        value_append_binary(&binary, type, value);
        hex_append(&hex, buffer_bytes(&binary));
    }
    json_put(object, key, value.kind == VALUE_NULL ? json_null() : json_text(buffer_string(&hex)));
}

static json_t *leaf_json(const ParquetLeafMetrics *leaf)
{
    json_t *json = json_object();
    json_put_int(json, "id", leaf->field->id);
    json_put(json, "repeated", json_boolean(leaf->repeated));
    json_put_int(json, "size", leaf->size);
    json_put_int(json, "values", leaf->value_count);
    json_put_int(json, "nulls", leaf->null_count);
    json_put_int(json, "nans", leaf->nan_count);
    put_bound(json, "lower", &leaf->field->type, leaf->lower);
    put_bound(json, "upper", &leaf->field->type, leaf->upper);
    return json;
}

static Status finish(Rewrite *rewrite, Error *err)
{
    TRY(write_batch(rewrite, err));
    const int64_t estimate = parquet_writer_size(rewrite->writer);
    ParquetSummary summary;
    TRY(parquet_writer_finish(rewrite->writer, &summary, err));

    json_t *offsets = json_array(), *leaves = json_array();
    for (size_t i = 0; i < summary.group_offsets.count; i++)
        json_array_append_new(offsets, json_integer(summary.group_offsets.items[i]));
    for (size_t i = 0; i < summary.leaves.count; i++)
        json_array_append_new(leaves, leaf_json(&summary.leaves.items[i]));
    json_auto_t *json = json_object();
    json_put_int(json, "size", summary.size);
    json_put_int(json, "estimated-size", estimate);
    json_put_int(json, "rows", summary.row_count);
    json_put_int(json, "copied-groups", rewrite->copied_groups);
    json_put_int(json, "relayed-fields", rewrite->relayed_fields);
    json_put(json, "group-offsets", offsets);
    json_put(json, "leaves", leaves);
    return json_dumpf(json, stdout, 0) == 0 ? OK : FAIL(err, ERR_IO, "cannot print the summary");
}

static void close_store(void *store)
{
    store_close(store);
}

static Status open_store(const char *output, const json_t *inputs, Arena *arena, Store **out,
                         Error *err)
{
    StoreOptions options = {0};
    VEC_PUSH(arena, options.roots, dirname(arena_strdup(arena, output)));
    for (size_t i = 0; i < json_array_size(inputs); i++)
        VEC_PUSH(arena, options.roots,
                 dirname(arena_strdup(arena, json_string_value(json_array_get(inputs, i)))));
    TRY(store_open(&options, out, err));
    arena_defer(arena, close_store, *out);
    return OK;
}

static Status run(const char *argument, Arena *arena, Error *err)
{
    json_t *request, *inputs, *schema_json;
    const char *output;
    const Schema *schema;
    ParquetOptions options;
    TRY(json_parse(bytes_of(argument), arena, &request, err));
    TRY(json_need_array(request, "inputs", &inputs, err));
    TRY(json_need_string(request, "output", &output, err));
    TRY(json_need_object(request, "schema", &schema_json, err));
    TRY(schema_from_json(schema_json, arena, &schema, err));
    TRY(read_options(request, arena, &options, err));

    Rewrite rewrite = {.request = request,
                       .type = &schema->type,
                       .batch = column_in(arena, &schema->type),
                       .batch_rows = (size_t)number(request, "batch-rows", BATCH_ROWS)};
    TRY(open_store(output, inputs, arena, &rewrite.store, err));
    TRY(parquet_writer_open(rewrite.store, output, rewrite.type, &options, arena, &rewrite.writer,
                            err));
    for (size_t i = 0; i < json_array_size(inputs); i++)
        TRY(rewrite_file(&rewrite, json_string_value(json_array_get(inputs, i)), err));
    return finish(&rewrite, err);
}

int main(int argc, char **argv)
{
    SCOPED(arena_release) Arena arena = {0};
    Error err = {"usage: parquet_rewrite REQUEST_JSON"};
    if (argc == 2 && run(argv[1], &arena, &err) == OK)
        return 0;
    fprintf(stderr, "parquet_rewrite: %s\n", err.message);
    return 2;
}
