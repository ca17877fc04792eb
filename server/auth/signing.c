#include "server/auth/signing.h"

#include "base/text.h"
#include "storage/store/location.h"
#include "storage/store/s3_client.h"

#include <ctype.h>
#include <fnmatch.h>

#define BODY_HASH "x-amz-content-sha256"
#define COPY_SOURCE "x-amz-copy-source"

typedef enum Target {
    READS_KEY,
    WRITES_KEY,
    READS_PREFIX,
    WRITES_BODY_KEYS
} Target;

typedef struct Operation {
    const char *method;
    Target target;
    const char *needed;  // A query parameter, or NULL.
    const char *allowed; // The others, with commas between them.
} Operation;

static const Operation operations[] = {
    {"GET", READS_KEY, NULL, "partNumber"},
    {"HEAD", READS_KEY, NULL, "partNumber"},
    {"PUT", WRITES_KEY, NULL, "partNumber,uploadId"},
    {"DELETE", WRITES_KEY, NULL, "uploadId"},
    {"POST", WRITES_KEY, "uploads", ""},
    {"POST", WRITES_KEY, "uploadId", ""},
    {"GET", READS_PREFIX, "prefix",
     "list-type,delimiter,max-keys,continuation-token,start-after,marker,encoding-type"},
    {"POST", WRITES_BODY_KEYS, "delete", ""},
};

static const char *const allowed_headers[] = {
    BODY_HASH,
    COPY_SOURCE,
    "x-amz-copy-source-range",
    "x-amz-copy-source-if-*",
    "x-amz-checksum-*",
    "x-amz-decoded-content-length",
    "x-amz-metadata-directive",
    "x-amz-mp-object-size",
    "x-amz-sdk-checksum-algorithm",
    "x-amz-server-side-encryption*",
    "x-amz-storage-class",
    "x-amz-te",
    "x-amz-trailer",
    "x-amz-user-agent",
};

// A request as it is judged and signed.
typedef struct Parsed {
    const Scope *scope;
    Arena *arena;
    const char *method, *body;
    S3Url base; // Of the bucket, with a slash at the end.
    S3Object object;
    Properties query;   // Decoded.
    Properties headers; // Those to sign, with names in lower case.
} Parsed;

static Status refuse(const char *what, const char *text, Error *err)
{
    return FAIL(err, ERR_FORBIDDEN, "Cannot sign %s %.500s", what, text);
}

static Status decode(Bytes text, Arena *arena, const char **out, Error *err)
{
    SCOPED(buffer_free) Buffer decoded = {0};
    const bool is_encoded = percent_decode(text, false, &decoded);
    *out = arena_string(arena, buffer_bytes(&decoded));
    if (!is_encoded || strlen(*out) != decoded.size || !utf8_valid(buffer_bytes(&decoded)))
        return FAIL(err, ERR_INVALID, "The request to sign is not percent-encoded UTF-8");
    return OK;
}

// ---- Reading the request ----

// What follows the bucket's address in the URI, or NULL.
static const char *after_base(const char *uri, S3Url base, Arena *arena)
{
    const char *start = arena_printf(arena, "%s%s%s", base.scheme, base.host, base.path);
    const size_t size = strlen(start) - 1;
    if (strncmp(uri, start, size) != 0 || (uri[size] && !strchr("/?", uri[size])))
        return NULL;
    return uri + size + (uri[size] == '/');
}

static const char *find_bucket(const S3Client *s3, const char *uri, Parsed *parsed)
{
    Arena *arena = parsed->arena;
    for (size_t i = 0; i < parsed->scope->readable.count; i++) {
        const char *bucket = scope_bucket(parsed->scope->readable.items[i], arena);
        parsed->object.bucket = bucket;
        parsed->base = s3_client_url(s3, (S3Object){bucket, ""}, arena);
        parsed->base.path = text_ends_with(parsed->base.path, "/")
                                ? parsed->base.path
                                : arena_printf(arena, "%s/", parsed->base.path);
        const char *rest = after_base(uri, parsed->base, arena);
        if (!rest && !s3_client_address(s3).endpoint) { // Some clients leave out AWS's region.
            parsed->base =
                (S3Url){"https://", arena_printf(arena, "%s.s3.amazonaws.com", bucket), "/"};
            rest = after_base(uri, parsed->base, arena);
        }
        if (rest)
            return rest;
    }
    return NULL;
}

static Status read_uri(const S3Client *s3, const char *uri, Parsed *parsed, Error *err)
{
    Arena *arena = parsed->arena;
    const char *rest = find_bucket(s3, uri, parsed);
    if (!rest)
        return FAIL(err, ERR_FORBIDDEN, "Cannot sign for a host or bucket that is not the table's");
    const size_t key_size = strcspn(rest, "?");
    TRY(decode(bytes_at(rest, key_size), arena, &parsed->object.key, err));
    const Strings pairs = text_split(rest[key_size] ? rest + key_size + 1 : "", '&', arena);
    for (size_t i = 0; i < pairs.count; i++) {
        const char *pair = pairs.items[i], *equals = strchrnul(pair, '=');
        Property read;
        TRY(decode(bytes_at(pair, (size_t)(equals - pair)), arena, &read.key, err));
        TRY(decode(bytes_of(*equals ? equals + 1 : ""), arena, &read.value, err));
        if (properties_get(&parsed->query, read.key))
            return refuse("a second parameter", read.key, err);
        VEC_PUSH(arena, parsed->query, read);
    }
    return OK;
}

static bool is_allowed_header(const char *name)
{
    if (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-")])
        return false;
    for (size_t i = 0; i < COUNT_OF(allowed_headers); i++)
        if (fnmatch(allowed_headers[i], name, 0) == 0)
            return true;
    return false;
}

static Status read_headers(const Properties *given, Parsed *parsed, Error *err)
{
    for (size_t i = 0; i < given->count; i++) {
        char *name = arena_strdup(parsed->arena, given->items[i].key);
        const char *value = given->items[i].value;
        for (char *at = name; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        if (!text_starts_with(name, "x-amz-") && !text_starts_with(name, "x-minio-"))
            continue;
        if (!is_allowed_header(name) || properties_get(&parsed->headers, name) ||
            strpbrk(value, "\t\r\n"))
            return refuse("the header", name, err);
        VEC_PUSH(parsed->arena, parsed->headers, (Property){name, value});
    }
    return OK;
}

// ---- Judging it ----

static bool takes(const Operation *operation, const char *parameter, Arena *arena)
{
    const Strings allowed = text_split(operation->allowed, ',', arena);
    for (size_t i = 0; i < allowed.count; i++)
        if (text_equal(allowed.items[i], parameter))
            return true;
    // AWS's SDKs name the operation, for its logs alone.
    return text_equal(parameter, operation->needed) || text_equal(parameter, "x-id");
}

static Status find_target(const Parsed *parsed, Target *out, Error *err)
{
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        const Operation *operation = &operations[i];
        const bool is_on_key = operation->target == READS_KEY || operation->target == WRITES_KEY;
        if (!text_equal(operation->method, parsed->method) ||
            is_on_key != (*parsed->object.key != '\0') ||
            (operation->needed && !properties_get(&parsed->query, operation->needed)))
            continue;
        for (size_t j = 0; j < parsed->query.count; j++)
            if (!takes(operation, parsed->query.items[j].key, parsed->arena))
                return refuse("the parameter", parsed->query.items[j].key, err);
        *out = operation->target;
        return OK;
    }
    return refuse("this kind of", parsed->method, err);
}

static Status check_location(const Parsed *parsed, const char *location, bool writes, Error *err)
{
    // Some stores tidy a key, which could then lie elsewhere.
    const bool is_tidy = location_covers(location, location) && !strstr(location, "/./") &&
                         !strstr(location + strlen(LOCATION_S3), "//") && !strchr(location, '\\');
    if (is_tidy && (writes ? scope_may_write : scope_may_read)(parsed->scope, location))
        return OK;
    return refuse(writes ? "a write to" : "a read of", location, err);
}

static Status check_key(const Parsed *parsed, const char *key, bool writes, Error *err)
{
    return check_location(
        parsed, arena_printf(parsed->arena, LOCATION_S3 "%s/%s", parsed->object.bucket, key),
        writes, err);
}

static Status check_copy_source(const Parsed *parsed, Error *err)
{
    const char *source = properties_get(&parsed->headers, COPY_SOURCE), *path;
    if (!source)
        return OK;
    // Stores differ on what these mean, or let them name a version.
    if (strpbrk(source, "?#+ ,"))
        return refuse("a copy of", source, err);
    TRY(decode(bytes_of(source + (*source == '/')), parsed->arena, &path, err));
    return check_location(parsed, arena_printf(parsed->arena, LOCATION_S3 "%s", path), false, err);
}

static Status check_bulk_delete(const Parsed *parsed, Error *err)
{
    const Xml *root = parsed->body ? xml_parse(bytes_of(parsed->body), parsed->arena) : NULL;
    if (!root || !text_equal(root->name, "Delete") || !parsed->scope->writable.count)
        return refuse("a bulk delete", "without its body and the right to write", err);
    for (const Xml *entry = root->child; entry; entry = entry->next) {
        if (text_equal(entry->name, "Quiet") && !entry->child)
            continue;
        const Xml *key = entry->child;
        if (!text_equal(entry->name, "Object") || !key || key->next ||
            !text_equal(key->name, "Key"))
            return refuse("a bulk delete", "that names anything but keys", err);
        TRY(check_key(parsed, key->text, true, err));
    }
    return OK;
}

static Status check_target(const Parsed *parsed, Target target, Error *err)
{
    if (target == WRITES_BODY_KEYS)
        return check_bulk_delete(parsed, err);
    const char *key =
        target == READS_PREFIX ? properties_get(&parsed->query, "prefix") : parsed->object.key;
    return check_key(parsed, key, target == WRITES_KEY, err);
}

// ---- Signing it ----

static int by_key(const void *a, const void *b)
{
    return strcmp(((const Property *)a)->key, ((const Property *)b)->key);
}

static const char *canonical_query(Parsed *parsed)
{
    SCOPED(buffer_free) Buffer text = {0};
    VEC_SORT(parsed->query, by_key);
    for (size_t i = 0; i < parsed->query.count; i++) {
        buffer_printf(&text, "%s%s=", i ? "&" : "", parsed->query.items[i].key);
        percent_encode(&text, bytes_of(parsed->query.items[i].value), "");
    }
    return arena_string(parsed->arena, buffer_bytes(&text));
}

static bool names(const char *header, const char *name)
{
    return bytes_equal(bytes_at(header, strcspn(header, ":")), bytes_of(name));
}

static Signed sign(Parsed *parsed, const char *region, const char *body_hash, const AwsKeys *keys)
{
    Arena *arena = parsed->arena;
    SCOPED(buffer_free) Buffer path = {0};
    buffer_append_text(&path, parsed->base.path);
    percent_encode(&path, bytes_of(parsed->object.key), "/");
    const Sigv4Request request = {.method = parsed->method,
                                  .path = buffer_string(&path),
                                  .query = canonical_query(parsed),
                                  .body_hash = body_hash,
                                  .region = region,
                                  .service = "s3",
                                  .time_ms = clock_now_ms()};
    Strings headers = {0};
    VEC_PUSH(arena, headers, arena_printf(arena, "host: %s", parsed->base.host));
    for (size_t i = 0; i < parsed->headers.count; i++) {
        const Property *header = &parsed->headers.items[i];
        if (!text_equal(header->key, BODY_HASH))
            VEC_PUSH(arena, headers, arena_printf(arena, "%s: %s", header->key, header->value));
    }
    sigv4_sign(&request, keys, arena, &headers);

    Signed done = {.uri = arena_printf(arena, "%s%s%s%s%s", parsed->base.scheme, parsed->base.host,
                                       request.path, *request.query ? "?" : "", request.query)};
    for (size_t i = 0; i < headers.count; i++) { // PyIceberg would send the others twice.
        bool is_new = !names(headers.items[i], "host");
        for (size_t j = 0; j < parsed->headers.count; j++)
            is_new &= !names(headers.items[i], parsed->headers.items[j].key);
        if (is_new)
            VEC_PUSH(arena, done.headers, headers.items[i]);
    }
    return done;
}

Status signing_check_store(Store *store, const Scope *scope, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(buffer_free) Buffer query = {0};
    const char *folder = scope->readable.items[0];
    buffer_append_text(&query, "list-type=2&max-keys=1&prefix=");
    percent_encode(&query, bytes_of(scope_key(folder)), "");
    S3Request request = {.method = "GET",
                         .object = {scope_bucket(folder, &scratch), ""},
                         .query = buffer_string(&query),
                         .result = "ListBucketResult",
                         .hurried = true};
    S3Reply reply;
    if (s3_client_call(store_s3_client(store), &request, &scratch, &reply, err) != OK)
        return ERR_UNAVAILABLE;
    request.unsigned_header = "x-amz-meta-frazil-probe: unsigned";
    if (s3_client_call(store_s3_client(store), &request, &scratch, &reply, err) == OK)
        return FAIL(err, ERR_UNSUPPORTED,
                    "The store accepts unsigned headers, so a signature for one table would open "
                    "all. Start the server with --vend-credentials too, or --sign-for-lax-store");
    return reply.http.status == 400 || reply.http.status == 403 ? OK : ERR_UNAVAILABLE;
}

Status signing_sign(Store *store, const Scope *scope, const AwsKeys *keys, const Unsigned *request,
                    Arena *arena, Signed *out, Error *err)
{
    S3Client *s3 = store_s3_client(store);
    Parsed parsed = {
        .scope = scope, .arena = arena, .method = request->method, .body = request->body};
    Target target;
    TRY(read_uri(s3, request->uri, &parsed, err));
    TRY(read_headers(&request->headers, &parsed, err));
    TRY(find_target(&parsed, &target, err));
    TRY(check_target(&parsed, target, err));
    TRY(check_copy_source(&parsed, err));

    const char *claimed = properties_get(&parsed.headers, BODY_HASH);
    const char *body_hash = target == WRITES_BODY_KEYS ? sigv4_hash(bytes_of(parsed.body), arena)
                            : claimed                  ? claimed
                                                       : "UNSIGNED-PAYLOAD";
    if (claimed && !text_equal(claimed, body_hash))
        return refuse("a bulk delete", "whose " BODY_HASH " is not its body's", err);
    AwsKeys own;
    if (!keys && s3_client_keys(s3, arena, &own, err) != OK)
        return ERR_UNAVAILABLE;
    *out = sign(&parsed, s3_client_address(s3).region, body_hash, keys ? keys : &own);
    out->is_reusable = target == READS_KEY;
    return OK;
}
