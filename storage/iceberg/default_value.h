// Column defaults, from the specification's JSON form of a single value.
#pragma once
#include "base/json.h"
#include "storage/column/column.h"

typedef enum DefaultKind {
    DEFAULT_INITIAL,
    DEFAULT_WRITE,
} DefaultKind;

// One serves all the defaults of a schema.
typedef struct DefaultReader {
    DefaultKind kind;
    size_t implied_size; // Bytes so far that no JSON spelled out, which are limited.
} DefaultReader;

// Appends one slot. A struct's member that the JSON leaves out takes its own default of that kind.
// After ERR_INVALID the column is fit only to be freed.
MUST_USE Status default_value_append(Column *column, const json_t *json, DefaultReader *reader,
                                     Error *err);
