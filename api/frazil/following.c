#include "api/frazil/following.h"

#include "api/frazil/reading.h"
#include "base/text.h"
#include "server/timeline/feed.h"
#include "server/timeline/history.h"

#include <inttypes.h>

Status parse_offset(Request *request, const Table *table, const char *branch, const char *name,
                    const char *text, int64_t *out, Error *err)
{
    int64_t time_ms;
    *out = NO_SNAPSHOT;
    if (text_equal(text, "earliest") || text_to_int64(bytes_of(text), out))
        return OK;
    if (text_equal(text, "current"))
        return feed_find_head(table, branch, out, err);
    if (parse_time(name, text, &request->arena, &time_ms, err) != OK)
        return FAIL(err, ERR_INVALID,
                    "%s must be a snapshot id, earliest, current or a time such as "
                    "2026-03-31T22:31:08Z, not \"%.100s\"",
                    name, text);
    return feed_start_at(api_catalog(request)->db, table, branch, time_ms, out, err);
}

const char *offset_text(int64_t id, Arena *arena)
{
    return id == NO_SNAPSHOT ? "earliest" : arena_printf(arena, "%" PRId64, id);
}

Status find_retained(Request *request, const Table *table, const char *branch, const char *id,
                     const char *time, const Snapshot **out, Error *err)
{
    Db *db = api_catalog(request)->db;
    int64_t number = NO_SNAPSHOT, time_ms;
    if (id && !text_to_int64(bytes_of(id), &number))
        return FAIL(err, ERR_INVALID, "snapshot-id must be an integer, not \"%.100s\"", id);
    if (!id) {
        TRY(parse_time("as-of", time, &request->arena, &time_ms, err));
        const Status status = feed_start_at(db, table, branch, time_ms, &number, err);
        if (status != ERR_GONE)
            TRY(status);
    }
    TRY(history_find(db, table, number, &request->arena, out, err));
    return *out ? OK
           : id ? FAIL(err, ERR_NOT_FOUND, "The table has no snapshot %s", id)
                : FAIL(err, ERR_NOT_FOUND, "The table keeps no snapshot as old as %.100s", time);
}

Status json_maybe_word(const json_t *object, const char *key, Arena *arena, const char **out,
                       Error *err)
{
    const json_t *member = json_member(object, key);
    if (!json_is_integer(member))
        return json_maybe_string(object, key, out, err);
    *out = arena_printf(arena, "%" PRId64, (int64_t)json_integer_value(member));
    return OK;
}

Status long_poll_start(Request *request, const char *table_uuid, LongPoll *out, Error *err)
{
    int64_t wait_ms = 0;
    TRY(api_query_int(request, "wait-ms", 0, WAIT_MS_MAX, &wait_ms, err));
    *out = (LongPoll){request, table_uuid, clock_steady_ms() + wait_ms,
                      watch_mark(api_server(request)->watch, table_uuid)};
    return OK;
}

bool long_poll_wait(LongPoll *poll)
{
    const int64_t left_ms = poll->deadline_ms - clock_steady_ms();
    if (left_ms <= 0 || request_should_hurry(poll->request) || request_peer_has_gone(poll->request))
        return false;
    Watch *watch = api_server(poll->request)->watch;
    watch_wait(watch, poll->table_uuid, poll->mark, left_ms);
    poll->mark = watch_mark(watch, poll->table_uuid);
    return true;
}
