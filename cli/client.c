#include "cli/client.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/url.h"

#define ANSWER_SIZE_MAX ((size_t)256 << 20)

const char *client_path(const char *pattern, const char *name, Arena *arena)
{
    const char *gap = strstr(pattern, "%s");
    Buffer path = {0};
    buffer_append(&path, pattern, (size_t)(gap - pattern));
    percent_encode(&path, bytes_of(name), "");
    buffer_append_text(&path, gap + 2);
    return (const char *)buffer_move(&path, arena).data;
}

const char *client_query(const char *path, const char *name, const char *value, Arena *arena)
{
    if (!value)
        return path;
    Buffer whole = {0};
    buffer_printf(&whole, "%s%c", path, strchr(path, '?') ? '&' : '?');
    percent_encode(&whole, bytes_of(name), "");
    buffer_append_byte(&whole, '=');
    percent_encode(&whole, bytes_of(value), "");
    return (const char *)buffer_move(&whole, arena).data;
}

const char *client_view(const char *path, const char *branch, const char *snapshot_id,
                        const char *as_of, Arena *arena)
{
    path = client_query(path, "branch", branch, arena);
    path = client_query(path, "snapshot-id", snapshot_id, arena);
    return client_query(path, "as-of", as_of, arena);
}

bool client_is_on_main(const Client *client)
{
    return !client->ref || text_equal(client->ref, DEFAULT_REF);
}

const char *client_ref_path(const Client *client, const char *root, const char *tail, Arena *arena)
{
    return arena_printf(arena, "%s%s%s", root,
                        client_is_on_main(client) ? "" : client_path("/%s", client->ref, arena),
                        tail);
}

const char *client_namespace_path(const Client *client, const json_t *levels, Arena *arena)
{
    SCOPED(buffer_free) Buffer joined = {0};
    for (size_t i = 0; i < json_array_size(levels); i++) {
        const char *level = json_string_value(json_array_get(levels, i));
        buffer_printf(&joined, "%s%s", i ? "\x1f" : "", level ? level : "");
    }
    return client_ref_path(client, "/v1",
                           client_path("/namespaces/%s", buffer_string(&joined), arena), arena);
}

static const char *authorization(const Client *client, Arena *arena)
{
    if (client->token)
        return arena_printf(arena, "Authorization: Bearer %s", client->token);
    Buffer header = {0};
    buffer_append_text(&header, "Authorization: Basic ");
    base64_append(&header, bytes_of(client->credential));
    return (const char *)buffer_move(&header, arena).data;
}

static Status status_of(int code, const char *type)
{
    switch (code) {
    case 401:
    case 429:
        return ERR_UNAUTHENTICATED;
    case 403:
        return ERR_FORBIDDEN;
    case 404:
    case 410:
        return text_equal(type, "NoSuchTableException")       ? ERR_NO_TABLE
               : text_equal(type, "NoSuchNamespaceException") ? ERR_NO_NAMESPACE
                                                              : ERR_NOT_FOUND;
    case 409:
        return ERR_CONFLICT;
    case 503:
        return ERR_UNAVAILABLE;
    default:
        return text_equal(type, "CommitStateUnknownException") ? ERR_OUTCOME_UNKNOWN
               : code < 500                                    ? ERR_UNPROCESSABLE
                                                               : ERR_IO;
    }
}

static Status fail_strangely(const Client *client, int code, Error *err)
{
    return FAIL(err, ERR_IO, "%s answers %d, and not as frazil does: check --server",
                client->server, code);
}

static Status read_refusal(const Client *client, const HttpCall *call, const HttpAnswer *answer,
                           Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    json_t *reply;
    const json_t *error = json_parse(answer->body, &scratch, &reply, err) == OK
                              ? json_object_get(reply, "error")
                              : NULL;
    const char *message = json_string_value(json_object_get(error, "message"));
    if (!message && answer->status >= 502 && answer->status <= 504) // A proxy's.
        return FAIL(err,
                    answer->status == 503 || text_equal(call->method, "GET") ? ERR_UNAVAILABLE
                                                                             : ERR_OUTCOME_UNKNOWN,
                    "%s answers %d: check that frazil is running behind it", client->server,
                    answer->status);
    if (!message)
        return fail_strangely(client, answer->status, err);
    if (answer->status != 401)
        error_set(err, "%s", message);
    else if (client->token || client->credential)
        error_set(err, "%s: check %s", message,
                  client->token ? "--token, or use --credential ID:SECRET" : "--credential");
    else
        error_set(err, "the server needs a token or a credential: give --credential ID:SECRET, or "
                       "set FRAZIL_CREDENTIAL");
    return status_of(answer->status, json_string_value(json_object_get(error, "type")));
}

static Status explain_silence(const Client *client, const HttpCall *call, const HttpAnswer *answer,
                              Status status, Error *err)
{
    const Error cause = *err;
    if (status != ERR_UNAVAILABLE)
        return FAIL(err, status, "cannot use %s: %s", client->server, cause.message);
    if (!answer->deliveries)
        return FAIL(err, status,
                    "cannot reach %s: start the server with `frazil serve`, or name another with "
                    "--server (%s)",
                    client->server, cause.message);
    return FAIL(err, text_equal(call->method, "GET") ? status : ERR_OUTCOME_UNKNOWN,
                "the answer of %s was lost (%s)", client->server, cause.message);
}

Status client_send(const Client *client, HttpCall call, Arena *arena, HttpAnswer *out, Error *err)
{
    const char *server = client->server;
    if (strchr(server, '@')) // Messages quote the server, and would show a password with it.
        return FAIL(err, ERR_INVALID, "--server holds a user name: use --credential ID:SECRET");
    const int size = (int)strlen(server) - text_ends_with(server, "/");
    call.url = arena_printf(arena, "%s%.*s%s", strstr(server, "://") ? "" : "http://", size, server,
                            call.url);
    call.timeouts = (HttpTimeouts){10 * SECOND_MS, HOUR_MS, DAY_MS};
    call.answer_max = ANSWER_SIZE_MAX;
    call.direct = url_is_loopback(server);
    call.headers.capacity = call.headers.count; // So that the caller's list is left alone.
    if (client->token || client->credential)
        VEC_PUSH(arena, call.headers, authorization(client, arena));
    HttpClient *http = http_client_open(client->ca_file);
    const Status status = http_client_call(http, &call, arena, out, err);
    http_client_close(http);
    if (status != OK)
        return explain_silence(client, &call, out, status, err);
    return out->status / 100 == 2 ? OK : read_refusal(client, &call, out, err);
}

Status client_call(const Client *client, const char *method, const char *path, const json_t *body,
                   Arena *arena, json_t **out, Error *err)
{
    SCOPED(buffer_free) Buffer text = {0};
    if (body)
        json_write(&text, body);
    HttpCall call = {.method = method, .url = path, .body = buffer_bytes(&text)};
    VEC_PUSH(arena, call.headers, "Content-Type: application/json");
    HttpAnswer answer;
    const Status status = client_send(client, call, arena, &answer, err);
    *out = NULL;
    if (status == ERR_CONFLICT)
        TRY(json_parse(answer.body, arena, out, &(Error){0}));
    TRY(status);
    return !answer.body.size || json_parse(answer.body, arena, out, err) == OK
               ? OK
               : fail_strangely(client, answer.status, err);
}

Status target_of(const Client *client, const char *dotted, Arena *arena, Target *out, Error *err)
{
    *out = (Target){.client = client, .dotted = dotted};
    TRY(name_of_table(dotted, arena, &out->name, err));
    out->iceberg_path = arena_printf(
        arena, "%s%s", client_namespace_path(client, json_member(out->name, "namespace"), arena),
        client_path("/tables/%s", json_string_value(json_member(out->name, "name")), arena));
    out->path = arena_printf(arena, "/frazil%s", out->iceberg_path);
    return OK;
}

const char *target_path(const Target *target, const char *tail, Arena *arena)
{
    return arena_printf(arena, "%s/%s", target->path, tail);
}

Status client_tree(const Client *client, Arena *arena, json_t **out, Error *err)
{
    return client_call(client, "GET", client_ref_path(client, "/frazil/v1", "/tree", arena), NULL,
                       arena, out, err);
}

Status client_table_names(const Client *client, Arena *arena, Strings *out, Error *err)
{
    json_t *tree;
    TRY(client_tree(client, arena, &tree, err));
    const json_t *shelves = json_member(tree, "namespaces");
    *out = (Strings){0};
    for (size_t i = 0; i < json_array_size(shelves); i++) {
        const json_t *shelf = json_array_get(shelves, i), *tables = json_member(shelf, "tables");
        for (size_t j = 0; j < json_array_size(tables); j++)
            VEC_PUSH(arena, *out,
                     name_dotted(json_member(shelf, "namespace"),
                                 json_string_value(json_array_get(tables, j)), arena));
    }
    return OK;
}

Status target_explain(const Target *target, Status status, Error *err)
{
    if (status != ERR_NO_TABLE && status != ERR_NO_NAMESPACE)
        return status;
    SCOPED(arena_release) Arena scratch = {0};
    Strings names;
    Guess guess = {.typed = target->dotted};
    const bool are_known = client_table_names(target->client, &scratch, &names, err) == OK;
    for (size_t i = 0; are_known && i < names.count; i++)
        guess_consider(&guess, names.items[i]);
    const char *name =
        client_is_on_main(target->client)
            ? target->dotted
            : arena_printf(&scratch, "%s on %s", target->dotted, target->client->ref);
    return guess.best
               ? FAIL(err, ERR_NO_TABLE, "there is no table %s: did you mean %s?", name, guess.best)
               : FAIL(err, ERR_NO_TABLE,
                      "there is no table %s: `frazil list` shows those that exist, and "
                      "`frazil upsert --key` makes one",
                      name);
}

Status target_call(const Target *target, const char *method, const char *path, const json_t *body,
                   Arena *arena, json_t **out, Error *err)
{
    return target_explain(target, client_call(target->client, method, path, body, arena, out, err),
                          err);
}

Status client_put_table(json_t *object, const char *key, const char *dotted, Error *err)
{
    if (!dotted)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    json_t *name;
    TRY_WITH(name_of_table(dotted, &scratch, &name, err), err, "--%s", key);
    json_put(object, key, json_incref(name));
    return OK;
}

Status client_put_number(json_t *object, const char *key, const char *digits, Error *err)
{
    int64_t number;
    if (!digits)
        return OK;
    if (!text_to_int64(bytes_of(digits), &number))
        return FAIL(err, ERR_INVALID, "--%s is a whole number, not \"%s\"", key, digits);
    json_put_int(object, key, number);
    return OK;
}

Status client_put_pairs(json_t *object, const char *key, Strings pairs, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    for (size_t i = 0; i < pairs.count; i++) {
        const char *pair = pairs.items[i], *equals = strchr(pair, '=');
        if (!equals || !utf8_valid(bytes_of(pair))) // It may be a secret, so it is not quoted.
            return FAIL(err, ERR_INVALID, "each of the %s settings must be KEY=VALUE", key);
        if (!json_is_object(json_member(object, key)))
            json_put(object, key, json_object());
        json_put_text(json_member(object, key),
                      arena_string(&scratch, bytes_at(pair, (size_t)(equals - pair))), equals + 1);
    }
    return OK;
}

Status client_read_file(const char *path, Arena *arena, json_t **out, Error *err)
{
    json_error_t syntax;
    *out = text_equal(path, "-") ? json_loadf(stdin, 0, &syntax) : json_load_file(path, 0, &syntax);
    json_give(*out, arena);
    if (!*out && syntax.line < 0)
        return FAIL(err, ERR_INVALID, "%s", syntax.text);
    if (!*out)
        return FAIL(err, ERR_INVALID, "%s, line %d: not valid JSON", path, syntax.line);
    return json_is_object(*out) ? OK : FAIL(err, ERR_INVALID, "%s holds no JSON object", path);
}
