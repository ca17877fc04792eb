#include "storage/store/s3_client.h"

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"
#include "storage/store/aws_config.h"

#include <stdlib.h>

#define ATTEMPTS 8
#define HURRIED_ATTEMPTS 2
#define HURRIED_MS (3 * SECOND_MS)
#define RETRY_WINDOW_MS (2 * MINUTE_MS) // No attempt starts later than this after the first.
#define SKEW_MAX_MS (4 * MINUTE_MS)     // Stores refuse a signature that is 15 minutes off, or 5.
#define XML_BYTES_MAX ((size_t)16 << 20)
#define HOST_LABEL "abcdefghijklmnopqrstuvwxyz0123456789-"

struct S3Client {
    Arena arena;
    StoreS3Address address;
    S3Url base;
    HttpTimeouts timeouts;
    int64_t backoff_ms;
    HttpClient *http;
    AwsKeyring *keyring;
    _Atomic int64_t skew_ms; // The store's clock less ours, once it has refused a request for that.
};

// ---- Addresses ----

static bool made_of(const char *text, const char *characters)
{
    return *text && text[strspn(text, characters)] == '\0';
}

static Status set_endpoint(S3Client *client, const char *given, Error *err)
{
    char *endpoint = arena_strdup(&client->arena, given);
    while (text_ends_with(endpoint, "/"))
        endpoint[strlen(endpoint) - 1] = '\0';
    const char *scheme = text_starts_with(endpoint, "http://") ? "http://" : "https://";
    // The text is not quoted, since it may hold a password.
    if (!text_starts_with(endpoint, scheme) || strpbrk(endpoint, "@?# \t\r\n"))
        return FAIL(err, ERR_INVALID, "the S3 endpoint must look like http[s]://HOST[:PORT]");
    const char *host = endpoint + strlen(scheme);
    const size_t size = strcspn(host, "/");
    client->base = (S3Url){scheme, arena_string(&client->arena, bytes_at(host, size)), host + size};
    client->address.endpoint = endpoint;
    return OK;
}

static Status set_address(S3Client *client, const StoreOptions *options, Error *err)
{
    Arena *arena = &client->arena;
    const char *region =
        options->s3_region ? arena_strdup(arena, options->s3_region) : aws_region(arena);
    if (!made_of(region, HOST_LABEL "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"))
        return FAIL(err, ERR_INVALID, "\"%s\" is not the name of an S3 region", region);
    client->address.region = region;

    const char *endpoint = options->s3_endpoint;
    if (!endpoint)
        endpoint = aws_variable("AWS_ENDPOINT_URL_S3");
    if (!endpoint)
        endpoint = aws_variable("AWS_ENDPOINT_URL");
    if (endpoint)
        return set_endpoint(client, endpoint, err);
    const char *country = text_starts_with(region, "cn-") ? ".cn" : "";
    client->base =
        (S3Url){"https://", arena_printf(arena, "s3.%s.amazonaws.com%s", region, country), ""};
    return OK;
}

S3Url s3_client_url(const S3Client *client, S3Object object, Arena *arena)
{
    S3Url url = client->base;
    SCOPED(buffer_free) Buffer path = {0};
    // AWS's certificates do not cover a bucket with a dot in its name.
    if (!client->address.endpoint && made_of(object.bucket, HOST_LABEL))
        url.host = arena_printf(arena, "%s.%s", object.bucket, url.host);
    else
        buffer_printf(&path, "%s/%s", url.path, object.bucket);
    if (*object.key || path.size == 0)
        buffer_append_byte(&path, '/');
    percent_encode(&path, bytes_of(object.key), "/");
    url.path = arena_string(arena, buffer_bytes(&path));
    return url;
}

static int64_t or_default(int64_t chosen_ms, int64_t default_ms)
{
    return chosen_ms > 0 ? chosen_ms : default_ms;
}

Status s3_client_open(const StoreOptions *options, S3Client **out, Error *err)
{
    S3Client *client = heap_alloc(1, sizeof *client);
    client->timeouts = (HttpTimeouts){.connect_ms = 5 * SECOND_MS,
                                      .stall_ms = or_default(options->s3_stall_ms, 30 * SECOND_MS),
                                      .total_ms = or_default(options->s3_total_ms, 10 * MINUTE_MS)};
    client->backoff_ms = or_default(options->s3_backoff_ms, 50);
    client->http = http_client_open(aws_variable("AWS_CA_BUNDLE"));
    client->keyring = aws_keyring_open(client->http, options->s3_instance_credentials);
    const Status status = set_address(client, options, err);
    if (status == OK)
        *out = client;
    else
        s3_client_close(client);
    return status;
}

void s3_client_close(S3Client *client)
{
    if (!client)
        return;
    aws_keyring_close(client->keyring);
    http_client_close(client->http);
    arena_release(&client->arena);
    free(client);
}

StoreS3Address s3_client_address(const S3Client *client)
{
    return client->address;
}

Status s3_client_keys(S3Client *client, Arena *arena, AwsKeys *out, Error *err)
{
    return aws_keyring_get(client->keyring, arena, out, err);
}

// ---- Reading an answer ----

typedef struct Fault {
    const char *code; // NULL: any, with this HTTP status.
    int http_status;
    Status status;
    bool in_doubt;
} Fault;

// The first match counts. Codes come first, because they also arrive inside a 200.
// Only ERR_UNAVAILABLE is retried.
static const Fault faults[] = {
    {"SlowDown", 0, ERR_UNAVAILABLE, false},
    {"RequestTimeout", 0, ERR_UNAVAILABLE, false},
    {"ConditionalRequestConflict", 0, ERR_UNAVAILABLE, false},
    {"IncompleteBody", 0, ERR_UNAVAILABLE, false},
    {"XAmzContentSHA256Mismatch", 0, ERR_UNAVAILABLE, false},
    {"Throttling", 0, ERR_UNAVAILABLE, false},
    {"ThrottlingException", 0, ERR_UNAVAILABLE, false},
    {"BadDigest", 0, ERR_UNAVAILABLE, false},
    {"OperationAborted", 0, ERR_UNAVAILABLE, false},
    {"InternalError", 0, ERR_UNAVAILABLE, true},
    {"ServiceUnavailable", 0, ERR_UNAVAILABLE, true},
    {"PreconditionFailed", 0, ERR_EXISTS, false},
    {"AccessDenied", 0, ERR_FORBIDDEN, false},
    {"ExpiredToken", 0, ERR_FORBIDDEN, false},
    {"TokenRefreshRequired", 0, ERR_FORBIDDEN, false},
    {"KeyTooLongError", 0, ERR_INVALID, false},
    {"XMinioInvalidObjectName", 0, ERR_INVALID, false},
    {"NoSuchBucket", 0, ERR_IO, false},
    {"NoSuchUpload", 0, ERR_IO, false},
    {NULL, 200, ERR_IO, true},
    {NULL, 401, ERR_FORBIDDEN, false},
    {NULL, 403, ERR_FORBIDDEN, false},
    {NULL, 404, ERR_NOT_FOUND, false},
    {NULL, 408, ERR_UNAVAILABLE, false},
    {NULL, 412, ERR_EXISTS, false},
    {NULL, 416, ERR_CORRUPT, false},
    {NULL, 429, ERR_UNAVAILABLE, false},
    {NULL, 501, ERR_IO, false},
    {NULL, 507, ERR_IO, false},
};

static Fault find_fault(const char *code, int http_status)
{
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        if (faults[i].code ? text_equal(faults[i].code, code)
                           : faults[i].http_status == http_status)
            return faults[i];
    const bool broke = http_status >= 500;
    return (Fault){.status = broke ? ERR_UNAVAILABLE : ERR_IO, .in_doubt = broke};
}

// An error is the whole answer or, in a bulk delete's, one of its entries.
static const Xml *find_error(const Xml *root)
{
    if (!root || text_equal(root->name, "Error"))
        return root;
    for (const Xml *entry = root->child; entry; entry = entry->next)
        if (text_equal(entry->name, "Error") && !text_equal(xml_text(entry, "Code"), "NoSuchKey"))
            return entry;
    return NULL;
}

static bool quotes_keys(const char *text, const AwsKeys *keys)
{
    return strstr(text, keys->id) || strstr(text, keys->secret) ||
           (keys->token && strstr(text, keys->token));
}

static Status fail_with_fault(S3Reply *reply, const Xml *error, const AwsKeys *keys, Error *err)
{
    reply->code = xml_text(error, "Code");
    const Fault fault = find_fault(reply->code, reply->http.status);
    reply->in_doubt |= fault.in_doubt;

    SCOPED(buffer_free) Buffer text = {0};
    buffer_printf(&text, "S3 answered %d%s%s", reply->http.status, *reply->code ? " " : "",
                  reply->code);
    if (reply->http.status == 200 && *xml_text(error, "Key"))
        buffer_printf(&text, " for the key %s", xml_text(error, "Key"));
    const char *message = xml_text(error, "Message");
    if (*message && !quotes_keys(message, keys))
        buffer_printf(&text, ": %s", message);
    const char *region = http_answer_header(&reply->http, "x-amz-bucket-region");
    if (region && reply->http.status <= 400)
        buffer_printf(&text, " (the bucket is in the region %s)", region);
    return FAIL(err, fault.status, "%s", buffer_string(&text));
}

static bool wants_object(const S3Request *request)
{
    return text_equal(request->method, "GET") && !request->result;
}

// Any answer but an object's contents may be an error, whatever its status.
static Status read_answer(const S3Request *request, const AwsKeys *keys, Arena *arena,
                          S3Reply *reply, Error *err)
{
    const bool accepted = reply->http.status / 100 == 2;
    if (accepted && wants_object(request))
        return OK;
    reply->result = xml_parse(reply->http.body, arena);
    const Xml *error = find_error(reply->result);
    if (!accepted || error)
        return fail_with_fault(reply, error, keys, err);
    if (!request->result || (reply->result && text_equal(reply->result->name, request->result)))
        return OK;
    reply->in_doubt = true;
    return FAIL(err, ERR_UNAVAILABLE, "S3's answer is not a whole %s", request->result);
}

// ---- Calling ----

static HttpCall signed_call(const S3Client *client, const S3Request *request, const AwsKeys *keys,
                            int64_t time_ms, Arena *arena)
{
    const S3Url url = s3_client_url(client, request->object, arena);
    const char *query = request->query ? request->query : "";
    HttpCall call = {
        .method = request->method,
        .url = arena_printf(arena, "%s%s%s%s%s", url.scheme, url.host, url.path, *query ? "?" : "",
                            query),
        .body = request->body,
        .timeouts = client->timeouts,
        .answer_max = wants_object(request) ? request->answer_max : XML_BYTES_MAX,
        .into = request->into,
    };
    if (request->hurried)
        call.timeouts.total_ms = MIN(call.timeouts.total_ms, HURRIED_MS);
    if (request->completes) // S3 sends a space now and then, which curl would take for a stall.
        call.timeouts.stall_ms = MIN(call.timeouts.stall_ms * 10, call.timeouts.total_ms);
    VEC_PUSH(arena, call.headers, arena_printf(arena, "host: %s", url.host));
    if (request->header)
        VEC_PUSH(arena, call.headers, request->header);
    const Sigv4Request signing = {.method = request->method,
                                  .path = url.path,
                                  .query = query,
                                  .body = request->body,
                                  .region = client->address.region,
                                  .service = "s3",
                                  .time_ms = time_ms};
    sigv4_sign(&signing, keys, arena, &call.headers);
    if (request->unsigned_header)
        VEC_PUSH(arena, call.headers, request->unsigned_header);
    return call;
}

static Status attempt(S3Client *client, const S3Request *request, int64_t skew_ms, Arena *arena,
                      S3Reply *reply, Error *err)
{
    *reply = (S3Reply){.code = "", .in_doubt = reply->in_doubt};
    SCOPED(arena_release) Arena scratch = {0};
    AwsKeys keys;
    TRY(aws_keyring_get(client->keyring, &scratch, &keys, err));
    const HttpCall call = signed_call(client, request, &keys, clock_now_ms() + skew_ms, &scratch);
    const Status status = http_client_call(client->http, &call, arena, &reply->http, err);
    const int answered = status == OK ? 1 : 0;
    reply->in_doubt |= reply->http.deliveries > answered;
    TRY(status);
    // The answer to a HEAD has no code to say that a token has expired.
    if (reply->http.status == 400 && keys.token && text_equal(request->method, "HEAD")) {
        reply->code = "ExpiredToken";
        return FAIL(err, ERR_FORBIDDEN, "S3 answered 400, as it does when a token has expired");
    }
    return read_answer(request, &keys, arena, reply, err);
}

// Whether a refusal came of old keys or a wrong clock, which are now put right. The clock is judged
// by the Date header, since the answer to a HEAD has no code.
static bool mend_signing(S3Client *client, const S3Reply *reply, int64_t used_skew_ms)
{
    if (text_equal(reply->code, "ExpiredToken") ||
        text_equal(reply->code, "TokenRefreshRequired")) {
        aws_keyring_doubt(client->keyring);
        return true;
    }
    int64_t there_ms;
    if (!s3_time_parse(http_answer_header(&reply->http, "Date"), &there_ms))
        return false;
    const int64_t skew_ms = there_ms - clock_now_ms();
    if (llabs(skew_ms - used_skew_ms) < SKEW_MAX_MS)
        return false;
    client->skew_ms = skew_ms;
    return true;
}

Status s3_client_call(S3Client *client, const S3Request *request, Arena *arena, S3Reply *out,
                      Error *err)
{
    const int attempts = request->hurried ? HURRIED_ATTEMPTS : ATTEMPTS;
    const int64_t deadline_ms = clock_steady_ms() + RETRY_WINDOW_MS;
    out->in_doubt = false;
    bool has_mended = false;
    for (int made = 1;; made++) {
        const int64_t skew_ms = client->skew_ms;
        const Status status = attempt(client, request, skew_ms, arena, out, err);
        if (status == ERR_FORBIDDEN && !has_mended && made < attempts &&
            mend_signing(client, out, skew_ms)) {
            has_mended = true;
            continue;
        }
        // After such a conflict, S3 takes only a new upload.
        if (status != ERR_UNAVAILABLE ||
            (request->completes && text_equal(out->code, "ConditionalRequestConflict")))
            return status;
        if (made == attempts || clock_steady_ms() > deadline_ms) {
            error_prefix(err, "gave up at attempt %d", made);
            return status;
        }
        const int64_t longest_ms = client->backoff_ms << (made - 1);
        clock_sleep_ms(longest_ms - random_id() % (longest_ms / 2 + 1));
    }
}
