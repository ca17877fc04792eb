#include "server/auth/oidc.h"

#include "base/cache.h"
#include "base/clock.h"
#include "base/http_client.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/url.h"
#include "server/auth/jwt.h"

#include <stdlib.h>

#define KEYS_FRESH_MS (5 * MINUTE_MS) // So a key that the issuer withdraws soon stops working.
#define KEYS_USABLE_MS DAY_MS         // While the issuer does not answer.
#define FETCH_GAP_MS (2 * SECOND_MS)  // So that made-up tokens cannot flood the issuer.
#define CLOCK_SKEW_MS MINUTE_MS
#define DOCUMENT_BYTES_MAX ((size_t)1 << 20)
#define VERIFIED_CACHE_BYTES ((size_t)16 << 20)

typedef struct KeySet { // A shared object.
    JwtKeys keys;
    int64_t fetched_ms;
} KeySet;

typedef struct Verified { // A shared object.
    Outsider outsider;
    int64_t verified_ms;
} Verified;

struct Oidc {
    Arena arena;
    OidcOptions options;
    HttpClient *http;
    Cache *verified;       // By token.
    pthread_mutex_t mutex; // For the rest.
    pthread_cond_t fetch_ended;
    const KeySet *keys; // Or NULL.
    bool is_fetching, has_failed;
    int64_t tried_ms;
};

// Whoever could change the keys on their way could make any token.
static Status check_url(const char *url, Error *err)
{
    if (text_starts_with(url, "https://") ||
        (text_starts_with(url, "http://") && url_is_loopback(url)))
        return OK;
    return FAIL(err, ERR_INVALID, "%.300s must be an https:// URL, unless it is on loopback", url);
}

static Status get_json(Oidc *oidc, const char *url, Arena *arena, json_t **out, Error *err)
{
    const HttpCall call = {.method = "GET",
                           .url = url,
                           .timeouts = {5 * SECOND_MS, 5 * SECOND_MS, 10 * SECOND_MS},
                           .answer_max = DOCUMENT_BYTES_MAX,
                           .direct = url_is_loopback(url)};
    HttpAnswer answer;
    TRY(check_url(url, err));
    TRY_WITH(http_client_call(oidc->http, &call, arena, &answer, err), err, "%s", url);
    if (answer.status != 200)
        return FAIL(err, ERR_IO, "%s answers %d", url, answer.status);
    TRY_WITH(json_parse(answer.body, arena, out, err), err, "%s", url);
    return OK;
}

static Status discover(Oidc *oidc, Arena *arena, const char **out_url, Error *err)
{
    const char *issuer = oidc->options.issuer, *named;
    json_t *document;
    TRY(get_json(oidc,
                 arena_printf(arena, "%s%s.well-known/openid-configuration", issuer,
                              text_ends_with(issuer, "/") ? "" : "/"),
                 arena, &document, err));
    TRY(json_need_string(document, "issuer", &named, err));
    if (!text_equal(named, issuer))
        return FAIL(err, ERR_INVALID, "it calls itself \"%.300s\"", named);
    return json_need_string(document, "jwks_uri", out_url, err);
}

static Status fetch_keys(Oidc *oidc, KeySet *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *url = oidc->options.keys_url;
    json_t *set;
    if (!url)
        TRY(discover(oidc, &scratch, &url, err));
    TRY(get_json(oidc, url, &scratch, &set, err));
    if (!json_is_array(json_object_get(set, "keys")))
        return FAIL(err, ERR_INVALID, "%s is not a key set", url);
    *out = (KeySet){jwt_keys_from_json(set, shared_arena(out)), clock_steady_ms()};
    return OK;
}

// With the mutex, which it lets go meanwhile, so that others go on with the keys that there are.
static void refresh_keys(Oidc *oidc)
{
    SCOPED(arena_release) Arena scratch = {0};
    KeySet *fetched = SHARED_IN(&scratch, KeySet);
    Error err;
    oidc->is_fetching = true;
    pthread_mutex_unlock(&oidc->mutex);
    const Status status = fetch_keys(oidc, fetched, &err);
    pthread_mutex_lock(&oidc->mutex);
    oidc->is_fetching = false;
    oidc->has_failed = status != OK;
    oidc->tried_ms = clock_steady_ms();
    pthread_cond_broadcast(&oidc->fetch_ended);
    if (status != OK) {
        log_error("cannot get the keys of the OIDC issuer: %s", err.message);
        return;
    }
    shared_retain(fetched);
    shared_release(oidc->keys);
    oidc->keys = fetched;
}

// With `newest`, the issuer is asked again, for it may have added a key.
static Status hold_keys(Oidc *oidc, bool newest, Arena *arena, JwtKeys *out, Error *err)
{
    LOCKED(&oidc->mutex);
    const int64_t now_ms = clock_steady_ms();
    const bool is_due = newest || (oidc->keys && now_ms - oidc->keys->fetched_ms > KEYS_FRESH_MS);
    if (is_due && !oidc->is_fetching && now_ms - oidc->tried_ms >= FETCH_GAP_MS)
        refresh_keys(oidc);
    while (newest && oidc->is_fetching)
        pthread_cond_wait(&oidc->fetch_ended, &oidc->mutex);
    if (newest && oidc->has_failed)
        return FAIL(err, ERR_UNAVAILABLE,
                    "The token cannot be checked without the issuer's keys; the server's log says "
                    "why they are missing");
    *out = (JwtKeys){0};
    if (oidc->keys && now_ms - oidc->keys->fetched_ms < KEYS_USABLE_MS)
        *out = ((const KeySet *)shared_hold(oidc->keys, arena))->keys;
    return OK;
}

static Status check_signature(Oidc *oidc, const Jwt *jwt, Arena *arena, Error *err)
{
    for (int newest = 0; newest <= 1; newest++) {
        JwtKeys keys;
        TRY(hold_keys(oidc, newest, arena, &keys, err));
        if (jwt_is_signed(jwt, keys))
            return OK;
    }
    return FAIL(err, ERR_UNAUTHENTICATED, "The token is not signed by a key of the issuer");
}

// Of a claim that is one string or an array of them, in `arena`.
static Strings claim_texts(const json_t *claims, const char *path, Arena *arena)
{
    const json_t *claim = json_object_get(claims, path);
    if (!claim) {
        const Strings steps = text_split(path, '.', arena);
        claim = claims;
        for (size_t i = 0; i < steps.count; i++)
            claim = json_object_get(claim, steps.items[i]);
    }
    Strings texts = {0};
    for (size_t i = 0; i < (json_is_array(claim) ? json_array_size(claim) : 1); i++) {
        const char *text =
            json_string_value(json_is_array(claim) ? json_array_get(claim, i) : claim);
        if (text)
            VEC_PUSH(arena, texts, arena_strdup(arena, text));
    }
    return texts;
}

static int64_t claim_time_ms(const json_t *claims, const char *name)
{
    const double seconds = json_number_value(json_object_get(claims, name));
    return (int64_t)(MAX(0, MIN(seconds, 1e15)) * 1000);
}

static Status check_claims(const OidcOptions *options, const json_t *claims, Arena *arena,
                           Error *err)
{
    if (!text_equal(json_string_value(json_object_get(claims, "iss")), options->issuer))
        return FAIL(err, ERR_UNAUTHENTICATED, "The token is from another issuer");
    const Strings audiences = claim_texts(claims, "aud", arena);
    bool is_for_us = false;
    for (size_t i = 0; i < audiences.count; i++)
        is_for_us |= text_equal(audiences.items[i], options->audience);
    if (!is_for_us)
        return FAIL(err, ERR_UNAUTHENTICATED, "The token is for another audience");
    if (claim_time_ms(claims, "exp") <= clock_now_ms())
        return FAIL(err, ERR_UNAUTHENTICATED, "The token has expired, or has no expiry");
    if (claim_time_ms(claims, "nbf") > clock_now_ms() + CLOCK_SKEW_MS)
        return FAIL(err, ERR_UNAUTHENTICATED, "The token is not valid yet");
    return OK;
}

static Status read_outsider(Oidc *oidc, const char *token, Arena *arena, Outsider *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Jwt jwt;
    TRY(jwt_parse(token, &scratch, &jwt, err));
    TRY(check_claims(&oidc->options, jwt.claims, &scratch, err));
    TRY(check_signature(oidc, &jwt, &scratch, err));
    const Strings names = claim_texts(jwt.claims, oidc->options.name_claim, &scratch);
    if (names.count != 1)
        return FAIL(err, ERR_UNAUTHENTICATED, "The token has no claim \"%s\" to name its holder",
                    oidc->options.name_claim);
    *out = (Outsider){.name = arena_printf(arena, "oidc:%s", names.items[0]),
                      .roles = claim_texts(jwt.claims, oidc->options.roles_claim, arena),
                      .expires_ms = claim_time_ms(jwt.claims, "exp")};
    return OK;
}

Status oidc_verify(Oidc *oidc, const char *token, Arena *arena, const Outsider **out, Error *err)
{
    const Verified *known = cache_get(oidc->verified, bytes_of(token), arena);
    if (known && known->outsider.expires_ms > clock_now_ms() &&
        clock_steady_ms() - known->verified_ms < KEYS_FRESH_MS) {
        *out = &known->outsider;
        return OK;
    }
    Verified *verified = SHARED_IN(arena, Verified);
    TRY(read_outsider(oidc, token, shared_arena(verified), &verified->outsider, err));
    verified->verified_ms = clock_steady_ms();
    cache_put(oidc->verified, bytes_of(token), verified);
    *out = &verified->outsider;
    return OK;
}

Status oidc_open(const OidcOptions *options, Oidc **out, Error *err)
{
    if (!options->audience)
        return FAIL(
            err, ERR_INVALID,
            "an OIDC issuer needs an audience, or its tokens for other services would pass");
    TRY(check_url(options->keys_url ? options->keys_url : options->issuer, err));
    Oidc *oidc = heap_alloc(1, sizeof *oidc);
    Arena *arena = &oidc->arena;
    oidc->options = (OidcOptions){.issuer = arena_strdup(arena, options->issuer),
                                  .audience = arena_strdup(arena, options->audience),
                                  .keys_url = arena_strdup(arena, options->keys_url),
                                  .name_claim = arena_strdup(arena, options->name_claim),
                                  .roles_claim = arena_strdup(arena, options->roles_claim)};
    oidc->http = http_client_open(options->ca_file);
    oidc->verified = cache_open(VERIFIED_CACHE_BYTES);
    oidc->tried_ms = -FETCH_GAP_MS;
    pthread_mutex_init(&oidc->mutex, NULL);
    pthread_cond_init(&oidc->fetch_ended, NULL);
    *out = oidc;
    return OK;
}

void oidc_close(Oidc *oidc)
{
    if (!oidc)
        return;
    shared_release(oidc->keys);
    pthread_cond_destroy(&oidc->fetch_ended);
    pthread_mutex_destroy(&oidc->mutex);
    cache_close(oidc->verified);
    http_client_close(oidc->http);
    arena_release(&oidc->arena);
    free(oidc);
}
