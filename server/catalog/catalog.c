#include "server/catalog/catalog.h"

#include "base/text.h"

#include <assert.h>

void catalog_subscribe(Catalog *catalog, CatalogListener listener)
{
    assert(catalog->listener_count < COUNT_OF(catalog->listeners));
    catalog->listeners[catalog->listener_count++] = listener;
}

Status catalog_find_ref(Catalog *catalog, const char *name, int64_t *out, Error *err)
{
    *out = MAIN_REF;
    if (text_equal(name, MAIN_REF_NAME))
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(db_read(catalog->db, SQL("SELECT id FROM refs WHERE name = $1", db_text(name)), &scratch,
                &rows, err));
    if (!rows.count)
        return FAIL(err, ERR_NOT_FOUND, "Catalog ref does not exist: %.255s", name);
    *out = rows.items[0][0].integer;
    return OK;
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
