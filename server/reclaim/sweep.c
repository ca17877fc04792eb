// Deleting the queued files of a table that is in the catalog.
#include "base/text.h"
#include "server/reclaim/reach.h"
#include "storage/store/location.h"

typedef struct Sweeper {
    const char *location; // The table's.
    Reach live, doomed;
    Map foreign_names; // Last steps of live paths that lie elsewhere.
    Arena *arena;
} Sweeper;

const char *reclaim_obstacle(const Table *table, const Settings *settings)
{
    if (!settings->gc_enabled)
        return "gc.enabled is false";
    if (table->adopted && settings->services_enabled != SWITCH_ON)
        return "the table was registered, and frazil.services.enabled is not true";
    return NULL;
}

static Bytes last_step(const char *location)
{
    const char *slash = strrchr(location, '/');
    return bytes_of(slash ? slash + 1 : location);
}

// A live path outside the table may be another name for a file inside it: through a link, a mount
// or a spelling that we do not know. So it also spares the files that end as it does.
static void spare(void *context, const char *location)
{
    Sweeper *sweeper = context;
    if (map_has(&sweeper->doomed.files, bytes_of(location)))
        map_put(&sweeper->doomed.files, bytes_of(location), NULL, sweeper->arena);
    if (!location_contains(sweeper->location, location))
        map_entry(&sweeper->foreign_names, arena_copy(sweeper->arena, last_step(location)),
                  sweeper->arena);
}

static Status spare_live_files(Sweeper *sweeper, Error *err)
{
    TRY(reach_read_manifests(&sweeper->live, spare, sweeper, err));
    for (size_t i = 0; i < sweeper->live.files.entries.count; i++)
        spare(sweeper, ((const Reached *)sweeper->live.files.entries.items[i].value)->location);
    for (size_t i = 0; i < sweeper->doomed.files.entries.count; i++) {
        MapEntry *entry = &sweeper->doomed.files.entries.items[i];
        const Reached *reached = entry->value;
        if (reached && map_has(&sweeper->foreign_names, last_step(reached->location)))
            entry->value = NULL;
    }
    return OK;
}

static Status find_doomed(Sweeper *sweeper, const Metadata *metadata, QueuedFiles due,
                          QueuedFiles waiting, Error *err)
{
    TRY(reach_add_table(&sweeper->live, metadata, err));
    for (size_t i = 0; i < waiting.count; i++)
        TRY(reach_add_queued(&sweeper->live, waiting.items[i], err));
    for (size_t i = 0; i < due.count; i++)
        TRY(reach_add_queued(&sweeper->doomed, due.items[i], err));
    TRY(reach_add_contents(&sweeper->doomed, err));
    return spare_live_files(sweeper, err);
}

static Status load(Catalog *catalog, int64_t ref, const char *uuid, Arena *arena, Table *out,
                   Settings *out_settings, const char **out_obstacle, Error *err)
{
    TRY(catalog_load_table_by_uuid(catalog, ref, uuid, arena, out, err));
    Policy policy;
    TRY(policy_load(catalog->db, out, arena, &policy, err));
    *out_settings = policy.settings;
    *out_obstacle = reclaim_obstacle(out, out_settings);
    return OK;
}

Status reclaim_sweep(Catalog *catalog, int64_t ref, const char *table_uuid, Arena *arena,
                     Sweep *sweep, Error *err)
{
    // What is due was queued before the table is read, so the table no longer shows it. What waits
    // is read after, so a snapshot that expires meanwhile is in one or the other.
    SCOPED(arena_release) Arena scratch = {0};
    Table table;
    Settings settings;
    QueuedFiles earlier, queue, due = {0}, waiting = {0};
    TRY(queue_read(catalog->db, table_uuid, &scratch, &earlier, err));
    TRY(load(catalog, ref, table_uuid, &scratch, &table, &settings, &sweep->obstacle, err));
    TRY(queue_read(catalog->db, table_uuid, &scratch, &queue, err));
    const int64_t now_ms = clock_now_ms();
    const Metadata *metadata = sweep->supposed ? sweep->supposed : table.metadata;
    const QueuedFiles supposed = queue_released_by(table.metadata, metadata, now_ms, &scratch);
    for (size_t i = 0; sweep->supposed && i < supposed.count; i++) {
        VEC_PUSH(&scratch, earlier, supposed.items[i]);
        VEC_PUSH(&scratch, queue, supposed.items[i]);
    }
    Map settled = {0};
    for (size_t i = 0; i < earlier.count; i++)
        map_put(&settled, bytes_of(earlier.items[i].location), &earlier.items[i], &scratch);
    for (size_t i = 0; i < queue.count; i++) {
        const Queued *known = map_get(&settled, bytes_of(queue.items[i].location));
        const bool is_due =
            known && known->released_ms == queue.items[i].released_ms &&
            clock_after(queue.items[i].released_ms, settings.clean_grace_ms) <= now_ms;
        VEC_PUSH(&scratch, *(is_due ? &due : &waiting), queue.items[i]);
    }
    if (sweep->obstacle || !due.count)
        return OK;

    Store *store = catalog->storage.store;
    Sweeper sweeper = {.location = metadata->location,
                       .live = {.store = store, .cancel = sweep->cancel, .arena = &scratch},
                       .doomed = {.store = store,
                                  .ignored = &sweeper.live,
                                  .cancel = sweep->cancel,
                                  .arena = &scratch},
                       .arena = &scratch};
    TRY_WITH(find_doomed(&sweeper, metadata, due, waiting, err), err, "nothing was deleted");
    if (sweep->dry_run)
        return reach_delete(&sweeper.doomed, metadata->location, true, arena, &sweep->files, err);

    // That may have taken long, and commits went on.
    TRY(load(catalog, ref, table_uuid, &scratch, &table, &settings, &sweep->obstacle, err));
    if (sweep->obstacle || !text_equal(table.metadata->location, metadata->location))
        return OK;
    TRY_WITH(reach_add_table(&sweeper.live, table.metadata, err), err, "nothing was deleted");
    TRY_WITH(spare_live_files(&sweeper, err), err, "nothing was deleted");
    TRY(reach_delete(&sweeper.doomed, metadata->location, false, arena, &sweep->files, err));
    return queue_remove(catalog->db, table_uuid, due, err);
}

static void ignore(void *context, const char *location)
{
    (void)context;
    (void)location;
}

Status reclaim_check_heads(Store *store, const Metadata *metadata, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Reach reach = {.store = store, .arena = &scratch};
    for (size_t i = 0; i < metadata->refs.count; i++) {
        const Snapshot *head = metadata_snapshot(metadata, metadata->refs.items[i].snapshot_id);
        if (head)
            TRY(reach_add_snapshot(&reach, head, err));
    }
    return reach_read_manifests(&reach, ignore, NULL, err);
}
