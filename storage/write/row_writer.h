// Writes rows as a table's data files, one partition at a time and in its sort order, so memory
// grows neither with the rows nor with the partitions. It belongs to one thread at a time.
#pragma once
#include "storage/write/output.h"
#include "storage/write/placement.h"
#include "storage/write/sorter.h"

typedef struct RowWriter RowWriter;

// `type` is the schema's, perhaps with row lineage. The files' entries live in `arena`, and the
// other arguments must last until the writer is finished.
RowWriter *row_writer_open(const Output *output, const Placement *placement, const Type *type,
                           const char *spill_folder, Arena *arena);

// Use one of these two: for rows in any order, and for rows sorted by their placement's keys.
MUST_USE Status row_writer_add(RowWriter *writer, const Column *batch, Error *err);
MUST_USE Status row_writer_add_sorted(RowWriter *writer, SortedReader *reader, Error *err);

MUST_USE Status row_writer_finish(RowWriter *writer, ContentFiles *out, Error *err); // Appends.
