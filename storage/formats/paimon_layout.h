// The schemas of a Paimon table, and its partition values.
#pragma once
#include "storage/formats/source.h"

typedef struct PaimonKey {
    const char *name; // As stored.
    const Type *type;
    int width; // Of a number, in bytes. 0: the layout is not partitioned by it.
} PaimonKey;

typedef struct PaimonLayout {
    SourceLayout layout;
    VEC(PaimonKey) partition_keys;
    VEC(Type) schemas; // By id; the last is the layout's.
} PaimonLayout;

// Reads schemas 0 to `newest`. A table with a primary key, or an option or a type that cannot be
// honoured, is ERR_UNSUPPORTED. Results live in `arena`.
MUST_USE Status paimon_layout(const SourceQuery *query, int64_t newest, Arena *arena,
                              PaimonLayout *out, Error *err);
// As SourceFile.stored, for a file that was written in this schema.
MUST_USE Status paimon_stored_as(const PaimonLayout *layout, size_t schema_id, Arena *arena,
                                 Type *out, Error *err);
// `row` is a manifest's _PARTITION.
MUST_USE Status paimon_partition(const PaimonLayout *layout, Bytes row, Arena *arena,
                                 Properties *out, Error *err);
