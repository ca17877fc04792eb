#include "base/http_client.h"

#include "base/buffer.h"
#include "base/lock.h"
#include "base/text.h"

#include <assert.h>
#include <curl/curl.h>
#include <stdlib.h>
#include <strings.h>

#define IDLE_HANDLES_MAX 32
#define ERROR_BODY_MAX ((size_t)64 << 10)
#define HEADER_COUNT_MAX 256
#define CHUNK_BYTES (256L << 10)

// The pool holds curl handles, each of which keeps its own connections open.
struct HttpClient {
    Arena arena;
    const char *ca_file;
    pthread_mutex_t mutex;
    CURL *idle[IDLE_HANDLES_MAX];
    size_t idle_count;
};

typedef struct Transfer {
    CURL *handle;
    const HttpCall *call;
    Arena *arena;
    HttpAnswer *answer;
    size_t sent, received;
    Buffer body;
    bool too_large, has_all_headers;
    char cause[CURL_ERROR_SIZE];
} Transfer;

HttpClient *http_client_open(const char *ca_file)
{
    HttpClient *client = heap_alloc(1, sizeof *client);
    client->ca_file = arena_strdup(&client->arena, ca_file);
    pthread_mutex_init(&client->mutex, NULL);
    return client;
}

void http_client_close(HttpClient *client)
{
    if (!client)
        return;
    for (size_t i = 0; i < client->idle_count; i++)
        curl_easy_cleanup(client->idle[i]);
    pthread_mutex_destroy(&client->mutex);
    arena_release(&client->arena);
    free(client);
}

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT); // A failure shows in curl_easy_init().
}

static CURL *take_handle(HttpClient *client)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_curl);
    LOCKED(&client->mutex);
    return client->idle_count ? client->idle[--client->idle_count] : curl_easy_init();
}

static bool keep_handle(HttpClient *client, CURL *handle)
{
    curl_easy_reset(handle);
    LOCKED(&client->mutex);
    if (client->idle_count == IDLE_HANDLES_MAX)
        return false;
    client->idle[client->idle_count++] = handle;
    return true;
}

// Runs before each sending of the request, once there is a connection.
static int on_connected(void *context, char *remote, char *local, int remote_port, int local_port)
{
    (void)remote, (void)local, (void)remote_port, (void)local_port;
    Transfer *transfer = context;
    transfer->answer->deliveries += transfer->call->body.size == 0;
    return CURL_PREREQFUNC_OK;
}

static size_t on_send(char *out, size_t size, size_t count, void *context)
{
    Transfer *transfer = context;
    const Bytes body = transfer->call->body;
    const size_t taken = MIN(size * count, body.size - transfer->sent);
    if (taken == 0)
        return 0;
    memcpy(out, body.data + transfer->sent, taken);
    transfer->sent += taken;
    transfer->answer->deliveries += transfer->sent == body.size;
    if (transfer->call->on_sent)
        transfer->call->on_sent(transfer->call->context, transfer->sent);
    return taken;
}

static int on_rewind(void *context, curl_off_t offset, int origin)
{
    if (offset != 0 || origin != SEEK_SET)
        return CURL_SEEKFUNC_FAIL;
    ((Transfer *)context)->sent = 0;
    return CURL_SEEKFUNC_OK;
}

static size_t on_header(char *data, size_t size, size_t count, void *context)
{
    Transfer *transfer = context;
    Bytes line = bytes_at(data, size * count);
    while (line.size && line.data[line.size - 1] <= ' ')
        line.size--;
    if (line.size > 5 && memcmp(line.data, "HTTP/", 5) == 0) // Perhaps after an interim answer.
        transfer->has_all_headers = false;
    transfer->has_all_headers |= line.size == 0;
    if (transfer->answer->headers.count == HEADER_COUNT_MAX)
        return 0;
    VEC_PUSH(transfer->arena, transfer->answer->headers, arena_string(transfer->arena, line));
    return size * count;
}

static int status_so_far(const Transfer *transfer)
{
    long status = 0;
    curl_easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

static size_t on_receive(char *data, size_t size, size_t count, void *context)
{
    Transfer *transfer = context;
    const size_t total = size * count;
    if (status_so_far(transfer) / 100 != 2) {
        buffer_append(&transfer->body, data, MIN(total, ERROR_BODY_MAX - transfer->body.size));
        return total;
    }
    if (transfer->call->on_received) {
        transfer->call->on_received(transfer->call->context, bytes_at(data, total));
        return total;
    }
    transfer->too_large = total > transfer->call->answer_max - transfer->received;
    if (transfer->too_large)
        return 0;
    if (transfer->call->into)
        memcpy(transfer->call->into + transfer->received, data, total);
    else
        buffer_append(&transfer->body, data, total);
    transfer->received += total;
    return total;
}

static void set_connection(const HttpClient *client, CURL *handle, const HttpCall *call)
{
    const HttpTimeouts limits = call->timeouts;
    assert(limits.connect_ms > 0 && limits.stall_ms > 0 && limits.total_ms > 0);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)limits.connect_ms);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, (long)((limits.stall_ms + 999) / 1000));
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)limits.total_ms);
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, CHUNK_BYTES);
    curl_easy_setopt(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    if (call->direct)
        curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, call->unverified ? 0L : 1L);
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, call->unverified ? 0L : 2L);
    if (client->ca_file)
        curl_easy_setopt(handle, CURLOPT_CAINFO, client->ca_file);
    // With a folder as well, curl would trust more than `ca_file`, and would parse the bundle anew
    // for every connection.
    const char *bundle = client->ca_file;
    if (!bundle)
        curl_easy_getinfo(handle, CURLINFO_CAINFO, &bundle);
    if (bundle)
        curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
}

// curl only reads the list, so its nodes can live in the arena.
static struct curl_slist *header_list(const Strings *headers, Arena *arena)
{
    struct curl_slist *nodes = ARENA_ARRAY(arena, struct curl_slist, headers->count + 1);
    for (size_t i = 0; i < headers->count; i++)
        nodes[i] = (struct curl_slist){arena_strdup(arena, headers->items[i]), &nodes[i + 1]};
    nodes[headers->count].data = arena_strdup(arena, "Expect:"); // Saves a round trip.
    return nodes;
}

static void set_request(CURL *handle, const HttpCall *call, Arena *scratch)
{
    curl_easy_setopt(handle, CURLOPT_URL, call->url);
    curl_easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "frazil/" FRAZIL_VERSION);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, header_list(&call->headers, scratch));
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, call->method);
    if (text_equal(call->method, "HEAD"))
        curl_easy_setopt(handle, CURLOPT_NOBODY, 1L);
    if (text_equal(call->method, "PUT") || text_equal(call->method, "POST")) {
        curl_easy_setopt(handle, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(handle, CURLOPT_INFILESIZE_LARGE, (curl_off_t)call->body.size);
    } else {
        assert(call->body.size == 0);
    }
}

static void set_callbacks(CURL *handle, Transfer *transfer)
{
    curl_easy_setopt(handle, CURLOPT_PREREQFUNCTION, on_connected);
    curl_easy_setopt(handle, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_READFUNCTION, on_send);
    curl_easy_setopt(handle, CURLOPT_READDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_SEEKFUNCTION, on_rewind);
    curl_easy_setopt(handle, CURLOPT_SEEKDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_receive);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, transfer->cause);
}

static Status judge(const Transfer *transfer, CURLcode code, Error *err)
{
    if (transfer->too_large)
        return FAIL(err, ERR_TOO_LARGE, "the answer passes the limit of %zu bytes",
                    transfer->call->answer_max);
    const char *cause = *transfer->cause ? transfer->cause : curl_easy_strerror(code);
    switch (code) {
    case CURLE_OK: // Which curl also says of a connection that closed amid the headers.
        return transfer->has_all_headers ? OK
                                         : FAIL(err, ERR_UNAVAILABLE, "the answer was cut short");
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
        return FAIL(err, ERR_INVALID, "%s", cause);
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return FAIL(err, ERR_IO, "%s", cause);
    default:
        return FAIL(err, ERR_UNAVAILABLE, "%s", cause);
    }
}

Status http_client_call(HttpClient *client, const HttpCall *call, Arena *arena, HttpAnswer *out,
                        Error *err)
{
    *out = (HttpAnswer){0};
    for (size_t i = 0; i < call->headers.count; i++)
        if (strpbrk(call->headers.items[i], "\r\n"))
            return FAIL(err, ERR_INVALID, "a request header holds a line break");
    CURL *handle = take_handle(client);
    if (!handle)
        return FAIL(err, ERR_IO, "libcurl did not start");

    SCOPED(arena_release) Arena scratch = {0};
    Transfer transfer = {.handle = handle, .call = call, .arena = arena, .answer = out};
    set_connection(client, handle, call);
    set_request(handle, call, &scratch);
    set_callbacks(handle, &transfer);
    const Status status = judge(&transfer, curl_easy_perform(handle), err);
    out->status = status_so_far(&transfer);
    if (!keep_handle(client, handle))
        curl_easy_cleanup(handle);

    if (status != OK)
        buffer_free(&transfer.body);
    else if (call->into && out->status / 100 == 2)
        out->body = bytes_at(call->into, transfer.received);
    else
        out->body = buffer_move(&transfer.body, arena);
    return status;
}

const char *http_answer_header(const HttpAnswer *answer, const char *name)
{
    const size_t size = strlen(name);
    for (size_t i = 0; i < answer->headers.count; i++) {
        const char *line = answer->headers.items[i];
        if (strncasecmp(line, name, size) == 0 && line[size] == ':')
            return line + size + 1 + strspn(line + size + 1, " \t");
    }
    return NULL;
}
