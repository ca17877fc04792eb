// Values in Iceberg's JSON forms, except that structs are keyed by field name. Floats that JSON
// has no number for are the strings "NaN", "Infinity" and "-Infinity".
#pragma once
#include "storage/column/column.h"

void column_write_json(Buffer *out, const Column *column, size_t slot);
void value_write_json(Buffer *out, const Type *type, Value value); // One that is not null.
