// Table schemas. A Schema is a shared object (base/shared.h).
#pragma once
#include "base/json.h"
#include "storage/column/type.h"

typedef struct Schema {
    int32_t id;
    Type type;            // A struct.
    VEC(int32_t) key_ids; // The identifier fields, ascending.
    int32_t highest_field_id;
    Bytes text;  // Its JSON, with fields that we do not know.
    Bytes shape; // Equal exactly for schemas that differ in no more than their id.
} Schema;

// Checks what holds in every format version. *out is held by `arena`. Fails with ERR_INVALID.
MUST_USE Status schema_from_json(const json_t *json, Arena *arena, const Schema **out, Error *err);

// ERR_INVALID when a type or an initial default needs a later format version.
MUST_USE Status schema_check_version(const Schema *schema, int32_t format_version, Error *err);
