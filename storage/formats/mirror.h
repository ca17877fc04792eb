// A mirror: a read-only Delta log at a table's location, over the table's own data files.
//
// 1. A version has exactly the rows of one snapshot, under one schema. Where Delta readers would
//    see anything else, the version has no files and a reader feature that nobody knows, so that
//    they fail rather than read wrong or stale rows.
// 2. The log is the only state. A commit is written whole and only if absent, after the vector
//    files that it names, so a crash or a second writer leaves a log that can be carried on.
// 3. What a commit removes is taken from the log, and never worked out from a snapshot.
// 4. A log whose newest commit is not ours, for this table, is never written to or deleted from.
// 5. Files of the log go only once a checkpoint covers them, and the newest commit goes last.
//
// Our own format, version 1, is the member "frazil" of each commitInfo (mirror_mark.h) and the
// names of the vector files (mirror_vectors.h). Nothing here is shared between threads.
#pragma once
#include "storage/iceberg/snapshot.h"
#include "storage/store/store.h"

#define MIRROR_VECTOR_FOLDER "_frazil/mirror"

// Where a mirror lies, and what only its caller may decide or do.
typedef struct MirrorSite {
    Store *store;
    const char *location; // The table's: canonical, with no slash at the end.
    const char *table_uuid;
    int64_t checkpoint_interval;
    Status (*may_write)(void *context, Error *err); // Asked before each commit and checkpoint.
    // Both are NULL while nothing may be deleted. One deletes at once, the other after a grace.
    Status (*erase)(void *context, Strings files, Error *err);
    Status (*discard)(void *context, Strings files, Error *err);
    void *context;
} MirrorSite;

typedef struct MirrorVector {
    const char *text; // NULL: there is none.
    int64_t offset;   // In its file; 0 if the text is the vector.
    int64_t size, cardinality;
} MirrorVector;

// An `add` action.
typedef struct MirrorFile {
    const char *uri; // Relative to the table.
    int64_t size, modified_ms;
    const char *stats;
    MirrorVector vector;
} MirrorFile;

enum {
    FEATURE_VECTORS = 1,
    FEATURE_MAPPING = 2,
    FEATURE_NAIVE_TIMESTAMPS = 4,
    FEATURE_STOPPED = 8,
};

// The `protocol` and `metaData` actions.
typedef struct MirrorDefinition {
    unsigned features;
    const char *id, *schema;
    int64_t created_ms, last_column_id;
} MirrorDefinition;
