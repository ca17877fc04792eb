#include "storage/formats/mirror_trim.h"

#include "base/text.h"
#include "storage/formats/delta_vector.h"
#include "storage/formats/mirror_vectors.h"
#include "storage/formats/source.h"
#include "storage/store/location.h"

// *version may come out higher, if no checkpoint before it leads there.
static Status replay_through(const MirrorSite *site, int64_t *version, MirrorState *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DeltaEntries entries;
    TRY(delta_log_list(site->store, site->location, *version, INT64_MAX, &scratch, &entries, err));
    *version = MAX(*version, entries.items[0].version);
    for (size_t i = 0; i < entries.count && entries.items[i].version <= *version; i++)
        TRY(mirror_state_replay(out, site, &entries.items[i], err));
    return OK;
}

// A vector that has left the log never comes back under the same name.
static Status discard_vectors(const MirrorState *state, const MirrorSite *site, int64_t version,
                              Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Map named = {0};
    for (size_t i = 0; i < state->files.entries.count; i++) {
        const MirrorFile *file = state->files.entries.items[i].value;
        const char *location;
        if (!file || !file->vector.offset)
            continue;
        TRY(delta_vector_locate(site->location, file->vector.text, &scratch, &location, err));
        map_entry(&named, bytes_of(location_last_step(location)), &scratch);
    }
    Strings stored, unnamed = {0};
    TRY(mirror_vectors_list(site, version, &scratch, &stored, err));
    for (size_t i = 0; i < stored.count; i++) {
        if (!map_has(&named, bytes_of(location_last_step(stored.items[i]))))
            VEC_PUSH(&scratch, unnamed, stored.items[i]);
    }
    return site->discard(site->context, unnamed, err);
}

// The hint must not be left pointing at a checkpoint that goes.
static Status check_hint(const MirrorState *state, const MirrorSite *site, int64_t version,
                         Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    json_t *hint = NULL;
    const Status status = source_get_json(
        site->store, location_join(site->location, MIRROR_HINT, &scratch), &scratch, &hint, err);
    if (status != OK && status != ERR_NOT_FOUND && status != ERR_CORRUPT && status != ERR_INVALID)
        return status;
    return status == OK && json_integer_value(json_member(hint, "version")) >= version
               ? OK
               : mirror_state_advertise(state, site, version, err);
}

Status mirror_trim(MirrorLog *log, const MirrorSite *site, int64_t first, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    MirrorState older = {.arena = &scratch};
    const Status status = first < log->version ? replay_through(site, &first, &older, err) : OK;
    if (status != ERR_CORRUPT)
        TRY(status);
    if (status != OK || first > log->version)
        first = log->version;
    const MirrorState *state = first == log->version ? &log->state : &older;
    TRY(mirror_state_checkpoint(state, site, first, err));
    TRY(check_hint(state, site, first, err));
    TRY(discard_vectors(state, site, first, err));

    MirrorListing listing;
    Strings doomed = {0};
    TRY(mirror_log_list(site, &scratch, &listing, err));
    for (size_t i = 0; i < listing.files.count; i++) {
        const int64_t version = delta_log_version(location_last_step(listing.files.items[i]));
        if (version >= 0 && version < first)
            VEC_PUSH(&scratch, doomed, listing.files.items[i]);
    }
    TRY(site->erase(site->context, doomed, err));
    mirror_log_forget(log, first);
    return OK;
}

Status mirror_remove(const MirrorSite *site, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    MirrorListing listing;
    Strings vectors, others = {0};
    TRY(mirror_log_list(site, &scratch, &listing, err));
    TRY(mirror_vectors_list(site, INT64_MAX, &scratch, &vectors, err));
    TRY(site->discard(site->context, vectors, err));
    if (listing.newest < 0)
        return OK;
    const char *newest = mirror_log_file(site, listing.newest, ".json", &scratch);
    for (size_t i = 0; i < listing.files.count; i++) {
        if (!text_equal(listing.files.items[i], newest))
            VEC_PUSH(&scratch, others, listing.files.items[i]);
    }
    TRY(site->erase(site->context, others, err));
    TRY(site->erase(site->context, (Strings){&newest, 1, 1}, err));
    store_prune(site->store, location_join(site->location, DELTA_LOG_FOLDER, &scratch));
    return OK;
}
