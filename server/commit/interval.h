// What landed on a branch between a writer's parent and the head. Only server/commit uses this.
#pragma once
#include "server/commit/draft.h"
#include "storage/scan/view.h"

typedef struct Step {
    const Snapshot *snapshot; // One that has left the metadata has its ids and its list alone.
    bool is_row_preserving;   // By our own records, not by its label.
    const char *row_map;      // Or NULL.
} Step;

typedef struct Interval {
    const Snapshot *base; // The writer's parent; NULL if it has none.
    VEC(Step) steps;      // From the head back to the child of `base`.
    bool changes_rows;    // Some step is not row-preserving.
} Interval;

// *out lives in the draft's arena. A parent that is no ancestor of `head` is ERR_CONFLICT. It may
// have expired since the writer loaded it: its files stay for the grace period.
MUST_USE Status interval_find(const Draft *draft, int64_t parent_id, const Snapshot *head,
                              Interval *out, Error *err);

// The snapshot before a step; NULL for a first one.
const Snapshot *interval_before(const Interval *interval, size_t step);

// The data files that a change removes or deletes rows from, as keys of *out, in `arena`.
MUST_USE Status paths_touched(const TableView *view, FileList added, FileList removed, Arena *arena,
                              Map *out, Error *err);

// Always ERR_CONFLICT, saying which step changed rows, and which of the paths it touched too.
MUST_USE Status interval_blame(const TableView *head, const Interval *interval, const Map *paths,
                               Error *err);
