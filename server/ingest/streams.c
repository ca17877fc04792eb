#include "server/ingest/streams.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/random.h"
#include "base/text.h"
#include "base/ticker.h"
#include "server/ingest/kafka_client.h"
#include "server/ingest/stream_run.h"

#include <inttypes.h>
#include <stdlib.h>

#define TRIES_MAX 10

struct Streams {
    StreamHost host;
    pthread_mutex_t changing; // Held while runs start and stop, which may be slow.
    Ticker *ticker;           // Looks for what other processes have changed or left.
    pthread_mutex_t mutex;    // Also needed to change these, and enough to read them.
    Run *runs[2 * STREAMS_MAX];
    size_t count;
};

static Run *find_run(const Streams *streams, const StreamRow *row)
{
    for (size_t i = 0; i < streams->count; i++) {
        Run *run = streams->runs[i];
        if (run->version == row->version && text_equal(run->spec.name, row->name))
            return run;
    }
    return NULL;
}

static Run *take_run(Streams *streams, size_t index)
{
    LOCKED(&streams->mutex);
    Run *run = streams->runs[index];
    streams->runs[index] = streams->runs[--streams->count];
    return run;
}

static void stop_all_but(Streams *streams, StreamRows rows)
{
    for (size_t i = 0; i < streams->count; i++) {
        bool is_wanted = false;
        for (size_t j = 0; j < rows.count; j++)
            is_wanted |= rows.items[j].version == streams->runs[i]->version;
        if (!is_wanted)
            run_ask_to_stop(streams->runs[i]);
    }
    for (size_t i = streams->count; i-- > 0;) {
        if (streams->runs[i]->must_stop)
            run_close(take_run(streams, i));
    }
}

// Makes the runs agree with the database.
static Status reconcile(Streams *streams, Error *err)
{
    if (streams->host.runs_none)
        return OK;
    LOCKED(&streams->changing);
    SCOPED(arena_release) Arena scratch = {0};
    StreamRows rows;
    TRY(stream_log_list(streams->host.catalog->db, &scratch, &rows, err));
    stop_all_but(streams, rows);
    for (size_t i = 0; i < rows.count && streams->count < COUNT_OF(streams->runs); i++) {
        Run *run;
        if (find_run(streams, &rows.items[i]))
            continue;
        const Status status = run_start(&streams->host, &rows.items[i], &run, err);
        if (status != OK && status != ERR_CONFLICT)
            log_error("stream %s cannot start: %s", rows.items[i].name, err->message);
        if (status != OK)
            continue;
        pthread_mutex_lock(&streams->mutex);
        streams->runs[streams->count++] = run;
        pthread_mutex_unlock(&streams->mutex);
    }
    return OK;
}

static void supervise(void *streams)
{
    Error err;
    if (reconcile(streams, &err) != OK)
        log_warning("cannot list the streams: %s", err.message);
}

Status streams_open(StreamHost host, Streams **out, Error *err)
{
    Streams *streams = *out = heap_alloc(1, sizeof *streams);
    streams->host = host;
    pthread_mutex_init(&streams->changing, NULL);
    pthread_mutex_init(&streams->mutex, NULL);
    Status status = reconcile(streams, err);
    if (status == OK)
        status =
            ticker_start(leases_beat_ms(host.leases), supervise, streams, &streams->ticker, err);
    if (status != OK) {
        streams_close(streams);
        *out = NULL;
    }
    return status;
}

void streams_close(Streams *streams)
{
    if (!streams)
        return;
    ticker_stop(streams->ticker);
    stop_all_but(streams, (StreamRows){0});
    pthread_mutex_destroy(&streams->mutex);
    pthread_mutex_destroy(&streams->changing);
    free(streams);
}

// What needs no broker becomes pins at once.
static Status set_start(Streams *streams, const StreamSpec *spec, const json_t *json, int64_t epoch,
                        Arena *arena, StreamRow *row, Error *err)
{
    Start start;
    TRY(stream_start_read(spec, json, arena, &start, err));
    if (start.kind == START_OFFSETS && row->start)
        return FAIL(err, ERR_UNAVAILABLE, "the stream has yet to find its last start in Kafka");
    row->start = (json_t *)json;
    row->epoch = epoch;
    if (!spec->kafka)
        return table_stream_begin(streams->host.catalog, spec, row, arena, err);
    const char *lane;
    json_t *offset;
    json_object_foreach(start.offsets, lane, offset)
    {
        run_put_pin(row, lane, json_integer_value(offset));
    }
    if (start.kind == START_OFFSETS || (start.kind == START_EARLIEST && !epoch))
        row->start = NULL;
    return OK;
}

Status streams_create(Streams *streams, const json_t *definition, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    Db *db = streams->host.catalog->db;
    StreamSpec spec;
    StreamRows others;
    TRY(stream_spec_read(definition, &arena, &spec, err));
    TRY(stream_log_list(db, &arena, &others, err));
    if (others.count >= STREAMS_MAX)
        return FAIL(err, ERR_TOO_LARGE, "there are already %d streams", STREAMS_MAX);
    StreamRow row = {spec.name,
                     random_id(),
                     (json_t *)definition,
                     "running",
                     .pins = json_give(json_object(), &arena),
                     .created_ms = clock_now_ms()};
    const json_t *start = json_member(definition, "start");
    TRY(set_start(streams, &spec, start ? start : json_give(json_string("earliest"), &arena), 0,
                  &arena, &row, err));
    KafkaClient *trial; // It reads the certificates and keys.
    if (spec.kafka && kafka_open(spec.kafka, &arena, &trial, err) != OK) {
        stream_spec_hide_secrets(&spec, err);
        return ERR_INVALID;
    }
    TRY(stream_log_add(db, &row, err));
    return reconcile(streams, err);
}

static Status load(Streams *streams, const char *name, Arena *arena, StreamRow *out_row,
                   StreamSpec *out_spec, Error *err)
{
    TRY(stream_log_get(streams->host.catalog->db, name, arena, out_row, err));
    return stream_spec_read(out_row->definition, arena, out_spec, err);
}

Status streams_delete(Streams *streams, const char *name, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    StreamRow row;
    StreamSpec spec;
    const Status loaded = load(streams, name, &arena, &row, &spec, err);
    if (loaded != ERR_INVALID) // One that this build cannot run can still be deleted.
        TRY(loaded);
    TRY(stream_log_remove(streams->host.catalog->db, name, err));
    TRY(reconcile(streams, err));
    return loaded != OK || spec.kafka ? OK : table_stream_end(streams->host.catalog, &spec, err);
}

static Status try_to_set_state(Streams *streams, const char *name, const char *state,
                               const json_t *start, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    StreamRow row;
    StreamSpec spec;
    TRY(load(streams, name, &arena, &row, &spec, err));
    if (!start && text_equal(row.state, state))
        return OK;
    const bool had_start = row.start;
    if (start)
        TRY(set_start(streams, &spec, start, random_id(), &arena, &row, err));
    row.state = state;
    row.error = NULL;
    return stream_log_update(streams->host.catalog->db, &row, had_start, true, err);
}

static Status set_state(Streams *streams, const char *name, const char *state, const json_t *start,
                        Error *err)
{
    Status status = ERR_CONFLICT;
    for (int tries = 0; status == ERR_CONFLICT && tries < TRIES_MAX; tries++)
        status = try_to_set_state(streams, name, state, start, err);
    TRY(status);
    return reconcile(streams, err);
}

Status streams_pause(Streams *streams, const char *name, Error *err)
{
    return set_state(streams, name, "paused", NULL, err);
}

Status streams_resume(Streams *streams, const char *name, const json_t *start, Error *err)
{
    return set_state(streams, name, "running", start, err);
}

static json_t *report_from_here(Streams *streams, const StreamRow *row, Arena *arena)
{
    LOCKED(&streams->mutex);
    Run *run = find_run(streams, row);
    return run ? run_report(run, arena) : NULL;
}

static Status describe(Streams *streams, const StreamRow *row, Arena *arena, json_t **out,
                       Error *err)
{
    json_t *report = report_from_here(streams, row, arena);
    if (!report)
        TRY(run_report_from_afar(&streams->host, row, arena, &report, err));
    const bool waits = json_member(report, "reason") && text_equal(row->state, "running");
    json_t *status = json_object();
    json_put_text(status, "state", waits ? "waiting" : row->state);
    json_put_int(status, "created-ms", row->created_ms);
    json_object_update(status, report);
    if (row->error)
        json_put_text(status, "reason", row->error);
    *out = json_give(stream_definition_shown(row->definition), arena);
    json_put(*out, "status", status);
    return OK;
}

Status streams_show(Streams *streams, const char *name, Arena *arena, json_t **out, Error *err)
{
    StreamRow row;
    TRY(stream_log_get(streams->host.catalog->db, name, arena, &row, err));
    return describe(streams, &row, arena, out, err);
}

Status streams_list(Streams *streams, Arena *arena, json_t **out, Error *err)
{
    StreamRows rows;
    TRY(stream_log_list(streams->host.catalog->db, arena, &rows, err));
    *out = json_give(json_array(), arena);
    for (size_t i = 0; i < rows.count; i++) {
        json_t *one;
        TRY(describe(streams, &rows.items[i], arena, &one, err));
        json_array_append(*out, one);
    }
    return OK;
}

static void write_states(const json_t *all, Buffer *out)
{
    static const char metric[] = "frazil_stream_state";
    static const char *const states[] = {"running", "waiting", "paused", "failed"};
    metrics_write_family(out, metric, "gauge", "1 for the state that a stream is in.");
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *stream = json_array_get(all, i);
        const char *name = json_string_value(json_member(stream, "name"));
        const char *state = json_string_value(json_member(json_member(stream, "status"), "state"));
        for (size_t j = 0; j < COUNT_OF(states); j++)
            metrics_write_sample(out, metric, LABELS("stream", name, "state", states[j]),
                                 text_equal(state, states[j]));
    }
}

Status streams_write_metrics(Streams *streams, Buffer *out, Error *err)
{
    static const struct {
        const char *member, *metric, *type, *help;
    } figures[] = {
        {"lag", "frazil_stream_lag", "gauge",
         "Records, or a source table's snapshots, that have yet to land."},
        {"records", "frazil_stream_records_total", "counter", "Records that have been dealt with."},
        {"dead-letters", "frazil_stream_dead_letters_total", "counter",
         "Records that went to the dead-letter table."},
    };
    SCOPED(arena_release) Arena arena = {0};
    json_t *all;
    TRY(streams_list(streams, &arena, &all, err));
    write_states(all, out);
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        metrics_write_family(out, figures[i].metric, figures[i].type, figures[i].help);
        for (size_t j = 0; j < json_array_size(all); j++) {
            const json_t *stream = json_array_get(all, j);
            const json_t *value = json_member(json_member(stream, "status"), figures[i].member);
            if (value)
                metrics_write_sample(
                    out, figures[i].metric,
                    LABELS("stream", json_string_value(json_member(stream, "name"))),
                    json_integer_value(value));
        }
    }
    return OK;
}
