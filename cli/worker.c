// `frazil worker`: runs jobs and streams for servers that share its database, with no API.
#include "cli/settings.h"

#include "api/routes.h"

#include <unistd.h>

static const Flag flags[] = {
    STORAGE_FLAGS,
    SERVICE_FLAGS,
    {"no-auth", NULL, FLAG_SWITCH, MEMBER(no_auth), NULL,
     "The servers have no authentication, so tables are not kept to their own folders."},
    {"listen", "HOST:PORT", FLAG_TEXT, MEMBER(listen), NULL,
     "Where to answer /healthz, /readyz and /metrics, to anybody. Default: nowhere"},
    LOG_FLAGS,
};

static Status work(const void *opaque, Arena *arena, Error *err)
{
    ServeOptions given = *(const ServeOptions *)opaque;
    if (!given.server.catalog_db)
        return FAIL(err, ERR_INVALID, "a worker needs --catalog-db, as the servers have it");
    if (!given.server.warehouse)
        return FAIL(err, ERR_INVALID, "a worker needs --warehouse, as the servers have it");
    given.front.max_connections = "64";
    given.front.client_seconds = "30";
    Front front;
    ServerOptions options;
    Listener listener = {0};
    TRY(front_prepare(&given.front, arena, &front, err));
    TRY(settings_for_server(&given, arena, &options, err));
    options.is_worker = true;
    options.confines = !given.no_auth;
    options.commit_queue = SIZE_MAX;
    if (given.listen)
        TRY(listener_open(given.listen, false, arena, &listener, err));
    Api api = {.routes = api_probe_routes()};
    Status status = server_open(&options, &api.server, err);
    if (status == OK)
        status = front_serve(&front, given.listen ? &listener : NULL, &api, err);
    server_close(api.server);
    if (given.listen)
        close(listener.socket);
    return status;
}

const Command worker_commands[] = {
    {"worker", "Run jobs and streams for servers that share a database, with no API",
     "frazil worker --catalog-db postgresql://frazil@db/frazil --warehouse s3://lake/tables",
     TAKES(flags, ServeOptions), work},
    {0},
};
