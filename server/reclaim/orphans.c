#include "server/reclaim/orphans.h"

#include "base/text.h"
#include "server/catalog/confinement.h"
#include "server/reclaim/archival.h"
#include "server/reclaim/pins.h"
#include "server/reclaim/reach.h"
#include "server/reclaim/sharing.h"
#include "server/timeline/archive.h"
#include "storage/index/secondary.h"
#include "storage/services/expire.h"
#include "storage/store/location.h"

#define QUEUED_AT_ONCE 5000

// The rest of _frazil/ has owners who discard what they no longer need, such as the index.
static const char *const named_by_snapshots[] = {"_frazil/state/", "_frazil/row-maps/",
                                                 "_frazil/statistics/"};

// Hashes stand for the texts, to save memory. A collision can only spare a file or stop the search.
typedef struct Known {
    uint64_t location, name;
    bool is_listed;
} Known;

typedef struct Searcher {
    Catalog *catalog;
    OrphanSearch *search;
    Table table;
    const char *folder; // The table's location: canonical, with a slash at the end.
    Strings searched;   // The folders in it that count.
    int64_t newest_ms;  // Of an orphan.
    Map known;          // By `location`.
    int64_t lost_position;
    Arena *scratch, *arena;
} Searcher;

static Bytes key_of(const uint64_t *hash)
{
    return bytes_at(hash, sizeof *hash);
}

// Some writers escape what others do not.
static uint64_t hash_name(const char *location)
{
    SCOPED(buffer_free) Buffer plain = {0};
    const Bytes name = bytes_of(location_last_step(location));
    return map_hash(percent_decode(name, true, &plain) ? buffer_bytes(&plain) : name);
}

static Known *find_known(const Searcher *searcher, const char *location)
{
    const uint64_t hash = map_hash(bytes_of(location));
    return map_get(&searcher->known, key_of(&hash));
}

static void add_known(void *context, const char *location)
{
    Searcher *searcher = context;
    if (find_known(searcher, location))
        return;
    Known *known = ARENA_NEW(searcher->scratch, Known);
    *known = (Known){.location = map_hash(bytes_of(location)), .name = hash_name(location)};
    map_put(&searcher->known, key_of(&known->location), known, searcher->scratch);
}

static Status add_pin(void *searcher, Pin pin, Error *err)
{
    (void)err;
    add_known(searcher, pin.location);
    return OK;
}

static Status gather_known(Searcher *searcher, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Db *db = searcher->catalog->db;
    const Table *table = &searcher->table;
    Reach reach = {.store = searcher->catalog->storage.store,
                   .cancel = searcher->search->cancel,
                   .arena = &scratch};
    Archived newest;
    QueuedFiles queue;
    TRY(reach_add_table(&reach, table->metadata, err));
    TRY(sharing_add_versions(searcher->catalog, table, &reach, err));
    TRY(archival_find_lost(searcher->catalog, table, &searcher->lost_position, err));
    TRY(archive_newest(db, table, &scratch, &newest, err));
    if (newest.position > searcher->lost_position)
        TRY(reach_add_snapshot(&reach, newest.snapshot, err));
    TRY(pins_visit(db, table, add_pin, searcher, err));
    TRY(queue_read(db, table->metadata->uuid, &scratch, &queue, err));
    for (size_t i = 0; i < queue.count; i++)
        TRY(reach_add_queued(&reach, queue.items[i], err));
    for (size_t i = 0; i < reach.files.entries.count; i++)
        add_known(searcher, ((const Reached *)reach.files.entries.items[i].value)->location);
    return reach_read_manifests(&reach, add_known, searcher, err);
}

// A partition's folder may start as a hidden one does.
static bool is_hidden(const char *path)
{
    for (const char *step = path;; step += strcspn(step, "/") + 1) {
        const size_t size = strcspn(step, "/");
        if ((*step == '_' || *step == '.') && !(step[size] && memchr(step, '=', size)))
            return true;
        if (!step[size])
            return text_equal(step, "version-hint.text");
    }
}

static bool may_be_orphan(const Searcher *searcher, const ObjectInfo *object)
{
    if (object->modified_ms > searcher->newest_ms ||
        object->modified_ms < searcher->table.created_ms ||
        !location_contains(searcher->folder, object->location))
        return false;
    const char *path = object->location + strlen(searcher->folder);
    const char *name = location_last_step(path);
    if (text_starts_with(name, ".frazil-") && text_ends_with(name, ".tmp")) // Left by a crash.
        return true;
    if (text_starts_with(path, "_frazil/index/")) // With no index left, nothing else looks there.
        return !index_any(searcher->table.metadata);
    for (size_t i = 0; i < COUNT_OF(named_by_snapshots); i++) {
        if (text_starts_with(path, named_by_snapshots[i]))
            return true;
    }
    for (size_t i = 0; i < searcher->searched.count; i++) {
        if (location_contains(searcher->searched.items[i], object->location))
            return !is_hidden(path);
    }
    return false;
}

static Status judge_listed(void *context, const ObjectInfo *object, Error *err)
{
    Searcher *searcher = context;
    OrphanSearch *search = searcher->search;
    if (atomic_load(search->cancel))
        return FAIL(err, ERR_CANCELLED, "the search was stopped");
    search->listed_files++;
    search->report(search->context, search->listed_files,
                   MAX(search->listed_files, (int64_t)searcher->known.entries.count));
    Known *known = find_known(searcher, object->location);
    if (known)
        known->is_listed = true;
    if (known || !may_be_orphan(searcher, object))
        return OK;
    if (searcher->arena->size > search->memory_budget) {
        search->left_files++;
        return OK;
    }
    ObjectInfo orphan = *object;
    orphan.location = arena_strdup(searcher->arena, object->location);
    VEC_PUSH(searcher->arena, search->orphans, orphan);
    return OK;
}

static Status check_spellings(const Searcher *searcher, Error *err)
{
    Map unlisted = {0};
    for (size_t i = 0; i < searcher->known.entries.count; i++) {
        const Known *known = searcher->known.entries.items[i].value;
        if (!known->is_listed)
            map_entry(&unlisted, key_of(&known->name), searcher->scratch);
    }
    for (size_t i = 0; i < searcher->search->orphans.count; i++) {
        const char *location = searcher->search->orphans.items[i].location;
        const uint64_t name = hash_name(location);
        if (map_has(&unlisted, key_of(&name)))
            return FAIL(err, ERR_CONFLICT,
                        "the table has a file of the same name as %s under another path, which may "
                        "be another spelling of this one",
                        location);
    }
    return OK;
}

// A file may be newer than the listing, so the store has the last word.
static Status check_pin(void *context, Pin pin, Error *err)
{
    Searcher *searcher = context;
    const Known *known = find_known(searcher, pin.location);
    if (!known || known->is_listed || pin.position <= searcher->lost_position ||
        !location_contains(searcher->folder, pin.location))
        return OK;
    SCOPED(arena_release) Arena scratch = {0};
    ObjectInfo object;
    const Status status =
        store_stat(searcher->catalog->storage.store, pin.location, &scratch, &object, err);
    if (status == ERR_NOT_FOUND)
        searcher->lost_position = pin.position;
    return status == ERR_NOT_FOUND || status == ERR_FORBIDDEN ? OK : status;
}

static Status find_orphans(Searcher *searcher, Error *err)
{
    const Metadata *metadata = searcher->table.metadata;
    Arena *scratch = searcher->scratch;
    searcher->folder = location_join(location_canonical(metadata->location, scratch), "", scratch);
    if (reclaim_named_folder(searcher->folder, metadata->uuid))
        VEC_PUSH(scratch, searcher->searched, searcher->folder);
    VEC_PUSH(scratch, searcher->searched, metadata_data_folder(metadata, scratch));
    VEC_PUSH(scratch, searcher->searched, metadata_folder(metadata, scratch));

    TRY(gather_known(searcher, err));
    TRY(store_list(searcher->catalog->storage.store, searcher->folder, judge_listed, searcher,
                   err));
    TRY(check_spellings(searcher, err));
    return pins_visit(searcher->catalog->db, &searcher->table, check_pin, searcher, err);
}

static Status queue_orphans(Db *db, const char *table_uuid, const OrphanSearch *search, Error *err)
{
    for (size_t first = 0; first < search->orphans.count; first += QUEUED_AT_ONCE) {
        SCOPED(arena_release) Arena scratch = {0};
        Strings files = {0};
        for (size_t i = first; i < MIN(first + QUEUED_AT_ONCE, search->orphans.count); i++)
            VEC_PUSH(&scratch, files, search->orphans.items[i].location);
        if (atomic_load(search->cancel))
            return FAIL(err, ERR_CANCELLED, "the search was stopped");
        TRY(queue_discard(db, table_uuid, files, err));
    }
    return OK;
}

Status orphans_search(Catalog *catalog, int64_t ref, const char *table_uuid, Arena *arena,
                      OrphanSearch *search, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Searcher searcher = {.catalog = catalog, .search = search, .scratch = &scratch, .arena = arena};
    const int64_t started_ms = clock_now_ms();
    Policy policy;
    TRY(sharing_load_table(catalog, ref, table_uuid, &scratch, &searcher.table, err));
    TRY(catalog_confine(catalog, table_uuid, &scratch, &searcher.catalog, err));
    TRY(policy_load(catalog->db, &searcher.table, &scratch, &policy, err));
    search->obstacle = reclaim_obstacle(&searcher.table, &policy.settings);
    const int64_t settled_ms =
        expire_oldest_checkpoint_ms(searcher.table.metadata, &policy.settings, started_ms);
    searcher.newest_ms = MAX(settled_ms, 0) - policy.settings.clean_orphan_age_ms;
    TRY_WITH(find_orphans(&searcher, err), err, "nothing was queued");
    if (search->dry_run || search->obstacle)
        return OK;
    TRY(archival_expire(catalog->db, &searcher.table, searcher.lost_position,
                        &search->expired_snapshots, err));
    return queue_orphans(catalog->db, table_uuid, search, err);
}
