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
    json_t *json = json_object();
    json_put(json, "cursor", json_sprintf("%" PRId64, item->id));
    json_put_int(json, "time-ms", item->time_ms);
    json_put_text(json, "action", item->action);
    json_put_text(json, "kind", item->kind);
    if (text_equal(item->kind, JOURNAL_REF)) {
        json_put_text(json, "from", item->name.name);
        return json;
    }
    json_t *namespace = api_namespace_to_json(item->name.namespace);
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

// An item shows to those who may now read the thing itself or, on main, the place where it
// happened.
Status add_event_if_visible(Request *request, JournalItem item, json_t *events, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Caller *caller = request->caller;
    Privilege held = PRIVILEGE_READ;
    if (item.uuid)
        TRY(access_to_record(caller, api_catalog(request), &item.name, item.uuid, item.time_ms,
                             &held, err));
    else if (!text_equal(item.kind, JOURNAL_REF))
        held =
            access_within(caller, namespace_child(item.name.namespace, item.name.name, &scratch));
    if (held < PRIVILEGE_READ)
        return OK;
    if (item.old_name && access_to(caller, item.old_namespace, item.uuid) < PRIVILEGE_READ)
        item.old_name = NULL;
    json_array_append_new(events, item_to_json(&item));
    return OK;
}

// Reads on until there is something to show, or nothing more.
static Status read_visible(Request *request, int64_t ref, int64_t size, int64_t *cursor,
                           json_t *events, Error *err)
{
    for (bool more = true; more && !json_array_size(events);) {
        SCOPED(arena_release) Arena scratch = {0};
        JournalPage page;
        TRY(journal_read(api_catalog(request)->db, ref, *cursor, size, &scratch, &page, err));
        for (size_t i = 0; i < page.items.count; i++)
            if (!text_equal(page.items.items[i].kind, JOURNAL_REF))
                TRY(add_event_if_visible(request, page.items.items[i], events, err));
        more = page.items.count == (size_t)size;
        *cursor = page.cursor;
    }
    return OK;
}

Status get_events(Request *request, Error *err)
{
    int64_t ref, cursor, size = PAGE_SIZE_MAX;
    LongPoll poll;
    TRY(check_query(request, KNOWN("cursor", "pageSize", "wait-ms"), false, err));
    TRY(api_query_int(request, "pageSize", 1, PAGE_SIZE_MAX, &size, err));
    TRY(api_ref(request, &ref, err));
    TRY(long_poll_start(request, NULL, &poll, err));
    TRY(read_cursor(request, &cursor, err));
    json_t *events = json_give(json_array(), &request->arena);
    do {
        const Status status = read_visible(request, ref, size, &cursor, events, err);
        if (status == ERR_GONE)
            request->reply.error_type = "CursorExpiredException";
        TRY(status);
    } while (!json_array_size(events) && long_poll_wait(&poll));

    reply_json(request, 200,
               json_pack("{sOso}", "events", events, "cursor", json_sprintf("%" PRId64, cursor)));
    return OK;
}
