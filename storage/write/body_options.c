#include "storage/write/body_options.h"

#include "base/text.h"
#include "storage/text/lexer.h"

#include <ctype.h>

typedef struct Choice {
    const char *word;
    int value;
} Choice;

// Each list ends with a NULL word.
static const Choice date_orders[] = {
    {"dmy", DATE_ORDER_DMY}, {"mdy", DATE_ORDER_MDY}, {"ymd", DATE_ORDER_YMD}, {0}};
static const Choice decimal_marks[] = {{"point", '.'}, {"comma", ','}, {".", '.'}, {",", ','}, {0}};
static const Choice delimiters[] = {{"comma", ','}, {"semicolon", ';'}, {"tab", '\t'},
                                    {"pipe", '|'},  {"\\t", '\t'},      {0}};
static const Choice epoch_units[] = {{"s", EPOCH_SECONDS},
                                     {"ms", EPOCH_MILLIS},
                                     {"us", EPOCH_MICROS},
                                     {"ns", EPOCH_NANOS},
                                     {"days", EPOCH_DAYS},
                                     {"excel", EPOCH_EXCEL},
                                     {0}};
static const Choice booleans[] = {{"true", true}, {"false", false}, {0}};

bool row_source_has_option(const char *name)
{
    static const char *const names[] = {"charset",
                                        "date-order",
                                        "decimal-mark",
                                        "delimiter",
                                        "epoch-unit",
                                        "header-line",
                                        "null",
                                        "time-zone",
                                        "trim",
                                        "format",
                                        "order",
                                        "truncate",
                                        "unavailable-value",
                                        "decimal-handling"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (text_equal(name, names[i]))
            return true;
    }
    return false;
}

static const char *option(const BodyOptions *options, const char *name)
{
    return options->option ? options->option(options->context, name) : NULL;
}

// Leaves *out as it is when the option is absent.
static Status choose(const BodyOptions *options, const char *name, const Choice *choices, int *out,
                     Error *err)
{
    const char *given = option(options, name);
    if (!given)
        return OK;
    SCOPED(buffer_free) Buffer words = {0};
    for (; choices->word; choices++) {
        if (text_is_word(bytes_of(given), choices->word)) {
            *out = choices->value;
            return OK;
        }
        if (isalpha((unsigned char)choices->word[0]))
            buffer_printf(&words, "%s%s", words.size ? ", " : "", choices->word);
    }
    return FAIL(err, ERR_INVALID, "%s is \"%.100s\", but must be one of %s", name, given,
                buffer_string(&words));
}

static Status read_spelling(const BodyOptions *options, Arena *arena, Spelling *out, Error *err)
{
    int mark = 0, order = DATE_ORDER_UNKNOWN, unit = EPOCH_UNKNOWN;
    TRY(choose(options, "decimal-mark", decimal_marks, &mark, err));
    TRY(choose(options, "date-order", date_orders, &order, err));
    TRY(choose(options, "epoch-unit", epoch_units, &unit, err));
    *out = (Spelling){.decimal_mark = (char)mark,
                      .date_order = (DateOrder)order,
                      .epoch_unit = (EpochUnit)unit,
                      .null_text = option(options, "null")};
    const char *zone = option(options, "time-zone");
    return zone ? time_zone_open(zone, arena, &out->zone, err) : OK;
}

static Status read_debezium(const BodyOptions *options, BodySettings *out, Error *err)
{
    static const Choice formats[] = {{"debezium", true}, {0}};
    static const Choice orders[] = {{"log", false}, {"arrival", true}, {0}};
    static const Choice truncates[] = {{"apply", false}, {"ignore", true}, {0}};
    static const Choice modes[] = {{"precise", DECIMALS_PRECISE}, {"string", DECIMALS_STRING}, {0}};
    static const char *const own[] = {"order", "truncate", "unavailable-value", "decimal-handling"};
    int is_debezium = false, by_arrival = false, ignores = false, mode = DECIMALS_UNKNOWN;
    TRY(choose(options, "format", formats, &is_debezium, err));
    for (size_t i = 0; !is_debezium && i < COUNT_OF(own); i++) {
        if (option(options, own[i]))
            return FAIL(err, ERR_INVALID, "%s goes only with format=debezium", own[i]);
    }
    TRY(choose(options, "order", orders, &by_arrival, err));
    TRY(choose(options, "truncate", truncates, &ignores, err));
    TRY(choose(options, "decimal-handling", modes, &mode, err));
    const char *placeholder = option(options, "unavailable-value");
    if (placeholder && !*placeholder)
        return FAIL(err, ERR_INVALID, "unavailable-value cannot be empty");
    out->spelling.is_debezium = is_debezium;
    out->spelling.decimal_mode = (DecimalMode)mode;
    out->debezium =
        (DebeziumOptions){by_arrival, ignores, placeholder ? placeholder : DEBEZIUM_PLACEHOLDER};
    return OK;
}

static Status read_layout(const BodyOptions *options, CsvLayout *out, Error *err)
{
    const char *given = option(options, "delimiter"), *line = option(options, "header-line");
    int delimiter = given && strlen(given) == 1 ? (unsigned char)given[0] : 0, trims = true;
    if (!delimiter || delimiter > 0x7f || isalnum(delimiter) || strchr("\"\r\n", delimiter))
        TRY(choose(options, "delimiter", delimiters, &delimiter, err));
    TRY(choose(options, "trim", booleans, &trims, err));
    *out = (CsvLayout){.delimiter = (uint8_t)delimiter, .keeps_spaces = !trims};
    if (line && (!text_to_int64(bytes_of(line), &out->header_line) || out->header_line < 1))
        return FAIL(err, ERR_INVALID, "header-line is \"%.100s\", but must be a number from 1",
                    line);
    return OK;
}

static void read_content_type(const char *header, Arena *arena, BodySettings *out)
{
    char *media_type = arena_string(arena, lexer_trim(bytes_at(header, strcspn(header, ";"))));
    for (char *at = media_type; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    out->media_type = media_type;
    const char *charset = strcasestr(header, "charset=");
    if (charset) {
        charset += strlen("charset=");
        charset += *charset == '"';
        out->charset = arena_string(arena, bytes_at(charset, strcspn(charset, "\"; ")));
    }
}

Status body_options_read(const BodyOptions *options, Arena *arena, BodySettings *out, Error *err)
{
    static const BodyOptions none = {0};
    options = options ? options : &none;
    *out = (BodySettings){0};
    read_content_type(options->content_type ? options->content_type : "", arena, out);
    if (option(options, "charset"))
        out->charset = option(options, "charset");
    TRY(read_layout(options, &out->layout, err));
    TRY(read_spelling(options, arena, &out->spelling, err));
    return read_debezium(options, out, err);
}
