#include "api/http/router.h"

#include "api/http/errors.h"
#include "base/text.h"

#define PREFIX_STEP "/{prefix}"

// With a `request`, also records the parameters.
static bool path_matches(const char *pattern, const char *path, bool prefixed, Request *request)
{
    while (*pattern) {
        if (!prefixed && pattern[1] == '{' && text_starts_with(pattern, PREFIX_STEP)) {
            pattern += strlen(PREFIX_STEP);
        } else if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
        } else {
            const Bytes name = bytes_at(pattern + 1, strcspn(pattern + 1, "+}"));
            const bool greedy = pattern[1 + name.size] == '+';
            const Bytes value = bytes_at(path, greedy ? strlen(path) : strcspn(path, "/"));
            if (!greedy && !value.size)
                return false;
            if (request)
                VEC_PUSH(&request->arena, request->parameters,
                         (NamedText){arena_string(&request->arena, name),
                                     arena_string(&request->arena, value)});
            pattern = strchr(pattern, '}') + 1;
            path += value.size;
        }
    }
    return !*path;
}

// Where the path has only other methods, lists them in `allowed`.
static const Route *find_method(Routes routes, const Request *request, bool prefixed,
                                Buffer *allowed)
{
    const Route *fallback = NULL;
    for (size_t i = 0; i < routes.count; i++) {
        const Route *route = &routes.items[i];
        if (!path_matches(route->path, request->path, prefixed, NULL))
            continue;
        if (text_equal(route->method, request->method))
            return route;
        if (text_equal(route->method, "GET") && text_equal(request->method, "HEAD"))
            fallback = route;
        buffer_append_text(allowed, allowed->size ? ", " : "");
        buffer_append_text(allowed, route->method);
    }
    return fallback;
}

const Route *router_find(Routes routes, Request *request)
{
    SCOPED(buffer_free) Buffer allowed = {0};
    for (int prefixed = 0; prefixed <= 1 && !allowed.size; prefixed++) {
        const Route *route = find_method(routes, request, prefixed, &allowed);
        if (route) {
            path_matches(route->path, request->path, prefixed, request);
            return route;
        }
    }
    Error err;
    if (!allowed.size) {
        error_set(&err, "No route for %.20s %.500s; /openapi.yaml lists them", request->method,
                  request->path);
        reply_failure(request, ERR_NOT_FOUND, &err);
        return NULL;
    }
    error_set(&err, "%.500s takes %s, not %.20s", request->path, buffer_string(&allowed),
              request->method);
    reply_error(request, 405, "MethodNotAllowedException", err.message);
    reply_header(request, "Allow", buffer_string(&allowed));
    return NULL;
}
