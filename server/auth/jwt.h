// JSON Web Tokens that are signed with a public-key algorithm, and the key sets that check them
// (RFC 7515, 7517, 7518 and 8037). No shared-secret algorithm is known here, so a token cannot
// choose to be checked with a public key as its password. Safe from any thread.
#pragma once
#include "base/json.h"

typedef struct Jwt {
    const struct JwtAlgorithm *algorithm;
    const char *key_id;   // Or NULL.
    const json_t *claims; // Not to be believed before jwt_is_signed().
    Bytes signed_text, signature;
} Jwt;

// Fails with ERR_UNAUTHENTICATED. *out borrows from `text` and `arena`.
MUST_USE Status jwt_parse(const char *text, Arena *arena, Jwt *out, Error *err);

typedef VEC(const struct JwtKey *) JwtKeys;

// The keys of a set that may sign; any others are passed over. They are held by `arena`.
JwtKeys jwt_keys_from_json(const json_t *set, Arena *arena);
bool jwt_is_signed(const Jwt *jwt, JwtKeys keys);
