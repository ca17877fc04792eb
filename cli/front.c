#include "cli/front.h"

#include "api/gate.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "cli/command.h"

#include <malloc.h>
#include <sys/resource.h>

#define CONNECTIONS_MAX 100000
#define CLIENT_SECONDS_MAX 86400

// All threads inherit the mask, so that only sigwait() sees the signals.
static sigset_t prepare_process(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ,
           SIG_IGN); // A limit on the size of files then fails a write, as a full disk does.

    // By default the allocator hands a page's worth of buffers back to the kernel after every
    // lookup, and faulting them in again takes a third of the next one's time.
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    mallopt(M_TOP_PAD, 4 << 20);
    mallopt(M_ARENA_MAX, 2 * (int)parallel_core_count());

    struct rlimit files; // The usual soft limit is less than our connections and their files need.
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    return signals;
}

static Status prepare_log(const FrontOptions *options, Error *err)
{
    LogLevel level;
    if (!log_level_named(options->log_level, &level))
        return FAIL(err, ERR_INVALID, "--log-level is info, warning or error, not \"%s\"",
                    options->log_level);
    const bool as_json = text_equal(options->log_format, "json");
    if (!as_json && !text_equal(options->log_format, "text"))
        return FAIL(err, ERR_INVALID, "--log-format is text or json, not \"%s\"",
                    options->log_format);
    log_configure(level, as_json);
    return OK;
}

Status front_prepare(const FrontOptions *options, Arena *arena, Front *out, Error *err)
{
    TRY(prepare_log(options, err));
    int64_t connections, seconds;
    TRY(flag_number("max-connections", options->max_connections, 1, CONNECTIONS_MAX, &connections,
                    err));
    TRY(flag_number("client-seconds", options->client_seconds, 1, CLIENT_SECONDS_MAX, &seconds,
                    err));
    HttpOptions http = {.limits = {(size_t)connections, seconds * SECOND_MS},
                        .logs_access = options->access_log};
    for (size_t i = 0; i < options->trusted_proxies.count; i++)
        TRY_WITH(proxies_add(&http.proxies, options->trusted_proxies.items[i], arena, err), err,
                 "--trusted-proxy");
    if (!options->tls_cert != !options->tls_key)
        return FAIL(err, ERR_INVALID, "--tls-cert and --tls-key go together");
    if (options->tls_cert)
        TRY(tls_open(options->tls_cert, options->tls_key, arena, &http.tls, err));
    *out = (Front){http, prepare_process()};
    return OK;
}

static void renew_certificate(Tls *tls)
{
    Error err;
    if (!tls)
        log_info("ignoring SIGHUP: there is no certificate to read again");
    else if (tls_reload(tls, &err) == OK)
        log_info("read the TLS certificate again");
    else
        log_error("keeping the old certificate: %s", err.message);
}

Status front_serve(const Front *front, const Listener *listener, Api *api, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    HttpOptions options = front->http;
    options.routes = api->routes;
    options.hooks = gate_hooks();
    options.spool_folder = api->server->spool_dir;
    options.context = api;
    HttpServer *http = NULL;
    const char *doing = "working";
    if (listener) {
        options.socket = listener->socket;
        TRY(http_start(&options, &http, err));
        doing = arena_printf(&scratch, "listening on %s://%s", options.tls ? "https" : "http",
                             listener->address);
    }
    log_always(arena_printf(&scratch, "frazil %s is %s with its warehouse at %s", FRAZIL_VERSION,
                            doing, api->server->catalog.warehouse),
               NULL);
    for (int received; sigwait(&front->signals, &received) == 0 && received == SIGHUP;)
        renew_certificate(options.tls);
    log_info("stopping");
    signal(SIGHUP, SIG_IGN);
    pthread_sigmask(SIG_UNBLOCK, &front->signals,
                    NULL); // A second signal ends the process at once.
    if (http)
        http_stop(http);
    return OK;
}
