// Reading tables: the pointer from the database, and the metadata through the cache.
#include "server/catalog/table_cache.h"

#include "base/text.h"
#include "server/catalog/confinement.h"
#include "server/catalog/tables.h"

#include <time.h>

#define LOAD_ATTEMPTS 4

typedef struct CacheKey {
    char kind[8];
    int64_t ref;
    char uuid[64];
} CacheKey;

static CacheKey cache_key(int64_t ref, const char *uuid)
{
    CacheKey key = {"table", ref, ""};
    memcpy(key.uuid, uuid, strnlen(uuid, sizeof key.uuid));
    return key;
}

void table_cache_put(Catalog *catalog, int64_t ref, const Metadata *metadata)
{
    const CacheKey key = cache_key(ref, metadata->uuid);
    if (metadata->lane == ref - MAIN_REF)
        cache_put(catalog->storage.cache, bytes_at(&key, sizeof key), metadata);
    else // It came from another ref, and gets this one's lane when it is next read.
        cache_remove(catalog->storage.cache, bytes_at(&key, sizeof key));
}

void table_cache_remove(Catalog *catalog, int64_t ref, const char *uuid)
{
    const CacheKey key = cache_key(ref, uuid);
    cache_remove(catalog->storage.cache, bytes_at(&key, sizeof key));
}

const Metadata *table_cache_get(Catalog *catalog, const Entry *entry, Arena *arena)
{
    const CacheKey key = cache_key(entry->key.ref, entry->uuid);
    return cache_get(catalog->storage.cache, bytes_at(&key, sizeof key), arena);
}

bool entry_points_at(const Entry *entry, const Metadata *metadata)
{
    return metadata && text_equal(metadata->file, entry->metadata_file);
}

Table table_of_entry(const Entry *entry, const Metadata *metadata)
{
    return (Table){.name = {entry->key.ref, entry->key.namespace, entry->key.name},
                   .metadata = metadata,
                   .adopted = entry->adopted,
                   .created_ms = entry->created_ms,
                   .sharing = entry->sharing};
}

Status table_missing(const TableName *name, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    return FAIL(err, ERR_NO_TABLE, "Table does not exist: %s", table_name_shown(name, &scratch));
}

// A table by its name or, where that is NULL, by its ref and UUID.
typedef struct Wanted {
    const TableName *name;
    int64_t ref;
    const char *uuid;
    bool stored; // The cache does not count if the file is known to be gone.
} Wanted;

// The entry, and whichever version of the table the cache has.
static Status find(Catalog *catalog, const Wanted *wanted, Arena *arena, Entry *entry,
                   const Metadata **cached, Error *err)
{
    const Source source = source_outside(catalog);
    TRY(wanted->name ? entry_find(source, entry_key_of_table(wanted->name), arena, entry, err)
                     : entry_find_by_uuid(source, wanted->ref, wanted->uuid, arena, entry, err));
    if (!entry->found && wanted->name)
        return table_missing(wanted->name, err);
    if (!entry->found)
        return FAIL(err, ERR_NO_TABLE, "Table does not exist: %s", wanted->uuid);
    *cached = table_cache_get(catalog, entry, arena);
    return OK;
}

Status table_read_version(Catalog *catalog, const Entry *entry, Arena *arena, const Metadata **out,
                          Error *err)
{
    const Status status =
        metadata_load(store_whole(catalog->storage.store), entry->metadata_file, arena, out, err);
    if (status == ERR_NOT_FOUND)
        error_prefix(err, "Failed to open input stream for file: %s", entry->metadata_file);
    TRY(status);
    if (!text_equal((*out)->uuid, entry->uuid))
        return FAIL(err, ERR_CORRUPT, "%s belongs to table %s, not to %s", entry->metadata_file,
                    (*out)->uuid, entry->uuid);
    return confinement_check_stored(catalog, *out, err);
}

static Status read_stored(Catalog *catalog, const Entry *entry, Arena *arena, const Metadata **out,
                          Error *err)
{
    TRY(table_read_version(catalog, entry, arena, out, err));
    ((Metadata *)*out)->lane = entry->key.ref - MAIN_REF; // Nobody else has seen it yet.
    table_cache_put(catalog, entry->key.ref, *out);
    return OK;
}

// Not for long, since a commit may be waiting for a database that has gone.
static void await_publishing(Catalog *catalog)
{
    struct timespec deadline;
    timespec_get(&deadline, TIME_UTC);
    deadline.tv_sec++;
    if (pthread_mutex_timedlock(catalog->publishing, &deadline) == 0)
        pthread_mutex_unlock(catalog->publishing);
}

static Status load_once(Catalog *catalog, const Wanted *wanted, Arena *arena, Entry *entry,
                        const Metadata **out, Error *err)
{
    TRY(find(catalog, wanted, arena, entry, out, err));
    if (*out && !entry_points_at(entry, *out)) {
        // Most likely a commit is landing just now. Waiting for it beats parsing its file.
        await_publishing(catalog);
        TRY(find(catalog, wanted, arena, entry, out, err));
    }
    if (entry_points_at(entry, *out) &&
        !(wanted->stored && store_has_lost(catalog->storage.store, entry->metadata_file)))
        return OK;
    return read_stored(catalog, entry, arena, out, err);
}

static Status load(Catalog *catalog, const Wanted *wanted, Arena *arena, Table *out, Error *err)
{
    const char *missing = NULL;
    for (int attempt = 1;; attempt++) {
        Entry entry = {0};
        const Metadata *metadata = NULL;
        const Status status = load_once(catalog, wanted, arena, &entry, &metadata, err);
        if (status == OK)
            *out = table_of_entry(&entry, metadata);
        // A writer may have moved the pointer on and deleted the file that we were about to read.
        if (status != ERR_NOT_FOUND || attempt == LOAD_ATTEMPTS ||
            text_equal(missing, entry.metadata_file))
            return status;
        missing = entry.metadata_file;
    }
}

Status catalog_load_table(Catalog *catalog, const TableName *name, Arena *arena, Table *out,
                          Error *err)
{
    return load(catalog, &(Wanted){.name = name}, arena, out, err);
}

Status catalog_load_stored_table(Catalog *catalog, const TableName *name, Arena *arena, Table *out,
                                 Error *err)
{
    return load(catalog, &(Wanted){.name = name, .stored = true}, arena, out, err);
}

bool catalog_find_cached_table(Catalog *catalog, const Entry *entry, Arena *arena, Table *out)
{
    *out = table_of_entry(entry, table_cache_get(catalog, entry, arena));
    return entry_points_at(entry, out->metadata) &&
           !store_has_lost(catalog->storage.store, entry->metadata_file);
}

Status catalog_load_table_by_uuid(Catalog *catalog, int64_t ref, const char *uuid, Arena *arena,
                                  Table *out, Error *err)
{
    return load(catalog, &(Wanted){.ref = ref, .uuid = uuid}, arena, out, err);
}

Status catalog_has_table(Catalog *catalog, const TableName *name, bool *out, Error *err)
{
    return entry_exists(source_outside(catalog), entry_key_of_table(name), out, err);
}

Status catalog_list_table_uuids(Catalog *catalog, int64_t ref, Arena *arena, Strings *out,
                                Error *err)
{
    return entry_list_uuids(source_outside(catalog), ref, arena, out, err);
}
