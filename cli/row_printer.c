#include "cli/row_printer.h"

#include "storage/text/json_rows.h"

#define ROWS_ALIGNED_AT_ONCE 1000

static void append_json(Buffer *out, const Datum *datum)
{
    if (datum->kind == DATUM_STRING) {
        json_write_string(out, datum->text);
    } else if (!datum_is_nested(datum)) {
        buffer_append_bytes(out, datum->kind == DATUM_NULL ? bytes_of("null") : datum->text);
    } else {
        const bool is_object = datum->kind == DATUM_OBJECT;
        buffer_append_byte(out, is_object ? '{' : '[');
        for (const Datum *member = datum + 1; member < datum_end(datum);
             member = datum_end(member)) {
            buffer_append_text(out, member == datum + 1 ? "" : ", ");
            if (is_object)
                buffer_printf(out, "%.*s: ", (int)member->name.size,
                              (const char *)member->name.data);
            append_json(out, member);
        }
        buffer_append_byte(out, is_object ? '}' : ']');
    }
}

static void add_value(Grid *grid, const Datum *value)
{
    SCOPED(buffer_free) Buffer text = {0};
    if (datum_is_nested(value))
        append_json(&text, value);
    grid_add(grid, datum_is_nested(value) ? buffer_bytes(&text) : datum_text(value));
}

// Titles come first, and again whenever the columns change.
static void add_titles(RowPrinter *printer, const Datum *row)
{
    SCOPED(buffer_free) Buffer names = {0};
    for (const Datum *member = row + 1; member < datum_end(row); member = datum_end(member))
        json_write_string(&names, member->name);
    if (bytes_equal(buffer_bytes(&names), buffer_bytes(&printer->names)))
        return;
    printer->names.size = 0;
    buffer_append_bytes(&printer->names, buffer_bytes(&names));
    grid_end(&printer->grid);
    printer->grid.has_titles = true;
    grid_start_row(&printer->grid);
    for (const Datum *member = row + 1; member < datum_end(row); member = datum_end(member))
        grid_add(&printer->grid, member->name);
}

static void add_row(RowPrinter *printer, const Datum *row)
{
    if (!printer->is_upright) {
        add_titles(printer, row);
        grid_start_row(&printer->grid);
    }
    for (const Datum *member = row + 1; member < datum_end(row); member = datum_end(member)) {
        if (printer->is_upright) {
            grid_start_row(&printer->grid);
            grid_add(&printer->grid, member->name);
        }
        add_value(&printer->grid, member);
    }
    if (printer->grid.rows.count >= ROWS_ALIGNED_AT_ONCE)
        grid_flush(&printer->grid);
}

static void print_line(RowPrinter *printer, Bytes line)
{
    const Datum *row;
    Error err;
    if (bytes_equal(line, bytes_of("null"))) // A key with no row.
        return;
    printer->rows++;
    if (printer->json)
        screen_say(stdout, "%.*s", (int)line.size, (const char *)line.data);
    else if (!printer->is_garbled &&
             json_read_value(&printer->parser, line, &printer->arena, &row, &err) == OK)
        add_row(printer, row);
    else
        printer->is_garbled = true;
}

static void take_part(void *context, Bytes part)
{
    RowPrinter *printer = context;
    for (const uint8_t *end; (end = memchr(part.data, '\n', part.size));) {
        const size_t size = (size_t)(end - part.data);
        buffer_append(&printer->line, part.data, size);
        print_line(printer, buffer_bytes(&printer->line));
        printer->line.size = 0;
        part = bytes_at(end + 1, part.size - size - 1);
    }
    buffer_append_bytes(&printer->line, part);
}

Status printer_call(RowPrinter *printer, const Target *target, HttpCall call, Arena *arena,
                    HttpAnswer *out, Error *err)
{
    call.on_received = take_part;
    call.context = printer;
    printer->line.size = 0;
    const Status status = client_send(target->client, call, arena, out, err);
    grid_flush(&printer->grid);
    TRY(target_explain(target, status, err));
    return printer->is_garbled || printer->line.size
               ? FAIL(err, ERR_IO, "%s answers with something other than rows",
                      target->client->server)
               : OK;
}

void printer_end(RowPrinter *printer)
{
    grid_end(&printer->grid);
    buffer_free(&printer->line);
    buffer_free(&printer->names);
    arena_release(&printer->arena);
}
