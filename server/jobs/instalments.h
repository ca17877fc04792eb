// Carries out a plan of compaction or clustering, worst group first, publishing every so often.
// Each instalment reads the table afresh, and is published so that it yields to writers.
#pragma once
#include "server/jobs/rewriting.h"
#include "storage/services/compact_plan.h"

#define NO_ORDERING "the table has no sort order, and frazil.cluster.by names no column"

// The policy for a subject, with `resting` left to the caller. An order that is ill-formed fails it
// only if it `clusters`. *out borrows from the subject.
MUST_USE Status subject_policy(const Subject *subject, CompactGoal goal, bool clusters,
                               CompactPolicy *out, Error *err);

// Work that a table wants besides the rewriting of data files.
typedef struct Chore {
    const char *what;
    size_t count;
} Chore;

// Plans by the policy, and says when a job should start and why. `chore` counts if nothing is to be
// rewritten. `last` is the service's last job, or NULL.
MUST_USE Status instalments_assess(const Subject *subject, const Job *last, const TableView *view,
                                   const CompactPolicy *policy, Chore chore, Verdict *out,
                                   Error *err);

typedef struct Instalments Instalments;

Instalments *instalments_new(Run *run, bool clusters, FaultTally *tally); // In the run's arena.

// Returns OK with the run's `resume_ms` set if it must be called again. A dry run only counts.
MUST_USE Status instalments_run(Instalments *instalments, Error *err);
