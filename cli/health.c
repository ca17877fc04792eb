// `frazil health`: a health check for where there is no curl. It reads the server's own variables.
#include "cli/command.h"

#include "base/clock.h"
#include "base/http_client.h"
#include "base/text.h"
#include "cli/front.h"

#include <stdio.h>

#define PATIENCE_MS (10 * SECOND_MS)
#define ANSWER_SIZE_MAX ((size_t)64 << 10)

typedef struct HealthOptions {
    const char *listen, *tls_cert;
    bool alive;
} HealthOptions;

static const Flag flags[] = {
    {"listen", "HOST:PORT", FLAG_TEXT, offsetof(HealthOptions, listen), USUAL_LISTEN,
     "Where the server listens."},
    {"tls-cert", "FILE", FLAG_TEXT, offsetof(HealthOptions, tls_cert), NULL,
     "If the server has one, it is asked over TLS."},
    {"alive", NULL, FLAG_SWITCH, offsetof(HealthOptions, alive), NULL,
     "Ask only whether the process answers, and not its database and its warehouse too."},
};

static const char *address_to_dial(const char *listen, Arena *arena)
{
    const char *port = strrchr(listen, ':');
    if (text_starts_with(listen, "0.0.0.0:"))
        return arena_printf(arena, "127.0.0.1%s", port);
    return text_starts_with(listen, "[::]:") ? arena_printf(arena, "[::1]%s", port) : listen;
}

static Status check_health(const void *opaque, Arena *arena, Error *err)
{
    const HealthOptions *options = opaque;
    // The certificate names the service and not this address, and nothing secret is sent.
    const HttpCall call = {.method = "GET",
                           .url = arena_printf(arena, "%s://%s/%s",
                                               options->tls_cert ? "https" : "http",
                                               address_to_dial(options->listen, arena),
                                               options->alive ? "healthz" : "readyz"),
                           .timeouts = {PATIENCE_MS, PATIENCE_MS, PATIENCE_MS},
                           .answer_max = ANSWER_SIZE_MAX,
                           .direct = true,
                           .unverified = true};
    HttpClient *http = http_client_open(NULL);
    HttpAnswer answer;
    const Status status = http_client_call(http, &call, arena, &answer, err);
    http_client_close(http);
    if (status != OK) // Docker reserves the exit status that ERR_INVALID would give.
        return FAIL(err, ERR_IO, "cannot reach %s: %s", call.url, err->message);
    if (answer.status != 200)
        return FAIL(err, ERR_IO, "%s answers %d: %.*s", call.url, answer.status,
                    (int)answer.body.size, (const char *)answer.body.data);
    puts(options->alive ? "alive" : "ready");
    return OK;
}

const Command health_commands[] = {
    {
        .name = "health",
        .summary = "Exit with 0 if the server on this machine is ready, and otherwise with 1",
        .example = "frazil health --listen 127.0.0.1:8181",
        .flags = flags,
        .flag_count = COUNT_OF(flags),
        .options_size = sizeof(HealthOptions),
        .run = check_health,
    },
    {0}};
