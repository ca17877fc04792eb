// The routes of a table's named consumers.
#include "server/timeline/consumers.h"

#include "api/frazil/following.h"
#include "api/frazil/handlers.h"
#include "api/frazil/reading.h"
#include "api/iceberg/once.h"
#include "base/log.h"
#include "server/timeline/feed.h"
#include "server/timeline/history.h"

#define MAX_AGE_USUAL_MS (7 * DAY_MS)

static Status find_state(Request *request, const Table *table, const ConsumerHold *hold,
                         const char **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Snapshot *head = metadata_head(table->metadata, hold->branch), *offset = NULL;
    if (hold->snapshot_id != NO_SNAPSHOT)
        TRY(history_find(api_catalog(request)->db, table, hold->snapshot_id, &scratch, &offset,
                         err));
    *out = hold->snapshot_id != NO_SNAPSHOT && !offset ? "expired"
           : offset == head                            ? "caught-up"
                                                       : "behind";
    return OK;
}

// *out is held by the request's arena.
static Status describe(Request *request, const Table *table, const Consumer *consumer, json_t **out,
                       Error *err)
{
    const char *state;
    TRY(find_state(request, table, &consumer->hold, &state, err));
    json_t *json = *out = json_give(json_object(), &request->arena);
    json_put_text(json, "name", consumer->name);
    json_put_text(json, "branch", consumer->hold.branch);
    json_put(json, "snapshot-id", snapshot_id_to_json(consumer->hold.snapshot_id));
    json_put_text(json, "state", state);
    json_put_int(json, "max-age-ms", consumer->hold.max_age_ms);
    json_put_int(json, "created-ms", consumer->created_ms);
    if (consumer->acknowledged_ms)
        json_put_int(json, "acknowledged-ms", consumer->acknowledged_ms);
    return OK;
}

static Status reply_with_consumer(Request *request, const Table *table, const Consumer *consumer,
                                  Error *err)
{
    json_t *json;
    TRY(describe(request, table, consumer, &json, err));
    reply_json(request, 200, json_incref(json));
    return OK;
}

Status list_consumers(Request *request, Error *err)
{
    Table table;
    Consumers consumers;
    TRY(check_query(request, KNOWN(NULL), false, err));
    TRY(api_load_table(request, &table, err));
    TRY(consumers_list(api_catalog(request)->db, &table, &request->arena, &consumers, err));
    json_t *list = json_give(json_array(), &request->arena), *one;
    for (size_t i = 0; i < consumers.count; i++) {
        TRY(describe(request, &table, &consumers.items[i], &one, err));
        json_array_append(list, one);
    }
    reply_json(request, 200, json_pack("{sO}", "consumers", list));
    return OK;
}

static Status read_offset(Request *request, const Table *table, const char *name, const char *text,
                          ConsumerHold *hold, Error *err)
{
    TRY(parse_offset(request, table, hold->branch, name, text, &hold->snapshot_id, err));
    return feed_check_start(api_catalog(request)->db, table, hold->branch, hold->snapshot_id, err);
}

static Status create(Request *request, Error *err)
{
    json_t *body;
    const char *from = "earliest";
    Consumer consumer = {.hold = {.branch = MAIN_BRANCH, .max_age_ms = MAX_AGE_USUAL_MS}};
    TRY(check_query(request, KNOWN(NULL), false, err));
    TRY(api_json_body(request, &body, err));
    TRY(check_members(body, "A consumer", KNOWN("name", "from", "branch", "max-age-ms"), err));
    TRY(json_need_string(body, "name", &consumer.name, err));
    TRY(json_maybe_word(body, "from", &request->arena, &from, err));
    TRY(json_maybe_string(body, "branch", &consumer.hold.branch, err));
    TRY(json_maybe_int64(body, "max-age-ms", &consumer.hold.max_age_ms, err));
    if (consumer.hold.max_age_ms < 0)
        return FAIL(err, ERR_INVALID, "\"max-age-ms\" cannot be negative");

    Table table;
    TRY(api_load_table(request, &table, err));
    TRY(read_offset(request, &table, "\"from\"", from, &consumer.hold, err));
    TRY(consumer_create(api_catalog(request)->db, &table, &consumer, err));
    return reply_with_consumer(request, &table, &consumer, err);
}

Status create_consumer(Request *request, Error *err)
{
    return run_once(request, create, NULL, err);
}

static Status consumer_in_path(Request *request, Table *out_table, Consumer *out, Error *err)
{
    TRY(check_query(request, KNOWN(NULL), false, err));
    TRY(api_load_table(request, out_table, err));
    return consumer_get(api_catalog(request)->db, out_table,
                        request_parameter(request, "name", false), &request->arena, out, err);
}

Status get_consumer(Request *request, Error *err)
{
    Table table;
    Consumer consumer;
    TRY(consumer_in_path(request, &table, &consumer, err));
    return reply_with_consumer(request, &table, &consumer, err);
}

// What the consumer held may expire now. Its change has landed, so a failure here is only a delay.
static void wake_cleaning(Request *request, const Table *table)
{
    Error err;
    if (jobs_wake(api_server(request)->jobs, table->name.ref, table->metadata->uuid, &err) != OK)
        log_warning("%s %s: %s", request->method, request->path, err.message);
}

static Status acknowledge(Request *request, Error *err)
{
    json_t *body;
    const char *to = NULL, *from = NULL;
    TRY(api_json_body(request, &body, err));
    TRY(check_members(body, "An acknowledgement", KNOWN("snapshot-id", "from"), err));
    TRY(json_maybe_word(body, "snapshot-id", &request->arena, &to, err));
    TRY(json_maybe_word(body, "from", &request->arena, &from, err));
    if (!to)
        return FAIL(
            err, ERR_INVALID,
            "An acknowledgement needs \"snapshot-id\": the header Frazil-Snapshot-Id of the "
            "changes that were read");

    Table table;
    Consumer consumer;
    int64_t expected_id;
    Db *db = api_catalog(request)->db;
    TRY(consumer_in_path(request, &table, &consumer, err));
    if (from)
        TRY(parse_offset(request, &table, consumer.hold.branch, "\"from\"", from, &expected_id,
                         err));
    TRY(read_offset(request, &table, "\"snapshot-id\"", to, &consumer.hold, err));
    TRY(consumer_advance(db, &table, &consumer, from ? &expected_id : NULL, err));
    wake_cleaning(request, &table);
    return reply_with_consumer(request, &table, &consumer, err);
}

Status advance_consumer(Request *request, Error *err)
{
    return run_once(request, acknowledge, NULL, err);
}

static Status remove_consumer(Request *request, Error *err)
{
    Table table;
    Consumer consumer;
    TRY(consumer_in_path(request, &table, &consumer, err));
    TRY(consumer_delete(api_catalog(request)->db, &table, consumer.name, err));
    wake_cleaning(request, &table);
    reply_start(request, 204, NULL);
    return OK;
}

Status delete_consumer(Request *request, Error *err)
{
    return run_once(request, remove_consumer, NULL, err);
}
