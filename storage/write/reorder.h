// Puts rows in a table's clustering order, spilling what does not fit, and tells where each came
// from. It belongs to one thread at a time.
#pragma once
#include "storage/write/ordering.h"

typedef struct Reorder Reorder;

// For about `row_count` rows of `type`, in about `memory` bytes. It is closed with `arena`, and the
// other arguments must last as long.
Reorder *reorder_open(const Ordering *ordering, const Type *type, int64_t row_count,
                      const char *spill_folder, size_t memory, Arena *arena);

// The columns that reorder_sample() must be shown, for all rows, before the first is added; or NULL
// if the order needs no sample.
const Type *reorder_sample_type(const Reorder *reorder);
void reorder_sample(Reorder *reorder, const Column *batch);

MUST_USE Status reorder_add(Reorder *reorder, const Column *batch, Error *err);

// The next rows, none only at the end, and for each how many were added before it. Both are
// borrowed until the next call. No row may be added afterwards.
MUST_USE Status reorder_read(Reorder *reorder, Column *out, const int64_t **out_ordinals,
                             Error *err);
