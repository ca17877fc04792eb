#include "api/gate.h"

#include "api/origin.h"
#include "base/metrics.h"
#include "base/text.h"

COUNTER(denials, "frazil_denials_total", "Requests refused for want of a credential or a grant.");

static const Caller anyone = {.is_unrestricted = true};

static Status read_basic(const char *encoded, Arena *arena, Proof *out, Error *err)
{
    SCOPED(buffer_free) Buffer decoded = {0};
    const bool is_text =
        base64_decode(bytes_of(encoded), &decoded) && utf8_valid(buffer_bytes(&decoded));
    char *name = arena_string(arena, buffer_bytes(&decoded)), *colon = strchr(name, ':');
    if (!is_text || !colon)
        return FAIL(err, ERR_UNAUTHENTICATED, "Basic credentials must be ID:SECRET, in base64");
    *colon = '\0';
    out->name = *name ? name : NULL;
    out->secret = colon + 1;
    return OK;
}

Status gate_read_proof(Request *request, Proof *out, Error *err)
{
    const char *header = request_header(request, "Authorization");
    const Bytes scheme = header ? bytes_at(header, strcspn(header, " ")) : (Bytes){0};
    const char *value = header ? header + scheme.size + strspn(header + scheme.size, " ") : NULL;
    *out = (Proof){0};
    if (value && text_is_word(scheme, "Basic"))
        return read_basic(value, &request->arena, out, err);
    if (!value || !text_is_word(scheme, "Bearer"))
        return FAIL(err, ERR_UNAUTHENTICATED,
                    "This server needs a token from /v1/oauth/tokens, or a credential as Basic "
                    "authentication (curl -u ID:SECRET)");
    out->token = value;
    return OK;
}

Status gate_identify(Request *request, const Proof *proof, bool fresh, Error *err)
{
    Proof from_here = *proof;
    from_here.address = proof->token ? NULL : request_peer_address(request);
    Caller *caller = ARENA_NEW(&request->arena, Caller);
    const Status status =
        auth_identify(api_server(request)->auth, &from_here, fresh, &request->arena, caller, err);
    request->caller = status == OK ? caller : NULL;
    request->caller_name = status == OK ? caller->name : NULL;
    return status;
}

static Status judge_once(Request *request, const Rule *rule, bool has_body, bool fresh, Error *err)
{
    Proof proof;
    TRY(gate_read_proof(request, &proof, err));
    TRY(gate_identify(request, &proof, fresh, err));
    if (!rule->check || (!has_body && guard_needs_body(rule->check)) ||
        (rule->privilege <= PRIVILEGE_MANAGE &&
         access_within(request->caller, "") >= rule->privilege))
        return OK;
    return rule->check(request, rule->privilege, err);
}

static Status judge(Request *request, const Route *route, bool has_body, Error *err)
{
    const Rule *rule = route->rule;
    if (!rule)
        return FAIL(err, ERR_FORBIDDEN, "This route is closed");
    if (!api_server(request)->auth->is_on) {
        request->caller = &anyone;
        return has_body ? OK : origin_check(request, err);
    }
    if (rule->is_open)
        return OK;
    const Status status = judge_once(request, rule, has_body, false, err);
    return status == ERR_FORBIDDEN ? judge_once(request, rule, has_body, true, err) : status;
}

static Status admit(Request *request, const Route *route, Error *err)
{
    // With no body to wait for, one judgement will do.
    return route->body_limit || !api_server(request)->auth->is_on
               ? judge(request, route, false, err)
               : OK;
}

static Status allow(Request *request, const Route *route, Error *err)
{
    TRY(judge(request, route, true, err));
    return route->rule->audits_changes ? api_refuse_tag(request, err) : OK;
}

static const char *outcome_of(const Rule *rule, Status status)
{
    if (status == ERR_UNAUTHENTICATED || status == ERR_FORBIDDEN || status == ERR_THROTTLED)
        return AUDIT_DENIED;
    if (!rule || !rule->audits_changes)
        return NULL;
    return status == OK ? AUDIT_CHANGED : status == ERR_OUTCOME_UNKNOWN ? AUDIT_UNKNOWN : NULL;
}

static void conclude(Request *request, const Route *route, Status status, const Error *err)
{
    Auth *auth = api_server(request)->auth;
    const char *message = status == OK ? request->reply.message : err->message;
    if (status == OK) // A handler that keeps its reply for a retry has made the refusal itself.
        status = request->reply.failure;
    const char *outcome = auth->is_on ? outcome_of(route->rule, status) : NULL;
    if (!outcome || (status == OK && request->reply.code >= 400)) // A refusal, sent again.
        return;
    counter_add(&denials, text_equal(outcome, AUDIT_DENIED));
    AuditEntry entry = api_audit_entry(request);
    entry.outcome = outcome;
    entry.detail = status == OK ? request->about : message;
    audit_note(auth->audit, &entry);
}

HttpHooks gate_hooks(void)
{
    return (HttpHooks){.admit = admit, .allow = allow, .conclude = conclude};
}
