#include "server/auth/accounts.h"

#include "base/text.h"
#include "server/auth/secrets.h"
#include "server/db/counters.h"

#include <inttypes.h>

static Status commit(const Accounts *accounts, Txn *txn, const char *detail, Error *err)
{
    AuditEntry entry = accounts->entry;
    entry.outcome = AUDIT_CHANGED;
    entry.detail = detail;
    TRY(audit_record(txn, &entry, err));
    TRY(rosters_outdate(accounts->rosters, txn, err));
    return txn_commit(txn, err);
}

static Status need_row(Txn *txn, Statement query, const char *noun, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(txn_query(txn, query, &scratch, &rows, err));
    return rows.count
               ? OK
               : FAIL(err, ERR_NOT_FOUND, "%s does not exist: %.255s", noun, query.values[0].text);
}

static Status need_principal(Txn *txn, const char *name, Error *err)
{
    return need_row(txn, SQL("SELECT 1 FROM principals WHERE name = $1", db_text(name)),
                    "Principal", err);
}

static Status need_role(Txn *txn, const char *name, Error *err)
{
    return need_row(txn, SQL("SELECT 1 FROM roles WHERE name = $1", db_text(name)), "Role", err);
}

// The name is the statement's first value.
static Status insert_named(Txn *txn, Statement insert, const char *noun, Error *err)
{
    const char *name = insert.values[0].text, *fault = name_fault(name);
    if (fault)
        return FAIL(err, ERR_INVALID, "Invalid name \"%.255s\": %s", name, fault);
    int64_t added;
    TRY(txn_execute(txn, insert, &added, err));
    return added ? OK : FAIL(err, ERR_EXISTS, "%s already exists: %s", noun, name);
}

// ---- Principals ----

static Status add_secret(Txn *txn, const char *name, Arena *arena, const char **out, Error *err)
{
    int64_t id;
    TRY(counter_next(txn, "secrets", &id, err));
    const char *salt = secret_salt_new(arena);
    *out = secret_text_new(SECRET_PREFIX, id, arena);
    return txn_execute(txn,
                       SQL("INSERT INTO secrets (id, principal, salt, digest, created_ms,"
                           " expires_ms) VALUES ($1, $2, $3, $4, $5, $6)",
                           db_int(id), db_text(name), db_text(salt),
                           db_text(secret_digest(salt, *out, arena)), db_int(clock_now_ms()),
                           db_int(NEVER_MS)),
                       NULL, err);
}

static Status end_secrets(Txn *txn, const char *name, int64_t grace_ms, Error *err)
{
    const int64_t now_ms = clock_now_ms();
    TRY(need_principal(txn, name, err));
    TRY(txn_execute(txn,
                    SQL("UPDATE secrets SET expires_ms = $2"
                        " WHERE principal = $1 AND expires_ms > $2",
                        db_text(name), db_int(clock_after(now_ms, grace_ms))),
                    NULL, err));
    return txn_execute(txn,
                       SQL("DELETE FROM secrets WHERE principal = $1 AND expires_ms <= $2",
                           db_text(name), db_int(now_ms)),
                       NULL, err);
}

static Status add_membership(Txn *txn, const char *name, const char *role, Error *err)
{
    TRY(need_role(txn, role, err));
    return txn_execute(txn,
                       SQL("INSERT INTO memberships (principal, role) VALUES ($1, $2)"
                           " ON CONFLICT DO NOTHING",
                           db_text(name), db_text(role)),
                       NULL, err);
}

static Status add_principal(Txn *txn, const char *name, Arena *arena, const char **out_secret,
                            Error *err)
{
    if (strchr(name, ':'))
        return FAIL(err, ERR_INVALID,
                    "Invalid name \"%.255s\": in a credential, a colon ends the name", name);
    TRY(insert_named(txn,
                     SQL("INSERT INTO principals (name, created_ms) VALUES ($1, $2)"
                         " ON CONFLICT DO NOTHING",
                         db_text(name), db_int(clock_now_ms())),
                     "Principal", err));
    return add_secret(txn, name, arena, out_secret, err);
}

Status principal_create(const Accounts *accounts, const char *name, Strings roles, Arena *arena,
                        const char **out_secret, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    SCOPED(buffer_free) Buffer detail = {0};
    TRY(txn_begin(accounts->db, &txn, err));
    TRY(add_principal(&txn, name, arena, out_secret, err));
    buffer_printf(&detail, "principal %s", name);
    for (size_t i = 0; i < roles.count; i++) {
        TRY(add_membership(&txn, name, roles.items[i], err));
        buffer_printf(&detail, ", in role %s", roles.items[i]);
    }
    return commit(accounts, &txn, buffer_string(&detail), err);
}

Status principal_rotate(const Accounts *accounts, const char *name, int64_t grace_ms, Arena *arena,
                        const char **out_secret, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(accounts->db, &txn, err));
    TRY(end_secrets(&txn, name, grace_ms, err));
    TRY(add_secret(&txn, name, arena, out_secret, err));
    return commit(accounts, &txn, arena_printf(arena, "grace of %" PRId64 " ms", grace_ms), err);
}

Status principal_revoke(const Accounts *accounts, const char *name, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(accounts->db, &txn, err));
    TRY(end_secrets(&txn, name, 0, err));
    return commit(accounts, &txn, NULL, err);
}

Status principal_delete(const Accounts *accounts, const char *name, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(accounts->db, &txn, err));
    TRY(end_secrets(&txn, name, 0, err));
    TRY(txn_execute(&txn, SQL("DELETE FROM grants WHERE principal = $1", db_text(name)), NULL,
                    err));
    TRY(txn_execute(&txn, SQL("DELETE FROM memberships WHERE principal = $1", db_text(name)), NULL,
                    err));
    TRY(txn_execute(&txn, SQL("DELETE FROM principals WHERE name = $1", db_text(name)), NULL, err));
    return commit(accounts, &txn, NULL, err);
}

Status principal_set_role(const Accounts *accounts, const char *name, const char *role,
                          bool is_member, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(accounts->db, &txn, err));
    TRY(need_principal(&txn, name, err));
    TRY(is_member ? add_membership(&txn, name, role, err) : need_role(&txn, role, err));
    if (!is_member)
        TRY(txn_execute(&txn,
                        SQL("DELETE FROM memberships WHERE principal = $1 AND role = $2",
                            db_text(name), db_text(role)),
                        NULL, err));
    return commit(accounts, &txn, NULL, err);
}

// ---- Roles ----

Status role_create(const Accounts *accounts, const char *name, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(accounts->db, &txn, err));
    TRY(insert_named(&txn,
                     SQL("INSERT INTO roles (name, created_ms) VALUES ($1, $2)"
                         " ON CONFLICT DO NOTHING",
                         db_text(name), db_int(clock_now_ms())),
                     "Role", err));
    return commit(accounts, &txn, arena_printf(&scratch, "role %s", name), err);
}

Status role_delete(const Accounts *accounts, const char *name, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(accounts->db, &txn, err));
    TRY(need_role(&txn, name, err));
    TRY(txn_execute(&txn, SQL("DELETE FROM grants WHERE role = $1", db_text(name)), NULL, err));
    TRY(txn_execute(&txn, SQL("DELETE FROM memberships WHERE role = $1", db_text(name)), NULL,
                    err));
    TRY(txn_execute(&txn, SQL("DELETE FROM roles WHERE name = $1", db_text(name)), NULL, err));
    return commit(accounts, &txn, NULL, err);
}

// ---- Grants ----

static Status find_target(Txn *txn, EntryKey on, Arena *arena, Grant *grant, Error *err)
{
    Entry entry = {0};
    if (on.name)
        TRY(entry_need(source_inside(txn), on, arena, &entry, err));
    else if (*on.namespace)
        TRY(entry_need_namespace(source_inside(txn), on.ref, on.namespace, arena, NULL, err));
    grant->namespace = on.name ? NULL : on.namespace;
    grant->uuid = entry.uuid;
    return OK;
}

static Status add_grant(Txn *txn, Arena *arena, Grant *grant, Error *err)
{
    DbRows same;
    TRY(txn_query(txn,
                  SQL("SELECT id, created_ms FROM grants WHERE (principal = $1 OR role = $2)"
                      " AND (namespace = $3 OR uuid = $4) AND privilege = $5",
                      db_text(grant->principal), db_text(grant->role), db_text(grant->namespace),
                      db_text(grant->uuid), db_int(grant->privilege)),
                  arena, &same, err));
    if (same.count) {
        grant->id = same.items[0][0].integer;
        grant->created_ms = same.items[0][1].integer;
        return OK;
    }
    grant->created_ms = clock_now_ms();
    TRY(counter_next(txn, "grants", &grant->id, err));
    return txn_execute(txn,
                       SQL("INSERT INTO grants (id, principal, role, namespace, uuid, privilege,"
                           " created_ms) VALUES ($1, $2, $3, $4, $5, $6, $7)",
                           db_int(grant->id), db_text(grant->principal), db_text(grant->role),
                           db_text(grant->namespace), db_text(grant->uuid),
                           db_int(grant->privilege), db_int(grant->created_ms)),
                       NULL, err);
}

static Status commit_grant(const Accounts *accounts, Txn *txn, const Grant *grant, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Entry entry = {.key = {.namespace = grant->namespace}};
    if (grant->uuid)
        TRY(entry_find_by_uuid(source_inside(txn), MAIN_REF, grant->uuid, &scratch, &entry, err));
    const char *on = entry.key.namespace ? entry_key_described(entry.key, &scratch) : grant->uuid;
    return commit(accounts, txn,
                  arena_printf(&scratch, "grant %" PRId64 ": %s on %s to %s %s", grant->id,
                               privilege_name(grant->privilege), on,
                               grant->role ? "role" : "principal",
                               grant->role ? grant->role : grant->principal),
                  err);
}

Status grant_create(const Accounts *accounts, EntryKey on, Arena *arena, Grant *grant, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(accounts->db, &txn, err));
    TRY(grant->role ? need_role(&txn, grant->role, err)
                    : need_principal(&txn, grant->principal, err));
    TRY(find_target(&txn, on, arena, grant, err));
    TRY(add_grant(&txn, arena, grant, err));
    return commit_grant(accounts, &txn, grant, err);
}

Status grant_delete(const Accounts *accounts, const Grant *grant, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(accounts->db, &txn, err));
    TRY(txn_execute(&txn, SQL("DELETE FROM grants WHERE id = $1", db_int(grant->id)), NULL, err));
    return commit_grant(accounts, &txn, grant, err);
}

Status principal_create_root(const Accounts *accounts, const char *name, Arena *arena,
                             const char **out_secret, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    *out_secret = NULL;
    TRY(txn_begin(accounts->db, &txn, err));
    const Status status = add_principal(&txn, name, arena, out_secret, err);
    if (status != OK)
        return status == ERR_EXISTS ? OK : status;
    Grant grant = {.principal = name, .privilege = PRIVILEGE_MANAGE, .namespace = ""};
    TRY(add_grant(&txn, arena, &grant, err));
    return commit_grant(accounts, &txn, &grant, err);
}

static Status forget(void *rosters, Txn *txn, const char *namespace, const char *uuid, Error *err)
{
    int64_t removed;
    TRY(txn_execute(txn,
                    SQL("DELETE FROM grants WHERE namespace = $1 OR uuid = $2", db_text(namespace),
                        db_text(uuid)),
                    &removed, err));
    return removed ? rosters_outdate(rosters, txn, err) : OK;
}

void grants_subscribe(Catalog *catalog, Rosters *rosters)
{
    catalog_subscribe(catalog, (CatalogListener){.forget = forget, .context = rosters});
}
