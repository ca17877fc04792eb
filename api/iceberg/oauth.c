// The token route: OAuth2's client credentials (RFC 6749) and token exchange (RFC 8693).
#include "api/iceberg/handlers.h"

#include "api/gate.h"
#include "base/text.h"
#include "server/auth/secrets.h"

#define EXCHANGE "urn:ietf:params:oauth:grant-type:token-exchange"
#define ACCESS_TOKEN "urn:ietf:params:oauth:token-type:access_token"

// *out is NULL for a field that is absent or empty.
static Status read_field(Request *request, const char *name, const char **out, Error *err)
{
    const Strings pairs = text_split((const char *)request->body.data, '&', &request->arena);
    const char *start = arena_printf(&request->arena, "%s=", name);
    *out = NULL;
    for (size_t i = 0; i < pairs.count; i++) {
        const char *pair = pairs.items[i];
        if (text_starts_with(pair, start) && pair[strlen(start)] &&
            !url_decode(bytes_of(pair + strlen(start)), true, &request->arena, out))
            return FAIL(err, ERR_INVALID, "%s is not percent-encoded UTF-8", name);
    }
    return OK;
}

// Clients that are asking for a new token also send their old one, which is passed over.
static Status read_client(Request *request, Proof *out, Error *err)
{
    *out = (Proof){0};
    TRY(read_field(request, "client_id", &out->name, err));
    TRY(read_field(request, "client_secret", &out->secret, err));
    Proof header;
    Error ignored;
    if (!out->secret && gate_read_proof(request, &header, &ignored) == OK && header.secret)
        *out = header;
    return OK;
}

// Java refreshes a token by exchanging it. Once it has expired, Java adds its credential, which
// alone would get it a token. Any other subject stands for itself, and is never the client.
static Status read_proof(Request *request, Proof *out, Error *err)
{
    const char *type, *subject;
    TRY(read_field(request, "grant_type", &type, err));
    TRY(read_field(request, "subject_token", &subject, err));
    TRY(read_client(request, out, err));
    if (text_equal(type, "client_credentials"))
        return out->secret ? OK : FAIL(err, ERR_UNAUTHENTICATED, "client_secret is missing");
    if (!text_equal(type, EXCHANGE))
        return FAIL(err, type ? ERR_UNSUPPORTED : ERR_INVALID,
                    "The form's grant_type must be client_credentials or " EXCHANGE);
    if (!subject)
        return FAIL(err, ERR_INVALID, "subject_token is missing");
    if (!out->secret || !text_starts_with(subject, TOKEN_PREFIX))
        *out = (Proof){.token = subject};
    return OK;
}

static Status grant_token(Request *request, Proof *proof, Error *err)
{
    Auth *auth = api_server(request)->auth;
    if (!auth->is_on)
        return FAIL(err, ERR_INVALID, "Authentication is off here: connect with no credential");
    TRY(read_proof(request, proof, err));
    TRY(gate_identify(request, proof, true, err));
    // An outside token comes back as it is, so that nothing outlives what its issuer allowed.
    const char *token = proof->token;
    int64_t expires_ms = request->caller->expires_ms;
    if (request->caller->secret_id != NO_SECRET_ID)
        TRY(auth_issue(auth, request->caller, &request->arena, &token, &expires_ms, err));
    const int64_t seconds = (expires_ms - clock_now_ms() + SECOND_MS / 2) / SECOND_MS;
    reply_json(request, 200,
               json_pack("{sssssIss}", "access_token", token, "token_type", "bearer", "expires_in",
                         (json_int_t)MIN(seconds, INT32_MAX), "issued_token_type", ACCESS_TOKEN));
    reply_header(request, "Cache-Control", "no-store");
    return OK;
}

Status get_token(Request *request, Error *err)
{
    Proof proof = {0};
    const Status status = grant_token(request, &proof, err);
    request->reply.oauth_error = status == ERR_INVALID           ? "invalid_request"
                                 : status == ERR_UNSUPPORTED     ? "unsupported_grant_type"
                                 : status == ERR_THROTTLED       ? "invalid_client"
                                 : status != ERR_UNAUTHENTICATED ? NULL
                                 : proof.token                   ? "invalid_grant"
                                                                 : "invalid_client";
    return status == ERR_UNSUPPORTED ? ERR_INVALID : status;
}
