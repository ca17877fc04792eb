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
// So do the files of a snapshot that sorted them for us: `delegated`, or NULL, maps the ids of
// those to the fingerprints of their orders, both as int64_t. The result lives in `arena`.
SortedRuns runs_find(FileList files, const Ordering *ordering, const Map *delegated,
                     int64_t target_size, Arena *arena);

const int64_t *file_delegated_ordering(const ContentFile *file, const Map *delegated); // Or NULL.

static inline bool file_is_small(const ContentFile *file, int64_t target_size)
{
    return file->size < target_size / 4 * 3;
}
