// One table drives dispatch, authorization and the endpoints in /v1/config. Paths are spelled as in
// openapi.yaml, and a test holds the two together.
#include "api/routes.h"

#include "api/console.h"
#include "api/frazil/handlers.h"
#include "api/gate.h"
#include "api/health.h"
#include "api/iceberg/handlers.h"

#define NO_BODY 0
#define FORM_BODY ((size_t)64 << 10)
#define SMALL_BODY ((size_t)1 << 20)
#define METADATA_BODY ((size_t)16 << 20) // Wide schemas, or the expiry of many snapshots.
#define FILTER_BODY ((size_t)2 << 20)    // A plan task holds the filter, and so needs more.
#define ROWS_BODY ((size_t)16 << 30)

// clang-format off
#define OPEN         (&(const Rule){.is_open = true})
#define ANY_CALLER   (&(const Rule){.check = NULL}) // The handler shows each what it may read.
#define READ(on)     (&(const Rule){.check = (on), .privilege = PRIVILEGE_READ})
#define WRITE(on)    (&(const Rule){.check = (on), .privilege = PRIVILEGE_WRITE, .audits_changes = true})
#define MANAGE(on)   (&(const Rule){.check = (on), .privilege = PRIVILEGE_MANAGE, .audits_changes = true})
#define BRANCH(on)   (&(const Rule){.check = (on), .privilege = PRIVILEGE_BRANCH, .audits_changes = true})
#define MERGE(on)    (&(const Rule){.check = (on), .privilege = PRIVILEGE_MERGE, .audits_changes = true})
// For routes that change nothing, or audit their change in its own transaction.
#define OVERSEE(on)  (&(const Rule){.check = (on), .privilege = PRIVILEGE_MANAGE})

#define V "/v1/{prefix}"
#define N V "/namespaces/{namespace}"
#define I N "/tables/{table}"
#define T "/frazil" I
#define F "/frazil/v1"

#define PROBE_COUNT 3 // They come first.

static const Route routes[] = {
    {"GET",    "/healthz",                    get_health,            NO_BODY,       OPEN},
    {"GET",    "/readyz",                     get_readiness,         NO_BODY,       OPEN},
    {"GET",    "/metrics",                    get_metrics,           NO_BODY,       READ(on_catalog)},
    {"GET",    "/openapi.yaml",               get_openapi,           NO_BODY,       ANY_CALLER},
    {"GET",    "/",                           get_console,           NO_BODY,       OPEN},
    {"GET",    "/console/{file}",             get_console,           NO_BODY,       OPEN},

    {"POST",   "/v1/oauth/tokens",            get_token,             FORM_BODY,     OPEN},
    {"GET",    "/v1/config",                  get_config,            NO_BODY,       ANY_CALLER},
    {"GET",    V "/namespaces",               list_namespaces,       NO_BODY,       READ(in_sight)},
    {"POST",   V "/namespaces",               create_namespace,      SMALL_BODY,    WRITE(on_new_namespace)},
    {"GET",    N,                             load_namespace,        NO_BODY,       READ(in_sight)},
    {"HEAD",   N,                             namespace_exists,      NO_BODY,       READ(in_sight)},
    {"DELETE", N,                             drop_namespace,        NO_BODY,       MANAGE(on_namespace)},
    {"POST",   N "/properties",               update_properties,     SMALL_BODY,    MANAGE(on_namespace)},
    {"GET",    N "/tables",                   list_tables,           NO_BODY,       READ(in_sight)},
    {"POST",   N "/tables",                   create_table,          METADATA_BODY, WRITE(on_namespace)},
    {"POST",   N "/register",                 register_table,        SMALL_BODY,    MANAGE(on_catalog)},
    {"GET",    I,                             load_table,            NO_BODY,       READ(on_entry)},
    {"HEAD",   I,                             table_exists,          NO_BODY,       READ(on_entry)},
    {"POST",   I,                             update_table,          METADATA_BODY, WRITE(on_entry)},
    {"DELETE", I,                             drop_table,            NO_BODY,       MANAGE(on_entry)},
    {"POST",   V "/tables/rename",            rename_table,          SMALL_BODY,    MANAGE(on_rename)},
    {"POST",   V "/transactions/commit",      update_tables,         METADATA_BODY, WRITE(on_tables)},
    {"POST",   I "/unregister",               unregister_table,      NO_BODY,       MANAGE(on_entry)},
    {"GET",    I "/credentials",              load_credentials,      NO_BODY,       READ(on_entry)},
    {"POST",   I "/sign",                     sign_request,          FILTER_BODY,   READ(on_entry)},
    {"POST",   I "/metrics",                  report_metrics,        METADATA_BODY, READ(on_entry)},

    {"GET",    N "/views",                    list_views,            NO_BODY,       READ(in_sight)},
    {"POST",   N "/views",                    create_view,           METADATA_BODY, WRITE(on_namespace)},
    {"POST",   N "/register-view",            register_view,         SMALL_BODY,    MANAGE(on_catalog)},
    {"GET",    N "/views/{view}",             load_view,             NO_BODY,       READ(on_entry)},
    {"HEAD",   N "/views/{view}",             view_exists,           NO_BODY,       READ(on_entry)},
    {"POST",   N "/views/{view}",             replace_view,          METADATA_BODY, WRITE(on_entry)},
    {"DELETE", N "/views/{view}",             drop_view,             NO_BODY,       MANAGE(on_entry)},
    {"POST",   V "/views/rename",             rename_view,           SMALL_BODY,    MANAGE(on_rename)},
    {"GET",    N "/functions",                list_functions,        NO_BODY,       READ(in_sight)},
    {"GET",    N "/functions/{function}",     load_function,         NO_BODY,       READ(on_entry)},
    {"POST",   "/frazil" N "/functions",      create_function,       METADATA_BODY, WRITE(on_namespace)},
    {"DELETE", "/frazil" N "/functions/{function}", drop_function,   NO_BODY,       MANAGE(on_entry)},

    {"POST",   I "/plan",                     plan_table_scan,       FILTER_BODY,   READ(on_entry)},
    {"GET",    I "/plan/{plan-id}",           fetch_planning_result, NO_BODY,       READ(on_entry)},
    {"DELETE", I "/plan/{plan-id}",           cancel_planning,       NO_BODY,       READ(on_entry)},
    {"POST",   I "/tasks",                    fetch_scan_tasks,      METADATA_BODY, READ(on_entry)},

    {"GET",    T "/rows",                     list_rows,             NO_BODY,       READ(on_entry)},
    {"POST",   T "/rows",                     write_rows,            ROWS_BODY,     WRITE(on_entry)},
    {"GET",    T "/rows/{key+}",              get_row,               NO_BODY,       READ(on_entry)},
    {"POST",   T "/lookup",                   lookup_rows,           ROWS_BODY,     READ(on_entry)},
    {"GET",    T "/changes",                  get_changes,           NO_BODY,       READ(on_entry)},
    {"GET",    T "/consumers",                list_consumers,        NO_BODY,       READ(on_entry)},
    {"POST",   T "/consumers",                create_consumer,       SMALL_BODY,    WRITE(on_entry)},
    {"GET",    T "/consumers/{name}",         get_consumer,          NO_BODY,       READ(on_entry)},
    {"DELETE", T "/consumers/{name}",         delete_consumer,       NO_BODY,       WRITE(on_entry)},
    {"POST",   T "/consumers/{name}/ack",     advance_consumer,      SMALL_BODY,    WRITE(on_entry)},
    {"GET",    T "/timeline",                 get_timeline,          NO_BODY,       READ(on_entry)},
    {"POST",   T "/rollback",                 roll_back,             NO_BODY,       WRITE(on_entry)},
    {"GET",    T "/savepoints",               list_savepoints,       NO_BODY,       READ(on_entry)},
    {"POST",   T "/savepoints",               create_savepoint,      SMALL_BODY,    WRITE(on_entry)},
    {"DELETE", T "/savepoints/{name}",        delete_savepoint,      NO_BODY,       WRITE(on_entry)},
    {"GET",    F "/{prefix}/events",          get_events,            NO_BODY,       ANY_CALLER},
    {"GET",    F "/{prefix}/tree",            get_tree,              NO_BODY,       ANY_CALLER},
    {"GET",    T "/layout",                   get_layout,            NO_BODY,       READ(on_entry)},
    {"GET",    T "/status",                   get_status,            NO_BODY,       READ(on_entry)},
    {"POST",   T "/services/{name}",          run_service,           NO_BODY,       WRITE(on_entry)},
    {"GET",    F "/jobs",                     list_jobs,             NO_BODY,       ANY_CALLER},
    {"POST",   F "/jobs",                     create_job,            SMALL_BODY,    WRITE(on_new_job)},
    {"GET",    F "/jobs/{id}",                get_job,               NO_BODY,       READ(on_job)},
    {"DELETE", F "/jobs/{id}",                delete_job,            NO_BODY,       WRITE(on_job)},

    {"POST",   T "/doctor",                   run_doctor,            NO_BODY,       MANAGE(on_entry)},
    {"POST",   F "/{prefix}/doctor",          run_doctor,            NO_BODY,       MANAGE(on_catalog)},
    {"GET",    F "/{prefix}/dropped-tables",  list_dropped_tables,   NO_BODY,       ANY_CALLER},
    {"POST",   "/frazil" N "/dropped-tables/{uuid}/restore", restore_table, SMALL_BODY, MANAGE(on_dropped)},
    {"POST",   "/frazil" N "/import",         import_table,          SMALL_BODY,    MANAGE(on_catalog)},

    {"GET",    F "/refs",                     list_refs,             NO_BODY,       ANY_CALLER},
    {"POST",   F "/refs",                     create_ref,            SMALL_BODY,    BRANCH(on_refs)},
    {"GET",    F "/refs/{name}",              get_ref,               NO_BODY,       ANY_CALLER},
    {"DELETE", F "/refs/{name}",              delete_ref,            NO_BODY,       BRANCH(on_own_ref)},
    {"GET",    F "/refs/{name}/log",          get_ref_log,           NO_BODY,       ANY_CALLER},
    {"GET",    F "/refs/{name}/diff",         get_ref_diff,          NO_BODY,       ANY_CALLER},
    {"POST",   F "/refs/{name}/merge",        merge_ref,             SMALL_BODY,    MERGE(on_refs)},
    // A stream dials any address, reads the server's files, and reads and writes any table.
    {"GET",    F "/streams",                  list_streams,          NO_BODY,       OVERSEE(on_catalog)},
    {"POST",   F "/streams",                  create_stream,         SMALL_BODY,    MANAGE(on_catalog)},
    {"GET",    F "/streams/{stream}",         get_stream,            NO_BODY,       OVERSEE(on_catalog)},
    {"DELETE", F "/streams/{stream}",         delete_stream,         NO_BODY,       MANAGE(on_catalog)},
    {"POST",   F "/streams/{stream}/pause",   pause_stream,          NO_BODY,       MANAGE(on_catalog)},
    {"POST",   F "/streams/{stream}/resume",  resume_stream,         SMALL_BODY,    MANAGE(on_catalog)},

    {"GET",    F "/whoami",                   get_caller,            NO_BODY,       ANY_CALLER},
    {"GET",    F "/principals",               list_principals,       NO_BODY,       OVERSEE(on_catalog)},
    {"POST",   F "/principals",               create_principal,      SMALL_BODY,    OVERSEE(on_catalog)},
    {"GET",    F "/principals/{name}",        get_principal,         NO_BODY,       OVERSEE(on_catalog)},
    {"DELETE", F "/principals/{name}",        delete_principal,      NO_BODY,       OVERSEE(on_catalog)},
    {"POST",   F "/principals/{name}/rotate", rotate_secret,         NO_BODY,       OVERSEE(on_catalog)},
    {"POST",   F "/principals/{name}/revoke", revoke_secrets,        NO_BODY,       OVERSEE(on_catalog)},
    {"POST",   F "/principals/{name}/roles/{role}", set_membership,  NO_BODY,       OVERSEE(on_catalog)},
    {"DELETE", F "/principals/{name}/roles/{role}", set_membership,  NO_BODY,       OVERSEE(on_catalog)},
    {"GET",    F "/roles",                    list_roles,            NO_BODY,       OVERSEE(on_catalog)},
    {"POST",   F "/roles",                    create_role,           SMALL_BODY,    OVERSEE(on_catalog)},
    {"GET",    F "/roles/{role}",             get_role,              NO_BODY,       OVERSEE(on_catalog)},
    {"DELETE", F "/roles/{role}",             delete_role,           NO_BODY,       OVERSEE(on_catalog)},
    {"GET",    F "/grants",                   list_grants,           NO_BODY,       ANY_CALLER},
    {"POST",   F "/grants",                   create_grant,          SMALL_BODY,    OVERSEE(on_new_grant)},
    {"GET",    F "/grants/{id}",              get_grant,             NO_BODY,       OVERSEE(on_grant)},
    {"DELETE", F "/grants/{id}",              delete_grant,          NO_BODY,       OVERSEE(on_grant)},
    {"GET",    F "/audit",                    get_audit,             NO_BODY,       OVERSEE(on_catalog)},
};
// clang-format on

Routes api_routes(void)
{
    return (Routes){routes, COUNT_OF(routes)};
}

Routes api_probe_routes(void)
{
    return (Routes){routes, PROBE_COUNT};
}
