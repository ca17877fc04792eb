// The transaction of a merge. Conflicts between names are found by making the changes in it.
#include "server/refs/merge_steps.h"

#include "base/text.h"
#include "server/catalog/policy.h"
#include "server/catalog/tables.h"
#include "server/refs/lifecycle.h"

typedef struct Landing {
    MergeAttempt *attempt;
    Txn *txn;
    bool has_files; // The combined tables' metadata has been stored.
    VEC(TableEvent) events;
} Landing;

typedef Status Phase(Landing *landing, MergeItem *item, Error *err);

static bool is_namespace(const MergeItem *item)
{
    return !difference_entry(&item->theirs)->uuid;
}

static bool is_renamed(const MergeItem *item)
{
    return item->ours.before.found && item->ours.after.found &&
           !entry_has_same_name(&item->ours.before, &item->ours.after);
}

static const char *path_of(const Entry *namespace, Arena *arena)
{
    return namespace_child(namespace->key.namespace, namespace->key.name, arena);
}

static Status free_name(Landing *landing, MergeItem *item, Error *err)
{
    Catalog *catalog = landing->attempt->catalog;
    const Entry *before = &item->ours.before;
    if (is_renamed(item))
        return entry_lift(landing->txn, before, err);
    if (is_namespace(item) || !before->found || item->ours.after.found)
        return OK;
    if (!merge_item_is_table(item)) // The base still holds it, so its claims end with that.
        return entry_remove(catalog, landing->txn, before, false, &(bool){false}, err);
    TableEvent event;
    TRY(catalog_remove_within(catalog, landing->txn, before, &item->table,
                              item->theirs.after.was_purged, &event, err));
    VEC_PUSH(landing->attempt->arena, landing->events, event);
    return OK;
}

static Status put_namespace(Landing *landing, MergeItem *item, Error *err)
{
    Arena *arena = landing->attempt->arena;
    const Source source = source_inside(landing->txn);
    const Entry *after = &item->ours.after;
    if (!is_namespace(item) || !after->found)
        return OK;
    if (item->ours.before.found) {
        TRY(entry_set_properties(landing->txn, after->key, after->properties, err));
        return policy_announce_below(landing->attempt->catalog, landing->txn, after->key.ref,
                                     path_of(after, arena), err);
    }
    if (*after->key.namespace)
        TRY(entry_need_namespace(source, after->key.ref, after->key.namespace, arena, NULL, err));
    TRY(entry_check_name(source, after->key, NULL, err));
    Entry made = *after;
    if (made.key.ref == MAIN_REF) // Or its grants could open what an earlier one of that name had.
        made.created_ms = clock_now_ms();
    return entry_insert(landing->txn, &made, err);
}

static Status put_table(Landing *landing, MergeItem *item, Error *err)
{
    Arena *arena = landing->attempt->arena;
    const Entry *after = &item->ours.after;
    if (!item->draft.commits || (item->is_combined && !landing->has_files))
        return OK;
    TableSwap *swap = ARENA_NEW(arena, TableSwap);
    TableEvent event = {0};
    *swap = (TableSwap){item->ours.before.found ? &item->table : NULL,
                        table_of_entry(after, item->draft.metadata), .has_timeline = true};
    TRY(draft_record(&item->draft, landing->txn, err));
    TRY(catalog_swap_within(landing->attempt->catalog, landing->txn, swap, &event, err));
    VEC_PUSH(arena, landing->events, event);
    return after->adopted == item->ours.before.adopted
               ? OK
               : entry_set_origin(landing->txn, after->key.ref, after->uuid, after->adopted,
                                  after->created_ms, err);
}

static Status put_entry(Landing *landing, MergeItem *item, Error *err)
{
    const Entry *before = &item->ours.before, *after = &item->ours.after;
    if (is_namespace(item) || !after->found)
        return OK;
    if (is_renamed(item)) {
        TRY(entry_set_down(landing->txn, before, after->key, err));
        TRY(policy_announce(landing->attempt->catalog, landing->txn, after->key.ref, after->uuid,
                            err));
    }
    if (merge_item_is_table(item))
        return put_table(landing, item, err);
    if (before->found)
        return entry_move_pointer(landing->txn, after->key.ref, after->uuid, before->metadata_file,
                                  after->metadata_file, NULL, err);
    TRY(entry_check_free(source_inside(landing->txn), after->key, err));
    return entry_insert(landing->txn, after, err);
}

static Status drop_namespace(Landing *landing, MergeItem *item, Error *err)
{
    const Entry *before = &item->ours.before;
    bool is_occupied;
    if (!is_namespace(item) || item->ours.after.found)
        return OK;
    TRY(entry_any_within(source_inside(landing->txn), before->key.ref,
                         path_of(before, landing->attempt->arena), &is_occupied, err));
    if (is_occupied)
        return FAIL(err, ERR_NOT_EMPTY, "the source dropped it, and on the target it is not empty");
    return entry_remove(landing->attempt->catalog, landing->txn, before, false, &(bool){false},
                        err);
}

static Status note_copy(Landing *landing, MergeItem *item, Error *err)
{
    const MergeAttempt *attempt = landing->attempt;
    if (!entry_is_same(&item->ours.after, &item->theirs.after))
        return OK;
    return ancestry_note_copy(landing->txn, attempt->target.id, attempt->pending.id,
                              entry_identity(difference_entry(&item->theirs), attempt->arena), err);
}

static Status run_phase(Landing *landing, Phase *phase, bool is_backwards, Error *err)
{
    const Merge *merge = landing->attempt->merge;
    for (size_t i = 0; i < merge->items.count; i++) {
        MergeItem *item = &merge->items.items[is_backwards ? merge->items.count - 1 - i : i];
        const Status status =
            !item->conflict && merge_item_changes(item) ? phase(landing, item, err) : OK;
        if (status == ERR_EXISTS || status == ERR_NO_NAMESPACE || status == ERR_NOT_EMPTY ||
            status == ERR_INVALID)
            merge_note_conflict(landing->attempt, item, err->message);
        else
            TRY(status);
    }
    return OK;
}

static Status check_as_read(MergeAttempt *attempt, Txn *txn, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Source source = source_inside(txn);
    Merge *merge = attempt->merge;
    Ref target;
    Points bases;
    TRY(ancestry_find_bases(source, attempt->pending.id, attempt->target.id, &scratch, &bases,
                            err));
    TRY(ref_find(source, merge->into, &scratch, &target, err));
    TRY(ref_check_head(&target, merge->expected_target_head, err));
    merge->target_head = target.head;
    attempt->overtaken = !points_equal(bases, attempt->bases);
    for (size_t i = 0; i < merge->items.count && !attempt->overtaken; i++) {
        const MergeItem *item = &merge->items.items[i];
        Entry now;
        TRY(entry_find_by_uuid(source, target.id,
                               entry_identity(difference_entry(&item->theirs), &scratch), &scratch,
                               &now, err));
        attempt->overtaken = !entry_is_same(&now, &item->ours.before);
    }
    return attempt->overtaken
               ? FAIL(err, ERR_UNAVAILABLE, "%s keeps changing. Nothing was merged: try again",
                      merge->into)
               : OK;
}

static Status store_combined(MergeAttempt *attempt, Error *err)
{
    for (size_t i = 0; i < attempt->merge->items.count; i++) {
        MergeItem *item = &attempt->merge->items.items[i];
        if (!item->is_combined)
            continue;
        TRY(draft_store(&item->draft, err));
        item->ours.after.metadata_file = item->draft.metadata->file;
    }
    return OK;
}

static Status finish(Landing *landing, Error *err)
{
    MergeAttempt *attempt = landing->attempt;
    Merge *merge = attempt->merge;
    bool changes = false;
    TRY(run_phase(landing, note_copy, false, err));
    for (size_t i = 0; i < merge->items.count; i++)
        changes |= merge_item_changes(&merge->items.items[i]);
    if (changes)
        TRY(ref_note_merge(landing->txn, attempt->target.id, merge->from, err));
    TRY(ref_absorb(landing->txn, attempt->target.id, &attempt->pending, err));
    TRY(ref_remove(attempt->catalog, landing->txn, &attempt->pending, err));
    Ref target;
    TRY(ref_find(source_inside(landing->txn), merge->into, attempt->arena, &target, err));
    TRY(catalog_publish(attempt->catalog, landing->txn, landing->events.items,
                        landing->events.count, NULL, err));
    merge->target_head = target.head;
    attempt->has_landed = true;
    return OK;
}

Status merge_land(MergeAttempt *attempt, Error *err)
{
    const Merge *merge = attempt->merge;
    SCOPED(txn_end) Txn txn = {0};
    Landing landing = {attempt, &txn, .has_files = !merge->dry_run && !merge->conflict_count};
    if (landing.has_files)
        TRY(store_combined(attempt, err));
    TRY(txn_begin(attempt->catalog->db, &txn, err));
    TRY(check_as_read(attempt, &txn, err));
    TRY(run_phase(&landing, free_name, false, err));
    TRY(run_phase(&landing, put_namespace, false, err));
    TRY(run_phase(&landing, put_entry, false, err));
    TRY(run_phase(&landing, drop_namespace, true, err));
    return landing.has_files && !merge->conflict_count ? finish(&landing, err) : OK;
}
