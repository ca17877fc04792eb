#include "server/auth/auth.h"

#include "base/text.h"
#include "server/auth/secrets.h"

#include <stdlib.h>

#define FAILURE_BURST 10
#define FAILURE_INTERVAL_SECONDS 6 // As the Retry-After of a 429 says.
#define TOKEN_CACHE_BYTES ((size_t)16 << 20)

static void add_role(Caller *caller, const Role *role, Arena *arena)
{
    VEC_PUSH(arena, caller->roles, role);
    VEC_PUSH(arena, caller->holdings, &role->holdings);
}

// False if the secret has ended.
static bool stand_on(const Auth *auth, int64_t secret_id, Arena *arena, Caller *caller)
{
    caller->secret_id = secret_id;
    if (secret_id == ROOT_SECRET_ID) {
        caller->name = auth->root_name;
        return caller->is_unrestricted = auth->root_name != NULL;
    }
    const Secret *secret = roster_live_secret(caller->roster, secret_id);
    if (!secret)
        return false;
    const Principal *principal = secret->principal;
    caller->name = principal->name;
    VEC_PUSH(arena, caller->holdings, &principal->holdings);
    for (size_t i = 0; i < principal->roles.count; i++)
        add_role(caller, principal->roles.items[i], arena);
    return true;
}

static Status by_outside_token(Auth *auth, const char *text, Arena *arena, Caller *caller,
                               Error *err)
{
    const Outsider *outsider;
    TRY(oidc_verify(auth->oidc, text, arena, &outsider, err));
    caller->name = outsider->name;
    caller->secret_id = NO_SECRET_ID;
    caller->expires_ms = outsider->expires_ms;
    for (size_t i = 0; i < outsider->roles.count; i++) {
        const Role *role = map_get(&caller->roster->roles, bytes_of(outsider->roles.items[i]));
        if (role)
            add_role(caller, role, arena);
    }
    return OK;
}

static Status by_token(Auth *auth, const char *text, Arena *arena, Caller *caller, Error *err)
{
    if (auth->oidc && !text_starts_with(text, TOKEN_PREFIX))
        return by_outside_token(auth, text, arena, caller, err);
    Token token;
    TRY(token_find(&auth->tokens, text, arena, &token, err));
    caller->expires_ms = token.expires_ms;
    return stand_on(auth, token.secret_id, arena, caller) ? OK : token_refuse(err);
}

static int64_t find_secret(const Auth *auth, const Roster *roster, const Proof *proof)
{
    if (auth->root_name && secret_matches(proof->secret, auth->root_salt, auth->root_digest) &&
        (!proof->name || text_equal(proof->name, auth->root_name)))
        return ROOT_SECRET_ID;
    int64_t id;
    const Secret *secret =
        secret_text_id(proof->secret, SECRET_PREFIX, &id) ? roster_live_secret(roster, id) : NULL;
    return secret && secret_matches(proof->secret, secret->salt, secret->digest) &&
                   (!proof->name || text_equal(proof->name, secret->principal->name))
               ? id
               : NO_SECRET_ID;
}

// Counted by name and address together, so that nobody can lock a principal out from elsewhere.
static Status by_secret(Auth *auth, const Proof *proof, bool is_last_try, Arena *arena,
                        Caller *caller, Error *err)
{
    const Bytes key =
        bytes_of(arena_printf(arena, "%s %s", proof->address, proof->name ? proof->name : ""));
    const bool is_right = stand_on(auth, find_secret(auth, caller->roster, proof), arena, caller);
    if (is_right || !is_last_try ? throttle_wait_ms(auth->failures, key)
                                 : throttle_take(auth->failures, key))
        return FAIL(err, ERR_THROTTLED, "Too many wrong credentials: try again in %d seconds",
                    FAILURE_INTERVAL_SECONDS);
    return is_right ? OK : FAIL(err, ERR_UNAUTHENTICATED, "The client id or the secret is wrong");
}

Status auth_identify(Auth *auth, const Proof *proof, bool fresh, Arena *arena, Caller *out,
                     Error *err)
{
    for (;; fresh = true) {
        Caller caller = {.expires_ms = NEVER_MS};
        TRY(rosters_get(auth->rosters, fresh, arena, &caller.roster, err));
        const Status status = proof->token ? by_token(auth, proof->token, arena, &caller, err)
                                           : by_secret(auth, proof, fresh, arena, &caller, err);
        if (status == OK)
            *out = caller;
        if (status != ERR_UNAUTHENTICATED || fresh)
            return status;
    }
}

Status auth_issue(Auth *auth, const Caller *caller, Arena *arena, const char **out,
                  int64_t *out_expires_ms, Error *err)
{
    const Secret *secret = roster_live_secret(caller->roster, caller->secret_id);
    *out_expires_ms = clock_after(clock_now_ms(), auth->token_lifetime_ms);
    if (secret)
        *out_expires_ms = MIN(*out_expires_ms, secret->expires_ms);
    return token_issue(&auth->tokens, caller->secret_id, *out_expires_ms, arena, out, err);
}

static Status set_root(Auth *auth, const char *credential, Error *err)
{
    const char *colon = strchr(credential, ':');
    if (!colon || colon == credential || !colon[1] || !utf8_valid(bytes_of(credential)))
        return FAIL(err, ERR_INVALID, "the root credential must be ID:SECRET");
    auth->root_name =
        arena_string(&auth->arena, bytes_at(credential, (size_t)(colon - credential)));
    auth->root_salt = secret_salt_new(&auth->arena);
    auth->root_digest = secret_digest(auth->root_salt, colon + 1, &auth->arena);
    auth->tokens.root_credential = arena_strdup(&auth->arena, credential);
    return OK;
}

static Status open_parts(Auth *auth, Db *db, const AuthOptions *options, Error *err)
{
    if (options->root_credential)
        TRY(set_root(auth, options->root_credential, err));
    if (options->oidc.issuer)
        TRY(oidc_open(&options->oidc, &auth->oidc, err));
    return audit_open(db, options->audit_lifetime_ms, &auth->audit, err);
}

Status auth_open(Catalog *catalog, const AuthOptions *options, Auth **out, Error *err)
{
    Auth *auth = heap_alloc(1, sizeof *auth);
    *auth = (Auth){.is_on = options->is_on,
                   .token_lifetime_ms = options->token_lifetime_ms,
                   .rosters = rosters_open(catalog->db),
                   .tokens = {catalog->db, cache_open(TOKEN_CACHE_BYTES), NULL},
                   .failures = throttle_open(FAILURE_BURST, FAILURE_INTERVAL_SECONDS * SECOND_MS)};
    const Status status = open_parts(auth, catalog->db, options, err);
    if (status != OK) {
        auth_close(auth);
        return status;
    }
    grants_subscribe(catalog, auth->rosters);
    *out = auth;
    return OK;
}

void auth_close(Auth *auth)
{
    if (!auth)
        return;
    audit_close(auth->audit);
    oidc_close(auth->oidc);
    throttle_close(auth->failures);
    cache_close(auth->tokens.known);
    rosters_close(auth->rosters);
    arena_release(&auth->arena);
    free(auth);
}
