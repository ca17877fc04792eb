// What a table service is: a way to tell whether a table needs it, and a way to run it.
#pragma once
#include "server/catalog/policy.h"
#include "server/commit/coordinator.h"
#include "server/jobs/job_log.h"
#include "server/jobs/loads.h"
#include "server/jobs/schedule.h"
#include "storage/iceberg/settings.h"
#include "storage/index/index.h"
#include "storage/services/screen.h"

typedef struct SparkOptions {
    const char *program; // spark-sql, or NULL to hand nothing over.
    Strings arguments;
    const char *catalog; // What Spark calls this one.
} SparkOptions;

// What services work with. Threads may share it.
typedef struct Workshop {
    Catalog *catalog;
    Coordinator *coordinator;
    Indexes *indexes;
    const char *spill_folder;
    const char *window; // For tables with no frazil.services.window.
    Loads *loads;
    Leases *leases;
    SparkOptions spark;
} Workshop;

// A table as a service sees it. Its parts live in `arena`.
typedef struct Subject {
    Workshop *workshop;
    Arena *arena;
    Table table;
    Properties properties; // The table's own, over the policies that it inherits.
    Properties origins;    // As in Policy.
    Settings settings;     // Read from the properties.
    int64_t now_ms;
} Subject;

MUST_USE Status subject_load(Workshop *workshop, int64_t ref, const char *uuid, Arena *arena,
                             Subject *out, Error *err);
// The catalog through which its files are read (server/catalog/confinement.h).
MUST_USE Status subject_confine(const Subject *subject, Catalog **out, Error *err);
// Sets what the other catalog refs mean for its index.
MUST_USE Status subject_share_index(const Subject *subject, IndexUpkeep *upkeep, Error *err);

bool subject_has_services(const Subject *subject); // Whether scheduled ones run.
bool subject_is_following(const Subject *subject); // It is imported again on a schedule.
const char *subject_window(const Subject *subject);

typedef struct Verdict {
    int64_t run_ms;      // When the service should run; NEVER_MS if it has nothing to do.
    const char *reason;  // Why it should, or why not.
    int64_t deadline_ms; // For the job.
    int64_t total;       // Of the job's progress, if that is known already.
    SkippedFiles skipped;
    bool skips_back_off; // The last job failed only on files, which wait on their own.
} Verdict;

// A job on a worker. It belongs to that thread, but for the atomic members.
typedef struct Run {
    Workshop *workshop; // Its own, whose catalog's database is fenced (job_log.h).
    Job job;
    Arena arena;
    atomic_bool cancel;
    atomic_bool hurry; // Stop waiting for quiet.
    _Atomic int64_t done, total;
    size_t memory_budget;
    json_t *result; // An object for the service to fill, held by the arena.
    // A service that sets `resume_ms` and returns OK gives up its worker, and is called again at
    // that time with the same `state`.
    int64_t resume_ms;
    void *state;
} Run;

// The table's branch as the job sees it. A job that was requested reads the store afresh.
MUST_USE Status run_open_view(Run *run, const Subject *subject, TableView *out, Error *err);
void run_add_count(Run *run, const char *key, int64_t count); // To a number in the result.
// In any unit; users see the share. Cheap, and safe from any thread.
void run_report_progress(Run *run, int64_t done, int64_t total);
size_t run_memory_budget(const Run *run); // The bytes that it may use for sorting and buffers.

#define ONLY_ON_MAIN "it runs only on the catalog ref main"

typedef struct Service {
    const char *name;
    bool is_heavy; // Few run at once, since each uses every core and much memory.
    bool can_wait; // For the table's time window. A heavy service always does.
    // It is also scheduled on a catalog branch for a table that main has. Most would only stand in
    // the way of a merge.
    bool suits_branches;
    bool is_routine; // It follows most commits, so a scheduled job that completes is not logged.
    bool needs_main; // It keeps something at the table's location, which all refs share.
    // Changes nothing but `look`, and reads no data file. `last` is its last job, or NULL.
    Status (*assess)(const Subject *subject, const Job *last, Look *look, Verdict *out, Error *err);
    Status (*run)(Run *run, Error *err);
} Service;

// A line here, and a file that defines NAME_service, add a service.
// clang-format off
#define EACH_SERVICE(X) \
    X(import) \
    X(index) \
    X(deletes) \
    X(compact) \
    X(cluster) \
    X(retention) \
    X(statistics) \
    X(mirror) \
    X(orphans) \
    X(clean)
// clang-format on

#define SERVICE_DECLARATION(name) extern const Service name##_service;
EACH_SERVICE(SERVICE_DECLARATION)
#define SERVICE_NUMBER(name) SERVICE_NUMBER_##name,
enum {
    EACH_SERVICE(SERVICE_NUMBER) SERVICE_COUNT
};

extern const Service *const services[SERVICE_COUNT];
// The first moment from `time_ms` on at which the table's window lets a scheduled job start.
int64_t service_next_start(const Service *service, const Subject *subject, int64_t time_ms);
const Service *service_find(const char *name); // Or NULL.
