#include "api/frazil/reading.h"

#include "base/text.h"
#include "server/timeline/archive.h"
#include "server/timeline/history.h"
#include "storage/column/calendar.h"
#include "storage/column/column_json.h"
#include "storage/column/value_text.h"

#include <inttypes.h>

#define PAGE_SIZE_USUAL 100
#define PAGE_SIZE_MAX 1000

Status check_query(const Request *request, const char *const *known, bool takes_rows, Error *err)
{
    for (size_t i = 0; i < request->query.count; i++) {
        const char *name = request->query.items[i].name;
        bool is_known = !*name || (takes_rows && row_source_has_option(name));
        SCOPED(buffer_free) Buffer names = {0};
        for (const char *const *some = known; *some; some++) {
            is_known |= text_equal(*some, name);
            buffer_printf(&names, "%s%s", names.size ? ", " : "; it takes ", *some);
        }
        if (!is_known)
            return FAIL(err, ERR_INVALID, "This route has no parameter \"%.100s\"%s%s", name,
                        buffer_string(&names), takes_rows ? " and the options of row bodies" : "");
    }
    return OK;
}

Status check_members(const json_t *object, const char *noun, const char *const *known, Error *err)
{
    json_auto_t *others = json_copy((json_t *)object);
    for (; *known; known++)
        json_object_del(others, *known);
    if (!json_object_size(others))
        return OK;
    return FAIL(err, ERR_INVALID, "%s has no member \"%.100s\"", noun,
                json_object_iter_key(json_object_iter(others)));
}

Status read_id_page(Request *request, int64_t *out_below_id, int64_t *out_size, Error *err)
{
    const char *token = request_query(request, "pageToken");
    *out_below_id = INT64_MAX;
    *out_size = PAGE_SIZE_USUAL;
    TRY(api_query_int(request, "pageSize", 1, PAGE_SIZE_MAX, out_size, err));
    return token && *token ? api_query_int(request, "pageToken", 1, INT64_MAX, out_below_id, err)
                           : OK;
}

void reply_id_page(Request *request, const char *key, json_t *items, int64_t last_id)
{
    json_t *reply = json_object();
    json_put(reply, key, items);
    if (last_id)
        json_put(reply, "next-page-token", json_sprintf("%" PRId64, last_id));
    reply_json(request, 200, reply);
}

Status parse_time(const char *name, const char *text, Arena *arena, int64_t *out_ms, Error *err)
{
    if (text_to_int64(bytes_of(text), out_ms))
        return OK;
    // A zone's plus sign that was not escaped arrives as a space.
    char *mended = arena_strdup(arena, text), *space = strrchr(mended, ' ');
    if (space && space > mended + strlen("2026-03-31"))
        *space = '+';
    Value micros;
    if (value_parse(&(Type){.kind = TYPE_TIMESTAMPTZ}, bytes_of(mended), arena, &micros, err) !=
            OK &&
        value_parse(&(Type){.kind = TYPE_TIMESTAMP}, bytes_of(mended), arena, &micros, err) != OK)
        return FAIL(err, ERR_INVALID,
                    "%s must be milliseconds since 1970 or a time such as 2026-03-31T22:31:08Z, "
                    "not \"%.100s\"",
                    name, text);
    *out_ms = floor_divide(micros.integer, 1000);
    return OK;
}

// Only main has a log, which also knows of rollbacks. Another branch has its chain of parents.
static Status snapshot_at(Request *request, const Table *table, const char *branch, int64_t time_ms,
                          const Snapshot **out, Error *err)
{
    Db *db = api_catalog(request)->db;
    if (text_equal(branch, MAIN_BRANCH))
        return history_as_of(db, table, time_ms, &request->arena, out, err);
    int64_t archived, id = metadata_ref(table->metadata, branch)->snapshot_id;
    TRY(archive_count(db, table, &archived, err));
    *out = NULL;
    for (size_t left = table->metadata->snapshots.count + (size_t)archived; left > 0; left--) {
        SCOPED(arena_release) Arena scratch = {0};
        const Snapshot *snapshot;
        TRY(history_find(db, table, id, &scratch, &snapshot, err));
        if (!snapshot || snapshot->timestamp_ms <= time_ms)
            return history_find(db, table, id, &request->arena, out, err);
        id = snapshot->parent_id;
    }
    return OK;
}

static Status find_snapshot(Request *request, const Table *table, const Snapshot **out,
                            bool *out_is_past, Error *err)
{
    const Metadata *metadata = table->metadata;
    const char *branch = request_query(request, "branch"), *as_of = request_query(request, "as-of");
    if (request_query(request, "snapshot-id")) {
        int64_t id = 0;
        if (branch || as_of)
            return FAIL(err, ERR_INVALID, "snapshot-id cannot go with branch or as-of");
        TRY(api_query_int(request, "snapshot-id", INT64_MIN, INT64_MAX, &id, err));
        TRY(history_find(api_catalog(request)->db, table, id, &request->arena, out, err));
        *out_is_past = true;
        return *out ? OK : FAIL(err, ERR_NOT_FOUND, "The table has no snapshot %" PRId64, id);
    }
    branch = branch ? branch : MAIN_BRANCH;
    const SnapshotRef *ref = metadata_ref(metadata, branch);
    if (!ref && !text_equal(branch, MAIN_BRANCH))
        return FAIL(err, ERR_NOT_FOUND, "The table has no branch or tag \"%.200s\"", branch);
    *out = metadata_head(metadata, branch);
    *out_is_past = as_of || (ref && !ref->is_branch);
    if (!as_of)
        return OK;
    int64_t time_ms;
    TRY(parse_time("as-of", as_of, &request->arena, &time_ms, err));
    TRY(snapshot_at(request, table, branch, time_ms, out, err));
    return *out ? OK
                : FAIL(err, ERR_NOT_FOUND, "The table keeps no snapshot as old as %.100s", as_of);
}

Status choose_snapshot(Request *request, const Table *table, const Snapshot **out,
                       const Schema **out_schema, Error *err)
{
    const Metadata *metadata = table->metadata;
    bool is_past;
    TRY(find_snapshot(request, table, out, &is_past, err));
    const Schema *then = is_past && *out ? metadata_schema(metadata, (*out)->schema_id) : NULL;
    *out_schema = then ? then : metadata->schema;
    return OK;
}

Status open_view(Request *request, const TableView **out, Error *err)
{
    Table table;
    const Snapshot *snapshot;
    const Schema *schema;
    TRY(api_load_table(request, &table, err));
    TRY(choose_snapshot(request, &table, &snapshot, &schema, err));
    TableView *view = ARENA_NEW(&request->arena, TableView);
    Storage storage;
    TRY(api_storage(request, &table, &storage, err));
    TRY(view_open(&storage, table.metadata, snapshot, &request->arena, view, err));
    view->schema = schema;
    *out = view;
    return OK;
}

static const char *query_option(const void *request, const char *name)
{
    return request_query(request, name);
}

const BodyOptions *body_options(Request *request)
{
    BodyOptions *options = ARENA_NEW(&request->arena, BodyOptions);
    *options = (BodyOptions){.content_type = request_header(request, "Content-Type"),
                             .content_encoding = request_header(request, "Content-Encoding"),
                             .option = query_option,
                             .context = request};
    return options;
}

void write_lines(Buffer *out, const Column *rows)
{
    for (size_t i = 0; i < rows->count; i++) {
        column_write_json(out, rows, i);
        buffer_append_byte(out, '\n');
    }
}

json_t *snapshot_id_to_json(int64_t id)
{
    return id == NO_SNAPSHOT ? json_null() : json_sprintf("%" PRId64, id);
}

json_t *identity_to_json(const TableName *name, const char *uuid)
{
    json_t *json = json_object();
    json_put(json, "namespace", api_namespace_to_json(name->namespace));
    json_put_text(json, "name", name->name);
    json_put_text(json, "table-uuid", uuid);
    return json;
}
