#include "api/iceberg/handlers.h"

#include "api/iceberg/once.h"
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
    page_reply(request, page, names, "namespaces", page_item_path, parent);
    return OK;
}

static void reply_namespace(Request *request, const char *namespace, const Properties *properties)
{
    json_t *body = json_object();
    json_put(body, "namespace", api_namespace_to_json(namespace));
    json_put(body, "properties", properties_to_json(properties));
    reply_json(request, 200, body);
}

static Status read_new_namespace(Request *request, const char **namespace, Properties *properties,
                                 Error *err)
{
    json_t *body;
    TRY(api_json_body(request, &body, err));
    TRY(namespace_from_json(body, &request->arena, namespace, err));
    return properties_from_json(json_member(body, "properties"), &request->arena, properties, err);
}

static Status replay_created(Request *request, const char *outcome, Error *err)
{
    (void)outcome;
    const char *namespace;
    Properties properties;
    TRY(read_new_namespace(request, &namespace, &properties, err));
    reply_namespace(request, namespace, &properties);
    return OK;
}

static Status run_create_namespace(Request *request, Error *err)
{
    int64_t ref;
    const char *namespace;
    Properties properties;
    TRY(api_ref(request, &ref, err));
    TRY(read_new_namespace(request, &namespace, &properties, err));
    TRY(catalog_create_namespace(api_catalog(request), ref, namespace, &properties, err));
    reply_namespace(request, namespace, &properties);
    return OK;
}

Status create_namespace(Request *request, Error *err)
{
    return run_once(request, run_create_namespace, replay_created, err);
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

static Status run_drop_namespace(Request *request, Error *err)
{
    int64_t ref;
    const char *namespace;
    TRY(api_namespace(request, &ref, &namespace, err));
    TRY(catalog_drop_namespace(api_catalog(request), ref, namespace, err));
    reply_start(request, 204, NULL);
    return OK;
}

Status drop_namespace(Request *request, Error *err)
{
    return run_once(request, run_drop_namespace, NULL, err);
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

// Takes the reference to `body`, which says what became of the removals.
static void reply_change(Request *request, const Properties *updates, json_t *body)
{
    json_t *updated = json_array();
    for (size_t i = 0; i < updates->count; i++)
        json_array_append_new(updated, json_text(updates->items[i].key));
    json_put(body, "updated", updated);
    reply_json(request, 200, body);
}

static Status replay_change(Request *request, const char *outcome, Error *err)
{
    PropertyChange change = {0};
    json_t *body;
    TRY(read_change(request, &change, err));
    TRY(json_parse(bytes_of(outcome), &request->arena, &body, err));
    reply_change(request, &change.updates, json_incref(body));
    return OK;
}

static Status run_update_properties(Request *request, Error *err)
{
    int64_t ref;
    const char *namespace;
    PropertyChange change = {0};
    TRY(api_namespace(request, &ref, &namespace, err));
    TRY(read_change(request, &change, err));
    TRY(catalog_update_namespace(api_catalog(request), ref, namespace, &change, &request->arena,
                                 err));

    json_t *body = json_object();
    json_put(body, "removed", json_texts(&change.removed));
    json_put(body, "missing", json_texts(&change.missing));
    reply_change(request, &change.updates, body);
    return OK;
}

Status update_properties(Request *request, Error *err)
{
    return run_once(request, run_update_properties, replay_change, err);
}
