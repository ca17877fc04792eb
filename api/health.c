#include "api/health.h"

#include "api/http/traffic.h"
#include "base/metrics.h"

Status get_health(Request *request, Error *err)
{
    (void)err;
    reply_json(request, 200, json_pack("{ss}", "status", "alive"));
    return OK;
}

Status get_readiness(Request *request, Error *err)
{
    if (server_probe(api_server(request), err) != OK)
        return ERR_UNAVAILABLE;
    reply_json(request, 200, json_pack("{ss}", "status", "ready"));
    return OK;
}

Status get_metrics(Request *request, Error *err)
{
    SCOPED(buffer_free) Buffer text = {0};
    metrics_write_counters(&text);
    traffic_write_metrics(request->traffic, &text);
    TRY(job_log_write_metrics(api_server(request)->catalog.db, &text, err));
    TRY(streams_write_metrics(api_server(request)->streams, &text, err));
    reply_start(request, 200, "text/plain; version=0.0.4; charset=utf-8");
    reply_add(request, buffer_move(&text, &request->arena));
    return OK;
}

Status get_openapi(Request *request, Error *err)
{
    (void)err;
    reply_start(request, 200, "application/yaml");
    reply_add(request, bytes_at(openapi_text, openapi_size));
    return OK;
}
