// Hears of each table that arrives, changes or is dropped, and decides what becomes of its files.
#include "server/catalog/versions.h"
#include "server/reclaim/dropped.h"
#include "server/reclaim/pins.h"
#include "server/reclaim/purge.h"
#include "server/reclaim/queue.h"
#include "server/reclaim/sharing.h"
#include "server/timeline/archive.h"

// A table that main has dropped keeps that fate while it goes from one branch to another.
static Status record_arrival(Txn *txn, const TableEvent *event, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Entry entry = {0};
    if (event->kind == TABLE_CREATED && event->ref != MAIN_REF)
        TRY(entry_find_by_uuid(source_inside(txn), event->ref, event->uuid, &scratch, &entry, err));
    Strings others = {0};
    if (entry.sharing == SHARING_DROPPED)
        TRY(versions_list_files(source_inside(txn), event->after, &scratch, &others, err));
    if (others.count)
        return OK;
    TRY(purge_give_way(txn, event, err));
    return event->kind == TABLE_CREATED ? dropped_forget(txn, event->uuid, err)
                                        : queue_record_commit(txn, event, err);
}

static Status record_change(void *unused, Txn *txn, const TableEvent *event, Error *err)
{
    (void)unused;
    if (event->after)
        return record_arrival(txn, event, err);
    bool decides;
    TRY(sharing_decides_fate(source_inside(txn), event->ref, event->uuid, &decides, err));
    if (decides)
        TRY(purge_record(txn, event, err));
    else if (event->before)
        TRY(sharing_release(txn, event->uuid, event->before->metadata->file, event->is_last, err));
    TRY(pins_forget(txn, event->ref, event->uuid, err));
    return archive_forget(txn, event->ref, event->uuid, err);
}

static void discard_waste(void *db, const char *table_uuid, Strings files)
{
    reclaim_discard(db, table_uuid, files);
}

void reclaim_subscribe(Coordinator *coordinator)
{
    Catalog *catalog = coordinator_catalog(coordinator);
    catalog_subscribe(catalog, (CatalogListener){.record = record_change,
                                                 .admit = purge_check_clear,
                                                 .release = sharing_release});
    coordinator_subscribe(coordinator, (WasteListener){discard_waste, catalog->db});
}
