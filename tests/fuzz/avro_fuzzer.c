// Avro containers, schemas and values, as data files and as a broker's records. Parts: an Iceberg
// schema, or nothing for records; then the schema and the blocks of avro_file_of().
#include "storage/avro/container.h"
#include "storage/avro/rows.h"
#include "tests/fuzz/memory_store.h"
#include "tests/fuzz/rows.h"

#include <assert.h>

#define LOCATION MEMORY_ROOT "/data.avro"
#define MESSAGES_MAX 20

// Counts the records, and frames the first few as a schema registry's clients do.
static Status walk(AvroReader *reader, Arena *arena, Message *messages, int64_t *out_count,
                   Error *err)
{
    for (*out_count = 0; *out_count < FUZZ_ROWS_MAX; ++*out_count) {
        bool more;
        TRY_FILE(avro_reader_next(reader, &more, err));
        if (!more)
            return OK;
        const Cursor start = reader->record;
        const Status status = avro_skip(&reader->record, reader->schema, err);
        if (*out_count < MESSAGES_MAX) {
            SCOPED(buffer_free) Buffer framed = {0};
            buffer_append(&framed, "\0\0\0\0\1", 5);
            buffer_append(&framed, start.data + start.offset,
                          status == OK ? reader->record.offset - start.offset
                                       : cursor_left(&start));
            messages[*out_count].value = exact_copy(buffer_bytes(&framed), arena);
        }
        TRY_FILE(status);
    }
    return FAIL(err, ERR_TOO_LARGE, "that is enough rows");
}

static Status find_schema(void *context, __attribute__((unused)) uint32_t id, const AvroType **out,
                          __attribute__((unused)) Error *err)
{
    *out = context;
    return OK;
}

static Status read_messages(const AvroType *schema, const Message *items, size_t count,
                            Arena *arena, Error *err)
{
    static const BodyOptions options = {0};
    Messages *messages = ARENA_NEW(arena, Messages);
    *messages = (Messages){items, count, {find_schema, (void *)schema}};
    RowSource *source;
    const Column *rows;
    TRY_REQUEST(row_source_of_messages(messages, &options, arena, &source, err));
    TRY(load_rows(source, NULL, (Strings){0}, arena, &rows, err));
    rows_as_json(rows, arena);
    return OK;
}

static Status read_from(Store *store, AvroFile file, const Projection *projection, int64_t first,
                        Arena *arena, Column **out, Error *err)
{
    AvroRows *reader;
    *out = column_in(arena, projection->type);
    TRY_FILE(avro_rows_open(store, file, projection, arena, &reader, err));
    TRY_FILE(avro_rows_seek(reader, first, err));
    for (size_t count = 1; count;) {
        TRY_FILE(avro_rows_read(reader, 7, *out, &count, err));
        if (column_size(*out) > FUZZ_BUDGET / 16)
            return FAIL(err, ERR_TOO_LARGE, "that is enough rows");
    }
    assert(first + (int64_t)(*out)->count == file.row_count);
    return OK;
}

static Status read_data_file(Bytes bytes, int64_t row_count, Bytes schema_text, Arena *arena,
                             Error *err)
{
    json_t *json;
    const Schema *schema;
    TRY(json_parse(schema_text, arena, &json, err));
    TRY(schema_from_json(json, arena, &schema, err));
    Projection *projection = ARENA_NEW(arena, Projection);
    projection->type = &schema->type;
    Store *store = memory_storage(bytes.size % 2, arena).store;
    memory_put(store, LOCATION, bytes);

    const AvroFile file = {LOCATION, (int64_t)bytes.size, row_count};
    Column *all, *sought, *rest = column_in(arena, &schema->type);
    const Status seeking = read_from(store, file, projection, row_count / 2, arena, &sought, err);
    TRY(read_from(store, file, projection, 0, arena, &all, err));
    assert(seeking == OK || seeking == ERR_TOO_LARGE);
    if (seeking == OK) {
        column_append_range(rest, all, all->count - sought->count, sought->count);
        must_equal(rows_as_json(rest, arena), rows_as_json(sought, arena));
    }
    return OK;
}

Status fuzz(const Input *input, Arena *arena, Error *err)
{
    const Bytes bytes = avro_file_of(input->parts[1], input->parts + 2, PARTS_MAX - 2, arena);
    AvroReader *reader;
    Message *messages = ARENA_ARRAY(arena, Message, MESSAGES_MAX);
    int64_t count;
    TRY_FILE(avro_reader_open(bytes, arena, &reader, err));
    if (walk(reader, arena, messages, &count, err) != OK)
        count++; // So that the damage is read too.
    if (input->parts[0].size)
        return read_data_file(bytes, count, input->parts[0], arena, err);
    return read_messages(reader->schema, messages, MIN((size_t)count, MESSAGES_MAX), arena, err);
}
