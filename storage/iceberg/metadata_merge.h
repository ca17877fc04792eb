// Three-way merges of table metadata, part by part: `ours` and `theirs` both come from `base`. Pure
// functions. A result is held by `arena` and not yet sealed, or is `ours` itself if nothing
// changes. Whether the two sides' rows may be joined is for the caller to judge.
#pragma once
#include "storage/iceberg/metadata.h"

// The format version, location, schemas, specs, sort orders and encryption keys.
bool metadata_same_layout(const Metadata *a, const Metadata *b);
bool snapshot_is_same(const Snapshot *a, const Snapshot *b); // Accepts NULL.
// Whether `metadata` has given out neither its sequence number nor its row ids.
bool snapshot_comes_after(const Snapshot *snapshot, const Metadata *metadata);
// Whether `later` could have come of commits to `metadata` that expired nothing.
bool metadata_follows(const Metadata *later, const Metadata *metadata);
// Whether they differ in no more than main's head, snapshots, statistics, logs and lost refs.
bool metadata_only_history_differs(const Metadata *base, const Metadata *side);

// The layout and the properties. ERR_CONFLICT names what both have changed.
MUST_USE Status metadata_merge_outline(const Metadata *base, const Metadata *ours,
                                       const Metadata *theirs, Arena *arena, const Metadata **out,
                                       Error *err);

// Adds the snapshots that are new in `theirs`, with the numbers and row ids that they have.
const Metadata *metadata_adopt_snapshots(const Metadata *base, const Metadata *ours,
                                         const Metadata *theirs, Arena *arena);

// Branches, tags and statistics. Main goes to `head_id`, which may be NO_SNAPSHOT. ERR_CONFLICT
// names a ref that both have changed, or whose snapshot is not here as they had it. With
// `has_same_rows`, one that was made again under its id will do.
MUST_USE Status metadata_merge_refs(const Metadata *base, const Metadata *ours,
                                    const Metadata *theirs, int64_t head_id, bool has_same_rows,
                                    int64_t now_ms, Arena *arena, const Metadata **out, Error *err);
