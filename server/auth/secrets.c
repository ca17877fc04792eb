#include "server/auth/secrets.h"

#include "base/random.h"
#include "base/text.h"

#include <assert.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#define RANDOM_BYTES 32

static const char *in_hex(Bytes bytes, Arena *arena)
{
    Buffer hex = {0};
    hex_append(&hex, bytes);
    return (const char *)buffer_move(&hex, arena).data;
}

const char *secret_salt_new(Arena *arena)
{
    uint8_t bytes[RANDOM_BYTES];
    random_bytes(bytes, sizeof bytes);
    return in_hex(bytes_at(bytes, sizeof bytes), arena);
}

const char *secret_text_new(const char *prefix, int64_t secret_id, Arena *arena)
{
    return arena_printf(arena, "%s%" PRId64 "_%s", prefix, secret_id, secret_salt_new(arena));
}

bool secret_text_id(const char *text, const char *prefix, int64_t *out)
{
    if (!text_starts_with(text, prefix))
        return false;
    const char *id = text + strlen(prefix);
    return text_to_int64(bytes_at(id, strcspn(id, "_")), out);
}

const char *secret_digest(const char *salt, const char *text, Arena *arena)
{
    SCOPED(buffer_free) Buffer salted = {0};
    buffer_append(&salted, salt, strlen(salt) + 1);
    buffer_append_text(&salted, text);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    const uint8_t *done = SHA256(salted.data, salted.size, digest);
    assert(done);
    return in_hex(bytes_at(digest, sizeof digest), arena);
}

bool secret_matches(const char *text, const char *salt, const char *digest)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *given = secret_digest(salt, text, &scratch);
    return strlen(digest) == strlen(given) && CRYPTO_memcmp(given, digest, strlen(given)) == 0;
}
