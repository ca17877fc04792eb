#include "api/iceberg/handlers.h"

#include "api/iceberg/paging.h"
#include "server/catalog/namespaces.h"

// PyIceberg 0.12 encodes `parent` twice, so a name that is not there gets a second decoding.
static Status find_parent(Request *request, int64_t ref, const char **out, Error *err)
{
    const char *parent = request_query(request, "parent"), *again;
    *out = parent ? parent : "";
    if (!strchr(*out, '%') || !url_decode(bytes_of(*out), false, &request->arena, &again))
        return OK;
    bool exists;
    TRY(catalog_has_namespace(api_catalog(request), ref, *out, &exists, err));
    if (!exists)
        *out = again;
    return OK;
}

static json_t *child_namespace(const void *parent, const char *name)
{
    json_t *levels = api_namespace_to_json(parent);
    json_array_append_new(levels, json_text(name));
    return levels;
}

Status list_namespaces(Request *request, Error *err)
{
    int64_t ref;
    const char *parent;
    Page page;
    Strings names;
    TRY(api_ref(request, &ref, err));
    TRY(find_parent(request, ref, &parent, err));
    TRY(page_from_query(request, &page, err));
    TRY(catalog_list_namespaces(api_catalog(request), ref, parent, page, &request->arena, &names,
                                err));
    page_reply(request, page, names, "namespaces", child_namespace, parent);
    return OK;
}

static void reply_namespace(Request *request, const char *namespace, const Properties *properties)
{
    json_t *body = json_object();
    json_put(body, "namespace", api_namespace_to_json(namespace));
    json_put(body, "properties", properties_to_json(properties));
    reply_json(request, 200, body);
}

Status create_namespace(Request *request, Error *err)
{
    int64_t ref;
    json_t *body;
    const char *namespace;
    Properties properties;
    TRY(api_ref(request, &ref, err));
    TRY(api_json_body(request, &body, err));
    TRY(api_namespace_from_json(body, &request->arena, &namespace, err));
    TRY(properties_from_json(json_member(body, "properties"), &request->arena, &properties, err));
    TRY(catalog_create_namespace(api_catalog(request), ref, namespace, &properties, err));
    reply_namespace(request, namespace, &properties);
    return OK;
}

static Status read_namespace(Request *request, const char **namespace, Properties *properties,
                             Error *err)
{
    int64_t ref;
    TRY(api_namespace(request, &ref, namespace, err));
    return catalog_load_namespace(api_catalog(request), ref, *namespace, &request->arena,
                                  properties, err);
}

Status load_namespace(Request *request, Error *err)
{
    const char *namespace;
    Properties properties;
    TRY(read_namespace(request, &namespace, &properties, err));
    reply_namespace(request, namespace, &properties);
    return OK;
}

Status namespace_exists(Request *request, Error *err)
{
    const char *namespace;
    Properties properties;
    TRY(read_namespace(request, &namespace, &properties, err));
    reply_start(request, 204, NULL);
    return OK;
}

Status drop_namespace(Request *request, Error *err)
{
    int64_t ref;
    const char *namespace;
    TRY(api_namespace(request, &ref, &namespace, err));
    TRY(catalog_drop_namespace(api_catalog(request), ref, namespace, err));
    reply_start(request, 204, NULL);
    return OK;
}

static Status read_change(Request *request, PropertyChange *out, Error *err)
{
    json_t *body, *removals = NULL;
    TRY(api_json_body(request, &body, err));
    TRY(properties_from_json(json_member(body, "updates"), &request->arena, &out->updates, err));
    TRY(json_maybe_array(body, "removals", &removals, err));
    for (size_t i = 0; i < json_array_size(removals); i++) {
        const char *key = json_string_value(json_array_get(removals, i));
        if (!key)
            return FAIL(err, ERR_INVALID, "\"removals\" must hold only strings");
        VEC_PUSH(&request->arena, out->removals, key);
    }
    return OK;
}

static json_t *strings_to_json(const Strings *strings)
{
    json_t *array = json_array();
    for (size_t i = 0; i < strings->count; i++)
        json_array_append_new(array, json_text(strings->items[i]));
    return array;
}

Status update_properties(Request *request, Error *err)
{
    int64_t ref;
    const char *namespace;
    PropertyChange change = {0};
    TRY(api_namespace(request, &ref, &namespace, err));
    TRY(read_change(request, &change, err));
    TRY(catalog_update_namespace(api_catalog(request), ref, namespace, &change, &request->arena,
                                 err));

    json_t *body = json_object(), *updated = json_array();
    for (size_t i = 0; i < change.updates.count; i++)
        json_array_append_new(updated, json_text(change.updates.items[i].key));
    json_put(body, "updated", updated);
    json_put(body, "removed", strings_to_json(&change.removed));
    json_put(body, "missing", strings_to_json(&change.missing));
    reply_json(request, 200, body);
    return OK;
}
