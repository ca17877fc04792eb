#include "api/http/request.h"

#include "base/text.h"

#include <microhttpd.h>
#include <netdb.h>
#include <poll.h>

static const char *find_text(const NamedTexts *texts, const char *name)
{
    for (size_t i = 0; i < texts->count; i++)
        if (text_equal(texts->items[i].name, name))
            return texts->items[i].value;
    return NULL;
}

const char *request_header(const Request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *request_query(const Request *request, const char *name)
{
    return find_text(&request->query, name);
}

bool url_decode(Bytes text, bool plus_is_space, Arena *arena, const char **out)
{
    SCOPED(buffer_free) Buffer decoded = {0};
    if (!percent_decode(text, plus_is_space, &decoded) || !utf8_valid(buffer_bytes(&decoded)))
        return false;
    *out = arena_string(arena, buffer_bytes(&decoded));
    return strlen(*out) == decoded.size;
}

const char *request_parameter(Request *request, const char *name, bool plus_is_space)
{
    const char *raw = find_text(&request->parameters, name), *decoded = NULL;
    if (raw)
        url_decode(bytes_of(raw), plus_is_space, &request->arena, &decoded);
    return decoded;
}

bool request_has_parameter(const Request *request, const char *name)
{
    return find_text(&request->parameters, name);
}

Strings request_parameter_parts(Request *request, const char *name)
{
    Strings parts = {0};
    for (const char *at = find_text(&request->parameters, name); at;) {
        const size_t size = strcspn(at, "/");
        const char *part = NULL;
        url_decode(bytes_at(at, size), false, &request->arena, &part);
        VEC_PUSH(&request->arena, parts, part);
        at = at[size] ? at + size + 1 : NULL;
    }
    return parts;
}

static enum MHD_Result add_hops(void *context, enum MHD_ValueKind kind, const char *name,
                                const char *value)
{
    (void)kind;
    if (value && text_is_word(bytes_of(name), "X-Forwarded-For"))
        buffer_printf(context, ",%s", value);
    return MHD_YES;
}

const char *request_peer_address(Request *request)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
    const socklen_t size = info->client_addr->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6)
                                                                    : sizeof(struct sockaddr_in);
    char host[NI_MAXHOST] = "";
    getnameinfo(info->client_addr, size, host, sizeof host, NULL, 0, NI_NUMERICHOST);
    SCOPED(buffer_free) Buffer hops = {0}; // A proxy may add a header of its own.
    if (request->proxies->count)
        MHD_get_connection_values(request->connection, MHD_HEADER_KIND, add_hops, &hops);
    return proxies_find_client(request->proxies, host,
                               text_split(buffer_string(&hops), ',', &request->arena),
                               &request->arena);
}

bool request_peer_has_gone(const Request *request)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    struct pollfd peer = {.fd = info->connect_fd, .events = POLLRDHUP};
    return poll(&peer, 1, 0) > 0;
}

bool request_should_hurry(const Request *request)
{
    return *request->stopping;
}

void reply_start(Request *request, unsigned code, const char *media_type)
{
    request->reply.code = code;
    if (media_type)
        reply_header(request, "Content-Type", media_type);
}

void reply_header(Request *request, const char *name, const char *value)
{
    Arena *arena = &request->arena;
    VEC_PUSH(arena, request->reply.headers,
             (NamedText){arena_strdup(arena, name), arena_strdup(arena, value)});
}

void reply_add(Request *request, Bytes piece)
{
    if (piece.size)
        VEC_PUSH(&request->arena, request->reply.pieces, piece);
}

void reply_stream(Request *request, ReplyStream stream, void *context)
{
    request->reply.stream = stream;
    request->reply.stream_context = context;
}

size_t reply_size(const Reply *reply)
{
    size_t size = 0;
    for (size_t i = 0; i < reply->pieces.count; i++)
        size += reply->pieces.items[i].size;
    return size;
}

void reply_json(Request *request, unsigned code, json_t *value)
{
    Buffer text = {0};
    json_write(&text, value);
    json_decref(value);
    reply_start(request, code, JSON_MEDIA_TYPE);
    reply_add(request, buffer_move(&text, &request->arena));
}
