// Prints a reply of NDJSON as it arrives: as aligned columns, or under --json as it is. Values keep
// their digits, which they would not on a trip through jansson.
#pragma once
#include "cli/client.h"
#include "cli/screen.h"

typedef struct RowPrinter {
    bool json;
    bool is_upright; // A line for each column, which suits a single row.
    int64_t rows;
    // The rest is its own, and starts as zeroes.
    bool is_garbled;
    Buffer line, names;
    Grid grid;
    Arena arena;
    struct JsonParser *parser;
} RowPrinter;

// Makes the call and prints its rows. A printer may serve several calls.
MUST_USE Status printer_call(RowPrinter *printer, const Target *target, HttpCall call, Arena *arena,
                             HttpAnswer *out, Error *err);
void printer_end(RowPrinter *printer);
