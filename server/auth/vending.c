#include "server/auth/vending.h"

#include "base/metrics.h"
#include "base/random.h"
#include "base/text.h"
#include "base/url.h"
#include "storage/store/aws_config.h"
#include "storage/store/location.h"
#include "storage/store/s3_client.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#define CACHE_BYTES ((size_t)16 << 20)
#define ANSWER_BYTES_MAX ((size_t)64 << 10)
#define SESSION_NAME_BYTES_MAX 64
#define ATTEMPTS 3
#define BACKOFF_MS 200
#define LAST_USE_MS (5 * MINUTE_MS) // Of old keys, before they expire, while STS gives no new ones.

COUNTER(sts_calls, "frazil_sts_calls_total", "Requests to STS for credentials to vend.");

struct Vending {
    Arena arena;
    S3Client *s3;
    const char *role_arn, *partition;
    const char *url, *host, *path;
    int64_t lifetime_seconds;
    bool allows_kms;
    HttpClient *http;
    Cache *known; // By the request's form, which holds the policy.
};

static Status set_endpoint(Vending *vending, const char *given, Error *err)
{
    Arena *arena = &vending->arena;
    const StoreS3Address s3 = s3_client_address(vending->s3);
    const bool in_china = text_starts_with(s3.region, "cn-");
    vending->partition = in_china                                 ? "aws-cn"
                         : text_starts_with(s3.region, "us-gov-") ? "aws-us-gov"
                                                                  : "aws";
    if (!given && !s3.endpoint && !vending->role_arn)
        return FAIL(err, ERR_INVALID, "vending credentials on AWS needs a role to assume");
    const char *endpoint = given         ? given
                           : s3.endpoint ? s3.endpoint
                                         : arena_printf(arena, "https://sts.%s.amazonaws.com%s",
                                                        s3.region, in_china ? ".cn" : "");
    // The text is not quoted, since it may hold a password.
    if ((!text_starts_with(endpoint, "http://") && !text_starts_with(endpoint, "https://")) ||
        strpbrk(endpoint, "@?# \t\r\n") || !url_host(endpoint).size)
        return FAIL(err, ERR_INVALID, "the STS endpoint must look like http[s]://HOST[:PORT]");
    vending->url = location_join(endpoint, "", arena);
    const char *host = strstr(vending->url, "://") + strlen("://");
    vending->path = strchr(host, '/');
    vending->host = arena_string(arena, bytes_at(host, (size_t)(vending->path - host)));
    return OK;
}

Status vending_open(Store *store, const VendingOptions *options, Vending **out, Error *err)
{
    if (!store_s3_client(store))
        return FAIL(err, ERR_INVALID, "vending credentials needs a root in S3");
    Vending *vending = heap_alloc(1, sizeof *vending);
    vending->s3 = store_s3_client(store);
    vending->role_arn = options->role_arn ? arena_strdup(&vending->arena, options->role_arn) : NULL;
    vending->lifetime_seconds = options->lifetime_seconds;
    vending->allows_kms = options->allows_kms;
    vending->http = http_client_open(aws_variable("AWS_CA_BUNDLE"));
    vending->known = cache_open(CACHE_BYTES);
    const Status status = set_endpoint(vending, options->endpoint, err);
    if (status == OK)
        *out = vending;
    else
        vending_close(vending);
    return status;
}

void vending_close(Vending *vending)
{
    if (!vending)
        return;
    cache_close(vending->known);
    http_client_close(vending->http);
    arena_release(&vending->arena);
    free(vending);
}

// ---- The request ----

// A scope's folders hold no character that a policy would take for a pattern or a variable.
static json_t *objects_in(const Vending *vending, Strings folders, const char *below)
{
    json_t *resources = json_array();
    for (size_t i = 0; i < folders.count; i++)
        json_array_append_new(resources,
                              json_sprintf("arn:%s:s3:::%s%s*", vending->partition,
                                           folders.items[i] + strlen(LOCATION_S3), below));
    return resources;
}

static json_t *writing(const char *effect, json_t *resources)
{
    return json_pack("{sss[sss]so}", "Effect", effect, "Action", "s3:PutObject", "s3:DeleteObject",
                     "s3:AbortMultipartUpload", "Resource", resources);
}

// One statement for each bucket.
static void allow_listing(const Vending *vending, Strings folders, Arena *arena, json_t *statements)
{
    Map prefixes_by_bucket = {0};
    for (size_t i = 0; i < folders.count; i++) {
        const char *bucket = scope_bucket(folders.items[i], arena);
        json_t *prefixes = (json_t *)map_get(&prefixes_by_bucket, bytes_of(bucket));
        if (!prefixes) {
            prefixes = json_array();
            map_put(&prefixes_by_bucket, bytes_of(bucket), prefixes, arena);
            json_array_append_new(
                statements,
                json_pack("{sssssos{s{so}}}", "Effect", "Allow", "Action", "s3:ListBucket",
                          "Resource", json_sprintf("arn:%s:s3:::%s", vending->partition, bucket),
                          "Condition", "StringLike", "s3:prefix", prefixes));
        }
        json_array_append_new(prefixes, json_sprintf("%s*", scope_key(folders.items[i])));
    }
}

// For buckets that encrypt with a key of their owner's. Only S3 can make use of it.
static json_t *using_kms(bool writes)
{
    json_t *actions = json_pack("[s]", "kms:Decrypt");
    if (writes)
        json_array_append_new(actions, json_string("kms:GenerateDataKey"));
    return json_pack("{sssosss{s{ss}}}", "Effect", "Allow", "Action", actions, "Resource", "*",
                     "Condition", "StringLike", "kms:ViaService", "s3.*");
}

static Bytes policy_of(const Vending *vending, const Scope *scope, Arena *arena)
{
    json_t *statements = json_pack("[{ssssso}]", "Effect", "Allow", "Action", "s3:GetObject",
                                   "Resource", objects_in(vending, scope->readable, ""));
    allow_listing(vending, scope->readable, arena, statements);
    if (scope->writable.count) {
        json_array_append_new(statements,
                              writing("Allow", objects_in(vending, scope->writable, "")));
        json_t *spared = objects_in(vending, scope->writable, SERVERS_FOLDER);
        json_array_extend(
            spared, json_give(objects_in(vending, scope->writable, "*/" SERVERS_FOLDER), arena));
        json_array_append_new(statements, writing("Deny", spared));
    }
    if (vending->allows_kms)
        json_array_append_new(statements, using_kms(scope->writable.count));
    Buffer text = {0};
    json_write(
        &text,
        json_give(json_pack("{ssso}", "Version", "2012-10-17", "Statement", statements), arena));
    return buffer_move(&text, arena);
}

static Bytes form_of(const Vending *vending, const char *principal, const Scope *scope,
                     Arena *arena)
{
    char *session = arena_printf(arena, "frazil-%s", principal);
    session[strnlen(session, SESSION_NAME_BYTES_MAX)] = '\0';
    for (char *at = session; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("_.-", *at))
            *at = '_';
    Buffer form = {0};
    buffer_printf(&form,
                  "Action=AssumeRole&Version=2011-06-15&DurationSeconds=%" PRId64
                  "&RoleSessionName=%s&Policy=",
                  vending->lifetime_seconds, session);
    percent_encode(&form, policy_of(vending, scope, arena), "");
    if (vending->role_arn) {
        buffer_append_text(&form, "&RoleArn=");
        percent_encode(&form, bytes_of(vending->role_arn), "");
    }
    return buffer_move(&form, arena);
}

static Status send_form(Vending *vending, Bytes form, Arena *arena, HttpAnswer *out, Error *err)
{
    AwsKeys keys;
    TRY(s3_client_keys(vending->s3, arena, &keys, err));
    HttpCall call = {.method = "POST",
                     .url = vending->url,
                     .body = form,
                     .timeouts = {3 * SECOND_MS, 5 * SECOND_MS, 5 * SECOND_MS},
                     .answer_max = ANSWER_BYTES_MAX};
    VEC_PUSH(arena, call.headers, arena_printf(arena, "host: %s", vending->host));
    VEC_PUSH(arena, call.headers, "content-type: application/x-www-form-urlencoded");
    const Sigv4Request signing = {.method = "POST",
                                  .path = vending->path,
                                  .query = "",
                                  .body = form,
                                  .region = s3_client_address(vending->s3).region,
                                  .service = "sts",
                                  .time_ms = clock_now_ms()};
    sigv4_sign(&signing, &keys, arena, &call.headers);
    counter_add(&sts_calls, 1);
    return http_client_call(vending->http, &call, arena, out, err);
}

// ---- The answer ----

static const Xml *child_named(const Xml *parent, const char *name)
{
    const Xml *child = parent ? parent->child : NULL;
    while (child && !text_equal(child->name, name))
        child = child->next;
    return child;
}

static const char *error_code(const HttpAnswer *answer, Arena *arena)
{
    return xml_text(child_named(xml_parse(answer->body, arena), "Error"), "Code");
}

static Status read_answer(const HttpAnswer *answer, Vended *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Xml *root = xml_parse(answer->body, &scratch);
    if (answer->status != 200) // Its message may quote the request, and so our key.
        return FAIL(err, ERR_UNAVAILABLE, "STS answered %d %.100s", answer->status,
                    error_code(answer, &scratch));
    const Xml *given = child_named(child_named(root, "AssumeRoleResult"), "Credentials");
    Arena *arena = shared_arena(out);
    out->keys = (AwsKeys){arena_strdup(arena, xml_text(given, "AccessKeyId")),
                          arena_strdup(arena, xml_text(given, "SecretAccessKey")),
                          arena_strdup(arena, xml_text(given, "SessionToken"))};
    if (!*out->keys.id || !*out->keys.secret || !*out->keys.token ||
        !s3_time_parse(xml_text(given, "Expiration"), &out->expires_ms))
        return FAIL(err, ERR_UNAVAILABLE, "STS's answer holds no whole credential");
    const int64_t now_ms = clock_now_ms();
    out->renew_ms = now_ms + (out->expires_ms - now_ms) / 2;
    return OK;
}

static Status assume_role(Vending *vending, Bytes form, Vended *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    for (int attempt = 1;; attempt++) {
        HttpAnswer answer;
        const Status status = send_form(vending, form, &scratch, &answer, err);
        const bool may_pass = status != OK || answer.status >= 500 || answer.status == 429 ||
                              text_starts_with(error_code(&answer, &scratch), "Throttling");
        if (attempt == ATTEMPTS || !may_pass)
            return status == OK ? read_answer(&answer, out, err) : ERR_UNAVAILABLE;
        clock_sleep_ms(random_id() % (BACKOFF_MS << (attempt - 1)));
    }
}

Status vending_get(Vending *vending, const char *principal, const Scope *scope, Arena *arena,
                   const Vended **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Bytes form = form_of(vending, principal, scope, &scratch);
    const Vended *known = cache_get(vending->known, form, arena);
    *out = known;
    if (known && clock_now_ms() < known->renew_ms)
        return OK;
    Vended *fresh = SHARED_IN(arena, Vended);
    const Status status = assume_role(vending, form, fresh, err);
    if (status != OK && known && clock_now_ms() < known->expires_ms - LAST_USE_MS)
        return OK;
    TRY_WITH(status, err, "No storage credentials could be had");
    cache_put(vending->known, form, fresh);
    *out = fresh;
    return OK;
}
