// The objects that a batching handle (store.h) has yet to write. Threads may share a Batch.
// Only storage/store uses this.
#pragma once
#include "storage/store/store.h"

typedef struct Batch Batch;

Batch *batch_new(Arena *arena); // Freed with the arena.

// Copies both. False if the batch is too full to take it.
bool batch_add(Batch *batch, const char *location, Bytes body);
bool batch_get(Batch *batch, const char *location, Arena *arena,
               Bytes *out); // A copy, if it is there.
void batch_remove(Batch *batch, const char *location);

// Writes them side by side, and empties the batch. No other call may be under way.
MUST_USE Status batch_flush(Batch *batch, Store *store, Error *err);
