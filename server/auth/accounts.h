// Changes to principals, their secrets, roles and grants; a Roster shows them. Each is durable,
// with its entry in the audit log, when it returns OK. A name that is missing is ERR_NOT_FOUND and
// one that is taken ERR_EXISTS. Safe from any thread.
#pragma once
#include "server/auth/audit.h"
#include "server/auth/roster.h"
#include "server/catalog/entries.h"

typedef struct Accounts {
    Db *db;
    Rosters *rosters;
    AuditEntry entry; // Who acts, and by which request.
} Accounts;

// *out_secret, in `arena`, is not kept and cannot be shown again.
MUST_USE Status principal_create(const Accounts *accounts, const char *name, Strings roles,
                                 Arena *arena, const char **out_secret, Error *err);
// Its earlier secrets, and the tokens that stand on them, last for `grace_ms` at most.
MUST_USE Status principal_rotate(const Accounts *accounts, const char *name, int64_t grace_ms,
                                 Arena *arena, const char **out_secret, Error *err);
// Ends all of its secrets and tokens. It keeps its roles and grants.
MUST_USE Status principal_revoke(const Accounts *accounts, const char *name, Error *err);
MUST_USE Status principal_delete(const Accounts *accounts, const char *name, Error *err);
// Both ways, doing it twice is no fault.
MUST_USE Status principal_set_role(const Accounts *accounts, const char *name, const char *role,
                                   bool is_member, Error *err);

// Makes a principal that manages the catalog, unless one has the name: then *out_secret is NULL.
MUST_USE Status principal_create_root(const Accounts *accounts, const char *name, Arena *arena,
                                      const char **out_secret, Error *err);

MUST_USE Status role_create(const Accounts *accounts, const char *name, Error *err);
MUST_USE Status role_delete(const Accounts *accounts, const char *name, Error *err);

// Takes the holder and the privilege from `grant`, and fills in the rest, in `arena`. `on` is a
// table, a view or a function; or with no name, a namespace or "" for the catalog. Granting the
// same again gives the same grant.
MUST_USE Status grant_create(const Accounts *accounts, EntryKey on, Arena *arena, Grant *grant,
                             Error *err);
MUST_USE Status grant_delete(const Accounts *accounts, const Grant *grant, Error *err);

// Makes grants end with what they are on, so that nothing later inherits them by taking its name.
void grants_subscribe(Catalog *catalog, Rosters *rosters);
