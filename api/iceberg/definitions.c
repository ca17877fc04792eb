// Views and functions. The specification has no way to create or drop a function, so those two
// routes are under /frazil/v1.
#include "api/iceberg/handlers.h"

#include "api/iceberg/once.h"
#include "api/iceberg/paging.h"
#include "server/catalog/definitions.h"

static Status read_name(Request *request, DefinitionKind kind, TableName *out, Error *err)
{
    return api_entry_name(request, kind == DEFINITION_VIEW ? ENTRY_VIEW : ENTRY_FUNCTION, out, err);
}

static Status reply_definition(Request *request, const Definition *definition)
{
    Buffer before = {0};
    buffer_append_text(&before, "{\"metadata-location\":");
    json_write_string(&before, bytes_of(definition->file));
    buffer_append_text(&before, ",\"metadata\":");
    reply_start(request, 200, JSON_MEDIA_TYPE);
    reply_add(request, buffer_move(&before, &request->arena));
    reply_add(request, definition->text);
    reply_add(request, bytes_of("}"));
    return OK;
}

static Status load(Request *request, DefinitionKind kind, Error *err)
{
    TableName name;
    Definition definition;
    TRY(read_name(request, kind, &name, err));
    TRY(catalog_load_definition(api_catalog(request), kind, &name, &request->arena, &definition,
                                err));
    return reply_definition(request, &definition);
}

static Status drop(Request *request, DefinitionKind kind, Error *err)
{
    TableName name;
    TRY(read_name(request, kind, &name, err));
    TRY(catalog_drop_definition(api_catalog(request), kind, &name, err));
    reply_start(request, 204, NULL);
    return OK;
}

static Status replay(Request *request, DefinitionKind kind, const char *file, Error *err)
{
    Definition definition;
    TRY(catalog_read_definition(api_catalog(request), kind, file, &request->arena, &definition,
                                err));
    return reply_definition(request, &definition);
}

// ---- Views ----

// Java raises what the reference catalog would for a view that breaks a rule.
static Status as_illegal_argument(Request *request, Status status)
{
    if (status == ERR_INVALID)
        request->reply.error_type = "IllegalArgumentException";
    return status;
}

static Status replay_view(Request *request, const char *file, Error *err)
{
    return replay(request, DEFINITION_VIEW, file, err);
}

Status list_views(Request *request, Error *err)
{
    return reply_listing(request, ENTRY_VIEW, err);
}

Status load_view(Request *request, Error *err)
{
    return load(request, DEFINITION_VIEW, err);
}

Status view_exists(Request *request, Error *err)
{
    TableName name;
    bool exists;
    TRY(read_name(request, DEFINITION_VIEW, &name, err));
    TRY(catalog_has_definition(api_catalog(request), DEFINITION_VIEW, &name, &exists, err));
    reply_start(request, exists ? 204 : 404, NULL);
    return OK;
}

static Status run_create_view(Request *request, Error *err)
{
    json_t *body, *schema, *version;
    TableName name;
    Definition view;
    TRY(api_new_name(request, &body, &name, err));
    TRY(json_need_object(body, "schema", &schema, err));
    TRY(json_need_object(body, "view-version", &version, err));
    NewView wanted = {
        .schema = schema, .version = version, .properties = json_member(body, "properties")};
    TRY(json_maybe_string(body, "location", &wanted.location, err));
    const Status status =
        catalog_create_view(api_catalog(request), &name, wanted, &request->arena, &view, err);
    TRY(as_illegal_argument(request, status));
    return reply_definition(request, &view);
}

Status create_view(Request *request, Error *err)
{
    return run_once(request, run_create_view, replay_view, err);
}

static Status run_register_view(Request *request, Error *err)
{
    json_t *body;
    TableName name;
    const char *file;
    Definition view;
    TRY(api_new_name(request, &body, &name, err));
    TRY(json_need_string(body, "metadata-location", &file, err));
    TRY(catalog_register_view(api_catalog(request), &name, file, &request->arena, &view, err));
    return reply_definition(request, &view);
}

Status register_view(Request *request, Error *err)
{
    return run_once(request, run_register_view, replay_view, err);
}

static Status run_replace_view(Request *request, Error *err)
{
    json_t *body, *updates, *requirements = NULL;
    TableName name;
    Definition view;
    TRY(read_name(request, DEFINITION_VIEW, &name, err));
    TRY(api_json_body(request, &body, err));
    TRY(json_maybe_array(body, "requirements", &requirements, err));
    TRY(json_need_array(body, "updates", &updates, err));
    const Status status = catalog_update_view(api_catalog(request), &name, requirements, updates,
                                              &request->arena, &view, err);
    TRY(as_illegal_argument(request, status));
    return reply_definition(request, &view);
}

Status replace_view(Request *request, Error *err)
{
    return run_once(request, run_replace_view, replay_view, err);
}

static Status run_rename_view(Request *request, Error *err)
{
    TableName from, to;
    TRY(api_rename(request, &from, &to, err));
    TRY(catalog_rename_view(api_catalog(request), &from, &to, err));
    reply_start(request, 204, NULL);
    return OK;
}

Status rename_view(Request *request, Error *err)
{
    return run_once(request, run_rename_view, NULL, err);
}

static Status run_drop_view(Request *request, Error *err)
{
    return drop(request, DEFINITION_VIEW, err);
}

Status drop_view(Request *request, Error *err)
{
    return run_once(request, run_drop_view, NULL, err);
}

// ---- Functions ----

static Status replay_function(Request *request, const char *file, Error *err)
{
    return replay(request, DEFINITION_FUNCTION, file, err);
}

Status list_functions(Request *request, Error *err)
{
    return reply_listing(request, ENTRY_FUNCTION, err);
}

Status load_function(Request *request, Error *err)
{
    return load(request, DEFINITION_FUNCTION, err);
}

static Status run_create_function(Request *request, Error *err)
{
    json_t *body, *metadata;
    TableName name;
    Definition function;
    TRY(api_new_name(request, &body, &name, err));
    TRY(json_need_object(body, "metadata", &metadata, err));
    TRY(catalog_create_function(api_catalog(request), &name, metadata, &request->arena, &function,
                                err));
    return reply_definition(request, &function);
}

Status create_function(Request *request, Error *err)
{
    return run_once(request, run_create_function, replay_function, err);
}

static Status run_drop_function(Request *request, Error *err)
{
    return drop(request, DEFINITION_FUNCTION, err);
}

Status drop_function(Request *request, Error *err)
{
    return run_once(request, run_drop_function, NULL, err);
}
