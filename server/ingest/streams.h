// Streams feed tables from Kafka or from other tables; stream_run.h says how each record takes
// effect once. The database says which there are, and leases which process runs each. Threads may
// share a Streams. A stream that does not exist is ERR_NOT_FOUND.
#pragma once
#include "server/db/leases.h"
#include "server/ingest/ingest.h"

#define STREAMS_MAX 256

typedef struct Streams Streams;

typedef struct StreamHost {
    Catalog *catalog;
    Ingest *ingest;
    const char *spill_folder;
    Leases *leases;
    bool runs_none; // Other processes run the streams, and this one only manages them.
} StreamHost;

// Borrows the host's parts, and starts the streams that nobody runs.
MUST_USE Status streams_open(StreamHost host, Streams **out, Error *err);
void streams_close(Streams *streams); // Accepts NULL.

// `definition` is as docs/streams.md describes it. A name that is taken is ERR_EXISTS.
MUST_USE Status streams_create(Streams *streams, const json_t *definition, Error *err);
// Once these two return, nothing more of the stream lands. Its offsets stay in its
// tables, so a new stream of the same name goes on from there.
MUST_USE Status streams_delete(Streams *streams, const char *name, Error *err);
MUST_USE Status streams_pause(Streams *streams, const char *name, Error *err);
// Also after a failure. With a `start`, it goes on from there, whatever its tables have.
MUST_USE Status streams_resume(Streams *streams, const char *name, const json_t *start, Error *err);

// A stream, and an array of all, with their status and without their secrets. `arena` holds *out.
MUST_USE Status streams_show(Streams *streams, const char *name, Arena *arena, json_t **out,
                             Error *err);
MUST_USE Status streams_list(Streams *streams, Arena *arena, json_t **out, Error *err);
MUST_USE Status streams_write_metrics(Streams *streams, Buffer *out, Error *err);
