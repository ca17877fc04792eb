// The routes on grants.
#include "api/frazil/accounts.h"
#include "api/frazil/handlers.h"
#include "api/frazil/reading.h"
#include "api/guard.h"
#include "base/text.h"

#include <inttypes.h>

static json_t *grant_to_json(const Grant *grant, EntryKey on)
{
    json_t *json = json_object();
    json_put(json, "id", json_sprintf("%" PRId64, grant->id));
    json_put_text(json, "principal", grant->principal);
    json_put_text(json, "role", grant->role);
    json_put_text(json, "privilege", privilege_name(grant->privilege));
    if (*on.namespace)
        json_put(json, "namespace", api_namespace_to_json(on.namespace));
    else if (!grant->uuid)
        json_put(json, "catalog", json_true());
    if (on.name)
        json_put_text(json, on.kind, on.name);
    json_put_int(json, "created-ms", grant->created_ms);
    return json;
}

Status list_grants(Request *request, Error *err)
{
    const char *principal = request_query(request, "principal");
    const char *role = request_query(request, "role");
    const Roster *roster;
    TRY(check_query(request, KNOWN("principal", "role"), false, err));
    TRY(current_roster(request, &roster, err));
    json_t *shown = json_give(json_array(), &request->arena);
    for (size_t i = 0; i < roster->grants.count; i++) {
        const Grant *grant = roster->grants.items[i];
        if ((principal && !text_equal(principal, grant->principal)) ||
            (role && !text_equal(role, grant->role)))
            continue;
        EntryKey on;
        TRY(guard_find_target(request, grant, &on, err));
        if (access_to(request->caller, on.namespace, grant->uuid) == PRIVILEGE_MANAGE)
            json_array_append_new(shown, grant_to_json(grant, on));
    }
    reply_json(request, 200, json_pack("{sO}", "grants", shown));
    return OK;
}

static Status read_grant(const json_t *body, Grant *out, Error *err)
{
    const char *privilege;
    TRY(check_members(body, "A grant",
                      KNOWN("principal", "role", "privilege", "catalog", "namespace", ENTRY_TABLE,
                            ENTRY_VIEW, ENTRY_FUNCTION),
                      err));
    TRY(json_maybe_string(body, "principal", &out->principal, err));
    TRY(json_maybe_string(body, "role", &out->role, err));
    TRY(json_need_string(body, "privilege", &privilege, err));
    if (!out->principal == !out->role)
        return FAIL(err, ERR_INVALID, "A grant needs either \"principal\" or \"role\"");
    for (out->privilege = PRIVILEGE_READ; out->privilege <= PRIVILEGE_MERGE; out->privilege++)
        if (text_is_word(bytes_of(privilege), privilege_name(out->privilege)))
            return OK;
    return FAIL(err, ERR_INVALID,
                "privilege must be read, write, manage, branch or merge, not \"%.100s\"",
                privilege);
}

Status create_grant(Request *request, Error *err)
{
    const Accounts accounts = accounts_of(request);
    json_t *body;
    Grant grant = {0};
    EntryKey on;
    TRY(api_json_body(request, &body, err));
    TRY(read_grant(body, &grant, err));
    TRY(guard_grant_target(request, body, &on, err));
    if (grant.privilege > PRIVILEGE_MANAGE && *on.namespace)
        return FAIL(err, ERR_INVALID, "A grant to %s is on the whole catalog",
                    privilege_name(grant.privilege));
    TRY(grant_create(&accounts, on, &request->arena, &grant, err));
    reply_json(request, 200, grant_to_json(&grant, on));
    return OK;
}

static Status grant_in_path(Request *request, const Grant **out, Error *err)
{
    const char *id = request_parameter(request, "id", false);
    const Roster *roster;
    TRY(current_roster(request, &roster, err));
    *out = roster_grant(roster, id);
    return *out ? OK : FAIL(err, ERR_NOT_FOUND, "Grant does not exist: %.100s", id);
}

Status get_grant(Request *request, Error *err)
{
    const Grant *grant;
    EntryKey on;
    TRY(grant_in_path(request, &grant, err));
    TRY(guard_find_target(request, grant, &on, err));
    reply_json(request, 200, grant_to_json(grant, on));
    return OK;
}

Status delete_grant(Request *request, Error *err)
{
    const Accounts accounts = accounts_of(request);
    const Grant *grant;
    TRY(grant_in_path(request, &grant, err));
    TRY(grant_delete(&accounts, grant, err));
    reply_start(request, 204, NULL);
    return OK;
}
