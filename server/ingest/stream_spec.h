// A stream's definition, as docs/streams.md describes its JSON. Every failure is ERR_INVALID.
#pragma once
#include "server/catalog/catalog.h"
#include "server/ingest/schema_registry.h"
#include "storage/write/staging.h"

#include <regex.h>

// It is immutable, and borrows from its JSON.
typedef struct StreamSpec {
    const json_t *json;
    const char *name;

    const json_t *kafka; // The settings, or NULL where the source is a table.
    const char *topic;
    const regex_t *pattern; // Instead of a topic.
    RegistrySettings registry;
    TableName source;
    const char *source_branch;
    int64_t hold_ms;

    TableName table; // With a pattern, $1 to $9 stand for its groups.
    const char *branch;
    const WriteOp *op; // Or NULL.
    bool create, evolve;
    Strings key;
    BodyOptions options;
    TableName dead_letter; // With a NULL name, a bad record stops the stream.
    int64_t batch_ms, batch_bytes;
} StreamSpec;

MUST_USE Status stream_spec_read(const json_t *json, Arena *arena, StreamSpec *out, Error *err);

json_t *stream_definition_shown(const json_t *json); // Without its secrets. The caller owns it.
void stream_spec_hide_secrets(const StreamSpec *spec, Error *err); // Where a library quoted one.

// Whether the stream reads the topic, and into which table. *out lives in `arena`.
bool stream_spec_maps(const StreamSpec *spec, const char *topic, Arena *arena, TableName *out);

// Where a stream starts, or starts again.
typedef enum StartKind {
    START_EARLIEST,
    START_LATEST,
    START_TIME,
    START_SNAPSHOT,
    START_OFFSETS,
} StartKind;

typedef struct Start {
    StartKind kind;
    int64_t number;  // The time or the snapshot's id.
    json_t *offsets; // From lane to offset.
} Start;

MUST_USE Status stream_start_read(const StreamSpec *spec, const json_t *json, Arena *arena,
                                  Start *out, Error *err);
const char *partition_lane(const char *topic, int32_t partition, Arena *arena);
