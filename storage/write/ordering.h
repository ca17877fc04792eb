// The order that a table is clustered in, and the mark that clustered files carry.
//
// One sort leaves a run: files that follow each other in the order. Iceberg can say that a file is
// sorted, but not that, nor a z-order. So their names end in "-c1-ORDER-RUN.parquet": a version,
// and eight hex digits each for the order and the run. The mark needs no upkeep, and it rolls back
// with the file.
#pragma once
#include "storage/write/placement.h"

typedef struct Ordering {
    Placement placement; // Its parts are those of the order alone, and it has no spec.
    bool is_zorder;
    uint32_t fingerprint;
} Ordering;

// From `cluster_by`, the property's text, or if that is NULL from the sort order. *out is NULL when
// the table has no order, and otherwise lives in `arena` and borrows from the metadata. A column
// that is missing or cannot be compared is ERR_INVALID.
MUST_USE Status ordering_of(const Metadata *metadata, const char *cluster_by, Arena *arena,
                            const Ordering **out, Error *err);

const char *ordering_new_mark(const Ordering *ordering, Arena *arena); // For the files of a run.
const char *file_run_mark(const ContentFile *file); // The end of its path, or NULL.
bool ordering_has_marked(const Ordering *ordering, const ContentFile *file);
