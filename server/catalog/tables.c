// Changing tables' entries. Each change keeps to this order:
//
// 1. Files are read or written before the transaction, after a first check that saves the work.
// 2. In the transaction everything is checked again, and the listeners record the events.
// 3. Once it is durable the cache follows, and then the listeners hear that it landed.
#include "server/catalog/tables.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/random.h"
#include "base/text.h"
#include "server/catalog/confinement.h"
#include "server/catalog/locations.h"
#include "server/catalog/policy.h"
#include "server/catalog/table_cache.h"
#include "storage/index/secondary.h"
#include "storage/store/location.h"
#include "storage/write/constraints.h"
#include "storage/write/merge_rules.h"

#define DROP_ATTEMPTS 16

static Status record_event(const Catalog *catalog, Txn *txn, const TableEvent *event, Error *err)
{
    for (size_t i = 0; i < catalog->listener_count; i++) {
        const CatalogListener *listener = &catalog->listeners[i];
        if (listener->record)
            TRY(listener->record(listener->context, txn, event, err));
    }
    return OK;
}

static Status commit_and_cache(Catalog *catalog, Txn *txn, const TableEvent *events, size_t count,
                               Error *err)
{
    LOCKED(catalog->publishing);
    TRY(txn_commit(txn, err));
    for (size_t i = 0; i < count; i++) {
        if (events[i].after)
            table_cache_put(catalog, events[i].ref, events[i].after->metadata);
        else
            table_cache_remove(catalog, events[i].ref, events[i].uuid);
    }
    return OK;
}

Status catalog_publish(Catalog *catalog, Txn *txn, const TableEvent *events, size_t count,
                       const char *outcome, Error *err)
{
    TRY(catalog_ride(catalog, txn, outcome, err));
    TRY(commit_and_cache(catalog, txn, events, count, err));
    for (size_t at = 0; at < count; at++)
        for (size_t i = 0; i < catalog->listener_count; i++)
            if (catalog->listeners[i].landed)
                catalog->listeners[i].landed(catalog->listeners[i].context, &events[at]);
    return OK;
}

static Status check_identity_free(Source source, const TableName *name, const char *uuid,
                                  Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Entry twin;
    TRY(entry_check_free(source, entry_key_of_table(name), err));
    TRY(entry_find_by_uuid(source, name->ref, uuid, &scratch, &twin, err));
    if (!twin.found)
        return OK;
    const Table other = table_of_entry(&twin, NULL);
    return FAIL(err, ERR_EXISTS, "Table already exists with UUID %s: %s", uuid,
                table_name_shown(&other.name, &scratch));
}

static Status check_new_table(const Catalog *catalog, const TableName *name, const Metadata *draft,
                              Error *err)
{
    TRY(check_identity_free(source_outside(catalog), name, draft->uuid, err));
    TRY(locations_check(catalog, source_outside(catalog), NULL, draft, err));
    return confinement_admit(catalog, name, NULL, draft, err);
}

static Table new_table(const TableName *name, const Metadata *metadata, bool adopted, Arena *arena)
{
    return (Table){
        .name = {name->ref, arena_strdup(arena, name->namespace), arena_strdup(arena, name->name)},
        .metadata = metadata,
        .adopted = adopted,
        .created_ms = clock_now_ms(),
    };
}

static Status insert_table(Catalog *catalog, Txn *txn, const Table *table, bool has_timeline,
                           TableEvent *event, Error *err)
{
    const Entry entry = {.key = entry_key_of_table(&table->name),
                         .created_ms = table->created_ms,
                         .uuid = table->metadata->uuid,
                         .metadata_file = table->metadata->file,
                         .adopted = table->adopted};
    TRY(check_identity_free(source_inside(txn), &table->name, entry.uuid, err));
    TRY(locations_claim(catalog, txn, NULL, table->metadata, err));
    TRY(confinement_record(catalog, txn, NULL, table, err));
    TRY(entry_insert(txn, &entry, err));
    *event = (TableEvent){TABLE_CREATED,    entry.key.ref,  entry.uuid,
                          entry.created_ms, .after = table, .has_timeline = has_timeline};
    return record_event(catalog, txn, event, err);
}

Status catalog_store_new_table(Catalog *catalog, const TableName *name, const Metadata *draft,
                               Arena *arena, Table *out, Error *err)
{
    TRY(check_new_table(catalog, name, draft, err));
    *out = new_table(name, metadata_seal(draft, NULL, arena), false, arena);
    const Status saved = metadata_save(catalog->storage.store, out->metadata, err);
    return saved == ERR_OUTCOME_UNKNOWN ? ERR_IO : saved; // The file may exist, but no table does.
}

Status catalog_add_table(Catalog *catalog, const TableName *name, const Metadata *draft,
                         Arena *arena, Table *out, Error *err)
{
    TRY(catalog_store_new_table(catalog, name, draft, arena, out, err));
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(catalog->db, &txn, err));
    return catalog_swap_all(catalog, &txn, &(TableSwap){.after = *out}, 1, err);
}

Status catalog_draft_table(const Catalog *catalog, NewTable table, Arena *arena,
                           const Metadata **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    if (!table.uuid)
        table.uuid = random_uuid(&scratch);
    if (!table.location) // Names may hold anything and may change, so they stay out of it.
        table.location = location_join(catalog->warehouse, table.uuid, &scratch);
    const Properties asked = table.properties;
    table.properties = properties_copy(&table.properties, &scratch);
    for (size_t i = 0; i < catalog->table_defaults.count; i++) {
        const Property *fallback = &catalog->table_defaults.items[i];
        if (!properties_get(&table.properties, fallback->key))
            VEC_PUSH(&scratch, table.properties, *fallback);
    }
    TRY(metadata_create(&table, clock_now_ms(), arena, out, err));
    // A default may name a column that only some tables have, so only what was asked for counts.
    Metadata without_defaults = **out;
    without_defaults.properties = asked;
    TRY(index_columns_check(NULL, &without_defaults, err));
    TRY(constraints_check_definitions(NULL, &without_defaults, err));
    return merge_rules_check(NULL, &without_defaults, err);
}

Status catalog_create_table(Catalog *catalog, const TableName *name, NewTable table, Arena *arena,
                            Table *out, Error *err)
{
    const Metadata *draft;
    TRY(catalog_draft_table(catalog, table, arena, &draft, err));
    return catalog_add_table(catalog, name, draft, arena, out, err);
}

Status catalog_stage_table(Catalog *catalog, const TableName *name, NewTable table, Arena *arena,
                           Table *out, Error *err)
{
    const Metadata *draft;
    TRY(catalog_draft_table(catalog, table, arena, &draft, err));
    TRY(check_new_table(catalog, name, draft, err));
    // DuckDB writes a staged table's first manifest without making the folder for it.
    TRY(store_make_folder(catalog->storage.store, metadata_folder(draft, arena), err));
    *out = new_table(name, metadata_stage(draft, arena), false, arena);
    if (!catalog->confines)
        return OK;
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(catalog->db, &txn, err));
    TRY(confinement_stage(catalog, &txn, out, err));
    return catalog_commit(catalog, &txn, arena_string(arena, out->metadata->text), err);
}

// A table that is about to be dropped, with the transaction open.
typedef struct Doomed {
    Entry entry;
    Table table; // With NULL metadata when that is unreadable.
} Doomed;

// Reads the table's metadata, if it can be had. Without it a table can be neither restored nor
// purged, so a store that fails just now stands in the way of a drop. Nothing else does.
static Status read_doomed(Catalog *catalog, const TableName *name, Arena *arena, Doomed *out,
                          Error *err)
{
    *out = (Doomed){0};
    TRY(entry_find(source_outside(catalog), entry_key_of_table(name), arena, &out->entry, err));
    const Status status = catalog_load_table(catalog, name, arena, &out->table, err);
    return status == ERR_IO || status == ERR_UNAVAILABLE ? status : OK;
}

// Begins a transaction in which *out is the table's last version, or its entry is not found.
static Status begin_drop(Catalog *catalog, const TableName *name, Arena *arena, Txn *txn,
                         Doomed *out, Error *err)
{
    for (int attempt = 0; attempt < DROP_ATTEMPTS; attempt++) {
        Doomed seen;
        TRY(read_doomed(catalog, name, arena, &seen, err));
        TRY(txn_begin(catalog->db, txn, err));
        TRY(entry_find(source_inside(txn), entry_key_of_table(name), arena, &out->entry, err));
        if (!out->entry.found)
            return OK;
        const Metadata *last = seen.table.metadata;
        if (!entry_points_at(&out->entry, last)) { // A commit came between.
            LOCKED(catalog->publishing);
            last = table_cache_get(catalog, &out->entry, arena);
        }
        const bool known = entry_points_at(&out->entry, last);
        out->table = table_of_entry(&out->entry, known ? last : NULL);
        if (known || (!seen.table.metadata &&
                      text_equal(seen.entry.metadata_file, out->entry.metadata_file)))
            return OK;
        txn_end(txn);
    }
    return FAIL(err, ERR_UNAVAILABLE, "table %s keeps changing", table_name_shown(name, arena));
}

Status catalog_remove_within(Catalog *catalog, Txn *txn, const Entry *entry, const Table *table,
                             bool purge, TableEvent *event, Error *err)
{
    *event = (TableEvent){.kind = purge ? TABLE_PURGED : TABLE_DROPPED,
                          .ref = entry->key.ref,
                          .uuid = entry->uuid,
                          .time_ms = clock_now_ms(),
                          .before = table->metadata ? table : NULL};
    TRY(entry_remove(catalog, txn, entry, purge, &event->is_last, err));
    TRY(record_event(catalog, txn, event, err));
    return event->is_last ? locations_release(txn, entry->uuid, err) : OK;
}

Status catalog_drop_table(Catalog *catalog, const TableName *name, bool purge, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(txn_end) Txn txn = {0};
    Doomed doomed;
    TableEvent event;
    TRY(begin_drop(catalog, name, &scratch, &txn, &doomed, err));
    if (!doomed.entry.found)
        return table_missing(name, err);
    TRY(catalog_remove_within(catalog, &txn, &doomed.entry, &doomed.table, purge, &event, err));
    return catalog_publish(catalog, &txn, &event, 1, NULL, err);
}

Status catalog_unregister_table(Catalog *catalog, const TableName *name, Arena *arena, Table *out,
                                Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    Doomed doomed;
    TableEvent event;
    TRY(catalog_load_stored_table(catalog, name, arena, out, err));
    TRY(begin_drop(catalog, name, arena, &txn, &doomed, err));
    if (!doomed.entry.found)
        return table_missing(name, err);
    if (!doomed.table.metadata)
        return FAIL(err, ERR_UNAVAILABLE, "%s cannot be read just now", doomed.entry.metadata_file);
    if (doomed.entry.sharing && name->ref != MAIN_REF)
        return FAIL(err, ERR_INVALID,
                    "Cannot unregister a table on a branch while another catalog ref holds it");
    *out = doomed.table;
    TRY(catalog_remove_within(catalog, &txn, &doomed.entry, &doomed.table, false, &event, err));
    return catalog_publish(catalog, &txn, &event, 1, out->metadata->file, err);
}

Status catalog_register_table(Catalog *catalog, const TableName *name, const char *file,
                              bool overwrite, Arena *arena, Table *out, Error *err)
{
    if (!overwrite)
        TRY(entry_check_free(source_outside(catalog), entry_key_of_table(name), err));
    const Metadata *metadata;
    const Status loaded = metadata_load(catalog->storage.store, file, arena, &metadata, err);
    if (loaded == ERR_NOT_FOUND || loaded == ERR_CORRUPT || loaded == ERR_UNSUPPORTED)
        return ERR_INVALID;
    TRY(loaded);
    *out = new_table(name, metadata, true, arena);
    TRY(confinement_check_branch_new(catalog, out, err));

    SCOPED(txn_end) Txn txn = {0};
    Doomed doomed = {0};
    TableEvent events[2];
    size_t count = 0;
    TRY(overwrite ? begin_drop(catalog, name, arena, &txn, &doomed, err)
                  : txn_begin(catalog->db, &txn, err));
    if (doomed.entry.found)
        TRY(catalog_remove_within(catalog, &txn, &doomed.entry, &doomed.table, false,
                                  &events[count++], err));
    TRY(insert_table(catalog, &txn, out, false, &events[count++], err));
    return catalog_publish(catalog, &txn, events, count, metadata->file, err);
}

Status catalog_rename_table(Catalog *catalog, const TableName *from, const TableName *to,
                            Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(catalog->db, &txn, err));
    TRY(entry_rename(&txn, entry_key_of_table(from), entry_key_of_table(to), err));
    SCOPED(arena_release) Arena scratch = {0};
    Entry entry;
    TRY(entry_need(source_inside(&txn), entry_key_of_table(to), &scratch, &entry, err));
    TRY(policy_announce(catalog, &txn, to->ref, entry.uuid, err));
    return catalog_commit(catalog, &txn, NULL, err);
}

Status catalog_need_table(Txn *txn, const Table *table, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Entry entry;
    TRY(entry_find_by_uuid(source_inside(txn), table->name.ref, table->metadata->uuid, &scratch,
                           &entry, err));
    return entry.found ? OK : table_missing(&table->name, err);
}

Status catalog_check_location(Catalog *catalog, const char *uuid, const char *location, Error *err)
{
    return locations_check_owned(catalog, source_outside(catalog), uuid, location, err);
}

Status catalog_swap_within(Catalog *catalog, Txn *txn, const TableSwap *swap, TableEvent *event,
                           Error *err)
{
    if (!swap->before)
        return insert_table(catalog, txn, &swap->after, swap->has_timeline, event, err);
    const Metadata *before = swap->before->metadata, *after = swap->after.metadata;
    const int64_t ref = swap->after.name.ref;
    const Snapshot *head = metadata_head(after, MAIN_BRANCH);
    TRY(entry_move_pointer(txn, ref, after->uuid, before->file, after->file,
                           head ? &head->id : NULL, err));
    if (after == before)
        return OK;
    TRY(locations_claim(catalog, txn, before, after, err));
    TRY(confinement_record(catalog, txn, before, &swap->after, err));
    *event =
        (TableEvent){TABLE_COMMITTED,      ref, after->uuid, clock_now_ms(), .before = swap->before,
                     .after = &swap->after};
    return record_event(catalog, txn, event, err);
}

Status catalog_swap_all(Catalog *catalog, Txn *txn, const TableSwap *swaps, size_t count,
                        Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    TableEvent *events = ARENA_ARRAY(&scratch, TableEvent, count);
    size_t changed = 0;
    for (size_t i = 0; i < count; i++) {
        TRY(catalog_swap_within(catalog, txn, &swaps[i], &events[changed], err));
        changed += events[changed].after != NULL;
    }
    return catalog_publish(catalog, txn, events, changed, swaps[0].after.metadata->file, err);
}

Status catalog_swap(Catalog *catalog, Txn *txn, const Table *before, const Metadata *after,
                    Error *err)
{
    TableSwap swap = {.before = before, .after = *before};
    swap.after.metadata = after;
    return catalog_swap_all(catalog, txn, &swap, 1, err);
}
