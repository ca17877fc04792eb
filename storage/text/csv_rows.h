// CSV as datums, on libcsv. An empty cell without quotes is null. Errors name their line.
#pragma once
#include "storage/text/charset.h"
#include "storage/text/datum.h"

typedef struct CsvLayout {
    uint8_t delimiter;
    int64_t header_line;
    bool keeps_spaces; // Around cells that have no quotes.
} CsvLayout;

// Reads each record that is not blank as an array of cells. Closed with `arena`.
RowReader *csv_records_open(TextBody *body, CsvLayout layout, RowSink sink, Arena *arena);
// Reads the records below the header as objects. Closed with `arena`.
RowReader *csv_rows_open(TextBody *body, CsvLayout layout, RowSink sink, Arena *arena);
