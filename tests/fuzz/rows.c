#include "tests/fuzz/rows.h"

#include "base/text.h"
#include "storage/avro/container.h"
#include "storage/column/column_json.h"
#include "tests/tools/column_rules.h"

#include <stdio.h>

Bytes rows_as_json(const Column *rows, Arena *arena)
{
    check_column(rows, rows->count);
    Buffer text = {0};
    for (size_t slot = 0; slot < rows->count && text.size < FUZZ_BUDGET / 16; slot++) {
        column_write_json(&text, rows, slot);
        buffer_append_byte(&text, '\n');
    }
    assert(utf8_valid(buffer_bytes(&text)));
    return buffer_move(&text, arena);
}

Status open_body(Bytes body, const BodyOptions *options, Arena *arena, RowSource **out, Error *err)
{
    Spool *spool = spool_open(P_tmpdir, FUZZ_BUDGET, arena);
    MUST(spool_append(spool, body, err));
    TRY_REQUEST(row_source_open(spool, options, arena, out, err));
    return OK;
}

static Status read_rows(RowSource *source, RowTarget target, Arena *arena, const Column **out,
                        Error *err)
{
    RowTarget *kept = ARENA_NEW(arena, RowTarget);
    *kept = target;
    Column *rows = column_in(arena, target.type);
    *out = rows;
    TRY_REQUEST(row_source_start(source, kept, err));
    while (rows->count < FUZZ_ROWS_MAX) {
        RowBatch batch;
        TRY_REQUEST(row_source_read(source, &batch, err));
        if (!batch.rows->count)
            break;
        check_column(batch.rows, batch.rows->count);
        column_append_range(rows, batch.rows, 0, batch.rows->count);
    }
    return OK;
}

Status read_json_rows(Bytes text, const Type *type, Arena *arena, const Column **out, Error *err)
{
    static const BodyOptions options = {.content_type = "application/x-ndjson"};
    RowSource *source;
    TRY(open_body(text, &options, arena, &source, err));
    return read_rows(source, (RowTarget){.type = type, .sparse = true}, arena, out, err);
}

Status load_rows(RowSource *source, const Schema *current, Strings key, Arena *arena,
                 const Column **out, Error *err)
{
    json_t *json;
    const Status status = current
                              ? row_source_evolve_schema(source, current, current->highest_field_id,
                                                         true, arena, &json, err)
                              : row_source_new_schema(source, key, arena, &json, err);
    TRY(status_among(status, REQUEST_FAULTS | 1U << ERR_NO_ROW, "finding a schema", err));
    const Schema *schema = current;
    if (json)
        TRY_REQUEST(schema_from_json(json, arena, &schema, err));
    assert(schema);
    const RowTarget target = {&schema->type, schema->key_ids.items,
                              .key_count = schema->key_ids.count};
    return read_rows(source, target, arena, out, err);
}

Status write_parquet(Store *store, const char *location, const Column *rows,
                     const ParquetOptions *options, Arena *arena, ParquetSummary *out, Error *err)
{
    ParquetWriter *writer;
    TRY(parquet_writer_open(store, location, rows->type, options, arena, &writer, err));
    TRY(parquet_write(writer, rows, err));
    return parquet_writer_finish(writer, out, err);
}

Bytes avro_file_of(Bytes schema, const Bytes *blocks, size_t block_count, Arena *arena)
{
    if (schema.size && schema.data[0] == 'O')
        return schema;
    AvroWriter *writer = avro_writer_open(schema, NULL, 0, CODEC_NONE, 0, arena);
    for (size_t i = 0; i < block_count && blocks[i].size; i++) {
        writer->record_count = blocks[i].data[0];
        buffer_append(&writer->record, blocks[i].data + 1, blocks[i].size - 1);
        avro_writer_finish(writer);
    }
    return exact_copy(avro_writer_finish(writer), arena);
}
