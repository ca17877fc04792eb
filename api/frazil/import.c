// The route that imports a table of another format.
#include "api/frazil/handlers.h"
#include "api/frazil/reading.h"
#include "server/commit/importing.h"

static Status read_map(const json_t *body, const char *member, Arena *arena, Properties *out,
                       Error *err)
{
    json_t *object = NULL;
    TRY(json_maybe_object(body, member, &object, err));
    TRY_WITH(properties_from_json(object, arena, out, err), err, "%s", member);
    return OK;
}

static Status read_request(const json_t *body, Arena *arena, ImportRequest *out, Error *err)
{
    json_t *key = NULL;
    *out = (ImportRequest){0};
    TRY(check_members(body, "An import",
                      KNOWN("name", "location", "format", "key", "partition-types", "properties"),
                      err));
    TRY(json_need_string(body, "location", &out->location, err));
    TRY(json_need_string(body, "format", &out->format, err));
    TRY(json_maybe_array(body, "key", &key, err));
    for (size_t i = 0; i < json_array_size(key); i++) {
        const char *column = json_string_value(json_array_get(key, i));
        if (!column)
            return FAIL(err, ERR_INVALID, "key must be an array of column names");
        VEC_PUSH(arena, out->key, column);
    }
    return read_map(body, "partition-types", arena, &out->partition_types, err);
}

Status import_table(Request *request, Error *err)
{
    Arena *arena = &request->arena;
    json_t *body;
    TableName name;
    ImportRequest wanted;
    Properties properties;
    Imported imported;
    TRY(check_query(request, KNOWN(NULL), false, err));
    TRY(api_new_name(request, &body, &name, err));
    TRY(read_request(body, arena, &wanted, err));
    TRY(read_map(body, "properties", arena, &properties, err));
    Catalog catalog = *api_catalog(request);
    catalog.for_manager = true; // The route is theirs alone.
    TRY(commit_import(api_server(request)->coordinator, &catalog, &name, wanted, properties, arena,
                      &imported, err));
    const Metadata *metadata = imported.table.metadata;
    const Snapshot *head = metadata_head(metadata, MAIN_BRANCH);
    json_t *json = identity_to_json(&imported.table.name, metadata->uuid);
    json_put_text(json, "metadata-location", metadata->file);
    json_put(json, "created", json_boolean(imported.is_new));
    json_put_int(json, "added-snapshots", imported.snapshots);
    json_put(json, "snapshot-id", snapshot_id_to_json(head->id));
    json_put_text(json, "source-version", properties_get(&head->summary, IMPORT_VERSION_KEY));
    reply_json(request, 200, json);
    return OK;
}
