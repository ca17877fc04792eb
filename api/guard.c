#include "api/guard.h"

#include "base/text.h"
#include "server/catalog/refs.h"
#include "server/reclaim/dropped.h"

Status guard_refuse(Request *request, Privilege privilege, const char *what, Error *err)
{
    return FAIL(err, ERR_FORBIDDEN, "%s has no grant to %s %s", request->caller->name,
                privilege_name(privilege), what);
}

static Status need_within(Request *request, const char *namespace, Privilege privilege, Error *err)
{
    if (access_within(request->caller, namespace) >= privilege)
        return OK;
    return guard_refuse(request, privilege,
                        entry_key_described((EntryKey){.namespace = namespace}, &request->arena),
                        err);
}

static Status need_entry(Request *request, EntryKey key, Privilege privilege, Error *err)
{
    Access held;
    TRY(access_to_name(request->caller, api_catalog(request), key, privilege, &request->arena,
                       &held, err));
    return held.privilege >= privilege
               ? OK
               : guard_refuse(request, privilege, entry_key_described(key, &request->arena), err);
}

// Names the thing as the path spells it: how a plus sign was read would tell what exists.
static Status refuse_path(Request *request, Privilege privilege, const char *kind, Error *err)
{
    const EntryKey key = {.namespace = request_parameter(request, "namespace", false),
                          .kind = kind,
                          .name = kind ? request_parameter(request, kind, false) : NULL};
    return guard_refuse(request, privilege, entry_key_described(key, &request->arena), err);
}

Status on_catalog(Request *request, Privilege privilege, Error *err)
{
    return need_within(request, "", privilege, err);
}

Status on_namespace(Request *request, Privilege privilege, Error *err)
{
    int64_t ref;
    const char *namespace;
    TRY(api_namespace(request, &ref, &namespace, err));
    return access_within(request->caller, namespace) >= privilege
               ? OK
               : refuse_path(request, privilege, NULL, err);
}

// Java asks for ns.t.snapshots as a table in the namespace ns.t, and turns to the table ns.t only
// after a 404. So for those who may read that table, all that is hidden there is missing.
static Status refuse_table(Request *request, EntryKey key, Privilege privilege, Error *err)
{
    EntryKey outer = entry_key_of_namespace(key.ref, key.namespace, &request->arena);
    outer.kind = ENTRY_TABLE;
    Access held = {0};
    if (privilege == PRIVILEGE_READ && *outer.namespace)
        TRY(access_to_name(request->caller, api_catalog(request), outer, privilege, &request->arena,
                           &held, err));
    if (held.privilege < privilege)
        return refuse_path(request, privilege, key.kind, err);
    return FAIL(err, text_equal(key.kind, ENTRY_VIEW) ? ERR_NO_VIEW : ERR_NO_TABLE,
                "No such %s can be read: %s", key.kind, request->path);
}

Status on_entry(Request *request, Privilege privilege, Error *err)
{
    const char *kind = request_has_parameter(request, ENTRY_TABLE)  ? ENTRY_TABLE
                       : request_has_parameter(request, ENTRY_VIEW) ? ENTRY_VIEW
                                                                    : ENTRY_FUNCTION;
    TableName name;
    Access held;
    TRY(api_entry_name(request, kind, &name, err));
    const EntryKey key = {name.ref, name.namespace, kind, name.name};
    TRY(access_to_name(request->caller, api_catalog(request), key, privilege, &request->arena,
                       &held, err));
    request->entry = held.entry;
    if (held.privilege >= privilege)
        return OK;
    return text_equal(kind, ENTRY_FUNCTION) ? refuse_path(request, privilege, kind, err)
                                            : refuse_table(request, key, privilege, err);
}

Status in_sight(Request *request, Privilege privilege, Error *err)
{
    int64_t ref;
    const char *namespace;
    bool sees;
    const bool is_in_path = request_has_parameter(request, "namespace");
    TRY((is_in_path ? api_namespace : api_parent)(request, &ref, &namespace, err));
    TRY(access_sees(request->caller, api_catalog(request), ref, namespace, &sees, err));
    if (sees)
        return OK;
    return is_in_path ? refuse_path(request, privilege, NULL, err)
                      : guard_refuse(request, privilege, "that parent", err);
}

Status on_job(Request *request, Privilege privilege, Error *err)
{
    Privilege held = access_within(request->caller, "");
    int64_t id;
    Job job;
    if (held < privilege && text_to_int64(bytes_of(request_parameter(request, "id", false)), &id)) {
        const Status found = job_log_get(api_catalog(request)->db, id, &request->arena, &job, err);
        if (found == OK)
            TRY(access_to_record(request->caller, api_catalog(request), &job.table, job.uuid,
                                 job.created_ms, &held, err));
        else if (found != ERR_NOT_FOUND)
            return found;
    }
    return held >= privilege ? OK : guard_refuse(request, privilege, "that job's table", err);
}

Status on_dropped(Request *request, Privilege privilege, Error *err)
{
    TableName name;
    Dropped dropped;
    Privilege held = privilege;
    TRY(on_namespace(request, privilege, err));
    TRY(api_namespace(request, &name.ref, &name.namespace, err));
    TRY(dropped_find(source_outside(api_catalog(request)),
                     request_parameter(request, "uuid", false), &request->arena, &dropped, err));
    if (dropped.uuid && text_equal(dropped.name.namespace, name.namespace))
        TRY(access_to_former(request->caller, api_catalog(request), name.namespace,
                             dropped.dropped_ms, &held, err));
    return held >= privilege
               ? OK
               : guard_refuse(request, privilege, "that table's namespace as it was", err);
}

Status guard_find_target(Request *request, const Grant *grant, EntryKey *out, Error *err)
{
    Entry entry = {0};
    if (grant->uuid)
        TRY(entry_find_by_uuid(source_outside(api_catalog(request)), MAIN_REF, grant->uuid,
                               &request->arena, &entry, err));
    *out = entry.found ? entry.key
                       : (EntryKey){MAIN_REF, grant->uuid ? "" : grant->namespace, NULL, NULL};
    return OK;
}

Status on_grant(Request *request, Privilege privilege, Error *err)
{
    const Grant *grant =
        roster_grant(request->caller->roster, request_parameter(request, "id", false));
    EntryKey on = {.namespace = ""};
    if (grant)
        TRY(guard_find_target(request, grant, &on, err));
    return access_to(request->caller, on.namespace, grant ? grant->uuid : NULL) >= privilege
               ? OK
               : guard_refuse(request, privilege, "what that grant is on", err);
}

Status on_refs(Request *request, Privilege privilege, Error *err)
{
    return access_to_refs(request->caller, privilege)
               ? OK
               : guard_refuse(request, privilege, "the catalog", err);
}

Status on_own_ref(Request *request, Privilege privilege, Error *err)
{
    Ref ref;
    TRY(on_refs(request, privilege, err));
    if (access_within(request->caller, "") == PRIVILEGE_MANAGE)
        return OK;
    TRY(ref_find(source_outside(api_catalog(request)), request_parameter(request, "name", false),
                 &request->arena, &ref, err));
    return text_equal(ref.creator, request->caller->name)
               ? OK
               : FAIL(err, ERR_FORBIDDEN,
                      "Only who made %s, or a manager of the catalog, may delete it", ref.name);
}

Status on_new_namespace(Request *request, Privilege privilege, Error *err)
{
    json_t *body;
    const char *namespace;
    TRY(api_json_body(request, &body, err));
    TRY(namespace_from_json(body, &request->arena, &namespace, err));
    return need_within(request, namespace, privilege, err);
}

Status on_new_job(Request *request, Privilege privilege, Error *err)
{
    json_t *body;
    EntryKey key = {.ref = MAIN_REF, .kind = ENTRY_TABLE};
    TRY(api_json_body(request, &body, err));
    TRY(namespace_from_json(body, &request->arena, &key.namespace, err));
    TRY(json_need_string(body, "table", &key.name, err));
    return need_entry(request, key, privilege, err);
}

Status guard_grant_target(Request *request, const json_t *body, EntryKey *out, Error *err)
{
    static const char *const kinds[] = {ENTRY_TABLE, ENTRY_VIEW, ENTRY_FUNCTION};
    *out = (EntryKey){.ref = MAIN_REF, .namespace = ""};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!json_object_get(body, kinds[i]))
            continue;
        if (out->kind)
            return FAIL(err, ERR_INVALID, "A grant is on one table, view or function");
        out->kind = kinds[i];
        TRY(json_need_string(body, kinds[i], &out->name, err));
    }
    // A member that was left out by mistake must not widen a grant to everything.
    bool on_all = false;
    TRY(json_maybe_bool(body, "catalog", &on_all, err));
    if (on_all == (out->name || json_object_get(body, "namespace")))
        return FAIL(err, ERR_INVALID, "A grant needs either \"namespace\" or \"catalog\": true");
    return on_all ? OK : namespace_from_json(body, &request->arena, &out->namespace, err);
}

Status on_new_grant(Request *request, Privilege privilege, Error *err)
{
    json_t *body;
    EntryKey on;
    TRY(api_json_body(request, &body, err));
    TRY(guard_grant_target(request, body, &on, err));
    return on.name ? need_entry(request, on, privilege, err)
                   : need_within(request, on.namespace, privilege, err);
}

Status on_tables(Request *request, Privilege privilege, Error *err)
{
    json_t *body, *changes;
    TRY(api_json_body(request, &body, err));
    TRY(json_need_array(body, "table-changes", &changes, err));
    for (size_t i = 0; i < json_array_size(changes); i++) {
        TableName name;
        TRY_WITH(api_identifier(request, json_array_get(changes, i), "identifier", &name, err), err,
                 "table change %zu", i + 1);
        TRY(need_entry(request, entry_key_of_table(&name), privilege, err));
    }
    return OK;
}

Status on_rename(Request *request, Privilege privilege, Error *err)
{
    TableName from, to;
    TRY(api_rename(request, &from, &to, err));
    TRY(need_entry(request, entry_key_of_table(&from), privilege, err));
    return need_within(request, to.namespace, PRIVILEGE_WRITE, err);
}

bool guard_needs_body(Check *check)
{
    return check == on_new_namespace || check == on_new_job || check == on_new_grant ||
           check == on_tables || check == on_rename;
}
