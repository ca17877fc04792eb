#include "server/auth/roster.h"

#include "base/lock.h"
#include "base/shared.h"
#include "base/text.h"
#include "server/db/counters.h"

#include <stdatomic.h>
#include <stdlib.h>

#define VERSION_COUNTER "roster"
#define COMMIT_MS_MAX MINUTE_MS

struct Rosters {
    Db *db;
    pthread_mutex_t loading;
    pthread_mutex_t mutex; // For `current`.
    const Roster *current;
    _Atomic int64_t checked_ms;
    // A version that a transaction here is making, and until when it may still land.
    _Atomic int64_t awaited, awaited_until_ms;
};

const char *privilege_name(Privilege privilege)
{
    static const char *const names[] = {"none", "read", "write", "manage", "branch", "merge"};
    return names[privilege];
}

const Secret *roster_live_secret(const Roster *roster, int64_t id)
{
    const Secret *secret = map_get(&roster->secrets, bytes_at(&id, sizeof id));
    return secret && secret->expires_ms > clock_now_ms() ? secret : NULL;
}

const Grant *roster_grant(const Roster *roster, const char *id)
{
    int64_t number;
    if (!text_to_int64(bytes_of(id), &number))
        return NULL;
    for (size_t i = 0; i < roster->grants.count; i++)
        if (roster->grants.items[i]->id == number)
            return roster->grants.items[i];
    return NULL;
}

// One statement, so that it sees one state. Each kind of row refers only to kinds before it.
enum {
    ROW_VERSION,
    ROW_ROLE,
    ROW_PRINCIPAL,
    ROW_MEMBER,
    ROW_SECRET,
    ROW_GRANT
};
enum {
    KIND,
    ID,
    NAME,
    OTHER,
    FIRST,
    SECOND,
    NUMBER,
    CREATED
};
#define SELECT_ROSTER                                                                              \
    "SELECT 0, last, name, name, name, name, last, last FROM counters WHERE name = $1"             \
    " UNION ALL SELECT 1, 0, name, NULL, NULL, NULL, 0, created_ms FROM roles"                     \
    " UNION ALL SELECT 2, 0, name, NULL, NULL, NULL, 0, created_ms FROM principals"                \
    " UNION ALL SELECT 3, 0, principal, role, NULL, NULL, 0, 0 FROM memberships"                   \
    " UNION ALL SELECT 4, id, principal, NULL, salt, digest, expires_ms, created_ms FROM secrets"  \
    " UNION ALL SELECT 5, id, principal, role, namespace, uuid, privilege, created_ms FROM grants" \
    " ORDER BY 1, 2, 3, 4"

static void add_secret(Roster *roster, Principal *principal, const DbValue *row, Arena *arena)
{
    Secret *secret = ARENA_NEW(arena, Secret);
    *secret = (Secret){row[ID].integer, row[CREATED].integer, row[NUMBER].integer,
                       principal,       row[FIRST].text,      row[SECOND].text};
    map_put(&roster->secrets, bytes_at(&secret->id, sizeof secret->id), secret, arena);
    VEC_PUSH(arena, principal->secrets, secret);
}

static void add_grant(Roster *roster, Holdings *holdings, const DbValue *row, Arena *arena)
{
    Grant *grant = ARENA_NEW(arena, Grant);
    *grant = (Grant){.id = row[ID].integer,
                     .created_ms = row[CREATED].integer,
                     .principal = row[NAME].text,
                     .role = row[OTHER].text,
                     .privilege = (Privilege)row[NUMBER].integer,
                     .namespace = row[FIRST].text,
                     .uuid = row[SECOND].text};
    VEC_PUSH(arena, roster->grants, grant);
    holdings->may_branch |= grant->privilege == PRIVILEGE_BRANCH;
    holdings->may_merge |= grant->privilege == PRIVILEGE_MERGE;
    if (grant->privilege > PRIVILEGE_MANAGE)
        return;
    MapEntry *entry = grant->uuid
                          ? map_entry(&holdings->by_uuid, bytes_of(grant->uuid), arena)
                          : map_entry(&holdings->by_namespace, bytes_of(grant->namespace), arena);
    const Grant *other = entry->value;
    if (!other || other->privilege < grant->privilege)
        entry->value = grant;
}

static void *find(const Map *map, DbValue name)
{
    return name.kind == DB_TEXT ? map_get(map, bytes_of(name.text)) : NULL;
}

static void add_row(Roster *roster, const DbValue *row, Arena *arena)
{
    const int64_t kind = row[KIND].integer;
    Principal *principal = find(&roster->principals, row[NAME]);
    Role *role = find(&roster->roles, row[OTHER]);
    if (kind == ROW_VERSION) {
        roster->version = row[ID].integer;
    } else if (kind == ROW_ROLE) {
        role = ARENA_NEW(arena, Role);
        *role = (Role){.name = row[NAME].text, .created_ms = row[CREATED].integer};
        map_put(&roster->roles, bytes_of(role->name), role, arena);
    } else if (kind == ROW_PRINCIPAL) {
        principal = ARENA_NEW(arena, Principal);
        *principal = (Principal){.name = row[NAME].text, .created_ms = row[CREATED].integer};
        map_put(&roster->principals, bytes_of(principal->name), principal, arena);
    } else if (kind == ROW_MEMBER && principal && role) {
        VEC_PUSH(arena, principal->roles, role);
    } else if (kind == ROW_SECRET && principal) {
        add_secret(roster, principal, row, arena);
    } else if (kind == ROW_GRANT && (principal || role)) {
        add_grant(roster, principal ? &principal->holdings : &role->holdings, row, arena);
    }
}

static const Roster *hold_current(Rosters *rosters, Arena *arena)
{
    LOCKED(&rosters->mutex);
    return shared_hold(rosters->current, arena);
}

static void set_current(Rosters *rosters, const Roster *roster)
{
    LOCKED(&rosters->mutex);
    shared_retain(roster);
    shared_release(rosters->current);
    rosters->current = roster;
}

static Status load(Rosters *rosters, int64_t version, Arena *arena, const Roster **out, Error *err)
{
    LOCKED(&rosters->loading);
    *out = hold_current(rosters, arena);
    if ((*out)->version >= version)
        return OK;
    Roster *roster = SHARED_IN(arena, Roster);
    DbRows rows;
    TRY(db_read(rosters->db, SQL(SELECT_ROSTER, db_text(VERSION_COUNTER)), shared_arena(roster),
                &rows, err));
    for (size_t i = 0; i < rows.count; i++)
        add_row(roster, rows.items[i], shared_arena(roster));
    set_current(rosters, roster);
    *out = roster;
    return OK;
}

Status rosters_get(Rosters *rosters, bool fresh, Arena *arena, const Roster **out, Error *err)
{
    const int64_t now_ms = clock_steady_ms(), checked_ms = rosters->checked_ms;
    *out = hold_current(rosters, arena);
    if (!fresh && now_ms - checked_ms < ROSTER_STALE_MS &&
        ((*out)->version >= rosters->awaited || now_ms > rosters->awaited_until_ms))
        return OK;
    DbRows rows;
    TRY(db_read(rosters->db,
                SQL("SELECT last FROM counters WHERE name = $1", db_text(VERSION_COUNTER)), arena,
                &rows, err));
    if (rows.count && rows.items[0][0].integer > (*out)->version)
        TRY(load(rosters, rows.items[0][0].integer, arena, out, err));
    rosters->checked_ms = now_ms;
    return OK;
}

Status rosters_outdate(Rosters *rosters, Txn *txn, Error *err)
{
    int64_t version;
    TRY(counter_next(txn, VERSION_COUNTER, &version, err));
    rosters->awaited_until_ms = clock_steady_ms() + COMMIT_MS_MAX;
    rosters->awaited = version;
    return OK;
}

Rosters *rosters_open(Db *db)
{
    Rosters *rosters = heap_alloc(1, sizeof *rosters);
    rosters->db = db;
    pthread_mutex_init(&rosters->loading, NULL);
    pthread_mutex_init(&rosters->mutex, NULL);
    rosters->current = SHARED_NEW(Roster);
    rosters->checked_ms = -ROSTER_STALE_MS;
    return rosters;
}

void rosters_close(Rosters *rosters)
{
    if (!rosters)
        return;
    shared_release(rosters->current);
    pthread_mutex_destroy(&rosters->mutex);
    pthread_mutex_destroy(&rosters->loading);
    free(rosters);
}
