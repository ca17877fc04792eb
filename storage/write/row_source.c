// A body's reader sends its rows as datums either to a survey, which learns their types, or to a
// loader, which makes columns of them. Each pass has a reader of its own, from the first byte.
#include "storage/write/row_source.h"

#include "base/text.h"
#include "storage/text/csv_layout.h"
#include "storage/text/lexer.h"
#include "storage/text/loader.h"
#include "storage/text/log_position.h"
#include "storage/write/body_options.h"
#include "storage/write/body_parquet.h"
#include "storage/write/body_schema.h"

#include <inttypes.h>

#include <assert.h>
#include <ctype.h>

#define HEAD_SIZE 512
#define UNPACK_STEP ((size_t)256 << 10)
#define UNPACKED_MEMORY_MAX ((size_t)4 << 20)
// curl's -d drops a file's line ends, and without the @ sends its name.
#define CURL_HINT "with curl, send a file as --data-binary @FILE"

static_assert(ROW_INSERT == 1 && ROW_RETRACT == 2 && ROW_UPDATE == 3 && ROW_DELETE == 4,
              "the loader's numbers for _op");

typedef enum Format {
    FORMAT_UNKNOWN,
    FORMAT_JSON,
    FORMAT_CSV,
    FORMAT_PARQUET,
    FORMAT_MESSAGES,
    FORMAT_ORIGIN,
} Format;

struct RowSource {
    Format format;
    BodySettings settings;
    TextBody text;
    bool has_layout;
    ParquetBody *parquet;
    const Messages *messages;
    RowOrigin origin;

    Arena pass; // Holds the rest, from one start to the next.
    const Type *type;
    Loader *loader;
    RowReader *reader;
    RecordNotes notes;
    Survey *habits; // NULL until a value is ambiguous.
};

static Status format_by_type(const char *media_type, Format *out, Error *err)
{
    static const struct {
        const char *ending;
        Format format;
    } known[] = {
        {"json", FORMAT_JSON},
        {"jsonl", FORMAT_JSON},
        {"jsonlines", FORMAT_JSON},
        {"json-lines", FORMAT_JSON},
        {"csv", FORMAT_CSV},
        {"tsv", FORMAT_CSV},
        {"-separated-values", FORMAT_CSV},
        {"parquet", FORMAT_PARQUET},
        {"/x-www-form-urlencoded", FORMAT_UNKNOWN},
        {"/plain", FORMAT_UNKNOWN},
        {"/octet-stream", FORMAT_UNKNOWN},
        {"/vnd.ms-excel", FORMAT_UNKNOWN}, // What browsers on Windows call CSV.
        {"gzip", FORMAT_UNKNOWN},
        {"zstd", FORMAT_UNKNOWN},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        *out = *media_type ? known[i].format : FORMAT_UNKNOWN;
        if (!*media_type || text_ends_with(media_type, known[i].ending))
            return OK;
    }
    return FAIL(err, ERR_INVALID,
                "Content-Type %.100s is not one for rows: send the file itself as the body, as "
                "application/x-ndjson, application/json, text/csv or "
                "application/vnd.apache.parquet",
                media_type);
}

static bool starts_with(Bytes head, const char *magic)
{
    return head.size >= strlen(magic) && memcmp(head.data, magic, strlen(magic)) == 0;
}

// A CSV header may start with PAR1 too, but Thrift's control bytes do not follow it.
static bool looks_like_parquet(Bytes head)
{
    for (size_t i = 4; i < MIN(head.size, 12); i++) {
        if (head.data[i] < ' ' && !isspace(head.data[i]))
            return starts_with(head, "PAR1") || starts_with(head, "PARE");
    }
    return false;
}

static Status refuse_other_files(Bytes head, Error *err)
{
    static const struct {
        const char *magic, *name;
    } others[] = {
        {"PK\3\4", "a zip archive or an .xlsx workbook"},
        {"\xd0\xcf\x11\xe0", "an .xls workbook"},
        {"Obj\1", "an Avro file"},
        {"ARROW1", "an Arrow file"},
        {"BZh91AY", "compressed with bzip2"},
        {"\3757zXZ", "compressed with xz"},
        {"\x1f\x8b", "compressed twice"},
    };
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (starts_with(head, others[i].magic))
            return FAIL(
                err, ERR_INVALID,
                "the body is %s; send NDJSON, JSON, CSV or Parquet, plain or in gzip or zstd",
                others[i].name);
    }
    return OK;
}

// JSON starts with {, or with a [ that does not open a name, as in the header [id],[name].
static Status format_by_text(TextBody text, Format *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    text.charset = text.charset ? text.charset : "ISO-8859-1"; // Any byte will do here.
    TextStream *stream = text_stream_open(&text, &scratch);
    Bytes head, visible;
    do {
        TRY_WITH(text_stream_take(stream, HEAD_SIZE, &head, err), err, "line 1");
        visible = lexer_trim(head);
    } while (head.size && !visible.size);
    Lexer in = lexer_of(visible);
    const bool is_array = lexer_take(&in, '[') && (lexer_ended(&in) || !isalpha(*in.at));
    if (starts_with(visible, "```"))
        return FAIL(err, ERR_INVALID, "the body starts with a Markdown code fence; remove it");
    // yajl refuses a comment by name.
    const bool is_comment = starts_with(visible, "//") || starts_with(visible, "/*");
    *out = is_array || is_comment || starts_with(visible, "{") ? FORMAT_JSON : FORMAT_CSV;
    return OK;
}

// Parquet is read from its end, so a compressed one is unpacked first.
static Status open_parquet(RowSource *source, Arena *arena, Error *err)
{
    const Spool *body = source->text.spool;
    if (source->text.codec == CODEC_NONE)
        return body_parquet_open(body, arena, &source->parquet, err);
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(buffer_free) Buffer piece = {0};
    Unpacker *unpacker = unpack_open(body, source->text.codec, &scratch);
    Spool *unpacked = spool_open(spool_folder(body), UNPACKED_MEMORY_MAX, arena);
    do {
        piece.size = 0;
        TRY(unpack_read(unpacker, UNPACK_STEP, &piece, err));
        TRY(spool_append(unpacked, buffer_bytes(&piece), err));
    } while (piece.size);
    return body_parquet_open(unpacked, arena, &source->parquet, err);
}

static Status detect(RowSource *source, Arena *arena, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(buffer_free) Buffer first = {0};
    TextBody *text = &source->text;
    TRY(unpack_read(unpack_open(text->spool, text->codec, &scratch), HEAD_SIZE, &first, err));
    const Bytes head = buffer_bytes(&first);
    TRY(format_by_type(source->settings.media_type, &source->format, err));
    TRY(refuse_other_files(head, err));
    if (!head.size)
        source->format = FORMAT_JSON; // No rows, whatever it was called.
    if (source->settings.spelling.is_debezium) {
        if (looks_like_parquet(head) || source->format > FORMAT_JSON)
            return FAIL(err, ERR_INVALID, "format=debezium needs a body of JSON");
        source->format = FORMAT_JSON;
    }
    if (looks_like_parquet(head) && source->format && source->format != FORMAT_PARQUET)
        return FAIL(err, ERR_INVALID, "the body is Parquet, but its Content-Type is %.100s",
                    source->settings.media_type);
    if (looks_like_parquet(head) || source->format == FORMAT_PARQUET) {
        source->format = FORMAT_PARQUET;
        return open_parquet(source, arena, err);
    }
    TRY(charset_detect(head, source->settings.charset, &text->charset, err));
    if (!source->format)
        TRY(format_by_text(*text, &source->format, err));
    if (source->format == FORMAT_JSON && !text->charset)
        text->charset = "UTF-8";
    return OK;
}

static Status open_source(RowSource parts, const BodyOptions *options, Arena *arena,
                          RowSource **out, Error *err)
{
    *out = ARENA_NEW(arena, RowSource);
    **out = parts;
    return body_options_read(options, arena, &(*out)->settings, err);
}

Status row_source_of_messages(const Messages *messages, const BodyOptions *options, Arena *arena,
                              RowSource **out, Error *err)
{
    TRY(open_source((RowSource){FORMAT_MESSAGES, .messages = messages}, options, arena, out, err));
    arena_tie(&(*out)->pass, arena);
    return OK;
}

Status row_source_of_origin(RowOrigin origin, const BodyOptions *options, Arena *arena,
                            RowSource **out, Error *err)
{
    TRY(open_source((RowSource){FORMAT_ORIGIN, .origin = origin}, options, arena, out, err));
    arena_tie(&(*out)->pass, arena);
    return OK;
}

Status row_source_open(const Spool *body, const BodyOptions *options, Arena *arena, RowSource **out,
                       Error *err)
{
    RowSource *source;
    TRY(open_source((RowSource){.text.spool = body}, options, arena, &source, err));
    TRY(unpack_detect(body, options ? options->content_encoding : NULL, &source->text.codec, err));
    TRY(detect(source, arena, err));
    arena_tie(&source->pass, arena);
    *out = source;
    return OK;
}

// Found once, so that every pass sees the same rows.
static Status find_layout(RowSource *source, Strings expected, Error *err)
{
    BodySettings *settings = &source->settings;
    if (source->format != FORMAT_CSV || source->has_layout)
        return OK;
    CsvLayout layout = settings->layout;
    TRY(csv_layout_detect(&source->text, expected, &layout, err));
    settings->layout = layout;
    settings->spelling.doubts_point = layout.delimiter == ';';
    source->has_layout = true;
    return OK;
}

static Status find_layout_for(RowSource *source, const Type *type, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Strings names = {0};
    for (size_t i = 0; i < type->field_count; i++)
        VEC_PUSH(&scratch, names, type->fields[i].name);
    return find_layout(source, names, err);
}

static RowReader *open_reader(RowSource *source, RecordPass pass, Arena *arena)
{
    const RowSink sink = pass.sink;
    pass.debezium = source->settings.spelling.is_debezium ? &source->settings.debezium : NULL;
    if (source->format == FORMAT_MESSAGES)
        return records_of_messages(source->messages, pass, arena);
    if (source->format == FORMAT_ORIGIN)
        return source->origin.open(source->origin.context, sink, arena);
    if (pass.debezium)
        return records_of_body(&source->text, pass, arena);
    if (source->format == FORMAT_PARQUET)
        return body_parquet_rows(source->parquet, sink, arena);
    if (source->format == FORMAT_CSV)
        return csv_rows_open(&source->text, source->settings.layout, sink, arena);
    return json_rows_open(&source->text, sink, arena);
}

static Survey *open_survey(const RowSource *source, const Type *type, bool adds_columns,
                           Arena *arena)
{
    return survey_open(type, &source->settings.spelling, row_source_line_word(source), adds_columns,
                       arena);
}

// *out_key, which may be NULL, gets the fields of the records' key.
static Status run_survey(RowSource *source, Survey *survey, Strings *out_key, Error *err)
{
    RecordNotes notes = {0};
    do {
        SCOPED(arena_release) Arena scratch = {0};
        RowReader *reader = open_reader(
            source, (RecordPass){.sink = survey_sink(survey), .notes = &notes}, &scratch);
        Status status = OK;
        while (status == OK && !reader->ended)
            status = reader->step(reader, err);
        if (reader->lacks_line_end && survey->added_count)
            return FAIL(
                err, ERR_INVALID,
                "the body has no line end, and so would be a header with no rows; " CURL_HINT);
        TRY(status);
        for (size_t i = out_key ? out_key->count : SIZE_MAX; i < notes.key.count; i++)
            VEC_PUSH(survey->arena, *out_key, arena_strdup(survey->arena, notes.key.items[i]));
    } while (survey_end_pass(survey));
    return OK;
}

Status row_source_new_schema(RowSource *source, Strings key, Arena *arena, json_t **out, Error *err)
{
    static const Type nothing = {.kind = TYPE_STRUCT};
    SCOPED(arena_release) Arena scratch = {0};
    TRY(find_layout(source, key, err));
    Survey *survey = open_survey(source, &nothing, true, &scratch);
    survey->has_key = key.count > 0 || row_source_events(source);
    TRY(run_survey(source, survey, key.count ? NULL : &key, err));
    if (source->format < FORMAT_MESSAGES)
        return body_schema_new(survey, key, arena, out, err);
    if (!survey->line || (!survey->added_count && !survey->first_line))
        return FAIL(err, ERR_NO_ROW, "there is no row to make a table from");
    // What all the records lack, the first one lacks.
    TRY_WITH(body_schema_check(survey, key, err), err, RECORD_WORD " %" PRId64,
             survey->first_line ? survey->first_line : survey->line);
    return body_schema_new(survey, key, arena, out, err);
}

static bool lacks_position(const RowSource *source, const Type *type)
{
    for (size_t i = 0; i < type->field_count; i++) {
        if (text_equal(type->fields[i].name, LOG_POSITION_COLUMN))
            return false;
    }
    return row_source_events(source) && !source->settings.debezium.by_arrival;
}

Status row_source_evolve_schema(RowSource *source, const Schema *current, int32_t last_column_id,
                                bool may_evolve, Arena *arena, json_t **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    *out = NULL;
    if (!may_evolve && !lacks_position(source, &current->type))
        return OK;
    TRY(find_layout_for(source, &current->type, err));
    Survey *survey = open_survey(source, &current->type, may_evolve, &scratch);
    survey->always_adds = row_source_events(source) ? LOG_POSITION_COLUMN : NULL;
    TRY(run_survey(source, survey, NULL, err));
    return body_schema_evolve(survey, current, last_column_id, arena, out, err);
}

static Status find_habits(void *context, const Field *field, unsigned *out, Error *err)
{
    RowSource *source = context;
    if (!source->habits) {
        source->habits = open_survey(source, source->type, false, &source->pass);
        TRY(run_survey(source, source->habits, NULL, err));
    }
    *out = survey_habits(source->habits, field);
    return OK;
}

static RecordTarget record_target(const RowTarget *target, Arena *arena)
{
    RecordTarget made = {.type = target->type};
    for (size_t i = 0; i < target->type->field_count; i++) {
        const Field *field = &target->type->fields[i];
        bool holds_key = false;
        for (size_t j = 0; j < target->key_count; j++)
            holds_key |=
                field->id == target->key_ids[j] || type_find(&field->type, target->key_ids[j]);
        if (holds_key)
            VEC_PUSH(arena, made.key, field->name);
    }
    return made;
}

Status row_source_start(RowSource *source, const RowTarget *target, Error *err)
{
    arena_release(&source->pass);
    source->reader = NULL;
    source->habits = NULL;
    source->type = target->type;
    TRY(find_layout_for(source, target->type, err));
    const LoaderOptions options = {.type = target->type,
                                   .key_ids = target->key_ids,
                                   .key_count = target->key_count,
                                   .sparse = target->sparse,
                                   .whole_structs = target->whole_structs,
                                   .ignores_others = target->ignores_others,
                                   .notes_unchanged = row_source_events(source),
                                   .spelling = &source->settings.spelling,
                                   .line_word = row_source_line_word(source),
                                   .find_habits = find_habits,
                                   .context = source};
    source->loader = loader_open(&options, &source->pass);
    const RecordPass pass = {.target = record_target(target, &source->pass),
                             .sink = loader_sink(source->loader),
                             .notes = &source->notes};
    source->reader = open_reader(source, pass, &source->pass);
    return OK;
}

Status row_source_read(RowSource *source, RowBatch *out, Error *err)
{
    RowReader *reader = source->reader;
    assert(reader);
    source->reader = NULL; // After a failure, only a new start is allowed.
    loader_clear(source->loader);
    const LoadedRows *loaded = loader_rows(source->loader);
    while (!reader->ended && loaded->rows->count < BATCH_ROWS &&
           column_size(loaded->rows) < BATCH_BYTES)
        TRY(reader->step(reader, err));
    // Any one line of text passes for a header, and an overwrite with no rows empties the table.
    const char *stranger = loader_idle_stranger(source->loader);
    if (stranger)
        return FAIL(
            err, ERR_INVALID,
            "the body has a header and no rows, and the table has no column \"%.200s\"; " CURL_HINT,
            stranger);
    source->reader = reader;
    *out = (RowBatch){.rows = loaded->rows,
                      .ops = loaded->ops.data,
                      .lines = (const int64_t *)(const void *)loaded->lines.data,
                      .unchanged = loaded->unchanged};
    return OK;
}

const char *row_source_line_word(const RowSource *source)
{
    if (source->format >= FORMAT_MESSAGES)
        return RECORD_WORD;
    return source->format == FORMAT_PARQUET ? "row" : "line";
}

const RecordNotes *row_source_events(const RowSource *source)
{
    return source->settings.spelling.is_debezium ? &source->notes : NULL;
}

Status row_value_parse(const Type *type, Bytes text, const BodyOptions *options, Arena *arena,
                       Value *out, Error *err)
{
    BodySettings settings;
    TRY(body_options_read(options, arena, &settings, err));
    const Datum datum = {.kind = DATUM_CELL, .span = 1, .text = text};
    if (!utf8_valid(text))
        return FAIL(err, ERR_INVALID, "%s is not UTF-8", datum_show(&datum).text);
    ValueReader reader = {.spelling = &settings.spelling, .knows_habits = true};
    Status status = spelling_read(&reader, type, &datum, out, err);
    if (status == OK && out->kind == VALUE_NULL)
        status = FAIL(err, ERR_INVALID, "%s stands for null, and is not of type %s",
                      datum_show(&datum).text, type_name(type).text);
    if (status == OK)
        *out = value_copy(*out, arena);
    buffer_free(&reader.scratch);
    return status;
}
