#include "server/auth/jwt.h"

#include "base/text.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <openssl/rsa.h>

#define RSA_BITS_MIN 2048

typedef struct JwtAlgorithm {
    const char *name;
    const char *family; // RSA, or the one curve that it goes with.
    const char *digest;
} JwtAlgorithm;

static const JwtAlgorithm algorithms[] = {
    {"RS256", "RSA", "SHA256"},   {"RS384", "RSA", "SHA384"},   {"RS512", "RSA", "SHA512"},
    {"PS256", "RSA", "SHA256"},   {"PS384", "RSA", "SHA384"},   {"PS512", "RSA", "SHA512"},
    {"ES256", "P-256", "SHA256"}, {"ES384", "P-384", "SHA384"}, {"ES512", "P-521", "SHA512"},
    {"EdDSA", "Ed25519", NULL},
};

typedef struct JwtKey {
    const char *id, *algorithm; // Or NULL.
    const char *family;
    EVP_PKEY *key;
} JwtKey;

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

// Base64 in the alphabet of URLs. Text that is not that gives nothing.
static Bytes decode(Bytes text, Arena *arena)
{
    SCOPED(buffer_free) Buffer standard = {0};
    SCOPED(buffer_free) Buffer bytes = {0};
    for (size_t i = 0; i < text.size || i % 4; i++) {
        const uint8_t digit = i < text.size ? text.data[i] : '=';
        buffer_append_byte(&standard, digit == '-' ? '+' : digit == '_' ? '/' : digit);
    }
    return base64_decode(buffer_bytes(&standard), &bytes) ? buffer_move(&bytes, arena) : (Bytes){0};
}

static Bytes decode_member(const json_t *object, const char *key, Arena *arena)
{
    const char *text = text_of(object, key);
    return text ? decode(bytes_of(text), arena) : (Bytes){0};
}

static bool parse_part(const char *start, const char *end, Arena *arena, json_t **out)
{
    Error ignored; // It would quote the token.
    const Bytes text = decode(bytes_at(start, (size_t)(end - start)), arena);
    return text.size && json_parse(text, arena, out, &ignored) == OK && json_is_object(*out);
}

Status jwt_parse(const char *text, Arena *arena, Jwt *out, Error *err)
{
    const char *first = strchr(text, '.'), *second = first ? strchr(first + 1, '.') : NULL;
    json_t *header, *claims;
    if (!second || !parse_part(text, first, arena, &header) ||
        !parse_part(first + 1, second, arena, &claims))
        return FAIL(err, ERR_UNAUTHENTICATED, "The token is neither this server's nor a JWT");
    if (json_object_get(header, "crit"))
        return FAIL(err, ERR_UNAUTHENTICATED, "The token demands an extension of JWT");
    *out = (Jwt){.key_id = text_of(header, "kid"),
                 .claims = claims,
                 .signed_text = bytes_at(text, (size_t)(second - text)),
                 .signature = decode(bytes_of(second + 1), arena)};
    for (size_t i = 0; i < COUNT_OF(algorithms); i++)
        if (text_equal(text_of(header, "alg"), algorithms[i].name))
            out->algorithm = &algorithms[i];
    return out->algorithm ? OK
                          : FAIL(err, ERR_UNAUTHENTICATED,
                                 "The token is not signed with RSA, ECDSA or Ed25519");
}

// ---- Keys ----

static void free_number(void *number)
{
    BN_free(number);
}

static void free_key(void *key)
{
    EVP_PKEY_free(key);
}

static bool push_number(OSSL_PARAM_BLD *parts, const char *name, Bytes bytes, Arena *arena)
{
    BIGNUM *number = bytes.size ? BN_bin2bn(bytes.data, (int)bytes.size, NULL) : NULL;
    arena_defer(arena, free_number, number);
    return number && OSSL_PARAM_BLD_push_BN(parts, name, number);
}

// Returns OpenSSL's name for the type of key, or NULL.
static const char *describe_key(const json_t *json, OSSL_PARAM_BLD *parts, Arena *arena)
{
    const char *type = text_of(json, "kty"), *curve = text_of(json, "crv");
    if (text_equal(type, "RSA"))
        return push_number(parts, OSSL_PKEY_PARAM_RSA_N, decode_member(json, "n", arena), arena) &&
                       push_number(parts, OSSL_PKEY_PARAM_RSA_E, decode_member(json, "e", arena),
                                   arena)
                   ? "RSA"
                   : NULL;
    const bool is_ec = text_equal(type, "EC") && curve;
    if (!is_ec && !(text_equal(type, "OKP") && text_equal(curve, "Ed25519")))
        return NULL;
    Buffer whole = {0};
    if (is_ec)
        buffer_append_byte(&whole, POINT_CONVERSION_UNCOMPRESSED);
    buffer_append_bytes(&whole, decode_member(json, "x", arena));
    buffer_append_bytes(&whole, decode_member(json, "y", arena));
    const Bytes point = buffer_move(&whole, arena);
    if (!OSSL_PARAM_BLD_push_octet_string(parts, OSSL_PKEY_PARAM_PUB_KEY, point.data, point.size) ||
        (is_ec && !OSSL_PARAM_BLD_push_utf8_string(parts, OSSL_PKEY_PARAM_GROUP_NAME, curve, 0)))
        return NULL;
    return is_ec ? "EC" : "ED25519";
}

static EVP_PKEY *make_key(const json_t *json)
{
    SCOPED(arena_release) Arena scratch = {0};
    OSSL_PARAM_BLD *parts = OSSL_PARAM_BLD_new();
    const char *type = parts ? describe_key(json, parts, &scratch) : NULL;
    OSSL_PARAM *parameters = type ? OSSL_PARAM_BLD_to_param(parts) : NULL;
    EVP_PKEY_CTX *context = parameters ? EVP_PKEY_CTX_new_from_name(NULL, type, NULL) : NULL;
    EVP_PKEY *key = NULL;
    if (context && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters);
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(parameters);
    OSSL_PARAM_BLD_free(parts);
    ERR_clear_error();
    return key;
}

JwtKeys jwt_keys_from_json(const json_t *set, Arena *arena)
{
    JwtKeys keys = {0};
    const json_t *list = json_object_get(set, "keys");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *json = json_array_get(list, i);
        const char *use = text_of(json, "use");
        EVP_PKEY *made = !use || text_equal(use, "sig") ? make_key(json) : NULL;
        arena_defer(arena, free_key, made);
        const bool is_rsa = text_equal(text_of(json, "kty"), "RSA");
        if (!made || (is_rsa && EVP_PKEY_get_bits(made) < RSA_BITS_MIN))
            continue;
        JwtKey *key = ARENA_NEW(arena, JwtKey);
        *key = (JwtKey){.id = arena_strdup(arena, text_of(json, "kid")),
                        .algorithm = arena_strdup(arena, text_of(json, "alg")),
                        .family = is_rsa ? "RSA" : arena_strdup(arena, text_of(json, "crv")),
                        .key = made};
        VEC_PUSH(arena, keys, key);
    }
    return keys;
}

// ---- Signatures ----

// A token has the two numbers of an ECDSA signature side by side, and OpenSSL takes them as DER.
static Bytes to_der(Bytes pair, Arena *arena)
{
    const int half = (int)(pair.size / 2);
    ECDSA_SIG *signature = half && pair.size % 2 == 0 ? ECDSA_SIG_new() : NULL;
    if (!signature)
        return (Bytes){0};
    ECDSA_SIG_set0(signature, BN_bin2bn(pair.data, half, NULL),
                   BN_bin2bn(pair.data + half, half, NULL));
    uint8_t *der = NULL;
    const int size = i2d_ECDSA_SIG(signature, &der);
    const Bytes copy = arena_copy(arena, bytes_at(der, (size_t)MAX(size, 0)));
    OPENSSL_free(der);
    ECDSA_SIG_free(signature);
    return copy;
}

static bool verify(const Jwt *jwt, EVP_PKEY *key)
{
    SCOPED(arena_release) Arena scratch = {0};
    const JwtAlgorithm *algorithm = jwt->algorithm;
    const Bytes signature =
        text_starts_with(algorithm->name, "ES") ? to_der(jwt->signature, &scratch) : jwt->signature;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_PKEY_CTX *settings;
    bool is_good =
        context && signature.size &&
        EVP_DigestVerifyInit_ex(context, &settings, algorithm->digest, NULL, NULL, key, NULL) == 1;
    if (is_good && text_starts_with(algorithm->name, "PS"))
        is_good = EVP_PKEY_CTX_set_rsa_padding(settings, RSA_PKCS1_PSS_PADDING) > 0 &&
                  EVP_PKEY_CTX_set_rsa_pss_saltlen(settings, RSA_PSS_SALTLEN_DIGEST) > 0;
    is_good = is_good && EVP_DigestVerify(context, signature.data, signature.size,
                                          jwt->signed_text.data, jwt->signed_text.size) == 1;
    EVP_MD_CTX_free(context);
    ERR_clear_error();
    return is_good;
}

bool jwt_is_signed(const Jwt *jwt, JwtKeys keys)
{
    for (size_t i = 0; i < keys.count; i++) {
        const JwtKey *key = keys.items[i];
        if ((!jwt->key_id || !key->id || text_equal(jwt->key_id, key->id)) &&
            (!key->algorithm || text_equal(key->algorithm, jwt->algorithm->name)) &&
            text_equal(key->family, jwt->algorithm->family) && verify(jwt, key->key))
            return true;
    }
    return false;
}
