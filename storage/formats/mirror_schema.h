// A table's schema and a file's metrics, in Delta's terms. Results live in `arena`. Safe from any
// thread.
#pragma once
#include "storage/formats/mirror.h"
#include "storage/iceberg/manifest.h"

// Under column mapping, readers go by field id. delta-rs falls back on the physical name where a
// file lacks the id, so that name is one which no file has: it is made from the id and the table's
// UUID.
typedef struct MirrorSchema {
    const Type *type;
    bool is_mapped;
    const char *table_uuid;
} MirrorSchema;

// Adds the features that the columns need, or fails with ERR_UNSUPPORTED.
MUST_USE Status mirror_schema_check(const Type *type, unsigned *features, Error *err);

// Only for a type that passed.
const char *mirror_schema_text(const MirrorSchema *schema, Arena *arena);
const char *mirror_schema_stats(const MirrorSchema *schema, const ContentFile *file, Arena *arena);
