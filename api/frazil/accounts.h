// What the routes on principals, roles and grants share.
#pragma once
#include "api/api.h"

Accounts accounts_of(Request *request);
// With all that any server has changed. *out is held by the request's arena.
MUST_USE Status current_roster(Request *request, const Roster **out, Error *err);
