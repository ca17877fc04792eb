#include "storage/text/csv_rows.h"

#include "base/text.h"
#include "storage/text/lexer.h"

#include <csv.h>
#include <inttypes.h>

#define LENIENT (CSV_REPALL_NL | CSV_STRICT_FINI | CSV_EMPTY_IS_NULL)
#define STRICT (LENIENT | CSV_STRICT)

typedef struct RecordReader {
    RowReader reader;
    TextStream *stream;
    struct csv_parser csv;
    DatumTree tree;
    bool filled;     // The record has a cell that is not null.
    bool has_quotes; // In any text so far; until then no cell holds a line end.
    bool after_cr;
    int64_t line; // Where the record starts.
    size_t record_size;
    Status status; // Of a callback. libcsv cannot be stopped, so the rest of its text is ignored.
    Error *err;
} RecordReader;

static void start_record(RecordReader *records)
{
    datum_tree_clear(&records->tree);
    datum_tree_add(&records->tree, DATUM_ARRAY, bytes_of(""));
    records->filled = false;
    records->record_size = 0;
}

static void on_cell(void *text, size_t size, void *context)
{
    RecordReader *records = context;
    Datum *cell = datum_tree_add(&records->tree, text ? DATUM_CELL : DATUM_NULL, bytes_of(""));
    if (text) {
        cell->text = datum_tree_keep(&records->tree, text, size);
        records->filled = true;
    }
}

static int64_t line_ends_within(const RecordReader *records)
{
    const DatumTree *tree = &records->tree;
    LineCounter counter = {0};
    // The cells lie side by side in the latest block, unless this record began it.
    const Datum *record = datum_tree_root(tree);
    size_t size = 0;
    for (size_t i = 1; i < datum_tree_count(tree); i++)
        size += record[i].text.size;
    if (size == tree->block_used) {
        line_counter_add(&counter, bytes_at(tree->block, size));
        if (!counter.ends)
            return 0;
    }
    int64_t ends = 0;
    for (size_t i = 1; i < datum_tree_count(tree); i++) {
        counter = (LineCounter){0};
        line_counter_add(&counter, record[i].text);
        ends += counter.ends;
    }
    return ends;
}

static void on_record(int terminator, void *context)
{
    RecordReader *records = context;
    const RowSink *sink = &records->reader.sink;
    const bool ends_crlf =
        terminator == '\n' && records->after_cr && datum_tree_count(&records->tree) == 1;
    const int64_t within = records->has_quotes && records->filled ? line_ends_within(records) : 0;
    datum_tree_end(&records->tree, 0);
    if (records->filled && records->status == OK)
        records->status =
            sink->take(sink->context, datum_tree_root(&records->tree), records->line, records->err);
    records->line += within + !ends_crlf;
    records->after_cr = terminator == '\r';
    start_record(records);
}

static Status feed(RecordReader *records, Bytes text, Error *err)
{
    struct csv_parser *csv = &records->csv;
    records->has_quotes |= memchr(text.data, '"', text.size) != NULL;
    records->record_size += text.size;
    for (size_t at = 0;;) {
        at += csv_parse(csv, text.data + at, text.size - at, on_cell, on_record, records);
        if (records->status != OK || at == text.size)
            return records->status;
        if (csv->quoted || csv_error(csv) != CSV_EPARSE)
            return FAIL(err, ERR_INVALID,
                        "line %" PRId64 ": cell %zu has text after its closing quote; a quote "
                        "within quotes is written twice",
                        records->line, datum_tree_count(&records->tree));
        // A quote in the middle of a cell that has none around it, as in 5" disk, is plain text.
        csv_set_opts(csv, LENIENT);
        at += csv_parse(csv, text.data + at, 1, on_cell, on_record, records);
        csv_set_opts(csv, STRICT);
    }
}

static Status step(RowReader *self, Error *err)
{
    RecordReader *records = (RecordReader *)self;
    records->err = err;
    Bytes text;
    TRY_WITH(text_stream_take(records->stream, ROW_STEP_SIZE, &text, err), err, "line %" PRId64,
             records->line);
    TRY_WITH(datum_tree_check(&records->tree, records->record_size, err), err, "line %" PRId64,
             records->line);
    if (text.size)
        return feed(records, text, err);
    self->ended = true;
    self->lacks_line_end = records->line == 1;
    if (csv_fini(&records->csv, on_cell, on_record, records) != 0)
        return FAIL(err, ERR_INVALID, "line %" PRId64 ": the quote of cell %zu is not closed",
                    records->line, datum_tree_count(&records->tree));
    return records->status;
}

static void records_close(void *handle)
{
    RecordReader *records = handle;
    csv_free(&records->csv);
    datum_tree_free(&records->tree);
}

static int is_never_space(__attribute__((unused)) unsigned char byte)
{
    return false;
}

RowReader *csv_records_open(TextBody *body, CsvLayout layout, RowSink sink, Arena *arena)
{
    RecordReader *records = ARENA_NEW(arena, RecordReader);
    *records = (RecordReader){
        .reader = {.step = step, .sink = sink}, .stream = text_stream_open(body, arena), .line = 1};
    csv_init(&records->csv, STRICT);
    csv_set_delim(&records->csv, layout.delimiter);
    csv_set_realloc_func(&records->csv, heap_resize);
    csv_set_blk_size(&records->csv, (size_t)64 << 10);
    if (layout.keeps_spaces)
        csv_set_space_func(&records->csv, is_never_space);
    start_record(records);
    arena_defer(arena, records_close, records);
    return &records->reader;
}

// Gives each cell of a record the name above it.
typedef struct Header {
    Arena *arena;
    RowSink sink;
    int64_t line;
    Bytes *names; // Up to the last that is not empty.
    size_t count;
    Datum *row;
} Header;

static Status read_header(Header *header, const Datum *record, int64_t line, Error *err)
{
    const Datum *cells = record + 1;
    size_t count = record->span - 1;
    while (count && !lexer_trim(cells[count - 1].text).size)
        count--;
    header->line = line;
    header->count = count;
    header->names = ARENA_ARRAY(header->arena, Bytes, count);
    header->row = ARENA_ARRAY(header->arena, Datum, count + 1);
    VEC(Field) fields = {0};
    for (size_t i = 0; i < count; i++) {
        if (!lexer_trim(cells[i].text).size)
            continue;
        if (memchr(cells[i].text.data, 0, cells[i].text.size))
            return FAIL(err, ERR_INVALID, "line %" PRId64 ": the header is not text: it has %s",
                        line, datum_show(&cells[i]).text);
        header->names[i] = arena_copy(header->arena, cells[i].text);
        VEC_PUSH(header->arena, fields, (Field){.name = (const char *)header->names[i].data});
    }
    Type *columns = ARENA_NEW(header->arena, Type);
    *columns = (Type){.kind = TYPE_STRUCT, .fields = fields.items, .field_count = fields.count};
    if (header->sink.declare)
        TRY_WITH(header->sink.declare(header->sink.context, columns, err), err, "line %" PRId64,
                 line);
    return OK;
}

// As in files that were joined end to end.
static bool repeats_header(const Header *header, const Datum *cells)
{
    for (size_t i = 0; i < header->count; i++) {
        if (!bytes_equal(cells[i].text, header->names[i]) &&
            (i || !bytes_equal(lexer_trim(cells[i].text), header->names[i])))
            return false;
    }
    return header->count > 1;
}

static Status check_nameless(const Header *header, const Datum *cell, size_t index, int64_t line,
                             Error *err)
{
    int64_t row_number; // pandas and R save one in a first column that has no name.
    if (!lexer_trim(cell->text).size || (index == 0 && text_to_int64(cell->text, &row_number)))
        return OK;
    if (index < header->count)
        return FAIL(err, ERR_INVALID,
                    "line %" PRId64 ", column %zu: %s has no name above it in line %" PRId64
                    "; if that is not the header, set header-line",
                    line, index + 1, datum_show(cell).text, header->line);
    return FAIL(err, ERR_INVALID,
                "line %" PRId64
                ", column %zu: too many cells: %s is beyond the %zu that the header "
                "in line %" PRId64 " names; quote the cell, or set delimiter or header-line",
                line, index + 1, datum_show(cell).text, header->count, header->line);
}

static Status take_record(void *context, const Datum *record, int64_t line, Error *err)
{
    Header *header = context;
    if (!header->row)
        return line < header->line ? OK : read_header(header, record, line, err);
    const Datum *cells = record + 1;
    const size_t count = record->span - 1;
    if (count < header->count)
        return FAIL(err, ERR_INVALID,
                    "line %" PRId64 ", column %.*s: too few cells: the row ends at %s, after %zu "
                    "of the %zu that the header in line %" PRId64 " names",
                    line, BYTES_SHOWN(header->names[count]), datum_show(&cells[count - 1]).text,
                    count, header->count, header->line);
    if (repeats_header(header, cells))
        return OK;

    uint32_t span = 1;
    for (size_t i = 0; i < count; i++) {
        if (i < header->count && header->names[i].size) {
            header->row[span] = cells[i];
            header->row[span++].name = header->names[i];
        } else {
            TRY(check_nameless(header, &cells[i], i, line, err));
        }
    }
    header->row[0] = (Datum){.kind = DATUM_OBJECT, .span = span};
    return header->sink.take(header->sink.context, header->row, line, err);
}

RowReader *csv_rows_open(TextBody *body, CsvLayout layout, RowSink sink, Arena *arena)
{
    Header *header = ARENA_NEW(arena, Header);
    *header = (Header){.arena = arena, .sink = sink, .line = layout.header_line};
    return csv_records_open(body, layout, (RowSink){.take = take_record, .context = header}, arena);
}
