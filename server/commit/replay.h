// Makes snapshots again on another head, under their own ids, with new sequence numbers and row
// ids. The caller has shown that this is safe. Only server/commit uses this.
#pragma once
#include "server/commit/draft.h"
#include "storage/scan/view.h"

// What a snapshot did to its parent.
typedef struct Link {
    const Snapshot *parent, *sent;
    FileList added, removed;
    Origin origin;
    const Properties *summary; // NULL: the snapshot's own.
} Link;

typedef struct Replay {
    const Link *links;
    size_t count;
    bool has_moved;         // The head is not the first link's parent.
    bool has_other_writers; // Rows were changed between the two.
    Strings row_maps;       // Of the rewrites between them, the oldest first.
    int64_t deadline_ms;    // On the steady clock.
} Replay;

// ERR_CONFLICT for a snapshot that cannot be made again in this table.
MUST_USE Status replay_check_snapshot(const Metadata *metadata, const Snapshot *sent, Error *err);

// Adds the snapshots to the draft, and moves no ref. What does not fit is ERR_CONFLICT.
MUST_USE Status replay_links(Draft *draft, const TableView *onto, const Replay *replay, Error *err);
