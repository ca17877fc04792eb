// Field ids for files that carry none: one level of `schema.name-mapping.default`.
#pragma once
#include "base/arena.h"

typedef struct MappedField MappedField;

typedef struct NameMapping {
    const MappedField *fields;
    size_t count;
} NameMapping;

struct MappedField {
    Strings names;
    int32_t field_id;     // -1: the column is not in the table.
    NameMapping children; // "element" for a list; "key" and "value" for a map.
};

// *out lives in `arena`. Fails with ERR_INVALID.
MUST_USE Status name_mapping_parse(const char *json, Arena *arena, NameMapping *out, Error *err);
const MappedField *name_mapping_find(const NameMapping *mapping, const char *name); // Or NULL.
