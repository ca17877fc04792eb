// What the last job of the mirror service has said of a table's Delta log, and so how far cleaning
// may go. The log itself holds all else.
//
// 1. A job notes when the newest file in the table's queue was released, and only then reads the
//    table. It clears that time once no version of the log is of a snapshot that has expired.
// 2. While a table may have a log, only what was released by a cleared time is deleted. So a file
//    outlasts every version that names it, whoever expires its snapshot.
#pragma once
#include "server/jobs/service.h"

#define MIRROR_SERVICE "mirror"
#define NOT_CLEARED INT64_C(-1)

typedef struct MirrorReport {
    bool is_complete;          // There was a job, and it completed.
    const char *metadata_file; // The table's version that it saw.
    const char *location;      // The table's, then.
    int64_t version, oldest;   // Of the log that it left; -1 if none.
    int64_t snapshot_id;       // Of its newest version, or NO_SNAPSHOT. Only written.
    int64_t cleared_ms;
    const char *obstacle; // Why the table is not mirrored, or NULL.
} MirrorReport;

void mirror_report_write(const MirrorReport *report, json_t *result);
MirrorReport mirror_report_read(const Job *last, Arena *arena); // `last` may be NULL.

// Files that were released after *out_ms must stay; it is NEVER_MS for a table with no mirror.
// The subject may be of any catalog ref: the log is main's.
MUST_USE Status mirror_cleared_until(const Subject *subject, int64_t *out_ms, Error *err);
