// Credentials, and the encodings that they are made of. Parts, one of:
// - "jwt"; its header; its claims; its signature; a key set
// - "header"; an Authorization header, which may hold a JWT or a token of ours
// - "text"; anything
#include "api/gate.h"
#include "base/text.h"
#include "server/auth/jwt.h"
#include "server/auth/secrets.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <openssl/evp.h>

#define KEY_SIZE 32
#define SIGNATURE_SIZE 64

static const char *authorization;

// The linker sends the product's calls here, since there is no connection to ask.
const char *__wrap_request_header(const Request *request, const char *name);

const char *__wrap_request_header(__attribute__((unused)) const Request *request,
                                  __attribute__((unused)) const char *name)
{
    return authorization;
}

static const char *base64url(Bytes bytes, Arena *arena)
{
    SCOPED(buffer_free) Buffer text = {0};
    base64_append(&text, bytes);
    char *spelled = arena_string(arena, buffer_bytes(&text));
    for (char *at = spelled; (at = strpbrk(at, "+/="));)
        *at = (char)(*at == '+' ? '-' : *at == '/' ? '_' : '\0');
    return spelled;
}

// Signs with an Ed25519 key that no input knows, and gives the set that holds that key.
static JwtKeys sign(const char *text, uint8_t signature[SIGNATURE_SIZE], Arena *arena)
{
    static const uint8_t secret[KEY_SIZE] = {1};
    uint8_t public_key[KEY_SIZE];
    size_t key_size = KEY_SIZE, size = SIGNATURE_SIZE;
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, secret, KEY_SIZE);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    const bool is_signed =
        EVP_PKEY_get_raw_public_key(key, public_key, &key_size) == 1 &&
        EVP_DigestSignInit(context, NULL, NULL, NULL, key) == 1 &&
        EVP_DigestSign(context, signature, &size, (const uint8_t *)text, strlen(text)) == 1;
    assert(is_signed);
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    json_t *set = json_pack("{s[{ssssss}]}", "keys", "kty", "OKP", "crv", "Ed25519", "x",
                            base64url(bytes_at(public_key, KEY_SIZE), arena));
    return jwt_keys_from_json(json_give(set, arena), arena);
}

static Status read_jwt(const Input *input, Arena *arena, Error *err)
{
    const char *text = arena_printf(arena, "%s.%s", base64url(input->parts[1], arena),
                                    base64url(input->parts[2], arena));
    Jwt jwt;
    json_t *set, *header;
    const char *token = arena_printf(arena, "%s.%s", text, base64url(input->parts[3], arena));
    TRY(status_among(jwt_parse(token, arena, &jwt, err), 1U << ERR_UNAUTHENTICATED, "parse", err));
    if (json_parse(input->parts[4], arena, &set, err) == OK) {
        jwt_is_signed(&jwt, jwt_keys_from_json(set, arena));
        return OK;
    }
    uint8_t signature[SIGNATURE_SIZE];
    const JwtKeys ours = sign(text, signature, arena);
    const Bytes genuine = bytes_at(signature, sizeof signature);
    assert(bytes_equal(jwt.signature, genuine) || !jwt_is_signed(&jwt, ours));
    jwt.signature = genuine;
    MUST(json_parse(input->parts[1], arena, &header, err));
    const char *algorithm = json_string_value(json_member(header, "alg"));
    const bool is_ours = text_equal(algorithm, "EdDSA") || text_equal(algorithm, "Ed25519");
    assert(jwt.key_id || jwt_is_signed(&jwt, ours) == is_ours);
    return OK;
}

static Status read_header(Request *request, Error *err)
{
    Proof proof;
    Jwt jwt;
    int64_t id, again;
    TRY(status_among(gate_read_proof(request, &proof, err), 1U << ERR_UNAUTHENTICATED, "proof",
                     err));
    const char *text = proof.token ? proof.token : proof.secret;
    const char *prefix = proof.token ? TOKEN_PREFIX : SECRET_PREFIX;
    if (!secret_text_id(text, prefix, &id))
        return jwt_parse(text, &request->arena, &jwt, err);
    const char *other = secret_text_new(prefix, id, &request->arena);
    const bool is_read = secret_text_id(other, prefix, &again);
    assert(is_read && again == id);
    const char *digest = secret_digest("salt", other, &request->arena);
    assert(secret_matches(text, "salt", digest) == text_equal(text, other));
    return OK;
}

static void check_encoding(Bytes text, void (*encode)(Buffer *, Bytes),
                           bool (*decode)(Bytes, Buffer *))
{
    SCOPED(buffer_free) Buffer encoded = {0}, decoded = {0};
    decode(text, &decoded);
    decoded.size = 0;
    encode(&encoded, text);
    const bool is_read = decode(buffer_bytes(&encoded), &decoded);
    assert(is_read && bytes_equal(buffer_bytes(&decoded), text));
}

static void escape(Buffer *out, Bytes text)
{
    percent_encode(out, text, "");
}

static bool unescape(Bytes text, Buffer *out)
{
    return percent_decode(text, true, out);
}

static void read_text(Bytes text)
{
    check_encoding(text, base64_append, base64_decode);
    check_encoding(text, hex_append, hex_decode);
    check_encoding(text, escape, unescape);
    SCOPED(buffer_free) Buffer again = {0};
    uint8_t uuid[16];
    if (uuid_decode(text, uuid)) {
        uuid_append(&again, uuid);
        assert(text_is_word(text, buffer_string(&again)));
    }
    // jansson is the judge of what is UTF-8, and of how a string is quoted.
    json_auto_t *string = json_stringn((const char *)text.data, text.size);
    assert(utf8_valid(text) == (string != NULL));
    again.size = 0;
    json_write_string(&again, text);
    json_auto_t *read =
        json_loadb((const char *)again.data, again.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    assert(read && (!string || json_equal(read, string)));
}

Status fuzz(const Input *input, Arena *arena, Error *err)
{
    if (input_is(input, "jwt"))
        return read_jwt(input, arena, err);
    if (input_is(input, "header")) {
        Request *request = ARENA_NEW(arena, Request);
        arena_tie(&request->arena, arena);
        authorization = input_text(input, 1, arena);
        return read_header(request, err);
    }
    read_text(input->parts[1]);
    return OK;
}
