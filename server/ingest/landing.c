#include "server/ingest/landing.h"

#include "base/text.h"
#include "base/turns.h"
#include "server/catalog/confinement.h"
#include "server/commit/validate.h"
#include "server/reclaim/reclaim.h"
#include "storage/iceberg/update.h"
#include "storage/write/rows_change.h"

#include <inttypes.h>

#define GROUP_BYTES_MAX ((size_t)64 << 20)
#define IN_TURN_BYTES_MAX ((size_t)8 << 20) // Other commits to the table wait for such a write.
#define TRIES_BEFORE_TURN 2

// One try at landing some batches.
typedef struct Attempt {
    const Landing *landing;
    Pending *pendings[TURN_ITEMS_MAX];
    const StagedRows *batches[TURN_ITEMS_MAX];
    size_t count;
    Arena *arena;
    Strings written; // Outside the turn.

    bool is_made; // The change was made beforehand, on this view.
    TableView view;
    RowsChange rows;
    bool must_retry; // Nothing landed, and the batches that are not settled are not at fault.
    size_t innocent; // If not 0, so many batches came before one that failed.
    const char *replies[TURN_ITEMS_MAX];
} Attempt;

static bool goes_alone(const Pending *pending)
{
    return pending->updates || pending->progress || pending->fence.check ||
           pending->staged.truncation.is_given || write_op_overwrites(pending->staged.op) ||
           sorter_size(pending->staged.sorter) > GROUP_BYTES_MAX;
}

bool landing_joins(void *const *items, size_t count, const void *next_item)
{
    const Pending *first = items[0], *next = next_item;
    if (goes_alone(first) || goes_alone(next) || first->staged.keyed != next->staged.keyed ||
        first->staged.has_events != next->staged.has_events ||
        !staging_is_alike(first->staged.metadata, next->staged.metadata))
        return false;
    size_t size = sorter_size(next->staged.sorter);
    for (size_t i = 0; i < count; i++) {
        const Pending *pending = items[i];
        size += sorter_size(pending->staged.sorter);
        if (next->idempotency_key && text_equal(pending->idempotency_key, next->idempotency_key))
            return false;
    }
    return size <= GROUP_BYTES_MAX;
}

static void settle(Pending *pending, Status status, const Error *err)
{
    pending->is_settled = true;
    pending->status = status;
    if (status != OK && pending->err != err)
        *pending->err = *err;
}

static Status retry(Attempt *attempt, Error *err)
{
    attempt->must_retry = true;
    return FAIL(err, ERR_CONFLICT, "the table kept changing while the rows were being written");
}

// The version that the rows go into: this one, with any schema that they bring.
static Status evolve(Attempt *attempt, const Metadata *metadata, Arena *arena, const Metadata **out,
                     Error *err)
{
    const Pending *first = attempt->pendings[0];
    const SnapshotRef *ref = metadata_ref(metadata, first->branch);
    if (ref && !ref->is_branch)
        return FAIL(err, ERR_INVALID, "\"%.200s\" is a tag, and cannot be written to",
                    first->branch);
    if (!ref && !text_equal(first->branch, MAIN_BRANCH))
        return FAIL(err, ERR_NOT_FOUND, "The table has no branch \"%.200s\"", first->branch);
    *out = metadata;
    if (first->updates ? !staging_is_alike(metadata, first->unevolved) ||
                             metadata->last_column_id != first->unevolved->last_column_id
                       : !staging_is_alike(metadata, first->staged.metadata)) {
        for (size_t i = 0; i < attempt->count; i++)
            attempt->pendings[i]->is_settled = attempt->pendings[i]->is_outdated = true;
        return retry(attempt, err);
    }
    return first->updates
               ? metadata_update(metadata, first->updates, clock_now_ms(), arena, out, err)
               : OK;
}

// A head that is still in a draft can be read only through that draft's catalog.
static Status open_head(const Attempt *attempt, const Catalog *catalog, const Metadata *metadata,
                        Arena *arena, TableView *out, Error *err)
{
    const Storage storage = {store_recalling(catalog->storage.store, arena),
                             catalog->storage.cache};
    return view_open(&storage, metadata, metadata_head(metadata, attempt->pendings[0]->branch),
                     arena, out, err);
}

static Status make_change(Attempt *attempt, const Output *output, Arena *arena, Error *err)
{
    const RowsWrite write = {.indexes = attempt->landing->indexes,
                             .view = &attempt->view,
                             .output = output,
                             .spill_folder = attempt->landing->spill_folder,
                             .now_ms = clock_now_ms(),
                             .batches = attempt->batches,
                             .batch_count = attempt->count};
    const Status status = rows_change_make(&write, arena, &attempt->rows, err);
    if (status == OK || attempt->rows.culprit == attempt->count)
        return status;
    // It may have failed over a row of an earlier batch, which could yet fail itself.
    attempt->innocent = attempt->rows.culprit;
    if (!attempt->innocent)
        settle(attempt->pendings[0], status, err);
    return retry(attempt, err);
}

static Status note_written(void *context, const char *location, Error *err)
{
    (void)err;
    Attempt *attempt = context;
    VEC_PUSH(attempt->arena, attempt->written, arena_strdup(attempt->arena, location));
    return OK;
}

// A resend may have been queued behind its first try, or that may have gone to another server.
// Call this after loading the table, so that a batch is never judged against its own rows.
static Status settle_resends(Attempt *attempt, Error *err)
{
    const Catalog *catalog = coordinator_catalog(attempt->landing->coordinator);
    bool found = false;
    for (size_t i = 0; i < attempt->count; i++) {
        Pending *pending = attempt->pendings[i];
        const Receipt *receipt = NULL;
        if (pending->idempotency_key)
            TRY(receipt_find(catalog->db,
                             receipt_scope_of_table(pending->ref, pending->staged.metadata->uuid,
                                                    pending->arena),
                             pending->idempotency_key, pending->arena, &receipt, err));
        if (!receipt)
            continue;
        pending->reply = receipt->reply;
        settle(pending, receipt_check(receipt, pending->fingerprint, pending->err), pending->err);
        found = true;
    }
    return found ? retry(attempt, err) : OK;
}

static bool is_quick(const Attempt *attempt, const Settings *settings)
{
    size_t size = 0;
    for (size_t i = 0; i < attempt->count; i++)
        size += MIN(sorter_size(attempt->batches[i]->sorter), GROUP_BYTES_MAX);
    const StagedRows *first = attempt->batches[0];
    return size <= IN_TURN_BYTES_MAX && !write_op_overwrites(first->op) &&
           !first->truncation.is_given &&
           !(first->keyed && rewrites_on_write(attempt->view.metadata, settings));
}

// Does outside the turn whatever may be slow: the whole change, or else catching the index up.
static Status prepare(Attempt *attempt, bool may_make, Error *err)
{
    const Pending *first = attempt->pendings[0];
    Catalog *catalog = coordinator_catalog(attempt->landing->coordinator);
    Table table;
    TRY(catalog_confine(catalog, first->staged.metadata->uuid, attempt->arena, &catalog, err));
    Output output = {.store = catalog->storage.store, .claim = note_written, .context = attempt};
    TRY(catalog_load_table_by_uuid(catalog, first->ref, first->staged.metadata->uuid,
                                   attempt->arena, &table, err));
    TRY(evolve(attempt, table.metadata, attempt->arena, &output.metadata, err));
    TRY(settings_read(&output.metadata->properties, &output.settings, err));
    TRY(open_head(attempt, catalog, output.metadata, attempt->arena, &attempt->view, err));
    if (first->progress) // So that an old consumer's rows are not judged against later ones.
        TRY(offsets_advance(&catalog->storage, &output, attempt->view.snapshot, first->progress,
                            attempt->arena, NULL, err));
    attempt->is_made = may_make && !is_quick(attempt, &output.settings);
    if (attempt->is_made) {
        TRY(settle_resends(attempt, err));
        return make_change(attempt, &output, attempt->arena, err);
    }
    IndexMatches none;
    return first->staged.keyed && first->staged.op != WRITE_OVERWRITE_TABLE
               ? index_find(attempt->landing->indexes, &attempt->view, NULL, 0, attempt->arena,
                            &none, err)
               : OK;
}

static bool still_fits(const Attempt *attempt, const Metadata *metadata)
{
    const Snapshot *then = attempt->view.snapshot;
    const Snapshot *now = metadata_head(metadata, attempt->pendings[0]->branch);
    return metadata->format_version == attempt->view.metadata->format_version &&
           (attempt->batches[0]->op == WRITE_APPEND ||
            (then && now ? then->id == now->id : then == now));
}

static void make_replies(Attempt *attempt, Draft *draft, const Snapshot *snapshot)
{
    const char *id =
        snapshot ? arena_printf(draft->arena, "\"%" PRId64 "\"", snapshot->id) : "null";
    for (size_t i = 0; i < attempt->count; i++) {
        const Pending *pending = attempt->pendings[i];
        const RowCounts *counts = &attempt->rows.counts[i];
        attempt->replies[i] =
            arena_printf(pending->arena,
                         "{\"snapshot-id\":%s,\"inserted\":%" PRId64 ",\"updated\":%" PRId64
                         ",\"deleted\":%" PRId64 ",\"skipped\":%" PRId64 "}",
                         id, counts->inserted, counts->updated, counts->deleted, counts->skipped);
        if (pending->idempotency_key)
            VEC_PUSH(
                draft->arena, draft->receipts,
                (Receipt){pending->idempotency_key, pending->fingerprint, attempt->replies[i]});
    }
}

static Status add_progress(Draft *draft, const Pending *pending, Change *change, Error *err)
{
    Output output;
    TRY(draft_output(draft, &output, err));
    change->summary = properties_copy(&change->summary, draft->arena);
    properties_set(&change->summary, "frazil.stream", pending->progress->stream, draft->arena);
    return offsets_advance(&draft->catalog->storage, &output,
                           metadata_head(draft->metadata, pending->branch), pending->progress,
                           draft->arena, change, err);
}

static Status apply(void *context, Draft *draft, Error *err)
{
    Attempt *attempt = context;
    const Pending *first = attempt->pendings[0];
    // The coordinator runs this again when it loses the swap, and some may be settled by then.
    if (attempt->must_retry)
        return retry(attempt, err);
    const Metadata *before = draft->metadata, *evolved;
    TRY(settle_resends(attempt, err));
    TRY(evolve(attempt, draft->metadata, draft->arena, &evolved, err));
    if (attempt->is_made && !still_fits(attempt, evolved))
        return retry(attempt, err);
    if (first->updates)
        TRY(draft_update(draft, first->updates, ORIGIN_ROWS, err));
    if (!attempt->is_made) {
        Output output;
        TRY(draft_output(draft, &output, err));
        TRY(open_head(attempt, draft->catalog, draft->metadata, draft->arena, &attempt->view, err));
        TRY(make_change(attempt, &output, draft->arena, err));
    }
    const Snapshot *snapshot = metadata_head(draft->metadata, first->branch);
    Change change = attempt->rows.change;
    if (first->progress)
        TRY(add_progress(draft, first, &change, err));
    if (!attempt->rows.is_empty || first->progress)
        TRY(draft_add_to_branch(draft, first->branch, &change, (Event){.origin = ORIGIN_ROWS},
                                &snapshot, err));
    TRY(validate_constraints(draft, before, first->staged.keyed, err));
    make_replies(attempt, draft, snapshot);
    return OK;
}

static Status record(void *context, Txn *txn, Error *err)
{
    const Fence *fence = &((const Attempt *)context)->pendings[0]->fence;
    return fence->check ? fence->check(fence->context, txn, err) : OK;
}

static Status try_to_land(Attempt *attempt, bool may_make_first, Error *err)
{
    const Pending *first = attempt->pendings[0];
    Coordinator *coordinator = attempt->landing->coordinator;
    const char *uuid = first->staged.metadata->uuid;
    Status status = prepare(attempt, may_make_first, err);
    if (status == ERR_OUTCOME_UNKNOWN) // A file may exist, but nothing will point at it.
        status = ERR_IO;
    if (status == OK)
        status = commit_propose(coordinator, first->ref, uuid, (Proposal){apply, record, attempt},
                                attempt->arena, NULL, err);
    if (status != OK && status != ERR_OUTCOME_UNKNOWN)
        reclaim_discard(coordinator_catalog(coordinator)->db, uuid, attempt->written);
    return status;
}

void landing_serve(void *context, void *const *items, size_t count)
{
    // Each round settles a batch, takes fewer or uses up a try. A try in the turn cannot go stale.
    size_t most = count, innocent = 0;
    for (int tries = 0;; tries++) {
        SCOPED(arena_release) Arena arena = {0};
        Attempt attempt = {.landing = context, .arena = &arena};
        for (size_t i = 0; i < count && attempt.count < (innocent ? innocent : most); i++) {
            Pending *pending = items[i];
            attempt.pendings[attempt.count] = pending;
            attempt.batches[attempt.count] = &pending->staged;
            attempt.count += !pending->is_settled;
        }
        if (!attempt.count)
            return;

        Error err;
        const Status status = try_to_land(&attempt, tries < TRIES_BEFORE_TURN, &err);
        const bool blames_data = status == ERR_INVALID || status == ERR_TOO_LARGE ||
                                 status == ERR_UNSUPPORTED || status == ERR_CORRUPT ||
                                 status == ERR_NOT_FOUND;
        innocent = attempt.innocent;
        if (attempt.must_retry)
            continue;
        if (blames_data && attempt.count > 1) { // Which of them is not known, so each goes alone.
            most = 1;
            continue;
        }
        for (size_t i = 0; i < attempt.count; i++) {
            attempt.pendings[i]->reply = attempt.replies[i];
            settle(attempt.pendings[i], status, &err);
        }
    }
}
