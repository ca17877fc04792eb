// What was committed to each table, by whom. An event lands in the same transaction as the pointer
// and outlives its snapshot, so resends and stale commits are judged by our own records.
// Safe from any thread.
#pragma once
#include "server/catalog/catalog.h"

typedef enum Origin {
    ORIGIN_ENGINE,  // The Iceberg REST routes.
    ORIGIN_SERVICE, // A table service.
    ORIGIN_ROWS,    // Our own route for rows.
    ORIGIN_REQUEST, // Another of our own routes.
} Origin;

const char *origin_name(Origin origin);

typedef struct Event {
    Origin origin;
    const char *action;             // The snapshot's operation, or "update" when there is none.
    int64_t snapshot_id, parent_id; // Or NO_SNAPSHOT.
    const char *manifest_list;
    const char *sent_manifest_list; // As the engine named it; a rebase gives it another.
    bool row_preserving;            // We made it, and it changes no row.
    const char *row_map;            // Where it put the rows that it moved; or NULL.
    // For the table's timeline: rollback, savepoint or update, and a JSON object that says more.
    // Both are NULL for a snapshot, which is listed as a commit.
    const char *heading, *detail;
} Event;

typedef VEC(Event) Events;

// With what the snapshot itself tells filled in.
Event event_of_snapshot(const Snapshot *snapshot, Event event);

MUST_USE Status timeline_record(Txn *txn, int64_t ref, const char *table_uuid, int64_t time_ms,
                                const Event *event, Error *err);

// *out, in `arena`, is NULL when we have no record of the snapshot.
MUST_USE Status timeline_find(Db *db, int64_t ref, const char *table_uuid, int64_t snapshot_id,
                              Arena *arena, const Event **out, Error *err);

typedef struct LoggedEvent {
    int64_t id, time_ms;
    Event event; // Its heading is never NULL.
} LoggedEvent;

typedef VEC(LoggedEvent) LoggedEvents;

// Newest first, and with any heading if that is NULL. *out lives in `arena`.
MUST_USE Status timeline_list(Db *db, const Table *table, const char *heading, int64_t below_id,
                              int64_t limit, Arena *arena, LoggedEvents *out, Error *err);

// When engines last wrote to a table; 0 for never.
typedef struct Activity {
    int64_t commit_ms;  // Any commit.
    int64_t write_ms;   // One that added a snapshot.
    int64_t rewrite_ms; // One that overwrote or deleted rows.
} Activity;

MUST_USE Status timeline_activity(Db *db, int64_t ref, const char *table_uuid, Activity *out,
                                  Error *err);

// From then on, a table that enters the catalog with snapshots gets an event for each, and one that
// leaves it loses its events and its consumers.
void timeline_subscribe(Catalog *catalog);
// Notes that the snapshot is not in the metadata. Unless it is archived, its event may then go.
MUST_USE Status timeline_release(Txn *txn, int64_t ref, const char *table_uuid, int64_t snapshot_id,
                                 Error *err);
// Drops the events that are too old for a resend, and whose snapshots have expired.
MUST_USE Status timeline_prune(Db *db, int64_t now_ms, Error *err);
