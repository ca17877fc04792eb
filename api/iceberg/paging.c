#include "api/iceberg/paging.h"

#include "base/text.h"

#define PAGE_SIZE_DEFAULT 1000

Status page_from_query(Request *request, Page *out, Error *err)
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

void page_reply(Request *request, Page page, Strings names, const char *key, PageItem *item,
                const void *context)
{
    json_t *body = json_object(), *items = json_array();
    const bool more = page.size && names.count == (size_t)page.size;
    for (size_t i = 0; i < names.count - more; i++)
        json_array_append_new(items, item(context, names.items[i]));
    json_put(body, key, items);
    if (more) {
        SCOPED(buffer_free) Buffer token = {0};
        hex_append(&token, bytes_of(names.items[names.count - 2]));
        json_put_text(body, "next-page-token", buffer_string(&token));
    }
    reply_json(request, 200, body);
}

json_t *page_item_identifier(const void *namespace, const char *name)
{
    json_t *identifier = json_object();
    json_put(identifier, "namespace", api_namespace_to_json(namespace));
    json_put_text(identifier, "name", name);
    return identifier;
}

json_t *page_item_path(const void *namespace, const char *name)
{
    json_t *levels = api_namespace_to_json(namespace);
    json_array_append_new(levels, json_text(name));
    return levels;
}
