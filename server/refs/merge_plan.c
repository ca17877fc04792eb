// What becomes of each thing that the source of a merge has changed.
#include "server/refs/merge_steps.h"

#include "base/text.h"
#include "server/catalog/confinement.h"
#include "server/catalog/table_versions.h"
#include "server/catalog/tables.h"
#include "storage/iceberg/metadata_merge.h"

// ---- By names and pointers ----

// A table's versions are judged later, by what is in them.
static void choose(MergeAttempt *attempt, MergeItem *item)
{
    const Entry *base = &item->theirs.before, *theirs = &item->theirs.after,
                *ours = &item->ours.before;
    Entry *merged = &item->ours.after;
    const bool is_table = merge_item_is_table(item);
    *merged = *ours;
    if (item->theirs.is_unclear) {
        if (!entry_is_same(ours, theirs))
            merge_note_conflict(attempt, item,
                                "each side has merged two changes to it, and the results differ");
    } else if (!ours->found && !base->found) {
        *merged = *theirs;
        merged->key.ref = attempt->target.id;
    } else if (!ours->found) {
        if (theirs->found && (!is_table || !entry_has_same_name(base, theirs)))
            merge_note_conflict(attempt, item, "the source changed it, and the target dropped it");
    } else if (!theirs->found) {
        merged->found = false;
        if (!entry_has_same_name(base, ours) || (!is_table && !entry_has_same_contents(base, ours)))
            merge_note_conflict(attempt, item, "the source dropped it, and the target changed it");
    } else if (!base->found) {
        if (!entry_is_same(ours, theirs))
            merge_note_conflict(attempt, item, "both sides created it, and not alike");
    } else {
        if (entry_has_same_name(base, ours))
            merged->key =
                (EntryKey){ours->key.ref, theirs->key.namespace, ours->key.kind, theirs->key.name};
        else if (!entry_has_same_name(base, theirs) && !entry_has_same_name(ours, theirs))
            merge_note_conflict(attempt, item, "both sides renamed it");
        if (entry_has_same_contents(base, theirs) || entry_has_same_contents(ours, theirs))
            return;
        merged->metadata_file = theirs->metadata_file;
        merged->properties = theirs->properties;
        merged->adopted |= theirs->adopted;
        if (!is_table && !entry_has_same_contents(base, ours))
            merge_note_conflict(attempt, item, "both sides changed it");
    }
}

static Status read_ours(MergeAttempt *attempt, MergeItem *item, Error *err)
{
    const char *identity = entry_identity(difference_entry(&item->theirs), attempt->arena);
    return entry_find_by_uuid(source_outside(attempt->catalog), attempt->target.id, identity,
                              attempt->arena, &item->ours.before, err);
}

// In the order of the UUIDs, as a transaction takes them.
static Status take_turns(MergeAttempt *attempt, Error *err)
{
    Strings uuids = {0};
    for (size_t i = 0; i < attempt->merge->items.count; i++) {
        const MergeItem *item = &attempt->merge->items.items[i];
        if (merge_item_is_table(item) && item->theirs.before.found)
            VEC_PUSH(attempt->arena, uuids, item->theirs.before.uuid);
    }
    VEC_SORT(uuids, strings_order);
    for (size_t i = 0; i < uuids.count; i++)
        TRY(coordinator_hold_turn(attempt->coordinator, attempt->target.id, uuids.items[i],
                                  attempt->turns, err));
    return OK;
}

// ---- By what is in a table ----

// Its archive is that of `ref`.
static Status load_version(MergeAttempt *attempt, const Entry *entry, int64_t ref, Version *out,
                           Error *err)
{
    TRY(catalog_load_version(attempt->catalog, entry, ref, attempt->arena, &out->table, err));
    out->events_ref = entry->key.ref;
    out->table.name.ref = ref;
    return OK;
}

static Status load_theirs(MergeAttempt *attempt, const MergeItem *item, Version *out, Error *err)
{
    return load_version(attempt, &item->theirs.after, attempt->source.id, out, err);
}

static Status load_base(MergeAttempt *attempt, const MergeItem *item, Version *out, Error *err)
{
    return load_version(attempt, &item->theirs.before, attempt->target.id, out, err);
}

// One side has dropped the table. Services on the other do not stand against that.
static Status judge_drop(MergeAttempt *attempt, MergeItem *item, Error *err)
{
    const bool is_ours = item->ours.before.found;
    const Entry *kept = is_ours ? &item->ours.before : &item->theirs.after;
    Version base, other;
    bool is_unchanged = entry_has_same_contents(kept, &item->theirs.before);
    if (!is_unchanged) {
        TRY(load_base(attempt, item, &base, err));
        TRY(load_version(attempt, kept, is_ours ? attempt->target.id : attempt->source.id, &other,
                         err));
        TRY(combine_is_unchanged(attempt->catalog->db, &base, &other, &is_unchanged, err));
    }
    if (!is_unchanged)
        merge_note_conflict(attempt, item,
                            is_ours ? "the source dropped it, and the target changed it"
                                    : "the source changed it, and the target dropped it");
    return is_ours ? catalog_load_version_if_any(attempt->catalog, kept, attempt->arena,
                                                 &item->table, err)
                   : OK;
}

static Status note_events(MergeAttempt *attempt, MergeItem *item, const Version *theirs, Error *err)
{
    Draft *draft = &item->draft;
    TRY(combine_copy_events(attempt->catalog->db, theirs, item->table.metadata, draft->metadata,
                            attempt->arena, &draft->events, err));
    SCOPED(buffer_free) Buffer detail = {0};
    json_write(&detail, json_give(json_pack("{ss}", "from", attempt->source.name), attempt->arena));
    VEC_PUSH(attempt->arena, draft->events,
             (Event){.origin = ORIGIN_REQUEST,
                     .action = "update",
                     .snapshot_id = NO_SNAPSHOT,
                     .parent_id = NO_SNAPSHOT,
                     .heading = "merge",
                     .detail = arena_string(attempt->arena, buffer_bytes(&detail))});
    draft->commits = 1;
    return OK;
}

static Status draft_creation(MergeAttempt *attempt, MergeItem *item, Error *err)
{
    Version theirs;
    TRY(load_theirs(attempt, item, &theirs, err));
    Table *table = ARENA_NEW(attempt->arena, Table);
    *table = table_of_entry(&item->ours.after, theirs.table.metadata);
    item->draft = (Draft){.table = table,
                          .metadata = table->metadata,
                          .now_ms = clock_now_ms(),
                          .arena = attempt->arena};
    TRY(confinement_admit_held(attempt->catalog, table->metadata, err));
    return note_events(attempt, item, &theirs, err);
}

static Status draft_change(MergeAttempt *attempt, MergeItem *item, Error *err)
{
    Draft *draft = &item->draft;
    Version base, theirs;
    TRY(catalog_load_version(attempt->catalog, &item->ours.before, attempt->target.id,
                             attempt->arena, &item->table, err));
    TRY(load_theirs(attempt, item, &theirs, err));
    TRY(coordinator_start_draft(attempt->coordinator, &item->table, attempt->arena, draft, err));
    if (entry_has_same_contents(&item->ours.before, &item->theirs.before) &&
        metadata_follows(theirs.table.metadata, item->table.metadata)) {
        TRY(combine_take(draft, &theirs, attempt->catalog->for_manager, err));
        return note_events(attempt, item, &theirs, err);
    }
    TRY(load_base(attempt, item, &base, err));
    TRY(combine_table(draft, &base, &theirs, attempt->catalog->for_manager, err));
    item->is_combined = draft->metadata != item->table.metadata;
    item->ours.after.metadata_file = item->is_combined ? NULL : item->table.metadata->file;
    return item->is_combined ? note_events(attempt, item, &theirs, err) : OK;
}

static Status plan_table(MergeAttempt *attempt, MergeItem *item, Error *err)
{
    const Entry *ours = &item->ours.before, *merged = &item->ours.after;
    if (item->theirs.before.found && ours->found != item->theirs.after.found)
        return judge_drop(attempt, item, err);
    if (!merged->found || (ours->found && entry_has_same_contents(ours, merged)))
        return OK;
    return ours->found ? draft_change(attempt, item, err) : draft_creation(attempt, item, err);
}

Status merge_plan(MergeAttempt *attempt, Error *err)
{
    Merge *merge = attempt->merge;
    const Source source = source_outside(attempt->catalog);
    Differences differences;
    TRY(ancestry_find_bases(source, attempt->pending.id, attempt->target.id, attempt->arena,
                            &attempt->bases, err));
    TRY(diff_refs(source, attempt->bases, attempt->pending.id, attempt->arena, &differences, err));
    for (size_t i = 0; i < differences.count; i++)
        VEC_PUSH(attempt->arena, merge->items, (MergeItem){.theirs = differences.items[i]});
    TRY(take_turns(attempt, err));
    for (size_t i = 0; i < merge->items.count; i++) {
        TRY(read_ours(attempt, &merge->items.items[i], err));
        choose(attempt, &merge->items.items[i]);
        TRY(merge->permit(merge->context, &merge->items.items[i], err));
    }
    for (size_t i = 0; i < merge->items.count; i++) {
        MergeItem *item = &merge->items.items[i];
        const Status status =
            merge_item_is_table(item) && !item->conflict ? plan_table(attempt, item, err) : OK;
        if (status == ERR_CONFLICT || status == ERR_NOT_FOUND || status == ERR_CORRUPT)
            merge_note_conflict(attempt, item, err->message);
        else
            TRY_WITH(status, err, "%s",
                     entry_key_described(difference_entry(&item->theirs)->key, attempt->arena));
    }
    return OK;
}
