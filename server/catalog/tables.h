// Tables in the catalog. Results live in `arena`. Safe from any thread.
#pragma once
#include "server/catalog/entries.h"
#include "storage/iceberg/update.h"

Table table_of_entry(const Entry *entry, const Metadata *metadata); // Borrows from both.

// Reads the pointer from the database, and the metadata from the cache if it has that version.
// Both fail with ERR_NO_TABLE, also when the namespace is missing.
MUST_USE Status catalog_load_table(Catalog *catalog, const TableName *name, Arena *arena,
                                   Table *out, Error *err);
MUST_USE Status catalog_load_table_by_uuid(Catalog *catalog, int64_t ref, const char *uuid,
                                           Arena *arena, Table *out, Error *err);
// The same by name, but ERR_NOT_FOUND if the metadata file has gone from local disk.
MUST_USE Status catalog_load_stored_table(Catalog *catalog, const TableName *name, Arena *arena,
                                          Table *out, Error *err);

// A load with no query, for an entry that was just read. False unless the cache will do.
bool catalog_find_cached_table(Catalog *catalog, const Entry *entry, Arena *arena, Table *out);

MUST_USE Status catalog_has_table(Catalog *catalog, const TableName *name, bool *out, Error *err);
// ERR_NO_TABLE if the table has been dropped since it was loaded; otherwise it outlasts `txn`.
MUST_USE Status catalog_need_table(Txn *txn, const Table *table, Error *err);
MUST_USE Status catalog_list_table_uuids(Catalog *catalog, int64_t ref, Arena *arena, Strings *out,
                                         Error *err);

// Gives the table the catalog's default properties, and a UUID and a location where those are
// NULL. Both fail as catalog_add_table() does, but staging leaves only an empty metadata folder
// and, where tables are confined, a record (staging.h), whose rider gets the metadata's text.
MUST_USE Status catalog_create_table(Catalog *catalog, const TableName *name, NewTable table,
                                     Arena *arena, Table *out, Error *err);
MUST_USE Status catalog_stage_table(Catalog *catalog, const TableName *name, NewTable table,
                                    Arena *arena, Table *out, Error *err);

// The first version that those two would make, for catalog_add_table(). It checks no name.
MUST_USE Status catalog_draft_table(const Catalog *catalog, NewTable table, Arena *arena,
                                    const Metadata **out, Error *err);

// Adopts a stored metadata file; one that is missing or damaged is ERR_INVALID, and a UUID that a
// table has is ERR_EXISTS. With `overwrite`, a table of this name is dropped in the same step.
MUST_USE Status catalog_register_table(Catalog *catalog, const TableName *name, const char *file,
                                       bool overwrite, Arena *arena, Table *out, Error *err);

MUST_USE Status catalog_rename_table(Catalog *catalog, const TableName *from, const TableName *to,
                                     Error *err);

// Deletes no file: `purge` only tells the listeners. It works with unreadable metadata too.
// Listeners record the event while the table still has its claims (locations.h).
MUST_USE Status catalog_drop_table(Catalog *catalog, const TableName *name, bool purge, Error *err);

// A drop that needs the table's metadata. *out is its last version: no commit lands after that.
MUST_USE Status catalog_unregister_table(Catalog *catalog, const TableName *name, Arena *arena,
                                         Table *out, Error *err);

// Seals and stores a new table's first version, and gives it its name. A name that is taken is
// ERR_EXISTS; a location that is not allowed, or overlaps another table's, is refused.
MUST_USE Status catalog_add_table(Catalog *catalog, const TableName *name, const Metadata *draft,
                                  Arena *arena, Table *out, Error *err);

// All of that but the last step, which catalog_swap_all() takes.
MUST_USE Status catalog_store_new_table(Catalog *catalog, const TableName *name,
                                        const Metadata *draft, Arena *arena, Table *out,
                                        Error *err);

// OK when the table with this UUID may move to `location`. catalog_swap() checks it again.
MUST_USE Status catalog_check_location(Catalog *catalog, const char *uuid, const char *location,
                                       Error *err);

// Moves the table's pointer from `before` to the stored version `after` and commits `txn`, so that
// whatever the caller wrote in it lands together with the pointer. ERR_CONFLICT means that the
// pointer had moved or the table is gone; otherwise as txn_commit(). Only server/commit calls it.
MUST_USE Status catalog_swap(Catalog *catalog, Txn *txn, const Table *before, const Metadata *after,
                             Error *err);

typedef struct TableSwap {
    const Table *before; // NULL for a new table.
    Table after;         // With the metadata of `before`, the pointer is only checked.
    bool has_timeline;   // As in TableEvent.
} TableSwap;

// The same for one or more tables, all or none.
MUST_USE Status catalog_swap_all(Catalog *catalog, Txn *txn, const TableSwap *swaps, size_t count,
                                 Error *err);

// The steps of such a transaction, for a merge of catalog refs. The first leaves *event as it is
// when the table does not change. The second takes NULL metadata for what is unreadable. Events
// borrow from the arguments. The last commits, as txn_commit() does.
MUST_USE Status catalog_swap_within(Catalog *catalog, Txn *txn, const TableSwap *swap,
                                    TableEvent *event, Error *err);
MUST_USE Status catalog_remove_within(Catalog *catalog, Txn *txn, const Entry *entry,
                                      const Table *table, bool purge, TableEvent *event,
                                      Error *err);
MUST_USE Status catalog_publish(Catalog *catalog, Txn *txn, const TableEvent *events, size_t count,
                                const char *outcome, Error *err);
