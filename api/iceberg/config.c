#include "api/iceberg/handlers.h"

#include "api/iceberg/once.h"
#include "base/text.h"
#include "server/catalog/refs.h"
#include "storage/store/location.h"

json_t *client_storage_config(const Request *request)
{
    const StoreS3Address s3 = store_s3_address(api_catalog(request)->storage.store);
    json_t *config = json_object();
    json_put_text(config, "s3.endpoint", s3.endpoint);
    json_put_text(config, "s3.path-style-access", s3.endpoint ? "true" : NULL);
    json_put_text(config, "s3.region", s3.region);     // For PyIceberg,
    json_put_text(config, "client.region", s3.region); // and for Java.
    return config;
}

// The prefix for the client's `warehouse`, or NULL for main. An unknown name is refused, so that a
// mistyped branch never writes to main.
static Status find_prefix(Request *request, const char **out, Error *err)
{
    Server *server = api_server(request);
    const char *asked = request_query(request, "warehouse"), *url = server->catalog.warehouse;
    *out = NULL;
    if (!asked || !*asked || text_equal(asked, server->warehouse_name) ||
        (location_covers(url, asked) && location_covers(asked, url)))
        return OK;
    int64_t ref;
    const Status status = ref_find_id(server->catalog.db, asked, &ref, &(bool){false}, err);
    if (status == ERR_NOT_FOUND) {
        request->reply.error_type = "NoSuchWarehouseException";
        error_set(err,
                  "Warehouse does not exist: %.200s. Leave it unset, or use \"%s\" or the name of "
                  "a catalog branch or tag",
                  asked, server->warehouse_name);
    }
    TRY(status);
    *out = ref == MAIN_REF ? NULL : asked;
    return OK;
}

// Clients compare these as text, with `{prefix}` in them whether or not they use one.
static json_t *list_endpoints(const Routes *routes)
{
    json_t *endpoints = json_array();
    for (size_t i = 0; i < routes->count; i++) {
        const Route *route = &routes->items[i];
        if (text_starts_with(route->path, "/v1/{prefix}/"))
            json_array_append_new(endpoints, json_sprintf("%s %s", route->method, route->path));
    }
    return endpoints;
}

Status get_config(Request *request, Error *err)
{
    const Api *api = request->context;
    const char *prefix;
    TRY(find_prefix(request, &prefix, err));
    json_t *overrides = json_object(), *config = json_object();
    json_put_text(overrides, "prefix", prefix);
    json_put(config, "defaults", client_storage_config(request));
    json_put(config, "overrides", overrides);
    json_put(config, "endpoints", list_endpoints(&api->routes));
    json_put_text(config, "idempotency-key-lifetime", IDEMPOTENCY_KEY_LIFETIME);
    reply_json(request, 200, config);
    return OK;
}
