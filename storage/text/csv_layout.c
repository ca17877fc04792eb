// Lines above the header are dropped, so a line counts as a title only when it cannot be a row:
// it has fewer cells than the header, or a blank line or a colon sets it apart.
#include "storage/text/csv_layout.h"

#include "storage/text/lexer.h"
#include "storage/text/names.h"

#include <ctype.h>
#include <inttypes.h>

#define SAMPLE_RECORDS 60
#define HEAD_SIZE ((size_t)64 << 10)

typedef struct Record {
    int64_t line;
    size_t cells, filled;
    size_t width;   // Up to its last cell that is not empty.
    size_t figures; // Cells that look like numbers or dates.
    size_t matches; // Cells that are expected names.
    bool starts_with_figure;
    bool is_label; // As in "Exported by:" or "# comment".
} Record;

typedef struct Sample {
    NameIndex *expected;
    int64_t first_line;
    Record records[SAMPLE_RECORDS];
    size_t count;
} Sample;

// How well a delimiter explains a sample.
typedef struct Verdict {
    Record header;
    size_t fitting; // Records that have the header's cells, if it has several.
} Verdict;

static bool is_figure(Bytes text)
{
    bool has_digit = false;
    for (size_t i = 0; i < text.size; i++) {
        has_digit |= isdigit(text.data[i]) != 0;
        if (!text.data[i] || !strchr("0123456789+-.,:/ ", text.data[i]))
            return false;
    }
    return has_digit;
}

static Status take_record(void *context, const Datum *cells, int64_t line,
                          __attribute__((unused)) Error *err)
{
    Sample *sample = context;
    if (line < sample->first_line || sample->count == SAMPLE_RECORDS)
        return OK;
    Record record = {.line = line, .cells = cells->span - 1};
    for (size_t i = 0; i < record.cells; i++) {
        const Bytes text = lexer_trim(cells[i + 1].text);
        if (!text.size)
            continue;
        if (!record.filled++) {
            record.starts_with_figure = is_figure(text);
            record.is_label = text.data[text.size - 1] == ':' || text.data[0] == '#';
        }
        record.width = i + 1;
        record.figures += is_figure(text);
        record.matches += names_find(sample->expected, text, i) != NAME_UNKNOWN;
    }
    if (record.filled)
        sample->records[sample->count++] = record;
    return OK;
}

static void take_sample(TextBody *body, CsvLayout layout, Sample *sample)
{
    SCOPED(arena_release) Arena scratch = {0};
    const RowSink sink = {.take = take_record, .context = sample};
    RowReader *reader = csv_records_open(body, layout, sink, &scratch);
    Error ignored; // A wrong delimiter makes errors of its own.
    while (!reader->ended && sample->count < SAMPLE_RECORDS && reader->step(reader, &ignored) == OK)
        continue;
}

static bool follows_gap(const Record *record)
{
    return record->line > record[-1].line + 1;
}

static bool is_below_titles(const Sample *sample, size_t index)
{
    const Record *header = &sample->records[index];
    bool set_apart = false;
    while (index--) {
        const Record *above = &sample->records[index];
        set_apart |= follows_gap(above + 1);
        if (above->filled >= header->filled && !above->is_label &&
            (!set_apart || above->starts_with_figure))
            return false;
    }
    return true;
}

static size_t find_by_names(const Sample *sample)
{
    size_t best = 0;
    for (size_t i = 1; i < sample->count; i++) {
        if (sample->records[i].matches > sample->records[best].matches &&
            is_below_titles(sample, i))
            best = i;
    }
    return best;
}

// Whether it has names for the cells below it. One row with too many must not unseat a header.
static bool covers_rows(const Sample *sample, size_t index)
{
    const Record *header = &sample->records[index];
    const size_t names = header->filled + (header->width > 2 && header->filled < header->width);
    size_t covered = 0;
    for (size_t i = index + 1; i < sample->count; i++)
        covered += sample->records[i].filled <= names && sample->records[i].cells >= header->width;
    return 2 * covered > sample->count - index - 1 || index + 1 == sample->count;
}

// Whether more than its width tells it from a row of a table that starts further up.
static bool stands_out(const Sample *sample, size_t index)
{
    const Record *header = &sample->records[index];
    if (header->figures || header->filled < 2)
        return false;
    const Record *above = header - 1;
    if (follows_gap(header) || above->is_label)
        return true;
    bool figures_below = false;
    for (size_t i = index + 1; i < sample->count; i++)
        figures_below |= sample->records[i].figures > 0;
    return above->filled == 1 && (figures_below || above->cells == header->cells);
}

static size_t find_by_shape(const Sample *sample)
{
    const bool first_will_do = covers_rows(sample, 0) && sample->records[0].filled > 1;
    if (first_will_do && !sample->records[0].figures && !sample->records[0].is_label)
        return 0;
    for (size_t i = 1; i < sample->count; i++) {
        if (covers_rows(sample, i) && stands_out(sample, i) && is_below_titles(sample, i) &&
            (!first_will_do || sample->records[i].filled > sample->records[0].filled))
            return i;
    }
    return 0;
}

static Verdict judge(const Sample *sample, bool header_is_first)
{
    if (!sample->count)
        return (Verdict){.header.line = sample->first_line};
    size_t index = header_is_first ? 0 : find_by_names(sample);
    if (!header_is_first && !sample->records[index].matches)
        index = find_by_shape(sample);
    Verdict verdict = {.header = sample->records[index]};
    for (size_t i = index; verdict.header.width > 1 && i < sample->count; i++)
        verdict.fitting += sample->records[i].width <= verdict.header.width &&
                           sample->records[i].cells >= verdict.header.width;
    return verdict;
}

static bool is_better(Verdict a, Verdict b)
{
    if (a.header.matches != b.header.matches)
        return a.header.matches > b.header.matches;
    if (a.fitting != b.fitting)
        return a.fitting > b.fitting;
    return a.header.width > b.header.width;
}

// The delimiter that Excel's first line, sep=;, names; or 0.
static uint8_t announced_delimiter(Bytes head)
{
    Lexer in = lexer_of(head);
    const bool quoted = lexer_take(&in, '"');
    if (!lexer_take_word(&in, "sep=") || lexer_ended(&in))
        return 0;
    const uint8_t delimiter = *in.at++;
    if ((!ispunct(delimiter) && delimiter != '\t') || (quoted && !lexer_take(&in, '"')))
        return 0;
    while (lexer_take(&in, delimiter))
        continue;
    return lexer_ended(&in) || *in.at == '\r' || *in.at == '\n' ? delimiter : 0;
}

static Verdict try_layout(TextBody *body, CsvLayout layout, NameIndex *expected, int64_t first_line)
{
    Sample sample = {.expected = expected, .first_line = MAX(first_line, layout.header_line)};
    take_sample(body, layout, &sample);
    return judge(&sample, layout.header_line > 0);
}

Status csv_layout_detect(TextBody *body, Strings expected, CsvLayout *layout, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    NameIndex names = {.arena = &scratch};
    for (size_t i = 0; i < expected.count; i++)
        names_add(&names, bytes_of(expected.items[i]));
    Bytes head;
    TRY_WITH(text_stream_take(text_stream_open(body, &scratch), HEAD_SIZE, &head, err), err,
             "line 1");
    const uint8_t announced = announced_delimiter(head);
    const uint8_t given = layout->delimiter ? layout->delimiter : announced;

    CsvLayout trial = *layout;
    layout->delimiter = trial.delimiter = given ? given : ',';
    Verdict best = try_layout(body, trial, &names, announced ? 2 : 1);
    for (const char *other = given ? "" : ";\t|"; *other; other++) {
        trial.delimiter = (uint8_t)*other;
        if (!memchr(head.data, *other, head.size))
            continue;
        const Verdict verdict = try_layout(body, trial, &names, 1);
        if (is_better(verdict, best)) {
            best = verdict;
            layout->delimiter = trial.delimiter;
        }
    }
    if (!layout->header_line && best.header.starts_with_figure && !best.header.matches)
        return FAIL(err, ERR_INVALID,
                    "line %" PRId64 " looks like a row, but CSV needs a header that names the "
                    "columns; if it is one, set header-line=%" PRId64,
                    best.header.line, best.header.line);
    layout->header_line = best.header.line;
    return OK;
}
