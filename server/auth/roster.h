// Every principal, secret, role and grant, in memory, so that judging a request costs no query.
// A Roster is an immutable shared object, and threads may share the Rosters that hand it out.
//
// 1. A change made through this server holds for every request that starts after its reply.
// 2. One made through another server holds here within ROSTER_STALE_MS, and at once for a caller
//    that asks for a fresh roster, as all do before they refuse a request.
#pragma once
#include "base/clock.h"
#include "base/map.h"
#include "server/db/db.h"

#define ROSTER_STALE_MS SECOND_MS

// Up to manage, each includes those before it. The database holds the numbers.
typedef enum Privilege {
    PRIVILEGE_NONE,
    PRIVILEGE_READ,
    PRIVILEGE_WRITE,
    PRIVILEGE_MANAGE,
    // These are only on the catalog, stand alone, and come with managing it.
    PRIVILEGE_BRANCH, // Make catalog branches and tags, and delete one's own.
    PRIVILEGE_MERGE,
} Privilege;

const char *privilege_name(Privilege privilege);

typedef struct Grant {
    int64_t id, created_ms;
    const char *principal, *role; // One of them is NULL.
    Privilege privilege;
    // On a namespace, "" being the whole catalog; or else on a table, a view or a function.
    const char *namespace, *uuid;
} Grant;

// What was granted to one principal or role: each map leads to the strongest Grant.
typedef struct Holdings {
    Map by_namespace, by_uuid;
    bool may_branch, may_merge;
} Holdings;

typedef struct Role {
    const char *name;
    int64_t created_ms;
    Holdings holdings;
} Role;

typedef struct Principal {
    const char *name;
    int64_t created_ms;
    Holdings holdings;
    VEC(const Role *) roles;
    VEC(const struct Secret *) secrets; // Oldest first.
} Principal;

typedef struct Secret {
    int64_t id, created_ms, expires_ms; // NEVER_MS until it is rotated.
    const Principal *principal;
    const char *salt, *digest;
} Secret;

typedef struct Roster {
    int64_t version;
    Map principals, roles; // By name, and in its order.
    Map secrets;
    VEC(const Grant *) grants; // By id.
} Roster;

const Secret *roster_live_secret(const Roster *roster, int64_t id); // Or NULL.
const Grant *roster_grant(const Roster *roster, const char *id);    // Or NULL.

typedef struct Rosters Rosters;

Rosters *rosters_open(Db *db);        // Borrows it.
void rosters_close(Rosters *rosters); // Accepts NULL.

// *out is held by `arena`.
MUST_USE Status rosters_get(Rosters *rosters, bool fresh, Arena *arena, const Roster **out,
                            Error *err);
// Call it in each transaction that changes what a roster holds.
MUST_USE Status rosters_outdate(Rosters *rosters, Txn *txn, Error *err);
