#include "api/http/errors.h"

#include "base/log.h"

#include <assert.h>

// A 4xx promises that nothing took effect, and a 503 that the same request may be sent again.
static const struct {
    unsigned code;
    const char *type;
} failures[] = {
    [ERR_INVALID] = {400, "BadRequestException"},
    [ERR_UNAUTHENTICATED] = {401, "NotAuthorizedException"},
    [ERR_FORBIDDEN] = {403, "ForbiddenException"},
    [ERR_NOT_FOUND] = {404, "NotFoundException"},
    [ERR_NO_NAMESPACE] = {404, "NoSuchNamespaceException"},
    [ERR_NO_TABLE] = {404, "NoSuchTableException"},
    [ERR_NO_VIEW] = {404, "NoSuchViewException"},
    [ERR_NO_FUNCTION] = {404, "NoSuchFunctionException"},
    [ERR_NO_ROW] = {404, "NoSuchRowException"},
    [ERR_UNSUPPORTED] = {406, "UnsupportedOperationException"},
    [ERR_EXISTS] = {409, "AlreadyExistsException"},
    [ERR_NOT_EMPTY] = {409, "NamespaceNotEmptyException"},
    [ERR_CONFLICT] = {409, "CommitFailedException"},
    [ERR_GONE] = {410, "SnapshotExpiredException"},
    [ERR_TOO_LARGE] = {413, "TooLargeException"},
    [ERR_UNPROCESSABLE] = {422, "UnprocessableEntityException"},
    [ERR_CORRUPT] = {422, "CorruptFileException"},
    [ERR_THROTTLED] = {429, "TooManyRequestsException"},
    [ERR_IO] = {500, "ServiceFailureException"},
    [ERR_OUTCOME_UNKNOWN] = {500, "CommitStateUnknownException"},
    [ERR_UNAVAILABLE] = {503, "ServiceUnavailableException"},
    [ERR_CANCELLED] = {503, "ServiceUnavailableException"},
};

void reply_error(Request *request, unsigned code, const char *type, const char *message)
{
    json_t *error = json_object(), *body = json_object();
    json_put_text(error, "message", message);
    json_put_text(error, "type", type);
    json_put_int(error, "code", code);
    json_put(body, "error", error);
    request->reply = (Reply){0};
    reply_json(request, code, body);
}

static void reply_oauth_error(Request *request, unsigned code, const char *message)
{
    json_t *body = json_object();
    json_put_text(body, "error", request->reply.oauth_error);
    json_put_text(body, "error_description", message);
    request->reply = (Reply){0};
    reply_json(request, code, body);
}

void reply_failure(Request *request, Status status, const Error *err)
{
    assert(status < COUNT_OF(failures) && failures[status].code);
    const unsigned code = failures[status].code;
    const char *type =
        request->reply.error_type ? request->reply.error_type : failures[status].type;
    if (code >= 500 || status == ERR_CORRUPT)
        log_error("%s %s: %s", request->method, request->path, err->message);
    if (request->reply.oauth_error)
        reply_oauth_error(request, code, err->message);
    else
        reply_error(request, code, type, err->message);
    request->reply.failure = status;
    request->reply.message = arena_strdup(&request->arena, err->message);
    if (code == 401)
        reply_header(request, "WWW-Authenticate", "Bearer realm=\"frazil\"");
    if (code == 429)
        reply_header(request, "Retry-After", "6");
    if (code == 503)
        reply_header(request, "Retry-After", "1");
}
