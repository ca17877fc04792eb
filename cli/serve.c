// `frazil serve`: runs the server until SIGTERM or SIGINT.
#include "cli/settings.h"

#include "api/routes.h"
#include "base/text.h"

#include <unistd.h>

static const Flag flags[] = {
    {"listen", "HOST:PORT", FLAG_TEXT, MEMBER(listen), USUAL_LISTEN,
     "Where to serve HTTP. Port 0 picks a free one."},
    STORAGE_FLAGS,
    SERVICE_FLAGS,
    {"no-services", NULL, FLAG_SWITCH, MEMBER(server.job_limits.is_off), NULL,
     "Run no jobs and no streams: other servers do, or `frazil worker`."},
    {"warehouse-name", "NAME", FLAG_TEXT, MEMBER(server.warehouse_name), "frazil",
     "What clients may call the warehouse."},
    {"vend-credentials", NULL, FLAG_SWITCH, MEMBER(server.vending.is_on), NULL,
     "Give engines temporary S3 keys for one table, from STS. Needs authentication."},
    {"sts-role-arn", "ARN", FLAG_TEXT, MEMBER(server.vending.role_arn), NULL,
     "The role that those keys are of. MinIO needs none."},
    {"sts-endpoint", "URL", FLAG_TEXT, MEMBER(server.vending.endpoint), NULL,
     "Default: the S3 endpoint, or else AWS's STS in the region"},
    {"sts-seconds", "N", FLAG_TEXT, MEMBER(sts_seconds), "3600", "How long those keys last."},
    {"sts-allow-kms", NULL, FLAG_SWITCH, MEMBER(server.vending.allows_kms), NULL,
     "Let those keys use KMS through S3, for buckets with SSE-KMS."},
    {"remote-signing", NULL, FLAG_SWITCH, MEMBER(server.remote_signing), NULL,
     "Sign engines' requests to S3, each within one table. Needs authentication."},
    {"sign-for-lax-store", NULL, FLAG_SWITCH, MEMBER(server.sign_for_lax_store), NULL,
     "Sign even if the store accepts unsigned headers, by which a writer can reach any table."},
    {"commit-queue", "N", FLAG_TEXT, MEMBER(commit_queue), "256",
     "Commits that may be in line for one table. Any more get 503 and Retry-After."},
    {"root-credential", "ID:SECRET", FLAG_TEXT, MEMBER(server.auth.root_credential), NULL,
     "Turns authentication on. Whoever has it may do everything."},
    {"generate-root", NULL, FLAG_SWITCH, MEMBER(generate_root), NULL,
     "With no root credential, turns authentication on, and the first time makes and prints one."},
    {"token-seconds", "N", FLAG_TEXT, MEMBER(token_seconds), "3600", "How long a token lasts."},
    {"audit-days", "N", FLAG_TEXT, MEMBER(audit_days), "30", "How far back the audit log goes."},
    {"oidc-issuer", "URL", FLAG_TEXT, MEMBER(server.auth.oidc.issuer), NULL,
     "Also accept this OpenID Connect issuer's tokens."},
    {"oidc-audience", "TEXT", FLAG_TEXT, MEMBER(server.auth.oidc.audience), NULL,
     "What their `aud` must hold."},
    {"oidc-jwks", "URL", FLAG_TEXT, MEMBER(server.auth.oidc.keys_url), NULL,
     "The issuer's keys. Default: where its discovery document says"},
    {"oidc-ca-file", "FILE", FLAG_TEXT, MEMBER(server.auth.oidc.ca_file), NULL,
     "Certificates to trust for the issuer. Default: the system's"},
    {"oidc-name-claim", "CLAIM", FLAG_TEXT, MEMBER(server.auth.oidc.name_claim), "sub",
     "Names the caller in the audit log."},
    {"oidc-roles-claim", "CLAIM", FLAG_TEXT, MEMBER(server.auth.oidc.roles_claim), "roles",
     "Names the caller's roles. It may be a path, such as realm_access.roles."},
    {"allow-host", "NAME", FLAG_LIST, MEMBER(allowed_hosts), NULL,
     "Without authentication, another name that the Host and Origin headers may have."},
    {"no-auth", NULL, FLAG_SWITCH, MEMBER(no_auth), NULL,
     "Listen beyond loopback, though anyone who can connect can then change every table."},
    {"tls-cert", "FILE", FLAG_TEXT, MEMBER(front.tls_cert), NULL,
     "Serve HTTPS with this PEM certificate, and the chain after it. SIGHUP reads it again."},
    {"tls-key", "FILE", FLAG_TEXT, MEMBER(front.tls_key), NULL, "Its private key, unencrypted."},
    {"trusted-proxy", "NETWORK", FLAG_LIST, MEMBER(front.trusted_proxies), NULL,
     "An address, or a network such as 10.0.0.0/8, whose X-Forwarded-For is believed."},
    {"max-connections", "N", FLAG_TEXT, MEMBER(front.max_connections), "1024",
     "Connections at once. Any more get 503."},
    {"client-seconds", "N", FLAG_TEXT, MEMBER(front.client_seconds), "30",
     "A client's time for its headers. A body and a reply get as long, and a second for each KB."},
    LOG_FLAGS,
    {"access-log", NULL, FLAG_SWITCH, MEMBER(front.access_log), NULL,
     "Log a line for each request, whatever the level."},
};

static bool authenticates(const ServeOptions *options)
{
    return options->server.auth.root_credential || (options->generate_root && !options->no_auth);
}

static Status auth_options(const ServeOptions *options, AuthOptions *out, Error *err)
{
    int64_t seconds, days;
    out->is_on = authenticates(options);
    if (out->is_on && options->no_auth)
        return FAIL(err, ERR_INVALID, "--no-auth contradicts --root-credential");
    if (!out->is_on && out->oidc.issuer)
        return FAIL(err, ERR_INVALID, "--oidc-issuer needs --root-credential or --generate-root");
    TRY(flag_number("token-seconds", options->token_seconds, 1, INT32_MAX, &seconds, err));
    TRY(flag_number("audit-days", options->audit_days, 1, INT32_MAX, &days, err));
    out->token_lifetime_ms = seconds * SECOND_MS;
    out->audit_lifetime_ms = days * DAY_MS;
    return OK;
}

static Status server_options(const ServeOptions *options, Arena *arena, ServerOptions *out,
                             Error *err)
{
    TRY(settings_for_server(options, arena, out, err));
    int64_t line_max;
    if (!text_to_int64(bytes_of(options->commit_queue), &line_max) || line_max < 1)
        return FAIL(err, ERR_INVALID, "--commit-queue is a number from 1 up, not \"%s\"",
                    options->commit_queue);
    out->commit_queue = (size_t)line_max;
    TRY(auth_options(options, &out->auth, err));
    TRY(flag_number("sts-seconds", options->sts_seconds, 900, 43200, &out->vending.lifetime_seconds,
                    err));
    if ((out->vending.role_arn || out->vending.endpoint) && !out->vending.is_on)
        return FAIL(err, ERR_INVALID, "--sts-role-arn and --sts-endpoint need --vend-credentials");
    return OK;
}

static Status open_listener(const ServeOptions *options, Arena *arena, Listener *out, Error *err)
{
    const Status status = listener_open(
        options->listen, !options->no_auth && !authenticates(options), arena, out, err);
    if (status == ERR_FORBIDDEN)
        return FAIL(err, ERR_INVALID,
                    "%s is beyond loopback, where anyone who can connect could change every "
                    "table. Pass --root-credential, or --no-auth if you mean that.",
                    options->listen);
    return status;
}

// On standard output, so that it stays out of a log that is collected from standard error.
static Status generate_root(Server *server, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Accounts accounts = {server->catalog.db, server->auth->rosters,
                               (AuditEntry){.action = "frazil serve --generate-root"}};
    const char *secret;
    TRY(principal_create_root(&accounts, GENERATED_ROOT_NAME, &scratch, &secret, err));
    if (secret) {
        printf("The root credential, which will not be shown again: %s:%s\n", GENERATED_ROOT_NAME,
               secret);
        fflush(stdout);
    }
    return OK;
}

static Status serve_until_stopped(const ServeOptions *given, Server *server,
                                  const Listener *listener, const Front *front, Error *err)
{
    if (server->auth->is_on && !server->auth->root_name)
        TRY(generate_root(server, err));
    Api api = {.server = server,
               .routes = api_routes(),
               .is_on_loopback = listener->is_loopback,
               .allowed_hosts = given->allowed_hosts};
    return front_serve(front, listener, &api, err);
}

static Status serve(const void *opaque, Arena *arena, Error *err)
{
    const ServeOptions *given = opaque;
    Front front;
    ServerOptions options;
    Listener listener;
    TRY(front_prepare(&given->front, arena, &front, err));
    TRY(server_options(opaque, arena, &options, err));
    TRY(open_listener(opaque, arena, &listener, err));
    Server *server = NULL;
    Status status = server_open(&options, &server, err);
    if (status == OK)
        status = serve_until_stopped(opaque, server, &listener, &front, err);
    server_close(server);
    close(listener.socket);
    return status;
}

const Command serve_commands[] = {
    {
        .name = "serve",
        .summary = "Run the catalog server",
        .example = "frazil serve --data-dir /var/lib/frazil --warehouse s3://lake/tables",
        .flags = flags,
        .flag_count = COUNT_OF(flags),
        .options_size = sizeof(ServeOptions),
        .run = serve,
    },
    {0}};
