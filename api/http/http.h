// The HTTP server. Each connection has a thread, so a handler may block.
#pragma once
#include "api/http/peers.h"
#include "api/http/router.h"
#include "api/http/tls.h"

typedef struct HttpServer HttpServer;

typedef struct HttpOptions {
    int socket; // Listening; the caller closes it after http_stop().
    Routes routes;
    HttpHooks hooks;
    Tls *tls; // NULL: plain HTTP.
    PeerLimits limits;
    Proxies proxies;
    bool logs_access;
    const char *spool_folder;
    void *context; // For the handlers.
} HttpOptions;

// Borrows what the options point at. The caller owns *out until http_stop().
MUST_USE Status http_start(const HttpOptions *options, HttpServer **out, Error *err);

// Turns new requests away, and returns once no handler runs. Those under way get their replies,
// but a client that is slow to send or receive is waited for only so long. Accepts NULL.
void http_stop(HttpServer *server);
