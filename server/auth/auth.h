// Who is calling. Threads may share an Auth. A caller who cannot be identified is
// ERR_UNAUTHENTICATED, and no error quotes a secret or a token.
#pragma once
#include "server/auth/access.h"
#include "server/auth/accounts.h"
#include "server/auth/oidc.h"
#include "server/auth/throttle.h"
#include "server/auth/tokens.h"

#define GENERATED_ROOT_NAME "root"

typedef struct AuthOptions {
    bool is_on;
    const char *root_credential; // ID:SECRET, or NULL. It is never stored.
    int64_t token_lifetime_ms, audit_lifetime_ms;
    OidcOptions oidc;
} AuthOptions;

typedef struct Auth {
    Arena arena;
    bool is_on;
    const char *root_name, *root_salt, *root_digest; // Or NULL.
    int64_t token_lifetime_ms;
    Rosters *rosters;
    Tokens tokens;
    Throttle *failures;
    Oidc *oidc; // Or NULL.
    Audit *audit;
} Auth;

// Copies the options, and borrows the catalog, which threads must not share yet. The caller owns
// *out until auth_close().
MUST_USE Status auth_open(Catalog *catalog, const AuthOptions *options, Auth **out, Error *err);
void auth_close(Auth *auth); // Accepts NULL.

// A token, or else a secret. Borrowed for the call.
typedef struct Proof {
    const char *token;
    const char *name, *secret; // The name may be NULL.
    const char *address;       // Of the client.
} Proof;

// With `fresh`, what other servers have just changed counts too. After too many wrong secrets for
// one name from one address, even the right one is ERR_THROTTLED for a while.
MUST_USE Status auth_identify(Auth *auth, const Proof *proof, bool fresh, Arena *arena, Caller *out,
                              Error *err);

// A new token, in `arena`, for a caller that stands on a secret. It ends no later than that.
MUST_USE Status auth_issue(Auth *auth, const Caller *caller, Arena *arena, const char **out,
                           int64_t *out_expires_ms, Error *err);
