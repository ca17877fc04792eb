// Decides where each projected field's values come from, by Iceberg's Column Projection rules.
#pragma once
#include "storage/parquet/convert.h"
#include "storage/parquet/footer.h"

// A column of the file that has to be read.
typedef struct PlanLeaf {
    const SchemaNode *node;
    const Type *type; // NULL when only its levels are needed.
    Conversion conversion;
    uint8_t slot_definition; // The least level that takes a slot in the column, null or not.
} PlanLeaf;

typedef enum PlanKind {
    PLAN_CONSTANT,
    PLAN_LEAF,
    PLAN_NESTED,
} PlanKind;

typedef struct PlanNode {
    PlanKind kind;
    const Field *field;
    const char *path;
    const Column *constant; // One slot, or NULL for null.
    // The leaf with its values, or one whose levels give a nested field's nulls and lengths.
    // A struct whose `definition` is 0 needs none.
    size_t leaf;
    uint8_t repetition;       // The greatest level that starts a slot,
    uint8_t slot_definition;  // and the least that takes one.
    uint8_t definition;       // The least level at which it is not null,
    uint8_t entry_definition; // and at which a list or a map is not empty.
    const struct PlanNode *children;
} PlanNode;

typedef struct Plan {
    const PlanNode *fields; // One for each field of the projection.
    VEC(PlanLeaf) leaves;
    size_t constant_size; // Bytes a row that constants add.
    bool has_nested;
} Plan;

// *out lives in `arena`, and borrows from the file and the projection. Fails with ERR_UNSUPPORTED.
MUST_USE Status plan_projection(const ParquetFile *file, const Projection *projection, Arena *arena,
                                Plan *out, Error *err);
