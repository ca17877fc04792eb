// The routes that make, list and delete catalog branches and tags, and show their logs.
#include "api/frazil/refs.h"
#include "api/frazil/handlers.h"
#include "api/frazil/reading.h"
#include "base/text.h"
#include "server/refs/lifecycle.h"

#include <inttypes.h>

json_t *head_to_json(int64_t head)
{
    return json_sprintf("%" PRId64, head);
}

Status read_head(Request *request, const char *name, const char *text, const int64_t **out,
                 Error *err)
{
    int64_t *head = text ? ARENA_NEW(&request->arena, int64_t) : NULL;
    *out = head;
    if (text && !text_to_int64(bytes_of(text), head))
        return FAIL(err, ERR_INVALID, "%s must be the head of a ref, not \"%.100s\"", name, text);
    return OK;
}

Status read_head_member(Request *request, const json_t *body, const char *name, const int64_t **out,
                        Error *err)
{
    const char *text = NULL;
    TRY(json_maybe_string(body, name, &text, err));
    return read_head(request, name, text, out, err);
}

static json_t *ref_to_json(const Ref *ref)
{
    json_t *json = json_pack("{ssssso}", "name", ref->name, "type", ref_type_name(ref->type),
                             "head", head_to_json(ref->head));
    json_put_text(json, "from", ref->origin);
    json_put_text(json, "created-by", ref->creator);
    if (ref->created_ms)
        json_put_int(json, "created-ms", ref->created_ms);
    return json;
}

static Status ref_in_path(Request *request, Ref *out, Error *err)
{
    return ref_find(source_outside(api_catalog(request)), request_parameter(request, "name", false),
                    &request->arena, out, err);
}

Status list_refs(Request *request, Error *err)
{
    Refs refs;
    TRY(check_query(request, KNOWN(NULL), false, err));
    TRY(ref_list(source_outside(api_catalog(request)), &request->arena, &refs, err));
    json_t *list = json_array();
    for (size_t i = 0; i < refs.count; i++)
        json_array_append_new(list, ref_to_json(&refs.items[i]));
    reply_json(request, 200, json_pack("{so}", "refs", list));
    return OK;
}

Status get_ref(Request *request, Error *err)
{
    Ref ref;
    TRY(check_query(request, KNOWN(NULL), false, err));
    TRY(ref_in_path(request, &ref, err));
    reply_json(request, 200, ref_to_json(&ref));
    return OK;
}

// A ref's name stands where a path may also have its first word.
static bool starts_a_route(Routes routes, const char *name)
{
    if (text_equal(name, "audit")) // The usual name of a branch. No route may go on after it.
        return false;
    for (size_t i = 0; i < routes.count; i++) {
        const char *word = strstr(routes.items[i].path, "/v1/");
        if (!word)
            continue;
        word += strlen("/v1/");
        word += text_starts_with(word, "{prefix}/") ? strlen("{prefix}/") : 0;
        if (text_is_word(bytes_at(word, strcspn(word, "/")), name))
            return true;
    }
    return false;
}

Status create_ref(Request *request, Error *err)
{
    const Api *api = request->context;
    json_t *body;
    const char *type = ref_type_name(REF_BRANCH), *from = MAIN_REF_NAME;
    const int64_t *expected;
    Ref ref = {.creator = request->caller->name};
    TRY(check_query(request, KNOWN(NULL), false, err));
    TRY(api_json_body(request, &body, err));
    TRY(check_members(body, "A ref", KNOWN("name", "type", "from", "expected-head"), err));
    TRY(json_need_string(body, "name", &ref.name, err));
    TRY(json_maybe_string(body, "type", &type, err));
    TRY(json_maybe_string(body, "from", &from, err));
    TRY(read_head_member(request, body, "expected-head", &expected, err));
    ref.type = text_equal(type, ref_type_name(REF_TAG)) ? REF_TAG : REF_BRANCH;
    if (!text_equal(type, ref_type_name(ref.type)))
        return FAIL(err, ERR_INVALID, "type must be branch or tag, not \"%.100s\"", type);
    if (text_is_word(bytes_of(ref.name), MAIN_REF_NAME) || starts_a_route(api->routes, ref.name) ||
        text_is_word(bytes_of(ref.name), api->server->warehouse_name))
        return FAIL(err, ERR_INVALID, "Invalid ref name \"%.200s\": it is reserved", ref.name);
    request->about = arena_printf(&request->arena, "%s %.200s from %.200s", type, ref.name, from);
    TRY(ref_create(api_catalog(request), from, expected, &request->arena, &ref, err));
    reply_json(request, 200, ref_to_json(&ref));
    return OK;
}

Status delete_ref(Request *request, Error *err)
{
    Ref ref;
    const int64_t *expected;
    TRY(check_query(request, KNOWN("expected-head"), false, err));
    TRY(read_head(request, "expected-head", request_query(request, "expected-head"), &expected,
                  err));
    TRY(ref_in_path(request, &ref, err));
    TRY(ref_delete(api_catalog(request), &ref, expected, err));
    reply_start(request, 204, NULL);
    return OK;
}

Status get_ref_log(Request *request, Error *err)
{
    Ref ref;
    int64_t below_id, size;
    TRY(check_query(request, KNOWN("pageSize", "pageToken"), false, err));
    TRY(read_id_page(request, &below_id, &size, err));
    TRY(ref_in_path(request, &ref, err));
    json_t *events = json_give(json_array(), &request->arena);
    while (below_id && json_array_size(events) < (size_t)size) {
        SCOPED(arena_release) Arena scratch = {0};
        const size_t wanted = (size_t)size - json_array_size(events);
        JournalPage page;
        TRY(journal_read_back(api_catalog(request)->db, ref.id, below_id, (int64_t)wanted + 1,
                              &scratch, &page, err));
        for (size_t i = 0; i < MIN(page.items.count, wanted); i++)
            TRY(add_event_if_visible(request, page.items.items[i], events, err));
        below_id = page.items.count > wanted ? page.items.items[wanted - 1].id : 0;
    }
    reply_id_page(request, "events", json_incref(events), below_id);
    return OK;
}
