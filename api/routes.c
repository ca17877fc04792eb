// One table drives dispatch and the endpoints in /v1/config. Paths are spelled as in openapi.yaml,
// so one search finds both, and a test holds the two together.
#include "api/routes.h"

#include "api/frazil/handlers.h"
#include "api/health.h"
#include "api/iceberg/handlers.h"

#define NO_BODY 0
#define SMALL_BODY ((size_t)1 << 20)
#define METADATA_BODY ((size_t)16 << 20) // Wide schemas, or the expiry of many snapshots.
#define FILTER_BODY ((size_t)2 << 20)    // A plan task holds the filter, and so needs more.
#define ROWS_BODY ((size_t)16 << 30)

#define N "/v1/{prefix}/namespaces/{namespace}"
#define T "/frazil/v1/{prefix}/namespaces/{namespace}/tables/{table}"

// clang-format off
static const Route routes[] = {
    {"GET",    "/healthz",      get_health,    NO_BODY},
    {"GET",    "/readyz",       get_readiness, NO_BODY},
    {"GET",    "/metrics",      get_metrics,   NO_BODY},
    {"GET",    "/openapi.yaml", get_openapi,   NO_BODY},

    {"GET",    "/v1/config",                                         get_config,        NO_BODY},
    {"GET",    "/v1/{prefix}/namespaces",                            list_namespaces,   NO_BODY},
    {"POST",   "/v1/{prefix}/namespaces",                            create_namespace,  SMALL_BODY},
    {"GET",    "/v1/{prefix}/namespaces/{namespace}",                load_namespace,    NO_BODY},
    {"HEAD",   "/v1/{prefix}/namespaces/{namespace}",                namespace_exists,  NO_BODY},
    {"DELETE", "/v1/{prefix}/namespaces/{namespace}",                drop_namespace,    NO_BODY},
    {"POST",   "/v1/{prefix}/namespaces/{namespace}/properties",     update_properties, SMALL_BODY},
    {"GET",    "/v1/{prefix}/namespaces/{namespace}/tables",         list_tables,    NO_BODY},
    {"POST",   "/v1/{prefix}/namespaces/{namespace}/tables",         create_table,   METADATA_BODY},
    {"POST",   "/v1/{prefix}/namespaces/{namespace}/register",       register_table, SMALL_BODY},
    {"GET",    "/v1/{prefix}/namespaces/{namespace}/tables/{table}", load_table,     NO_BODY},
    {"HEAD",   "/v1/{prefix}/namespaces/{namespace}/tables/{table}", table_exists,   NO_BODY},
    {"POST",   "/v1/{prefix}/namespaces/{namespace}/tables/{table}", update_table,   METADATA_BODY},
    {"DELETE", "/v1/{prefix}/namespaces/{namespace}/tables/{table}", drop_table,     NO_BODY},
    {"POST",   "/v1/{prefix}/tables/rename",                         rename_table,   SMALL_BODY},
    {"POST",   "/v1/{prefix}/transactions/commit",                   update_tables,  METADATA_BODY},
    {"POST",   N "/tables/{table}/unregister", unregister_table, NO_BODY},
    {"POST",   N "/tables/{table}/metrics",    report_metrics,   METADATA_BODY},

    {"GET",    N "/views",                  list_views,     NO_BODY},
    {"POST",   N "/views",                  create_view,    METADATA_BODY},
    {"POST",   N "/register-view",          register_view,  SMALL_BODY},
    {"GET",    N "/views/{view}",           load_view,      NO_BODY},
    {"HEAD",   N "/views/{view}",           view_exists,    NO_BODY},
    {"POST",   N "/views/{view}",           replace_view,   METADATA_BODY},
    {"DELETE", N "/views/{view}",           drop_view,      NO_BODY},
    {"POST",   "/v1/{prefix}/views/rename", rename_view,    SMALL_BODY},
    {"GET",    N "/functions",              list_functions, NO_BODY},
    {"GET",    N "/functions/{function}",   load_function,  NO_BODY},
    {"POST",   "/frazil" N "/functions",            create_function, METADATA_BODY},
    {"DELETE", "/frazil" N "/functions/{function}", drop_function,   NO_BODY},

    {"POST",   "/v1/{prefix}/namespaces/{namespace}/tables/{table}/plan",           plan_table_scan,       FILTER_BODY},
    {"GET",    "/v1/{prefix}/namespaces/{namespace}/tables/{table}/plan/{plan-id}", fetch_planning_result, NO_BODY},
    {"DELETE", "/v1/{prefix}/namespaces/{namespace}/tables/{table}/plan/{plan-id}", cancel_planning,       NO_BODY},
    {"POST",   "/v1/{prefix}/namespaces/{namespace}/tables/{table}/tasks",          fetch_scan_tasks,      METADATA_BODY},

    {"GET",    T "/rows",             list_rows,   NO_BODY},
    {"POST",   T "/rows",             write_rows,  ROWS_BODY},
    {"GET",    T "/rows/{key+}",      get_row,     NO_BODY},
    {"POST",   T "/lookup",           lookup_rows, ROWS_BODY},
    {"GET",    T "/changes",              get_changes,      NO_BODY},
    {"GET",    T "/consumers",            list_consumers,   NO_BODY},
    {"POST",   T "/consumers",            create_consumer,  SMALL_BODY},
    {"GET",    T "/consumers/{name}",     get_consumer,     NO_BODY},
    {"DELETE", T "/consumers/{name}",     delete_consumer,  NO_BODY},
    {"POST",   T "/consumers/{name}/ack", advance_consumer, SMALL_BODY},
    {"GET",    T "/timeline",             get_timeline,     NO_BODY},
    {"POST",   T "/rollback",             roll_back,        NO_BODY},
    {"GET",    T "/savepoints",           list_savepoints,  NO_BODY},
    {"POST",   T "/savepoints",           create_savepoint, SMALL_BODY},
    {"DELETE", T "/savepoints/{name}",    delete_savepoint, NO_BODY},
    {"GET",    "/frazil/v1/{prefix}/events", get_events,    NO_BODY},
    {"GET",    T "/status",           get_status,  NO_BODY},
    {"POST",   T "/services/{name}",  run_service, NO_BODY},
    {"GET",    "/frazil/v1/jobs",      list_jobs,  NO_BODY},
    {"POST",   "/frazil/v1/jobs",      create_job, SMALL_BODY},
    {"GET",    "/frazil/v1/jobs/{id}", get_job,    NO_BODY},
    {"DELETE", "/frazil/v1/jobs/{id}", delete_job, NO_BODY},

    {"GET",    "/frazil/v1/streams",                 list_streams,  NO_BODY},
    {"POST",   "/frazil/v1/streams",                 create_stream, SMALL_BODY},
    {"GET",    "/frazil/v1/streams/{stream}",        get_stream,    NO_BODY},
    {"DELETE", "/frazil/v1/streams/{stream}",        delete_stream, NO_BODY},
    {"POST",   "/frazil/v1/streams/{stream}/pause",  pause_stream,  NO_BODY},
    {"POST",   "/frazil/v1/streams/{stream}/resume", resume_stream, SMALL_BODY},
};
// clang-format on

Routes api_routes(void)
{
    return (Routes){routes, COUNT_OF(routes)};
}
