// Turns Debezium's change events, as envelopes or flattened, into rows that say what they do.
// It belongs to one thread at a time, and after a failure is fit only to be closed.
#pragma once
#include "storage/text/connect.h"

#define DEBEZIUM_PLACEHOLDER "__debezium_unavailable_value"

typedef struct DebeziumOptions {
    bool by_arrival; // Rows get no log position.
    bool ignores_truncate;
    const char *placeholder; // What stands for a value that an update left as it was.
} DebeziumOptions;

// The last truncate of a body.
typedef struct Truncation {
    bool is_given;
    int64_t line;
    int64_t rows_before; // Of the body's.
    char position[128];  // Or empty.
} Truncation;

// What a pass over records has found besides their rows.
typedef struct RecordNotes {
    int64_t rows;
    int64_t idle; // Records that gave no row and are no truncate, such as heartbeats.
    Truncation truncation;
    Strings key; // The fields of the first record key that has any.
} RecordNotes;

// The table that rows are for. Zero-initialised, they are for a survey, and keep all columns.
typedef struct RecordTarget {
    const Type *type;
    Strings key; // The top-level columns that are or hold the key.
} RecordTarget;

typedef struct Debezium Debezium;

// Closed with `arena`. The other arguments must last as long. Unless it `may_mix` them, envelopes
// and flattened records do not go together, and whichever comes second is refused.
Debezium *debezium_open(const DebeziumOptions *options, RecordTarget target, RowSink sink,
                        RecordNotes *notes, bool may_mix, Arena *arena);

// A tombstone has no value. Errors start with `line_word` and the line.
MUST_USE Status debezium_take(Debezium *debezium, Payload key, Payload value, const char *line_word,
                              int64_t line, Error *err);

// Adds the columns that a record's key names to a row that is being built. A key that is one bare
// value, or has one field that names no column, stands for a table's one key column.
MUST_USE Status record_key_copy(const Datum *key, const RecordTarget *target, DatumTree *row,
                                Error *err);
