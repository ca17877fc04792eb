// The next version of a table while commits are being applied to it. The coordinator's thread owns
// it. When a proposal fails, whatever it did to the draft is undone.
#pragma once
#include "server/catalog/catalog.h"
#include "server/timeline/receipts.h"
#include "server/timeline/timeline.h"
#include "storage/iceberg/change.h"
#include "storage/index/index.h"
#include "storage/write/output.h"

typedef struct Draft {
    Catalog *catalog; // With a batching store, so that a group's manifests are written at once.
    Indexes *indexes;
    const Table *table;       // As stored.
    const Metadata *metadata; // With the proposals so far.
    int64_t now_ms;
    Arena *arena; // Lasts until the draft has landed or been given up.
    Events events;
    VEC(Receipt) receipts;
    int64_t commits, rebases; // Applied to it, for the metrics.
    bool has_rider;           // So it needs a transaction even if nothing changes.
    Strings written;          // Files that are garbage unless the draft lands.
    size_t wasted;            // So many of the first are garbage even then. Only a merge sets it.
} Draft;

// A commit of any kind. Its functions may run on another thread while the caller waits, and run
// again when a second server wins the swap.
typedef struct Proposal {
    Status (*apply)(void *context, Draft *draft, Error *err);
    // May be NULL. Runs in the pointer's transaction; a failure refuses this proposal alone.
    Status (*record)(void *context, Txn *txn, Error *err);
    void *context;
} Proposal;

// Applies updates of the REST specification, with an event for each snapshot that they add.
MUST_USE Status draft_update(Draft *draft, const json_t *updates, Origin origin, Error *err);

// Adds a snapshot that makes the change to `parent` (or NULL), and moves no ref. `event` gives
// what the snapshot cannot tell: its origin, whether it preserves rows, and what was sent.
MUST_USE Status draft_add_snapshot(Draft *draft, const Snapshot *parent, const Change *change,
                                   Event event, const Snapshot **out, Error *err);
// Adds such a snapshot at the head of a branch, keeping the branch's retention settings.
MUST_USE Status draft_add_to_branch(Draft *draft, const char *branch, const Change *change,
                                    Event event, const Snapshot **out, Error *err);

// For writing data and delete files that land with the draft or not at all.
MUST_USE Status draft_output(Draft *draft, Output *out, Error *err);

// As timeline_find() and receipt_find(), but they also see what the draft adds.
MUST_USE Status draft_find_event(const Draft *draft, int64_t snapshot_id, const Event **out,
                                 Error *err);
MUST_USE Status draft_find_receipt(const Draft *draft, const char *key, const Receipt **out,
                                   Error *err);

// Seals the draft's version and durably writes it and its manifests, unless nothing has changed.
MUST_USE Status draft_store(Draft *draft, Error *err);
// Writes the events and receipts, in the transaction that will move the pointer.
MUST_USE Status draft_record(const Draft *draft, Txn *txn, Error *err);
void draft_note_landing(const Draft *draft); // Once the pointer has moved.

// An array of one update, {"action": action}, for the caller to fill; held by `arena`.
json_t *updates_of(const char *action, Arena *arena, json_t **out_update);
// The same for one that sets a branch's head, and keeps its retention settings.
json_t *updates_moving_branch(const Metadata *metadata, const char *branch, int64_t snapshot_id,
                              Arena *arena);
bool update_is(const json_t *update, const char *action);
