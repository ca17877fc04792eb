// The files that have failed a service. Each rests for a time that doubles with its failures, while
// the service goes on with the rest of the table. Safe from any thread.
#pragma once
#include "server/jobs/service.h"

typedef struct KnownFaults {
    SkippedFiles files; // Those that the view still has.
    Map resting;        // The paths of those that are not to be tried yet,
    int64_t retry_ms;   // and when the first of them is; or NEVER_MS.
} KnownFaults;

// *out lives in the subject's arena.
MUST_USE Status faults_load(const Subject *subject, const char *service, const TableView *view,
                            KnownFaults *out, Error *err);
// The same for a job. One that was requested tries every file afresh, so it gets none.
MUST_USE Status faults_load_for(Run *run, const Subject *subject, const TableView *view,
                                KnownFaults *out, Error *err);

// Shows them in the verdict, and has the table looked at again when one may be retried. If only
// files failed the last job, the service as a whole does not wait.
void faults_judge(const KnownFaults *known, const Subject *subject, const Job *last,
                  Verdict *verdict);

// What a job has left out so far. Zero-initialised, nothing; it lives in the run's arena.
typedef struct FaultTally {
    SkippedFiles skipped;
    Faults faults;
} FaultTally;

void tally_add_skipped(FaultTally *tally, Run *run, const SkippedFiles *skipped);
void tally_add_faults(FaultTally *tally, Run *run, const Faults *faults);

// Ends a job that came to `status`: stores the faults and puts them in its result. If there are
// any, the job fails naming the first.
MUST_USE Status tally_finish(const FaultTally *tally, Run *run, Status status, Error *err);

MUST_USE Status faults_forget_branch(Txn *txn, int64_t ref, Error *err);
