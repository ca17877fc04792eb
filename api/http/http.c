// libmicrohttpd calls on_request() with the headers, with each part of the body, and at its end.
#include "api/http/http.h"

#include "api/http/errors.h"
#include "api/http/gzip.h"
#include "api/http/traffic.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"

#include <assert.h>
#include <inttypes.h>
#include <microhttpd.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>

#define REQUEST_ID "X-Request-Id"
#define REQUEST_ID_BYTES_MAX 128
#define CODE_UNANSWERED 499 // Never sent: for the log and the metrics, as nginx has it.
#define STOP_WAIT_MS (30 * SECOND_MS)
#define SPOOL_MEMORY_BYTES ((size_t)4 << 20)
#define GZIP_CACHE_BYTES ((size_t)16 << 20)
#define JOINED_BYTES_MAX ((size_t)64 << 10)
#define STREAM_BLOCK_BYTES ((size_t)64 << 10)
// Most clients send a whole body before they read, and miss a refusal if we hang up on them. So
// this much of an unwanted body is read and thrown away.
#define DISCARD_BYTES_MAX ((size_t)256 << 20)

struct HttpServer {
    HttpOptions options;
    struct MHD_Daemon *daemon;
    Peers *peers;
    Traffic *traffic;
    Cache *gzipped;
    atomic_size_t active; // Requests whose reply is not yet sent.
    atomic_bool stopping;
};

typedef struct Exchange {
    Request request;
    Peer *peer;
    int64_t started_us;
    bool is_answered;
    const HttpHooks *hooks;
    const Route *found; // NULL if there is none.
    const Route *route; // NULL once the request has been refused, and has its reply.
    size_t taken, discarded;
    Buffer body;
    Buffer part; // Of a streamed reply.
    size_t part_sent;
} Exchange;

static void refuse(Exchange *exchange, Status status, const Error *err)
{
    reply_failure(&exchange->request, status, err);
    exchange->route = NULL;
    buffer_free(&exchange->body);
}

static void refuse_large_body(Exchange *exchange)
{
    Error err;
    error_set(&err, "The request body is larger than this route's limit of %zu bytes",
              exchange->route->body_limit);
    refuse(exchange, ERR_TOO_LARGE, &err);
}

static enum MHD_Result add_query_value(void *context, enum MHD_ValueKind kind, const char *name,
                                       const char *value)
{
    (void)kind;
    Request *request = context;
    NamedText pair;
    if (!url_decode(bytes_of(name), true, &request->arena, &pair.name) ||
        !url_decode(bytes_of(value ? value : ""), true, &request->arena, &pair.value))
        return MHD_NO;
    VEC_PUSH(&request->arena, request->query, pair);
    return MHD_YES;
}

static Peer *peer_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

// The client's own, if it can stand in a header and in a log as it is.
static const char *choose_id(Request *request)
{
    static _Thread_local uint64_t last; // Counting spares each request a system call.
    last = last ? last + 1 : (uint64_t)random_id();
    const char *given = request_header(request, REQUEST_ID);
    const size_t size =
        given
            ? strspn(given, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:=+/")
            : 0;
    return size && size <= REQUEST_ID_BYTES_MAX && !given[size]
               ? given
               : arena_printf(&request->arena, "%016" PRIx64, last);
}

static Status admit(const HttpServer *server, Exchange *exchange, Error *err)
{
    Request *request = &exchange->request;
    if (peer_is_surplus(exchange->peer))
        return FAIL(err, ERR_UNAVAILABLE, "The server has reached its limit of %zu connections",
                    server->options.limits.connections);
    if (request_should_hurry(request))
        return FAIL(err, ERR_UNAVAILABLE, "The server is stopping");
    const char *decoded;
    if (!url_decode(bytes_of(request->path), false, &request->arena, &decoded))
        return FAIL(err, ERR_INVALID, "The path is not percent-encoded UTF-8, or holds a NUL");
    const int seen = MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND,
                                               add_query_value, request);
    if ((size_t)seen != request->query.count)
        return FAIL(err, ERR_INVALID, "The query is not percent-encoded UTF-8, or holds a NUL");
    return OK;
}

static size_t declared_size(const Request *request)
{
    const char *text = request_header(request, "Content-Length");
    int64_t size = 0;
    return text && !text_to_int64(bytes_of(text), &size) ? SIZE_MAX : (size_t)size;
}

static void conclude(Exchange *exchange, Status status, const Error *err)
{
    if (exchange->hooks->conclude)
        exchange->hooks->conclude(&exchange->request, exchange->route, status, err);
    if (status != OK)
        refuse(exchange, status, err);
}

static Exchange *open_exchange(HttpServer *server, struct MHD_Connection *connection,
                               const char *method, const char *path)
{
    server->active++; // Before `stopping` is read, so that http_stop() cannot miss this request.
    Exchange *exchange = heap_alloc(1, sizeof *exchange);
    exchange->peer = peer_of(connection);
    exchange->started_us = clock_steady_us();
    exchange->hooks = &server->options.hooks;
    Request *request = &exchange->request;
    *request = (Request){.context = server->options.context,
                         .method = method,
                         .path = path,
                         .connection = connection,
                         .stopping = &server->stopping,
                         .proxies = &server->options.proxies,
                         .traffic = server->traffic};
    log_set_request_id(choose_id(request));
    Error err;
    Status status = admit(server, exchange, &err);
    if (status != OK)
        refuse(exchange, status, &err);
    else
        exchange->route = exchange->found = router_find(server->options.routes, request);
    if (exchange->route && exchange->hooks->admit) {
        status = exchange->hooks->admit(request, exchange->route, &err);
        if (status != OK)
            conclude(exchange, status, &err);
    }
    if (exchange->route && exchange->route->body_limit &&
        declared_size(request) > exchange->route->body_limit)
        refuse_large_body(exchange);
    if (exchange->route && exchange->route->body_limit > BODY_IN_MEMORY_MAX)
        request->spool =
            spool_open(server->options.spool_folder, SPOOL_MEMORY_BYTES, &request->arena);
    return exchange;
}

// Neither the query nor a header is logged, since either may hold a secret.
static void log_access(Exchange *exchange, unsigned code, int64_t duration_us)
{
    Request *request = &exchange->request;
    const LogField fields[] = {
        {"method", request->method, 0},
        {"path", request->path, 0},
        {"code", NULL, code},
        {"duration-us", NULL, duration_us},
        {"address", request_peer_address(request), 0},
        {request->caller_name ? "principal" : NULL, request->caller_name, 0},
        {0},
    };
    log_always("request", fields);
}

static void close_exchange(void *context, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode reason)
{
    (void)reason;
    HttpServer *server = context;
    peer_await(peer_of(connection), WAIT_NEXT_REQUEST, 0);
    Exchange *exchange = *state;
    if (!exchange)
        return;
    *state = NULL;
    const unsigned code = exchange->is_answered ? exchange->request.reply.code : CODE_UNANSWERED;
    const int64_t duration_us = clock_steady_us() - exchange->started_us;
    traffic_note(server->traffic, exchange->found, code, duration_us);
    if (server->options.logs_access)
        log_access(exchange, code, duration_us);
    log_set_request_id(NULL);
    arena_release(&exchange->request.arena);
    buffer_free(&exchange->body);
    buffer_free(&exchange->part);
    free(exchange);
    server->active--;
}

// False when the connection is not worth keeping.
static bool take_body(Exchange *exchange, Bytes part)
{
    const size_t limit = exchange->route ? exchange->route->body_limit : 0;
    if (limit && part.size <= limit - exchange->taken) {
        exchange->taken += part.size;
        Error err;
        if (!exchange->request.spool)
            buffer_append_bytes(&exchange->body, part);
        else if (spool_append(exchange->request.spool, part, &err) != OK)
            refuse(exchange, ERR_IO, &err);
        return true;
    }
    if (limit)
        refuse_large_body(exchange);
    exchange->discarded += part.size;
    return exchange->discarded <= DISCARD_BYTES_MAX;
}

static Status pull_part(Exchange *exchange, Error *err)
{
    const Reply *reply = &exchange->request.reply;
    exchange->part.size = exchange->part_sent = 0;
    return reply->stream(reply->stream_context, &exchange->part, err);
}

static void run_handler(Exchange *exchange)
{
    Request *request = &exchange->request;
    request->body =
        exchange->body.size ? buffer_move(&exchange->body, &request->arena) : bytes_of("");
    Error err;
    Status status =
        exchange->hooks->allow ? exchange->hooks->allow(request, exchange->route, &err) : OK;
    if (status == OK)
        status = exchange->route->handler(request, &err);
    if (status == OK && request->reply.stream)
        status = pull_part(exchange, &err);
    conclude(exchange, status, &err);
    assert(request->reply.code);
}

static ssize_t read_stream(void *context, uint64_t position, char *out, size_t room)
{
    (void)position;
    Exchange *exchange = context;
    if (!peer_pause(exchange->peer))
        return MHD_CONTENT_READER_END_WITH_ERROR;
    Error err;
    if (exchange->part.size && exchange->part_sent == exchange->part.size &&
        pull_part(exchange, &err) != OK) {
        log_error("%s %s: reply cut short: %s", exchange->request.method, exchange->request.path,
                  err.message);
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    const size_t size = MIN(room, exchange->part.size - exchange->part_sent);
    peer_resume(exchange->peer, size);
    if (!size)
        return MHD_CONTENT_READER_END_OF_STREAM;
    memcpy(out, exchange->part.data + exchange->part_sent, size);
    exchange->part_sent += size;
    return (ssize_t)size;
}

static struct MHD_Response *make_response(Exchange *exchange)
{
    const Reply *reply = &exchange->request.reply;
    if (reply->stream)
        return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, read_stream,
                                                 exchange, NULL);
    // libmicrohttpd sends the headers with a body that is in one piece, and otherwise before it.
    const size_t size = reply_size(reply);
    if (size <= JOINED_BYTES_MAX) {
        uint8_t *joined = heap_resize(NULL, size + 1), *end = joined;
        for (size_t i = 0; i < reply->pieces.count; i++)
            end = mempcpy(end, reply->pieces.items[i].data, reply->pieces.items[i].size);
        arena_defer(&exchange->request.arena, free, joined);
        return MHD_create_response_from_buffer(size, joined, MHD_RESPMEM_PERSISTENT);
    }
    struct MHD_IoVec *pieces =
        ARENA_ARRAY(&exchange->request.arena, struct MHD_IoVec, reply->pieces.count);
    for (size_t i = 0; i < reply->pieces.count; i++)
        pieces[i] = (struct MHD_IoVec){reply->pieces.items[i].data, reply->pieces.items[i].size};
    return MHD_create_response_from_iovec(pieces, (unsigned)reply->pieces.count, NULL, NULL);
}

static enum MHD_Result send_reply(Exchange *exchange)
{
    Request *request = &exchange->request;
    reply_header(request, REQUEST_ID, log_request_id());
    if (request_should_hurry(request) || peer_is_surplus(exchange->peer))
        reply_header(request, "Connection", "close");
    exchange->is_answered = true;
    peer_await(exchange->peer, WAIT_READING, reply_size(&request->reply));
    struct MHD_Response *response = make_response(exchange);
    if (!response)
        return MHD_NO;
    const NamedTexts *headers = &request->reply.headers;
    for (size_t i = 0; i < headers->count; i++)
        MHD_add_response_header(response, headers->items[i].name, headers->items[i].value);
    const enum MHD_Result result =
        MHD_queue_response(request->connection, request->reply.code, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *part, size_t *part_size, void **state)
{
    (void)version;
    Exchange *exchange = *state;
    if (!peer_pause(peer_of(connection)))
        return MHD_NO;
    if (!exchange) {
        *state = exchange = open_exchange(context, connection, method, path);
        const bool skip_body = request_header(&exchange->request, "Expect") ||
                               declared_size(&exchange->request) > DISCARD_BYTES_MAX;
        peer_await(exchange->peer, WAIT_BODY, 0);
        return !exchange->route && skip_body ? send_reply(exchange) : MHD_YES;
    }
    if (*part_size) {
        const bool keep = take_body(exchange, bytes_at(part, *part_size));
        peer_resume(exchange->peer, *part_size);
        *part_size = 0;
        return keep ? MHD_YES : MHD_NO;
    }
    if (exchange->route)
        run_handler(exchange);
    gzip_reply(&exchange->request, ((HttpServer *)context)->gzipped);
    return send_reply(exchange);
}

static size_t leave_escaped(void *context, struct MHD_Connection *connection, char *text)
{
    (void)context, (void)connection;
    return strlen(text);
}

static void *on_request_line(void *context, const char *target, struct MHD_Connection *connection)
{
    (void)context, (void)target;
    peer_await(peer_of(connection), WAIT_HEADERS, 0);
    return NULL;
}

// Before the connection has a thread, and again before its socket is closed.
static void on_connection(void *context, struct MHD_Connection *connection, void **peer,
                          enum MHD_ConnectionNotificationCode event)
{
    HttpServer *server = context;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        peers_remove(server->peers, *peer);
        return;
    }
    *peer = peers_add(
        server->peers,
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    if (server->options.tls)
        tls_equip(
            server->options.tls,
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session,
            peer_arena(*peer));
}

// libmicrohttpd insists on a certificate or on this, but each session gets its own in tls_equip().
static int no_certificate(void)
{
    return -1;
}

static struct MHD_Daemon *start_daemon(HttpServer *server)
{
    const HttpOptions *options = &server->options;
    const unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
                           MHD_USE_ITC | (options->tls ? MHD_USE_TLS : 0);
    // For a reply that is handed over whole, only libmicrohttpd can tell that nothing moves.
    const int64_t silence_ms =
        MAX(options->limits.patience_ms * PEERS_SILENCE_FACTOR, PEERS_IDLE_MS);
    // clang-format off
    return MHD_start_daemon(flags, 0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, options->socket,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)(options->limits.connections + PEERS_SURPLUS_MAX),
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)(silence_ms / SECOND_MS),
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, close_exchange, server,
        MHD_OPTION_UNESCAPE_CALLBACK, leave_escaped, NULL,
        options->tls ? MHD_OPTION_HTTPS_PRIORITIES : MHD_OPTION_END, TLS_PRIORITIES,
        MHD_OPTION_HTTPS_CERT_CALLBACK, no_certificate,
        MHD_OPTION_END);
    // clang-format on
}

static void free_server(HttpServer *server)
{
    peers_close(server->peers);
    traffic_close(server->traffic);
    cache_close(server->gzipped);
    free(server);
}

Status http_start(const HttpOptions *options, HttpServer **out, Error *err)
{
    Peers *peers;
    TRY(peers_open(options->limits, options->tls, &peers, err));
    HttpServer *server = heap_alloc(1, sizeof *server);
    server->options = *options;
    server->peers = peers;
    server->traffic = traffic_open(options->routes);
    server->gzipped = cache_open(GZIP_CACHE_BYTES);
    server->daemon = start_daemon(server);
    if (!server->daemon) {
        free_server(server);
        return FAIL(err, ERR_IO, "cannot start the HTTP server");
    }
    *out = server;
    return OK;
}

void http_stop(HttpServer *server)
{
    if (!server)
        return;
    server->stopping = true;
    MHD_quiesce_daemon(server->daemon);
    shutdown(server->options.socket, SHUT_RDWR); // Or the kernel would go on accepting for us.
    const int64_t deadline_ms = clock_steady_ms() + STOP_WAIT_MS;
    while (server->active && clock_steady_ms() < deadline_ms)
        clock_sleep_ms(2);
    MHD_stop_daemon(server->daemon);
    free_server(server);
}
