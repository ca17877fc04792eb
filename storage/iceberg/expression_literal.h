// The literals of expressions, converted to the type that they are compared with.
#pragma once
#include "base/json.h"
#include "storage/column/value.h"

typedef enum LiteralFit {
    LITERAL_EXACT,
    LITERAL_ABOVE,     // It is above `value`, and the type has nothing between them.
    LITERAL_BELOW,     // The same, below.
    LITERAL_AMBIGUOUS, // Engines differ on what it means.
} LiteralFit;

typedef struct Literal {
    Value value;
    LiteralFit fit;
} Literal;

// `json` is a bare value or a literal object, and `data_type` what a set says of all its members,
// or NULL. *out lives in `arena`. Null, NaN and a literal of an unrelated type are ERR_INVALID.
MUST_USE Status literal_from_json(const json_t *json, const char *data_type, const Type *type,
                                  Arena *arena, Literal *out, Error *err);
