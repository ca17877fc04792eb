#include "api/iceberg/paging.h"

#include "base/text.h"

#define PAGE_SIZE_DEFAULT 1000

// Asks for one name more than the client did, to learn whether more follow.
static Status page_from_query(Request *request, Page *out, Error *err)
{
    const char *token = request_query(request, "pageToken");
    int64_t size = PAGE_SIZE_DEFAULT;
    TRY(api_query_int(request, "pageSize", 1, INT32_MAX, &size, err));
    *out = (Page){0};
    if (!token)
        return OK;
    SCOPED(buffer_free) Buffer after = {0};
    if (!hex_decode(bytes_of(token), &after) || !utf8_valid(buffer_bytes(&after)))
        return FAIL(err, ERR_INVALID, "pageToken is not one that this server gave out");
    *out = (Page){.after = arena_string(&request->arena, buffer_bytes(&after)), .size = size + 1};
    return OK;
}

static json_t *item_to_json(EntryKey key)
{
    json_t *levels = api_namespace_to_json(key.namespace);
    if (text_equal(key.kind, ENTRY_TABLE) || text_equal(key.kind, ENTRY_VIEW))
        return json_pack("{soso}", "namespace", levels, "name", json_text(key.name));
    json_array_append_new(levels, json_text(key.name));
    return levels;
}

Status reply_listing(Request *request, const char *kind, Error *err)
{
    const bool of_namespaces = text_equal(kind, ENTRY_NAMESPACE);
    EntryKey key = {.kind = kind};
    Page page;
    Strings names;
    TRY((of_namespaces ? api_parent : api_namespace)(request, &key.ref, &key.namespace, err));
    TRY(page_from_query(request, &page, err));
    TRY(access_list(request->caller, api_catalog(request), key, page, &request->arena, &names,
                    err));

    json_t *body = json_object(), *items = json_array();
    const bool more = page.size && names.count == (size_t)page.size;
    for (size_t i = 0; i < names.count - more; i++) {
        key.name = names.items[i];
        json_array_append_new(items, item_to_json(key));
    }
    json_put(body, of_namespaces ? "namespaces" : "identifiers", items);
    if (more) {
        SCOPED(buffer_free) Buffer token = {0};
        hex_append(&token, bytes_of(names.items[names.count - 2]));
        json_put_text(body, "next-page-token", buffer_string(&token));
    }
    reply_json(request, 200, body);
    return OK;
}
