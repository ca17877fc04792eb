#include "server/ingest/kafka_client.h"

#include "base/map.h"

#define REQUEST_MS 3000

typedef struct Consumed {
    rd_kafka_topic_t *topic;
    int32_t partition;
} Consumed;

struct KafkaClient {
    Arena arena;
    rd_kafka_t *handle;
    rd_kafka_queue_t *queue;
    Map topics; // By name.
    VEC(Consumed) consumed;
    Error complaint; // The library's latest, or empty.
};

static void note_error(rd_kafka_t *handle, int code, const char *reason, void *context)
{
    (void)handle;
    KafkaClient *client = context;
    if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) // That one does not say why.
        error_set(&client->complaint, "%s", reason);
}

static Status unavailable(KafkaClient *client, rd_kafka_resp_err_t code, Error *err)
{
    rd_kafka_poll(client->handle, 0);
    return FAIL(err, ERR_UNAVAILABLE, "Kafka does not answer: %s",
                *client->complaint.message ? client->complaint.message : rd_kafka_err2str(code));
}

static void kafka_close(void *handle)
{
    KafkaClient *client = handle;
    for (size_t i = 0; i < client->consumed.count; i++)
        rd_kafka_consume_stop(client->consumed.items[i].topic, client->consumed.items[i].partition);
    rd_kafka_queue_destroy(client->queue);
    for (size_t i = 0; i < client->topics.entries.count; i++)
        rd_kafka_topic_destroy(client->topics.entries.items[i].value);
    rd_kafka_destroy(client->handle);
    arena_release(&client->arena);
}

Status kafka_open(const json_t *settings, Arena *arena, KafkaClient **out, Error *err)
{
    KafkaClient *client = *out = ARENA_NEW(arena, KafkaClient);
    rd_kafka_conf_t *conf;
    TRY(kafka_settings_apply(settings, &conf, err));
    rd_kafka_conf_set_opaque(conf, client);
    rd_kafka_conf_set_error_cb(conf, note_error);
    rd_kafka_conf_set_log_cb(conf, NULL); // Its lines may quote settings.
    char why[512];
    client->handle = rd_kafka_new(RD_KAFKA_CONSUMER, conf, why, sizeof why);
    if (!client->handle) {
        rd_kafka_conf_destroy(conf);
        return FAIL(err, ERR_INVALID, "kafka: %s", why);
    }
    client->queue = rd_kafka_queue_new(client->handle);
    arena_defer(arena, kafka_close, client);
    return OK;
}

static Status open_topic(KafkaClient *client, const char *name, rd_kafka_topic_t **out, Error *err)
{
    *out = map_get(&client->topics, bytes_of(name));
    if (*out)
        return OK;
    *out = rd_kafka_topic_new(client->handle, name, NULL);
    if (!*out)
        return FAIL(err, ERR_INVALID, "topic %.250s: %s", name,
                    rd_kafka_err2str(rd_kafka_last_error()));
    map_put(&client->topics, bytes_of(rd_kafka_topic_name(*out)), *out, &client->arena);
    return OK;
}

static void free_listing(void *listing)
{
    rd_kafka_metadata_destroy(listing);
}

Status kafka_list_topics(KafkaClient *client, const char *name, Arena *arena,
                         const rd_kafka_metadata_t **out, Error *err)
{
    rd_kafka_topic_t *topic = NULL;
    if (name)
        TRY(open_topic(client, name, &topic, err));
    const rd_kafka_resp_err_t code =
        rd_kafka_metadata(client->handle, !topic, topic, out, REQUEST_MS);
    if (code)
        return unavailable(client, code, err);
    rd_kafka_poll(client->handle, 0);
    client->complaint.message[0] = '\0';
    arena_defer(arena, free_listing, (void *)*out);
    return OK;
}

Status kafka_find_offsets(KafkaClient *client, int64_t time_ms, KafkaPlace *places, size_t count,
                          Error *err)
{
    if (!count)
        return OK;
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)count);
    for (size_t i = 0; i < count; i++)
        rd_kafka_topic_partition_list_add(list, places[i].topic, places[i].partition)->offset =
            time_ms;
    rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(client->handle, list, REQUEST_MS);
    for (size_t i = 0; !code && i < count; i++) {
        const rd_kafka_topic_partition_t *found =
            rd_kafka_topic_partition_list_find(list, places[i].topic, places[i].partition);
        places[i].offset = found->offset;
        code = found->err;
        if (!code && time_ms < 0 && found->offset < 0)
            code = RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
    }
    rd_kafka_topic_partition_list_destroy(list);
    return code ? unavailable(client, code, err) : OK;
}

int64_t kafka_known_end(KafkaClient *client, KafkaPlace place)
{
    int64_t low, high = -1;
    rd_kafka_get_watermark_offsets(client->handle, place.topic, place.partition, &low, &high);
    return high;
}

Status kafka_consume(KafkaClient *client, KafkaPlace place, Error *err)
{
    rd_kafka_topic_t *topic;
    TRY(open_topic(client, place.topic, &topic, err));
    const int64_t offset = place.offset < 0 ? RD_KAFKA_OFFSET_BEGINNING : place.offset;
    if (rd_kafka_consume_start_queue(topic, place.partition, offset, client->queue) != 0)
        return unavailable(client, rd_kafka_last_error(), err);
    VEC_PUSH(&client->arena, client->consumed, (Consumed){topic, place.partition});
    return OK;
}

size_t kafka_poll(KafkaClient *client, int64_t timeout_ms, rd_kafka_message_t **out, size_t most)
{
    const ssize_t count = rd_kafka_consume_batch_queue(client->queue, (int)timeout_ms, out, most);
    return count > 0 ? (size_t)count : 0;
}

// Before version 2.2, a broker's thread that finds the queue full sleeps for a second unless it is
// given something to do, such as a request whose answer nobody waits for.
void kafka_nudge(KafkaClient *client)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(0);
    for (size_t i = 0; i < client->consumed.count; i++)
        rd_kafka_topic_partition_list_add(list,
                                          rd_kafka_topic_name(client->consumed.items[i].topic),
                                          client->consumed.items[i].partition)
            ->offset = RD_KAFKA_OFFSET_END;
    rd_kafka_offsets_for_times(client->handle, list, 1);
    rd_kafka_topic_partition_list_destroy(list);
}
