// The query parameters that say how to read a body. Also holds row_source_has_option().
#pragma once
#include "storage/text/csv_rows.h"
#include "storage/text/debezium.h"
#include "storage/text/spelling.h"
#include "storage/write/row_source.h"

typedef struct BodySettings {
    Spelling spelling;
    DebeziumOptions debezium; // If the spelling is Debezium's.
    CsvLayout layout;         // With 0 for what was not given.
    const char *media_type;   // In lower case; empty when there is none.
    const char *charset;      // Or NULL.
} BodySettings;

// `options` may be NULL. A value that its option does not take is ERR_INVALID.
MUST_USE Status body_options_read(const BodyOptions *options, Arena *arena, BodySettings *out,
                                  Error *err);
