// What an expression makes of a row, in the two-valued logic of expression.h.
#pragma once
#include "storage/column/column.h"
#include "storage/iceberg/expression.h"

// False if some part of it is opaque.
bool expression_is_decidable(const Expression *expression);

typedef VEC(int32_t) FieldIds;
void expression_add_fields(const Expression *expression, Arena *arena, FieldIds *out);

// For a decidable expression, and a batch that holds its fields.
bool expression_holds(const Expression *expression, const Column *batch, size_t row);
