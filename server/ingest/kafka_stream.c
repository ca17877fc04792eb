// A stream that reads Kafka: finds its partitions, gathers their messages by table, and closes the
// batches by size or time.
#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "server/ingest/kafka_batch.h"
#include "server/ingest/kafka_client.h"

#include <inttypes.h>

#define REFRESH_MS (5 * SECOND_MS)
#define POLL_MS 200
#define POLL_MESSAGES 256
#define MESSAGE_OVERHEAD (sizeof(Message) + sizeof(Place))

typedef struct Reader {
    Run *run;
    StreamRow *row;
    Arena *arena;
    KafkaClient *client;
    AvroSchemas schemas;
    Map lanes, batches; // By name, and by table.
    Lane *recent;
    const rd_kafka_topic_t *recent_topic;

    Arena held; // The messages of all batches.
    int64_t held_bytes, due_ms;
    bool has_news;   // For the report.
    bool has_jumped; // Some lane has, and its table does not know.
} Reader;

typedef VEC(Lane *) Lanes;

static Lane *lane_at(const Reader *reader, size_t index)
{
    return reader->lanes.entries.items[index].value;
}

static void add_lane(Reader *reader, const TableName *table, const char *topic, int32_t partition,
                     Arena *scratch)
{
    Arena *arena = reader->arena;
    const char *name = partition_lane(topic, partition, scratch);
    if (map_has(&reader->lanes, bytes_of(name)))
        return;
    const char *key = arena_printf(arena, "%s\n%s", table->namespace, table->name);
    MapEntry *entry = map_entry(&reader->batches, bytes_of(key), arena);
    if (!entry->value) {
        entry->value = ARENA_NEW(arena, KafkaBatch);
        ((KafkaBatch *)entry->value)->table = (TableName){
            table->ref, arena_strdup(arena, table->namespace), arena_strdup(arena, table->name)};
    }
    Lane *lane = ARENA_NEW(arena, Lane);
    *lane = (Lane){arena_strdup(arena, name), arena_strdup(arena, topic), partition,
                   .batch = entry->value};
    map_put(&reader->lanes, bytes_of(lane->name), lane, arena);
}

// *out_absence says why a topic, or any, cannot be read; or is left as it is.
static Status find_lanes(Reader *reader, Arena *scratch, const char **out_absence, Error *err)
{
    const StreamSpec *spec = &reader->run->spec;
    const rd_kafka_metadata_t *listing;
    TRY(kafka_list_topics(reader->client, spec->topic, scratch, &listing, err));
    for (int i = 0; i < listing->topic_cnt; i++) {
        const rd_kafka_metadata_topic_t *topic = &listing->topics[i];
        TableName table;
        if (!stream_spec_maps(spec, topic->topic, scratch, &table))
            continue;
        if (topic->err)
            *out_absence =
                arena_printf(scratch, "topic %s: %s", topic->topic, rd_kafka_err2str(topic->err));
        // A topic that merely cannot be seen now must not be taken for one that is yet to be made.
        if (topic->err && topic->err != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART &&
            reader->row->start)
            return FAIL(err, ERR_UNAVAILABLE, "%s", *out_absence);
        for (int j = 0; j < topic->partition_cnt; j++)
            add_lane(reader, &table, topic->topic, topic->partitions[j].id, scratch);
    }
    if (!reader->lanes.entries.count && !*out_absence)
        *out_absence = "no topic matches";
    return OK;
}

static Status find_offsets(Reader *reader, Lanes lanes, int64_t time_ms, Arena *scratch,
                           KafkaPlace **out, Error *err)
{
    *out = ARENA_ARRAY(scratch, KafkaPlace, lanes.count);
    for (size_t i = 0; i < lanes.count; i++)
        (*out)[i] = (KafkaPlace){lanes.items[i]->topic, lanes.items[i]->partition, 0};
    return kafka_find_offsets(reader->client, time_ms, *out, lanes.count, err);
}

// "latest" must go on meaning the same place after a restart, though no row has landed.
static Status pin_start(Reader *reader, Lanes lanes, const KafkaPlace *ends, Arena *scratch,
                        Error *err)
{
    StreamRow *row = reader->row;
    Start start;
    KafkaPlace *places;
    TRY(stream_start_read(&reader->run->spec, row->start, scratch, &start, err));
    const int64_t time_ms = start.kind == START_TIME     ? start.number
                            : start.kind == START_LATEST ? RD_KAFKA_OFFSET_END
                                                         : RD_KAFKA_OFFSET_BEGINNING;
    TRY(find_offsets(reader, lanes, time_ms, scratch, &places, err));
    for (size_t i = 0; i < lanes.count; i++)
        run_put_pin(row, lanes.items[i]->name, (places[i].offset < 0 ? ends : places)[i].offset);
    row->start = NULL;
    return stream_log_update(reader->run->host->catalog->db, row, true, false, err) == OK
               ? OK
               : ERR_CONFLICT; // Read the row again.
}

static Status open_lane(Reader *reader, Lane *lane, int64_t earliest, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const json_t *stored;
    TRY(run_load_offsets(reader->run, &lane->batch->table, &scratch, &stored, err));
    lane->stored = offsets_get(stored, lane->name);
    TRY(run_forget_jump(reader->run, reader->row, lane->name, lane->stored, err));
    const Offset start = run_start_of(reader->row, lane->name, lane->stored);
    lane->epoch = start.epoch;
    lane->done = lane->read = start.next < 0 ? earliest : start.next;
    if (!reader->run->only_watches)
        TRY(kafka_consume(reader->client, (KafkaPlace){lane->topic, lane->partition, start.next},
                          err));
    lane->is_open = true;
    if (lane->epoch != lane->stored.epoch && !reader->run->only_watches)
        reader->has_jumped = true;
    VEC_PUSH(reader->arena, lane->batch->lanes, lane);
    return OK;
}

// A rollback, or another server, may have moved them while this one had nothing to write.
static Status check_offsets(Reader *reader, const KafkaBatch *batch, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const json_t *stored;
    TRY(run_load_offsets(reader->run, &batch->table, &scratch, &stored, err));
    for (size_t i = 0; i < batch->lanes.count; i++) {
        const Lane *lane = batch->lanes.items[i];
        if (offsets_get(stored, lane->name).next != lane->stored.next)
            return FAIL(err, ERR_CONFLICT, "the table's offsets have moved");
    }
    return OK;
}

static Status refresh(Reader *reader, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *absence = NULL;
    for (size_t i = 0; i < reader->batches.entries.count; i++)
        TRY(check_offsets(reader, reader->batches.entries.items[i].value, err));
    TRY(find_lanes(reader, &scratch, &absence, err));
    Lanes unread = {0}, fresh = {0}; // Fetching keeps the others' ends up to date.
    for (size_t i = 0; i < reader->lanes.entries.count; i++) {
        Lane *lane = lane_at(reader, i);
        if (!lane->is_open || reader->run->only_watches)
            VEC_PUSH(&scratch, unread, lane);
        if (!lane->is_open)
            VEC_PUSH(&scratch, fresh, lane);
    }
    KafkaPlace *ends, *beginnings;
    TRY(find_offsets(reader, unread, RD_KAFKA_OFFSET_END, &scratch, &ends, err));
    TRY(find_offsets(reader, fresh, RD_KAFKA_OFFSET_BEGINNING, &scratch, &beginnings, err));
    for (size_t i = 0; i < unread.count; i++)
        unread.items[i]->end = ends[i].offset;
    if (reader->row->start)
        TRY(pin_start(reader, unread, ends, &scratch, err));
    for (size_t i = 0; i < fresh.count; i++)
        TRY(open_lane(reader, fresh.items[i], beginnings[i].offset, err));
    reader->has_news = true;
    return absence ? FAIL(err, ERR_UNAVAILABLE, "%s", absence) : OK;
}

static void report(Reader *reader)
{
    json_t *partitions = json_array();
    int64_t total = 0;
    for (size_t i = 0; i < reader->lanes.entries.count; i++) {
        Lane *lane = lane_at(reader, i);
        if (!lane->is_open)
            continue;
        // What lies between two transactions is read, but is no record.
        const int64_t offset = lane->batch->messages.count ? lane->done : lane->read;
        const KafkaPlace place = {lane->topic, lane->partition, 0};
        lane->end = MAX(lane->end, kafka_known_end(reader->client, place));
        lane->end = MAX(lane->end, reader->run->only_watches ? 0 : lane->read);
        const int64_t lag = MAX(lane->end - offset, 0);
        total += lag;
        json_array_append_new(partitions,
                              json_pack("{sssisIsIsI}", "topic", lane->topic, "partition",
                                        lane->partition, "offset", (json_int_t)offset, "end-offset",
                                        (json_int_t)lane->end, "lag", (json_int_t)lag));
    }
    if (json_array_size(partitions))
        run_show_position(reader->run,
                          json_pack("{sIsO}", "lag", (json_int_t)total, "partitions", partitions));
    json_decref(partitions);
    reader->has_news = false;
}

static Status land(Reader *reader, Error *err)
{
    for (size_t i = 0; i < reader->batches.entries.count; i++)
        TRY(kafka_batch_land(reader->batches.entries.items[i].value, reader->run, reader->schemas,
                             err));
    arena_release(&reader->held);
    reader->held_bytes = 0;
    reader->due_ms = NEVER_MS;
    reader->has_jumped = false;
    for (size_t i = 0; i < reader->lanes.entries.count; i++) {
        const Lane *lane = lane_at(reader, i);
        TRY(run_forget_jump(reader->run, reader->row, lane->name, lane->stored, err));
    }
    report(reader);
    return OK;
}

static Lane *lane_of(Reader *reader, const rd_kafka_message_t *message)
{
    if (!reader->recent || reader->recent_topic != message->rkt ||
        reader->recent->partition != message->partition) {
        SCOPED(arena_release) Arena scratch = {0};
        const char *topic = message->rkt ? rd_kafka_topic_name(message->rkt) : "";
        reader->recent =
            map_get(&reader->lanes, bytes_of(partition_lane(topic, message->partition, &scratch)));
        reader->recent_topic = message->rkt;
    }
    return reader->recent;
}

static Bytes hold(Reader *reader, const void *data, size_t size)
{
    reader->held_bytes += (int64_t)size;
    return data ? arena_copy(&reader->held, bytes_at(data, size)) : (Bytes){0};
}

// The library reads on past some faults, such as a damaged batch, so none may be ignored.
static Status refuse(const Lane *lane, const rd_kafka_message_t *message, Error *err)
{
    const bool is_gone = message->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET ||
                         message->err == RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE;
    error_set(err, "%s",
              is_gone ? "the broker has no such offset; resume the stream with a start"
                      : rd_kafka_message_errstr(message));
    if (lane)
        error_prefix(err, "topic %s, partition %" PRId32 ", offset %" PRId64, lane->topic,
                     lane->partition, lane->read);
    return is_gone ? ERR_GONE : ERR_IO;
}

static Status take(Reader *reader, const rd_kafka_message_t *message, Error *err)
{
    Lane *lane = lane_of(reader, message);
    if (!lane || (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF))
        return refuse(lane, message, err);
    reader->has_news = true;
    if (message->err) {
        lane->read = MAX(lane->read, message->offset);
        return OK;
    }
    if (message->offset < lane->read)
        return OK; // Delivered again.
    KafkaBatch *batch = lane->batch;
    const Message copy = {.key = hold(reader, message->key, message->key_len),
                          .value = hold(reader, message->payload, message->len)};
    VEC_PUSH(&reader->held, batch->messages, copy);
    VEC_PUSH(&reader->held, batch->places, (Place){lane, message->offset});
    lane->read = message->offset + 1;
    reader->held_bytes += (int64_t)MESSAGE_OVERHEAD;
    if (reader->due_ms == NEVER_MS)
        reader->due_ms = clock_steady_ms() + reader->run->spec.batch_ms;
    if (reader->held_bytes < reader->run->spec.batch_bytes)
        return OK;
    kafka_nudge(reader->client);
    return land(reader, err);
}

static Status poll_once(Reader *reader, Error *err)
{
    rd_kafka_message_t *messages[POLL_MESSAGES];
    const int64_t longest_ms = MIN(POLL_MS, reader->run->spec.batch_ms);
    const int64_t wait_ms = MAX(MIN(reader->due_ms - clock_steady_ms(), longest_ms), 1);
    const size_t count = kafka_poll(reader->client, wait_ms, messages, POLL_MESSAGES);
    Status status = OK;
    for (size_t i = 0; i < count; i++) {
        if (status == OK)
            status = take(reader, messages[i], err);
        rd_kafka_message_destroy(messages[i]);
    }
    TRY(status);
    if (clock_steady_ms() >= reader->due_ms)
        return land(reader, err);
    if (reader->has_news && count < POLL_MESSAGES)
        report(reader);
    return OK;
}

Status kafka_stream_read(Run *run, StreamRow *row, Arena *arena, Error *err)
{
    Reader *reader = ARENA_NEW(arena, Reader);
    *reader = (Reader){run, row, arena, .due_ms = NEVER_MS,
                       .schemas = schema_registry_open(&run->spec.registry, arena)};
    arena_tie(&reader->held, arena);
    TRY(kafka_open(run->spec.kafka, arena, &reader->client, err));
    for (int64_t refresh_ms = 0; !run->must_stop;) {
        if (clock_steady_ms() >= refresh_ms) {
            const Status status = refresh(reader, err);
            if (status != ERR_UNAVAILABLE)
                TRY(status);
            // After a failure to write, only a write can show that the wait is over.
            if (status != OK || refresh_ms)
                run_show_waiting(run, status == OK ? NULL : err);
            if (reader->has_jumped)
                TRY(land(reader, err));
            report(reader);
            refresh_ms = clock_steady_ms() + (status == OK ? REFRESH_MS : SECOND_MS);
        }
        if (run->only_watches)
            run_sleep(run, MAX(refresh_ms - clock_steady_ms(), 1));
        else
            TRY(poll_once(reader, err));
    }
    return OK;
}
