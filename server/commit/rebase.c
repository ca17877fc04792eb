#include "server/commit/rebase.h"

#include "base/text.h"
#include "storage/iceberg/settings.h"
#include "storage/iceberg/update.h"

#include <inttypes.h>

// A client that times out may delete its files, so a slow rebase is given up.
#define REBASE_TIME_MAX_MS (5 * SECOND_MS)

#define NOT_IN_QUESTION(err) ((err)->message[0] = '\0', ERR_CONFLICT)

typedef struct Rebase {
    Draft *draft;
    VEC(const Snapshot *) chain; // As the client sent them.
    const json_t *last_move;     // The update that sets the branch.
    json_t *other_updates;       // Those before the first snapshot, in a replace.
    json_t *later_updates;       // And those after it.
    const char *branch;
    const Snapshot *base; // The client's parent; NULL in a replace.
    const Snapshot *head; // What the chain goes on.
} Rebase;

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static int64_t snapshot_id_at(const json_t *object)
{
    const json_t *id = json_member(object, "snapshot-id");
    return id ? json_integer_value(id) : NO_SNAPSHOT;
}

static Status read_update(Rebase *rebase, json_t *update, Error *err)
{
    Arena *arena = rebase->draft->arena;
    const size_t length = rebase->chain.count;
    if (update_is(update, "add-snapshot")) {
        const Snapshot *snapshot;
        TRY(snapshot_from_json(json_object_get(update, "snapshot"), arena, &snapshot, err));
        if (length && snapshot->parent_id != rebase->chain.items[length - 1]->id)
            return NOT_IN_QUESTION(err);
        VEC_PUSH(arena, rebase->chain, snapshot);
    } else if (update_is(update, "set-snapshot-ref")) {
        const char *branch = text_at(update, "ref-name");
        if (!length || !branch || !text_equal(text_at(update, "type"), "branch") ||
            (rebase->branch && !text_equal(rebase->branch, branch)))
            return NOT_IN_QUESTION(err);
        rebase->branch = branch;
        rebase->last_move = update;
    } else {
        json_array_append(length ? rebase->later_updates : rebase->other_updates, update);
    }
    return OK;
}

static Status read_shape(Rebase *rebase, const json_t *updates, Error *err)
{
    for (size_t i = 0; i < json_array_size(updates); i++)
        TRY(read_update(rebase, json_array_get(updates, i), err));
    if (!rebase->last_move ||
        snapshot_id_at(rebase->last_move) != rebase->chain.items[rebase->chain.count - 1]->id)
        return NOT_IN_QUESTION(err);
    return OK;
}

// Every requirement must hold but the one on the branch, which must name the client's parent.
static Status check_requirements(const Rebase *rebase, const json_t *requirements, Error *err)
{
    json_t *others = json_give(json_array(), rebase->draft->arena);
    bool asserted = false;
    for (size_t i = 0; i < json_array_size(requirements); i++) {
        json_t *requirement = json_array_get(requirements, i);
        if (text_equal(text_at(requirement, "type"), "assert-ref-snapshot-id") &&
            text_equal(text_at(requirement, "ref"), rebase->branch) &&
            snapshot_id_at(requirement) == rebase->chain.items[0]->parent_id)
            asserted = true;
        else
            json_array_append(others, requirement);
    }
    if (!asserted || requirements_check(rebase->draft->metadata, others, err) != OK)
        return NOT_IN_QUESTION(err);
    return OK;
}

// The parent may have expired since the client loaded it; its files stay for the grace period.
static Status find_base(Rebase *rebase, int64_t id, Error *err)
{
    rebase->base = metadata_snapshot(rebase->draft->metadata, id);
    if (rebase->base) {
        if (rebase->draft->metadata->format_version > 2 && rebase->base->first_row_id < 0)
            return FAIL(err, ERR_CONFLICT, "its parent has no row ids");
        return OK;
    }
    const Event *event;
    TRY(draft_find_event(rebase->draft, id, &event, err));
    if (!event || !event->manifest_list)
        return FAIL(err, ERR_CONFLICT, "its parent has expired");
    Snapshot *expired = ARENA_NEW(rebase->draft->arena, Snapshot);
    *expired = (Snapshot){.id = id, .manifest_list = event->manifest_list, .operation = ""};
    rebase->base = expired;
    return OK;
}

static Status check_history(Rebase *rebase, Error *err)
{
    const int64_t parent_id = rebase->chain.items[0]->parent_id;
    rebase->head = metadata_head(rebase->draft->metadata, rebase->branch);
    if (!rebase->head || json_array_size(rebase->other_updates) ||
        json_array_size(rebase->later_updates))
        return NOT_IN_QUESTION(err);
    for (int64_t id = rebase->head->id; id != parent_id;) {
        const Event *event;
        TRY(draft_find_event(rebase->draft, id, &event, err));
        if (!event || !event->row_preserving)
            return NOT_IN_QUESTION(err); // An ordinary race between two writers.
        id = event->parent_id;
    }
    return find_base(rebase, parent_id, err);
}

static Status check_snapshot(const Rebase *rebase, const Snapshot *sent, Error *err)
{
    const int32_t version = rebase->draft->metadata->format_version;
    if (!text_equal(sent->operation, "append") && !text_equal(sent->operation, "overwrite") &&
        !text_equal(sent->operation, "delete"))
        return FAIL(err, ERR_CONFLICT, "its operation is \"%s\"", sent->operation);
    if ((sent->sequence_number > 0) != (version > 1) || (sent->first_row_id >= 0) != (version > 2))
        return FAIL(err, ERR_CONFLICT, "it was written for another format version");
    if (!sent->manifest_list || memmem(sent->text.data, sent->text.size, "\"key-id\"", 8))
        return FAIL(err, ERR_CONFLICT, "it is encrypted, or has no manifest list");
    return OK;
}

static Status take_added(const Snapshot *sent, const ContentFile *file, const FileSet *head,
                         Arena *arena, Change *change, Error *err)
{
    if (fileset_find_same(head, file))
        return FAIL(err, ERR_CONFLICT, "%s is already in the table", file->path);
    if (file->sequence_number != sent->sequence_number ||
        (file->content == CONTENT_DATA && file->first_row_id >= 0 && !file->inherits_row_id))
        return FAIL(err, ERR_CONFLICT, "%s has a sequence number or row ids of its own",
                    file->path);
    VEC_PUSH(arena, change->added, *file);
    change->added.items[change->added.count - 1].sequence_number = INHERITED;
    return OK;
}

// What `sent` did to its parent, as a change to the head.
static Status derive_change(const Rebase *rebase, const Snapshot *sent, const FileSet *before,
                            const FileSet *after, const FileSet *head, Change *out, Error *err)
{
    Arena *arena = rebase->draft->arena;
    *out = (Change){.operation = sent->operation,
                    .snapshot_id = sent->id,
                    .schema_id = &sent->schema_id,
                    .summary = sent->summary,
                    .removed = fileset_subtract(before, after, arena)};
    const FileList added = fileset_subtract(after, before, arena);
    bool only_adds_rows = !out->removed.count;
    for (size_t i = 0; i < added.count; i++) {
        TRY(take_added(sent, added.items[i], head, arena, out, err));
        only_adds_rows &= added.items[i]->content == CONTENT_DATA;
    }
    if (only_adds_rows)
        return OK;
    if (rebase->base && rebase->base->id != rebase->head->id)
        return FAIL(err, ERR_CONFLICT, "it removes rows, and the table was compacted meanwhile");
    if (sent != rebase->chain.items[0] && sent->first_row_id >= 0)
        return FAIL(err, ERR_CONFLICT, "it may hold row ids that were only provisional");
    return OK;
}

static Status replay_chain(const Rebase *rebase, Error *err)
{
    Draft *draft = rebase->draft;
    const Storage *storage = &draft->catalog->storage;
    const Snapshot *parent = rebase->head;
    const FileSet *head, *before, *after;
    TRY(fileset_load(storage, draft->metadata, parent, draft->arena, &head, err));
    TRY(fileset_read(storage->store, draft->metadata, rebase->base, head, draft->arena, &before,
                     err));
    for (size_t i = 0; i < rebase->chain.count; i++, before = after) {
        const Snapshot *sent = rebase->chain.items[i];
        Change change;
        TRY(check_snapshot(rebase, sent, err));
        TRY(fileset_read(storage->store, draft->metadata, sent, before, draft->arena, &after, err));
        TRY(derive_change(rebase, sent, before, after, head, &change, err));
        const Event event = {.origin = ORIGIN_ENGINE, .sent_manifest_list = sent->manifest_list};
        TRY(draft_add_snapshot(draft, parent, &change, event, &parent, err));
    }
    return OK;
}

Status rebase_commit(Draft *draft, const json_t *requirements, const json_t *updates, Error *err)
{
    const int64_t started_ms = clock_steady_ms();
    Settings settings;
    TRY(settings_read(&draft->metadata->properties, &settings, err));
    if (settings.rebase == REBASE_OFF)
        return NOT_IN_QUESTION(err);

    Rebase rebase = {.draft = draft,
                     .other_updates = json_give(json_array(), draft->arena),
                     .later_updates = json_give(json_array(), draft->arena)};
    TRY(read_shape(&rebase, updates, err));
    if (rebase.chain.items[0]->parent_id != NO_SNAPSHOT) {
        TRY(check_requirements(&rebase, requirements, err));
        TRY(check_history(&rebase, err));
    } else if (draft->metadata->format_version < 3 ||
               requirements_check(draft->metadata, requirements, err) != OK ||
               draft_update(draft, rebase.other_updates, ORIGIN_ENGINE, err) != OK ||
               metadata_ref(draft->metadata, rebase.branch)) {
        return NOT_IN_QUESTION(err); // Only a replace, which removes the branch first, is left.
    }
    TRY(replay_chain(&rebase, err));

    json_array_insert(rebase.later_updates, 0, (json_t *)rebase.last_move);
    TRY(metadata_update(draft->metadata, rebase.later_updates, draft->now_ms, draft->arena,
                        &draft->metadata, err));
    if (clock_steady_ms() - started_ms > REBASE_TIME_MAX_MS)
        return FAIL(err, ERR_CONFLICT, "it took too long");
    return OK;
}
