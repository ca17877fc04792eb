// JSON as datums, on yajl, which keeps a number's digits as they were written.
#pragma once
#include "storage/text/charset.h"
#include "storage/text/spelling.h"

// Reads objects, one after another or in an array, however they are laid out in lines.
// Errors name their line. The reader is closed with `arena`.
RowReader *json_rows_open(TextBody *body, RowSink sink, Arena *arena);

// The same, but the values need not be objects.
RowReader *json_values_open(TextBody *body, RowSink sink, Arena *arena);

typedef struct JsonParser JsonParser;

// Reads one whole value. *out and *parser are as below.
MUST_USE Status json_read_value(JsonParser **parser, Bytes text, Arena *arena, const Datum **out,
                                Error *err);

// For a nested column: replaces a datum that is text with the JSON value that it holds, or with
// null. That is borrowed until the next call. *parser starts as NULL and is closed with `arena`;
// after a failure it is fit for nothing else.
MUST_USE Status json_unwrap(JsonParser **parser, const Spelling *spelling, Arena *arena,
                            const Datum **datum, Error *err);
