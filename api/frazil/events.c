// The route that follows every change to the catalog.
#include "api/frazil/following.h"
#include "api/frazil/handlers.h"
#include "api/frazil/reading.h"
#include "base/text.h"
#include "server/catalog/journal.h"

#include <inttypes.h>

#define PAGE_SIZE_MAX 1000

static json_t *item_to_json(const JournalItem *item)
{
    json_t *json = json_object(), *namespace = api_namespace_to_json(item->name.namespace);
    json_put(json, "cursor", json_sprintf("%" PRId64, item->id));
    json_put_int(json, "time-ms", item->time_ms);
    json_put_text(json, "action", item->action);
    json_put_text(json, "kind", item->kind);
    json_put(json, "namespace", namespace);
    if (text_equal(item->kind, "namespace"))
        json_array_append_new(namespace, json_text(item->name.name));
    else
        json_put_text(json, "name", item->name.name);
    if (item->old_name)
        json_put(json, "source",
                 json_pack("{soso}", "namespace", api_namespace_to_json(item->old_namespace),
                           "name", json_text(item->old_name)));
    json_put_text(json, "uuid", item->uuid);
    json_put_text(json, "metadata-location", item->metadata_file);
    if (item->snapshot_id)
        json_put(json, "snapshot-id", snapshot_id_to_json(*item->snapshot_id));
    return json;
}

static Status read_cursor(Request *request, int64_t *out, Error *err)
{
    const char *text = request_query(request, "cursor");
    if (text && text_to_int64(bytes_of(text), out) && *out >= 0)
        return OK;
    if (text && !text_equal(text, "earliest") && !text_equal(text, "current"))
        return FAIL(
            err, ERR_INVALID,
            "cursor must be that of a reply or an event, earliest or current, not \"%.100s\"",
            text);
    JournalBounds bounds;
    TRY(journal_bounds(api_catalog(request)->db, &bounds, err));
    *out = text_equal(text, "current") ? bounds.current : bounds.earliest;
    return OK;
}

Status get_events(Request *request, Error *err)
{
    int64_t ref, size = PAGE_SIZE_MAX;
    JournalPage page;
    LongPoll poll;
    TRY(check_query(request, KNOWN("cursor", "pageSize", "wait-ms"), false, err));
    TRY(api_query_int(request, "pageSize", 1, PAGE_SIZE_MAX, &size, err));
    TRY(api_ref(request, &ref, err));
    TRY(long_poll_start(request, NULL, &poll, err));
    TRY(read_cursor(request, &page.cursor, err));
    do {
        const Status status = journal_read(api_catalog(request)->db, ref, page.cursor, size,
                                           &request->arena, &page, err);
        if (status == ERR_GONE)
            request->reply.error_type = "CursorExpiredException";
        TRY(status);
    } while (!page.items.count && long_poll_wait(&poll));

    json_t *reply = json_object(), *events = json_array();
    for (size_t i = 0; i < page.items.count; i++)
        json_array_append_new(events, item_to_json(&page.items.items[i]));
    json_put(reply, "events", events);
    json_put(reply, "cursor", json_sprintf("%" PRId64, page.cursor));
    reply_json(request, 200, reply);
    return OK;
}
