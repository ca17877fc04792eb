#include "api/api.h"

#include "base/text.h"
#include "server/catalog/confinement.h"
#include "server/catalog/namespaces.h"
#include "server/catalog/refs.h"

#define IDEMPOTENCY_KEY_BYTES_MAX 255

Server *api_server(const Request *request)
{
    const Api *api = request->context;
    return api->server;
}

Catalog *api_catalog(const Request *request)
{
    const Api *api = request->context;
    return api->catalog ? api->catalog : &api->server->catalog;
}

Status api_ref(Request *request, int64_t *out, Error *err)
{
    const char *prefix = request_parameter(request, "prefix", false);
    if (!request->ref)
        TRY(ref_find_id(api_catalog(request)->db, prefix ? prefix : MAIN_REF_NAME, &request->ref,
                        &request->is_on_tag, err));
    *out = request->ref;
    return OK;
}

Status api_refuse_tag(Request *request, Error *err)
{
    TRY(api_ref(request, &(int64_t){0}, err));
    return request->is_on_tag ? ref_refuse_tag(request_parameter(request, "prefix", false), err)
                              : OK;
}

Status api_namespace(Request *request, int64_t *out_ref, const char **out, Error *err)
{
    TRY(api_ref(request, out_ref, err));
    const char *literal = request_parameter(request, "namespace", false);
    const char *spaced = request_parameter(request, "namespace", true);
    bool as_written = true;
    if (!text_equal(literal, spaced))
        TRY(catalog_has_namespace(api_catalog(request), *out_ref, literal, &as_written, err));
    *out = as_written ? literal : spaced;
    return OK;
}

Status api_entry_name(Request *request, const char *kind, TableName *out, Error *err)
{
    TRY(api_namespace(request, &out->ref, &out->namespace, err));
    out->name = request_parameter(request, kind, false);
    const char *spaced = request_parameter(request, kind, true);
    bool as_written = true;
    if (!text_equal(out->name, spaced))
        TRY(entry_exists(source_outside(api_catalog(request)),
                         (EntryKey){out->ref, out->namespace, kind, out->name}, &as_written, err));
    if (!as_written)
        out->name = spaced;
    return OK;
}

Status api_table_name(Request *request, TableName *out, Error *err)
{
    return api_entry_name(request, ENTRY_TABLE, out, err);
}

// PyIceberg 0.12 encodes `parent` twice, so a name that is not there gets a second decoding.
Status api_parent(Request *request, int64_t *out_ref, const char **out, Error *err)
{
    const char *parent = request_query(request, "parent"), *again;
    TRY(api_ref(request, out_ref, err));
    *out = parent ? parent : "";
    if (!strchr(*out, '%') || !url_decode(bytes_of(*out), false, &request->arena, &again))
        return OK;
    bool exists;
    TRY(catalog_has_namespace(api_catalog(request), *out_ref, *out, &exists, err));
    if (!exists)
        *out = again;
    return OK;
}

Status api_load_table(Request *request, Table *out, Error *err)
{
    TableName name;
    TRY(api_table_name(request, &name, err));
    return catalog_load_table(api_catalog(request), &name, &request->arena, out, err);
}

Status api_storage(Request *request, const Table *table, Storage *out, Error *err)
{
    Catalog *catalog;
    TRY(catalog_confine(api_catalog(request), table->metadata->uuid, &request->arena, &catalog,
                        err));
    *out = catalog->storage;
    return OK;
}

Status api_json_body(Request *request, json_t **out, Error *err)
{
    if (!request->json) // A rule may have read it first.
        TRY_WITH(json_parse(request->body, &request->arena, &request->json, err), err,
                 "request body");
    *out = request->json;
    if (!json_is_object(*out))
        return FAIL(err, ERR_INVALID, "request body: expected a JSON object");
    return OK;
}

Status api_new_name(Request *request, json_t **out_body, TableName *out, Error *err)
{
    TRY(api_namespace(request, &out->ref, &out->namespace, err));
    TRY(api_json_body(request, out_body, err));
    TRY(json_need_string(*out_body, "name", &out->name, err));
    request->about = table_name_shown(out, &request->arena);
    return OK;
}

Status api_identifier(Request *request, const json_t *object, const char *key, TableName *out,
                      Error *err)
{
    json_t *identifier;
    TRY(api_ref(request, &out->ref, err));
    TRY(json_need_object(object, key, &identifier, err));
    TRY_WITH(namespace_from_json(identifier, &request->arena, &out->namespace, err), err, "%s",
             key);
    TRY_WITH(json_need_string(identifier, "name", &out->name, err), err, "%s", key);
    return OK;
}

Status api_rename(Request *request, TableName *out_from, TableName *out_to, Error *err)
{
    json_t *body;
    TRY(api_json_body(request, &body, err));
    TRY(api_identifier(request, body, "source", out_from, err));
    TRY(api_identifier(request, body, "destination", out_to, err));
    request->about =
        arena_printf(&request->arena, "%s to %s", table_name_shown(out_from, &request->arena),
                     table_name_shown(out_to, &request->arena));
    return OK;
}

Status api_idempotency_key(const Request *request, const char **out, Error *err)
{
    const char *key = request_header(request, "Idempotency-Key");
    *out = key && *key ? key : NULL;
    if (key && (strlen(key) > IDEMPOTENCY_KEY_BYTES_MAX || !utf8_valid(bytes_of(key))))
        return FAIL(err, ERR_INVALID, "Idempotency-Key must be UTF-8 text of at most %d bytes",
                    IDEMPOTENCY_KEY_BYTES_MAX);
    return OK;
}

Status api_query_bool(const Request *request, const char *name, bool *out, Error *err)
{
    const char *text = request_query(request, name);
    if (text && !text_to_bool(bytes_of(text), out))
        return FAIL(err, ERR_INVALID, "%s must be true or false, not \"%.200s\"", name, text);
    return OK;
}

Status api_query_int(const Request *request, const char *name, int64_t least, int64_t most,
                     int64_t *out, Error *err)
{
    const char *text = request_query(request, name);
    if (text && (!text_to_int64(bytes_of(text), out) || *out < least || *out > most))
        return FAIL(err, ERR_INVALID, "%s must be an integer from %lld to %lld, not \"%.200s\"",
                    name, (long long)least, (long long)most, text);
    return OK;
}

AuditEntry api_audit_entry(Request *request)
{
    Buffer action = {0};
    buffer_printf(&action, "%s %s", request->method, request->path);
    // A stranger's query might hold the token that it should have sent in a header.
    for (size_t i = 0; request->caller && i < request->query.count; i++)
        buffer_printf(&action, "%c%s=%s", i ? '&' : '?', request->query.items[i].name,
                      request->query.items[i].value);
    return (AuditEntry){.principal = request->caller ? request->caller->name : NULL,
                        .address = request_peer_address(request),
                        .action = (const char *)buffer_move(&action, &request->arena).data};
}

json_t *api_namespace_to_json(const char *namespace)
{
    json_t *levels = json_array();
    for (const char *level = namespace; *level;) {
        const char *end = strchrnul(level, NAMESPACE_SEPARATOR);
        json_array_append_new(levels, json_stringn(level, (size_t)(end - level)));
        level = *end ? end + 1 : end;
    }
    return levels;
}
