#include "server/auth/tokens.h"

#include "server/auth/access.h"
#include "server/auth/secrets.h"

static const char *digest_of(const Tokens *tokens, int64_t secret_id, const char *text,
                             Arena *arena)
{
    const char *root = secret_id == ROOT_SECRET_ID ? tokens->root_credential : NULL;
    return secret_digest(root ? root : "", text, arena);
}

Status token_issue(const Tokens *tokens, int64_t secret_id, int64_t expires_ms, Arena *arena,
                   const char **out, Error *err)
{
    *out = secret_text_new(TOKEN_PREFIX, secret_id, arena);
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(tokens->db, &txn, err));
    TRY(txn_execute(&txn, SQL("DELETE FROM tokens WHERE expires_ms < $1", db_int(clock_now_ms())),
                    NULL, err));
    TRY(txn_execute(&txn,
                    SQL("INSERT INTO tokens (digest, expires_ms) VALUES ($1, $2)",
                        db_text(digest_of(tokens, secret_id, *out, arena)), db_int(expires_ms)),
                    NULL, err));
    return txn_commit(&txn, err);
}

Status token_refuse(Error *err)
{
    return FAIL(err, ERR_UNAUTHENTICATED,
                "The token has expired, was revoked or is not this server's: get a new one from "
                "/v1/oauth/tokens");
}

static Status look_up(const Tokens *tokens, const char *text, Arena *arena, const Token **out,
                      Error *err)
{
    int64_t secret_id;
    if (!secret_text_id(text, TOKEN_PREFIX, &secret_id))
        return token_refuse(err);
    DbRows rows;
    TRY(db_read(tokens->db,
                SQL("SELECT expires_ms FROM tokens WHERE digest = $1",
                    db_text(digest_of(tokens, secret_id, text, arena))),
                arena, &rows, err));
    if (!rows.count)
        return token_refuse(err);
    Token *token = SHARED_IN(arena, Token);
    *token = (Token){secret_id, rows.items[0][0].integer};
    cache_put(tokens->known, bytes_of(text), token);
    *out = token;
    return OK;
}

Status token_find(const Tokens *tokens, const char *text, Arena *arena, Token *out, Error *err)
{
    // The cache compares texts only where their seeded hashes agree, so its time gives no hint.
    const Token *token = cache_get(tokens->known, bytes_of(text), arena);
    if (!token)
        TRY(look_up(tokens, text, arena, &token, err));
    *out = *token;
    return token->expires_ms > clock_now_ms() ? OK : token_refuse(err);
}
