#include "storage/store/sigv4.h"

#include "base/text.h"

#include <assert.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <time.h>

#define ALGORITHM "AWS4-HMAC-SHA256"

static const char *hex_of(Bytes bytes, Arena *arena)
{
    SCOPED(buffer_free) Buffer hex = {0};
    hex_append(&hex, bytes);
    return arena_string(arena, buffer_bytes(&hex));
}

const char *sigv4_hash(Bytes bytes, Arena *arena)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    const uint8_t *done = SHA256(bytes.data, bytes.size, digest);
    assert(done);
    return hex_of(bytes_at(digest, sizeof digest), arena);
}

static Bytes hmac_of(Bytes key, const char *text, Arena *arena)
{
    uint8_t *digest = arena_alloc(arena, SHA256_DIGEST_LENGTH, 1);
    const uint8_t *done = HMAC(EVP_sha256(), key.data, (int)key.size, (const uint8_t *)text,
                               strlen(text), digest, NULL);
    assert(done);
    return bytes_at(digest, SHA256_DIGEST_LENGTH);
}

static Bytes header_name(const char *header)
{
    return bytes_at(header, strcspn(header, ":"));
}

static int compare_headers(const void *a, const void *b)
{
    return bytes_compare(header_name(*(const char *const *)a),
                         header_name(*(const char *const *)b));
}

static const char *signed_names(const Strings *headers, Arena *arena)
{
    SCOPED(buffer_free) Buffer names = {0};
    for (size_t i = 0; i < headers->count; i++) {
        buffer_append_text(&names, i ? ";" : "");
        buffer_append_bytes(&names, header_name(headers->items[i]));
    }
    return arena_string(arena, buffer_bytes(&names));
}

// The value loses its outer spaces, and each inner run of them becomes one.
static void append_canonical_header(Buffer *out, const char *header)
{
    const Bytes name = header_name(header);
    buffer_append(out, header, name.size + 1);
    const char *word = header + name.size + 1;
    for (const char *gap = ""; *(word += strspn(word, " ")); gap = " ") {
        const size_t size = strcspn(word, " ");
        buffer_append_text(out, gap);
        buffer_append(out, word, size);
        word += size;
    }
    buffer_append_byte(out, '\n');
}

static const char *hash_request(const Sigv4Request *request, const Strings *headers,
                                const char *body_hash, Arena *arena)
{
    SCOPED(buffer_free) Buffer text = {0};
    buffer_printf(&text, "%s\n%s\n%s\n", request->method, request->path, request->query);
    for (size_t i = 0; i < headers->count; i++)
        append_canonical_header(&text, headers->items[i]);
    buffer_printf(&text, "\n%s\n%s", signed_names(headers, arena), body_hash);
    return sigv4_hash(buffer_bytes(&text), arena);
}

// The signing key is the secret, hashed with each step of the scope in turn.
static const char *signature_of(const char *text, const char *secret, const char *scope,
                                Arena *arena)
{
    Bytes key = bytes_of(arena_printf(arena, "AWS4%s", secret));
    char *steps = arena_strdup(arena, scope);
    for (const char *step; (step = strsep(&steps, "/"));)
        key = hmac_of(key, step, arena);
    return hex_of(hmac_of(key, text, arena), arena);
}

void sigv4_sign(const Sigv4Request *request, const AwsKeys *keys, Arena *arena, Strings *headers)
{
    const time_t seconds = request->time_ms / 1000;
    struct tm parts;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &parts));
    const char *body_hash =
        request->body_hash ? request->body_hash : sigv4_hash(request->body, arena);

    VEC_PUSH(arena, *headers, arena_printf(arena, "x-amz-date: %s", stamp));
    VEC_PUSH(arena, *headers, arena_printf(arena, "x-amz-content-sha256: %s", body_hash));
    if (keys->token)
        VEC_PUSH(arena, *headers, arena_printf(arena, "x-amz-security-token: %s", keys->token));
    VEC_SORT(*headers, compare_headers);

    const char *scope =
        arena_printf(arena, "%.8s/%s/%s/aws4_request", stamp, request->region, request->service);
    const char *text = arena_printf(arena, ALGORITHM "\n%s\n%s\n%s", stamp, scope,
                                    hash_request(request, headers, body_hash, arena));
    const char *authorization = arena_printf(
        arena, "authorization: " ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
        keys->id, scope, signed_names(headers, arena),
        signature_of(text, keys->secret, scope, arena));
    VEC_PUSH(arena, *headers, authorization);
}
