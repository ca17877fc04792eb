#include "api/iceberg/handlers.h"

#include "api/iceberg/once.h"
#include "api/iceberg/paging.h"
#include "server/catalog/namespaces.h"

Status list_namespaces(Request *request, Error *err)
{
    return reply_listing(request, ENTRY_NAMESPACE, err);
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
    request->about = namespace_shown(namespace, &request->arena);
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
    // Engines load the namespaces on the way to what they were granted.
    if (access_within(request->caller, namespace) < PRIVILEGE_READ)
        properties = (Properties){0};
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
