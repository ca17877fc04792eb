// A Change says which files a snapshot adds and removes. It can be turned into manifests on top of
// any head that still holds what it removes.
#pragma once
#include "storage/iceberg/fileset.h"

// In the summary of a snapshot whose writer removed whole files, which a rebase had to turn into
// deletes. The writer meant those rows to be gone, so their files are compacted next.
#define COMPACT_NEXT_KEY "frazil.compact-next"

// A manifest of the parent whose entries are to be sorted by partition with others of their kind.
typedef struct Regrouped {
    const char *path;
    size_t entries;
    size_t entries_each; // About how many each of the new manifests should hold.
} Regrouped;

typedef VEC(Regrouped) Regrouping;

typedef struct Change {
    const char *operation;    // append, replace, overwrite or delete.
    int64_t snapshot_id;      // 0: a new one.
    const int32_t *schema_id; // NULL: the current schema's. -1: none.
    Properties summary;       // Keys besides the counts, which are worked out.
    ContentFiles added;       // Data and delete files. A sequence number that is set is kept.
    FileList removed;
    Regrouping regrouped;
} Change;

static inline bool change_is_empty(const Change *change)
{
    return !change->added.count && !change->removed.count && !change->regrouped.count;
}

// Writes the manifests and the list of a snapshot that makes the change to `parent` (or NULL),
// whose files are `files`. Removed files get DELETED entries, and small manifests are merged as
// they accumulate. *out, held by `arena`, is the snapshot's JSON. Every file that may have been
// written joins `written`, also on failure. A removed file that is not live is ERR_CONFLICT.
MUST_USE Status change_write_snapshot(Store *store, const Metadata *metadata,
                                      const Snapshot *parent, const FileSet *files,
                                      const Change *change, int64_t now_ms, Arena *arena,
                                      Strings *written, json_t **out, Error *err);

// Also removes the delete files of `files` that will apply to no data file after the change.
void change_drop_idle_deletes(Change *change, const FileSet *files, Arena *arena);
