#include "api/iceberg/delegation.h"

#include "api/iceberg/handlers.h"
#include "base/log.h"
#include "base/text.h"
#include "server/auth/signing.h"
#include "storage/store/location.h"

#include <inttypes.h>

#define HEADERS_MAX 128

static bool asks_for(Request *request, const char *mechanism)
{
    const char *header = request_header(request, "X-Iceberg-Access-Delegation");
    const Strings asked = text_split(header ? header : "", ',', &request->arena);
    for (size_t i = 0; i < asked.count; i++)
        if (text_is_word(bytes_of(asked.items[i]), mechanism))
            return true;
    return false;
}

// Relative to the catalog's URI, which only the client knows.
static const char *route_of(Request *request, const TableName *name, const char *last_step)
{
    const char *prefix = request_parameter(request, "prefix", false);
    const char *steps[] = {prefix ? prefix : MAIN_REF_NAME,
                           "namespaces",
                           name->namespace,
                           "tables",
                           name->name,
                           last_step};
    SCOPED(buffer_free) Buffer path = {0};
    buffer_append_text(&path, "v1");
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        buffer_append_byte(&path, '/');
        percent_encode(&path, bytes_of(steps[i]), "");
    }
    return arena_string(&request->arena, buffer_bytes(&path));
}

// Java takes only one credential, so its prefix is the deepest folder that holds all of the scope.
static const char *common_folder(Strings folders, Arena *arena)
{
    const char *first = folders.items[0];
    size_t size = strlen(first);
    for (size_t i = 1; i < folders.count; i++)
        while (first[size - 1] != '/' || strncmp(first, folders.items[i], size) != 0)
            size--;
    return arena_string(arena, bytes_at(first, MAX(size - 1, strlen(LOCATION_S3))));
}

static Status add_credential(Request *request, const TableName *name, const Scope *scope,
                             json_t *reply, Error *err)
{
    Arena *arena = &request->arena;
    const Vended *vended;
    TRY(vending_get(api_server(request)->vending, request->caller->name, scope, arena, &vended,
                    err));
    json_t *config = client_storage_config(request);
    json_put_text(config, "s3.access-key-id", vended->keys.id);
    json_put_text(config, "s3.secret-access-key", vended->keys.secret);
    json_put_text(config, "s3.session-token", vended->keys.token);
    json_put_text(config, "s3.session-token-expires-at-ms",
                  arena_printf(arena, "%" PRId64, vended->expires_ms));
    json_put_text(config, "client.refresh-credentials-endpoint",
                  route_of(request, name, "credentials"));
    if (json_member(reply, "config")) // Which is all that PyIceberg 0.11 reads.
        json_object_update(json_member(reply, "config"), config);
    json_put(reply, "storage-credentials",
             json_pack("[{soso}]", "prefix", json_text(common_folder(scope->readable, arena)),
                       "config", config));
    reply_header(request, "Cache-Control", "no-store");
    return OK;
}

static void add_signer(Request *request, const TableName *name, json_t *reply)
{
    json_t *config = json_member(reply, "config");
    const char *route = route_of(request, name, "sign");
    json_put(reply, "remote-signing-config", json_object());
    json_put_text(config, "s3.remote-signing-enabled", "true");
    json_put_text(config, "signer.endpoint", route);    // For Java 1.11,
    json_put_text(config, "s3.signer.endpoint", route); // and for 1.10 and PyIceberg.
    json_put_text(config, "s3.signer", "S3V4RestSigner");
    json_put_text(config, "py-io-impl", "pyiceberg.io.fsspec.FsspecFileIO");
}

void delegation_add(Request *request, const TableName *name, const char *uuid, json_t *reply)
{
    const Server *server = api_server(request);
    const bool vends = server->vending && asks_for(request, "vended-credentials");
    const bool signs = server->signs && asks_for(request, "remote-signing");
    if (!vends && !signs)
        return;
    Scope scope;
    Error err;
    Status status = scope_of_name(request->caller, api_catalog(request), name, uuid,
                                  &request->arena, &scope, &err);
    if (status == OK && scope.readable.count && vends)
        status = add_credential(request, name, &scope, reply, &err);
    else if (status == OK && scope.readable.count)
        add_signer(request, name, reply);
    if (status != OK && status != ERR_NO_TABLE)
        log_warning("table %s went out with no access to storage: %s", uuid, err.message);
}

static Status read_scope(Request *request, TableName *out_name, Scope *out, Error *err)
{
    TRY(api_table_name(request, out_name, err));
    return scope_of_name(request->caller, api_catalog(request), out_name, NULL, &request->arena,
                         out, err);
}

Status load_credentials(Request *request, Error *err)
{
    TableName name;
    Scope scope;
    TRY(read_scope(request, &name, &scope, err));
    json_t *reply = json_give(json_pack("{s[]}", "storage-credentials"), &request->arena);
    if (api_server(request)->vending && scope.readable.count)
        TRY(add_credential(request, &name, &scope, reply, err));
    reply_json(request, 200, json_incref(reply));
    return OK;
}

static Status read_headers(json_t *object, Arena *arena, Properties *out, Error *err)
{
    const char *name;
    json_t *values;
    if (json_object_size(object) > HEADERS_MAX)
        return FAIL(err, ERR_INVALID, "A request to sign may have up to %d headers", HEADERS_MAX);
    json_object_foreach(object, name, values)
    {
        if (!json_is_array(values))
            return FAIL(err, ERR_INVALID, "header %.200s: expected an array of strings", name);
        for (size_t i = 0; i < json_array_size(values); i++) {
            const char *value = json_string_value(json_array_get(values, i));
            if (!value)
                return FAIL(err, ERR_INVALID, "header %.200s: expected an array of strings", name);
            VEC_PUSH(arena, *out, (Property){name, value});
        }
    }
    return OK;
}

static Status read_unsigned(Request *request, Unsigned *out, Error *err)
{
    json_t *body, *headers;
    const char *provider = "s3";
    *out = (Unsigned){0};
    TRY(api_json_body(request, &body, err));
    TRY(json_need_string(body, "method", &out->method, err));
    TRY(json_need_string(body, "uri", &out->uri, err));
    TRY(json_need_object(body, "headers", &headers, err));
    TRY(json_maybe_string(body, "body", &out->body, err));
    TRY(json_maybe_string(body, "provider", &provider, err));
    if (!text_equal(provider, "s3"))
        return FAIL(err, ERR_INVALID, "Only requests to s3 are signed, not to %.200s", provider);
    return read_headers(headers, &request->arena, &out->headers, err);
}

static json_t *signed_to_json(const Signed *done, Arena *arena)
{
    json_t *headers = json_object();
    for (size_t i = 0; i < done->headers.count; i++) {
        char *value = arena_strdup(arena, done->headers.items[i]);
        const char *name = strsep(&value, ":");
        json_put(headers, name, json_pack("[o]", json_text(value + 1)));
    }
    return json_pack("{soso}", "uri", json_text(done->uri), "headers", headers);
}

Status sign_request(Request *request, Error *err)
{
    Server *server = api_server(request);
    Arena *arena = &request->arena;
    TableName name;
    Scope scope;
    Unsigned wanted;
    Signed done;
    const Vended *vended = NULL;
    if (!server->signs)
        return FAIL(err, ERR_INVALID, "This server signs nothing without --remote-signing");
    TRY(read_scope(request, &name, &scope, err));
    TRY(read_unsigned(request, &wanted, err));
    if (!scope.readable.count)
        return FAIL(err, ERR_FORBIDDEN, "Cannot sign for a table that has no folder in S3");
    if (server
            ->vending) { // The store then holds the request to the scope, whatever is added to it.
        TRY(vending_get(server->vending, request->caller->name, &scope, arena, &vended, err));
    } else if (!server->trusts_store) {
        TRY(signing_check_store(server->catalog.storage.store, &scope, err));
        server->trusts_store = true;
    }
    TRY(signing_sign(server->catalog.storage.store, &scope, vended ? &vended->keys : NULL, &wanted,
                     arena, &done, err));
    reply_json(request, 200, signed_to_json(&done, arena));
    reply_header(request, "Cache-Control", done.is_reusable ? "private" : "no-cache");
    return OK;
}
