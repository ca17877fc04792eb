// The route that lists the whole catalog at once, for those who search it.
#include "api/frazil/handlers.h"
#include "api/frazil/reading.h"

static Status list_within(Request *request, EntryKey within, const char *kind, Arena *arena,
                          Strings *out, Error *err)
{
    within.kind = kind;
    const Status status =
        access_list(request->caller, api_catalog(request), within, (Page){0}, arena, out, err);
    return status == ERR_NO_NAMESPACE ? OK : status; // It has just been dropped.
}

static Status add_namespace(Request *request, EntryKey within, json_t *list, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Strings tables = {0}, views = {0}, inner = {0};
    const bool is_top = !*within.namespace;
    if (!is_top) {
        TRY(list_within(request, within, ENTRY_TABLE, &scratch, &tables, err));
        TRY(list_within(request, within, ENTRY_VIEW, &scratch, &views, err));
        json_array_append_new(list, json_pack("{sososo}", "namespace",
                                              api_namespace_to_json(within.namespace), "tables",
                                              json_texts(&tables), "views", json_texts(&views)));
    }
    TRY(list_within(request, within, ENTRY_NAMESPACE, &scratch, &inner, err));
    for (size_t i = 0; i < inner.count; i++) {
        const char *name = is_top ? inner.items[i]
                                  : arena_printf(&scratch, "%s%c%s", within.namespace,
                                                 NAMESPACE_SEPARATOR, inner.items[i]);
        TRY(add_namespace(request, (EntryKey){.ref = within.ref, .namespace = name}, list, err));
    }
    return OK;
}

Status get_tree(Request *request, Error *err)
{
    EntryKey top = {.namespace = ""};
    json_t *list = json_give(json_array(), &request->arena);
    TRY(check_query(request, KNOWN(NULL), false, err));
    TRY(api_ref(request, &top.ref, err));
    TRY(add_namespace(request, top, list, err));
    reply_json(request, 200, json_pack("{sO}", "namespaces", list));
    return OK;
}
