// Rewrites a table's deletes now, so that the commit which does it leaves no equality delete.
//
// The work is done outside the table's turn. If a writer has added equality deletes meanwhile, it
// is done again in the turn, where none can be added; but only if it was quick the first time,
// since writers then wait for it. Otherwise what was prepared lands, and another round follows.
#pragma once
#include "server/jobs/faults.h"
#include "storage/services/delete_plan.h"

// Adds to the job's result and its tally. A dry run only counts.
MUST_USE Status conversion_run(Run *run, DeleteGoal goal, FaultTally *tally, Error *err);

// Whether a client that cannot read equality deletes should go on waiting for another version of
// the table, having waited this long: this one has some, and they are about to be converted.
bool conversion_is_near(Workshop *workshop, const Table *table, int64_t waited_ms);
