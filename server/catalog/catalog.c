#include "server/catalog/catalog.h"

#include "base/text.h"

#include <assert.h>

Catalog *catalog_fenced(const Catalog *catalog, Fence fence, Arena *arena)
{
    Catalog *handle = ARENA_NEW(arena, Catalog);
    *handle = *catalog;
    handle->db = db_fenced(catalog->db, fence, arena);
    return handle;
}

void catalog_subscribe(Catalog *catalog, CatalogListener listener)
{
    assert(catalog->listener_count < COUNT_OF(catalog->listeners));
    catalog->listeners[catalog->listener_count++] = listener;
}

Status catalog_forget(const Catalog *catalog, Txn *txn, const char *namespace, const char *uuid,
                      Error *err)
{
    for (size_t i = 0; i < catalog->listener_count; i++) {
        const CatalogListener *listener = &catalog->listeners[i];
        if (listener->forget)
            TRY(listener->forget(listener->context, txn, namespace, uuid, err));
    }
    return OK;
}

const char *namespace_child(const char *parent, const char *level, Arena *arena)
{
    return *parent ? arena_printf(arena, "%s%c%s", parent, NAMESPACE_SEPARATOR, level) : level;
}

const char *namespace_shown(const char *namespace, Arena *arena)
{
    char *shown = arena_strdup(arena, namespace);
    for (char *at = shown; (at = strchr(at, NAMESPACE_SEPARATOR));)
        *at = '.';
    return shown;
}

const char *table_name_shown(const TableName *name, Arena *arena)
{
    return arena_printf(arena, "%s.%s", namespace_shown(name->namespace, arena), name->name);
}

Status namespace_from_json(const json_t *object, Arena *arena, const char **out, Error *err)
{
    json_t *levels;
    TRY(json_need_array(object, "namespace", &levels, err));
    if (!json_array_size(levels))
        return FAIL(err, ERR_INVALID, "Invalid namespace: it needs at least one level");
    SCOPED(buffer_free) Buffer joined = {0};
    for (size_t i = 0; i < json_array_size(levels); i++) {
        const char *level = json_string_value(json_array_get(levels, i));
        if (!level || !*level || strchr(level, NAMESPACE_SEPARATOR))
            return FAIL(err, ERR_INVALID,
                        "Invalid namespace: each level must be a string that is not empty and "
                        "holds no control character");
        if (i)
            buffer_append_byte(&joined, NAMESPACE_SEPARATOR);
        buffer_append_text(&joined, level);
    }
    *out = arena_string(arena, buffer_bytes(&joined));
    return OK;
}
