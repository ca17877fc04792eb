#include "cli/client.h"

#include "base/clock.h"
#include "base/http_client.h"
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

static const char *authorization(const Client *client, Arena *arena)
{
    if (client->token)
        return arena_printf(arena, "Authorization: Bearer %s", client->token);
    Buffer header = {0};
    buffer_append_text(&header, "Authorization: Basic ");
    base64_append(&header, bytes_of(client->credential));
    return (const char *)buffer_move(&header, arena).data;
}

Status client_call(const Client *client, const char *method, const char *path, const json_t *body,
                   Arena *arena, json_t **out, Error *err)
{
    SCOPED(buffer_free) Buffer text = {0};
    if (body)
        json_write(&text, body);
    const char *server = client->server;
    const int size = (int)strlen(server) - text_ends_with(server, "/");
    HttpCall call = {.method = method,
                     .url = arena_printf(arena, "%s%.*s%s", strstr(server, "://") ? "" : "http://",
                                         size, server, path),
                     .body = buffer_bytes(&text),
                     .timeouts = {10 * SECOND_MS, HOUR_MS, HOUR_MS},
                     .answer_max = ANSWER_SIZE_MAX,
                     .direct = url_is_loopback(server)};
    VEC_PUSH(arena, call.headers, "Content-Type: application/json");
    if (client->token || client->credential)
        VEC_PUSH(arena, call.headers, authorization(client, arena));
    HttpClient *http = http_client_open(client->ca_file);
    HttpAnswer answer;
    const Status status = http_client_call(http, &call, arena, &answer, err);
    http_client_close(http);
    TRY_WITH(status, err, "cannot reach %s", server);
    *out = NULL;
    const bool is_json = !answer.body.size || json_parse(answer.body, arena, out, err) == OK;
    if (is_json && answer.status / 100 == 2)
        return OK;
    const char *message =
        is_json ? json_string_value(json_object_get(json_object_get(*out, "error"), "message"))
                : NULL;
    return message
               ? FAIL(err, ERR_IO, "%s", message)
               : FAIL(err, ERR_IO, "%s answers %d, and not as frazil does", server, answer.status);
}

Status client_show(const Client *client, const char *method, const char *path, const json_t *body,
                   Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    json_t *reply;
    TRY(client_call(client, method, path, body, &arena, &reply, err));
    if (reply && (json_dumpf(reply, stdout, JSON_INDENT(2)) != 0 || puts("") == EOF))
        return FAIL(err, ERR_IO, "cannot write to standard output");
    return OK;
}

Status client_put_table(json_t *object, const char *key, const char *dotted, Error *err)
{
    if (!dotted)
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    Strings parts = text_split(dotted, '.', &scratch);
    if (parts.count < 2)
        return FAIL(err, ERR_INVALID, "--%s is NAMESPACE.TABLE, not \"%s\"", key, dotted);
    json_t *name = json_text(parts.items[--parts.count]);
    json_put(object, key, json_pack("{soso}", "namespace", json_texts(&parts), "name", name));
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
