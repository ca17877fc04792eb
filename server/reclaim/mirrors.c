#include "server/reclaim/mirrors.h"

#include "server/reclaim/reach.h"
#include "storage/formats/mirror_trim.h"
#include "storage/formats/source.h"
#include "storage/store/location.h"

static Status delete_below(Catalog *catalog, const char *folder, Strings files, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Reach reach = {.store = catalog->storage.store, .arena = &scratch};
    for (size_t i = 0; i < files.count; i++)
        reach_add_file(&reach, files.items[i], KIND_FILE);
    return reach_delete(&reach, catalog->db, folder, false, &scratch, &(Strings){0}, err);
}

Status reclaim_mirror_log(Catalog *catalog, const char *table_uuid, const char *location,
                          Strings files, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    TRY(reclaim_ask_consent(catalog, table_uuid, err));
    return delete_below(catalog, location_join(location, DELTA_LOG_FOLDER, &scratch), files, err);
}

Status reclaim_mirror_vectors(Db *db, const char *table_uuid, Strings files, Error *err)
{
    return files.count ? queue_discard(db, table_uuid, files, err) : OK;
}

typedef struct Purging {
    Catalog *catalog;
    const char *folder;
} Purging;

static Status purge_files(void *context, Strings files, Error *err)
{
    const Purging *purging = context;
    return delete_below(purging->catalog, purging->folder, files, err);
}

Status reclaim_whole_mirror(Catalog *catalog, const char *table_uuid, const char *folder,
                            Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const MirrorSite site = {.store = catalog->storage.store,
                             .location = source_folder(folder, &scratch),
                             .table_uuid = table_uuid,
                             .erase = purge_files,
                             .discard = purge_files,
                             .context = &(Purging){catalog, folder}};
    const Status status = mirror_remove(&site, err);
    return status == ERR_EXISTS ? OK : status;
}
