#include "api/iceberg/handlers.h"

#include "api/iceberg/paging.h"

#include <xxhash.h>

// The reply to a load, a create or a commit, around the metadata's own text.
typedef struct TableReply {
    Bytes before, after;
    const char *etag; // NULL for a staged table.
} TableReply;

static TableReply frame_table(Request *request, const Metadata *metadata)
{
    Buffer text = {0};
    buffer_append_text(&text, "{\"config\":");
    json_write(&text, json_give(client_storage_config(request), &request->arena));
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
        reply.etag = arena_printf(&request->arena, "\"%016llx%016llx\"",
                                  (unsigned long long)hash.high64, (unsigned long long)hash.low64);
    }
    return reply;
}

// The request's arena holds the metadata. `known` lists the tags that the client has, or is NULL.
static void reply_table(Request *request, const Metadata *metadata, const char *known)
{
    const TableReply reply = frame_table(request, metadata);
    if (reply.etag)
        reply_header(request, "ETag", reply.etag);
    if (reply.etag && known && strstr(known, reply.etag)) {
        reply_start(request, 304, NULL);
        return;
    }
    reply_start(request, 200, JSON_MEDIA_TYPE);
    reply_add(request, reply.before);
    reply_add(request, metadata->text);
    reply_add(request, reply.after);
}

static json_t *table_identifier(const void *namespace, const char *name)
{
    json_t *identifier = json_object();
    json_put(identifier, "namespace", api_namespace_to_json(namespace));
    json_put_text(identifier, "name", name);
    return identifier;
}

Status list_tables(Request *request, Error *err)
{
    int64_t ref;
    const char *namespace;
    Page page;
    Strings names;
    TRY(api_namespace(request, &ref, &namespace, err));
    TRY(page_from_query(request, &page, err));
    TRY(catalog_list_tables(api_catalog(request), ref, namespace, page, &request->arena, &names,
                            err));
    page_reply(request, page, names, "identifiers", table_identifier, namespace);
    return OK;
}

// The name of a table to be: its namespace is in the path, and the rest in the body.
static Status read_new_name(Request *request, json_t **body, TableName *out, Error *err)
{
    TRY(api_namespace(request, &out->ref, &out->namespace, err));
    TRY(api_json_body(request, body, err));
    return json_need_string(*body, "name", &out->name, err);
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

Status create_table(Request *request, Error *err)
{
    json_t *body;
    TableName name;
    NewTable wanted;
    bool stage = false;
    Table table;
    TRY(read_new_name(request, &body, &name, err));
    TRY(read_new_table(body, &request->arena, &wanted, err));
    TRY(json_maybe_bool(body, "stage-create", &stage, err));
    TRY((stage ? catalog_stage_table : catalog_create_table)(api_catalog(request), &name, wanted,
                                                             &request->arena, &table, err));
    reply_table(request, table.metadata, NULL);
    return OK;
}

Status register_table(Request *request, Error *err)
{
    json_t *body;
    TableName name;
    const char *file;
    bool overwrite = false;
    Table table;
    TRY(read_new_name(request, &body, &name, err));
    TRY(json_need_string(body, "metadata-location", &file, err));
    TRY(json_maybe_bool(body, "overwrite", &overwrite, err));
    TRY(catalog_register_table(api_catalog(request), &name, file, overwrite, &request->arena,
                               &table, err));
    reply_table(request, table.metadata, NULL);
    return OK;
}

// `snapshots=refs` gets every snapshot too: clients allow that, and the text is ready as it is.
Status load_table(Request *request, Error *err)
{
    Table table;
    TRY(api_load_table(request, &table, err));
    *workshop_load_time(&api_server(request)->workshop, table.metadata->uuid) = clock_now_ms();
    reply_table(request, table.metadata, request_header(request, "If-None-Match"));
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

Status update_table(Request *request, Error *err)
{
    json_t *body, *updates, *requirements = json_give(json_array(), &request->arena);
    EngineCommit commit = {.sender_has_gone = sender_has_gone, .context = request};
    TRY(api_table_name(request, &commit.name, err));
    TRY(api_idempotency_key(request, &commit.idempotency_key, err));
    TRY(api_json_body(request, &body, err));
    TRY(json_maybe_array(body, "requirements", &requirements, err));
    TRY(json_need_array(body, "updates", &updates, err));
    TRY(updates_check(updates, err));
    commit.requirements = requirements;
    commit.updates = updates;

    Table table;
    TRY(commit_from_engine(api_server(request)->coordinator, &commit, &request->arena, &table,
                           err));
    reply_table(request, table.metadata, NULL);
    return OK;
}

Status drop_table(Request *request, Error *err)
{
    TableName name;
    bool purge = false;
    TRY(api_table_name(request, &name, err));
    TRY(api_query_bool(request, "purgeRequested", &purge, err));
    TRY(catalog_drop_table(api_catalog(request), &name, purge, err));
    reply_start(request, 204, NULL);
    return OK;
}

static Status read_identifier(Request *request, const json_t *body, const char *key, TableName *out,
                              Error *err)
{
    json_t *identifier;
    TRY(api_ref(request, &out->ref, err));
    TRY(json_need_object(body, key, &identifier, err));
    TRY_WITH(api_namespace_from_json(identifier, &request->arena, &out->namespace, err), err, "%s",
             key);
    TRY_WITH(json_need_string(identifier, "name", &out->name, err), err, "%s", key);
    return OK;
}

Status rename_table(Request *request, Error *err)
{
    json_t *body;
    TableName from, to;
    TRY(api_json_body(request, &body, err));
    TRY(read_identifier(request, body, "source", &from, err));
    TRY(read_identifier(request, body, "destination", &to, err));
    TRY(catalog_rename_table(api_catalog(request), &from, &to, err));
    reply_start(request, 204, NULL);
    return OK;
}
