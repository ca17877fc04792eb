// The routes that roll a branch back, and keep savepoints to roll back to.
#include "server/commit/rollback.h"

#include "api/frazil/following.h"
#include "api/frazil/handlers.h"
#include "api/frazil/reading.h"
#include "api/iceberg/once.h"

// A move with its reply, which is also the outcome that a resend gets.
typedef struct Call {
    Request *request;
    Table table;
    RefMove move;
    json_t *json;
    const char *reply;
} Call;

static Status send_outcome(Request *request, const char *outcome, Error *err)
{
    (void)err;
    reply_start(request, 200, JSON_MEDIA_TYPE);
    reply_add(request, bytes_of(outcome));
    reply_add(request, bytes_of("\n"));
    return OK;
}

static const char *describe(void *context, int64_t previous_id)
{
    Call *call = context;
    if (json_object_get(call->json, "branch"))
        json_put(call->json, "previous-snapshot-id", snapshot_id_to_json(previous_id));
    Buffer text = {0};
    json_write(&text, call->json);
    return call->reply = (const char *)buffer_move(&text, &call->request->arena).data;
}

static Status start_call(Request *request, const char *name, Call *out, Error *err)
{
    *out = (Call){.request = request,
                  .move = {.table = &out->table,
                           .name = name,
                           .rider = api_catalog(request)->rider,
                           .context = out}};
    return api_load_table(request, &out->table, err);
}

static Status find_savepoint(const Metadata *metadata, const char *name, const Snapshot **out,
                             Error *err)
{
    const SnapshotRef *ref = metadata_ref(metadata, name);
    *out = ref && !ref->is_branch ? metadata_head(metadata, name) : NULL;
    return *out ? OK : FAIL(err, ERR_NOT_FOUND, "Savepoint does not exist: %.200s", name);
}

static Status roll(Request *request, Error *err)
{
    const char *id = request_query(request, "snapshot-id"), *time = request_query(request, "as-of");
    const char *savepoint = request_query(request, "savepoint");
    const char *branch = request_query(request, "branch");
    int64_t expected_id = NO_SNAPSHOT;
    RollbackOptions options = {.expected_id = request_query(request, "from") ? &expected_id : NULL};
    TRY(check_query(request, KNOWN(VIEW_PARAMETERS, "savepoint", "from", "restore-schema"), false,
                    err));
    if (!!id + !!time + !!savepoint != 1)
        return FAIL(err, ERR_INVALID,
                    "Give one of the parameters snapshot-id, as-of and savepoint");
    TRY(api_query_int(request, "from", INT64_MIN, INT64_MAX, &expected_id, err));
    TRY(api_query_bool(request, "restore-schema", &options.restores_schema, err));

    Call call;
    RefMove *move = &call.move;
    TRY(start_call(request, branch ? branch : MAIN_BRANCH, &call, err));
    TRY(savepoint ? find_savepoint(call.table.metadata, savepoint, &move->target, err)
                  : find_retained(request, &call.table, branch, id, time, &move->target, err));
    call.json = json_give(json_pack("{soso}", "branch", json_text(move->name), "snapshot-id",
                                    snapshot_id_to_json(move->target->id)),
                          &request->arena);
    move->describe = describe;
    TRY(rollback_branch(api_server(request)->coordinator, move, options, err));
    return send_outcome(request, call.reply, err);
}

Status roll_back(Request *request, Error *err)
{
    return run_once(request, roll, send_outcome, err);
}

static json_t *savepoint_to_json(const char *name, const Snapshot *snapshot, int64_t max_age_ms)
{
    json_t *json = json_object();
    json_put_text(json, "name", name);
    json_put(json, "snapshot-id", snapshot_id_to_json(snapshot->id));
    json_put_int(json, "snapshot-ms", snapshot->timestamp_ms);
    if (max_age_ms >= 0)
        json_put_int(json, "max-age-ms", max_age_ms);
    return json;
}

Status list_savepoints(Request *request, Error *err)
{
    Table table;
    TRY(check_query(request, KNOWN(NULL), false, err));
    TRY(api_load_table(request, &table, err));
    json_t *list = json_array();
    for (size_t i = 0; i < table.metadata->refs.count; i++) {
        const SnapshotRef *ref = &table.metadata->refs.items[i];
        const Snapshot *snapshot = metadata_snapshot(table.metadata, ref->snapshot_id);
        if (snapshot && !ref->is_branch)
            json_array_append_new(list,
                                  savepoint_to_json(ref->name, snapshot, ref->max_ref_age_ms));
    }
    reply_json(request, 200, json_pack("{so}", "savepoints", list));
    return OK;
}

static Status find_target(Request *request, const json_t *body, const Table *table,
                          const Snapshot **out, Error *err)
{
    const char *id = NULL, *time = NULL, *branch = MAIN_BRANCH;
    TRY(json_maybe_word(body, "snapshot-id", &request->arena, &id, err));
    TRY(json_maybe_word(body, "as-of", &request->arena, &time, err));
    TRY(json_maybe_string(body, "branch", &branch, err));
    if (id && time)
        return FAIL(err, ERR_INVALID, "Give only one of \"snapshot-id\" and \"as-of\"");
    if (id || time)
        return find_retained(request, table, branch, id, time, out, err);
    *out = metadata_head(table->metadata, branch);
    return *out ? OK : FAIL(err, ERR_NOT_FOUND, "The table has no snapshot on \"%.200s\"", branch);
}

static Status save(Request *request, Error *err)
{
    json_t *body;
    const char *name;
    int64_t max_age_ms = -1;
    TRY(check_query(request, KNOWN(NULL), false, err));
    TRY(api_json_body(request, &body, err));
    TRY(check_members(body, "A savepoint", KNOWN("name", "max-age-ms", VIEW_PARAMETERS), err));
    TRY(json_need_string(body, "name", &name, err));
    TRY(json_maybe_int64(body, "max-age-ms", &max_age_ms, err));
    if (json_member(body, "max-age-ms") && max_age_ms <= 0)
        return FAIL(err, ERR_INVALID, "\"max-age-ms\" must be above 0");
    if (!*name || strlen(name) > NAME_BYTES_MAX)
        return FAIL(err, ERR_INVALID, "A savepoint's name must have 1 to %d bytes", NAME_BYTES_MAX);

    Call call;
    TRY(start_call(request, name, &call, err));
    TRY(find_target(request, body, &call.table, &call.move.target, err));
    call.json = json_give(savepoint_to_json(name, call.move.target, max_age_ms), &request->arena);
    call.move.describe = describe;
    TRY(savepoint_create(api_server(request)->coordinator, &call.move, max_age_ms, err));
    return send_outcome(request, call.reply, err);
}

Status create_savepoint(Request *request, Error *err)
{
    return run_once(request, save, send_outcome, err);
}

static Status remove_savepoint(Request *request, Error *err)
{
    Call call;
    TRY(check_query(request, KNOWN(NULL), false, err));
    TRY(start_call(request, request_parameter(request, "name", false), &call, err));
    TRY(savepoint_delete(api_server(request)->coordinator, &call.move, err));
    reply_start(request, 204, NULL);
    return OK;
}

Status delete_savepoint(Request *request, Error *err)
{
    return run_once(request, remove_savepoint, NULL, err);
}
