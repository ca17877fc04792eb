// Commits as engines send them: requirements and updates.
#include "base/text.h"
#include "server/commit/coordinator.h"
#include "server/commit/lost_deletes.h"
#include "server/commit/omissions.h"
#include "server/commit/rebase.h"
#include "storage/iceberg/update.h"
#include "storage/write/merge_rules.h"

#include <inttypes.h>

typedef struct Submission {
    const EngineCommit *commit;
    const char *fingerprint; // With an idempotency key.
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
static Status check_resend(const Draft *draft, const json_t *updates, bool *out, Error *err)
{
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
    *out = added && landed == added;
    return OK;
}

static Status apply_as_sent(Draft *draft, const EngineCommit *commit, Error *err)
{
    TRY(requirements_check(draft->metadata, commit->requirements, err));
    const Metadata *before = draft->metadata;
    TRY(draft_update(draft, omissions_count_row_ids(draft, commit->updates), ORIGIN_ENGINE, err));
    return omissions_check_branches(before, draft->metadata, commit->requirements, err);
}

static Status apply_or_rebase(Draft *draft, const EngineCommit *commit, Error *err)
{
    const Metadata *before = draft->metadata;
    const Status status = apply_as_sent(draft, commit, err);
    if (status != ERR_CONFLICT || draft->metadata != before)
        return status;
    Error why_not;
    if (rebase_commit(draft, commit->requirements, commit->updates, &why_not) == OK)
        return OK;
    return *why_not.message
               ? FAIL(err, ERR_CONFLICT, "%s (not rebased: %s)", err->message, why_not.message)
               : ERR_CONFLICT;
}

static Status check_sender(const EngineCommit *commit, Error *err)
{
    if (commit->sender_has_gone && commit->sender_has_gone(commit->context))
        return FAIL(err, ERR_CANCELLED, "the client left before its commit was applied");
    return OK;
}

static Status apply(void *context, Draft *draft, Error *err)
{
    const Submission *submission = context;
    const EngineCommit *commit = submission->commit;
    const Receipt *receipt = NULL;
    if (commit->idempotency_key)
        TRY(draft_find_receipt(draft, commit->idempotency_key, &receipt, err));
    if (receipt)
        return receipt_check(receipt, submission->fingerprint, err);
    bool is_resend;
    TRY(check_resend(draft, commit->updates, &is_resend, err));
    if (is_resend)
        return OK;

    const Metadata *before = draft->metadata;
    const size_t first_event = draft->events.count;
    TRY(apply_or_rebase(draft, commit, err));
    for (size_t i = first_event; i < draft->events.count; i++)
        TRY(lost_deletes_check(draft, draft->events.items[i].snapshot_id, err));
    TRY(merge_rules_check(before, draft->metadata, err));
    if (!text_equal(before->location, draft->metadata->location))
        TRY(catalog_check_location(draft->catalog, before->uuid, draft->metadata->location, err));
    // Checked here, since a metadata file that cannot be written fails the whole group.
    const char *folder = metadata_folder(draft->metadata, draft->arena);
    if (!text_equal(folder, metadata_folder(before, draft->arena)))
        TRY(store_check_allowed(draft->catalog->storage.store, folder, err));
    if (commit->idempotency_key)
        VEC_PUSH(draft->arena, draft->receipts,
                 (Receipt){commit->idempotency_key, submission->fingerprint, NULL});
    return check_sender(commit, err);
}

static Status create(Catalog *catalog, const EngineCommit *commit, Arena *arena, Table *out,
                     Error *err)
{
    const Metadata *first;
    TRY(requirements_check(NULL, commit->requirements, err));
    TRY(metadata_update(NULL, commit->updates, clock_now_ms(), arena, &first, err));
    TRY(check_sender(commit, err));
    return catalog_add_table(catalog, &commit->name, first, arena, out, err);
}

static const char *fingerprint_of(const EngineCommit *commit, Arena *arena)
{
    SCOPED(buffer_free) Buffer text = {0};
    json_write(&text, commit->requirements);
    json_write(&text, commit->updates);
    return receipt_fingerprint(buffer_bytes(&text), arena);
}

Status commit_from_engine(Coordinator *coordinator, const EngineCommit *commit, Arena *arena,
                          Table *out, Error *err)
{
    Catalog *catalog = coordinator_catalog(coordinator);
    Table table;
    Status status = catalog_load_table(catalog, &commit->name, arena, &table, err);
    if (status == ERR_NO_TABLE && requirements_assert_create(commit->requirements)) {
        status = create(catalog, commit, arena, out, err);
        // The table that got there first may be this very commit, sent twice.
        Error ignored;
        if (status == OK || status == ERR_OUTCOME_UNKNOWN ||
            catalog_load_table(catalog, &commit->name, arena, &table, &ignored) != OK)
            return status;
    } else if (status != OK) {
        return status;
    }

    Submission submission = {commit,
                             commit->idempotency_key ? fingerprint_of(commit, arena) : NULL};
    return commit_propose(coordinator, table.name.ref, table.metadata->uuid,
                          (Proposal){.apply = apply, .context = &submission}, arena, out, err);
}
