// Tokens from an outside OpenID Connect issuer. Threads may share an Oidc. It asks only the
// addresses that the operator or the issuer gave, never one that a token names.
#pragma once
#include "base/arena.h"

typedef struct OidcOptions {
    const char *issuer, *audience;
    const char *keys_url; // NULL: the one that the issuer publishes.
    const char *ca_file;  // Or NULL.
    // A claim's name or, where none has that name, a path into one, with dots.
    const char *name_claim, *roles_claim;
} OidcOptions;

typedef struct Oidc Oidc;

// Copies the options and makes no request. The caller owns *out until oidc_close().
MUST_USE Status oidc_open(const OidcOptions *options, Oidc **out, Error *err);
void oidc_close(Oidc *oidc); // Accepts NULL.

typedef struct Outsider {
    const char *name; // Starts with "oidc:", as no principal's can.
    Strings roles;
    int64_t expires_ms;
} Outsider;

// *out is held by `arena`. A token that is not good is ERR_UNAUTHENTICATED, and one that cannot be
// judged because the issuer does not answer is ERR_UNAVAILABLE.
MUST_USE Status oidc_verify(Oidc *oidc, const char *token, Arena *arena, const Outsider **out,
                            Error *err);
