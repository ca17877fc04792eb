// New versions of table metadata, from the requirements and updates of the REST specification.
// Pure functions: they touch no file. Results are held by `arena`, and JSON is borrowed for the
// call. A malformed or impossible request is ERR_INVALID; one that lost a race is ERR_CONFLICT.
#pragma once
#include "storage/iceberg/metadata.h"

// Checks a JSON array of requirements. `base` is NULL for a table that does not exist.
// A malformed requirement is reported even when an earlier one fails.
MUST_USE Status requirements_check(const Metadata *base, const json_t *requirements, Error *err);
bool requirements_assert_create(const json_t *requirements);

// Refuses an update of an unknown kind. Ask this before the requirements: a request that can never
// work should not look like a conflict, which its sender would try again.
MUST_USE Status updates_check(const json_t *updates, Error *err);

// Applies a JSON array of updates in order. *out is `base` itself when nothing changes, and is
// otherwise not yet sealed; it may be the base of further updates. A NULL base builds a new table
// and keeps the ids that the updates give.
MUST_USE Status metadata_update(const Metadata *base, const json_t *updates, int64_t now_ms,
                                Arena *arena, const Metadata **out, Error *err);

// `base` with a snapshot that it once had, in its old place. Not yet sealed.
const Metadata *metadata_restore_snapshot(const Metadata *base, const Snapshot *snapshot,
                                          Arena *arena);

typedef struct NewTable {
    const char *uuid, *location;
    const json_t *schema;
    const json_t *spec, *sort_order; // Or NULL.
    Properties properties;           // May hold "format-version".
    bool keeps_ids;                  // Its files already have them.
} NewTable;

// The format version that a new table's properties ask for, or the default.
MUST_USE Status new_table_format_version(const Properties *properties, int32_t *out, Error *err);

// The first version of a table, with fresh field ids unless it keeps them. Not yet sealed.
MUST_USE Status metadata_create(const NewTable *table, int64_t now_ms, Arena *arena,
                                const Metadata **out, Error *err);

// Makes `draft` the successor of the stored version `previous` (NULL for a new table): logs that
// one's file, trims the log, picks a new file name and builds the text.
const Metadata *metadata_seal(const Metadata *draft, const Metadata *previous, Arena *arena);
// A stored version as a client is to see it: the same file, with these properties in its text.
const Metadata *metadata_disguise(const Metadata *stored, Properties overrides, Arena *arena);

// Builds only the text, for a staged table.
const Metadata *metadata_stage(const Metadata *draft, Arena *arena);

// Gives a set-snapshot-ref update the retention settings that the ref has.
void update_put_retention(json_t *update, const SnapshotRef *ref);
