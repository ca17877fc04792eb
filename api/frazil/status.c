// A table's counts, and what its services are doing. It answers for a damaged table too, leaving
// out what cannot be counted and saying why.
#include "api/frazil/handlers.h"
#include "api/frazil/reading.h"
#include "base/text.h"
#include "server/jobs/survey.h"
#include "server/timeline/archive.h"
#include "storage/index/secondary.h"
#include "storage/scan/deletes.h"

static Status put_index(json_t *reply, Indexes *indexes, const TableView *view, Error *err)
{
    IndexBacklog backlog = {0};
    int64_t keys = 0;
    if (view->schema->key_ids.count) {
        TRY(index_count_keys(indexes, view, &keys, err));
        TRY(index_backlog(indexes, view, &backlog, err));
    }
    json_put(reply, "index",
             json_pack("{sIsIsI}", "keys", (json_int_t)keys, "bytes", (json_int_t)backlog.size,
                       "unindexed-files", (json_int_t)backlog.unindexed_files));
    SCOPED(arena_release) Arena scratch = {0};
    const IndexViews views = index_views(view, &scratch);
    json_t *columns = json_give(json_object(), &scratch);
    for (size_t i = 0; i < views.count; i++) {
        const Field *column = views.items[i].indexed;
        if (!column)
            continue;
        TRY(index_backlog(indexes, &views.items[i], &backlog, err));
        json_put(columns, type_path(&view->schema->type, column->id, &scratch),
                 json_pack("{sIsI}", "bytes", (json_int_t)backlog.size, "unindexed-files",
                           (json_int_t)backlog.unindexed_files));
    }
    if (json_object_size(columns))
        json_put(json_object_get(reply, "index"), "columns", json_incref(columns));
    return OK;
}

static Status put_counts(json_t *reply, Indexes *indexes, const TableView *view, Error *err)
{
    const FileTotals *totals = &view->files->totals;
    json_put(reply, "snapshot-id", snapshot_id_to_json(snapshot_id_of(view->snapshot)));
    json_put_int(reply, "data-files", totals->data_files);
    json_put_int(reply, "delete-files", totals->delete_files);
    json_put_int(reply, "manifests", (int64_t)view->files->list.count);
    json_put_int(reply, "bytes", totals->size);
    json_put_int(reply, "records", totals->records);
    int64_t rows;
    TRY(deletes_count_live_rows(view, &rows, err));
    json_put_int(reply, "rows", rows);
    return put_index(reply, indexes, view, err);
}

static json_t *standing_to_json(const ServiceStanding *standing)
{
    const Verdict *verdict = &standing->verdict;
    json_t *json = json_object();
    json_put_text(json, "reason", verdict->reason);
    if (verdict->run_ms != NEVER_MS && !standing->history.open)
        json_put_int(json, "next-run-ms", verdict->run_ms);
    if (standing->history.open)
        json_put(json, "current-job", job_to_json(standing->history.open));
    if (standing->history.last_ended)
        json_put(json, "last-job", job_to_json(standing->history.last_ended));
    if (verdict->skipped.count)
        json_put(json, "skipped-files", skipped_files_to_json(&verdict->skipped));
    return json;
}

// Only what is set: the rest has its default.
static json_t *policy_to_json(const Subject *subject)
{
    json_t *json = json_object();
    if (!text_equal(subject->workshop->window, "always"))
        json_put(json, WINDOW_PROPERTY,
                 json_pack("{ssss}", "value", subject->workshop->window, "from", "server"));
    for (size_t i = 0; i < subject->properties.count; i++) {
        const Property *property = &subject->properties.items[i];
        if (!policy_is_inheritable(property->key))
            continue;
        const char *namespace = properties_get(&subject->origins, property->key);
        json_t *entry = json_pack("{ssss}", "value", property->value, "from",
                                  namespace ? "namespace" : "table");
        if (namespace)
            json_put(entry, "namespace", api_namespace_to_json(namespace));
        json_put(json, property->key, entry);
    }
    return json;
}

static Status put_services(json_t *reply, Request *request, const Table *table, Error *err)
{
    Server *server = api_server(request);
    Survey survey;
    TRY(survey_table(&server->workshop, table->name.ref, table->metadata->uuid, &request->arena,
                     &survey, err));
    json_t *all = json_object();
    bool is_overlooked = false;
    for (size_t i = 0; i < SERVICE_COUNT; i++) {
        const ServiceStanding *standing = &survey.standings[i];
        json_put(all, standing->service->name, standing_to_json(standing));
        is_overlooked |= !standing->history.open &&
                         standing->verdict.run_ms <= survey.subject.now_ms &&
                         survey.look.due_ms > survey.subject.now_ms + LOOK_DELAY_MS;
    }
    json_put(reply, "deletion-held", json_boolean(survey.subject.settings.is_held));
    json_put(reply, "policy", policy_to_json(&survey.subject));
    json_put(reply, "services", all);
    // Work can appear with no commit, as when segments leave the cache.
    return is_overlooked ? jobs_wake(server->jobs, table->name.ref, table->metadata->uuid, err)
                         : OK;
}

Status get_status(Request *request, Error *err)
{
    Table table;
    TRY(check_query(request, KNOWN(VIEW_PARAMETERS), false, err));
    TRY(api_load_table(request, &table, err));
    json_t *reply = json_give(json_object(), &request->arena);
    json_put_text(reply, "table-uuid", table.metadata->uuid);
    json_put_int(reply, "snapshots", (int64_t)table.metadata->snapshots.count);
    int64_t archived;
    TRY(archive_count(api_catalog(request)->db, &table, &archived, err));
    json_put_int(reply, "archived-snapshots", archived);

    const Snapshot *snapshot;
    const Schema *schema;
    TableView view;
    TRY(choose_snapshot(request, &table, &snapshot, &schema, err));
    Storage storage;
    TRY(api_storage(request, &table, &storage, err));
    Status counted = view_open(&storage, table.metadata, snapshot, &request->arena, &view, err);
    view.schema = schema;
    if (counted == OK)
        counted = put_counts(reply, api_server(request)->workshop.indexes, &view, err);
    if (counted != OK)
        json_put_text(reply, "error", err->message);

    TRY(put_services(reply, request, &table, err));
    reply_json(request, 200, json_incref(reply));
    return OK;
}
