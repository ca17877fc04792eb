#include "server/commit/rebase.h"

#include "base/text.h"
#include "server/commit/appends.h"
#include "server/commit/replay.h"
#include "storage/iceberg/update.h"

// A client that times out may delete its files, so a slow rebase is given up.
#define REBASE_TIME_MAX_MS (5 * SECOND_MS)

#define NOT_IN_QUESTION(err) ((err)->message[0] = '\0', ERR_CONFLICT)

typedef struct Rebase {
    Draft *draft;
    const ReadAhead *read_ahead;
    VEC(const Snapshot *) chain; // As the client sent them.
    const json_t *last_move;     // The update that sets the branch.
    json_t *other_updates;       // Those before the first snapshot, in a replace.
    json_t *later_updates;       // And those after it.
    const char *branch;
    const Snapshot *head; // What the chain goes on; NULL in a replace.
    Interval interval;
    int64_t deadline_ms; // On the steady clock.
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

// Of a parent that has expired, only the list can tell.
static Status check_has_row_ids(const Draft *draft, const Snapshot *parent, Error *err)
{
    ManifestFiles list = {0};
    bool has_ids = parent->first_row_id >= 0;
    if (!metadata_snapshot(draft->metadata, parent->id))
        TRY(manifest_list_read(draft->catalog->storage.store, parent, draft->arena, &list, err));
    for (size_t i = 0; i < list.count; i++)
        has_ids &= list.items[i].holds_deletes || list.items[i].first_row_id >= 0;
    return has_ids ? OK : FAIL(err, ERR_CONFLICT, "its parent has no row ids");
}

static Status find_interval(Rebase *rebase, Error *err)
{
    const Metadata *metadata = rebase->draft->metadata;
    rebase->head = metadata_head(metadata, rebase->branch);
    if (!rebase->head || json_array_size(rebase->other_updates) ||
        json_array_size(rebase->later_updates))
        return NOT_IN_QUESTION(err);
    TRY(interval_find(rebase->draft, rebase->chain.items[0]->parent_id, rebase->head,
                      &rebase->interval, err));
    const Snapshot *base = rebase->interval.base;
    return metadata->format_version > 2 && base ? check_has_row_ids(rebase->draft, base, err) : OK;
}

struct ReadAhead {
    const Metadata *metadata;
    Link link; // The first.
};

const ReadAhead *rebase_read_ahead(Store *store, const Metadata *metadata, const json_t *updates,
                                   Arena *arena)
{
    const json_t *first = json_array_get(updates, 0);
    ReadAhead *ahead = ARENA_NEW(arena, ReadAhead);
    Link *link = &ahead->link;
    Settings settings;
    Error ignored;
    if (settings_read(&metadata->properties, &settings, &ignored) != OK ||
        settings.rebase != REBASE_APPENDS || !update_is(first, "add-snapshot") ||
        snapshot_from_json(json_object_get(first, "snapshot"), arena, &link->sent, &ignored) != OK)
        return NULL;
    ahead->metadata = metadata;
    link->parent = metadata_snapshot(metadata, link->sent->parent_id);
    return link->parent && link->sent->sequence_number <= metadata->last_sequence_number &&
                   link->sent->manifest_list && text_equal(link->sent->operation, "append") &&
                   fileset_diff(store, metadata, link->parent, link->sent, arena, &link->added,
                                &link->removed, &ignored) == OK
               ? ahead
               : NULL;
}

static Status read_links(const Rebase *rebase, Link *links, Error *err)
{
    const Draft *draft = rebase->draft;
    const ReadAhead *ahead = rebase->read_ahead;
    for (size_t i = 0; i < rebase->chain.count; i++) {
        Link *link = &links[i];
        link->parent = i ? links[i - 1].sent : rebase->interval.base;
        link->sent = rebase->chain.items[i];
        TRY(replay_check_snapshot(draft->metadata, link->sent, err));
        if (!i && ahead && ahead->metadata->schema == draft->metadata->schema &&
            ahead->metadata->format_version == draft->metadata->format_version)
            *link = ahead->link;
        else
            TRY(fileset_diff(draft->catalog->storage.store, draft->metadata, link->parent,
                             link->sent, draft->arena, &link->added, &link->removed, err));
    }
    return OK;
}

static bool only_appends(const Rebase *rebase)
{
    for (size_t i = 0; i < rebase->chain.count; i++) {
        if (!text_equal(rebase->chain.items[i]->operation, "append"))
            return false;
    }
    return true;
}

static Status blame(const Rebase *rebase, const TableView *head, Link *links, Error *err)
{
    Map paths = {0};
    const bool has_links = !only_appends(rebase) && read_links(rebase, links, err) == OK;
    for (size_t i = 0; has_links && i < rebase->chain.count; i++) {
        if (paths_touched(head, links[i].added, links[i].removed, rebase->draft->arena, &paths,
                          err) != OK)
            break;
    }
    return interval_blame(head, &rebase->interval, &paths, err);
}

static Status check_appends(const Rebase *rebase, const TableView *head, Link *links, Error *err)
{
    for (size_t i = 0; i < rebase->chain.count; i++) {
        TRY(appends_check_snapshot(head->metadata, &rebase->interval, links[i].sent, links[i].added,
                                   links[i].removed, err));
        links[i].removed.count = 0; // Java drops dead delete files as it goes; they can stay.
    }
    for (size_t i = 0; i < rebase->chain.count; i++)
        TRY(appends_check_keys(rebase->draft->indexes, head, &rebase->interval, links[i].added,
                               rebase->deadline_ms, err));
    return OK;
}

// A writer that copies a row keeps its id, and the ids of the chain's own rows were provisional.
static Status check_row_ids(const Rebase *rebase, const TableView *head, const Link *links,
                            Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Map own = {0};
    bool took_own_rows = false;
    for (size_t i = 0; head->metadata->format_version > 2 && i < rebase->chain.count; i++) {
        Map touched = {0};
        if (i)
            TRY(paths_touched(head, links[i].added, links[i].removed, &scratch, &touched, err));
        for (size_t j = 0; j < touched.entries.count; j++)
            took_own_rows |= map_has(&own, touched.entries.items[j].key);
        for (size_t j = 0; j < links[i].added.count; j++) {
            const ContentFile *file = links[i].added.items[j];
            if (file->content == CONTENT_DATA && took_own_rows)
                return FAIL(err, ERR_CONFLICT, "%s may hold row ids that were only provisional",
                            file->path);
            map_entry(&own, bytes_of(file->path), &scratch);
        }
    }
    return OK;
}

static Status replay_on_head(const Rebase *rebase, const TableView *head, const Link *links,
                             Error *err)
{
    Replay replay = {.links = links,
                     .count = rebase->chain.count,
                     .has_moved = rebase->interval.steps.count,
                     .has_other_writers = rebase->interval.changes_rows,
                     .deadline_ms = rebase->deadline_ms};
    for (size_t i = rebase->interval.steps.count; i-- > 0;) {
        if (rebase->interval.steps.items[i].row_map)
            VEC_PUSH(rebase->draft->arena, replay.row_maps,
                     rebase->interval.steps.items[i].row_map);
    }
    return replay_links(rebase->draft, head, &replay, err);
}

static Status replay_chain(const Rebase *rebase, bool may_pass_writers, Error *err)
{
    Draft *draft = rebase->draft;
    Link *links = ARENA_ARRAY(draft->arena, Link, rebase->chain.count);
    const bool meets_writers = rebase->interval.changes_rows;
    TableView head = {.snapshot = rebase->head};
    if (meets_writers && !may_pass_writers && only_appends(rebase)) // Which needs no file read.
        return blame(rebase, &head, links, err);
    TRY(view_open(&draft->catalog->storage, draft->metadata, rebase->head, draft->arena, &head,
                  err));
    if (meets_writers && !only_appends(rebase))
        return blame(rebase, &head, links, err);
    TRY(read_links(rebase, links, err));
    TRY(meets_writers ? check_appends(rebase, &head, links, err)
                      : check_row_ids(rebase, &head, links, err));
    return replay_on_head(rebase, &head, links, err);
}

// A replace removes the branch, asserts nothing of it, and starts it again.
static bool is_replace(const Rebase *rebase)
{
    return rebase->chain.items[0]->parent_id == NO_SNAPSHOT &&
           json_array_size(rebase->other_updates);
}

Status rebase_commit(Draft *draft, const TableCommit *commit, Error *err)
{
    const json_t *requirements = commit->requirements;
    Settings settings;
    TRY(settings_read(&draft->metadata->properties, &settings, err));
    if (settings.rebase == REBASE_OFF)
        return NOT_IN_QUESTION(err);

    Rebase rebase = {.draft = draft,
                     .read_ahead = commit->read_ahead,
                     .deadline_ms = clock_steady_ms() + REBASE_TIME_MAX_MS,
                     .other_updates = json_give(json_array(), draft->arena),
                     .later_updates = json_give(json_array(), draft->arena)};
    TRY(read_shape(&rebase, commit->updates, err));
    const bool starts_branch = rebase.chain.items[0]->parent_id == NO_SNAPSHOT &&
                               !metadata_ref(draft->metadata, rebase.branch);
    if (!is_replace(&rebase) && !starts_branch) {
        TRY(check_requirements(&rebase, requirements, err));
        TRY(find_interval(&rebase, err));
    } else if (draft->metadata->format_version < 3 ||
               requirements_check(draft->metadata, requirements, err) != OK ||
               draft_update(draft, rebase.other_updates, ORIGIN_ENGINE, err) != OK ||
               metadata_ref(draft->metadata, rebase.branch)) {
        return NOT_IN_QUESTION(err);
    }
    TRY(replay_chain(&rebase, commit->is_alone && settings.rebase == REBASE_APPENDS, err));

    json_array_insert(rebase.later_updates, 0, (json_t *)rebase.last_move);
    return metadata_update(draft->metadata, rebase.later_updates, draft->now_ms, draft->arena,
                           &draft->metadata, err);
}
