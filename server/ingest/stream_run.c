#include "server/ingest/stream_run.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/text.h"
#include "server/catalog/confinement.h"
#include "storage/write/constraints.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define FIRST_PAUSE_MS 100
#define LONGEST_PAUSE_MS (10 * SECOND_MS)

static const Field letter_fields[] = {
    {.name = "stream", .type.kind = TYPE_STRING},  {.name = "source", .type.kind = TYPE_STRING},
    {.name = "partition", .type.kind = TYPE_LONG}, {.name = "offset", .type.kind = TYPE_LONG},
    {.name = "reason", .type.kind = TYPE_STRING},  {.name = "key", .type.kind = TYPE_BINARY},
    {.name = "value", .type.kind = TYPE_BINARY},   {.name = "time", .type.kind = TYPE_TIMESTAMPTZ},
};
#define LETTER_KEY_COUNT 4
static const Type letter_type = {
    .kind = TYPE_STRUCT, .fields = letter_fields, .field_count = COUNT_OF(letter_fields)};

void run_sleep(Run *run, int64_t duration_ms)
{
    LOCKED(&run->mutex);
    if (!run->must_stop)
        clock_wait_ms(&run->wake, &run->mutex, duration_ms);
}

void run_show_position(Run *run, json_t *position)
{
    LOCKED(&run->mutex);
    json_decref(run->report.position);
    run->report.position = position;
}

void run_show_waiting(Run *run, const Error *reason)
{
    LOCKED(&run->mutex);
    RunReport *report = &run->report;
    if (reason) {
        report->reason = *reason;
        stream_spec_hide_secrets(&run->spec, &report->reason);
    }
    if (reason && !report->is_waiting && !run->only_watches)
        log_warning("stream %s is waiting: %s", run->spec.name, report->reason.message);
    report->is_waiting = reason != NULL;
}

static json_t *report_to_json(const RunReport *report, Arena *arena)
{
    json_t *json = json_give(json_object(), arena);
    json_put_text(json, "reason", report->is_waiting ? report->reason.message : NULL);
    if (report->committed_ms)
        json_put_int(json, "committed-ms", report->committed_ms);
    json_put_int(json, "records", report->records);
    json_put_int(json, "dead-letters", report->dead_letters);
    json_put(json, "lag", json_null());
    if (report->position)
        json_object_update(json, json_give(json_deep_copy(report->position), arena));
    return json;
}

json_t *run_report(Run *run, Arena *arena)
{
    LOCKED(&run->mutex);
    return report_to_json(&run->report, arena);
}

static const char *lease_subject(const StreamRow *row, Arena *arena)
{
    return arena_printf(arena, "stream %s %" PRIx64, row->name, (uint64_t)row->version);
}

Status run_report_from_afar(const StreamHost *host, const StreamRow *row, Arena *arena,
                            json_t **out, Error *err)
{
    const char *note;
    TRY(lease_read_note(host->leases, lease_subject(row, arena), arena, &note, err));
    if (note)
        return json_parse(bytes_of(note), arena, out, err);
    *out = report_to_json(&(RunReport){0}, arena);
    return OK;
}

static const char *note_report(void *run, Arena *arena)
{
    Buffer text = {0};
    json_write(&text, run_report(run, arena));
    return (const char *)buffer_move(&text, arena).data;
}

static Status check_current(void *context, Txn *txn, Error *err)
{
    const Run *run = context;
    const Status status = lease_fence(txn, run->lease.token, err);
    TRY(status == ERR_CANCELLED ? ERR_CONFLICT : status);
    return stream_log_check(txn, run->spec.name, run->version, err);
}

Status run_load_offsets(Run *run, const TableName *name, Arena *arena, const json_t **out,
                        Error *err)
{
    Catalog *catalog = run->host->catalog;
    Table table;
    const Status status = catalog_load_table(catalog, name, arena, &table, err);
    *out = NULL;
    if (status == ERR_NO_TABLE && run->spec.create)
        return OK;
    TRY(status);
    TRY(catalog_confine(catalog, table.metadata->uuid, arena, &catalog, err));
    return offsets_load(&catalog->storage, table.metadata,
                        metadata_head(table.metadata, run->spec.branch), run->spec.name, arena, out,
                        err);
}

static const char *jump_name(const char *lane, Arena *arena)
{
    return arena_printf(arena, "jump %s", lane);
}

void run_put_pin(StreamRow *row, const char *lane, int64_t next)
{
    SCOPED(arena_release) Arena scratch = {0};
    offsets_put(row->pins, row->epoch ? jump_name(lane, &scratch) : lane,
                (Offset){next, row->epoch});
}

Offset run_start_of(const StreamRow *row, const char *lane, Offset stored)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Offset jump = offsets_get(row->pins, jump_name(lane, &scratch));
    if (jump.epoch && jump.epoch != stored.epoch)
        return jump;
    return stored.next == NO_OFFSET.next && !stored.epoch ? offsets_get(row->pins, lane) : stored;
}

Status run_forget_jump(Run *run, StreamRow *row, const char *lane, Offset stored, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *name = jump_name(lane, &scratch);
    if (!stored.epoch || offsets_get(row->pins, name).epoch != stored.epoch)
        return OK;
    json_object_del(row->pins, name);
    return stream_log_update(run->host->catalog->db, row, row->start, false, err);
}

static Value bytes_or_null(Bytes bytes)
{
    return bytes.data ? value_bytes(bytes) : value_null();
}

void run_add_dead_letter(Run *run, const DeadLetter *letter)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *reason = json_string_value(json_give(json_text(letter->reason), &scratch));
    const Value values[] = {
        value_bytes(bytes_of(run->spec.name)), value_bytes(bytes_of(letter->source)),
        value_integer(letter->partition),      value_integer(letter->offset),
        value_bytes(bytes_of(reason)),         bytes_or_null(letter->key),
        bytes_or_null(letter->value),          value_integer(clock_now_ms() * 1000)};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        column_append(&run->dead_letters->children[i], values[i]);
    column_end_slot(run->dead_letters);
}

typedef struct LetterReader {
    RowReader reader;
    const Column *letters;
    size_t next;
    DatumTree tree;
} LetterReader;

static Status step_letters(RowReader *self, Error *err)
{
    LetterReader *reader = (LetterReader *)self;
    const RowSink *sink = &self->sink;
    if (!reader->next)
        TRY(sink->declare(sink->context, &letter_type, err));
    datum_tree_clear(&reader->tree);
    datum_tree_add_slot(&reader->tree, reader->letters, reader->next++, bytes_of(""));
    self->ended = reader->next == reader->letters->count;
    return sink->take(sink->context, datum_tree_root(&reader->tree), (int64_t)reader->next, err);
}

static RowReader *open_letters(void *letters, RowSink sink, Arena *arena)
{
    LetterReader *reader = ARENA_NEW(arena, LetterReader);
    *reader = (LetterReader){.reader = {.step = step_letters, .sink = sink}, .letters = letters};
    datum_tree_tie(&reader->tree, arena);
    return &reader->reader;
}

static Status write_dead_letters(void *context, Error *err)
{
    Run *run = context;
    if (!run->dead_letters->count)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    RowWrite write = {.name = run->spec.dead_letter,
                      .branch = MAIN_BRANCH,
                      .create = true,
                      .fence = {check_current, run}};
    for (size_t i = 0; i < LETTER_KEY_COUNT; i++)
        VEC_PUSH(&scratch, write.key, letter_fields[i].name);
    const char *reply;
    TRY(row_source_of_origin((RowOrigin){open_letters, run->dead_letters}, NULL, &scratch,
                             &write.source, err));
    TRY_WITH(ingest_write(run->host->ingest, &write, &scratch, &reply, err), err,
             "the dead-letter table");
    LOCKED(&run->mutex);
    run->report.dead_letters += (int64_t)run->dead_letters->count;
    column_clear(run->dead_letters);
    return OK;
}

// Takes "record 7: " or "record 7, " off the error, and returns the number; or 0.
static size_t take_culprit(Status status, Error *err)
{
    if (status == ERR_INVALID && text_starts_with(err->message, BROKEN_CHECK_WORDS))
        return SOME_RECORD;
    if ((status != ERR_INVALID && status != ERR_TOO_LARGE) ||
        !text_starts_with(err->message, RECORD_WORD " "))
        return 0;
    char *rest;
    const size_t number = strtoull(err->message + strlen(RECORD_WORD " "), &rest, 10);
    rest += strspn(rest, ":, ");
    if (number)
        memmove(err->message, rest, strlen(rest) + 1);
    return number;
}

Status run_write(Run *run, const RunWrite *given, Arena *arena, size_t *out_culprit, Error *err)
{
    const StreamSpec *spec = &run->spec;
    RowWrite write = {.name = given->table,
                      .branch = spec->branch,
                      .op = spec->op,
                      .create = spec->create,
                      .key = given->key,
                      .source = given->source,
                      .progress = given->progress,
                      .fence = {check_current, run},
                      .before_landing = write_dead_letters,
                      .context = run};
    Status status;
    // Looking for new columns takes a pass of its own, so that waits until a row does not fit.
    do {
        const char *reply;
        write.evolve = run->may_evolve;
        status = ingest_write(run->host->ingest, &write, arena, &reply, err);
        *out_culprit = take_culprit(status, err);
        run->may_evolve = spec->evolve && *out_culprit;
    } while (run->may_evolve && !write.evolve);
    if (status == ERR_NO_ROW)
        TRY(write_dead_letters(run, err));
    if (status != OK && !*out_culprit)
        error_prefix(err, "table %s", table_name_shown(&given->table, arena));
    TRY(status);
    LOCKED(&run->mutex);
    run->report.records += *given->record_count;
    run->report.committed_ms = clock_now_ms();
    run->report.is_waiting = false;
    return OK;
}

static Status load_row(Run *run, Arena *arena, StreamRow *out, Error *err)
{
    TRY(stream_log_get(run->host->catalog->db, run->spec.name, arena, out, err));
    return out->version == run->version ? OK : FAIL(err, ERR_CONFLICT, "the stream has changed");
}

static Status read_source(Run *run, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    StreamRow row;
    TRY(load_row(run, &arena, &row, err));
    run->only_watches = !text_equal(row.state, "running");
    column_clear(run->dead_letters);
    return (run->spec.kafka ? kafka_stream_read : table_stream_read)(run, &row, &arena, err);
}

static Status record_failure(Run *run, Error *cause, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    StreamRow row;
    TRY(load_row(run, &scratch, &row, err));
    stream_spec_hide_secrets(&run->spec, cause);
    row.state = "failed";
    row.error = json_string_value(json_give(json_text(cause->message), &scratch));
    TRY(stream_log_update(run->host->catalog->db, &row, row.start, false, err));
    log_error("stream %s has stopped: %s", row.name, row.error);
    return OK;
}

// Whether trying again can only end the same way.
static bool needs_owner(Status status)
{
    return status == ERR_INVALID || status == ERR_UNPROCESSABLE || status == ERR_TOO_LARGE ||
           status == ERR_UNSUPPORTED || status == ERR_EXISTS || status == ERR_GONE ||
           status == ERR_CORRUPT;
}

static void *work(void *context)
{
    Run *run = context;
    for (int64_t pause_ms = FIRST_PAUSE_MS; !run->must_stop;) {
        Error cause, err;
        const int64_t started_ms = clock_steady_ms();
        const Status status = read_source(run, &cause);
        if (status == OK || run->must_stop)
            continue;
        if (needs_owner(status) && !run->only_watches && record_failure(run, &cause, &err) == OK)
            continue;
        if (status != ERR_CONFLICT)
            run_show_waiting(run, &cause);
        if (clock_steady_ms() - started_ms > LONGEST_PAUSE_MS)
            pause_ms = FIRST_PAUSE_MS;
        run_sleep(run, pause_ms);
        pause_ms = MIN(2 * pause_ms, LONGEST_PAUSE_MS);
    }
    return NULL;
}

static void run_free(Run *run)
{
    lease_release(run->host->leases, &run->lease);
    json_decref(run->report.position);
    pthread_cond_destroy(&run->wake);
    pthread_mutex_destroy(&run->mutex);
    arena_release(&run->arena);
    free(run);
}

static void stop_on_loss(void *run)
{
    run_ask_to_stop(run);
}

static const StreamHost *fenced_host(Run *run, const StreamHost *host)
{
    StreamHost *own = ARENA_NEW(&run->arena, StreamHost);
    *own = *host;
    own->catalog = catalog_fenced(host->catalog, (Fence){check_current, run}, &run->arena);
    return own;
}

Status run_start(const StreamHost *host, const StreamRow *row, Run **out, Error *err)
{
    Run *run = *out = heap_alloc(1, sizeof *run);
    run->host = fenced_host(run, host);
    run->lease = (Lease){.lost = stop_on_loss, .describe = note_report, .context = run};
    run->version = row->version;
    run->dead_letters = column_in(&run->arena, &letter_type);
    pthread_mutex_init(&run->mutex, NULL);
    pthread_cond_init(&run->wake, NULL);
    const json_t *definition = json_give(json_deep_copy(row->definition), &run->arena);
    Status status = stream_spec_read(definition, &run->arena, &run->spec, err);
    if (status == OK)
        status = lease_acquire(host->leases, lease_subject(row, &run->arena), &run->lease, err);
    if (status == OK && (errno = pthread_create(&run->thread, NULL, work, run)))
        status = FAIL(err, ERR_UNAVAILABLE, "cannot start a thread: %s", strerror(errno));
    if (status != OK)
        run_free(run);
    return status;
}

void run_ask_to_stop(Run *run)
{
    LOCKED(&run->mutex);
    run->must_stop = true;
    pthread_cond_signal(&run->wake);
}

void run_close(Run *run)
{
    run_ask_to_stop(run);
    pthread_join(run->thread, NULL);
    run_free(run);
}
