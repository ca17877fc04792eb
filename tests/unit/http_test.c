// The parts of the HTTP server that the Iceberg routes do not use, on a loopback port.
#include "tests/unit/check.h"

#include "api/http/http.h"
#include "api/http/listener.h"
#include "base/clock.h"
#include "base/http_client.h"

#include <stdatomic.h>
#include <unistd.h>

#define PART_BYTES 100000 // More than the server hands over at once.

static Arena arena;
static Listener listener;
static HttpServer *server;
static HttpClient *client;
static atomic_bool saw_peer_go;

static Status echo_key(Request *request, Error *err)
{
    (void)err;
    const char *prefix = request_parameter(request, "prefix", false);
    const Strings parts = request_parameter_parts(request, "key");
    reply_start(request, 200, "text/plain");
    reply_add(request, bytes_of(prefix ? prefix : "-"));
    for (size_t i = 0; i < parts.count; i++)
        reply_add(request, bytes_of(arena_printf(&request->arena, "[%s]", parts.items[i])));
    return OK;
}

typedef struct Countdown {
    int left;
    bool fails;
} Countdown;

static Status next_part(void *context, Buffer *out, Error *err)
{
    Countdown *countdown = context;
    if (!countdown->left)
        return countdown->fails ? FAIL(err, ERR_NO_ROW, "it ran dry") : OK;
    memset(buffer_extend(out, PART_BYTES), '0' + countdown->left--, PART_BYTES);
    return OK;
}

static Status stream_parts(Request *request, Error *err)
{
    (void)err;
    Countdown *countdown = ARENA_NEW(&request->arena, Countdown);
    *countdown =
        (Countdown){*request_query(request, "parts") - '0', request_query(request, "fail")};
    reply_start(request, 200, "text/plain");
    reply_stream(request, next_part, countdown);
    return OK;
}

static Status wait_for_peer(Request *request, Error *err)
{
    while (!request_peer_has_gone(request) && !request_should_hurry(request))
        clock_sleep_ms(1);
    saw_peer_go = request_peer_has_gone(request);
    return FAIL(err, ERR_CANCELLED, "nobody is listening");
}

static const Route routes[] = {
    {"GET", "/x/{prefix}/rows/{key+}", echo_key, 0, NULL},
    {"GET", "/stream", stream_parts, 0, NULL},
    {"GET", "/wait", wait_for_peer, 0, NULL},
};

static int start(__attribute__((unused)) void **state)
{
    Error err;
    assert_ok(listener_open("127.0.0.1:0", true, &arena, &listener, &err));
    const HttpOptions options = {.socket = listener.socket,
                                 .routes = {routes, COUNT_OF(routes)},
                                 .limits = {.connections = 16, .patience_ms = MINUTE_MS}};
    assert_ok(http_start(&options, &server, &err));
    client = http_client_open(NULL);
    return 0;
}

static int stop(__attribute__((unused)) void **state)
{
    http_client_close(client);
    http_stop(server);
    close(listener.socket);
    arena_release(&arena);
    return 0;
}

static Status get(const char *target, int64_t patience_ms, HttpAnswer *out, Error *err)
{
    const HttpCall call = {.method = "GET",
                           .url = arena_printf(&arena, "http://%s%s", listener.address, target),
                           .timeouts = {patience_ms, patience_ms, patience_ms},
                           .answer_max = 10 * PART_BYTES,
                           .direct = true};
    return http_client_call(client, &call, &arena, out, err);
}

static const char *body_of(const char *target, int status)
{
    Error err;
    HttpAnswer answer;
    assert_ok(get(target, MINUTE_MS, &answer, &err));
    assert_int_equal(answer.status, status);
    return answer.body.size ? (const char *)answer.body.data : "";
}

TEST(a_trailing_parameter_takes_every_segment)
{
    assert_string_equal(body_of("/x/rows/a+b/c%2Fd/../%20", 200), "-[a+b][c/d][..][ ]");
    assert_string_equal(body_of("/x/dev/rows//1", 200), "dev[][1]");
    assert_string_equal(body_of("/x/rows/rows/1", 200), "-[rows][1]");
    assert_string_equal(body_of("/x/rows/", 200), "-[]");
    assert_non_null(strstr(body_of("/x/rows", 404), "No route"));
}

TEST(a_streamed_reply_arrives_whole)
{
    const char *body = body_of("/stream?parts=3", 200);
    assert_int_equal(strlen(body), 3 * PART_BYTES);
    assert_int_equal(strspn(body, "3"), PART_BYTES);
    assert_int_equal(strspn(body + 2 * PART_BYTES, "1"), PART_BYTES);
    assert_string_equal(body_of("/stream?parts=0", 200), "");
}

TEST(a_stream_that_fails_never_looks_complete)
{
    Error err;
    HttpAnswer answer;
    assert_non_null(strstr(body_of("/stream?parts=0&fail", 404), "NoSuchRowException"));
    assert_int_equal(get("/stream?parts=2&fail", MINUTE_MS, &answer, &err), ERR_UNAVAILABLE);
}

TEST(a_handler_learns_that_its_client_gave_up)
{
    Error err;
    HttpAnswer answer;
    assert_int_equal(get("/wait", 500, &answer, &err), ERR_UNAVAILABLE);
    for (int waited_ms = 0; !saw_peer_go && waited_ms < MINUTE_MS; waited_ms++)
        clock_sleep_ms(1);
    assert_true(saw_peer_go);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trailing_parameter_takes_every_segment),
        cmocka_unit_test(a_streamed_reply_arrives_whole),
        cmocka_unit_test(a_stream_that_fails_never_looks_complete),
        cmocka_unit_test(a_handler_learns_that_its_client_gave_up),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
