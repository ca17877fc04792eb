// Iceberg schemas for the layouts of a source. A column keeps its field id for as long as files
// call it the same, and the table's name mapping is the record of that.
#pragma once
#include "base/map.h"
#include "storage/formats/source.h"

typedef struct Numbering {
    Arena *arena;    // Holds it, and all results.
    json_t *mapping; // The name mapping so far.
    Map taken;       // Field ids.
    int32_t last_member_id, last_inner_id;
} Numbering;

// `table` is NULL for a new one.
MUST_USE Status numbering_open(const Metadata *table, Arena *arena, Numbering *out, Error *err);

typedef struct Numbered {
    const SourceLayout *layout;
    json_t *json;
    const Schema *schema;
    Type relaxed, stored; // With no required field; the second under the names that files use.
} Numbered;

// The key is that of `keyed`, which may be NULL, or the top-level columns in `key`. Its fields are
// made required. A column that files give another id than it has here is ERR_UNSUPPORTED.
MUST_USE Status numbering_apply(Numbering *numbering, const SourceLayout *layout,
                                const Schema *keyed, Strings key, Numbered *out, Error *err);
