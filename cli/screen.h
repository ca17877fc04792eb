// What commands print. Whatever came from a server or a file goes through here, so that a terminal
// shows its control characters and does not obey them.
#pragma once
#include "base/buffer.h"

#include <stdio.h>

// Spells controls, and marks that reorder text, as JSON does: \u001b. So JSON stays JSON.
void screen_escape(Buffer *out, Bytes text);
PRINTF_LIKE(2, 3) void screen_say(FILE *out, const char *format, ...); // One such line.

const char *screen_size(int64_t bytes, Arena *arena);   // 1.5 MiB
const char *screen_time(int64_t time_ms, Arena *arena); // 2026-03-31T22:31:08Z

// Aligned columns on standard output. Columns of numbers are aligned to the right. Rows may go on
// being added after a flush, and columns then only widen. Zero-initialised, it is empty.
typedef struct Grid {
    bool has_titles; // The first row.
    Arena cells;
    VEC(Strings) rows;
    Arena arena;
    VEC(struct GridColumn) columns;
    bool is_begun;
} Grid;

void grid_start_row(Grid *grid);
void grid_add(Grid *grid, Bytes text);
void grid_add_row(Grid *grid, const char *const *cells); // NULL ends them.
#define GRID_ROW(grid, ...) grid_add_row((grid), (const char *const[]){__VA_ARGS__, NULL})
void grid_flush(Grid *grid);
void grid_end(Grid *grid); // Flushes and frees.

// A bar on standard error, if that is a terminal. With no total there is only the label.
void progress_show(const char *label, int64_t done, int64_t total);
void progress_clear(void);
