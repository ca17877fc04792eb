// A Kafka producer for tests and benchmarks. With no argument it also runs librdkafka's mock
// cluster on loopback; otherwise the argument names the brokers. It prints their addresses, and
// then obeys lines on standard input, answering each that is not a `send` with "ok":
//     topic NAME PARTITIONS            (mock)
//     down | up                        (mock)
//     send TOPIC PARTITION KEY VALUE   in hex after an x, or - for null
//     load TOPIC PARTITION PATH        each line of the file as a value
//     flush
#include "base/text.h"

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>
#include <stdio.h>
#include <stdlib.h>

static void check(rd_kafka_resp_err_t code)
{
    if (code) {
        fprintf(stderr, "kafka_tool: %s\n", rd_kafka_err2str(code));
        exit(EXIT_FAILURE);
    }
}

static void delivered(__attribute__((unused)) rd_kafka_t *handle, const rd_kafka_message_t *message,
                      __attribute__((unused)) void *context)
{
    check(message->err);
}

static rd_kafka_t *open_producer(const char *brokers)
{
    char why[512];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set(conf, "bootstrap.servers", brokers, why, sizeof why);
    rd_kafka_conf_set(conf, "max.in.flight", "1", why, sizeof why);
    rd_kafka_conf_set(conf, "reconnect.backoff.max.ms", "200", why, sizeof why);
    rd_kafka_conf_set_log_cb(conf, NULL);
    rd_kafka_conf_set_dr_msg_cb(conf, delivered);
    return rd_kafka_new(RD_KAFKA_PRODUCER, conf, why, sizeof why);
}

static void produce(rd_kafka_t *producer, const char *topic, int32_t partition, Bytes key,
                    Bytes value)
{
    const rd_kafka_vu_t parts[] = {
        {RD_KAFKA_VTYPE_TOPIC, .u.cstr = topic},
        {RD_KAFKA_VTYPE_PARTITION, .u.i32 = partition},
        {RD_KAFKA_VTYPE_MSGFLAGS, .u.i = RD_KAFKA_MSG_F_COPY},
        {RD_KAFKA_VTYPE_KEY, .u.mem = {(void *)key.data, key.size}},
        {RD_KAFKA_VTYPE_VALUE, .u.mem = {(void *)value.data, value.size}},
    };
    for (rd_kafka_error_t *error; (error = rd_kafka_produceva(producer, parts, COUNT_OF(parts)));) {
        if (rd_kafka_error_code(error) != RD_KAFKA_RESP_ERR__QUEUE_FULL)
            check(rd_kafka_error_code(error));
        rd_kafka_error_destroy(error);
        rd_kafka_poll(producer, 100);
    }
}

static Bytes unhex(const char *word, Arena *arena)
{
    SCOPED(buffer_free) Buffer bytes = {0};
    return *word == 'x' && hex_decode(bytes_of(word + 1), &bytes)
               ? arena_copy(arena, buffer_bytes(&bytes))
               : (Bytes){0};
}

static void load(rd_kafka_t *producer, const char *topic, int32_t partition, const char *path)
{
    FILE *file = fopen(path, "r");
    check(file ? RD_KAFKA_RESP_ERR_NO_ERROR : RD_KAFKA_RESP_ERR__FS);
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size; (size = getline(&line, &capacity, file)) > 0;)
        produce(producer, topic, partition, (Bytes){0}, bytes_at(line, (size_t)size - 1));
    free(line);
    fclose(file);
}

static void obey(rd_kafka_t *producer, rd_kafka_mock_cluster_t *mock, char *line)
{
    SCOPED(arena_release) Arena arena = {0};
    line[strcspn(line, "\n")] = '\0';
    const Strings words = text_split(line, ' ', &arena);
    const char *const *word = words.items;
    const int32_t number = words.count > 2 ? (int32_t)strtol(word[2], NULL, 10) : 0;
    if (words.count == 5 && text_equal(word[0], "send")) {
        produce(producer, word[1], number, unhex(word[3], &arena), unhex(word[4], &arena));
        return;
    }
    if (words.count == 3 && text_equal(word[0], "topic"))
        check(rd_kafka_mock_topic_create(mock, word[1], number, 1));
    else if (words.count == 4 && text_equal(word[0], "load"))
        load(producer, word[1], number, word[3]);
    else if (text_equal(line, "down") || text_equal(line, "up"))
        check(
            (*line == 'u' ? rd_kafka_mock_broker_set_up : rd_kafka_mock_broker_set_down)(mock, 1));
    else
        check(text_equal(line, "flush") ? rd_kafka_flush(producer, 60000)
                                        : RD_KAFKA_RESP_ERR__INVALID_ARG);
    puts("ok");
    fflush(stdout);
}

int main(int argc, char **argv)
{
    rd_kafka_t *host = argc > 1 ? NULL : open_producer("");
    rd_kafka_mock_cluster_t *mock = host ? rd_kafka_mock_cluster_new(host, 1) : NULL;
    const char *brokers = mock ? rd_kafka_mock_cluster_bootstraps(mock) : argv[1];
    rd_kafka_t *producer = open_producer(brokers);
    puts(brokers);
    fflush(stdout);
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;)
        obey(producer, mock, line);
    free(line);
    rd_kafka_destroy(producer);
    if (mock) {
        rd_kafka_mock_cluster_destroy(mock);
        rd_kafka_destroy(host);
    }
    return EXIT_SUCCESS;
}
