// The routes on principals, their secrets and their roles.
#include "api/frazil/accounts.h"
#include "api/frazil/handlers.h"
#include "api/frazil/reading.h"
#include "base/text.h"

Accounts accounts_of(Request *request)
{
    Server *server = api_server(request);
    return (Accounts){server->catalog.db, server->auth->rosters, api_audit_entry(request)};
}

Status current_roster(Request *request, const Roster **out, Error *err)
{
    return rosters_get(api_server(request)->auth->rosters, true, &request->arena, out, err);
}

static const char *in_path(Request *request, const char *name)
{
    return request_parameter(request, name, false);
}

static json_t *role_names(const Role *const *roles, size_t count)
{
    json_t *names = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(names, json_text(roles[i]->name));
    return names;
}

static json_t *principal_to_json(const Principal *principal)
{
    json_t *json = json_object(), *secrets = json_array();
    json_put_text(json, "name", principal->name);
    json_put_int(json, "created-ms", principal->created_ms);
    json_put(json, "roles", role_names(principal->roles.items, principal->roles.count));
    for (size_t i = 0; i < principal->secrets.count; i++) {
        const Secret *secret = principal->secrets.items[i];
        if (secret->expires_ms <= clock_now_ms())
            continue;
        json_t *times = json_pack("{sI}", "created-ms", (json_int_t)secret->created_ms);
        if (secret->expires_ms != NEVER_MS)
            json_put_int(times, "expires-ms", secret->expires_ms);
        json_array_append_new(secrets, times);
    }
    json_put(json, "secrets", secrets);
    return json;
}

static Status reply_principal(Request *request, const char *name, const char *secret, Error *err)
{
    const Roster *roster;
    TRY(current_roster(request, &roster, err));
    const Principal *principal = map_get(&roster->principals, bytes_of(name));
    if (!principal)
        return FAIL(err, ERR_NOT_FOUND, "Principal does not exist: %.255s", name);
    json_t *json = principal_to_json(principal);
    if (secret) {
        json_put_text(json, "client-id", name);
        json_put_text(json, "client-secret", secret);
        json_put_text(json, "credential", arena_printf(&request->arena, "%s:%s", name, secret));
    }
    reply_json(request, 200, json);
    reply_header(request, "Cache-Control", "no-store");
    return OK;
}

Status list_principals(Request *request, Error *err)
{
    const Roster *roster;
    TRY(current_roster(request, &roster, err));
    json_t *all = json_array();
    for (size_t i = 0; i < roster->principals.entries.count; i++)
        json_array_append_new(all, principal_to_json(roster->principals.entries.items[i].value));
    reply_json(request, 200, json_pack("{so}", "principals", all));
    return OK;
}

Status create_principal(Request *request, Error *err)
{
    json_t *body, *wanted = NULL;
    const char *name, *secret;
    Strings roles = {0};
    TRY(api_json_body(request, &body, err));
    TRY(json_need_string(body, "name", &name, err));
    TRY(json_maybe_array(body, "roles", &wanted, err));
    TRY(check_members(body, "A principal", KNOWN("name", "roles"), err));
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        if (!json_is_string(json_array_get(wanted, i)))
            return FAIL(err, ERR_INVALID, "\"roles\" must hold only strings");
        VEC_PUSH(&request->arena, roles, json_string_value(json_array_get(wanted, i)));
    }
    if (text_equal(name, api_server(request)->auth->root_name))
        return FAIL(err, ERR_EXISTS, "%s is the id of the root credential", name);
    const Accounts accounts = accounts_of(request);
    TRY(principal_create(&accounts, name, roles, &request->arena, &secret, err));
    return reply_principal(request, name, secret, err);
}

Status get_principal(Request *request, Error *err)
{
    return reply_principal(request, in_path(request, "name"), NULL, err);
}

Status rotate_secret(Request *request, Error *err)
{
    const Accounts accounts = accounts_of(request);
    const char *name = in_path(request, "name"), *secret;
    int64_t grace_ms = 0;
    TRY(check_query(request, KNOWN("grace-ms"), false, err));
    TRY(api_query_int(request, "grace-ms", 0, 365 * DAY_MS, &grace_ms, err));
    TRY(principal_rotate(&accounts, name, grace_ms, &request->arena, &secret, err));
    return reply_principal(request, name, secret, err);
}

Status revoke_secrets(Request *request, Error *err)
{
    const Accounts accounts = accounts_of(request);
    TRY(principal_revoke(&accounts, in_path(request, "name"), err));
    return get_principal(request, err);
}

Status delete_principal(Request *request, Error *err)
{
    const Accounts accounts = accounts_of(request);
    TRY(principal_delete(&accounts, in_path(request, "name"), err));
    reply_start(request, 204, NULL);
    return OK;
}

Status set_membership(Request *request, Error *err)
{
    const Accounts accounts = accounts_of(request);
    TRY(principal_set_role(&accounts, in_path(request, "name"), in_path(request, "role"),
                           !text_equal(request->method, "DELETE"), err));
    return get_principal(request, err);
}

Status get_caller(Request *request, Error *err)
{
    (void)err;
    const Caller *caller = request->caller;
    json_t *json = json_object();
    json_put(json, "authenticated", json_boolean(caller->name));
    json_put_text(json, "name", caller->name);
    json_put(json, "roles", role_names(caller->roles.items, caller->roles.count));
    json_put_text(json, "on-catalog", privilege_name(access_within(caller, "")));
    reply_json(request, 200, json);
    return OK;
}

// ---- Roles ----

static json_t *role_to_json(const Roster *roster, const Role *role)
{
    json_t *json = json_object(), *members = json_array();
    for (size_t i = 0; i < roster->principals.entries.count; i++) {
        const Principal *principal = roster->principals.entries.items[i].value;
        for (size_t j = 0; j < principal->roles.count; j++)
            if (principal->roles.items[j] == role)
                json_array_append_new(members, json_text(principal->name));
    }
    json_put_text(json, "name", role->name);
    json_put_int(json, "created-ms", role->created_ms);
    json_put(json, "principals", members);
    return json;
}

static Status reply_role(Request *request, const char *name, Error *err)
{
    const Roster *roster;
    TRY(current_roster(request, &roster, err));
    const Role *role = map_get(&roster->roles, bytes_of(name));
    if (!role)
        return FAIL(err, ERR_NOT_FOUND, "Role does not exist: %.255s", name);
    reply_json(request, 200, role_to_json(roster, role));
    return OK;
}

Status list_roles(Request *request, Error *err)
{
    const Roster *roster;
    TRY(current_roster(request, &roster, err));
    json_t *all = json_array();
    for (size_t i = 0; i < roster->roles.entries.count; i++)
        json_array_append_new(all, role_to_json(roster, roster->roles.entries.items[i].value));
    reply_json(request, 200, json_pack("{so}", "roles", all));
    return OK;
}

Status create_role(Request *request, Error *err)
{
    const Accounts accounts = accounts_of(request);
    json_t *body;
    const char *name;
    TRY(api_json_body(request, &body, err));
    TRY(json_need_string(body, "name", &name, err));
    TRY(check_members(body, "A role", KNOWN("name"), err));
    TRY(role_create(&accounts, name, err));
    return reply_role(request, name, err);
}

Status get_role(Request *request, Error *err)
{
    return reply_role(request, in_path(request, "role"), err);
}

Status delete_role(Request *request, Error *err)
{
    const Accounts accounts = accounts_of(request);
    TRY(role_delete(&accounts, in_path(request, "role"), err));
    reply_start(request, 204, NULL);
    return OK;
}
