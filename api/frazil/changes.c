// The route that reads a table's changes.
#include "api/frazil/change_rows.h"
#include "api/frazil/following.h"
#include "api/frazil/handlers.h"
#include "api/frazil/parquet_reply.h"
#include "api/frazil/reading.h"
#include "base/text.h"
#include "server/timeline/consumers.h"

static Status read_mode(const Request *request, FeedMode *out, Error *err)
{
    const char *mode = request_query(request, "mode");
    *out = text_equal(mode, "latest") ? FEED_LATEST : FEED_CDC;
    if (!mode || *out == FEED_LATEST || text_equal(mode, "cdc"))
        return OK;
    return FAIL(err, ERR_INVALID, "mode must be cdc or latest, not \"%.100s\"", mode);
}

static Status start_at_consumer(Request *request, const Table *table, const char *name,
                                FeedOptions *options, Error *err)
{
    Consumer consumer;
    TRY(consumer_get(api_catalog(request)->db, table, name, &request->arena, &consumer, err));
    if (options->branch && !text_equal(options->branch, consumer.hold.branch))
        return FAIL(err, ERR_INVALID, "Consumer %s reads branch \"%.200s\"", name,
                    consumer.hold.branch);
    options->branch = consumer.hold.branch;
    options->from_id = consumer.hold.snapshot_id;
    return OK;
}

static Status read_start(Request *request, const Table *table, FeedOptions *options, Error *err)
{
    const char *from = request_query(request, "from"), *since = request_query(request, "since");
    const char *consumer = request_query(request, "consumer");
    if (!!from + !!since + !!consumer > 1)
        return FAIL(err, ERR_INVALID, "Give only one of from, since and consumer");
    if (consumer)
        return start_at_consumer(request, table, consumer, options, err);
    if (!since)
        return parse_offset(request, table, options->branch, "from", from ? from : "earliest",
                            &options->from_id, err);
    int64_t time_ms;
    TRY(parse_time("since", since, &request->arena, &time_ms, err));
    return feed_start_at(api_catalog(request)->db, table, options->branch, time_ms,
                         &options->from_id, err);
}

static Status read_end(Request *request, const Table *table, FeedOptions *options, Error *err)
{
    const char *to = request_query(request, "to"), *id = request_query(request, "snapshot-id");
    const char *as_of = request_query(request, "as-of");
    if (!!to + !!id + !!as_of > 1)
        return FAIL(err, ERR_INVALID, "Give only one of to, snapshot-id and as-of");
    if ((!to && !id && !as_of) || text_equal(to, "current"))
        return OK;
    int64_t number;
    if (to && text_to_int64(bytes_of(to), &number))
        id = to;
    else if (to && parse_time("to", to, &request->arena, &number, err) != OK)
        return FAIL(err, ERR_INVALID,
                    "to must be a snapshot id, current or a time such as 2026-03-31T22:31:08Z, "
                    "not \"%.100s\"",
                    to);
    return find_retained(request, table, options->branch, id, to ? to : as_of, &options->to, err);
}

static bool should_stop(const void *request)
{
    return request_should_hurry(request) || request_peer_has_gone(request);
}

// Each try has an arena of its own, and the last one's stays for the reply.
static Status await_changes(Request *request, Table *table, FeedOptions *options, Feed **out,
                            Error *err)
{
    Catalog *catalog = api_catalog(request);
    const char *uuid = table->metadata->uuid;
    Arena *arena = ARENA_NEW(&request->arena, Arena);
    arena_tie(arena, &request->arena);
    LongPoll poll;
    TRY(long_poll_start(request, uuid, &poll, err));
    TRY(feed_open(catalog, table, options, arena, out, err));
    while (feed_is_empty(*out) && !options->to && long_poll_wait(&poll)) {
        options->from_id = feed_end_id(*out);
        arena_release(arena);
        TRY(catalog_load_table_by_uuid(catalog, table->name.ref, uuid, arena, table, err));
        TRY(feed_open(catalog, table, options, arena, out, err));
    }
    return OK;
}

Status get_changes(Request *request, Error *err)
{
    const Server *server = api_server(request);
    FeedOptions options = {.branch = request_query(request, "branch"),
                           .spill_folder = server->spool_dir,
                           .indexes = server->workshop.indexes,
                           .should_stop = should_stop,
                           .context = request};
    bool is_parquet;
    int64_t max_commits = 0;
    TRY(check_query(request,
                    KNOWN("from", "since", "consumer", "to", "mode", "format", "max-commits",
                          "wait-ms", VIEW_PARAMETERS),
                    false, err));
    TRY(read_mode(request, &options.mode, err));
    TRY(wants_parquet(request, &is_parquet, err));
    TRY(api_query_int(request, "max-commits", 1, INT32_MAX, &max_commits, err));
    options.max_commits = (size_t)max_commits;
    options.allows_old_schema = !is_parquet;

    Table *table = ARENA_NEW(&request->arena, Table);
    Feed *feed;
    TRY(api_load_table(request, table, err));
    TRY(read_start(request, table, &options, err));
    TRY(read_end(request, table, &options, err));
    TRY(await_changes(request, table, &options, &feed, err));
    TRY(reply_with_changes(request, feed, is_parquet ? CHANGES_PARQUET : CHANGES_NDJSON, err));
    reply_header(request, "Frazil-Snapshot-Id", offset_text(feed_end_id(feed), &request->arena));
    return OK;
}
