// A consumer that reads the partitions it is given, from the offsets it is given. It joins no group
// and commits nothing. It belongs to one thread. A broker that does not answer is ERR_UNAVAILABLE.
#pragma once
#include "server/ingest/kafka_settings.h"

typedef struct KafkaClient KafkaClient;

// *out is closed with `arena`. Settings that do not go together are ERR_INVALID.
MUST_USE Status kafka_open(const json_t *settings, Arena *arena, KafkaClient **out, Error *err);

// Of one topic, or with NULL of all. *out is held by `arena`.
MUST_USE Status kafka_list_topics(KafkaClient *client, const char *topic, Arena *arena,
                                  const rd_kafka_metadata_t **out, Error *err);

typedef struct KafkaPlace {
    const char *topic;
    int32_t partition;
    int64_t offset;
} KafkaPlace;

// Finds each partition's first offset at or after a time, which may be RD_KAFKA_OFFSET_BEGINNING or
// RD_KAFKA_OFFSET_END. After the last record's time that is -1.
MUST_USE Status kafka_find_offsets(KafkaClient *client, int64_t time_ms, KafkaPlace *places,
                                   size_t count, Error *err);
int64_t kafka_known_end(KafkaClient *client, KafkaPlace place); // As of the last fetch, or below 0.

// From the place on, or with an offset of -1 from the earliest.
MUST_USE Status kafka_consume(KafkaClient *client, KafkaPlace place, Error *err);
// Waits for `most` messages, or until the time is up. The caller destroys each.
size_t kafka_poll(KafkaClient *client, int64_t timeout_ms, rd_kafka_message_t **out, size_t most);
// Call when the queue may have been full, so that fetching goes on at once.
void kafka_nudge(KafkaClient *client);
