// Rewrites data files of one partition as new ones, in the current schema, without their deleted
// rows and with the rest in order. Row lineage is kept.
//
// 1. Every input must hold as many rows as its manifest entry says.
// 2. The outputs must hold exactly the inputs' live rows.
// 3. Where the inputs' manifests count a top-level column's values and nulls, the outputs must
// agree.
// 4. With frazil.compact.verify, the outputs are read back and must give the same checksum.
#pragma once
#include "storage/column/rowset.h"
#include "storage/scan/view.h"
#include "storage/write/output.h"

#include <stdatomic.h>

typedef struct RewriteInput {
    const ContentFile *file;
    const RowSet *dropped; // The rows to leave out, or NULL.
} RewriteInput;

typedef struct Rewrite {
    VEC(RewriteInput) inputs;
    ContentFiles outputs;
} Rewrite;

// Fills in the outputs, in `arena`. A failure names the file at fault, and if that is an input
// that cannot be read faithfully, *out_refused is that input. `cancel` may be NULL.
MUST_USE Status rewrite_files(const Output *output, const TableView *view,
                              const atomic_bool *cancel, Arena *arena, Rewrite *rewrite,
                              const ContentFile **out_refused, Error *err);

// The type that a table's data files are rewritten in: with row lineage from format v3 on.
Type rewrite_type(const TableView *view, Arena *arena);
