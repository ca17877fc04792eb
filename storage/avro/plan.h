// Decides where each value of an Avro record goes, by Iceberg's Column Projection rules.
#pragma once
#include "storage/avro/schema.h"
#include "storage/column/projection.h"

typedef enum AvroConversion {
    AVRO_AS_IT_IS,
    AVRO_SCALED, // An integer, times `multiplier`, that must fit its column.
    AVRO_DECIMAL,
    AVRO_UUID_TEXT,
    AVRO_CHECKED_BYTES, // They must be UTF-8 for a string, and of the right length for a fixed.
} AvroConversion;

// One field of the projection.
typedef struct AvroNode {
    const Field *field;
    const char *path;
    const AvroType *written; // NULL when the file lacks the field.
    const Column *filler;    // One slot: the value of such a field, and otherwise a null.
    size_t filler_size;
    AvroConversion conversion;
    int64_t multiplier;
    struct AvroNode *children; // One for each field of a nested type.
    // For each field of a written record: its child, or NULL.
    const struct AvroNode **targets;
} AvroNode;

// *out, the node of the whole record, lives in `arena` and borrows from the other arguments.
// Fails with ERR_UNSUPPORTED.
MUST_USE Status avro_plan(const AvroType *schema, const Projection *projection, Arena *arena,
                          const AvroNode **out, Error *err);
