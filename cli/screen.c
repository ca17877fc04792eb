#include "cli/screen.h"

#include "base/clock.h"
#include "base/text.h"

#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>
#include <wchar.h>

#define COLUMN_GAP 2
#define ALIGNED_WIDTH_MAX 60 // A longer cell pushes its own row aside, and not every other.
#define BAR_WIDTH 30
#define REDRAW_MS 100

typedef struct GridColumn {
    size_t width;
    bool has_words, has_numbers;
} GridColumn;

static bool is_obeyed(uint32_t code)
{
    return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void screen_escape(Buffer *out, Bytes text)
{
    for (size_t at = 0, size; at < text.size; at += MAX(size, 1)) {
        uint32_t code;
        size = utf8_decode(bytes_at(text.data + at, text.size - at), &code);
        if (!size)
            utf8_append(out, 0xfffd);
        else if (code == '\n' || code == '\t')
            buffer_append_text(out, code == '\n' ? "\\n" : "\\t");
        else if (is_obeyed(code))
            buffer_printf(out, "\\u%04x", (unsigned)code);
        else
            buffer_append(out, text.data + at, size);
    }
}

void screen_say(FILE *out, const char *format, ...)
{
    char *text;
    va_list values;
    va_start(values, format);
    const int size = vasprintf(&text, format, values);
    va_end(values);
    if (size < 0)
        abort();
    SCOPED(buffer_free) Buffer line = {0};
    screen_escape(&line, bytes_at(text, (size_t)size));
    free(text);
    if (out != stdout)
        fflush(stdout); // Both may go to one place.
    fprintf(out, "%s\n", buffer_string(&line));
}

const char *screen_size(int64_t bytes, Arena *arena)
{
    static const char units[] = "KMGTPE";
    if (bytes < 1024)
        return arena_printf(arena, "%lld B", (long long)bytes);
    double size = (double)bytes / 1024;
    const char *unit = units;
    for (; size >= 1024; unit++)
        size /= 1024;
    return arena_printf(arena, "%.*f %ciB", size < 100, size, *unit);
}

const char *screen_time(int64_t time_ms, Arena *arena)
{
    const time_t seconds = time_ms / SECOND_MS;
    struct tm parts;
    char text[40] = "";
    if (gmtime_r(&seconds, &parts))
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return arena_strdup(arena, text);
}

// In a terminal's columns. The process's own locale stays "C", which numbers are read in.
static size_t width_of(const char *text)
{
    static locale_t unicode;
    if (!unicode)
        unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    const locale_t usual = uselocale(unicode);
    size_t width = 0;
    for (Bytes rest = bytes_of(text); rest.size;) {
        uint32_t code = 0;
        const size_t size = MAX(utf8_decode(rest, &code), 1);
        width += (size_t)abs(wcwidth((wchar_t)code));
        rest = bytes_at(rest.data + size, rest.size - size);
    }
    uselocale(usual);
    return width;
}

void grid_start_row(Grid *grid)
{
    VEC_PUSH(&grid->cells, grid->rows, (Strings){0});
}

void grid_add(Grid *grid, Bytes text)
{
    SCOPED(buffer_free) Buffer escaped = {0};
    screen_escape(&escaped, text);
    const char *cell = arena_string(&grid->cells, buffer_bytes(&escaped));
    Strings *row = &grid->rows.items[grid->rows.count - 1];
    if (row->count == grid->columns.count)
        VEC_PUSH(&grid->arena, grid->columns, (GridColumn){0});
    GridColumn *column = &grid->columns.items[row->count];
    VEC_PUSH(&grid->cells, *row, cell);
    const size_t width = width_of(cell);
    column->width = MAX(column->width, MIN(width, ALIGNED_WIDTH_MAX));
    if (*cell && (grid->is_begun || grid->rows.count > 1 || !grid->has_titles)) {
        char *end;
        (void)strtod(cell, &end);
        *(*end ? &column->has_words : &column->has_numbers) = true;
    }
}

void grid_add_row(Grid *grid, const char *const *cells)
{
    grid_start_row(grid);
    for (; *cells; cells++)
        grid_add(grid, bytes_of(*cells));
}

static void print_row(const Grid *grid, const Strings *row)
{
    int owed = 0; // Spaces, which the end of a line does not get.
    for (size_t i = 0; i < row->count; i++) {
        const GridColumn *column = &grid->columns.items[i];
        const int room = (int)(column->width - MIN(width_of(row->items[i]), column->width));
        const bool is_right = grid->has_titles && column->has_numbers && !column->has_words;
        owed += is_right ? room : 0;
        if (*row->items[i]) {
            printf("%*s%s", owed, "", row->items[i]);
            owed = 0;
        }
        owed += (is_right ? 0 : room) + COLUMN_GAP;
    }
    putchar('\n');
}

void grid_flush(Grid *grid)
{
    for (size_t i = 0; i < grid->rows.count; i++)
        print_row(grid, &grid->rows.items[i]);
    grid->is_begun |= grid->rows.count > 0;
    memset(&grid->rows, 0, sizeof grid->rows);
    arena_release(&grid->cells);
    fflush(stdout);
}

void grid_end(Grid *grid)
{
    grid_flush(grid);
    arena_release(&grid->arena);
    *grid = (Grid){0};
}

static int64_t drawn_ms; // 0 while there is no bar.

void progress_show(const char *label, int64_t done, int64_t total)
{
    const int64_t now_ms = clock_steady_ms();
    if ((drawn_ms && now_ms - drawn_ms < REDRAW_MS && done < total) || !isatty(STDERR_FILENO) ||
        text_equal(getenv("TERM"), "dumb"))
        return;
    drawn_ms = now_ms;
    SCOPED(buffer_free) Buffer line = {0};
    if (total > 0) {
        const double share = MIN((double)done / (double)total, 1);
        buffer_append_byte(&line, '[');
        for (int i = 0; i < BAR_WIDTH; i++)
            buffer_append_byte(&line, i < (int)(share * BAR_WIDTH) ? '#' : '-');
        buffer_printf(&line, "] %3d%%  ", (int)(100 * share));
    }
    screen_escape(&line, bytes_of(label));
    fprintf(stderr, "\r%s\033[K", buffer_string(&line));
}

void progress_clear(void)
{
    if (drawn_ms)
        fputs("\r\033[K", stderr);
    drawn_ms = 0;
}
