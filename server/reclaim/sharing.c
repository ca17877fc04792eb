#include "server/reclaim/sharing.h"

#include "server/catalog/tables.h"
#include "server/catalog/versions.h"
#include "server/reclaim/dropped.h"
#include "server/reclaim/purge.h"

Status sharing_load_table(Catalog *catalog, int64_t ref, const char *table_uuid, Arena *arena,
                          Table *out, Error *err)
{
    TRY(catalog_load_table_by_uuid(catalog, ref, table_uuid, arena, out, err));
    return out->sharing == SHARING_WITH_MAIN
               ? catalog_load_table_by_uuid(catalog, MAIN_REF, table_uuid, arena, out, err)
               : OK;
}

static Status add_version(Reach *reach, const char *file, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Metadata *metadata;
    if (reach_has_table(reach, file))
        return OK;
    TRY(metadata_load(store_whole(reach->store), file, &scratch, &metadata, err));
    return reach_add_table(reach, metadata, err);
}

Status sharing_add_versions(const Catalog *catalog, const Table *table, Reach *reach, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Strings files;
    TRY(versions_list_files(source_outside(catalog), table, &scratch, &files, err));
    for (size_t i = 0; i < files.count; i++)
        TRY_WITH(add_version(reach, files.items[i], err), err,
                 "a version that another catalog ref holds");
    return OK;
}

Status sharing_decides_fate(Source source, int64_t ref, const char *table_uuid, bool *out,
                            Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Dropped dropped;
    bool is_used;
    *out = ref == MAIN_REF;
    if (*out)
        return OK;
    TRY(dropped_find(source, table_uuid, &scratch, &dropped, err));
    TRY(versions_other_branch_has(source, ref, table_uuid, &is_used, err));
    *out = !dropped.uuid && !is_used;
    return OK;
}

Status sharing_release(Txn *txn, const char *table_uuid, const char *metadata_file, bool is_last,
                       Error *err)
{
    bool is_purged = false;
    if (is_last)
        TRY(purge_wait_anew(txn, table_uuid, &is_purged, err));
    return is_last && !is_purged
               ? queue_clear(txn, table_uuid, err)
               : queue_add(txn, table_uuid, (Queued){metadata_file, KIND_TABLE, clock_now_ms()},
                           err);
}
