// Rewrites data files of one partition as new ones, in the current schema, without their deleted
// rows and with the rest as they came or in a given order. Row lineage is kept.
//
// 1. Every input must hold as many rows as its manifest entry says.
// 2. The outputs must hold exactly the inputs' live rows.
// 3. Where the inputs' manifests count a top-level column's values and nulls, the outputs must
//    agree.
// 4. With frazil.compact.verify, the outputs are read back and must give the same checksum.
// 5. A file that is rewritten alone, as it came, stays sorted and in its run.
#pragma once
#include "storage/column/rowset.h"
#include "storage/scan/view.h"
#include "storage/write/ordering.h"
#include "storage/write/output.h"

#include <stdatomic.h>

// What a job's rewrites have in common.
typedef struct RewriteTools {
    const Output *output;
    const TableView *view;
    const atomic_bool *cancel; // Or NULL.
    size_t memory;             // Bytes for a sort to stay within; may be 0 if there is none.
    const char *spill_folder;
    // May be NULL. Told how many more bytes of the inputs have been dealt with.
    void (*advance)(void *context, double size);
    void *context;
} RewriteTools;

typedef struct RewriteInput {
    const ContentFile *file;
    const RowSet *dropped; // The rows to leave out, or NULL.
} RewriteInput;

typedef struct Rewrite {
    VEC(RewriteInput) inputs;
    const Ordering *ordering;     // Or NULL.
    struct RowMapWriter *row_map; // With an ordering: it is given the order.
    ContentFiles outputs;
} Rewrite;

// Fills in the outputs, in `arena`. A failure names the file at fault, and if it came of reading an
// input, *out_unread is that input.
MUST_USE Status rewrite_files(const RewriteTools *tools, Arena *arena, Rewrite *rewrite,
                              const ContentFile **out_unread, Error *err);

// Reads a file as a rewrite would, and writes nothing.
MUST_USE Status rewrite_try_reading(const RewriteTools *tools, const ContentFile *file, Error *err);

// The type that a table's data files are rewritten in: with row lineage from format v3 on.
Type rewrite_type(const TableView *view, Arena *arena);
