// An Iceberg struct laid out as a Parquet schema, by Appendix A of the table specification.
#pragma once
#include "storage/column/type.h"
#include "storage/parquet/format.h"

// One field on the way from a batch down to a leaf.
typedef struct LeafStep {
    const Field *field;
    const char *path; // For messages.
    size_t child;     // Its place among its parent's fields.
    bool optional;
} LeafStep;

typedef struct WriterLeaf {
    const char *path; // For messages.
    const Field *field;
    const SchemaElement *element;
    size_t width; // Of a plain value: 1 for a boolean until its page packs it, 0 for a byte array.
    uint8_t max_definition, max_repetition;
    // Both lead from below the root to the leaf itself. A list or a map takes two elements.
    const LeafStep *steps;
    size_t step_count;
    const SchemaElement *const *elements;
    size_t element_count;
} WriterLeaf;

typedef struct WriterSchema {
    VEC(const SchemaElement *) elements; // Depth first, from the root.
    VEC(WriterLeaf) leaves;
} WriterSchema;

// *out lives in `arena` and borrows from `type`. A type that Parquet cannot hold is
// ERR_UNSUPPORTED.
MUST_USE Status writer_schema_build(const Type *type, Arena *arena, WriterSchema *out, Error *err);

void writer_schema_describe_decimal(SchemaElement *element, const Type *type);

static inline bool leaf_is_real(const WriterLeaf *leaf)
{
    return leaf->element->physical == PHYSICAL_FLOAT || leaf->element->physical == PHYSICAL_DOUBLE;
}
