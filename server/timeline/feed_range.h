// The way from a feed's start to its end, as the pairs of snapshots that have to be compared.
// Only the feed uses this.
#pragma once
#include "server/timeline/feed.h"

typedef struct Span {
    int64_t before_id, after_id; // NO_SNAPSHOT: no rows.
} Span;

// Changes that are netted together. Our own row-preserving commits lie between its spans.
typedef struct Stage {
    VEC(Span) spans;
    int64_t snapshot_id;
    const Schema *old_schema; // Or NULL. Such a stage removes every row, in this schema.
} Stage;

typedef struct FeedRange {
    VEC(Stage) stages;
    int64_t end_id;
    const Schema *schema;
} FeedRange;

// Fails as feed_open() does. *out lives in `arena`, and borrows from the table.
MUST_USE Status feed_range_find(Db *db, const Table *table, const FeedOptions *options,
                                Arena *arena, FeedRange *out, Error *err);
