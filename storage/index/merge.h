// Reading several segments as one, in order of key and in memory that does not grow with them.
#pragma once
#include "storage/index/segment.h"

typedef struct Merger Merger; // Belongs to one thread at a time.

Merger *merger_open(Segments inputs, Arena *arena); // Borrows the inputs.
// Ends early when an input is damaged. *out_input is its place among the inputs.
bool merger_next(Merger *merger, SegmentEntry *out, size_t *out_input);

#define ROW_DROPPED INT64_MIN

// What a merge makes of its inputs.
typedef struct MergePlan {
    Segments inputs;
    int64_t **shifts;   // By input and file: what to add to its rows' numbers, or ROW_DROPPED.
    SegmentFiles files; // Of the output.
    int64_t as_of_ms;
} MergePlan;

// *out is held by `arena`. Fails with ERR_CORRUPT only when it has marked an input as damaged.
MUST_USE Status merge_write(const SegmentHome *home, const MergePlan *plan,
                            const atomic_bool *cancel, Arena *arena, Segment **out, Error *err);

// Fails with ERR_CANCELLED once *cancel is set; `cancel` may be NULL.
MUST_USE Status indexing_may_go_on(const atomic_bool *cancel, Error *err);
