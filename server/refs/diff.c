#include "server/refs/diff.h"

#include "base/text.h"
#include "server/catalog/versions.h"

bool entry_has_same_contents(const Entry *a, const Entry *b)
{
    if (!a->properties || !b->properties || text_equal(a->properties, b->properties))
        return text_equal(a->metadata_file, b->metadata_file);
    json_auto_t *first = json_loads(a->properties, 0, NULL);
    json_auto_t *second = json_loads(b->properties, 0, NULL);
    return json_equal(first, second);
}

bool entry_is_same(const Entry *a, const Entry *b)
{
    return a->found == b->found &&
           (!a->found || (entry_has_same_name(a, b) && entry_has_same_contents(a, b)));
}

const Entry *difference_entry(const Difference *difference)
{
    return difference->after.found ? &difference->after : &difference->before;
}

static int by_name(const void *left, const void *right)
{
    const EntryKey *a = &difference_entry(left)->key, *b = &difference_entry(right)->key;
    const int order = strcmp(a->namespace, b->namespace);
    return order                      ? order
           : strcmp(a->name, b->name) ? strcmp(a->name, b->name)
                                      : strcmp(a->kind, b->kind);
}

static Status is_latest(Source source, const Entry *versions, Points bases, size_t which,
                        const char *identity, bool *out, Error *err)
{
    *out = true;
    for (size_t i = 0; *out && i < bases.count; i++)
        if (!entry_is_same(&versions[which], &versions[i]))
            TRY(ancestry_is_later(source, bases.items[which], bases.items[i], identity, out, err));
    return OK;
}

static Status compare(Source source, Points bases, int64_t after, const char *identity,
                      Arena *arena, Difference *out, Error *err)
{
    Entry *versions = ARENA_ARRAY(arena, Entry, bases.count);
    TRY(entry_find_by_uuid(source, after, identity, arena, &out->after, err));
    for (size_t i = 0; i < bases.count; i++)
        TRY(entry_find_by_uuid(source, bases.items[i], identity, arena, &versions[i], err));
    out->is_unclear = true;
    for (size_t i = 0; out->is_unclear && i < bases.count; i++) {
        bool is_chosen;
        TRY(is_latest(source, versions, bases, i, identity, &is_chosen, err));
        if (is_chosen || !entry_is_same(&versions[i], &out->after))
            out->before = versions[i];
        out->is_unclear = !is_chosen;
    }
    return OK;
}

Status diff_refs(Source source, Points bases, int64_t after, Arena *arena, Differences *out,
                 Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Map identities = {0};
    for (size_t i = 0; i < bases.count; i++)
        TRY(versions_add_unshared(source, bases.items[i], after, &scratch, &identities, err));
    *out = (Differences){0};
    for (size_t i = 0; i < identities.entries.count; i++) {
        const char *identity = arena_string(&scratch, identities.entries.items[i].key);
        Difference one = {0};
        TRY(compare(source, bases, after, identity, arena, &one, err));
        if (!entry_is_same(&one.before, &one.after))
            VEC_PUSH(arena, *out, one);
    }
    VEC_SORT(*out, by_name);
    return OK;
}

Status diff_since_base(Db *db, const char *name, const char *against, Arena *arena,
                       Differences *out, int64_t *out_head, Error *err)
{
    const Source source = {.db = db};
    Ref ref, other;
    Points bases, bases_after;
    *out = (Differences){0};
    TRY(ref_find(source, name, arena, &ref, err));
    TRY(ref_find(source, against, arena, &other, err));
    *out_head = ref.head;
    if (ref.id == other.id)
        return OK;
    TRY(ancestry_find_bases(source, ref.id, other.id, arena, &bases, err));
    TRY(diff_refs(source, bases, ref.id, arena, out, err));
    TRY(ancestry_find_bases(source, ref.id, other.id, arena, &bases_after, err));
    return points_equal(bases, bases_after)
               ? OK
               : FAIL(err, ERR_UNAVAILABLE, "The refs were merged meanwhile: ask again");
}
