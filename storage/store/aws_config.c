#include "storage/store/aws_config.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/lock.h"
#include "base/text.h"
#include "storage/store/s3_text.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#define CONTAINER_ENDPOINT "http://169.254.170.2"
#define INSTANCE_ENDPOINT "http://169.254.169.254"
#define TEXT_BYTES_MAX ((size_t)1 << 20)
#define REFRESH_AHEAD_MS (5 * MINUTE_MS)
#define REST_MS (2 * SECOND_MS) // After a role gave no keys, or ones that have expired.
#define REREAD_MS MINUTE_MS     // Keys in files are rotated by other programs.

const char *aws_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

// ---- The shared files ----

static char *trim(char *text)
{
    size_t size = strlen(text);
    while (size && isspace((uint8_t)text[size - 1]))
        text[--size] = '\0';
    return text + strspn(text, " \t");
}

// NULL when the file cannot be read.
static char *read_text(const char *path, Arena *arena)
{
    char *text;
    Error ignored;
    return path && file_read_text(path, arena, &text, &ignored) == OK ? text : NULL;
}

static const char *profile_name(void)
{
    const char *name = aws_variable("AWS_PROFILE");
    return name ? name : "default";
}

typedef struct SharedFile {
    const char *variable, *name;
    bool prefixed; // Whether sections read [profile NAME].
} SharedFile;

static const SharedFile credentials_file = {"AWS_SHARED_CREDENTIALS_FILE", "credentials", false};
static const SharedFile config_file = {"AWS_CONFIG_FILE", "config", true};

typedef struct Profile {
    AwsKeys keys;
    const char *region;
} Profile;

static bool is_our_section(char *heading, const SharedFile *file)
{
    heading[strcspn(heading, "]")] = '\0';
    char *name = trim(heading + 1);
    if (file->prefixed && text_starts_with(name, "profile "))
        name = trim(name + strlen("profile "));
    else if (file->prefixed && !text_equal(name, "default"))
        return false;
    return text_equal(name, profile_name());
}

static void take_setting(Profile *profile, char *line)
{
    const char *name = trim(strsep(&line, "="));
    const char *value = line ? trim(line) : "";
    if (!*value)
        return;
    if (strcasecmp(name, "aws_access_key_id") == 0)
        profile->keys.id = value;
    else if (strcasecmp(name, "aws_secret_access_key") == 0)
        profile->keys.secret = value;
    else if (strcasecmp(name, "aws_session_token") == 0)
        profile->keys.token = value;
    else if (strcasecmp(name, "region") == 0)
        profile->region = value;
}

static Profile read_profile(const SharedFile *file, Arena *arena)
{
    const char *path = aws_variable(file->variable);
    const char *home = aws_variable("HOME");
    if (!path && home)
        path = arena_printf(arena, "%s/.aws/%s", home, file->name);
    Profile profile = {0};
    char *text = read_text(path, arena);
    bool ours = false;
    for (char *line; (line = strsep(&text, "\n"));) {
        line = trim(line);
        if (*line == '[')
            ours = is_our_section(line, file);
        else if (ours)
            take_setting(&profile, line);
    }
    return profile;
}

const char *aws_region(Arena *arena)
{
    const char *region = aws_variable("AWS_REGION");
    if (!region)
        region = aws_variable("AWS_DEFAULT_REGION");
    if (!region)
        region = read_profile(&credentials_file, arena).region;
    if (!region)
        region = read_profile(&config_file, arena).region;
    return arena_strdup(arena, region ? region : "us-east-1");
}

// ---- Roles ----

typedef struct Lease {
    AwsKeys keys;
    int64_t expires_ms, refresh_ms;
} Lease;

static Status ask(HttpClient *http, const char *method, const char *url, const char *header,
                  Arena *arena, char **out, Error *err)
{
    HttpCall call = {.method = method,
                     .url = url,
                     .timeouts = {SECOND_MS, 5 * SECOND_MS, 5 * SECOND_MS},
                     .answer_max = TEXT_BYTES_MAX,
                     .direct = true};
    if (header)
        VEC_PUSH(arena, call.headers, header);
    HttpAnswer answer;
    TRY(http_client_call(http, &call, arena, &answer, err));
    if (answer.status == 429 || answer.status >= 500)
        return FAIL(err, ERR_UNAVAILABLE, "HTTP %d", answer.status);
    if (answer.status != 200)
        return FAIL(err, ERR_FORBIDDEN, "HTTP %d", answer.status);
    *out = trim(arena_string(arena, answer.body));
    return OK;
}

static Status parse_lease(const char *text, Arena *arena, Lease *out, Error *err)
{
    json_t *root;
    const char *expiration;
    // The parser's own message would quote the text.
    if (json_parse(bytes_of(text), arena, &root, err) != OK ||
        json_need_string(root, "AccessKeyId", &out->keys.id, err) != OK ||
        json_need_string(root, "SecretAccessKey", &out->keys.secret, err) != OK ||
        json_need_string(root, "Token", &out->keys.token, err) != OK ||
        json_need_string(root, "Expiration", &expiration, err) != OK ||
        !s3_time_parse(expiration, &out->expires_ms))
        return FAIL(err, ERR_IO, "the answer is not a set of keys");
    // Short-lived keys, and old ones served again, are used for half the time that they have left.
    const int64_t left_ms = out->expires_ms - clock_now_ms();
    out->refresh_ms = left_ms > 0 ? out->expires_ms - MIN(REFRESH_AHEAD_MS, left_ms / 2)
                                  : clock_now_ms() + REST_MS;
    return OK;
}

static const char *container_url(Arena *arena)
{
    const char *relative = aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    return relative ? arena_printf(arena, CONTAINER_ENDPOINT "%s", relative)
                    : aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
}

static Status ask_container(HttpClient *http, const char *url, Arena *arena, Lease *out, Error *err)
{
    const char *path = aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    char *token = path ? read_text(path, arena)
                       : arena_strdup(arena, aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
    if (path && !token)
        return FAIL(err, ERR_IO, "cannot read %s", path);
    const char *header = token ? arena_printf(arena, "Authorization: %s", trim(token)) : NULL;
    char *text;
    TRY(ask(http, "GET", url, header, arena, &text, err));
    return parse_lease(text, arena, out, err);
}

// IMDSv2: get a session token, then the role's name, then its keys.
static Status ask_instance(HttpClient *http, Arena *arena, Lease *out, Error *err)
{
    const char *endpoint = aws_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT");
    endpoint = endpoint ? endpoint : INSTANCE_ENDPOINT;
    const char *base =
        arena_printf(arena, "%s%slatest", endpoint, text_ends_with(endpoint, "/") ? "" : "/");
    char *token, *role, *text;
    TRY(ask(http, "PUT", arena_printf(arena, "%s/api/token", base),
            "X-aws-ec2-metadata-token-ttl-seconds: 300", arena, &token, err));
    const char *header = arena_printf(arena, "X-aws-ec2-metadata-token: %s", token);
    const char *roles = arena_printf(arena, "%s/meta-data/iam/security-credentials/", base);
    TRY(ask(http, "GET", roles, header, arena, &role, err));
    TRY(ask(http, "GET", arena_printf(arena, "%s%s", roles, role), header, arena, &text, err));
    return parse_lease(text, arena, out, err);
}

// ---- The keyring ----

struct AwsKeyring {
    HttpClient *http;
    bool with_roles;
    pthread_mutex_t mutex; // Held while refreshing, so that one thread asks for all.
    Arena arena;           // Holds the lease.
    Lease lease;
    int64_t rest_ms; // Until then, on the steady clock, the last failure stands.
    Status failure;
    Error cause;
};

static Status fixed_keys(Arena *arena, AwsKeys *out, Error *err)
{
    if (file_or_variable("AWS_ACCESS_KEY_ID", arena, &out->id, err) != OK ||
        file_or_variable("AWS_SECRET_ACCESS_KEY", arena, &out->secret, err) != OK ||
        file_or_variable("AWS_SESSION_TOKEN", arena, &out->token, err) != OK)
        return ERR_FORBIDDEN;
    if (!out->id)
        *out = read_profile(&credentials_file, arena).keys;
    if (!out->id)
        *out = read_profile(&config_file, arena).keys;
    return OK;
}

static bool instance_role_disabled(void)
{
    const char *disabled = aws_variable("AWS_EC2_METADATA_DISABLED");
    return disabled && strcasecmp(disabled, "true") == 0;
}

static Status find_lease(const AwsKeyring *keyring, Arena *arena, Lease *out, Error *err)
{
    *out = (Lease){{0}, NEVER_MS, clock_now_ms() + REREAD_MS};
    TRY(fixed_keys(arena, &out->keys, err));
    if (out->keys.id && !out->keys.secret)
        return FAIL(err, ERR_FORBIDDEN, "the S3 access key id comes with no secret access key");
    if (out->keys.id)
        return OK;
    const char *url = container_url(arena);
    if (!keyring->with_roles || (!url && instance_role_disabled()))
        return FAIL(err, ERR_FORBIDDEN,
                    "no S3 keys in AWS_ACCESS_KEY_ID or in the AWS profile \"%s\", and %s",
                    profile_name(),
                    keyring->with_roles ? "AWS_EC2_METADATA_DISABLED is set"
                                        : "roles are used only with --s3-credentials instance");
    TRY_WITH(url ? ask_container(keyring->http, url, arena, out, err)
                 : ask_instance(keyring->http, arena, out, err),
             err, "getting keys from the %s's role", url ? "container" : "instance");
    return OK;
}

static AwsKeys copy_keys(AwsKeys keys, Arena *arena)
{
    return (AwsKeys){arena_strdup(arena, keys.id), arena_strdup(arena, keys.secret),
                     arena_strdup(arena, keys.token)};
}

static Status refresh(AwsKeyring *keyring, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Lease fresh;
    const int64_t started_ms = clock_steady_ms();
    if (started_ms < keyring->rest_ms)
        return FAIL(err, keyring->failure, "%s", keyring->cause.message);
    const Status status = find_lease(keyring, &scratch, &fresh, err);
    if (status == OK) {
        arena_release(&keyring->arena);
        fresh.keys = copy_keys(fresh.keys, &keyring->arena);
        keyring->lease = fresh;
        return OK;
    }
    const int64_t now_ms = clock_now_ms();
    if (keyring->lease.expires_ms <= now_ms) {
        // Or else each thread that waits for the mutex would sit through a time-out of its own.
        if (clock_steady_ms() - started_ms > SECOND_MS)
            keyring->rest_ms = clock_steady_ms() + REST_MS;
        keyring->failure = status;
        keyring->cause = *err;
        return status;
    }
    // The old keys still work, so ask again later.
    keyring->lease.refresh_ms = now_ms + MIN(REREAD_MS, (keyring->lease.expires_ms - now_ms) / 2);
    return OK;
}

Status aws_keyring_get(AwsKeyring *keyring, Arena *arena, AwsKeys *out, Error *err)
{
    LOCKED(&keyring->mutex);
    if (clock_now_ms() >= keyring->lease.refresh_ms)
        TRY(refresh(keyring, err));
    *out = copy_keys(keyring->lease.keys, arena);
    return OK;
}

void aws_keyring_doubt(AwsKeyring *keyring)
{
    LOCKED(&keyring->mutex);
    keyring->lease.refresh_ms = 0;
}

AwsKeyring *aws_keyring_open(HttpClient *http, bool with_roles)
{
    AwsKeyring *keyring = heap_alloc(1, sizeof *keyring);
    keyring->http = http;
    keyring->with_roles = with_roles;
    pthread_mutex_init(&keyring->mutex, NULL);
    return keyring;
}

void aws_keyring_close(AwsKeyring *keyring)
{
    if (!keyring)
        return;
    pthread_mutex_destroy(&keyring->mutex);
    arena_release(&keyring->arena);
    free(keyring);
}
