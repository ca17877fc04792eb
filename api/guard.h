// Who may use a route. The route table gives each route a Rule, and nothing else lets a request
// through to its handler. Handlers only narrow what they list to what the caller may read, and
// a merge also asks for the grants on what it finds to change.
//
// 1. A route with no rule is closed to all.
// 2. A refusal is the same whether or not the thing exists.
// 3. A request is judged before its body is read, and again just before its handler runs.
#pragma once
#include "api/api.h"

// Refuses with ERR_FORBIDDEN unless the caller has the privilege on what the request is about.
typedef Status Check(Request *request, Privilege privilege, Error *err);

// In the path: the namespace; or the table, view or function.
Check on_catalog, on_namespace, on_entry;
Check in_sight;   // The namespace in the path, or the query's parent: anything in it will do.
Check on_job;     // Its table.
Check on_dropped; // The namespace in the path, and the one that the table was dropped from.
Check on_grant;   // What it is on.
Check on_refs;    // The privileges that are about catalog refs.
Check on_own_ref; // The same, and the caller made the ref in the path, or manages the catalog.
// These need the body.
Check on_new_namespace, on_new_job, on_new_grant;
Check on_tables; // Each of a transaction.
Check on_rename; // The source; the destination's namespace needs write.

bool guard_needs_body(Check *check);

// Says that the caller lacks a privilege on something, which it names only as the request did.
MUST_USE Status guard_refuse(Request *request, Privilege privilege, const char *what, Error *err);

// What a grant's body says that it is on, as grant_create() takes it.
MUST_USE Status guard_grant_target(Request *request, const json_t *body, EntryKey *out, Error *err);
// What a grant is on now, in the same form. If that has gone, it is the catalog.
MUST_USE Status guard_find_target(Request *request, const Grant *grant, EntryKey *out, Error *err);
