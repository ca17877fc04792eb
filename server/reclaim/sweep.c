// Deleting the queued files of a table that is in the catalog.
#include "base/text.h"
#include "server/catalog/confinement.h"
#include "server/reclaim/pins.h"
#include "server/reclaim/reach.h"
#include "server/reclaim/sharing.h"
#include "server/timeline/archive.h"
#include "storage/iceberg/paimon_owner.h"
#include "storage/store/location.h"

typedef struct Sweeper {
    Catalog *catalog;
    Sweep *sweep;
    const char *location;       // The table's.
    int64_t now_ms, settled_ms; // What was queued by then is due.
    bool has_archive;
    QueuedFiles due, waiting;
    Reach live, doomed;
    Map foreign_names; // Last steps of live paths that lie elsewhere.
    Arena *arena;
} Sweeper;

const char *reclaim_obstacle(const Table *table, const Settings *settings)
{
    if (!settings->gc_enabled)
        return "gc.enabled is false";
    if (paimon_owns(table->metadata))
        return PAIMON_OWNS;
    if (table->adopted && settings->services_enabled != SWITCH_ON)
        return "the table was registered, and frazil.services.enabled is not true";
    if (table->sharing == SHARING_DROPPED)
        return "the table was dropped on another catalog ref, whose files must stay";
    if (settings->is_held)
        return "the table was recovered, and frazil doctor has not passed since";
    return NULL;
}

static Bytes last_step(const char *location)
{
    return bytes_of(location_last_step(location));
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

static Status spare_pinned_files(Sweeper *sweeper, const Table *table, Error *err)
{
    for (size_t i = 0; sweeper->has_archive && i < sweeper->doomed.files.entries.count; i++) {
        MapEntry *entry = &sweeper->doomed.files.entries.items[i];
        const Reached *reached = entry->value;
        bool is_spared = false;
        if (reached)
            TRY(pin_spares(sweeper->catalog->db, table, reached->location,
                           sweeper->sweep->supposed_position, sweeper->settled_ms, &is_spared,
                           err));
        if (is_spared)
            entry->value = NULL;
    }
    return OK;
}

// The table at one moment. The archive is read after it, so a snapshot on its way there is in both.
typedef struct Retained {
    Table table;
    Settings settings;
    Archived newest;
} Retained;

static Status load(Sweeper *sweeper, int64_t ref, const char *uuid, Retained *out, Error *err)
{
    Db *db = sweeper->catalog->db;
    Policy policy;
    TRY(sharing_load_table(sweeper->catalog, ref, uuid, sweeper->arena, &out->table, err));
    TRY(policy_load(db, &out->table, sweeper->arena, &policy, err));
    TRY(archive_newest(db, &out->table, sweeper->arena, &out->newest, err));
    out->settings = policy.settings;
    sweeper->sweep->obstacle = reclaim_obstacle(&out->table, &out->settings);
    sweeper->has_archive |= out->newest.position > 0;
    return OK;
}

static Status add_retained(Sweeper *sweeper, const Retained *retained, Error *err)
{
    const Sweep *sweep = sweeper->sweep;
    TRY(reach_add_table(&sweeper->live,
                        sweep->supposed ? sweep->supposed : retained->table.metadata, err));
    TRY(sharing_add_versions(sweeper->catalog, &retained->table, &sweeper->live, err));
    return retained->newest.position > sweep->supposed_position
               ? reach_add_snapshot(&sweeper->live, retained->newest.snapshot, err)
               : OK;
}

static Status add_newly_queued(Sweeper *sweeper, const char *uuid, Error *err)
{
    QueuedFiles queue;
    Map due = {0};
    TRY(queue_read(sweeper->catalog->db, uuid, sweeper->arena, &queue, err));
    for (size_t i = 0; i < sweeper->due.count; i++)
        map_put(&due, bytes_of(sweeper->due.items[i].location), &sweeper->due.items[i],
                sweeper->arena);
    for (size_t i = 0; i < queue.count; i++) {
        const Queued *known = map_get(&due, bytes_of(queue.items[i].location));
        if (!known || known->released_ms != queue.items[i].released_ms)
            VEC_PUSH(sweeper->arena, sweeper->waiting, queue.items[i]);
    }
    return OK;
}

static Status find_doomed(Sweeper *sweeper, const Retained *retained, Error *err)
{
    TRY(add_retained(sweeper, retained, err));
    // Read again, since a ref may have let go of a version before its versions were listed.
    if (retained->table.sharing)
        TRY(add_newly_queued(sweeper, retained->table.metadata->uuid, err));
    for (size_t i = 0; i < sweeper->waiting.count; i++)
        TRY(reach_add_queued(&sweeper->live, sweeper->waiting.items[i], err));
    for (size_t i = 0; i < sweeper->due.count; i++)
        TRY(reach_add_queued(&sweeper->doomed, sweeper->due.items[i], err));
    TRY(reach_add_contents(&sweeper->doomed, err));
    return spare_live_files(sweeper, err);
}

static void add_queued(Sweeper *sweeper, Queued file, bool is_known)
{
    const bool is_due = is_known && file.released_ms <= sweeper->settled_ms;
    VEC_PUSH(sweeper->arena, *(is_due ? &sweeper->due : &sweeper->waiting), file);
}

static Status suppose_released(void *context, Pin pin, Error *err)
{
    (void)err;
    Sweeper *sweeper = context;
    if (pin.position <= sweeper->sweep->supposed_position)
        add_queued(sweeper,
                   (Queued){arena_strdup(sweeper->arena, pin.location), KIND_FILE, sweeper->now_ms},
                   true);
    return OK;
}

static Status add_supposed(Sweeper *sweeper, const Retained *retained, Error *err)
{
    const Sweep *sweep = sweeper->sweep;
    QueuedFiles files = {0};
    if (sweep->supposed)
        files = queue_released_by(retained->table.metadata, sweep->supposed, sweeper->now_ms,
                                  sweeper->arena);
    if (retained->newest.snapshot && retained->newest.position <= sweep->supposed_position)
        queue_release_snapshot(retained->newest.snapshot, sweeper->now_ms, sweeper->arena, &files);
    for (size_t i = 0; i < files.count; i++)
        add_queued(sweeper, files.items[i], true);
    return sweep->supposed_position
               ? pins_visit(sweeper->catalog->db, &retained->table, suppose_released, sweeper, err)
               : OK;
}

// What is due was queued before the table is read, so the table no longer shows it. What waits is
// read after, so a snapshot that expires meanwhile is in one or the other.
static Status read_table_and_queue(Sweeper *sweeper, int64_t ref, const char *uuid, Retained *out,
                                   Error *err)
{
    QueuedFiles earlier, queue;
    TRY(queue_read(sweeper->catalog->db, uuid, sweeper->arena, &earlier, err));
    TRY(load(sweeper, ref, uuid, out, err));
    TRY(queue_read(sweeper->catalog->db, uuid, sweeper->arena, &queue, err));
    sweeper->location = out->table.metadata->location;
    sweeper->now_ms = clock_now_ms();
    sweeper->settled_ms =
        MIN(sweeper->now_ms - out->settings.clean_grace_ms, sweeper->sweep->cleared_ms);
    Map settled = {0};
    for (size_t i = 0; i < earlier.count; i++)
        map_put(&settled, bytes_of(earlier.items[i].location), &earlier.items[i], sweeper->arena);
    for (size_t i = 0; i < queue.count; i++) {
        const Queued *known = map_get(&settled, bytes_of(queue.items[i].location));
        add_queued(sweeper, queue.items[i],
                   known && known->released_ms == queue.items[i].released_ms);
    }
    return add_supposed(sweeper, out, err);
}

Status reclaim_ask_consent(const Catalog *catalog, const char *uuid, Error *err)
{
    for (size_t i = 0; i < catalog->listener_count; i++) {
        if (catalog->listeners[i].consent)
            TRY(catalog->listeners[i].consent(catalog->listeners[i].context, uuid, err));
    }
    return OK;
}

Status reclaim_sweep(Catalog *catalog, int64_t ref, const char *table_uuid, Arena *arena,
                     Sweep *sweep, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    TRY(catalog_confine(catalog, table_uuid, &scratch, &catalog, err));
    const Reach empty = {
        .store = catalog->storage.store, .cancel = sweep->cancel, .arena = &scratch};
    Sweeper sweeper = {
        .catalog = catalog, .sweep = sweep, .live = empty, .doomed = empty, .arena = &scratch};
    sweeper.doomed.ignored = &sweeper.live;
    Retained retained;
    TRY(read_table_and_queue(&sweeper, ref, table_uuid, &retained, err));
    if (sweep->obstacle || !sweeper.due.count)
        return OK;
    TRY_WITH(find_doomed(&sweeper, &retained, err), err, "nothing was deleted");

    if (!sweep->dry_run) { // That may have taken long, and commits went on.
        TRY_WITH(reclaim_ask_consent(catalog, table_uuid, err), err, "nothing was deleted");
        TRY(load(&sweeper, ref, table_uuid, &retained, err));
        if (sweep->obstacle || !text_equal(retained.table.metadata->location, sweeper.location))
            return OK;
        TRY_WITH(add_retained(&sweeper, &retained, err), err, "nothing was deleted");
        TRY_WITH(spare_live_files(&sweeper, err), err, "nothing was deleted");
    }
    TRY(spare_pinned_files(&sweeper, &retained.table, err));
    TRY(reach_delete(&sweeper.doomed, catalog->db, sweeper.location, sweep->dry_run, arena,
                     &sweep->files, err));
    return sweep->dry_run ? OK : queue_remove(catalog->db, table_uuid, sweeper.due, err);
}

Status reclaim_check_heads(Store *store, const Metadata *metadata, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Reach reach = {.store = store, .arena = &scratch};
    TRY(reach_add_heads(&reach, metadata, err));
    return reach_read_manifests(&reach, NULL, NULL, err);
}

Status reclaim_markers(Store *store, const char *folder, Strings markers, Error *err)
{
    return markers.count ? store_delete(store, folder, markers.items, markers.count, err) : OK;
}
