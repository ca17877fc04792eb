#include "api/iceberg/handlers.h"

#include "api/iceberg/delegation.h"
#include "api/iceberg/once.h"
#include "api/iceberg/paging.h"
#include "base/text.h"
#include "server/catalog/shown.h"
#include "server/jobs/conversion.h"

#include <xxhash.h>

#define CONVERSION_POLL_MS 10
#define CONVERSION_POLLS_A_JUDGEMENT 20 // While the table stays as it is.

// The reply to a load, a create or a commit, around the metadata's own text.
typedef struct TableReply {
    Bytes before, after;
    const char *etag; // NULL for a staged table.
} TableReply;

// What a load may ask for. Zero-initialised, it is the whole table, with no access to its files.
typedef struct Wanted {
    bool only_refs;
    const char *known;     // The tags that the client has, or NULL.
    bool is_disguised;     // Its text is not that of its file.
    const TableName *name; // By which to delegate access, or NULL.
} Wanted;

// The tag covers the credentials, since a client goes on with its old ones after a 304.
static TableReply frame_table(Request *request, const Metadata *metadata, Wanted wanted)
{
    json_t *head = json_give(json_object(), &request->arena);
    json_put(head, "config", client_storage_config(request));
    if (wanted.name)
        delegation_add(request, wanted.name, metadata->uuid, head);
    Buffer text = {0};
    json_write(&text, head);
    text.size--; // More members follow.
    if (metadata->file) {
        buffer_append_text(&text, ",\"metadata-location\":");
        json_write_string(&text, bytes_of(metadata->file));
    }
    buffer_append_text(&text, ",\"metadata\":");
    TableReply reply = {.before = buffer_move(&text, &request->arena), .after = bytes_of("}")};
    if (metadata->file) { // A file never changes, though a later table may be given its name.
        const XXH128_hash_t hash =
            XXH3_128bits_withSeed(reply.before.data, reply.before.size,
                                  XXH3_64bits(metadata->uuid, strlen(metadata->uuid)) ^
                                      (uint64_t)metadata->last_updated_ms);
        reply.etag =
            arena_printf(&request->arena, "\"%016llx%016llx%s%s\"", (unsigned long long)hash.high64,
                         (unsigned long long)hash.low64, wanted.only_refs ? "-refs" : "",
                         wanted.is_disguised ? "-kept" : "");
    }
    return reply;
}

// The request's arena holds the metadata.
static void reply_wanted(Request *request, const Metadata *metadata, Wanted wanted)
{
    const TableReply reply = frame_table(request, metadata, wanted);
    if (reply.etag)
        reply_header(request, "ETag", reply.etag);
    if (reply.etag && wanted.known && strstr(wanted.known, reply.etag)) {
        reply_start(request, 304, NULL);
        return;
    }
    Bytes text[3] = {metadata->text};
    if (wanted.only_refs)
        metadata_text_of_refs(metadata, &request->arena, text);
    reply_start(request, 200, JSON_MEDIA_TYPE);
    reply_add(request, reply.before);
    for (size_t i = 0; i < COUNT_OF(text); i++)
        reply_add(request, text[i]);
    reply_add(request, reply.after);
}

static void reply_table(Request *request, const Table *table, Wanted wanted)
{
    const Metadata *shown = catalog_show_table(api_catalog(request), table, &request->arena);
    wanted.is_disguised = shown != table->metadata;
    reply_wanted(request, shown, wanted);
}

// With a version that the table may have left behind, or taken with it.
static Status reply_version(Request *request, const Metadata *metadata, Wanted wanted, Error *err)
{
    Table table = {.metadata = metadata};
    Entry entry;
    TRY(api_ref(request, &table.name.ref, err));
    TRY(entry_find_by_uuid(source_outside(api_catalog(request)), table.name.ref, metadata->uuid,
                           &request->arena, &entry, err));
    table.sharing = entry.sharing;
    reply_table(request, &table, wanted);
    return OK;
}

static Status replay_table(Request *request, const char *file, Error *err)
{
    const Metadata *metadata;
    TRY(metadata_load(api_catalog(request)->storage.store, file, &request->arena, &metadata, err));
    return reply_version(request, metadata, (Wanted){0}, err);
}

// A busy table soon cleans up old versions, and the reply may show a later one.
static Status replay_commit(Request *request, const char *file, Error *err)
{
    const Status status = replay_table(request, file, err);
    if (status != ERR_NOT_FOUND)
        return status;
    Table table;
    TRY(api_load_table(request, &table, err));
    reply_table(request, &table, (Wanted){0});
    return OK;
}

Status list_tables(Request *request, Error *err)
{
    return reply_listing(request, ENTRY_TABLE, err);
}

static Status read_new_table(const json_t *body, Arena *arena, NewTable *out, Error *err)
{
    json_t *schema, *spec = NULL, *sort_order = NULL;
    TRY(json_need_object(body, "schema", &schema, err));
    TRY(json_maybe_object(body, "partition-spec", &spec, err));
    TRY(json_maybe_object(body, "write-order", &sort_order, err));
    *out = (NewTable){.schema = schema, .spec = spec, .sort_order = sort_order};
    TRY(json_maybe_string(body, "location", &out->location, err));
    return properties_from_json(json_member(body, "properties"), arena, &out->properties, err);
}

static Status run_create_table(Request *request, Error *err)
{
    json_t *body;
    TableName name;
    NewTable wanted;
    bool stage = false;
    Table table;
    TRY(api_new_name(request, &body, &name, err));
    TRY(read_new_table(body, &request->arena, &wanted, err));
    TRY(json_maybe_bool(body, "stage-create", &stage, err));
    TRY((stage ? catalog_stage_table : catalog_create_table)(api_catalog(request), &name, wanted,
                                                             &request->arena, &table, err));
    reply_wanted(request, table.metadata, (Wanted){.name = &name});
    return OK;
}

// The outcome of staging is the metadata itself.
static Status replay_creation(Request *request, const char *outcome, Error *err)
{
    json_t *body, *members;
    TableName name;
    Metadata staged = {.text = bytes_of(outcome)};
    const Metadata *metadata = &staged;
    TRY(api_new_name(request, &body, &name, err));
    if (*outcome == '{') {
        TRY(json_parse(staged.text, &request->arena, &members, err));
        TRY(json_need_string(members, "table-uuid", &staged.uuid, err));
    } else {
        TRY(metadata_load(api_catalog(request)->storage.store, outcome, &request->arena, &metadata,
                          err));
    }
    reply_wanted(request, metadata, (Wanted){.name = &name});
    return OK;
}

Status create_table(Request *request, Error *err)
{
    return run_once(request, run_create_table, replay_creation, err);
}

static Status run_register_table(Request *request, Error *err)
{
    json_t *body;
    TableName name;
    const char *file;
    bool overwrite = false;
    Table table;
    TRY(api_new_name(request, &body, &name, err));
    TRY(json_need_string(body, "metadata-location", &file, err));
    TRY(json_maybe_bool(body, "overwrite", &overwrite, err));
    TRY(catalog_register_table(api_catalog(request), &name, file, overwrite, &request->arena,
                               &table, err));
    const Status status = reply_version(request, table.metadata, (Wanted){.name = &name}, err);
    return status == OK
               ? OK
               : ERR_OUTCOME_UNKNOWN; // Any other failure would say that it has not landed.
}

Status register_table(Request *request, Error *err)
{
    return run_once(request, run_register_table, replay_creation, err);
}

// PyIceberg cannot scan a table with equality deletes, so it waits out their conversion.
static Status load_readable_table(Request *request, const TableName *name, Table *out, Error *err)
{
    const char *agent = request_header(request, "User-Agent");
    const bool may_wait = agent && text_starts_with(agent, "PyIceberg");
    const int64_t started_ms = clock_steady_ms();
    const Metadata *judged = NULL;
    for (int polls = 0;; polls++, clock_sleep_ms(CONVERSION_POLL_MS)) {
        if (polls || !request->entry ||
            !catalog_find_cached_table(api_catalog(request), request->entry, &request->arena, out))
            TRY(catalog_load_stored_table(api_catalog(request), name, &request->arena, out, err));
        if (out->metadata == judged && polls % CONVERSION_POLLS_A_JUDGEMENT)
            continue;
        judged = out->metadata;
        if (!may_wait || request_should_hurry(request) || request_peer_has_gone(request) ||
            !conversion_is_near(&api_server(request)->workshop, out,
                                clock_steady_ms() - started_ms))
            return OK;
    }
}

Status load_table(Request *request, Error *err)
{
    const char *snapshots = request_query(request, "snapshots");
    TableName name;
    const Wanted wanted = {.name = &name,
                           .only_refs = snapshots && text_is_word(bytes_of(snapshots), "refs"),
                           .known = request_header(request, "If-None-Match")};
    if (snapshots && !wanted.only_refs && !text_is_word(bytes_of(snapshots), "all"))
        return FAIL(err, ERR_INVALID, "snapshots must be all or refs, not \"%.200s\"", snapshots);
    Table table;
    TRY(api_table_name(request, &name, err));
    TRY(load_readable_table(request, &name, &table, err));
    loads_note(api_server(request)->workshop.loads, table.metadata->uuid);
    reply_table(request, &table, wanted);
    return OK;
}

Status table_exists(Request *request, Error *err)
{
    TableName name;
    bool exists;
    TRY(api_table_name(request, &name, err));
    TRY(catalog_has_table(api_catalog(request), &name, &exists, err));
    reply_start(request, exists ? 204 : 404, NULL);
    return OK;
}

static bool sender_has_gone(void *request)
{
    return request_peer_has_gone(request);
}

// All of a commit but its name.
static Status read_commit(Request *request, const json_t *change, EngineCommit *out, Error *err)
{
    json_t *updates, *requirements = json_give(json_array(), &request->arena);
    // Iceberg's libraries send this. PyIceberg's expiry changes only the metadata.
    const char *library = request_header(request, "X-Client-Version");
    TRY(json_maybe_array(change, "requirements", &requirements, err));
    TRY(json_need_array(change, "updates", &updates, err));
    *out = (EngineCommit){.name = out->name,
                          .requirements = requirements,
                          .updates = updates,
                          .rider = api_catalog(request)->rider,
                          .by_manager = api_catalog(request)->for_manager,
                          .may_delete_files = library && !text_starts_with(library, "PyIceberg"),
                          .sender_has_gone = sender_has_gone,
                          .context = request};
    return updates_check(updates, err);
}

static Status run_update_table(Request *request, Error *err)
{
    json_t *body;
    EngineCommit commit;
    Table table;
    TRY(api_table_name(request, &commit.name, err));
    TRY(api_json_body(request, &body, err));
    TRY(read_commit(request, body, &commit, err));
    TRY(commit_from_engine(api_server(request)->coordinator, &commit, &request->arena, &table,
                           err));
    reply_table(request, &table, (Wanted){0});
    return OK;
}

Status update_table(Request *request, Error *err)
{
    return run_once(request, run_update_table, replay_commit, err);
}

static Status run_update_tables(Request *request, Error *err)
{
    json_t *body, *changes;
    int64_t ref;
    VEC(EngineCommit) commits = {0};
    SCOPED(buffer_free) Buffer names = {0};
    TRY(api_ref(request, &ref, err));
    TRY(api_json_body(request, &body, err));
    TRY(json_need_array(body, "table-changes", &changes, err));
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);
        EngineCommit commit;
        TRY_WITH(api_identifier(request, change, "identifier", &commit.name, err), err,
                 "table change %zu", i + 1);
        TRY(read_commit(request, change, &commit, err));
        VEC_PUSH(&request->arena, commits, commit);
        buffer_printf(&names, "%s%s", i ? ", " : "",
                      table_name_shown(&commit.name, &request->arena));
    }
    request->about = arena_strdup(&request->arena, buffer_string(&names));
    TRY(commit_transaction(api_server(request)->coordinator, commits.items, commits.count, err));
    reply_start(request, 204, NULL);
    return OK;
}

Status update_tables(Request *request, Error *err)
{
    return run_once(request, run_update_tables, NULL, err);
}

static Status run_drop_table(Request *request, Error *err)
{
    TableName name;
    bool purge = false;
    TRY(api_table_name(request, &name, err));
    TRY(api_query_bool(request, "purgeRequested", &purge, err));
    TRY(catalog_drop_table(api_catalog(request), &name, purge, err));
    reply_start(request, 204, NULL);
    return OK;
}

Status drop_table(Request *request, Error *err)
{
    return run_once(request, run_drop_table, NULL, err);
}

static Status run_unregister_table(Request *request, Error *err)
{
    TableName name;
    Table table;
    TRY(api_table_name(request, &name, err));
    TRY(catalog_unregister_table(api_catalog(request), &name, &request->arena, &table, err));
    reply_table(request, &table, (Wanted){0});
    return OK;
}

Status unregister_table(Request *request, Error *err)
{
    return run_once(request, run_unregister_table, replay_table, err);
}

static Status run_rename_table(Request *request, Error *err)
{
    TableName from, to;
    TRY(api_rename(request, &from, &to, err));
    TRY(catalog_rename_table(api_catalog(request), &from, &to, err));
    reply_start(request, 204, NULL);
    return OK;
}

Status rename_table(Request *request, Error *err)
{
    return run_once(request, run_rename_table, NULL, err);
}

// Engines send one after every scan and commit, and expect only that it is taken.
Status report_metrics(Request *request, Error *err)
{
    Table table;
    json_t *body, *metrics;
    const char *text;
    int64_t snapshot_id;
    TRY(api_load_table(request, &table, err));
    TRY(api_json_body(request, &body, err));
    TRY(json_need_string(body, "report-type", &text, err));
    TRY(json_need_string(body, "table-name", &text, err));
    TRY(json_need_int64(body, "snapshot-id", &snapshot_id, err));
    TRY(json_need_object(body, "metrics", &metrics, err));
    reply_start(request, 204, NULL);
    return OK;
}
