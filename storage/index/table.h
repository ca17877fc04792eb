// The local segments of one key of one table. Threads may share a TableIndex.
//
// 1. Whoever reads segments holds references to them, so replacing one disturbs nobody.
// 2. A manifest is marked only while the table's segments cover all of its live files.
// 3. `mutex` is held briefly, and never across reading data or merging.
#pragma once
#include "storage/iceberg/fileset.h"
#include "storage/index/segment.h"

#include <pthread.h>

// A figure that took work to find, and a hash of what it was found from.
typedef struct Memo {
    uint64_t inputs;
    int64_t value;
} Memo;

typedef struct TableIndex {
    pthread_mutex_t indexing; // Held while files are indexed, so that none is indexed twice.
    pthread_mutex_t mutex;    // Guards the rest; the two totals may be read without it.
    _Atomic int64_t size;     // On disk.
    atomic_size_t mapped;     // Segments, and one more for being loaded at all.

    struct SegmentList *current; // NULL until loaded.
    uint64_t losses;             // How often a file has ceased to be covered.
    struct Marks *marks;
    Memo key_count, spare_weight;

    Arena arena;
    Map unusable; // Locations of stored segments that were found damaged.
} TableIndex;

void table_init(TableIndex *table);
void table_destroy(TableIndex *table);

// Maps the segments on disk and deletes what is unusable, unless it is loaded; true if it was not.
bool table_load(TableIndex *table, const SegmentHome *home);
void table_unload(TableIndex *table); // Only while nobody uses it.

// The rest need a loaded table. Segments in their results are held by `arena`.
Segments table_segments(TableIndex *table, Arena *arena);

// The table's segments, and the data files of the set that they do not cover. Beyond a look at
// the list, it costs only the manifests that no earlier call has found covered.
Segments table_coverage(TableIndex *table, const FileSet *files, Arena *arena,
                        FileList *out_uncovered);

void table_add(TableIndex *table, Segment *segment);
// Replaces segments by `merged`, which may be NULL. If it lacks some of their files, `intact`
// must be a set that has none of those; otherwise it is NULL.
void table_replace(TableIndex *table, Segments old, Segment *merged, const FileSet *intact);
// Deletes those that are marked as damaged, and returns whether there were any.
bool table_discard_damaged(TableIndex *table, Segments segments);

// Reserves the segments for one merge, unless one is reserved or replaced already.
bool table_claim(TableIndex *table, Segments segments);
void table_unclaim(TableIndex *table, Segments segments);
Segments table_unclaimed(TableIndex *table, Arena *arena);

bool table_recall(TableIndex *table, const Memo *memo, uint64_t inputs, int64_t *out);
void table_remember(TableIndex *table, Memo *memo, uint64_t inputs, int64_t value);
