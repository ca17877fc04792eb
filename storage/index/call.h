// One call into the index for one view, and the steps that such calls are made of.
// A call belongs to one thread.
#pragma once
#include "storage/index/index.h"
#include "storage/index/table.h"

#define DAMAGE_ROUNDS_MAX 5 // A cache that spoils fresh segments this often is broken.

typedef struct IndexCall {
    const TableView *view;
    KeySpec key;
    SegmentHome home;
    const char *home_id; // A hash of the definition, in hex.
    TableIndex *table;   // Loaded.
    IndexLimits limits;
    Arena *arena; // Of the call.

    const atomic_bool *cancel; // Or NULL.
    const IndexUpkeep *upkeep; // Or NULL.
    IndexReport report;
    bool grew;           // It has mapped or written something, so the cache may have to shrink.
    bool serves_request; // See indexes_take_wanted().
    const Map *held;     // See tiers_held_files().
} IndexCall;

// cache.c. The table stays loaded and on disk until `arena` is released.
MUST_USE Status call_begin(Indexes *indexes, const TableView *view, Arena *arena, IndexCall **out,
                           Error *err);

// The `home_id` that a call for this view would have.
MUST_USE Status call_home_id(const TableView *view, Arena *arena, const char **out, Error *err);

// build.c. Segments, held by `arena`, that cover all of the view whatever happens to the table's
// own meanwhile. A file that cannot be read fails it after the others are indexed.
MUST_USE Status cover_view(IndexCall *call, Arena *arena, Segments *out, Error *err);

// stored.c. Fetches the stored segments that are worth it for covering these files. They join both
// the table and *segments. Failures are only logged, since the files can still be indexed.
void stored_fetch(IndexCall *call, FileList files, Arena *arena, Segments *segments);
// Stores large segments, and reports the obsolete ones in `arena`.
MUST_USE Status stored_update(IndexCall *call, Arena *arena, Error *err);

// tiers.c.
bool tiers_want_merge(IndexCall *call);
// Merges until none is due. A damaged segment is discarded, and may leave files uncovered.
MUST_USE Status tiers_merge(IndexCall *call, Error *err);
// Merges only if the table has far too many segments, as it does when no service tends it.
void tiers_relieve(IndexCall *call);
// The ids of the data files in the view or in the head of any branch or tag.
MUST_USE Status tiers_held_files(IndexCall *call, const Map **out, Error *err);

// Adds the ids of the data files among these to the map.
void file_ids_add(Map *ids, FileList files, Arena *arena);
