// The tables in the local cache: a folder for each key of each, evicted whole.
#include "base/lock.h"
#include "base/text.h"
#include "storage/index/call.h"

#include <assert.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <xxhash.h>

#define MAPPED_MAX 2048 // Segments, unless more are in use.
#define HASH_TEXT_SIZE 16
#define UUID_TEXT_SIZE 36
#define NAME_SIZE (UUID_TEXT_SIZE + 1 + HASH_TEXT_SIZE) // <table>.<definition>

typedef struct CachedTable {
    char name[NAME_SIZE + 1]; // First, so that a name can stand for a table in the tree.
    TAILQ_ENTRY(CachedTable) link, loaded_link;
    size_t users;
    int64_t size;   // Its share of the totals,
    size_t mapped;  // which is not 0 exactly while it is listed as loaded.
    bool is_wanted; // Since indexes_take_wanted().
    bool forgotten; // It is in neither the tree nor the list, and its last user removes it.
    TableIndex index;
} CachedTable;

typedef VEC(CachedTable *) CachedTables;

struct Indexes {
    Arena arena;
    const char *folder;
    int64_t budget;
    IndexLimits limits;
    atomic_bool surveyed; // The folders that earlier processes left are known, or soon will be.

    pthread_mutex_t mutex;
    void *by_name;                    // A tree for tsearch().
    TAILQ_HEAD(, CachedTable) by_use; // The least recently used first.
    TAILQ_HEAD(, CachedTable) loaded; // Likewise.
    int64_t size; // Totals as of each table's last call, so that no call walks all tables.
    size_t mapped;
};

Status indexes_open(const char *folder, int64_t budget, Indexes **out, Error *err)
{
    TRY(folder_make(folder, err));
    Indexes *indexes = heap_alloc(1, sizeof *indexes);
    indexes->folder = arena_strdup(&indexes->arena, folder);
    indexes->budget = budget;
    indexes->limits = INDEX_LIMITS_DEFAULT;
    pthread_mutex_init(&indexes->mutex, NULL);
    TAILQ_INIT(&indexes->by_use);
    TAILQ_INIT(&indexes->loaded);
    *out = indexes;
    return OK;
}

void indexes_set_limits(Indexes *indexes, IndexLimits limits)
{
    assert(limits.run_rows > 0 && limits.run_rows <= INT32_MAX);
    indexes->limits = limits;
}

static void table_free(void *handle)
{
    table_destroy(&((CachedTable *)handle)->index);
    free(handle);
}

void indexes_close(Indexes *indexes)
{
    if (!indexes)
        return;
    tdestroy(indexes->by_name, table_free);
    pthread_mutex_destroy(&indexes->mutex);
    arena_release(&indexes->arena);
    free(indexes);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

static const char *folder_of(const Indexes *indexes, const char *name, Arena *arena)
{
    return arena_printf(arena, "%s/%s", indexes->folder, name);
}

// Metadata may give any text as a UUID, and only a real one is fit for a path.
static const char *name_prefix(const char *uuid, Arena *arena)
{
    uint8_t bytes[16];
    if (!uuid_decode(bytes_of(uuid), bytes)) {
        const XXH128_hash_t hash = XXH3_128bits(uuid, strlen(uuid));
        memcpy(bytes, &hash, sizeof bytes);
    }
    SCOPED(buffer_free) Buffer text = {0};
    uuid_append(&text, bytes);
    buffer_append_byte(&text, '.');
    return arena_string(arena, buffer_bytes(&text));
}

// Nothing else in the folder is ever deleted.
static bool is_table_name(const char *name)
{
    uint8_t uuid[16];
    return strlen(name) == NAME_SIZE && uuid_decode(bytes_at(name, UUID_TEXT_SIZE), uuid) &&
           name[UUID_TEXT_SIZE] == '.';
}

// These four need the mutex.
static CachedTable *find_table(const Indexes *indexes, const char *name)
{
    CachedTable **found = tfind(name, &indexes->by_name, compare_names);
    return found ? *found : NULL;
}

static CachedTable *add_table(Indexes *indexes, const char *name)
{
    CachedTable *table = heap_alloc(1, sizeof *table);
    snprintf(table->name, sizeof table->name, "%s", name);
    table_init(&table->index);
    if (!tsearch(table, &indexes->by_name, compare_names))
        abort();
    TAILQ_INSERT_HEAD(&indexes->by_use, table, link);
    return table;
}

static void count_table(Indexes *indexes, CachedTable *table, int64_t size, size_t mapped)
{
    if (table->mapped)
        TAILQ_REMOVE(&indexes->loaded, table, loaded_link);
    if (mapped)
        TAILQ_INSERT_TAIL(&indexes->loaded, table, loaded_link);
    indexes->size += size - table->size;
    indexes->mapped = indexes->mapped + mapped - table->mapped;
    table->size = size;
    table->mapped = mapped;
}

static void forget_table(Indexes *indexes, CachedTable *table, Arena *arena, CachedTables *unused)
{
    count_table(indexes, table, 0, 0);
    tdelete(table, &indexes->by_name, compare_names);
    TAILQ_REMOVE(&indexes->by_use, table, link);
    table->forgotten = true;
    if (!table->users)
        VEC_PUSH(arena, *unused, table);
}

// If a new call has begun for the same table, it loses files but keeps their mappings.
static void remove_tables(const Indexes *indexes, CachedTables tables, Arena *scratch)
{
    for (size_t i = 0; i < tables.count; i++) {
        folder_remove(folder_of(indexes, tables.items[i]->name, scratch));
        table_free(tables.items[i]);
    }
}

static CachedTables forget_by_prefix(Indexes *indexes, const char *prefix, Arena *arena)
{
    LOCKED(&indexes->mutex);
    CachedTables unused = {0};
    for (CachedTable *table = TAILQ_FIRST(&indexes->by_use), *next; table; table = next) {
        next = TAILQ_NEXT(table, link);
        if (text_starts_with(table->name, prefix))
            forget_table(indexes, table, arena, &unused);
    }
    return unused;
}

void indexes_forget(Indexes *indexes, const char *table_uuid)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *prefix = name_prefix(table_uuid, &scratch);
    remove_tables(indexes, forget_by_prefix(indexes, prefix, &scratch), &scratch);
    const Strings names = folder_names(indexes->folder, &scratch);
    for (size_t i = 0; i < names.count; i++)
        if (text_starts_with(names.items[i], prefix))
            folder_remove(folder_of(indexes, names.items[i], &scratch));
}

typedef struct LeftOver {
    const char *name;
    int64_t size, used_ns;
} LeftOver;

static int newer_first(const void *left, const void *right)
{
    const int64_t a = ((const LeftOver *)left)->used_ns, b = ((const LeftOver *)right)->used_ns;
    return (a < b) - (a > b);
}

static void survey_folder(Indexes *indexes, Arena *scratch)
{
    const Strings names = folder_names(indexes->folder, scratch);
    VEC(LeftOver) found = {0};
    for (size_t i = 0; i < names.count; i++) {
        const char *folder = folder_of(indexes, names.items[i], scratch);
        struct stat info;
        if (is_table_name(names.items[i]) && lstat(folder, &info) == 0 && S_ISDIR(info.st_mode))
            VEC_PUSH(scratch, found,
                     (LeftOver){names.items[i], folder_size(folder),
                                (int64_t)((uint64_t)info.st_mtim.tv_sec * 1000000000 +
                                          (uint64_t)info.st_mtim.tv_nsec)});
    }
    VEC_SORT(found, newer_first);
    LOCKED(&indexes->mutex);
    for (size_t i = 0; i < found.count; i++)
        if (!find_table(indexes, found.items[i].name))
            count_table(indexes, add_table(indexes, found.items[i].name), found.items[i].size, 0);
}

// Picks idle tables to delete, and unmaps others, until the cache is within its bounds.
static CachedTables shrink(Indexes *indexes, CachedTable *grown, Arena *arena)
{
    LOCKED(&indexes->mutex);
    if (!grown->forgotten)
        count_table(indexes, grown, grown->index.size, grown->index.mapped);
    CachedTables evicted = {0};
    for (CachedTable *table = TAILQ_FIRST(&indexes->by_use), *next;
         table && indexes->size > indexes->budget; table = next) {
        next = TAILQ_NEXT(table, link);
        if (!table->users)
            forget_table(indexes, table, arena, &evicted);
    }
    for (CachedTable *table = TAILQ_FIRST(&indexes->loaded), *next;
         table && indexes->mapped > MAPPED_MAX; table = next) {
        next = TAILQ_NEXT(table, loaded_link);
        if (table->users)
            continue;
        table_unload(&table->index);
        count_table(indexes, table, table->size, 0);
        if (!table->size) // There is nothing to remember.
            forget_table(indexes, table, arena, &evicted);
    }
    return evicted;
}

Strings indexes_take_wanted(Indexes *indexes, Arena *arena)
{
    LOCKED(&indexes->mutex);
    Strings uuids = {0};
    for (CachedTable *table = TAILQ_FIRST(&indexes->loaded); table;
         table = TAILQ_NEXT(table, loaded_link)) {
        if (table->is_wanted)
            VEC_PUSH(arena, uuids, arena_string(arena, bytes_at(table->name, UUID_TEXT_SIZE)));
        table->is_wanted = false;
    }
    return uuids;
}

typedef struct Use {
    IndexCall call;
    Indexes *indexes;
    CachedTable *table;
} Use;

static CachedTable *start_using(Indexes *indexes, const char *name)
{
    LOCKED(&indexes->mutex);
    CachedTable *table = find_table(indexes, name);
    if (!table)
        table = add_table(indexes, name);
    TAILQ_REMOVE(&indexes->by_use, table, link);
    TAILQ_INSERT_TAIL(&indexes->by_use, table, link);
    table->users++;
    return table;
}

// Returns whether the table has to be removed.
static bool stop_using(Indexes *indexes, CachedTable *table, bool was_wanted)
{
    LOCKED(&indexes->mutex);
    table->is_wanted |= was_wanted;
    if (!table->forgotten)
        count_table(indexes, table, table->index.size, table->index.mapped);
    return --table->users == 0 && table->forgotten;
}

static void call_end(void *handle)
{
    SCOPED(arena_release) Arena scratch = {0};
    Use *use = handle;
    Indexes *indexes = use->indexes;
    if (use->call.grew) {
        if (!atomic_exchange(&indexes->surveyed, true))
            survey_folder(indexes, &scratch);
        remove_tables(indexes, shrink(indexes, use->table, &scratch), &scratch);
    }
    if (stop_using(indexes, use->table, use->call.serves_request))
        remove_tables(indexes, (CachedTables){&use->table, 1, 1}, &scratch);
}

// For files with no field ids, the name mapping decides which columns hold the key.
static void append_mapped_names(Buffer *out, const NameMapping *mapping, const Type *key)
{
    for (size_t i = 0; mapping && i < mapping->count; i++) {
        const MappedField *mapped = &mapping->fields[i];
        if (!type_find(key, mapped->field_id))
            continue;
        buffer_printf(out, " %d=", mapped->field_id);
        for (size_t j = 0; j < mapped->names.count; j++)
            json_write_string(out, bytes_of(mapped->names.items[j]));
        append_mapped_names(out, &mapped->children, key);
    }
}

static Bytes definition_of(const TableView *view, const KeySpec *key, Arena *arena)
{
    SCOPED(buffer_free) Buffer text = {0};
    buffer_append_text(&text, view->metadata->uuid);
    buffer_append_byte(&text, ' ');
    buffer_append_text(&text, key->signature);
    append_mapped_names(&text, view->mapping, &key->type);
    return arena_copy(arena, buffer_bytes(&text));
}

static const char *id_of_definition(Bytes definition, Arena *arena)
{
    return arena_printf(arena, "%016" PRIx64,
                        XXH3_64bits_withSeed(definition.data, definition.size, SEGMENT_VERSION));
}

Status call_home_id(const TableView *view, Arena *arena, const char **out, Error *err)
{
    KeySpec key;
    TRY(key_spec_of_view(view, arena, &key, err));
    *out = id_of_definition(definition_of(view, &key, arena), arena);
    return OK;
}

Status call_begin(Indexes *indexes, const TableView *view, Arena *arena, IndexCall **out,
                  Error *err)
{
    Use *use = ARENA_NEW(arena, Use);
    IndexCall *call = &use->call;
    *call = (IndexCall){.view = view, .limits = indexes->limits, .arena = arena};
    TRY(key_spec_of_view(view, arena, &call->key, err));
    const Bytes definition = definition_of(view, &call->key, arena);
    call->home_id = id_of_definition(definition, arena);
    const char *name =
        arena_printf(arena, "%s%s", name_prefix(view->metadata->uuid, arena), call->home_id);
    call->home = (SegmentHome){folder_of(indexes, name, arena), definition, call->key.wide};

    use->indexes = indexes;
    use->table = start_using(indexes, name);
    arena_defer(arena, call_end, use);
    call->table = &use->table->index;
    call->grew = table_load(call->table, &call->home);
    *out = call;
    return OK;
}
