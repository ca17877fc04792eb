// `frazil stream …`
#include "base/text.h"
#include "cli/collection.h"

static const Collection streams = {"stream", "/frazil/v1/streams", "streams",
                                   "streams read and write only main"};

typedef struct StreamOptions {
    Client client;
    const char *name, *file, *brokers, *topic, *topic_pattern, *source_table, *table, *format, *key;
    const char *op, *dead_letter, *start, *batch_ms, *batch_bytes;
    Strings kafka, registry, options;
    bool dry_run;
} StreamOptions;

#define MEMBER(name) offsetof(StreamOptions, name)
#define NAME_OPERAND                                                                               \
    {                                                                                              \
        "name", "NAME", FLAG_OPERAND, MEMBER(name), NULL, NULL                                     \
    }
#define START_FLAG                                                                                 \
    {                                                                                              \
        "start", "WHERE", FLAG_TEXT, MEMBER(start), NULL,                                          \
            "earliest, latest, @MILLISECONDS, a source table's snapshot id, or "                   \
            "[TOPIC:]PARTITION:OFFSET with commas between several."                                \
    }

static const Flag list_flags[] = {CLIENT_FLAGS};
static const Flag name_flags[] = {NAME_OPERAND, CLIENT_FLAGS};
static const Flag delete_flags[] = {NAME_OPERAND, DRY_RUN_FLAG(MEMBER(dry_run)), CLIENT_FLAGS};
static const Flag resume_flags[] = {NAME_OPERAND, START_FLAG, CLIENT_FLAGS};
static const Flag create_flags[] = {
    NAME_OPERAND,
    {"brokers", "HOST:PORT,...", FLAG_TEXT, MEMBER(brokers), NULL, "Kafka's bootstrap servers."},
    {"topic", "TOPIC", FLAG_TEXT, MEMBER(topic), NULL, "The topic to read."},
    {"topic-pattern", "REGEX", FLAG_TEXT, MEMBER(topic_pattern), NULL,
     "Or all topics whose whole name matches. In --table, $1 to $9 stand for its groups."},
    {"source-table", "NAMESPACE.TABLE", FLAG_TEXT, MEMBER(source_table), NULL,
     "Or a table whose changes to read."},
    {"table", "NAMESPACE.TABLE", FLAG_TEXT, MEMBER(table), NULL, "The table to write."},
    {"format", "FORMAT", FLAG_TEXT, MEMBER(format), NULL, "json, debezium or avro. Default: json"},
    {"key", "A,B", FLAG_TEXT, MEMBER(key), NULL, "The key columns of a new table."},
    {"op", "OP", FLAG_TEXT, MEMBER(op), NULL, "upsert or append. Default: upsert with a key"},
    {"dead-letter", "NAMESPACE.TABLE", FLAG_TEXT, MEMBER(dead_letter), NULL,
     "Where bad records go. Without it, one stops the stream."},
    START_FLAG,
    {"batch-ms", "N", FLAG_TEXT, MEMBER(batch_ms), NULL,
     "The longest that a record waits for its batch. Default: 1000"},
    {"batch-bytes", "N", FLAG_TEXT, MEMBER(batch_bytes), NULL,
     "The size that closes a batch sooner. Default: 16777216"},
    {"kafka", "KEY=VALUE", FLAG_LIST, MEMBER(kafka), NULL,
     "A librdkafka setting, as for TLS or SASL."},
    {"schema-registry", "KEY=VALUE", FLAG_LIST, MEMBER(registry), NULL,
     "The registry's url, user, password, token or ca-file."},
    {"option", "KEY=VALUE", FLAG_LIST, MEMBER(options), NULL,
     "An option of row bodies, such as epoch-unit=ms."},
    {"file", "PATH", FLAG_TEXT, MEMBER(file), NULL,
     "The definition as JSON, or - for standard input. Other flags add to it."},
    CLIENT_FLAGS,
};

static Status add_offset(json_t *list, const char *text, Arena *arena, Error *err)
{
    const Strings parts = text_split(text, ':', arena);
    int64_t partition, offset;
    if (parts.count < 2 || parts.count > 3 ||
        !text_to_int64(bytes_of(parts.items[parts.count - 2]), &partition) ||
        !text_to_int64(bytes_of(parts.items[parts.count - 1]), &offset))
        return FAIL(err, ERR_INVALID, "--start: \"%s\" is not [TOPIC:]PARTITION:OFFSET", text);
    json_t *entry =
        json_pack("{sIsI}", "partition", (json_int_t)partition, "offset", (json_int_t)offset);
    json_put_text(entry, "topic", parts.count == 3 ? parts.items[0] : NULL);
    json_array_append_new(list, entry);
    return OK;
}

static Status put_start(json_t *body, const char *text, Arena *arena, Error *err)
{
    int64_t number;
    if (text && *text == '@' && text_to_int64(bytes_of(text + 1), &number)) {
        json_put(body, "start", json_pack("{sI}", "timestamp-ms", (json_int_t)number));
    } else if (text && text_to_int64(bytes_of(text), &number)) {
        json_put(body, "start", json_pack("{ss}", "snapshot-id", text));
    } else if (text && strchr(text, ':')) {
        json_t *list = json_array();
        json_put(body, "start", json_pack("{so}", "offsets", list));
        const Strings places = text_split(text, ',', arena);
        for (size_t i = 0; i < places.count; i++)
            TRY(add_offset(list, places.items[i], arena, err));
    } else {
        json_put_text(body, "start", text);
    }
    return OK;
}

static Status create(const void *opaque, Arena *arena, Error *err)
{
    const StreamOptions *options = opaque;
    json_t *body = json_give(json_object(), arena);
    if (options->file)
        TRY(client_read_file(options->file, arena, &body, err));
    json_put_text(body, "name", options->name);
    json_put_text(body, "topic", options->topic);
    json_put_text(body, "topic-pattern", options->topic_pattern);
    json_put_text(body, "format", options->format);
    json_put_text(body, "op", options->op);
    if (options->key) {
        const Strings key = text_split(options->key, ',', arena);
        json_put(body, "key", json_texts(&key));
    }
    Strings brokers = {0};
    if (options->brokers)
        VEC_PUSH(arena, brokers, arena_printf(arena, "bootstrap.servers=%s", options->brokers));
    TRY(client_put_pairs(body, "kafka", brokers, err));
    TRY(client_put_pairs(body, "kafka", options->kafka, err));
    TRY(client_put_pairs(body, "schema-registry", options->registry, err));
    TRY(client_put_pairs(body, "options", options->options, err));
    TRY(client_put_table(body, "source-table", options->source_table, err));
    TRY(client_put_table(body, "table", options->table, err));
    TRY(client_put_table(body, "dead-letter", options->dead_letter, err));
    TRY(client_put_number(body, "batch-ms", options->batch_ms, err));
    TRY(client_put_number(body, "batch-bytes", options->batch_bytes, err));
    TRY(put_start(body, options->start, arena, err));
    return collection_add(&options->client, &streams, body, arena, err);
}

static Status list(const void *client, Arena *arena, Error *err)
{
    static const ShownColumn columns[] = {
        {"NAME", "name"},   {"STATE", "status.state"},   {"LAG", "status.lag"},
        {"TABLE", "table"}, {"REASON", "status.reason"}, {0}};
    return collection_list(client, &streams, streams.path, columns, arena, err);
}

static Status act(const StreamOptions *options, const char *method, const char *tail, Arena *arena,
                  Error *err)
{
    json_t *body = options->start ? json_give(json_object(), arena) : NULL;
    if (body)
        TRY(put_start(body, options->start, arena, err));
    const Member stream = {&options->client, &streams, options->name};
    return member_show(&stream, method, tail, body, arena, err);
}

static Status show(const void *options, Arena *arena, Error *err)
{
    return act(options, "GET", "", arena, err);
}

static Status pause_it(const void *options, Arena *arena, Error *err)
{
    return act(options, "POST", "/pause", arena, err);
}

static Status resume(const void *options, Arena *arena, Error *err)
{
    return act(options, "POST", "/resume", arena, err);
}

static Status delete_it(const void *opaque, Arena *arena, Error *err)
{
    const StreamOptions *options = opaque;
    return member_delete(&(Member){&options->client, &streams, options->name}, options->dry_run,
                         arena, err);
}

const Command stream_commands[] = {
    {"stream create", "Feed a table from Kafka, or from another table",
     "frazil stream create orders --brokers localhost:9092 --topic shop.public.orders "
     "--format debezium --table shop.orders",
     TAKES(create_flags, StreamOptions), create},
    {"stream list", "List the streams, with their state and lag", "frazil stream list",
     TAKES(list_flags, StreamOptions), list},
    {"stream show", "Show a stream and its status", "frazil stream show orders",
     TAKES(name_flags, StreamOptions), show},
    {"stream pause", "Stop a stream until it is resumed", "frazil stream pause orders",
     TAKES(name_flags, StreamOptions), pause_it},
    {"stream resume", "Run a stream that is paused or has failed",
     "frazil stream resume orders --start 0:1043", TAKES(resume_flags, StreamOptions), resume},
    {"stream delete", "Delete a stream, and leave its tables", "frazil stream delete orders",
     TAKES(delete_flags, StreamOptions), delete_it},
    {0},
};
