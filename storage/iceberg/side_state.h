// Side state is what a table needs and its data files cannot tell, such as a deleted key's place
// in the order of events. It lives in files that a snapshot's summary names, so it commits and
// rolls back with the rows. The coordinator copies the names into each new snapshot, whoever makes
// it, so that no expiry can cut the link.
#pragma once
#include "storage/iceberg/metadata.h"

#define SIDE_STATE_KEY "frazil.side-state" // Locations, one to a line.

// That key's value, or NULL if it is empty or there is no snapshot.
const char *side_state_in(const Snapshot *snapshot);
// The files that this snapshot itself names. The result lives in `arena`.
Strings side_state_named_by(const Snapshot *snapshot, Arena *arena);

// Those of the snapshot, which may be NULL, or else of its nearest ancestor that has the key.
Strings side_state_of(const Metadata *metadata, const Snapshot *snapshot, Arena *arena);
void side_state_set(Properties *summary, Strings files, Arena *arena);

// A new name for a file of this kind.
const char *side_state_location(const Metadata *metadata, const char *kind, Arena *arena);
bool side_state_is_kind(const char *location, const char *kind);
