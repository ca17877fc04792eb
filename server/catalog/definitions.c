// An entry's `uuid` here is only the holder of its claims on folders, and is not the one in the
// metadata: a file may be registered under several names, and may carry the UUID of a table.
#include "server/catalog/definitions.h"

#include "base/clock.h"
#include "base/random.h"
#include "server/catalog/confinement.h"
#include "server/catalog/locations.h"
#include "storage/iceberg/function_metadata.h"
#include "storage/iceberg/metadata_file.h"
#include "storage/iceberg/part.h"
#include "storage/store/location.h"

#define DEFINITION_BYTES_MAX ((size_t)16 << 20)
#define SWAP_TRIES_MAX 50

static EntryKey key_of(DefinitionKind kind, const TableName *name)
{
    return (EntryKey){name->ref, name->namespace,
                      kind == DEFINITION_VIEW ? ENTRY_VIEW : ENTRY_FUNCTION, name->name};
}

static Status read_file(Catalog *catalog, DefinitionKind kind, const char *file, Arena *arena,
                        json_t **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = arena_with_budget(2 * DEFINITION_BYTES_MAX);
    Bytes contents;
    const Status fetched = store_get(catalog->storage.store, file, &scratch, &contents, err);
    if (fetched == ERR_NOT_FOUND)
        error_prefix(err, "Failed to open input stream for file: %s", file);
    TRY(fetched);
    Status status = metadata_file_parse(contents, arena, out, err);
    if (status == OK)
        status = kind == DEFINITION_VIEW ? view_metadata_check(*out, err)
                                         : part_check_object(*out, "function metadata", err);
    TRY_WITH(status == ERR_INVALID ? ERR_CORRUPT : status, err, "reading %s", file);
    return OK;
}

Status catalog_read_definition(Catalog *catalog, DefinitionKind kind, const char *file,
                               Arena *arena, Definition *out, Error *err)
{
    json_t *metadata;
    TRY(read_file(catalog, kind, file, arena, &metadata, err));
    *out = (Definition){arena_strdup(arena, file), part_text(metadata, arena)};
    return OK;
}

// A file never changes while one entry points at it, so the cache needs no telling.
static Status load_entry(Catalog *catalog, DefinitionKind kind, const Entry *entry, Arena *arena,
                         Definition *out, Error *err)
{
    const Bytes key =
        bytes_of(arena_printf(arena, "definition %s %s", entry->uuid, entry->metadata_file));
    const Definition *known = cache_get(catalog->storage.cache, key, arena);
    if (!known) {
        SCOPED(arena_release) Arena scratch = {0};
        Definition read;
        TRY(catalog_read_definition(catalog, kind, entry->metadata_file, &scratch, &read, err));
        Definition *kept = SHARED_IN(arena, Definition);
        *kept = (Definition){arena_strdup(shared_arena(kept), read.file),
                             arena_copy(shared_arena(kept), read.text)};
        cache_put(catalog->storage.cache, key, kept);
        known = kept;
    }
    *out = *known;
    return OK;
}

Status catalog_load_definition(Catalog *catalog, DefinitionKind kind, const TableName *name,
                               Arena *arena, Definition *out, Error *err)
{
    Entry entry;
    TRY(entry_need(source_outside(catalog), key_of(kind, name), arena, &entry, err));
    return load_entry(catalog, kind, &entry, arena, out, err);
}

Status catalog_has_definition(Catalog *catalog, DefinitionKind kind, const TableName *name,
                              bool *out, Error *err)
{
    return entry_exists(source_outside(catalog), key_of(kind, name), out, err);
}

// A version that a name is about to point at.
typedef struct Successor {
    Definition definition;
    Strings folders; // That it keeps files in, or will.
    bool is_registered;
} Successor;

// With a `file`, the version is the one stored there. Otherwise it gets a new file's name.
static Status prepare(const json_t *metadata, const char *file, const char *previous, Arena *arena,
                      Successor *out, Error *err)
{
    const char *location;
    Properties properties;
    TRY(json_need_string(metadata, "location", &location, err));
    TRY(properties_from_json(json_member(metadata, "properties"), arena, &properties, err));
    *out = (Successor){.definition = {file, part_text(metadata, arena)},
                       .is_registered = file != NULL};
    if (out->definition.text.size > DEFINITION_BYTES_MAX)
        return FAIL(err, ERR_TOO_LARGE, "the metadata would pass the limit of %zu MB",
                    DEFINITION_BYTES_MAX >> 20);
    VEC_PUSH(arena, out->folders, location);
    VEC_PUSH(arena, out->folders, metadata_file_folder(location, &properties, arena));
    if (!file)
        out->definition.file = metadata_file_next(location, &properties, previous, arena);
    else // So that no table's location comes to cover it, wherever it lies.
        VEC_PUSH(arena, out->folders, file);
    return OK;
}

static Status store_successor(Catalog *catalog, const Entry *entry, const Successor *next,
                              Error *err)
{
    for (size_t i = 0; i < next->folders.count; i++) {
        const char *folder = next->folders.items[i];
        TRY(locations_check_used(catalog, source_outside(catalog), entry->uuid, folder, err));
        TRY(confinement_admit_used(catalog, entry->uuid, folder, err));
    }
    const Status status = metadata_file_write(catalog->storage.store, next->definition.file,
                                              next->definition.text, err);
    // Whatever became of the file, no pointer has moved.
    return status == ERR_OUTCOME_UNKNOWN || status == ERR_EXISTS ? ERR_IO : status;
}

static Status claim_and_commit(Catalog *catalog, Txn *txn, const Entry *entry,
                               const Successor *next, Error *err)
{
    for (size_t i = 0; i < next->folders.count; i++) {
        if (!next->is_registered)
            TRY(confinement_check_used(catalog, txn, entry->uuid, next->folders.items[i], err));
        TRY(locations_claim_used(catalog, txn, entry->uuid, next->folders.items[i], err));
    }
    return catalog_commit(catalog, txn, next->definition.file, err);
}

// `file` is where the metadata is stored already, or NULL.
static Status add_entry(Catalog *catalog, EntryKey key, const json_t *metadata, const char *file,
                        Arena *arena, Definition *out, Error *err)
{
    Successor first;
    TRY(prepare(metadata, file, NULL, arena, &first, err));
    const Entry entry = {.key = key,
                         .created_ms = clock_now_ms(),
                         .uuid = arena_printf(arena, "%s:%s", key.kind, random_uuid(arena)),
                         .metadata_file = first.definition.file};
    if (!file) {
        TRY(entry_check_free(source_outside(catalog), key, err));
        TRY(store_successor(catalog, &entry, &first, err));
    }
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(catalog->db, &txn, err));
    TRY(entry_check_free(source_inside(&txn), key, err));
    TRY(entry_insert(&txn, &entry, err));
    *out = first.definition;
    return claim_and_commit(catalog, &txn, &entry, &first, err);
}

Status catalog_create_view(Catalog *catalog, const TableName *name, NewView view, Arena *arena,
                           Definition *out, Error *err)
{
    const json_t *metadata;
    if (!view.uuid)
        view.uuid = random_uuid(arena);
    if (!view.location)
        view.location = location_join(catalog->warehouse, view.uuid, arena);
    TRY(view_metadata_create(&view, clock_now_ms(), arena, &metadata, err));
    return add_entry(catalog, key_of(DEFINITION_VIEW, name), metadata, NULL, arena, out, err);
}

Status catalog_create_function(Catalog *catalog, const TableName *name, const json_t *metadata,
                               Arena *arena, Definition *out, Error *err)
{
    const char *uuid = random_uuid(arena);
    TRY(function_metadata_create(metadata, uuid, location_join(catalog->warehouse, uuid, arena),
                                 clock_now_ms(), arena, &metadata, err));
    return add_entry(catalog, key_of(DEFINITION_FUNCTION, name), metadata, NULL, arena, out, err);
}

Status catalog_register_view(Catalog *catalog, const TableName *name, const char *file,
                             Arena *arena, Definition *out, Error *err)
{
    const EntryKey key = key_of(DEFINITION_VIEW, name);
    json_t *metadata;
    TRY(entry_check_free(source_outside(catalog), key, err));
    const Status status = read_file(catalog, DEFINITION_VIEW, file, arena, &metadata, err);
    TRY(status == ERR_NOT_FOUND || status == ERR_CORRUPT ? ERR_INVALID : status);
    return add_entry(catalog, key, metadata, arena_strdup(arena, file), arena, out, err);
}

// ERR_CONFLICT means that the pointer had moved.
static Status swap(Catalog *catalog, const Entry *entry, const Successor *next, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(catalog->db, &txn, err));
    TRY(entry_move_pointer(&txn, entry->key.ref, entry->uuid, entry->metadata_file,
                           next->definition.file, NULL, err));
    return claim_and_commit(catalog, &txn, entry, next, err);
}

typedef struct ViewCommit {
    EntryKey key;
    const json_t *requirements, *updates;
    bool overtaken; // The last try lost to another commit.
} ViewCommit;

static Status try_update(Catalog *catalog, ViewCommit *commit, Arena *arena, Definition *out,
                         Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Entry entry;
    Successor next = {0};
    json_t *base;
    const json_t *updated;
    commit->overtaken = false;
    TRY(entry_need(source_outside(catalog), commit->key, &scratch, &entry, err));
    TRY(load_entry(catalog, DEFINITION_VIEW, &entry, &scratch, &next.definition, err));
    TRY(json_parse(next.definition.text, &scratch, &base, err));
    TRY(view_metadata_update(base, commit->requirements, commit->updates, clock_now_ms(), &scratch,
                             &updated, err));
    if (updated != base) {
        TRY(prepare(updated, NULL, entry.metadata_file, &scratch, &next, err));
        TRY(store_successor(catalog, &entry, &next, err));
    }
    const Status status =
        updated != base || catalog->rider ? swap(catalog, &entry, &next, err) : OK;
    commit->overtaken = status == ERR_CONFLICT;
    *out = (Definition){arena_strdup(arena, next.definition.file),
                        arena_copy(arena, next.definition.text)};
    return status;
}

Status catalog_update_view(Catalog *catalog, const TableName *name, const json_t *requirements,
                           const json_t *updates, Arena *arena, Definition *out, Error *err)
{
    ViewCommit commit = {key_of(DEFINITION_VIEW, name), requirements, updates, false};
    Status status = try_update(catalog, &commit, arena, out, err);
    for (int64_t tries = 1; commit.overtaken && tries < SWAP_TRIES_MAX; tries++) {
        clock_sleep_ms(random_id() % (2 * tries));
        status = try_update(catalog, &commit, arena, out, err);
    }
    return status;
}

Status catalog_rename_view(Catalog *catalog, const TableName *from, const TableName *to, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(catalog->db, &txn, err));
    TRY(entry_rename(&txn, key_of(DEFINITION_VIEW, from), key_of(DEFINITION_VIEW, to), err));
    return catalog_commit(catalog, &txn, NULL, err);
}

Status catalog_drop_definition(Catalog *catalog, DefinitionKind kind, const TableName *name,
                               Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(txn_end) Txn txn = {0};
    Entry entry;
    TRY(txn_begin(catalog->db, &txn, err));
    TRY(entry_need(source_inside(&txn), key_of(kind, name), &scratch, &entry, err));
    bool is_last;
    TRY(entry_remove(catalog, &txn, &entry, false, &is_last, err));
    if (is_last)
        TRY(locations_release(&txn, entry.uuid, err));
    return catalog_commit(catalog, &txn, NULL, err);
}
