// The record index: where the row with a key is, in any snapshot. Threads may share an Indexes.
//
// 1. It is a set of immutable segments. Each covers whole data files, known by path, size and row
//    count, and lists their rows' (key hash, file, position) in order.
// 2. An entry counts only if its file is live in the view and its row is not deleted there, so
//    rollbacks, branches and other engines' writes need no repair.
// 3. Before it answers for a view, every live file that no segment covers is indexed.
// 4. Segments are derived data. A lost or damaged one is rebuilt, and never changes a result.
// 5. A key that writers duplicated has several entries. A row with a null in its key has none.
#pragma once
#include "storage/index/key.h"
#include "storage/scan/view.h"

#include <stdatomic.h>

typedef struct Indexes Indexes; // Those of all tables, in one local cache.

// Keeps segments below `folder`, within `budget` bytes as far as the tables in use allow. Reads
// nothing there yet. The first segment that is mapped installs a handler for SIGBUS.
MUST_USE Status indexes_open(const char *folder, int64_t budget, Indexes **out, Error *err);
void indexes_close(Indexes *indexes); // Accepts NULL.

typedef struct IndexLimits {
    int64_t stored_size; // Segments of this many bytes or more are also stored with the table.
    size_t run_rows;     // Rows sorted in memory at once, at 48 bytes each.
} IndexLimits;

#define INDEX_LIMITS_DEFAULT ((IndexLimits){.stored_size = 16 << 20, .run_rows = 1 << 20})
void indexes_set_limits(Indexes *indexes, IndexLimits limits); // Before any other use.

// Drops a table's local segments. Calls in progress are not disturbed.
void indexes_forget(Indexes *indexes, const char *table_uuid);

// The UUIDs of tables whose indexes requests have wanted since the last call, in `arena`.
Strings indexes_take_wanted(Indexes *indexes, Arena *arena);

typedef struct IndexMatch {
    size_t key;              // Which of the keys asked for.
    const ContentFile *file; // Borrowed from the view.
    int64_t position;
} IndexMatch;

typedef VEC(IndexMatch) IndexMatches;

// Every live row with one of the keys, hashed by key_spec_of_view(). Matches come in
// the order of the keys, and for one key newest first: by sequence number, then by position.
// A live file that cannot be read fails the call, naming the file.
MUST_USE Status index_find(Indexes *indexes, const TableView *view, const KeyHash *keys,
                           size_t count, Arena *arena, IndexMatches *out, Error *err);

typedef struct IndexBacklog {
    int64_t unindexed_files, unindexed_rows;
    bool wants_merge;
    int64_t size; // Bytes of the table's local segments.
} IndexBacklog;

// Looks at local segments only, and reads no data file.
MUST_USE Status index_backlog(Indexes *indexes, const TableView *view, IndexBacklog *out,
                              Error *err);
// The same for a request, which is to do without the index if it is far behind.
MUST_USE Status index_backlog_for_request(Indexes *indexes, const TableView *view,
                                          IndexBacklog *out, Error *err);
// Whether it is small enough for a commit or a plan to wait for.
bool index_backlog_is_small(const IndexBacklog *backlog);
// The distinct live keys in the view's files that are indexed so far. It reads every segment,
// unless neither they nor the snapshot have changed since the last call.
MUST_USE Status index_count_keys(Indexes *indexes, const TableView *view, int64_t *out, Error *err);

typedef struct IndexReport {
    int64_t indexed_files, indexed_rows, merged_segments;
    Strings obsolete; // Stored segments that others replace, for the caller to have deleted.
} IndexReport;

typedef struct IndexUpkeep {
    bool may_store;
    bool only_covers;              // Another line of the table's versions does the merging.
    const Metadata *const *others; // Versions whose files must not be dropped either.
    size_t other_count;
    const atomic_bool *cancel;                     // Or NULL.
    void (*on_rows)(void *context, int64_t count); // Told of rows as they are indexed; or NULL.
    void *context;
} IndexUpkeep;

// The index service: covers the view's files, merges segments in tiers, dropping files that no
// branch or tag of the table holds, and stores large segments under <location>/_frazil/index/,
// where a cold cache finds them. A file that cannot be read fails the call after the others are
// indexed. Stops with ERR_CANCELLED once *cancel is set. *out lives in `arena`, also on failure.
// Unless `may_store`, it writes nothing under the location and reports nothing as obsolete.
// An obsolete segment is reported by every call until it is gone.
MUST_USE Status index_maintain(Indexes *indexes, const TableView *view, const IndexUpkeep *upkeep,
                               Arena *arena, IndexReport *out, Error *err);
