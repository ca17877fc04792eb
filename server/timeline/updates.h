// What the timeline says of updates that add no snapshot. Pure functions.
#pragma once
#include "server/timeline/timeline.h"

// Adds to `events` one for each rollback and each new tag among the updates, which turned `before`
// into `after`. With `needs_event` and none of those, it adds one that names the updates' kinds.
void updates_describe(const Metadata *before, const Metadata *after, const json_t *updates,
                      Origin origin, bool needs_event, Arena *arena, Events *events);
