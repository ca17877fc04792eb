// The routes that run services and show their jobs.
#include "api/frazil/handlers.h"
#include "api/frazil/reading.h"
#include "base/text.h"
#include "server/catalog/refs.h"

#include <inttypes.h>

#define WAIT_STEP_MS 200

static void put_time(json_t *object, const char *key, int64_t time_ms)
{
    if (time_ms)
        json_put_int(object, key, time_ms);
}

json_t *job_to_json(const Job *job)
{
    json_t *json = json_object();
    json_put(json, "id", json_sprintf("%" PRId64, job->id));
    json_put_text(json, "service", job->service);
    json_put_text(json, "state", job_state_name(job->state));
    json_put(json, "namespace", api_namespace_to_json(job->table.namespace));
    json_put_text(json, "table", job->table.name);
    json_put_text(json, "table-uuid", job->uuid);
    if (job->table.ref != MAIN_REF)
        json_put(json, "ref", job->ref_name ? json_text(job->ref_name) : json_null());
    json_put_text(json, "branch", job->options.branch);
    json_put(json, "full", json_boolean(job->options.full));
    json_put(json, "dry-run", json_boolean(job->options.dry_run));
    json_put_text(json, "reason", job->reason);
    put_time(json, "created-ms", job->created_ms);
    put_time(json, "started-ms", job->started_ms);
    put_time(json, "ended-ms", job->ended_ms);
    if (job->total > 0 && !job_has_ended(job))
        json_put(
            json, "progress",
            json_pack("{sIsI}", "done", (json_int_t)job->done, "total", (json_int_t)job->total));
    json_t *result = job->result ? json_loads(job->result, 0, NULL) : NULL;
    if (result)
        json_put(json, "result", result);
    json_put_text(json, "error", job->error);
    return json;
}

static Status find_service(const char *name, Status otherwise, const Service **out, Error *err)
{
    *out = service_find(name);
    if (*out)
        return OK;
    SCOPED(buffer_free) Buffer names = {0};
    for (size_t i = 0; i < SERVICE_COUNT; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", services[i]->name);
    return FAIL(err, otherwise, "There is no service \"%.100s\"; there are %s", name,
                buffer_string(&names));
}

// A client that leaves, or a server that stops, ends the wait but not the job.
static Status reply_with_job(Request *request, Job *job, bool wait, Error *err)
{
    while (wait && !job_has_ended(job) && !request_should_hurry(request) &&
           !request_peer_has_gone(request)) {
        SCOPED(arena_release) Arena scratch = {0};
        Job now;
        TRY(jobs_await(api_server(request)->jobs, job->id, WAIT_STEP_MS, &scratch, &now, err));
        if (job_has_ended(&now))
            TRY(job_log_get(api_catalog(request)->db, job->id, &request->arena, job, err));
    }
    reply_json(request, job_has_ended(job) ? 200 : 202, job_to_json(job));
    reply_header(request, "Location",
                 arena_printf(&request->arena, "/frazil/v1/jobs/%" PRId64, job->id));
    return OK;
}

static Status start(Request *request, const Table *table, const Service *service,
                    JobOptions options, Error *err)
{
    bool wait = false;
    TRY(api_query_bool(request, "wait", &wait, err));
    const SnapshotRef *ref = metadata_ref(table->metadata, options.branch);
    if (ref ? !ref->is_branch : !text_equal(options.branch, MAIN_BRANCH))
        return FAIL(err, ERR_NOT_FOUND, "The table has no branch \"%.200s\"", options.branch);
    if (options.full && service != &compact_service && service != &cluster_service &&
        service != &mirror_service)
        return FAIL(err, ERR_INVALID, "Only compact, cluster and mirror take full=true");
    Job job;
    TRY(jobs_request(api_server(request)->jobs, table, service, options, &request->arena, &job,
                     err));
    job.ref_name = request_parameter(request, "prefix", false);
    return reply_with_job(request, &job, wait, err);
}

Status run_service(Request *request, Error *err)
{
    Table table;
    const Service *service;
    const char *branch = request_query(request, "branch");
    JobOptions options = {.branch = branch ? branch : MAIN_BRANCH};
    TRY(check_query(request, KNOWN("wait", "full", "dry-run", "branch"), false, err));
    TRY(api_query_bool(request, "full", &options.full, err));
    TRY(api_query_bool(request, "dry-run", &options.dry_run, err));
    TRY(api_load_table(request, &table, err));
    TRY(find_service(request_parameter(request, "name", false), ERR_NOT_FOUND, &service, err));
    return start(request, &table, service, options, err);
}

Status create_job(Request *request, Error *err)
{
    json_t *body;
    TableName name = {.ref = MAIN_REF};
    const char *service_name;
    JobOptions options = {.branch = MAIN_BRANCH};
    TRY(check_query(request, KNOWN("wait"), false, err));
    TRY(api_json_body(request, &body, err));
    TRY(namespace_from_json(body, &request->arena, &name.namespace, err));
    TRY(json_need_string(body, "table", &name.name, err));
    TRY(json_need_string(body, "service", &service_name, err));
    TRY(json_maybe_string(body, "branch", &options.branch, err));
    TRY(json_maybe_bool(body, "full", &options.full, err));
    TRY(json_maybe_bool(body, "dry-run", &options.dry_run, err));
    TRY(check_members(body, "A job",
                      KNOWN("namespace", "table", "service", "branch", "full", "dry-run"), err));

    Table table;
    const Service *service;
    TRY(find_service(service_name, ERR_INVALID, &service, err));
    TRY(catalog_load_table(api_catalog(request), &name, &request->arena, &table, err));
    request->about = arena_printf(&request->arena, "%s of %s", service->name,
                                  table_name_shown(&name, &request->arena));
    return start(request, &table, service, options, err);
}

// A mistyped filter would otherwise pass for an empty list.
static Status check_filter(JobFilter filter, Error *err)
{
    const Service *service;
    if (filter.service)
        TRY(find_service(filter.service, ERR_INVALID, &service, err));
    SCOPED(buffer_free) Buffer names = {0};
    for (JobState state = JOB_QUEUED; state <= JOB_CANCELLED; state++) {
        if (!filter.state || text_equal(filter.state, job_state_name(state)))
            return OK;
        buffer_printf(&names, "%s%s", names.size ? ", " : "", job_state_name(state));
    }
    return FAIL(err, ERR_INVALID, "There is no state \"%.100s\"; there are %s", filter.state,
                buffer_string(&names));
}

// Adds the jobs of one batch that the caller may see, and moves the filter past them.
static Status add_visible(Request *request, JobFilter *filter, json_t *page, int64_t *out_last_id,
                          Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    JobList jobs;
    TRY(job_log_list(api_catalog(request)->db, *filter, &scratch, &jobs, err));
    for (size_t i = 0; i < jobs.count && json_array_size(page) < (size_t)filter->limit; i++) {
        const Job *job = &jobs.items[i];
        Privilege held;
        TRY(access_to_record(request->caller, api_catalog(request), &job->table, job->uuid,
                             job->created_ms, &held, err));
        if (held < PRIVILEGE_READ)
            continue;
        json_array_append_new(page, job_to_json(job));
        if (json_array_size(page) < (size_t)filter->limit)
            *out_last_id = job->id;
    }
    filter->below_id = jobs.count == (size_t)filter->limit ? jobs.items[jobs.count - 1].id : 0;
    return OK;
}

Status list_jobs(Request *request, Error *err)
{
    JobFilter filter = {.uuid = request_query(request, "table-uuid"),
                        .service = request_query(request, "service"),
                        .state = request_query(request, "state")};
    int64_t size, last_id = 0;
    TRY(check_query(request,
                    KNOWN("table-uuid", "service", "state", "ref", "pageSize", "pageToken"), false,
                    err));
    const char *ref = request_query(request, "ref");
    if (ref)
        TRY(ref_find_id(api_catalog(request)->db, ref, &filter.ref, &(bool){false}, err));
    TRY(check_filter(filter, err));
    TRY(read_id_page(request, &filter.below_id, &size, err));
    filter.limit = size + 1; // To learn whether more follow.
    json_t *page = json_give(json_array(), &request->arena);
    while (filter.below_id && json_array_size(page) <= (size_t)size)
        TRY(add_visible(request, &filter, page, &last_id, err));
    const bool more = json_array_remove(page, (size_t)size) == 0;
    reply_id_page(request, "jobs", json_incref(page), more ? last_id : 0);
    return OK;
}

static Status job_in_path(Request *request, Job *out, Error *err)
{
    const char *text = request_parameter(request, "id", false);
    int64_t id;
    if (!text_to_int64(bytes_of(text), &id))
        return FAIL(err, ERR_NOT_FOUND, "Job does not exist: %.100s", text);
    return job_log_get(api_catalog(request)->db, id, &request->arena, out, err);
}

Status get_job(Request *request, Error *err)
{
    Job job;
    bool wait = false;
    TRY(check_query(request, KNOWN("wait"), false, err));
    TRY(api_query_bool(request, "wait", &wait, err));
    TRY(job_in_path(request, &job, err));
    TRY(reply_with_job(request, &job, wait, err));
    request->reply.code = 200;
    return OK;
}

Status delete_job(Request *request, Error *err)
{
    Job job;
    TRY(job_in_path(request, &job, err));
    TRY(jobs_delete(api_server(request)->jobs, job.id, err));
    reply_start(request, 204, NULL);
    return OK;
}
