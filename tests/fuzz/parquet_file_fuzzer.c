// Parquet files: Thrift, footers, page indexes and every codec, as they are read, sought in,
// copied, relayed and sent as a body. Parts: all before the footer; the footer; an Iceberg schema,
// or nothing for the file's own; a name mapping, or nothing.
#include "storage/parquet/relay.h"
#include "tests/fuzz/memory_store.h"
#include "tests/fuzz/rows.h"
#include "tests/fuzz/sample.h"

#include <assert.h>

#define LOCATION MEMORY_ROOT "/given.parquet"
#define COPY MEMORY_ROOT "/copy.parquet"
#define RELAYED MEMORY_ROOT "/relayed.parquet"
#define REWRITTEN MEMORY_ROOT "/rewritten.parquet"

static Status read_with(Storage storage, const ParquetFile *file, const Projection *projection,
                        int64_t first, Arena *arena, Column **out, Error *err)
{
    ParquetReader *reader;
    Column *rows = *out = column_in(arena, projection->type);
    TRY_FILE(parquet_reader_open(storage.store, file, projection, arena, &reader, err));
    parquet_use_cache(reader, (ParquetCache){storage.cache, bytes_of(LOCATION), INT32_MAX});
    if (first) { // As lookups do, from one row back to another.
        size_t count;
        TRY_FILE(parquet_seek(reader, parquet_row_count(file) - 1, err));
        TRY_FILE(parquet_read(reader, 1, rows, &count, err));
        TRY_FILE(parquet_seek(reader, first, err));
        column_clear(rows);
    }
    for (size_t count = 1; count;) {
        TRY_FILE(parquet_read(reader, 100, rows, &count, err));
        if (rows->count > FUZZ_ROWS_MAX || column_size(rows) > FUZZ_BUDGET / 16)
            return FAIL(err, ERR_TOO_LARGE, "that is enough rows");
    }
    assert(first + (int64_t)rows->count == parquet_row_count(file));
    return OK;
}

static Status read_all(Store *store, const ParquetFile *file, const Projection *projection,
                       Arena *arena, Column **out, Error *err)
{
    return read_with((Storage){store, NULL}, file, projection, 0, arena, out, err);
}

// A lookup finds the same whether or not another has filled the cache.
static void look_up(Storage storage, const ParquetFile *file, const Projection *projection,
                    Arena *arena, Error *err)
{
    const int64_t first = parquet_row_count(file) * 2 / 3;
    Column *cold, *warm;
    if (read_with(storage, file, projection, first, arena, &cold, err) == OK &&
        status_among(read_with(storage, file, projection, first, arena, &warm, err),
                     1U << ERR_TOO_LARGE, "reading again", err) == OK)
        must_equal(rows_as_json(cold, arena), rows_as_json(warm, arena));
}

static void must_hold(Store *store, const char *location, int64_t size, const Column *rows,
                      Arena *arena, Error *err)
{
    const ParquetFile *file;
    Projection *projection = ARENA_NEW(arena, Projection);
    projection->type = rows->type;
    Column *found;
    MUST(parquet_open(store, location, size, arena, &file, err));
    if (status_among(read_all(store, file, projection, arena, &found, err), 1U << ERR_TOO_LARGE,
                     location, err) == OK)
        must_equal(rows_as_json(rows, arena), rows_as_json(found, arena));
}

// Compaction copies chunks that nothing has decoded, so this runs on damaged ones too.
static Status copy(Store *store, const ParquetFile *file, const Type *type, Arena *arena,
                   ParquetSummary *out, Error *err)
{
    const ParquetOptions options = {.bloom_field_ids = (int32_t[]){1}, .bloom_count = 1};
    ParquetWriter *writer;
    TRY(parquet_writer_open(store, COPY, type, &options, arena, &writer, err));
    for (size_t i = 0; i < parquet_group_count(file); i++) {
        if (!parquet_can_copy(writer, file, i, type->field_count))
            return FAIL(err, ERR_UNSUPPORTED, "it cannot be copied");
        TRY_FILE(parquet_copy_group(writer, file, i, type->field_count, NULL, err));
    }
    return parquet_writer_finish(writer, out, err);
}

static bool is_kept(size_t row)
{
    return row % 7 > 1;
}

static const Column *kept_of(const Column *rows, size_t first, Arena *arena)
{
    Column *kept = column_in(arena, rows->type);
    for (size_t slot = 0; slot < rows->count; slot++)
        if (is_kept(first + slot))
            column_append_range(kept, rows, slot, 1);
    return kept;
}

// `rest` has the other fields of all the file's rows.
static Status relay_group(ParquetRelay *relay, ParquetGroup group, const Column *rest,
                          ParquetWriter *writer, Arena *arena, Error *err)
{
    const size_t first = (size_t)group.first_row, count = (size_t)group.row_count;
    uint8_t *keep = ARENA_ARRAY(arena, uint8_t, count);
    for (size_t i = 0; i < count; i++)
        keep[i] = is_kept(first + i);
    Column *own = column_in(arena, rest->type);
    column_append_range(own, rest, first, count);
    RelayedRows rows = {relay, count, keep, .rest = kept_of(own, first, arena)};
    TRY_FILE(relay_skip_dropped(&rows, err));
    while (rows.count) {
        TRY(parquet_write_relayed(writer, &rows, FUZZ_BUDGET / 16, err));
        if (parquet_writer_size(writer) > (int64_t)FUZZ_BUDGET / 16)
            return FAIL(err, ERR_TOO_LARGE, "that is enough rows");
    }
    return OK;
}

// As compaction does where it drops rows, and also on damaged chunks.
static Status relay_file(Store *store, const ParquetFile *file, const Projection *projection,
                         Arena *arena, ParquetSummary *out, Error *err)
{
    ParquetReader *reader;
    TRY_FILE(parquet_reader_open(store, file, projection, arena, &reader, err));
    ParquetRelay *relay = relay_open(reader, arena);
    if (!relay)
        return FAIL(err, ERR_UNSUPPORTED, "it has no column to relay");
    Projection *others = ARENA_NEW(arena, Projection);
    others->type = relay_rest_type(relay);
    Column *rest;
    ParquetWriter *writer;
    const ParquetOptions options = {.page_size = 100, .page_rows = 50, .dictionary_size = 200};
    TRY(read_all(store, file, others, arena, &rest, err));
    TRY(parquet_writer_open(store, RELAYED, projection->type, &options, arena, &writer, err));
    for (size_t i = 0; i < parquet_group_count(file); i++) {
        if (!parquet_group(file, i).row_count)
            continue;
        TRY_FILE(relay_start_group(relay, i, err));
        TRY(relay_group(relay, parquet_group(file, i), rest, writer, arena, err));
    }
    return parquet_writer_finish(writer, out, err);
}

// Whichever way rows go from one file to another, they must come out as they are read.
static Status compact(Store *store, const ParquetFile *file, const Projection *projection,
                      Arena *arena, Error *err)
{
    ParquetSummary copied = {0}, relayed = {0}, rewritten;
    Column *rows;
    const bool is_copied = copy(store, file, projection->type, arena, &copied, err) == OK;
    const bool is_relayed = relay_file(store, file, projection, arena, &relayed, err) == OK;
    TRY(read_all(store, file, projection, arena, &rows, err));
    if (is_copied)
        must_hold(store, COPY, copied.size, rows, arena, err);
    if (is_relayed)
        must_hold(store, RELAYED, relayed.size, kept_of(rows, 0, arena), arena, err);
    if (is_copied || is_relayed)
        return OK;
    TRY(write_parquet(store, REWRITTEN, rows, &(ParquetOptions){0}, arena, &rewritten, err));
    must_hold(store, REWRITTEN, rewritten.size, rows, arena, err);
    return OK;
}

static Status send_as_body(Bytes bytes, Arena *arena, Error *err)
{
    static const BodyOptions options = {.content_type = "application/vnd.apache.parquet"};
    RowSource *source;
    const Column *rows;
    TRY(open_body(bytes, &options, arena, &source, err));
    const Schema *schema = bytes.size % 4 < 2 ? sample()->metadata->schema : NULL;
    return load_rows(source, schema, (Strings){0}, arena, &rows, err);
}

static Status projection_of(const Input *input, const ParquetFile *file, Arena *arena,
                            Projection *out, Error *err)
{
    if (!input->parts[2].size) {
        Type *own = ARENA_NEW(arena, Type);
        *out = (Projection){.type = own, .by_name = true};
        TRY_FILE(parquet_schema(file, arena, own, err));
        return OK;
    }
    json_t *json;
    const Schema *schema;
    TRY(json_parse(input->parts[2], arena, &json, err));
    TRY(schema_from_json(json, arena, &schema, err));
    NameMapping *mapping = input->parts[3].size ? ARENA_NEW(arena, NameMapping) : NULL;
    *out = (Projection){.type = &schema->type, .mapping = mapping};
    return mapping ? name_mapping_parse(input_text(input, 3, arena), arena, mapping, err) : OK;
}

Status fuzz(const Input *input, Arena *arena, Error *err)
{
    Buffer whole = {0};
    buffer_append_bytes(&whole, input->parts[0]);
    if (input->count > 1) {
        buffer_append_bytes(&whole, input->parts[1]);
        buffer_append_le32(&whole, (uint32_t)input->parts[1].size);
        buffer_append_text(&whole, "PAR1");
    }
    const Bytes bytes = buffer_move(&whole, arena);
    const Storage storage = memory_storage(bytes.size % 2, arena);
    Store *store = storage.store;
    memory_put(store, LOCATION, bytes);

    const ParquetFile *file;
    Projection *projection = ARENA_NEW(arena, Projection);
    TRY_FILE(parquet_open(store, LOCATION, (int64_t)bytes.size, arena, &file, err));
    TRY(projection_of(input, file, arena, projection, err));
    const int64_t row_count = parquet_row_count(file);
    Column *rows;
    if (row_count > FUZZ_ROWS_MAX)
        return read_all(store, file, projection, arena, &rows, err);

    look_up(storage, file, projection, arena, err);
    if (!projection->by_name)
        return compact(store, file, projection, arena, err);
    TRY(read_all(store, file, projection, arena, &rows, err));
    return send_as_body(bytes, arena, err);
}
