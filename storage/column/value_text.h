// Primitive values as the text of Iceberg's JSON forms, without the quotes: ISO dates and times,
// plain decimals, hex for bytes.
#pragma once
#include "storage/column/value.h"

// `value` is not null. Floats take the fewest digits that read back the same.
void value_format(Buffer *out, const Type *type, Value value);

// Exact or refused: ERR_INVALID quotes the text and says what was expected. Bytes are borrowed
// from `text` or live in `arena`.
MUST_USE Status value_parse(const Type *type, Bytes text, Arena *arena, Value *out, Error *err);
