// The route that shows a table's commits and service runs as one list. A page token holds a place
// in each of the two, so that what happens between pages shifts nothing.
#include "server/timeline/timeline.h"

#include "api/frazil/handlers.h"
#include "api/frazil/reading.h"
#include "base/text.h"
#include "server/timeline/history.h"

#include <inttypes.h>

#define PAGE_SIZE_USUAL 100
#define PAGE_SIZE_MAX 1000

static const char *const headings[] = {"commit", "rollback", "savepoint", "update", "merge"};

static const char *const job_states[] = {
    [JOB_QUEUED] = "requested",    [JOB_RUNNING] = "inflight", [JOB_WAITING] = "inflight",
    [JOB_COMPLETED] = "completed", [JOB_FAILED] = "failed",    [JOB_CANCELLED] = "cancelled"};

static json_t *run_to_json(const Job *job)
{
    json_t *json =
        json_pack("{ssssss}", "action", job->service, "state", job_states[job->state], "origin",
                  origin_name(job->requested ? ORIGIN_REQUEST : ORIGIN_SERVICE));
    json_auto_t *whole = job_to_json(job);
    json_object_set(json, "job-id", json_object_get(whole, "id"));
    static const char *const known[] = {"id", "service", "namespace", "table", "table-uuid"};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        json_object_del(whole, known[i]);
    json_object_update_missing(json, whole);
    return json;
}

static Status put_snapshot(json_t *json, Db *db, const Table *table, const Event *event, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Snapshot *snapshot;
    TRY(history_find(db, table, event->snapshot_id, &scratch, &snapshot, err));
    json_put_text(json, "operation", event->action);
    json_put(json, "snapshot-id", snapshot_id_to_json(event->snapshot_id));
    json_put(json, "parent-snapshot-id", snapshot_id_to_json(event->parent_id));
    json_put_text(json, "snapshot-state",
                  !snapshot                                          ? "expired"
                  : metadata_snapshot(table->metadata, snapshot->id) ? "active"
                                                                     : "archived");
    if (snapshot)
        json_put(json, "summary", properties_to_json(&snapshot->summary));
    return OK;
}

static Status add_event(json_t *page, Db *db, const Table *table, const LoggedEvent *logged,
                        Error *err)
{
    const Event *event = &logged->event;
    json_t *json = json_pack("{ssssss}", "action", event->heading, "state", "completed", "origin",
                             origin_name(event->origin));
    json_array_append_new(page, json);
    static const char *const times[] = {"created-ms", "started-ms", "ended-ms"};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        json_put_int(json, times[i], logged->time_ms);
    json_auto_t *detail = event->detail ? json_loads(event->detail, 0, NULL) : NULL;
    if (detail)
        json_object_update(json, detail);
    return event->snapshot_id == NO_SNAPSHOT ? OK : put_snapshot(json, db, table, event, err);
}

// A mistyped filter would otherwise pass for an empty list.
static Status check_action(const char *action, Error *err)
{
    SCOPED(buffer_free) Buffer names = {0};
    for (size_t i = 0; action && i < COUNT_OF(headings) + SERVICE_COUNT; i++) {
        const char *name =
            i < COUNT_OF(headings) ? headings[i] : services[i - COUNT_OF(headings)]->name;
        if (text_equal(action, name))
            return OK;
        buffer_printf(&names, "%s%s", i ? ", " : "", name);
    }
    return action ? FAIL(err, ERR_INVALID, "There is no action \"%.100s\"; there are %s", action,
                         buffer_string(&names))
                  : OK;
}

static Status read_token(Request *request, int64_t *event_id, int64_t *job_id, Error *err)
{
    const char *token = request_query(request, "pageToken");
    *event_id = *job_id = INT64_MAX;
    if (!token || !*token)
        return OK;
    const char *dash = strchr(token, '-');
    if (dash && text_to_int64(bytes_at(token, (size_t)(dash - token)), event_id) &&
        text_to_int64(bytes_of(dash + 1), job_id))
        return OK;
    return FAIL(err, ERR_INVALID, "pageToken \"%.100s\" is not one of this route's", token);
}

Status get_timeline(Request *request, Error *err)
{
    Db *db = api_catalog(request)->db;
    const char *action = request_query(request, "action");
    int64_t size = PAGE_SIZE_USUAL, below_event, below_job;
    Table table;
    TRY(check_query(request, KNOWN("action", "pageSize", "pageToken"), false, err));
    TRY(check_action(action, err));
    TRY(api_query_int(request, "pageSize", 1, PAGE_SIZE_MAX, &size, err));
    TRY(read_token(request, &below_event, &below_job, err));
    TRY(api_load_table(request, &table, err));

    LoggedEvents events;
    JobList jobs;
    TRY(timeline_list(db, &table, action, below_event, size + 1, &request->arena, &events, err));
    TRY(job_log_list(db,
                     (JobFilter){.uuid = table.metadata->uuid,
                                 .service = action,
                                 .ref = table.name.ref,
                                 .below_id = below_job,
                                 .limit = size + 1},
                     &request->arena, &jobs, err));
    // Loaded again, since it must know every snapshot that the events name.
    TRY(catalog_load_table_by_uuid(api_catalog(request), table.name.ref, table.metadata->uuid,
                                   &request->arena, &table, err));

    json_t *reply = json_give(json_object(), &request->arena), *page = json_array();
    json_put(reply, "events", page);
    size_t event = 0, job = 0;
    while ((event < events.count || job < jobs.count) && event + job < (size_t)size) {
        if (job == jobs.count ||
            (event < events.count && events.items[event].time_ms >= jobs.items[job].created_ms))
            TRY(add_event(page, db, &table, &events.items[event++], err));
        else
            json_array_append_new(page, run_to_json(&jobs.items[job++]));
    }
    if (event < events.count || job < jobs.count)
        json_put(reply, "next-page-token",
                 json_sprintf("%" PRId64 "-%" PRId64,
                              event < events.count ? events.items[event].id + 1 : 0,
                              job < jobs.count ? jobs.items[job].id + 1 : 0));
    reply_json(request, 200, json_incref(reply));
    return OK;
}
