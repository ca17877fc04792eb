#include "server/commit/replay.h"

#include "base/text.h"
#include "storage/write/redirect.h"

Status replay_check_snapshot(const Metadata *metadata, const Snapshot *sent, Error *err)
{
    const int32_t version = metadata->format_version;
    if (!text_equal(sent->operation, "append") && !text_equal(sent->operation, "overwrite") &&
        !text_equal(sent->operation, "delete"))
        return FAIL(err, ERR_CONFLICT, "its operation is \"%s\"", sent->operation);
    if ((sent->sequence_number > 0) != (version > 1) || (sent->first_row_id >= 0) != (version > 2))
        return FAIL(err, ERR_CONFLICT, "it was written for another format version");
    if (!sent->manifest_list || memmem(sent->text.data, sent->text.size, "\"key-id\"", 8))
        return FAIL(err, ERR_CONFLICT, "it is encrypted, or has no manifest list");
    return OK;
}

static Status change_of_link(const Link *link, const FileSet *head, Arena *arena, Change *out,
                             bool *out_removes_rows, Error *err)
{
    const Snapshot *sent = link->sent;
    *out = (Change){.operation = sent->operation,
                    .snapshot_id = sent->id,
                    .schema_id = &sent->schema_id,
                    .summary = link->summary ? *link->summary : sent->summary,
                    .removed = link->removed};
    *out_removes_rows = link->removed.count;
    for (size_t i = 0; i < link->added.count; i++) {
        ContentFile file = *link->added.items[i];
        if (fileset_find_same(head, &file))
            return FAIL(err, ERR_CONFLICT, "%s is already in the table", file.path);
        if (file.sequence_number != sent->sequence_number ||
            (file.content == CONTENT_DATA && file.first_row_id >= 0 && !file.inherits_row_id))
            return FAIL(err, ERR_CONFLICT, "%s has a sequence number or row ids of its own",
                        file.path);
        file.sequence_number = INHERITED;
        VEC_PUSH(arena, out->added, file);
        *out_removes_rows |= file.content != CONTENT_DATA;
    }
    return OK;
}

static Status redirect(Draft *draft, const Link *link, const TableView *head, Moves *moves,
                       Change *change, Error *err)
{
    TableView before, after;
    Output output;
    TRY(view_open_near(head, link->parent, draft->arena, &before, err));
    TRY(view_open_near(&before, link->sent, draft->arena, &after, err));
    TRY(draft_output(draft, &output, err));
    return redirect_change(&(Redirection){&before, &after, head, &output, moves}, draft->arena,
                           change, err);
}

Status replay_links(Draft *draft, const TableView *onto, const Replay *replay, Error *err)
{
    TableView head = *onto;
    Moves moves = {.locations = replay->row_maps, .head = head.files, .arena = draft->arena};
    const Snapshot *parent = head.snapshot;
    for (size_t i = 0; i < replay->count; i++) {
        const Link *link = &replay->links[i];
        Change change;
        bool removes_rows;
        if (i)
            TRY(view_open(&head.storage, draft->metadata, parent, draft->arena, &head, err));
        TRY(change_of_link(link, head.files, draft->arena, &change, &removes_rows, err));
        if (replay->has_other_writers) // One may have added the same files.
            TRY(redirect_check_new(&moves, head.storage.store, link->added, err));
        if (removes_rows && replay->has_moved)
            TRY(redirect(draft, link, &head, &moves, &change, err));
        const Event event = {.origin = link->origin,
                             .sent_manifest_list = link->sent->manifest_list};
        TRY(draft_add_snapshot(draft, parent, &change, event, &parent, err));
        if (clock_steady_ms() > replay->deadline_ms)
            return FAIL(err, ERR_CONFLICT, "it took too long");
    }
    return OK;
}
