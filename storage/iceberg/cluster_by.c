#include "storage/iceberg/cluster_by.h"

#include "base/text.h"

static Bytes trimmed(Bytes text)
{
    while (text.size && text.data[text.size - 1] == ' ')
        text.size--;
    while (text.size && text.data[0] == ' ')
        text = bytes_at(text.data + 1, text.size - 1);
    return text;
}

static bool drop_ending(Bytes *text, const char *words)
{
    const size_t size = strlen(words);
    if (text->size <= size || !text_is_word(bytes_at(text->data + text->size - size, size), words))
        return false;
    *text = trimmed(bytes_at(text->data, text->size - size));
    return true;
}

// As in SQL engines on Iceberg, nulls count as the least values unless it says otherwise.
static ClusterColumn read_column(const char *text, Arena *arena)
{
    Bytes name = bytes_of(text);
    const bool first = drop_ending(&name, " nulls first");
    const bool last = !first && drop_ending(&name, " nulls last");
    const bool descending = !drop_ending(&name, " asc") && drop_ending(&name, " desc");
    return (ClusterColumn){arena_string(arena, name), descending, first || (!last && !descending)};
}

Status cluster_by_parse(const char *text, Arena *arena, ClusterBy *out, Error *err)
{
    *out = (ClusterBy){0};
    Bytes list = trimmed(bytes_of(text));
    if (text_is_word(list, "none"))
        return OK;
    const char *open = strchr(text, '(');
    out->is_zorder = open &&
                     text_is_word(trimmed(bytes_at(text, (size_t)(open - text))), "zorder") &&
                     list.data[list.size - 1] == ')';
    if (out->is_zorder)
        list = bytes_at(open + 1, (size_t)((const char *)list.data + list.size - open) - 2);
    const char *inner = arena_string(arena, list);
    const Strings parts = text_split(inner, ',', arena);
    if (!parts.count || strpbrk(inner, "()"))
        return FAIL(err, ERR_INVALID,
                    "property " CLUSTER_BY_PROPERTY
                    " must be zorder(a, b), a list of columns, or none, not \"%.100s\"",
                    text);
    if (out->is_zorder && parts.count > ZORDER_COLUMNS_MAX)
        return FAIL(err, ERR_INVALID,
                    "property " CLUSTER_BY_PROPERTY ": a z-order takes up to %d columns",
                    ZORDER_COLUMNS_MAX);
    for (size_t i = 0; i < parts.count; i++)
        VEC_PUSH(arena, out->columns, read_column(parts.items[i], arena));
    return OK;
}
