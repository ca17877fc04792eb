#include "api/health.h"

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

Status get_openapi(Request *request, Error *err)
{
    (void)err;
    reply_start(request, 200, "application/yaml");
    reply_add(request, bytes_at(openapi_text, openapi_size));
    return OK;
}
