// Commits as engines send them: requirements and updates.
#include "server/commit/engine.h"

#include "base/metrics.h"
#include "base/text.h"
#include "server/catalog/confinement.h"
#include "server/commit/omissions.h"
#include "server/commit/validate.h"
#include "storage/iceberg/paimon_owner.h"
#include "storage/iceberg/update.h"
#include "storage/index/secondary.h"
#include "storage/write/merge_rules.h"

#include <inttypes.h>

COUNTER(conflicts, "frazil_commit_conflicts_total",
        "Commits of engines that were refused as stale.");

typedef struct Submission {
    const EngineCommit *commit;
    const ReadAhead *read_ahead;
    const Draft *draft; // That it was last applied to.
} Submission;

// The manifest list that a snapshot was first sent with, or NULL if the table never had it.
static Status list_first_sent(const Draft *draft, int64_t snapshot_id, const char **out, Error *err)
{
    const Event *event;
    TRY(draft_find_event(draft, snapshot_id, &event, err));
    const Snapshot *snapshot = metadata_snapshot(draft->metadata, snapshot_id);
    *out = event ? event->sent_manifest_list : snapshot ? snapshot->manifest_list : NULL;
    return OK;
}

// A request is a resend when it adds snapshots and every one of them has landed. This comes before
// the requirements, which the first try has made false: a 409 would have the client delete files.
Status engine_check_sent(const Draft *draft, const EngineCommit *commit, Sent *out, Error *err)
{
    const json_t *updates = commit->updates;
    size_t added = 0, landed = 0;
    for (size_t i = 0; i < json_array_size(updates); i++) {
        const json_t *update = json_array_get(updates, i);
        const json_t *snapshot = json_object_get(update, "snapshot");
        const json_t *id = json_object_get(snapshot, "snapshot-id");
        if (!update_is(update, "add-snapshot") || !json_is_integer(id))
            continue;
        const char *list;
        TRY(list_first_sent(draft, json_integer_value(id), &list, err));
        if (list &&
            !text_equal(list, json_string_value(json_object_get(snapshot, "manifest-list"))))
            return FAIL(err, ERR_INVALID,
                        "Snapshot already exists for id: %" PRId64 ", with manifest list %s",
                        (int64_t)json_integer_value(id), list);
        added++;
        landed += list != NULL;
    }
    *out = !added ? SENT_NO_SNAPSHOT : landed == added ? SENT_BEFORE : SENT_NEW;
    return OK;
}

static Status apply_as_sent(Draft *draft, const TableCommit *commit, Error *err)
{
    TRY(requirements_check(draft->metadata, commit->requirements, err));
    const Metadata *before = draft->metadata;
    TRY(draft_update(draft, omissions_count_row_ids(draft, commit->updates), ORIGIN_ENGINE, err));
    return omissions_check_branches(before, draft->metadata, commit->requirements, err);
}

static Status apply_or_rebase(Draft *draft, const TableCommit *commit, Error *err)
{
    const Metadata *before = draft->metadata;
    const Status status = apply_as_sent(draft, commit, err);
    if (status != ERR_CONFLICT || draft->metadata != before || paimon_owns(before))
        return status;
    Error why_not;
    if (rebase_commit(draft, commit, &why_not) == OK) {
        draft->rebases++;
        return OK;
    }
    return *why_not.message
               ? FAIL(err, ERR_CONFLICT, "%s (not rebased: %s)", err->message, why_not.message)
               : ERR_CONFLICT;
}

Status engine_check_sender(const EngineCommit *commit, Error *err)
{
    if (commit->sender_has_gone && commit->sender_has_gone(commit->context))
        return FAIL(err, ERR_CANCELLED, "the client left before its commit was applied");
    return OK;
}

Status engine_check_expiry(const EngineCommit *commit, const Draft *draft, Txn *txn, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Entry entry = {0};
    bool expires = false;
    for (size_t i = 0; commit->may_delete_files && i < json_array_size(commit->updates); i++)
        expires |= update_is(json_array_get(commit->updates, i), "remove-snapshots");
    if (expires && !paimon_owns(draft->metadata)) // No refusal would keep Paimon's files.
        TRY(entry_find_by_uuid(source_inside(txn), commit->name.ref, draft->metadata->uuid,
                               &scratch, &entry, err));
    return entry.sharing ? FAIL(err, ERR_INVALID,
                                "Cannot expire snapshots: another catalog ref holds this table's "
                                "files. Leave that to the clean service")
                         : OK;
}

Catalog engine_catalog(const Coordinator *coordinator, const EngineCommit *commit)
{
    Catalog handle = catalog_with_rider(coordinator_catalog(coordinator), commit->rider);
    handle.for_manager = commit->by_manager;
    return handle;
}

Status engine_admit(Draft *draft, const Metadata *before, bool by_manager, Error *err)
{
    Catalog senders = *draft->catalog;
    senders.for_manager = by_manager;
    TRY(confinement_admit(&senders, &draft->table->name, before, draft->metadata, err));
    confinement_widen(draft->catalog, before, draft->metadata, draft->arena);
    return OK;
}

Status engine_apply(Draft *draft, const TableCommit *commit, Error *err)
{
    const Metadata *before = draft->metadata;
    const size_t first_event = draft->events.count;
    const Status status = apply_or_rebase(draft, commit, err);
    counter_add(&conflicts, status == ERR_CONFLICT);
    TRY(status);
    TRY(paimon_check_change(before, draft->metadata, err));
    TRY(confinement_check_branch(draft->catalog, draft->table->name.ref, before, draft->metadata,
                                 err));
    TRY(engine_admit(draft, before, commit->by_manager, err));
    // Paimon has committed its deletes already, and lists them all anew each time.
    for (size_t i = first_event; i < draft->events.count && !paimon_owns(draft->metadata); i++)
        TRY(validate_deletes(draft, draft->events.items[i].snapshot_id, err));
    TRY(index_columns_check(before, draft->metadata, err));
    TRY(merge_rules_check(before, draft->metadata, err));
    TRY(validate_constraints(draft, before, false, err));
    if (!text_equal(before->location, draft->metadata->location))
        TRY(catalog_check_location(draft->catalog, before->uuid, draft->metadata->location, err));
    // Checked here, since a metadata file that cannot be written fails the whole group.
    const char *folder = metadata_folder(draft->metadata, draft->arena);
    if (!text_equal(folder, metadata_folder(before, draft->arena)))
        TRY(store_check_allowed(draft->catalog->storage.store, folder, err));
    return OK;
}

static Status apply(void *context, Draft *draft, Error *err)
{
    Submission *submission = context;
    const EngineCommit *commit = submission->commit;
    Sent sent;
    TRY(engine_check_sent(draft, commit, &sent, err));
    if (sent != SENT_BEFORE) {
        const TableCommit own = {commit->requirements, commit->updates, submission->read_ahead,
                                 .is_alone = true, .by_manager = commit->by_manager};
        TRY(engine_apply(draft, &own, err));
        TRY(engine_check_sender(commit, err));
    }
    submission->draft = draft;
    draft->has_rider |= commit->rider != NULL;
    return OK;
}

static Status record(void *context, Txn *txn, Error *err)
{
    const Submission *submission = context;
    const Rider *rider = submission->commit->rider;
    TRY(engine_check_sender(submission->commit, err)); // The rest of its group may have taken long.
    TRY(engine_check_expiry(submission->commit, submission->draft, txn, err));
    return rider ? rider->record(rider->context, txn, submission->draft->metadata->file, err) : OK;
}

Status engine_draft_table(const Coordinator *coordinator, const EngineCommit *commit, Arena *arena,
                          const Metadata **out, Error *err)
{
    TRY(requirements_check(NULL, commit->requirements, err));
    TRY(metadata_update(NULL, commit->updates, clock_now_ms(), arena, out, err));
    const Table table = {.name = commit->name, .metadata = *out};
    const Catalog senders = engine_catalog(coordinator, commit);
    Draft draft;
    TRY(confinement_admit_uuid(&senders, &commit->name, (*out)->uuid, err));
    TRY(confinement_check_branch_new(&senders, &table, err));
    TRY(coordinator_start_draft(coordinator, &table, arena, &draft, err));
    TRY(engine_admit(&draft, NULL, commit->by_manager, err));
    for (size_t i = 0; i < (*out)->snapshots.count; i++)
        TRY(validate_deletes(&draft, (*out)->snapshots.items[i]->id, err));
    return validate_constraints(&draft, NULL, false, err);
}

static Status create(const Coordinator *coordinator, const EngineCommit *commit, Arena *arena,
                     Table *out, Error *err)
{
    const Metadata *first;
    TRY(engine_draft_table(coordinator, commit, arena, &first, err));
    TRY(engine_check_sender(commit, err));
    Catalog senders = engine_catalog(coordinator, commit);
    return catalog_add_table(&senders, &commit->name, first, arena, out, err);
}

Status commit_from_engine(Coordinator *coordinator, const EngineCommit *commit, Arena *arena,
                          Table *out, Error *err)
{
    Catalog *catalog = coordinator_catalog(coordinator);
    Table table;
    Status status = catalog_load_table(catalog, &commit->name, arena, &table, err);
    if (status == ERR_NO_TABLE && requirements_assert_create(commit->requirements)) {
        status = create(coordinator, commit, arena, out, err);
        // The table that got there first may be this very commit, sent twice.
        Error ignored;
        if (status == OK || status == ERR_OUTCOME_UNKNOWN ||
            catalog_load_table(catalog, &commit->name, arena, &table, &ignored) != OK)
            return status;
    } else if (status != OK) {
        return status;
    }

    TRY(catalog_confine(catalog, table.metadata->uuid, arena, &catalog, err));
    validate_prepare(coordinator_indexes(coordinator), &catalog->storage, table.metadata,
                     commit->updates);
    Submission submission = {.commit = commit,
                             .read_ahead = rebase_read_ahead(catalog->storage.store, table.metadata,
                                                             commit->updates, arena)};
    return coordinator_submit(coordinator, &table, (Proposal){apply, record, &submission}, arena,
                              out, err);
}
