// The side of `frazil serve` that faces the network and the operator: HTTP, TLS, logs and signals.
#pragma once
#include "api/api.h"
#include "api/http/http.h"
#include "api/http/listener.h"

#include <signal.h>

#define USUAL_LISTEN "127.0.0.1:8181"

// As the flags give them.
typedef struct FrontOptions {
    const char *tls_cert, *tls_key, *max_connections, *client_seconds, *log_format, *log_level;
    Strings trusted_proxies;
    bool access_log;
} FrontOptions;

typedef struct Front {
    HttpOptions http;
    sigset_t signals;
} Front;

// Checks the options and sets the process up, before any thread starts. *out lives in `arena`.
// Fails with ERR_INVALID.
MUST_USE Status front_prepare(const FrontOptions *options, Arena *arena, Front *out, Error *err);

// Serves until SIGTERM or SIGINT. With no listener, it only waits.
MUST_USE Status front_serve(const Front *front, const Listener *listener, Api *api, Error *err);
