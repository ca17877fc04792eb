// Finds a request's route. Paths are split as they were sent and only then decoded, so that %2F
// and ".." are ordinary text in a name.
#pragma once
#include "api/http/request.h"

// Starts a reply and returns OK, or fails, and the failure becomes the reply.
typedef Status Handler(Request *request, Error *err);

#define BODY_IN_MEMORY_MAX ((size_t)16 << 20) // A route that takes more gets its body in a spool.

typedef struct Route {
    const char *method; // A GET route also answers HEAD, unless the path has a route for that.
    // `{name}` takes a segment that is not empty, and a closing `{name+}` takes all the rest.
    // A request may leave out `{prefix}`, and is read without one whenever it can be.
    const char *path;
    Handler *handler;
    size_t body_limit;       // In bytes. With 0, a body is ignored.
    const struct Rule *rule; // For the hooks.
} Route;

// Called around each handler, on its thread. Any may be NULL. A failure becomes the reply.
typedef struct HttpHooks {
    Status (*admit)(Request *request, const Route *route, Error *err); // Before the body is read.
    Status (*allow)(Request *request, const Route *route, Error *err); // Just before the handler.
    // After the handler, or a refusal by the two above. `err` counts unless the status is OK.
    void (*conclude)(Request *request, const Route *route, Status status, const Error *err);
} HttpHooks;

typedef struct Routes {
    const Route *items;
    size_t count;
} Routes;

// Sets the request's parameters. Where there is no route, makes the reply and returns NULL.
const Route *router_find(Routes routes, Request *request);
