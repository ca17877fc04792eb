#include "storage/write/offsets.h"

#include "base/shared.h"
#include "storage/iceberg/side_state.h"

#include <inttypes.h>

#define KIND "offsets"
#define VERSION 1
#define FILE_BYTES_MAX ((size_t)64 << 20)

static Status load_text(const Storage *storage, const char *location, Arena *arena, Bytes *out,
                        Error *err)
{
    SCOPED(arena_release) Arena scratch = arena_with_budget(FILE_BYTES_MAX);
    TRY(store_check_reach(storage->store, location, err)); // All tables share the cache.
    const Bytes key = bytes_of(arena_printf(&scratch, KIND " %s", location));
    const Bytes *cached = cache_get(storage->cache, key, arena);
    if (!cached) {
        TRY(store_get(storage->store, location, &scratch, out, err));
        Bytes *text = SHARED_IN(arena, Bytes);
        *text = arena_copy(shared_arena(text), *out);
        cache_put(storage->cache, key, text);
        cached = text;
    }
    *out = *cached;
    return OK;
}

static bool is_well_formed(json_t *streams)
{
    const char *name, *lane;
    json_t *lanes, *pair;
    json_object_foreach(streams, name, lanes)
    {
        if (!json_is_object(lanes))
            return false;
        json_object_foreach(lanes, lane, pair)
        {
            if (!json_is_integer(json_array_get(pair, 0)) ||
                !json_is_integer(json_array_get(pair, 1)))
                return false;
        }
    }
    return json_is_object(streams);
}

// *out is the caller's to alter.
static Status load_file(const Storage *storage, Strings locations, Arena *arena, json_t **out,
                        Error *err)
{
    *out = json_give(json_pack("{sis{}}", "version", VERSION, "streams"), arena);
    for (size_t i = 0; i < locations.count; i++) {
        const char *location = locations.items[i];
        Bytes text;
        if (!side_state_is_kind(location, KIND))
            continue;
        TRY(load_text(storage, location, arena, &text, err));
        const bool is_json = json_parse(text, arena, out, err) == OK;
        if (is_json && json_integer_value(json_member(*out, "version")) > VERSION)
            return FAIL(err, ERR_UNSUPPORTED, "a newer version of frazil wrote %s", location);
        if (!is_json || !is_well_formed(json_member(*out, "streams")))
            return FAIL(err, ERR_CORRUPT, "the streams' offsets in %s are damaged", location);
    }
    return OK;
}

Status offsets_load(const Storage *storage, const Metadata *metadata, const Snapshot *snapshot,
                    const char *stream, Arena *arena, const json_t **out, Error *err)
{
    json_t *file;
    TRY(load_file(storage, side_state_of(metadata, snapshot, arena), arena, &file, err));
    *out = json_member(json_member(file, "streams"), stream);
    return OK;
}

Offset offsets_get(const json_t *lanes, const char *lane)
{
    const json_t *pair = json_object_get(lanes, lane);
    return pair ? (Offset){json_integer_value(json_array_get(pair, 0)),
                           json_integer_value(json_array_get(pair, 1))}
                : NO_OFFSET;
}

void offsets_put(json_t *lanes, const char *lane, Offset offset)
{
    json_put(lanes, lane, json_pack("[II]", (json_int_t)offset.next, (json_int_t)offset.epoch));
}

static Status write_file(const Output *output, const json_t *file, Strings others, Arena *arena,
                         Change *change, Error *err)
{
    const char *location = side_state_location(output->metadata, KIND, arena);
    Strings locations = {0};
    for (size_t i = 0; i < others.count; i++) {
        if (!side_state_is_kind(others.items[i], KIND))
            VEC_PUSH(arena, locations, others.items[i]);
    }
    VEC_PUSH(arena, locations, location);
    side_state_set(&change->summary, locations, arena);
    SCOPED(buffer_free) Buffer text = {0};
    json_write(&text, file);
    TRY(output->claim(output->context, location, err));
    return store_create(output->store, location, buffer_bytes(&text), err);
}

Status offsets_advance(const Storage *storage, const Output *output, const Snapshot *head,
                       const Progress *progress, Arena *arena, Change *change, Error *err)
{
    const Strings locations = side_state_of(output->metadata, head, arena);
    json_t *file;
    TRY(load_file(storage, locations, arena, &file, err));
    json_t *streams = json_member(file, "streams");
    if (!json_member(streams, progress->stream))
        json_put(streams, progress->stream, json_object());
    json_t *lanes = json_member(streams, progress->stream);
    for (size_t i = 0; i < progress->advances.count; i++) {
        const Advance *advance = &progress->advances.items[i];
        const Offset stored = offsets_get(lanes, advance->lane);
        if (stored.next != advance->from.next || stored.epoch != advance->from.epoch)
            return FAIL(err, ERR_CONFLICT, "the table has %.300s at %" PRId64 ", not at %" PRId64,
                        advance->lane, stored.next, advance->from.next);
        offsets_put(lanes, advance->lane, advance->to);
    }
    if (!change)
        return OK;
    const Snapshot made = {.summary = change->summary};
    const bool names_its_own = properties_get(&change->summary, SIDE_STATE_KEY);
    return write_file(output, file, names_its_own ? side_state_named_by(&made, arena) : locations,
                      arena, change, err);
}
