#include "server/reclaim/archival.h"

#include "server/catalog/confinement.h"
#include "server/reclaim/pins.h"
#include "server/reclaim/reach.h"
#include "server/timeline/archive.h"
#include "storage/store/location.h"

#define EXPIRED_AT_ONCE 1000 // Commits wait while the transaction lasts.

typedef VEC(Archived) Batch;

static void unpin(void *context, const char *location)
{
    Reach *older = context;
    if (map_has(&older->files, bytes_of(location)))
        map_put(&older->files, bytes_of(location), NULL, older->arena);
}

// What the batch's snapshots reach and its last does not. Going backwards, the first snapshot to
// reach a file is the last that needs it.
static Status find_pins(Reach *newest, const char *table_location, Batch batch, Pins *out,
                        Error *err)
{
    Arena *arena = newest->arena;
    Reach older = {
        .store = newest->store, .ignored = newest, .cancel = newest->cancel, .arena = arena};
    VEC(int64_t) positions = {0}; // Of each of its files.
    TRY(reach_add_snapshot(newest, batch.items[batch.count - 1].snapshot, err));
    for (size_t i = batch.count - 1; i-- > 0;) {
        TRY(reach_add_snapshot(&older, batch.items[i].snapshot, err));
        TRY(reach_add_contents(&older, err));
        while (positions.count < older.files.entries.count)
            VEC_PUSH(arena, positions, batch.items[i].position);
    }
    TRY(reach_read_manifests(newest, unpin, &older, err));
    for (size_t i = 0; i < positions.count; i++) {
        const Reached *reached = older.files.entries.items[i].value;
        if (!reached)
            continue;
        const bool is_inside = location_contains(table_location, reached->location);
        VEC_PUSH(arena, *out,
                 (Pin){is_inside ? reached->location : location_last_step(reached->location),
                       positions.items[i]});
    }
    return OK;
}

static Status store_batch(Db *db, const Table *table, Archived last, Batch batch, Pins pins,
                          Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(txn_end) Txn txn = {0};
    Archived now;
    TRY(txn_begin(db, &txn, err));
    TRY(catalog_need_table(&txn, table, err));
    TRY(archive_newest_within(&txn, table, &scratch, &now, err));
    if (now.position != last.position)
        return FAIL(err, ERR_CONFLICT, "another server has just changed the archive");
    for (size_t i = 0; i < batch.count; i++) {
        if (batch.items[i].position > last.position)
            TRY(archive_add(&txn, table, batch.items[i], err));
    }
    for (size_t i = 0; i < pins.count; i++)
        TRY(pin_add(&txn, table, pins.items[i], err));
    return txn_commit(&txn, err);
}

Status archival_add(Catalog *catalog, const Table *table, const Snapshot *const *snapshots,
                    size_t count, const atomic_bool *cancel, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Archived last;
    Batch batch = {0};
    TRY(archive_newest(catalog->db, table, &scratch, &last, err));
    if (last.snapshot)
        VEC_PUSH(&scratch, batch, last);
    // An archive that has emptied goes on from a later number, since a job may still hold old ones.
    const int64_t start = last.snapshot ? last.position : clock_now_ms() * 1000;
    int64_t position = start;
    for (size_t i = 0; i < count; i++) {
        bool is_there;
        TRY(archive_has(catalog->db, table, snapshots[i]->id, &is_there, err));
        if (!is_there)
            VEC_PUSH(&scratch, batch, (Archived){++position, snapshots[i]});
    }
    if (position == start)
        return OK;
    TRY(catalog_confine(catalog, table->metadata->uuid, &scratch, &catalog, err));
    Reach newest = {.store = catalog->storage.store, .cancel = cancel, .arena = &scratch};
    Pins pins = {0};
    TRY(find_pins(&newest, table->metadata->location, batch, &pins, err));
    return store_batch(catalog->db, table, last, batch, pins, err);
}

static Status release_through(Txn *txn, const Table *table, int64_t position, int64_t now_ms,
                              Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Archived newest;
    QueuedFiles files = {0};
    TRY(archive_newest_within(txn, table, &scratch, &newest, err));
    if (newest.snapshot && newest.position <= position)
        queue_release_snapshot(newest.snapshot, now_ms, &scratch, &files);
    for (size_t i = 0; i < files.count; i++)
        TRY(queue_add(txn, table->metadata->uuid, files.items[i], err));
    return pins_release(txn, table, position, now_ms, err);
}

Status archival_expire(Db *db, const Table *table, int64_t position, int64_t *out_count, Error *err)
{
    for (*out_count = 0;;) {
        SCOPED(arena_release) Arena scratch = {0};
        Archived oldest;
        TRY(archive_oldest(db, table, &scratch, &oldest, err));
        if (!oldest.snapshot || oldest.position > position)
            return OK;
        const int64_t last = MIN(position, oldest.position + EXPIRED_AT_ONCE - 1);
        SCOPED(txn_end) Txn txn = {0};
        TRY(txn_begin(db, &txn, err));
        TRY(release_through(&txn, table, last, clock_now_ms(), err));
        TRY(archive_remove_through(&txn, table, last, err));
        TRY(txn_commit(&txn, err));
        *out_count += last + 1 - oldest.position;
    }
}

Status archival_purge(Txn *txn, const Table *table, int64_t now_ms, Error *err)
{
    return release_through(txn, table, INT64_MAX, now_ms, err);
}

static Status has_lost_list(Catalog *catalog, const Table *table, int64_t position, bool *out,
                            Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Archived archived;
    ManifestFiles list;
    TRY(archive_next(catalog->db, table, position, INT64_MIN, &scratch, &archived, err));
    const Status status =
        archived.snapshot
            ? manifest_list_read(catalog->storage.store, archived.snapshot, &scratch, &list, err)
            : OK;
    *out = status == ERR_NOT_FOUND;
    // A damaged one is no obstacle: the pins know what it named.
    return *out || status == ERR_CORRUPT ? OK : status;
}

Status archival_find_lost(Catalog *catalog, const Table *table, int64_t *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Archived oldest, newest;
    *out = 0;
    TRY(archive_oldest(catalog->db, table, &scratch, &oldest, err));
    TRY(archive_newest(catalog->db, table, &scratch, &newest, err));
    if (!newest.snapshot)
        return OK;
    TRY(catalog_confine(catalog, table->metadata->uuid, &scratch, &catalog, err));
    Reach reach = {.store = catalog->storage.store, .arena = &scratch};
    Status status = reach_add_snapshot(&reach, newest.snapshot, err);
    if (status == OK)
        status = reach_read_manifests(&reach, NULL, NULL, err);
    if (status == ERR_NOT_FOUND)
        *out = newest.position;
    if (status != OK)
        return *out ? OK : status;

    for (int64_t whole = newest.position, next = oldest.position; *out < next && next < whole;) {
        bool is_lost;
        TRY(has_lost_list(catalog, table, next, &is_lost, err));
        *(is_lost ? out : &whole) = next;
        next = *out ? *out + (whole - *out) / 2 : 0;
    }
    return OK;
}
