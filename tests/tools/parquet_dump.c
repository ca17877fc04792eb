// Reads Parquet files with frazil's reader and prints their rows as lines of JSON.
//
//   parquet_dump [OPTION...] LOCATION...
//     --schema JSON        an Iceberg schema to read with; without one, the file's own by name
//     --mapping JSON       a name mapping
//     --by-name            match the schema's fields by name
//     --constant ID=TEXT   a value for a field that the file lacks; a bare ID is null
//     --batch ROWS         the most rows in one read
//     --append             keep adding to one batch, instead of emptying it between reads
//     --range FIRST:COUNT  seek and read these rows, instead of the whole file; may be repeated
//     --budget BYTES       the arena's budget
//     --print WHAT         rows, schema, batches (the rows and bytes of each) or nothing
//     --trust              do not check each batch against the rules of a column
//
// A file that fails prints "error", its status and its message as a line of JSON, and the exit
// status is then 1.
#include "base/text.h"
#include "storage/column/column_json.h"
#include "storage/column/value_text.h"
#include "storage/iceberg/schema.h"
#include "storage/parquet/reader.h"
#include "tests/tools/column_rules.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct RowRange {
    int64_t first, count;
} RowRange;

typedef struct Options {
    Projection projection; // With no type, each file's own is used.
    Strings constants;
    VEC(RowRange) ranges;
    size_t batch_rows, budget;
    bool appends, trusts;
    const char *print;
} Options;

static void print_line(Buffer *line)
{
    buffer_append_byte(line, '\n');
    if (fwrite(line->data, 1, line->size, stdout) != line->size)
        abort();
    line->size = 0;
}

// A field is [id, name, required, type], and a nested type is {kind: [field, ...]}.
static void write_type(Buffer *out, const Type *type)
{
    buffer_printf(out, type_is_nested(type) ? "{\"%s\":[" : "\"%s\"", type_name(type).text);
    for (size_t i = 0; i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        buffer_printf(out, "%s[%d,", i ? "," : "", field->id);
        json_write_string(out, bytes_of(field->name));
        buffer_append_text(out, field->required ? ",true," : ",false,");
        write_type(out, &field->type);
        buffer_append_byte(out, ']');
    }
    buffer_append_text(out, type_is_nested(type) ? "]}" : "");
}

static void print_batch(const Options *options, const Column *batch, size_t first)
{
    SCOPED(buffer_free) Buffer line = {0};
    if (text_equal(options->print, "batches")) {
        buffer_printf(&line, "[%zu,%zu]", batch->count - first, column_size(batch));
        print_line(&line);
    }
    for (size_t row = first; text_equal(options->print, "rows") && row < batch->count; row++) {
        column_write_json(&line, batch, row);
        print_line(&line);
    }
}

static Status dump_rows(const Options *options, ParquetReader *reader, size_t count, Column *batch,
                        Error *err)
{
    for (size_t rows = 1; count && rows; count -= rows) {
        if (!options->appends)
            column_clear(batch);
        const size_t first = batch->count;
        TRY(parquet_read(reader, MIN(count, options->batch_rows), batch, &rows, err));
        if (!options->trusts)
            check_column(batch, first + rows);
        if (rows)
            print_batch(options, batch, first);
    }
    return OK;
}

static Status dump_projection(const Options *options, Store *store, const ParquetFile *file,
                              const Projection *projection, Arena *arena, Error *err)
{
    ParquetReader *reader;
    TRY(parquet_reader_open(store, file, projection, arena, &reader, err));
    Column *batch = column_in(arena, projection->type);
    for (size_t i = 0; i < options->ranges.count; i++) {
        TRY(parquet_seek(reader, options->ranges.items[i].first, err));
        TRY(dump_rows(options, reader, (size_t)options->ranges.items[i].count, batch, err));
    }
    return options->ranges.count ? OK : dump_rows(options, reader, SIZE_MAX, batch, err);
}

static Status dump_file(const Options *options, Store *store, const char *location, Error *err)
{
    SCOPED(arena_release) Arena arena = arena_with_budget(options->budget);
    ObjectInfo object;
    const ParquetFile *file;
    TRY(store_stat(store, location, &arena, &object, err));
    TRY(parquet_open(store, location, object.size, &arena, &file, err));

    Projection projection = options->projection;
    if (!projection.type) {
        Type *own = ARENA_NEW(&arena, Type);
        TRY(parquet_schema(file, &arena, own, err));
        projection = (Projection){.type = own, .by_name = true};
    }
    if (!text_equal(options->print, "schema"))
        return dump_projection(options, store, file, &projection, &arena, err);
    SCOPED(buffer_free) Buffer line = {0};
    write_type(&line, projection.type);
    print_line(&line);
    return OK;
}

static Status parse_constants(Options *options, Arena *arena, Error *err)
{
    FieldConstant *constants = ARENA_ARRAY(arena, FieldConstant, options->constants.count);
    for (size_t i = 0; i < options->constants.count; i++) {
        char *rest;
        constants[i].field_id = (int32_t)strtol(options->constants.items[i], &rest, 10);
        const Type *type = options->projection.type;
        const Field *field = type ? type_find(type, constants[i].field_id) : NULL;
        if (!field)
            return FAIL(err, ERR_INVALID, "a constant needs a field of the schema");
        if (*rest)
            TRY(value_parse(&field->type, bytes_of(rest + 1), arena, &constants[i].value, err));
    }
    options->projection.constants = constants;
    options->projection.constant_count = options->constants.count;
    return OK;
}

static RowRange parse_range(const char *text)
{
    char *rest;
    const int64_t first = strtoll(text, &rest, 10);
    return (RowRange){first, *rest ? strtoll(rest + 1, NULL, 10) : 1};
}

static Status parse_option(int letter, Arena *arena, Options *options, Error *err)
{
    json_t *json;
    const Schema *schema;
    NameMapping *mapping;
    switch (letter) {
    case 's':
        TRY(json_parse(bytes_of(optarg), arena, &json, err));
        TRY(schema_from_json(json, arena, &schema, err));
        options->projection.type = &schema->type;
        return OK;
    case 'm':
        options->projection.mapping = mapping = ARENA_NEW(arena, NameMapping);
        return name_mapping_parse(optarg, arena, mapping, err);
    case 'n':
        options->projection.by_name = true;
        return OK;
    case 'c':
        VEC_PUSH(arena, options->constants, optarg);
        return OK;
    case 'b':
        options->batch_rows = strtoull(optarg, NULL, 10);
        return OK;
    case 'a':
        options->appends = true;
        return OK;
    case 'r':
        VEC_PUSH(arena, options->ranges, parse_range(optarg));
        return OK;
    case 'B':
        options->budget = strtoull(optarg, NULL, 10);
        return OK;
    case 'p':
        options->print = optarg;
        return OK;
    case 't':
        options->trusts = true;
        return OK;
    default:
        return FAIL(err, ERR_INVALID, "usage: parquet_dump [OPTION...] LOCATION...");
    }
}

static Status parse_options(int argc, char **argv, Arena *arena, Options *out, Error *err)
{
    static const struct option known[] = {{"schema", required_argument, NULL, 's'},
                                          {"mapping", required_argument, NULL, 'm'},
                                          {"by-name", no_argument, NULL, 'n'},
                                          {"constant", required_argument, NULL, 'c'},
                                          {"batch", required_argument, NULL, 'b'},
                                          {"append", no_argument, NULL, 'a'},
                                          {"range", required_argument, NULL, 'r'},
                                          {"budget", required_argument, NULL, 'B'},
                                          {"print", required_argument, NULL, 'p'},
                                          {"trust", no_argument, NULL, 't'},
                                          {0}};
    *out = (Options){.batch_rows = BATCH_ROWS, .print = "rows"};
    for (int letter; (letter = getopt_long(argc, argv, "", known, NULL)) != -1;)
        TRY(parse_option(letter, arena, out, err));
    if (optind == argc || !strrchr(argv[optind], '/'))
        return FAIL(err, ERR_INVALID, "give the full location of a file");
    return parse_constants(out, arena, err);
}

// The first file's folder is the one root.
static Status open_store(const char *location, Arena *arena, Store **out, Error *err)
{
    StoreOptions options = {0};
    const size_t length = (size_t)(strrchr(location, '/') - location);
    VEC_PUSH(arena, options.roots, arena_string(arena, bytes_at(location, length)));
    return store_open(&options, out, err);
}

static void print_failure(Status status, const Error *err)
{
    static const char *const names[] = {[ERR_INVALID] = "invalid",
                                        [ERR_TOO_LARGE] = "too large",
                                        [ERR_UNSUPPORTED] = "unsupported",
                                        [ERR_CORRUPT] = "corrupt"};
    const char *name = status < COUNT_OF(names) && names[status] ? names[status] : "other";
    SCOPED(buffer_free) Buffer line = {0};
    buffer_printf(&line, "[\"error\",\"%s\",", name);
    json_write_string(&line, bytes_of(err->message));
    buffer_append_byte(&line, ']');
    print_line(&line);
}

int main(int argc, char **argv)
{
    SCOPED(arena_release) Arena arena = {0};
    Options options;
    Store *store;
    Error err;
    if (parse_options(argc, argv, &arena, &options, &err) != OK ||
        open_store(argv[optind], &arena, &store, &err) != OK) {
        (void)fprintf(stderr, "%s\n", err.message);
        return 2;
    }
    bool failed = false;
    for (int i = optind; i < argc; i++) {
        const Status status = dump_file(&options, store, argv[i], &err);
        if (status != OK)
            print_failure(status, &err);
        failed |= status != OK;
    }
    store_close(store);
    return failed;
}
