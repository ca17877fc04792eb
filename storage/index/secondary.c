#include "storage/index/secondary.h"

#include "base/text.h"
#include "storage/iceberg/expression.h"
#include "storage/iceberg/settings.h"

#define COLUMNS_MAX 32

static Strings named_columns(const Metadata *metadata, Arena *arena)
{
    const char *names = properties_get(&metadata->properties, INDEX_COLUMNS_PROPERTY);
    return names ? text_split(names, ',', arena) : (Strings){0};
}

bool index_any(const Metadata *metadata)
{
    SCOPED(arena_release) Arena scratch = {0};
    return metadata->schema->key_ids.count || named_columns(metadata, &scratch).count;
}

static Status find_column(const Schema *schema, const char *name, const Field **out, Error *err)
{
    TRY(expression_find_field(&schema->type, name, true, out, err));
    const TypeKind kind = (*out)->type.kind;
    if (!type_find_in_structs(&schema->type, (*out)->id))
        return FAIL(err, ERR_INVALID, "%.200s is inside a list or a map", name);
    if (kind == TYPE_UNKNOWN || kind == TYPE_FLOAT || kind == TYPE_DOUBLE || kind > TYPE_BINARY)
        return FAIL(err, ERR_INVALID, "%.200s has type %s, which cannot be indexed", name,
                    type_name(&(*out)->type).text);
    return OK;
}

static const Field *column_of_view(const TableView *view)
{
    const Schema *schema = view->schema;
    return view->indexed || schema->key_ids.count != 1
               ? view->indexed
               : type_find(&schema->type, schema->key_ids.items[0]);
}

static const TableView *find_view(const IndexViews *views, const Field *field)
{
    for (size_t i = 0; i < views->count; i++) {
        if (column_of_view(&views->items[i]) == field)
            return &views->items[i];
    }
    return NULL;
}

IndexViews index_views(const TableView *view, Arena *arena)
{
    IndexViews views = {0};
    TableView next = *view;
    next.indexed = NULL;
    if (view->schema->key_ids.count)
        VEC_PUSH(arena, views, next);
    const Strings names = named_columns(view->metadata, arena);
    for (size_t i = 0; i < MIN(names.count, COLUMNS_MAX); i++) {
        Error ignored;
        if (find_column(view->schema, names.items[i], &next.indexed, &ignored) == OK &&
            !find_view(&views, next.indexed))
            VEC_PUSH(arena, views, next);
    }
    return views;
}

Status index_view_of(const TableView *view, const char *column, Arena *arena, TableView *out,
                     Error *err)
{
    const Field *field;
    TRY(find_column(view->schema, column, &field, err));
    const IndexViews views = index_views(view, arena);
    const TableView *found = find_view(&views, field);
    if (!found)
        return FAIL(err, ERR_INVALID, "%.200s has no index; add it to the property %s", column,
                    INDEX_COLUMNS_PROPERTY);
    *out = *found;
    return OK;
}

Status index_columns_check(const Metadata *before, const Metadata *after, Error *err)
{
    if (before && text_equal(properties_get(&before->properties, INDEX_COLUMNS_PROPERTY),
                             properties_get(&after->properties, INDEX_COLUMNS_PROPERTY)))
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    const Strings names = named_columns(after, &scratch);
    if (names.count > COLUMNS_MAX)
        return FAIL(err, ERR_INVALID, "property %s may name up to %d columns",
                    INDEX_COLUMNS_PROPERTY, COLUMNS_MAX);
    for (size_t i = 0; i < names.count; i++) {
        const Field *field;
        TRY_WITH(find_column(after->schema, names.items[i], &field, err), err, "property %s",
                 INDEX_COLUMNS_PROPERTY);
    }
    return OK;
}
