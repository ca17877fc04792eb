// Iceberg's Column Projection rules, as far as they are the same for every file format.
// Failures are ERR_UNSUPPORTED.
#pragma once
#include "storage/column/column.h"
#include "storage/column/name_mapping.h"

// The value of a field that the file lacks: an identity partition value.
typedef struct FieldConstant {
    int32_t field_id;
    Value value;
} FieldConstant;

// Each field comes from the first of: the column with its id, a constant, the column that the
// name mapping gives it, its initial default, null. A required field that ends as null is an
// error, and so is a file with no field ids when there is no mapping; both are ERR_UNSUPPORTED.
// The mapping applies only to columns that have no id.
typedef struct Projection {
    const Type *type;           // A struct. Values are converted to it exactly, or refused.
    const NameMapping *mapping; // Or NULL.
    const FieldConstant *constants;
    size_t constant_count;
    bool by_name; // Match fields to columns of the same name, ignoring ids and the mapping.
} Projection;

// Refuses a file that cannot be matched at all, and types that no codec reads.
MUST_USE Status projection_check(const Projection *projection, bool file_has_ids, Error *err);

const FieldConstant *projection_constant(const Projection *projection,
                                         int32_t field_id); // Or NULL.

// Appends the one value of a field that the file lacks.
MUST_USE Status projection_append_absent(const Projection *projection, const Field *field,
                                         Column *out, Error *err);
