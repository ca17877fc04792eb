// The access tokens that this server gives out. The database has only their digests, so neither it
// nor a backup lets anyone in. Safe from any thread.
#pragma once
#include "base/cache.h"
#include "server/db/db.h"

typedef struct Tokens {
    Db *db;
    Cache *known; // So that a token in use costs neither a digest nor a query.
    // Salts the digests of root's tokens, so that they end when the credential changes. Or NULL.
    const char *root_credential;
} Tokens;

// *out lives in `arena`, and is durable.
MUST_USE Status token_issue(const Tokens *tokens, int64_t secret_id, int64_t expires_ms,
                            Arena *arena, const char **out, Error *err);

typedef struct Token {
    int64_t secret_id, expires_ms;
} Token;

// ERR_UNAUTHENTICATED unless it was given out and has not expired. Its secret may have ended.
MUST_USE Status token_find(const Tokens *tokens, const char *text, Arena *arena, Token *out,
                           Error *err);
MUST_USE Status token_refuse(Error *err); // The same in words, whatever the cause.
