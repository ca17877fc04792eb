#include "storage/formats/mirror_log.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "base/shared.h"
#include "base/text.h"
#include "storage/formats/mirror_actions.h"
#include "storage/formats/source.h"
#include "storage/store/location.h"

#include <inttypes.h>

#define WASTE_MIN 10000
#define VERSIONS_MAX 100000000 // Far more than any table retains snapshots.
// For a stopped version of a log whose schema is lost.
#define NO_SCHEMA                                                                                  \
    "{\"type\":\"struct\",\"fields\":[{\"name\":\"stopped\",\"type\":\"string\","                  \
    "\"nullable\":true,\"metadata\":{}}]}"

typedef struct Lister {
    size_t folder_size;
    Arena *arena;
    MirrorListing *out;
} Lister;

static Status note_file(void *context, const ObjectInfo *object, Error *err)
{
    (void)err;
    const Lister *lister = context;
    MirrorListing *out = lister->out;
    const int64_t version = delta_log_version(object->location + lister->folder_size + 1);
    VEC_PUSH(lister->arena, out->files, arena_strdup(lister->arena, object->location));
    if (version >= 0 && (out->oldest < 0 || version < out->oldest))
        out->oldest = version;
    out->newest = MAX(out->newest, version);
    return OK;
}

Status mirror_log_list(const MirrorSite *site, Arena *arena, MirrorListing *out, Error *err)
{
    const char *folder = location_join(site->location, DELTA_LOG_FOLDER, arena);
    *out = (MirrorListing){.oldest = -1, .newest = -1};
    TRY(store_list(site->store, folder, note_file, &(Lister){strlen(folder), arena, out}, err));
    VEC_SORT(out->files, strings_order);
    if (out->newest < 0)
        return OK;
    if (out->newest - out->oldest > VERSIONS_MAX)
        return FAIL(err, ERR_EXISTS, "%s: frazil did not write all of it", folder);
    const Status status = mirror_mark_read(site, out->newest, arena, &(MirrorMark){0}, NULL, err);
    return status == ERR_NOT_FOUND ? ERR_EXISTS : status;
}

// ---- Loading ----

typedef struct Recalling {
    const MirrorSite *site;
    MirrorLog *log;
    VEC(int64_t) versions; // Whose marks tell of all.
} Recalling;

static Status recall_origins(void *context, size_t index, Arena *arena, Error *err)
{
    (void)arena;
    SCOPED(arena_release) Arena scratch = {0};
    const Recalling *recalling = context;
    const int64_t version = recalling->versions.items[index];
    const size_t at = (size_t)(version - recalling->log->oldest);
    MirrorMark mark;
    MirrorOrigins earlier = {0};
    const Status status =
        mirror_mark_read(recalling->site, version, &scratch, &mark, &earlier, err);
    if (status != OK)
        return status == ERR_NOT_FOUND || status == ERR_EXISTS ? OK : status;
    MirrorOrigin *origins = recalling->log->origins.items;
    origins[at] = mirror_mark_origin(&mark);
    const size_t count = version % MARK_BLOCK ? 0 : MIN(MIN(earlier.count, at), MARK_BLOCK - 1);
    for (size_t back = 1; back <= count; back++)
        origins[at - back] = earlier.items[earlier.count - back];
    return OK;
}

static Status load_origins(MirrorLog *log, const MirrorSite *site, const MirrorListing *listing,
                           Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Recalling recalling = {.site = site, .log = log};
    for (int64_t version = log->oldest; version <= log->version; version++) {
        if (version % MARK_BLOCK == 0 || version / MARK_BLOCK == log->version / MARK_BLOCK)
            VEC_PUSH(&scratch, recalling.versions, version);
    }
    TRY(source_for_each(recalling.versions.count, recall_origins, &recalling, &scratch, err));
    bool *is_listed = ARENA_ARRAY(&scratch, bool, log->origins.count);
    for (size_t i = 0; i < listing->files.count; i++) {
        const char *name = location_last_step(listing->files.items[i]);
        const int64_t version = delta_log_version(name);
        if (version >= log->oldest && version <= log->version &&
            text_equal(name + strcspn(name, "."), ".json"))
            is_listed[version - log->oldest] = true;
    }
    for (size_t i = 0; i < log->origins.count; i++)
        log->origins.items[i].is_lost |= !is_listed[i];
    return OK;
}

static Status load_state(MirrorLog *log, const MirrorSite *site, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DeltaEntries entries;
    TRY(delta_log_list(site->store, site->location, -1, 1, &scratch, &entries, err));
    if (entries.items[entries.count - 1].version != log->version)
        return FAIL(err, ERR_CONFLICT, "another server is writing the Delta log");
    log->checkpointed = entries.items[0].version;
    for (size_t i = 0; i < entries.count; i++)
        TRY(mirror_state_replay(&log->state, site, &entries.items[i], err));
    return OK;
}

static Status commit_stop(MirrorLog *log, const MirrorSite *site, const MirrorMark *mark,
                          Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    MirrorCommit commit = {.mark = *mark, .definition = log->state.definition};
    commit.definition.features |= FEATURE_STOPPED;
    if (!commit.definition.schema)
        commit.definition.schema = NO_SCHEMA;
    for (size_t i = 0; i < log->state.files.entries.count; i++) {
        const MirrorFile *file = log->state.files.entries.items[i].value;
        if (file)
            VEC_PUSH(&scratch, commit.removed, (MirrorAction){*file, true});
    }
    return mirror_log_commit(log, site, commit, err);
}

// The commit cannot remove what is unknown, so it is the checkpoint that empties the table.
static Status mend(MirrorLog *log, const MirrorSite *site, Error *err)
{
    log_warning("the Delta log of table %s starts afresh: %s", site->table_uuid, err->message);
    log->state = (MirrorState){.arena = shared_arena(log)};
    for (size_t i = 0; i < log->origins.count; i++)
        log->origins.items[i].is_lost = true;
    const MirrorMark mark = {.snapshot_id = log->mark.snapshot_id,
                             .logged_ms = log->mark.logged_ms,
                             .obstacle = "the log was damaged"};
    TRY(commit_stop(log, site, &mark, err));
    TRY(mirror_state_checkpoint(&log->state, site, log->version, err));
    log->checkpointed = log->version;
    return mirror_state_advertise(&log->state, site, log->version, err);
}

Status mirror_log_load(const MirrorSite *site, bool may_mend, Arena *arena, MirrorLog **out,
                       Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    MirrorListing listing;
    TRY(mirror_log_list(site, &scratch, &listing, err));
    MirrorLog *log = *out = SHARED_IN(arena, MirrorLog);
    *log = (MirrorLog){.version = listing.newest,
                       .oldest = MAX(listing.oldest, 0),
                       .state.arena = shared_arena(log),
                       .mark = {.snapshot_id = NO_SNAPSHOT, .logged_ms = -1}};
    if (log->version < 0)
        return OK;
    for (int64_t version = log->oldest; version <= log->version; version++)
        VEC_PUSH(shared_arena(log), log->origins, (MirrorOrigin){.is_lost = true});
    TRY(mirror_mark_read(site, log->version, shared_arena(log), &log->mark, NULL, err));
    const Status status = load_state(log, site, err);
    if (status == ERR_CORRUPT && may_mend)
        return mend(log, site, err);
    return status == OK ? load_origins(log, site, &listing, err) : status;
}

static void take_mark(MirrorLog *log, const MirrorMark *mark)
{
    log->version++;
    log->mark = mirror_mark_copy(mark, shared_arena(log));
    log->state.replaced++; // The last mark is waste too.
    VEC_PUSH(shared_arena(log), log->origins, mirror_mark_origin(mark));
}

static Status read_new_commits(MirrorLog *log, const MirrorSite *site, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    MirrorMark mark;
    TRY(mirror_mark_read(site, log->version, &scratch, &mark, NULL, err));
    if (!text_equal(mark.txn_id, log->mark.txn_id))
        return ERR_CONFLICT;
    for (;; arena_release(&scratch)) {
        const int64_t next = log->version + 1;
        const Status status = mirror_mark_read(site, next, &scratch, &mark, NULL, err);
        if (status != OK)
            return status == ERR_NOT_FOUND ? OK : status;
        if (mark.obstacle) // It may be one that mended the log.
            return ERR_CONFLICT;
        ObjectInfo file = {.location = mirror_log_file(site, next, ".json", &scratch)};
        TRY(mirror_state_replay(&log->state, site, &(DeltaEntry){next, {&file, 1, 1}}, err));
        take_mark(log, &mark);
        log->checkpointed = next;
    }
}

Status mirror_log_catch_up(MirrorLog *log, const MirrorSite *site, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    MirrorListing listing = {.newest = -1};
    const Status status = log->version < 0 ? mirror_log_list(site, &scratch, &listing, err)
                                           : read_new_commits(log, site, err);
    if (listing.newest >= 0 || status == ERR_NOT_FOUND || status == ERR_EXISTS ||
        status == ERR_CORRUPT || status == ERR_CONFLICT)
        return FAIL(err, ERR_CONFLICT, "the Delta log is not as it was");
    return status;
}

void mirror_log_forget(MirrorLog *log, int64_t oldest)
{
    if (oldest <= log->oldest || oldest > log->version)
        return;
    const size_t count = (size_t)(oldest - log->oldest);
    log->origins.count -= count;
    memmove(log->origins.items, log->origins.items + count,
            log->origins.count * sizeof(MirrorOrigin));
    log->oldest = oldest;
}

bool mirror_log_is_bloated(const MirrorLog *log)
{
    const size_t replaced = log->state.replaced;
    return replaced > WASTE_MIN &&
           replaced > (log->state.files.entries.count + log->origins.count) / 3 * 2;
}

// ---- Writing ----

static void apply(MirrorLog *log, const MirrorCommit *commit)
{
    MirrorState *state = &log->state;
    const MirrorDefinition before = state->definition, *after = &commit->definition;
    state->definition = *after;
    state->definition.id = before.id ? before.id : arena_strdup(state->arena, after->id);
    state->definition.schema = text_equal(before.schema, after->schema)
                                   ? before.schema
                                   : arena_strdup(state->arena, after->schema);
    for (size_t i = 0; i < commit->removed.count; i++)
        mirror_state_remove(state, &commit->removed.items[i].file);
    for (size_t i = 0; i < commit->added.count; i++)
        mirror_state_add(state, &commit->added.items[i].file);
    take_mark(log, &commit->mark);
}

Status mirror_log_commit(MirrorLog *log, const MirrorSite *site, MirrorCommit commit, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(buffer_free) Buffer text = {0};
    const MirrorDefinition *before = &log->state.definition;
    const int64_t version = log->version + 1;
    commit.mark.txn_id = random_uuid(&scratch);
    commit.mark.time_ms = MAX(commit.mark.time_ms, clock_after(log->mark.time_ms, 1));
    commit.definition.id = before->id ? before->id : random_uuid(&scratch);
    commit.definition.created_ms = before->id ? before->created_ms : commit.mark.time_ms;

    mirror_mark_write(&text, site, version, &commit.mark, log->origins);
    mirror_write_definition(&text, before, &commit.definition);
    for (size_t i = 0; i < commit.removed.count; i++) {
        const MirrorAction *action = &commit.removed.items[i];
        mirror_write_remove(&text, &action->file, action->changes_rows, commit.mark.time_ms);
    }
    for (size_t i = 0; i < commit.added.count; i++)
        mirror_write_add(&text, &commit.added.items[i].file, commit.added.items[i].changes_rows);

    TRY(site->may_write(site->context, err));
    const Status status = store_create(
        site->store, mirror_log_file(site, version, ".json", &scratch), buffer_bytes(&text), err);
    if (status == ERR_EXISTS)
        return FAIL(err, ERR_CONFLICT, "version %" PRId64 " of the Delta log has just been written",
                    version);
    if (status == OK)
        apply(log, &commit);
    return status;
}

Status mirror_log_stop(MirrorLog *log, const MirrorSite *site, const MirrorMark *mark, Error *err)
{
    if (log->version >= 0 && !(log->state.definition.features & FEATURE_STOPPED))
        return commit_stop(log, site, mark, err);
    const MirrorMark written = log->mark;
    log->mark = mirror_mark_copy(mark, shared_arena(log));
    log->mark.txn_id = written.txn_id;
    log->mark.time_ms = written.time_ms;
    log->state.replaced++;
    return OK;
}

Status mirror_log_checkpoint(MirrorLog *log, const MirrorSite *site, Error *err)
{
    const int64_t interval = site->checkpoint_interval;
    if (log->version < 0 || log->version / interval <= log->checkpointed / interval)
        return OK;
    TRY(mirror_state_checkpoint(&log->state, site, log->version, err));
    log->checkpointed = log->version;
    return mirror_state_advertise(&log->state, site, log->version, err);
}
