// Publishes the finished work of a row-preserving service without getting in a writer's way.
//
// 1. A table is quiet when no engine has committed for a while. An engine that rewrites rows fails
//    on its own if files move after it has loaded the table, so where one has lately been at work,
//    loads count too. Our own row writes never count.
// 2. The work is published when the table is quiet, or it has waited its longest, or it is hurried.
// 3. Until then it rides on top of the first engine's commit that it fits. Where loads count, that
//    must itself be a rewrite: another writer's append says nothing of a MERGE under way.
#pragma once
#include "server/jobs/service.h"

// When the table will be quiet if nothing more happens to it.
MUST_USE Status deferral_quiet_time(const Subject *subject, int64_t *out_ms, Error *err);

// Makes the change for `head`; one that adds and removes nothing publishes nothing. It runs in the
// table's turn, on any thread and perhaps several times. When `riding` a writer's reply waits for
// it, so it must fail rather than read a data file or do much.
typedef Status (*ChangeMaker)(void *context, const Output *output, const TableView *head,
                              bool riding, Arena *arena, Change *out, Error *err);

// Zeroed but for the first four members. It must live in the run's arena.
typedef struct Publication {
    Run *run;
    ChangeMaker make;
    void *context;
    bool changes_rows; // For the rare service that is not row-preserving; it must not ride.

    // What it came to.
    int64_t snapshot_id; // Or 0.
    FileTotals added, removed;

    Strings kept;
    Passenger passenger;
} Publication;

// Publishes to the job's branch now. The job's hold on the files that the change adds ends with it.
MUST_USE Status deferral_publish_now(Publication *publication, Error *err);

// The same, or else sets the run's `resume_ms`: the service then returns OK, and calls this again.
// Until it is done, another thread may be calling `make`. A job that was requested does not wait.
MUST_USE Status deferral_publish(Publication *publication, Error *err);
