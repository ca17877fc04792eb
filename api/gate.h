// What every request passes on its way to a handler, and back: its caller is identified and held to
// the route's rule, and what it changed or was denied goes to the audit log.
#pragma once
#include "api/guard.h"

typedef struct Rule {
    bool is_open; // Even to strangers.
    Check *check; // NULL: any caller passes.
    Privilege privilege;
    bool audits_changes; // Denials always are. Such a route is refused on a tag.
} Rule;

HttpHooks gate_hooks(void);

// From an Authorization header of the Bearer or the Basic kind. Without one, ERR_UNAUTHENTICATED.
MUST_USE Status gate_read_proof(Request *request, Proof *out, Error *err);
// Identifies a caller, and leaves in the request whom to name in the audit log.
MUST_USE Status gate_identify(Request *request, const Proof *proof, bool fresh, Error *err);
