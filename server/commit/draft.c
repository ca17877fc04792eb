#include "server/commit/draft.h"

#include "base/metrics.h"
#include "base/text.h"
#include "server/timeline/updates.h"
#include "storage/iceberg/side_state.h"
#include "storage/iceberg/update.h"

json_t *updates_of(const char *action, Arena *arena, json_t **out_update)
{
    json_t *updates = json_give(json_pack("[{ss}]", "action", action), arena);
    *out_update = json_array_get(updates, 0);
    return updates;
}

bool update_is(const json_t *update, const char *action)
{
    return text_equal(json_string_value(json_object_get(update, "action")), action);
}

COUNTER(commits, "frazil_commits_total",
        "Commits that changed a table: those of engines, row writes and services.");
COUNTER(rebases, "frazil_commit_rebases_total",
        "Stale commits of engines that landed by a rebase.");

static Status apply(Draft *draft, const json_t *updates, Error *err)
{
    return metadata_update(draft->metadata, updates, draft->now_ms, draft->arena, &draft->metadata,
                           err);
}

static const Snapshot *added_by(const Draft *draft, const json_t *update)
{
    const json_t *id = json_object_get(json_object_get(update, "snapshot"), "snapshot-id");
    return update_is(update, "add-snapshot")
               ? metadata_snapshot(draft->metadata, json_integer_value(id))
               : NULL;
}

static void note_snapshot(Draft *draft, const Snapshot *snapshot, Event event)
{
    VEC_PUSH(draft->arena, draft->events, event_of_snapshot(snapshot, event));
}

// The updates, with each new snapshot naming the side state of its parent.
static const json_t *pass_on_side_state(const Draft *draft, const json_t *updates)
{
    json_t *copy = NULL;
    const char *files = NULL;
    for (size_t i = 0, added = 0; i < json_array_size(updates); i++) {
        const json_t *update = json_array_get(updates, i);
        const json_t *parent_id =
            json_member(json_object_get(update, "snapshot"), "parent-snapshot-id");
        if (!update_is(update, "add-snapshot"))
            continue;
        // A parent that the table does not have yet came earlier in this request.
        const Snapshot *parent =
            parent_id ? metadata_snapshot(draft->metadata, json_integer_value(parent_id)) : NULL;
        if (parent || !parent_id || !added)
            files = side_state_in(parent);
        added++;
        if (files && !copy)
            copy = json_give(json_deep_copy(updates), draft->arena);
        json_t *summary =
            json_object_get(json_object_get(json_array_get(copy, i), "snapshot"), "summary");
        if (files && json_is_object(summary))
            json_put_text(summary, SIDE_STATE_KEY, files);
    }
    return copy ? copy : updates;
}

Status draft_update(Draft *draft, const json_t *updates, Origin origin, Error *err)
{
    const Metadata *before = draft->metadata;
    const size_t event_count = draft->events.count;
    TRY(apply(draft, pass_on_side_state(draft, updates), err));
    for (size_t i = 0; i < json_array_size(updates); i++) {
        const Snapshot *snapshot = added_by(draft, json_array_get(updates, i));
        if (snapshot && !metadata_snapshot(before, snapshot->id))
            note_snapshot(draft, snapshot, (Event){.origin = origin});
    }
    if (draft->metadata != before)
        updates_describe(before, draft->metadata, updates, origin,
                         draft->events.count == event_count, draft->arena, &draft->events);
    return OK;
}

Status draft_add_snapshot(Draft *draft, const Snapshot *parent, const Change *change, Event event,
                          const Snapshot **out, Error *err)
{
    const Storage *storage = &draft->catalog->storage;
    const FileSet *files;
    TRY(fileset_load(storage, draft->metadata, parent, draft->arena, &files, err));
    json_t *snapshot, *update;
    TRY(change_write_snapshot(storage->store, draft->metadata, parent, files, change, draft->now_ms,
                              draft->arena, &draft->written, &snapshot, err));
    if (side_state_in(parent) &&
        (event.origin != ORIGIN_ROWS || !properties_get(&change->summary, SIDE_STATE_KEY)))
        json_put_text(json_object_get(snapshot, "summary"), SIDE_STATE_KEY, side_state_in(parent));
    const json_t *updates = updates_of("add-snapshot", draft->arena, &update);
    json_put(update, "snapshot", json_incref(snapshot));
    TRY(apply(draft, updates, err));
    *out = added_by(draft, update);
    note_snapshot(draft, *out, event);
    return OK;
}

json_t *updates_moving_branch(const Metadata *metadata, const char *branch, int64_t snapshot_id,
                              Arena *arena)
{
    const SnapshotRef *ref = metadata_ref(metadata, branch);
    json_t *update, *updates = updates_of("set-snapshot-ref", arena, &update);
    json_put_text(update, "ref-name", branch);
    json_put_text(update, "type", "branch");
    json_put_int(update, "snapshot-id", snapshot_id);
    if (ref)
        update_put_retention(update, ref);
    return updates;
}

Status draft_add_to_branch(Draft *draft, const char *branch, const Change *change, Event event,
                           const Snapshot **out, Error *err)
{
    const SnapshotRef *ref = metadata_ref(draft->metadata, branch);
    if (ref && !ref->is_branch)
        return FAIL(err, ERR_INVALID, "%s is a tag, and cannot be written to", branch);
    TRY(draft_add_snapshot(draft, metadata_head(draft->metadata, branch), change, event, out, err));
    return apply(draft, updates_moving_branch(draft->metadata, branch, (*out)->id, draft->arena),
                 err);
}

static Status note_written(void *context, const char *location, Error *err)
{
    (void)err;
    Draft *draft = context;
    VEC_PUSH(draft->arena, draft->written, arena_strdup(draft->arena, location));
    return OK;
}

Status draft_output(Draft *draft, Output *out, Error *err)
{
    *out = (Output){.store = draft->catalog->storage.store,
                    .metadata = draft->metadata,
                    .claim = note_written,
                    .context = draft};
    return settings_read(&draft->metadata->properties, &out->settings, err);
}

Status draft_find_event(const Draft *draft, int64_t snapshot_id, const Event **out, Error *err)
{
    *out = NULL;
    if (snapshot_id == NO_SNAPSHOT)
        return OK;
    for (size_t i = 0; i < draft->events.count; i++) {
        *out = &draft->events.items[i];
        if ((*out)->snapshot_id == snapshot_id)
            return OK;
    }
    return timeline_find(draft->catalog->db, draft->table->name.ref, draft->metadata->uuid,
                         snapshot_id, draft->arena, out, err);
}

static const char *receipt_scope(const Draft *draft)
{
    return receipt_scope_of_table(draft->table->name.ref, draft->metadata->uuid, draft->arena);
}

Status draft_find_receipt(const Draft *draft, const char *key, const Receipt **out, Error *err)
{
    for (size_t i = 0; i < draft->receipts.count; i++) {
        *out = &draft->receipts.items[i];
        if (text_equal((*out)->key, key))
            return OK;
    }
    return receipt_find(draft->catalog->db, receipt_scope(draft), key, draft->arena, out, err);
}

Status draft_store(Draft *draft, Error *err)
{
    if (draft->metadata == draft->table->metadata)
        return OK;
    draft->metadata = metadata_seal(draft->metadata, draft->table->metadata, draft->arena);
    VEC_PUSH(draft->arena, draft->written, draft->metadata->file);
    Status status = metadata_save(draft->catalog->storage.store, draft->metadata, err);
    if (status == OK)
        status = store_flush(draft->catalog->storage.store, err);
    store_forget(draft->catalog->storage.store, draft->metadata->file); // The table cache has it.
    // Whatever became of the files, the pointer has not moved.
    return status == ERR_OUTCOME_UNKNOWN || status == ERR_EXISTS ? ERR_IO : status;
}

void draft_note_landing(const Draft *draft)
{
    counter_add(&commits, draft->commits);
    counter_add(&rebases, draft->rebases);
}

Status draft_record(const Draft *draft, Txn *txn, Error *err)
{
    const int64_t ref = draft->table->name.ref;
    const char *uuid = draft->metadata->uuid;
    for (size_t i = 0; i < draft->events.count; i++)
        TRY(timeline_record(txn, ref, uuid, draft->now_ms, &draft->events.items[i], err));
    for (size_t i = 0; i < draft->receipts.count; i++)
        TRY(receipt_record(txn, receipt_scope(draft), &draft->receipts.items[i], draft->now_ms,
                           err));
    return OK;
}
