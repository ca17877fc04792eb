// Parquet files: Thrift, footers, page indexes and every codec, as they are read, sought in, copied
// and sent as a body. Parts: all before the footer; the footer; an Iceberg schema, or nothing for
// the file's own.
#include "tests/fuzz/memory_store.h"
#include "tests/fuzz/rows.h"

#include <assert.h>

#define LOCATION MEMORY_ROOT "/given.parquet"
#define COPY MEMORY_ROOT "/copy.parquet"
#define REWRITTEN MEMORY_ROOT "/rewritten.parquet"

static Status read_from(Store *store, const ParquetFile *file, const Projection *projection,
                        int64_t first, Arena *arena, Column **out, Error *err)
{
    ParquetReader *reader;
    Column *rows = *out = column_in(arena, projection->type);
    TRY_FILE(parquet_reader_open(store, file, projection, arena, &reader, err));
    TRY_FILE(parquet_seek(reader, first, err));
    for (size_t count = 1; count;) {
        TRY_FILE(parquet_read(reader, 100, rows, &count, err));
        if (rows->count > FUZZ_ROWS_MAX || column_size(rows) > FUZZ_BUDGET / 16)
            return FAIL(err, ERR_TOO_LARGE, "that is enough rows");
    }
    assert(first + (int64_t)rows->count == parquet_row_count(file));
    return OK;
}

static Status must_hold(Store *store, const char *location, int64_t size, const Column *rows,
                        Arena *arena, Error *err)
{
    const ParquetFile *file;
    Projection *projection = ARENA_NEW(arena, Projection);
    projection->type = rows->type;
    Column *found;
    TRY(parquet_open(store, location, size, arena, &file, err));
    TRY(read_from(store, file, projection, 0, arena, &found, err));
    must_equal(rows_as_json(rows, arena), rows_as_json(found, arena));
    return OK;
}

static Status rewrite(Store *store, const Column *rows, Arena *arena, Error *err)
{
    const ParquetOptions options = {.page_rows = 50, .dictionary_size = 200};
    ParquetSummary summary;
    TRY(write_parquet(store, REWRITTEN, rows, &options, arena, &summary, err));
    status_among(must_hold(store, REWRITTEN, summary.size, rows, arena, err), 1U << ERR_TOO_LARGE,
                 "reading what was rewritten", err);
    return OK;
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

static Status send_as_body(Bytes bytes, Arena *arena, Error *err)
{
    static const BodyOptions options = {.content_type = "application/vnd.apache.parquet"};
    RowSource *source;
    const Column *rows;
    TRY(open_body(bytes, &options, arena, &source, err));
    return load_rows(source, NULL, (Strings){0}, arena, &rows, err);
}

static Status projection_of(Bytes text, const ParquetFile *file, Arena *arena, Projection *out,
                            Error *err)
{
    if (!text.size) {
        Type *own = ARENA_NEW(arena, Type);
        *out = (Projection){.type = own, .by_name = true};
        TRY_FILE(parquet_schema(file, arena, own, err));
        return OK;
    }
    json_t *json;
    const Schema *schema;
    TRY(json_parse(text, arena, &json, err));
    TRY(schema_from_json(json, arena, &schema, err));
    *out = (Projection){.type = &schema->type};
    return OK;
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
    Store *store = memory_storage(bytes.size % 2, arena).store;
    memory_put(store, LOCATION, bytes);

    const ParquetFile *file;
    Projection *projection = ARENA_NEW(arena, Projection);
    TRY_FILE(parquet_open(store, LOCATION, (int64_t)bytes.size, arena, &file, err));
    TRY(projection_of(input->parts[2], file, arena, projection, err));
    const int64_t row_count = parquet_row_count(file);
    Column *rows;
    if (row_count > FUZZ_ROWS_MAX)
        return read_from(store, file, projection, 0, arena, &rows, err);

    if (read_from(store, file, projection, row_count * 2 / 3, arena, &rows, err) == OK)
        rows_as_json(rows, arena);
    ParquetSummary copied = {0};
    const bool is_copied =
        !projection->by_name && copy(store, file, projection->type, arena, &copied, err) == OK;
    TRY(read_from(store, file, projection, 0, arena, &rows, err));
    if (is_copied)
        return must_hold(store, COPY, copied.size, rows, arena, err);
    return projection->by_name ? send_as_body(bytes, arena, err) : rewrite(store, rows, arena, err);
}
