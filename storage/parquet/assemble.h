// Puts the rows of leaves together into the columns of a batch.
#pragma once
#include "storage/parquet/leaf_reader.h"

// Appends `count` rows of a top-level field, given the same rows of each of the plan's leaves.
// Threads may assemble different fields at once. Leaves that contradict each other are
// ERR_CORRUPT, and a null in a required field is ERR_UNSUPPORTED. Errors name the column.
MUST_USE Status assemble_field(const PlanNode *field, const LeafRows *leaves, size_t count,
                               Column *column, Error *err);
