// Prints the rows of a request body as NDJSON, under a given or an inferred schema.
//
//   body_rows FILE [NAME=VALUE]...
//
// Beside a body's own options, the names are: schema (a file of JSON; without it one is inferred),
// key (names joined by commas), content-type, content-encoding, evolve (the last column id),
// sparse, ignore-others, and show: rows, schema, places (each row as [line, op, row]), or count.
// With value=TYPE, FILE is itself the text of one value.
#include "base/text.h"
#include "storage/column/column_json.h"
#include "storage/write/row_source.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define SPOOL_MEMORY ((size_t)1 << 20)

static const char *argument(const void *context, const char *name)
{
    for (char *const *at = context; *at; at++) {
        if (text_starts_with(*at, name) && (*at)[strlen(name)] == '=')
            return *at + strlen(name) + 1;
    }
    return NULL;
}

static Status spool_file(const char *path, Arena *arena, Spool **out, Error *err)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return FAIL(err, ERR_IO, "cannot open %s", path);
    *out = spool_open(P_tmpdir, SPOOL_MEMORY, arena);
    uint8_t piece[1 << 16];
    Status status = OK;
    for (size_t size; status == OK && (size = fread(piece, 1, sizeof piece, file));)
        status = spool_append(*out, bytes_at(piece, size), err);
    fclose(file);
    return status;
}

static Status read_json_file(const char *path, Arena *arena, json_t **out, Error *err)
{
    json_error_t syntax;
    json_t *json = json_load_file(path, 0, &syntax);
    if (!json)
        return FAIL(err, ERR_IO, "%s: %s", path, syntax.text);
    *out = json_give(json, arena);
    return OK;
}

static Status find_schema(RowSource *source, char **arguments, Arena *arena, const Schema **out,
                          Error *err)
{
    const char *path = argument(arguments, "schema"), *evolve = argument(arguments, "evolve");
    Strings key = {0};
    char *names = arena_strdup(arena, argument(arguments, "key"));
    while (names)
        VEC_PUSH(arena, key, strsep(&names, ","));
    json_t *json;
    TRY(path ? read_json_file(path, arena, &json, err)
             : row_source_new_schema(source, key, arena, &json, err));
    TRY(schema_from_json(json, arena, out, err));
    if (!evolve)
        return OK;
    TRY(row_source_evolve_schema(source, *out, (int32_t)strtol(evolve, NULL, 10), true, arena,
                                 &json, err));
    return json ? schema_from_json(json, arena, out, err) : OK;
}

static void print_batch(const RowBatch *batch, bool with_places)
{
    SCOPED(buffer_free) Buffer text = {0};
    for (size_t i = 0; i < batch->rows->count; i++) {
        if (with_places)
            buffer_printf(&text, "[%" PRId64 ",%d,", batch->lines[i], batch->ops[i]);
        column_write_json(&text, batch->rows, i);
        buffer_append_text(&text, with_places ? "]\n" : "\n");
    }
    fputs(buffer_string(&text), stdout);
}

static Status print_rows(RowSource *source, const Schema *schema, char **arguments, Error *err)
{
    const char *show = argument(arguments, "show");
    const RowTarget target = {.type = &schema->type,
                              .key_ids = schema->key_ids.items,
                              .key_count = schema->key_ids.count,
                              .sparse = argument(arguments, "sparse"),
                              .ignores_others = argument(arguments, "ignore-others")};
    TRY(row_source_start(source, &target, err));
    size_t rows = 0, largest = 0;
    RowBatch batch;
    do {
        TRY(row_source_read(source, &batch, err));
        rows += batch.rows->count;
        largest = MAX(largest, batch.rows->count);
        if (!text_equal(show, "count"))
            print_batch(&batch, text_equal(show, "places"));
    } while (batch.rows->count);
    if (text_equal(show, "count"))
        printf("{\"rows\":%zu,\"largest-batch\":%zu}\n", rows, largest);
    return OK;
}

static Status print_value(const char *type_text, const char *text, const BodyOptions *options,
                          Arena *arena, Error *err)
{
    Type *type = ARENA_NEW(arena, Type);
    Value value;
    TRY(type_parse(type_text, type, err));
    TRY(row_value_parse(type, bytes_of(text), options, arena, &value, err));
    Column *column = column_in(arena, type);
    column_append(column, value);
    print_batch(&(RowBatch){.rows = column}, false);
    return OK;
}

static Status run(const char *path, char **arguments, Error *err)
{
    const BodyOptions options = {.content_type = argument(arguments, "content-type"),
                                 .content_encoding = argument(arguments, "content-encoding"),
                                 .option = argument,
                                 .context = arguments};
    SCOPED(arena_release) Arena arena = {0};
    if (argument(arguments, "value"))
        return print_value(argument(arguments, "value"), path, &options, &arena, err);
    Spool *body;
    RowSource *source;
    const Schema *schema;
    TRY(spool_file(path, &arena, &body, err));
    TRY(row_source_open(body, &options, &arena, &source, err));
    TRY(find_schema(source, arguments, &arena, &schema, err));
    if (!text_equal(argument(arguments, "show"), "schema"))
        return print_rows(source, schema, arguments, err);
    printf("%.*s\n", (int)schema->text.size, (const char *)schema->text.data);
    return OK;
}

// Exits with 2 for an invalid body, 3 for one past a limit, and 4 for any other failure.
int main(int count, char **arguments)
{
    Error err = {"usage: body_rows FILE [NAME=VALUE]..."};
    const Status status = count < 2 ? ERR_IO : run(arguments[1], arguments + 2, &err);
    if (status == OK)
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return status == ERR_INVALID ? 2 : status == ERR_TOO_LARGE ? 3 : 4;
}
