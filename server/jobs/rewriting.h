// What the services that rewrite files share.
#pragma once
#include "server/jobs/faults.h"
#include "storage/write/rewrite.h"

// The table as a job finds it, and the means to write for it. Every file that it writes is held
// for the job. It must stay where it is.
typedef struct Bench {
    Subject subject;
    TableView view;
    Output output;
    RewriteTools tools;
} Bench;

// Its parts live in `arena`.
MUST_USE Status bench_open(Run *run, Arena *arena, Bench *out, Error *err);

// An arena that may be released early, and otherwise is with the run's.
Arena *run_new_arena(Run *run);

MUST_USE Status subject_open_main(const Subject *subject, TableView *out, Error *err);

// Adds what a commit removed and added to the job's result. `snapshot_id` may be 0.
void run_report_commit(Run *run, int64_t snapshot_id, const FileTotals *removed,
                       const FileTotals *added);
