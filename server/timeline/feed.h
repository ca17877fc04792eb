// A table's changes between two snapshots, as column batches, in bounded memory. A feed belongs to
// one thread at a time. To follow a table, load it, open a feed from where the last one ended, and
// read it to its end.
//
// 1. Applied in order to the rows of the start, the changes give the rows of the end, whoever wrote
//    the table and however. That holds for a start that is no ancestor of the end, too.
// 2. A row that a commit merely copied yields nothing, and our own row-preserving commits are not
//    even read.
// 3. In one commit a key's -D rows come first, each -U directly before its +U, and +I rows last.
//    Without a key there are only -D rows and then +I rows. -U and -D carry the whole old row.
#pragma once
#include "server/catalog/catalog.h"
#include "storage/index/index.h"
#include "storage/write/row_source.h"

typedef enum FeedMode {
    FEED_CDC,    // Every commit's changes, in commit order.
    FEED_LATEST, // The net change of the whole range: +U or -D for each key that differs.
} FeedMode;

typedef struct FeedOptions {
    FeedMode mode;
    int64_t from_id;    // Changes after it. NO_SNAPSHOT: from the earliest snapshot's rows on.
    const char *branch; // Whose head is the end; NULL for main.
    const Snapshot *to; // Or NULL: the end instead, whose schema the rows then have.
    size_t max_commits; // Ends the range early, after so many that may change rows. 0: no limit.
    // Where a replace leaves old rows that the feed's schema cannot hold, they come in their own.
    // Without this, such a range is ERR_UNSUPPORTED.
    bool allows_old_schema;
    const char *spill_folder;
    Indexes *indexes; // FEED_LATEST needs it.
    // Asked now and then; true fails the read with ERR_CANCELLED. May be NULL.
    bool (*should_stop)(const void *context);
    const void *context;
} FeedOptions;

// Places to start from. Each takes a NULL branch as main, and fails as feed_open() does.
MUST_USE Status feed_find_head(const Table *table, const char *branch, int64_t *out, Error *err);
// The branch's head at that time; NO_SNAPSHOT if that was before its first commit.
MUST_USE Status feed_start_at(Db *db, const Table *table, const char *branch, int64_t time_ms,
                              int64_t *out, Error *err);
MUST_USE Status feed_check_start(Db *db, const Table *table, const char *branch, int64_t from_id,
                                 Error *err);

typedef struct Feed Feed;

// Finds the range, and reads no file. ERR_GONE, which names the earliest snapshot, means that the
// start has expired; a missing branch is ERR_NOT_FOUND. *out is closed with `arena`, and the table
// and the options' strings must last as long.
MUST_USE Status feed_open(Catalog *catalog, const Table *table, const FeedOptions *options,
                          Arena *arena, Feed **out, Error *err);

// The next feed's `from_id`; NO_SNAPSHOT while the branch has no snapshot.
int64_t feed_end_id(const Feed *feed);
// Whether the range is known to change no row. Its end may still differ from its start.
bool feed_is_empty(const Feed *feed);
// The table's current schema, unless the options gave an end.
const Schema *feed_schema(const Feed *feed);
const Type *feed_type(const Feed *feed); // That of its batches.

typedef struct FeedBatch {
    // A struct with the fields of feed_schema(). All are optional, since old rows may lack them.
    const Column *rows;
    const uint8_t *ops;  // A RowOp for each row, never ROW_AS_ASKED. No batch ends with a -U.
    int64_t snapshot_id; // That the changes lead to. In FEED_LATEST, always the range's end.
} FeedBatch;

// The next changes; none only at the end. *out is borrowed until the next call. After a failure
// the feed cannot be read further.
MUST_USE Status feed_read(Feed *feed, FeedBatch *out, Error *err);
