// Sort keys along a z-order curve. It interleaves the values' ranks in a sample rather than their
// own bits, so that each column has the same say whatever its type, range or skew.
// A curve belongs to one thread at a time.
#pragma once
#include "storage/write/placement.h"

typedef struct Curve Curve;

// Over the placement's parts, for about `row_count` rows. It is freed with `arena`.
Curve *curve_open(const Placement *placement, int64_t row_count, Arena *arena);

// Shows it rows, which hold the parts' source fields. All come before the first key is asked for.
void curve_sample(Curve *curve, const Column *batch);

void curve_add_keys(Curve *curve, const Column *batch, Column *keys); // One for each row.
