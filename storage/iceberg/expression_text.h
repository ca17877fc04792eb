// Expressions as people write them in a property: Iceberg's JSON, or SQL's spelling of the same.
#pragma once
#include "base/json.h"

// The SQL form has AND, OR, NOT and parentheses over a column's comparison with a literal,
// IS [NOT] NULL, IS [NOT] NAN, [NOT] IN (…), [NOT] BETWEEN … AND … and [NOT] LIKE 'prefix%'.
// *out, held by `arena`, is for expression_bind(). Fails with ERR_INVALID.
MUST_USE Status expression_parse(const char *text, Arena *arena, json_t **out, Error *err);
