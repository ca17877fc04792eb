// Server-side scan planning. A plan is always completed in the first reply, and the server keeps
// nothing of it that is needed: a token is the request itself, pinned to a table, a snapshot and a
// schema, with a position. It grants nothing, and is checked like any request.
#include "api/iceberg/handlers.h"

#include "api/iceberg/scan_tasks.h"
#include "base/compress.h"
#include "base/random.h"
#include "base/text.h"
#include "storage/index/narrow.h"

#include <inttypes.h>

#define TOKEN_JSON_BYTES_MAX ((size_t)8 << 20)
#define POSITION_BYTES_MAX 64  // What a token grows by as its plan goes on.
#define PLAN_ID_BYTES_MAX 2000 // It goes in a URL.

typedef struct Planning {
    Request *request;
    json_t *wish; // The client's request; once pinned, what a token holds.
    bool case_sensitive;
    const Schema *schema;
    Scan scan;
    TaskFormat format;
    PlanPosition position;
} Planning;

// What the cache may know of a plan id.
typedef struct PlanNote {
    const char *token; // For an id that could not hold it; NULL once the plan is cancelled.
} PlanNote;

static const char *token_encode(const json_t *json, Arena *arena)
{
    SCOPED(buffer_free) Buffer text = {0}, packed = {0}, token = {0};
    json_write(&text, json);
    compress_append(CODEC_GZIP, 1, buffer_bytes(&text), &packed); // With a checksum.
    hex_append(&token, buffer_bytes(&packed));
    return arena_string(arena, buffer_bytes(&token));
}

static bool token_decode(const char *token, Arena *arena, json_t **out)
{
    SCOPED(buffer_free) Buffer packed = {0}, text = {0};
    Error ignored;
    return hex_decode(bytes_of(token), &packed) &&
           decompress_append(CODEC_GZIP, buffer_bytes(&packed), TOKEN_JSON_BYTES_MAX, &text,
                             &ignored) == OK &&
           json_parse(buffer_bytes(&text), arena, out, &ignored) == OK;
}

static Status find_snapshot(Planning *planning, const char *key, Error *err)
{
    int64_t id;
    TRY(json_need_int64(planning->wish, key, &id, err));
    planning->scan.snapshot = metadata_snapshot(planning->scan.metadata, id);
    if (!planning->scan.snapshot)
        return FAIL(err, ERR_INVALID, "Cannot find snapshot with ID %" PRId64, id);
    return OK;
}

// Leaves the snapshot as it is if the request names none.
static Status read_snapshots(Planning *planning, Error *err)
{
    const json_t *wish = planning->wish;
    Scan *scan = &planning->scan;
    scan->is_incremental =
        json_member(wish, "start-snapshot-id") || json_member(wish, "end-snapshot-id");
    if (!scan->is_incremental)
        return json_member(wish, "snapshot-id") ? find_snapshot(planning, "snapshot-id", err) : OK;
    if (json_member(wish, "snapshot-id"))
        return FAIL(err, ERR_INVALID,
                    "snapshot-id cannot go with start-snapshot-id or end-snapshot-id");
    TRY(json_need_int64(wish, "start-snapshot-id", &scan->start_id, err));
    return find_snapshot(planning, "end-snapshot-id", err);
}

static const Schema *snapshot_schema(const Scan *scan)
{
    const Schema *then =
        scan->snapshot ? metadata_schema(scan->metadata, scan->snapshot->schema_id) : NULL;
    return then ? then : scan->metadata->schema;
}

// *out is NULL for a metadata column. PyIceberg takes the names of the snapshot's day without
// asking for its schema.
static Status find_listed(const Planning *planning, const json_t *item, const Field **out,
                          Error *err)
{
    const char *name = json_string_value(item);
    if (!name)
        return FAIL(err, ERR_INVALID, "a field name must be a string");
    const Schema *schemas[] = {planning->schema, snapshot_schema(&planning->scan)};
    for (size_t i = 0; i < COUNT_OF(schemas); i++)
        if (expression_find_field(&schemas[i]->type, name, planning->case_sensitive, out, err) ==
            OK)
            return OK;
    *out = NULL;
    return expression_is_metadata_column(name) || text_equal(name, "*") ? OK : ERR_INVALID;
}

// The fields that a list names, by id, each once.
static Status read_fields(const Planning *planning, const char *key, Map *out, Error *err)
{
    json_t *names = NULL;
    TRY(json_maybe_array(planning->wish, key, &names, err));
    *out = (Map){0};
    for (size_t i = 0; i < json_array_size(names); i++) {
        const Field *field;
        TRY_WITH(find_listed(planning, json_array_get(names, i), &field, err), err, "%s", key);
        if (field)
            map_put(out, bytes_at(&field->id, sizeof field->id), field, &planning->request->arena);
    }
    return OK;
}

// All that is read in the light of the schema.
static Status read_options(Planning *planning, Error *err)
{
    const json_t *wish = planning->wish, *filter = json_member(wish, "filter");
    Arena *arena = &planning->request->arena;
    Scan *scan = &planning->scan;
    TRY(json_maybe_bool(wish, "case-sensitive", &planning->case_sensitive, err));
    TRY(json_maybe_int64(wish, "min-rows-requested", &scan->rows_wanted, err));
    if (scan->rows_wanted < 0)
        return FAIL(err, ERR_INVALID, "min-rows-requested is negative");
    Map fields;
    TRY(read_fields(planning, "select", &fields, err)); // Every file has to be read for any column.
    TRY(read_fields(planning, "stats-fields", &fields, err));
    for (size_t i = 0; i < fields.entries.count; i++) {
        const Field *field = fields.entries.items[i].value;
        VEC_PUSH(arena, planning->format.stats_ids, field->id);
    }
    TRY_WITH(expression_bind(filter ? filter : json_true(), &planning->schema->type,
                             planning->case_sensitive, arena, &scan->filter, err),
             err, "filter");
    return OK;
}

static Status begin(Request *request, Planning *out, Error *err)
{
    Table table;
    TRY(api_load_table(request, &table, err));
    const char *agent = request_header(request, "User-Agent");
    *out = (Planning){
        .request = request,
        .case_sensitive = true,
        .scan = {.metadata = table.metadata},
        .format = {.omits_null_partitions = agent && text_starts_with(agent, "PyIceberg/")},
    };
    return api_storage(request, &table, &out->scan.storage, err);
}

static void set_position(json_t *wish, PlanPosition position)
{
    json_put_int(wish, "manifest", (int64_t)position.manifest);
    json_put_int(wish, "entry", (int64_t)position.entry);
    json_put_int(wish, "sure-rows", position.sure_rows);
}

// Makes the request say the same whatever is committed later.
static void pin(Planning *planning)
{
    static const char *const kept[] = {
        "filter",          "case-sensitive",    "stats-fields",
        "end-snapshot-id", "start-snapshot-id", "min-rows-requested"};
    const Scan *scan = &planning->scan;
    json_t *pinned = json_give(json_object(), &planning->request->arena);
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (json_member(planning->wish, kept[i]))
            json_put(pinned, kept[i], json_incref(json_member(planning->wish, kept[i])));
    if (scan->snapshot && !scan->is_incremental)
        json_put_int(pinned, "snapshot-id", scan->snapshot->id);
    json_put_text(pinned, "table-uuid", scan->metadata->uuid);
    json_put_int(pinned, "schema-id", planning->schema->id);
    json_put_int(pinned, "plan", random_id()); // So that each plan is cancelled by itself.
    set_position(pinned, planning->position);
    planning->wish = pinned;
}

// Numbers can grow when they are written again, past what token_decode() would take back.
static Status check_token_size(const json_t *pinned, Error *err)
{
    SCOPED(buffer_free) Buffer text = {0};
    json_write(&text, pinned);
    if (text.size + POSITION_BYTES_MAX > TOKEN_JSON_BYTES_MAX)
        return FAIL(err, ERR_TOO_LARGE, "the filter passes %zu MB with its numbers written in full",
                    TOKEN_JSON_BYTES_MAX >> 20);
    return OK;
}

static Status read_token(Planning *planning, const char *token, Error *err)
{
    const char *uuid;
    int32_t schema_id;
    int64_t manifest, entry;
    if (!token_decode(token, &planning->request->arena, &planning->wish))
        return FAIL(err, ERR_INVALID, "it is unknown or damaged");
    const json_t *wish = planning->wish;
    TRY(json_need_string(wish, "table-uuid", &uuid, err));
    if (!text_equal(uuid, planning->scan.metadata->uuid))
        return FAIL(err, ERR_INVALID, "it is for another table");
    TRY(json_need_int32(wish, "schema-id", &schema_id, err));
    TRY(json_need_int64(wish, "manifest", &manifest, err));
    TRY(json_need_int64(wish, "entry", &entry, err));
    planning->position = (PlanPosition){.manifest = (size_t)manifest, .entry = (size_t)entry};
    TRY(json_need_int64(wish, "sure-rows", &planning->position.sure_rows, err));
    planning->schema = metadata_schema(planning->scan.metadata, schema_id);
    if (!planning->schema)
        return FAIL(err, ERR_INVALID, "its schema has been removed");
    TRY(read_snapshots(planning, err));
    return read_options(planning, err);
}

static Status resume(Planning *planning, const char *token, bool is_task, Error *err)
{
    if (read_token(planning, token, err) == OK)
        return OK;
    planning->request->reply.error_type =
        is_task ? "NoSuchPlanTaskException" : "NoSuchPlanIdException";
    error_prefix(err, "The plan %s does not exist", is_task ? "task" : "id");
    return ERR_NOT_FOUND;
}

// `head` is the members that go before the tasks, each with its comma.
static Status reply_page(Planning *planning, const char *head, Error *err)
{
    Request *request = planning->request;
    SCOPED(arena_release) Arena scratch = {0}; // A slow client holds only the text.
    Scan scan = planning->scan;
    PlanPage page;
    index_narrow_scan(api_server(request)->workshop.indexes, planning->schema, &scratch, &scan);
    TRY(plan_page(&scan, planning->position, &scratch, &page, err));

    Buffer text = {0};
    buffer_printf(&text, "{%s", head);
    scan_tasks_write(&text, scan.metadata, &page, &planning->format);
    if (page.has_more) {
        set_position(planning->wish, page.next);
        buffer_printf(&text, ",\"plan-tasks\":[\"%s\"]", token_encode(planning->wish, &scratch));
    }
    buffer_append_byte(&text, '}');
    reply_start(request, 200, JSON_MEDIA_TYPE);
    reply_add(request, buffer_move(&text, &request->arena));
    return OK;
}

static Bytes note_key(Planning *planning, const char *id)
{
    return bytes_of(
        arena_printf(&planning->request->arena, "plan %s %s", planning->scan.metadata->uuid, id));
}

static void leave_note(Planning *planning, const char *id, const char *token)
{
    PlanNote *note = SHARED_IN(&planning->request->arena, PlanNote);
    note->token = arena_strdup(shared_arena(note), token);
    cache_put(planning->scan.storage.cache, note_key(planning, id), note);
}

static const char *new_plan_id(Planning *planning)
{
    const char *token = token_encode(planning->wish, &planning->request->arena);
    if (strlen(token) <= PLAN_ID_BYTES_MAX)
        return token;
    const char *id = random_uuid(&planning->request->arena);
    leave_note(planning, id, token);
    return id;
}

Status plan_table_scan(Request *request, Error *err)
{
    Planning planning;
    bool use_snapshot_schema = false;
    TRY(begin(request, &planning, err));
    TRY(api_json_body(request, &planning.wish, err));
    const Metadata *metadata = planning.scan.metadata;
    planning.scan.snapshot = metadata_head(metadata, MAIN_BRANCH);
    TRY(read_snapshots(&planning, err));
    TRY(json_maybe_bool(planning.wish, "use-snapshot-schema", &use_snapshot_schema, err));
    planning.schema = use_snapshot_schema ? snapshot_schema(&planning.scan) : metadata->schema;
    TRY(read_options(&planning, err));
    pin(&planning);
    TRY(check_token_size(planning.wish, err));
    const char *head = arena_printf(&request->arena, "\"status\":\"completed\",\"plan-id\":\"%s\",",
                                    new_plan_id(&planning));
    return reply_page(&planning, head, err);
}

static Status resume_from_path(Request *request, Planning *out, bool *out_cancelled, Error *err)
{
    TRY(begin(request, out, err));
    const char *id = request_parameter(request, "plan-id", false);
    const PlanNote *note = cache_get(out->scan.storage.cache, note_key(out, id), &request->arena);
    *out_cancelled = note && !note->token;
    return *out_cancelled ? OK : resume(out, note ? note->token : id, false, err);
}

Status fetch_planning_result(Request *request, Error *err)
{
    Planning planning;
    bool cancelled;
    TRY(resume_from_path(request, &planning, &cancelled, err));
    if (!cancelled)
        return reply_page(&planning, "\"status\":\"completed\",", err);
    reply_json(request, 200, json_pack("{s:s}", "status", "cancelled"));
    return OK;
}

Status cancel_planning(Request *request, Error *err)
{
    Planning planning;
    bool cancelled;
    TRY(resume_from_path(request, &planning, &cancelled, err));
    leave_note(&planning, request_parameter(request, "plan-id", false), NULL);
    reply_start(request, 204, NULL);
    return OK;
}

Status fetch_scan_tasks(Request *request, Error *err)
{
    Planning planning;
    json_t *body;
    const char *token;
    TRY(begin(request, &planning, err));
    TRY(api_json_body(request, &body, err));
    TRY(json_need_string(body, "plan-task", &token, err));
    TRY(resume(&planning, token, true, err));
    return reply_page(&planning, "", err);
}
