#include "server/refs/merge_steps.h"

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "server/refs/lifecycle.h"

#define TRIES_MAX 20

bool merge_item_is_table(const MergeItem *item)
{
    return text_equal(difference_entry(&item->theirs)->key.kind, ENTRY_TABLE);
}

bool merge_item_changes(const MergeItem *item)
{
    return item->conflict || item->is_combined ||
           !entry_is_same(&item->ours.before, &item->ours.after);
}

void merge_note_conflict(MergeAttempt *attempt, MergeItem *item, const char *reason)
{
    if (item->conflict)
        return;
    item->conflict = arena_strdup(attempt->arena, reason);
    attempt->merge->conflict_count++;
}

static Status freeze_source(MergeAttempt *attempt, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    Merge *merge = attempt->merge;
    TRY(txn_begin(attempt->catalog->db, &txn, err));
    TRY(ref_find(source_inside(&txn), merge->from, attempt->arena, &attempt->source, err));
    TRY(ref_find(source_inside(&txn), merge->into, attempt->arena, &attempt->target, err));
    if (attempt->target.type != REF_BRANCH)
        return ref_refuse_tag(merge->into, err);
    if (attempt->source.id == attempt->target.id)
        return FAIL(err, ERR_INVALID, "Cannot merge %s into itself", merge->into);
    TRY(ref_check_head(&attempt->source, merge->expected_head, err));
    TRY(ref_check_head(&attempt->target, merge->expected_target_head, err));
    merge->source_head = attempt->source.head;
    attempt->pending.type = REF_PENDING;
    TRY(ref_fork(&txn, &attempt->source, &attempt->pending, err));
    const Status status = txn_commit(&txn, err);
    return status == ERR_OUTCOME_UNKNOWN ? ERR_IO : status; // If it landed, it will be pruned.
}

static Status thaw_source(const MergeAttempt *attempt, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(attempt->catalog->db, &txn, err));
    TRY(ref_remove(attempt->catalog, &txn, &attempt->pending, err));
    return txn_commit(&txn, err);
}

static Status try_once(MergeAttempt *attempt, Error *err)
{
    SCOPED(arena_release) Arena turns = {0};
    Merge *merge = attempt->merge;
    merge->items.count = merge->conflict_count = 0;
    attempt->overtaken = false;
    attempt->turns = &turns;
    Status status = merge_plan(attempt, err);
    if (status == OK)
        status = merge_land(attempt, err);
    attempt->turns = NULL;
    for (size_t i = 0; i < merge->items.count; i++) {
        Draft *draft = &merge->items.items[i].draft;
        if (attempt->has_landed) {
            draft_note_landing(draft);
            draft->written.count = draft->wasted;
        }
        if (status != ERR_OUTCOME_UNKNOWN)
            coordinator_discard(attempt->coordinator, draft, 0);
    }
    return status;
}

Status merge_refs(Coordinator *coordinator, Catalog *catalog, Merge *merge, Arena *arena,
                  Error *err)
{
    MergeAttempt attempt = {
        .coordinator = coordinator, .catalog = catalog, .merge = merge, .arena = arena};
    TRY(freeze_source(&attempt, err));
    Status status = try_once(&attempt, err);
    for (int64_t tries = 1; attempt.overtaken && tries < TRIES_MAX; tries++) {
        clock_sleep_ms(random_id() % (2 * tries));
        status = try_once(&attempt, err);
    }
    Error why;
    if (!attempt.has_landed && thaw_source(&attempt, &why) != OK)
        log_warning("a merge of %s keeps files for a while: %s", merge->from, why.message);
    return status;
}
