// One stream at work on a thread of its own, and what its kinds of source share. Only server/ingest
// uses this.
//
// 1. Rows land only together with their offsets, and only if the table still has the offsets that
//    they were read from. So a crash, a rollback or a second server repeats and skips nothing.
// 2. After any failure, reading starts again from what the tables have.
// 3. A bad record is in the dead-letter table before an offset passes it. That table is keyed by
//    the record's place, so a second try leaves one row.
// 4. A run holds a lease on one version of the stream, and writes only while both last.
#pragma once
#include "server/ingest/stream_log.h"
#include "server/ingest/stream_spec.h"
#include "server/ingest/streams.h"

// What a run shows of itself.
typedef struct RunReport {
    json_t *position; // The members that say how far it is, with "lag"; NULL until known.
    bool is_waiting;  // For a broker, a registry or a table,
    Error reason;     // and why.
    int64_t records, dead_letters, committed_ms; // Since the run started.
} RunReport;

typedef struct Run {
    const StreamHost *host; // Its own, whose catalog's database is fenced.
    Lease lease;
    Arena arena;
    StreamSpec spec;
    int64_t version;
    _Atomic bool must_stop;
    pthread_t thread;
    pthread_mutex_t mutex; // Guards the report.
    pthread_cond_t wake;
    RunReport report;

    // The thread's own.
    bool only_watches; // It is paused or has failed, and keeps its lag up to date.
    bool may_evolve;
    Column *dead_letters; // Not yet written.
} Run;

// ERR_CONFLICT if another process runs it.
MUST_USE Status run_start(const StreamHost *host, const StreamRow *row, Run **out, Error *err);
void run_ask_to_stop(Run *run);
void run_close(Run *run); // Waits for the thread.
// A report as a JSON object, held by `arena`: the run's, or with no run the last one of whichever
// process has the stream.
json_t *run_report(Run *run, Arena *arena);
MUST_USE Status run_report_from_afar(const StreamHost *host, const StreamRow *row, Arena *arena,
                                     json_t **out, Error *err);

// The kinds of source. Each reads until it is asked to stop, or fails.
MUST_USE Status kafka_stream_read(Run *run, StreamRow *row, Arena *arena, Error *err);
MUST_USE Status table_stream_read(Run *run, StreamRow *row, Arena *arena, Error *err);
// Turn the row's start into a pin, and let go of the source's snapshots.
MUST_USE Status table_stream_begin(Catalog *catalog, const StreamSpec *spec, StreamRow *row,
                                   Arena *arena, Error *err);
MUST_USE Status table_stream_end(Catalog *catalog, const StreamSpec *spec, Error *err);

// The rest is for those kinds.

void run_sleep(Run *run, int64_t duration_ms);
void run_show_position(Run *run, json_t *position);   // Takes the reference.
void run_show_waiting(Run *run, const Error *reason); // NULL: no longer.

// The lanes that the table has for this stream. *out is NULL if it has none, or does not exist.
MUST_USE Status run_load_offsets(Run *run, const TableName *table, Arena *arena, const json_t **out,
                                 Error *err);

// Says where a lane starts. With no epoch in the row, that holds whenever the table has no offset
// for the lane. With one it is a jump, which holds until the table's offset has that epoch.
void run_put_pin(StreamRow *row, const char *lane, int64_t next);
Offset run_start_of(const StreamRow *row, const char *lane, Offset stored);
// Forgets a jump that the table has made, so that a rollback does not make it again and skip what
// lies before it. For the same reason a jump lands at once, with or without rows.
MUST_USE Status run_forget_jump(Run *run, StreamRow *row, const char *lane, Offset stored,
                                Error *err);

typedef struct RunWrite {
    TableName table;
    RowSource *source;
    Strings key;
    const Progress *progress;
    const int64_t *record_count; // Read once it has landed.
} RunWrite;

// ERR_NO_ROW means that the table does not exist, and nothing needed it to. If a failure is one
// record's fault, *out_culprit is its number, from 1, and the error is just the reason; else 0.
// A broken check is found only in the merged rows, and so is the fault of SOME_RECORD.
#define SOME_RECORD SIZE_MAX
MUST_USE Status run_write(Run *run, const RunWrite *write, Arena *arena, size_t *out_culprit,
                          Error *err);

typedef struct DeadLetter {
    const char *source;
    int64_t partition, offset;
    Bytes key, value; // With NULL data for null.
    const char *reason;
} DeadLetter;

void run_add_dead_letter(Run *run, const DeadLetter *letter); // The next write stores it first.
