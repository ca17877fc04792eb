// What an expression makes of a manifest or a file, told from metadata alone.
//
// 1. MATCH_NONE is never said of what holds a matching row. Whatever is missing or doubtful, such
//    as the metrics of a column that a file may lack and fill with its default, decides nothing.
// 2. MATCH_ALL holds in SQL's logic too: it never rests on how null or NaN compares.
#pragma once
#include "storage/iceberg/expression.h"
#include "storage/iceberg/manifest.h"

typedef enum Match {
    MATCH_NONE,
    MATCH_SOME, // Or it cannot be told.
    MATCH_ALL,
} Match;

// An expression with its tests projected onto one spec. Immutable; threads may share it.
typedef struct Pruner Pruner;

// Lives in `arena`, and borrows the rest. `partition_type` is metadata_partition_type()'s.
const Pruner *pruner_new(const Expression *expression, const PartitionSpec *spec,
                         const Type *partition_type, Arena *arena);

// Both are for what was written under the pruner's spec.
Match pruner_match_manifest(const Pruner *pruner, const ManifestFile *manifest);
Match pruner_match_file(const Pruner *pruner, const ContentFile *file);

// Appends, as JSON, what is left of the expression for the rows of this file.
void pruner_write_residual(const Pruner *pruner, const ContentFile *file, Buffer *out);

// False when the metrics prove that the files have no value of this field in common.
bool files_may_share_value(const ContentFile *a, const ContentFile *b, const Field *field);
