// The messages that a Kafka stream has read for one table, and how they land. Only server/ingest
// uses this.
#pragma once
#include "server/ingest/stream_run.h"

// A topic's partition. Offsets name the next record, and are -1 for the earliest.
typedef struct Lane {
    const char *name, *topic;
    int32_t partition;
    struct KafkaBatch *batch;
    Offset stored; // What the table has.
    int64_t epoch; // For what it will have.
    int64_t done;  // All before this has landed, or needs not.
    int64_t read;  // All before this has been read.
    int64_t end;   // The broker's.
    bool is_open;
} Lane;

typedef struct Place {
    Lane *lane;
    int64_t offset;
} Place;

typedef struct KafkaBatch {
    TableName table;
    VEC(Lane *) lanes;
    VEC(Message) messages;
    VEC(Place) places; // One for each message.
} KafkaBatch;

// Lands the messages, in as few snapshots as bad records allow, and empties the batch. Without a
// dead-letter table, those before a bad one land, and then it is ERR_INVALID and names its offset.
MUST_USE Status kafka_batch_land(KafkaBatch *batch, Run *run, AvroSchemas schemas, Error *err);
