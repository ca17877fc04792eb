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

Status diff_refs(Source source, int64_t before, int64_t after, Arena *arena, Differences *out,
                 Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Strings identities;
    *out = (Differences){0};
    TRY(versions_list_unshared(source, before, after, &scratch, &identities, err));
    for (size_t i = 0; i < identities.count; i++) {
        Difference one;
        TRY(entry_find_by_uuid(source, before, identities.items[i], arena, &one.before, err));
        TRY(entry_find_by_uuid(source, after, identities.items[i], arena, &one.after, err));
        if (one.before.found != one.after.found ||
            (one.before.found && !(entry_has_same_name(&one.before, &one.after) &&
                                   entry_has_same_contents(&one.before, &one.after))))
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
    int64_t base, base_after;
    *out = (Differences){0};
    TRY(ref_find(source, name, arena, &ref, err));
    TRY(ref_find(source, against, arena, &other, err));
    *out_head = ref.head;
    if (ref.id == other.id)
        return OK;
    TRY(ref_find_base(source, ref.id, other.id, &base, err));
    TRY(diff_refs(source, base, ref.id, arena, out, err));
    TRY(ref_find_base(source, ref.id, other.id, &base_after, err));
    return base_after == base
               ? OK
               : FAIL(err, ERR_UNAVAILABLE, "The refs were merged meanwhile: ask again");
}
