#include "server/catalog/table_versions.h"

#include "server/catalog/table_cache.h"
#include "server/catalog/versions.h"

Status catalog_load_version(Catalog *catalog, const Entry *entry, int64_t near_ref, Arena *arena,
                            Table *out, Error *err)
{
    Entry near = *entry;
    near.key.ref = near_ref;
    *out = table_of_entry(entry, table_cache_get(catalog, &near, arena));
    return entry_points_at(entry, out->metadata)
               ? OK
               : table_read_version(catalog, entry, arena, &out->metadata, err);
}

Status catalog_load_version_if_any(Catalog *catalog, const Entry *entry, Arena *arena, Table *out,
                                   Error *err)
{
    const Status status = catalog_load_version(catalog, entry, entry->key.ref, arena, out, err);
    if (status != OK)
        out->metadata = NULL;
    return status == ERR_IO || status == ERR_UNAVAILABLE ? status : OK;
}

Status catalog_load_others(Catalog *catalog, const Table *table, Arena *arena, const Metadata **out,
                           size_t most, size_t *out_count, Error *err)
{
    Strings files;
    TRY(versions_list_files(source_outside(catalog), table, arena, &files, err));
    *out_count = 0;
    for (size_t i = 0; i < MIN(files.count, most); i++) {
        const Entry entry = {.uuid = table->metadata->uuid, .metadata_file = files.items[i]};
        const Bytes key = bytes_of(arena_printf(arena, "version %s", files.items[i]));
        const Metadata *metadata = cache_get(catalog->storage.cache, key, arena);
        if (!metadata && table_read_version(catalog, &entry, arena, &metadata, &(Error){0}) != OK)
            continue;
        if (!metadata->lane) {
            ((Metadata *)metadata)->lane = -1 - (int64_t)(map_hash(key) >> 1);
            cache_put(catalog->storage.cache, key, metadata);
        }
        out[(*out_count)++] = metadata;
    }
    return OK;
}
