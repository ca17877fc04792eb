// Hands the largest parts of a compaction or a clustering to Spark, a partition at a time.
//
// 1. Spark commits as any engine does, so a rewrite that loses a race changes nothing, and fails.
// 2. The snapshots that it makes are noted, so that their files are not taken for small or
//    unsorted ones and handed over again.
#pragma once
#include "server/jobs/rewriting.h"
#include "storage/services/compact_plan.h"

// For CompactPolicy.delegated. *out lives in the subject's arena.
MUST_USE Status delegation_load(const Subject *subject, const Map **out, Error *err);

// Takes out of the plan the groups of the partitions that Spark should have, and has it rewrite
// those. The bench is the one that the plan was made on. A dry run only counts them. After a
// failure, the rest of the plan can still be carried out.
MUST_USE Status delegation_run(Run *run, const Bench *bench, const CompactPolicy *policy,
                               CompactPlan *plan, Error *err);

MUST_USE Status delegation_forget_table(Txn *txn, int64_t ref, const char *uuid, Error *err);
