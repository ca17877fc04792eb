// Tells which of a partition's files are already clustered, from their entries alone.
#pragma once
#include "storage/iceberg/fileset.h"
#include "storage/write/ordering.h"

// Files that follow each other in the order.
typedef struct SortedRun {
    FileList files;
    double size;
} SortedRun;

typedef struct SortedRuns {
    VEC(SortedRun *) runs;
    FileList loose; // The files that are in none.
} SortedRuns;

// A run is what one of our sorts left, unless deletes have since worn it down to many small files.
// Large files that an engine sorted make one too, as far as their bounds show them to be apart.
// The result lives in `arena`.
SortedRuns runs_find(FileList files, const Ordering *ordering, int64_t target_size, Arena *arena);

static inline bool file_is_small(const ContentFile *file, int64_t target_size)
{
    return file->size < target_size / 4 * 3;
}
