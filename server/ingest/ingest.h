// Row writes. Threads may share an Ingest.
//
// 1. A batch is atomic, and is in a committed snapshot when the call returns.
// 2. Batches for one branch take effect in the order in which they finish staging. Those that wait
//    together are merged into one snapshot, and one that is at fault fails alone.
// 3. A small write is made in the table's turn at the coordinator, so it races with nothing. A
//    large or slow one is made beforehand, and made again if the branch has moved meanwhile; its
//    last try is in the turn.
#pragma once
#include "server/commit/coordinator.h"
#include "storage/index/index.h"
#include "storage/write/offsets.h"
#include "storage/write/staging.h"

typedef struct Ingest Ingest;

// Borrows all three.
Ingest *ingest_open(Coordinator *coordinator, Indexes *indexes, const char *spill_folder);
void ingest_close(Ingest *ingest); // Accepts NULL. No write may be under way.

// Borrowed for the call.
typedef struct RowWrite {
    TableName name;
    const char *branch;
    const WriteOp *op; // NULL: upsert if the table has a key, and otherwise append.
    bool create;       // Make the table, and its namespace, if they are missing.
    Strings key;       // Column names for such a table. If given, a table that exists must agree.
    bool evolve;
    RowSource *source;
    const char *idempotency_key, *fingerprint; // Or NULL.
    // A stream's, or NULL. It lands in the rows' snapshot, and is checked in the table's turn: if
    // the table is not where it starts from, the write is ERR_CONFLICT.
    const Progress *progress;
    Fence fence; // Checked in the transaction that moves the pointer.
    // May be NULL. Called once the rows are staged, and before they can land.
    Status (*before_landing)(void *context, Error *err);
    void *context;
} RowWrite;

// *out_reply, in `arena`, is the JSON of the snapshot's id and the counts; a resend gets the first
// one's. After ERR_OUTCOME_UNKNOWN the batch may have landed; after any other failure it has not.
MUST_USE Status ingest_write(Ingest *ingest, const RowWrite *write, Arena *arena,
                             const char **out_reply, Error *err);
