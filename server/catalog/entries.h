// The names of namespaces, tables, views and functions, as one catalog ref sees them; versions.h
// has how refs share the rows. A change to a tag is ERR_INVALID. Results live in `arena`.
#pragma once
#include "server/catalog/catalog.h"

#define ENTRY_NAMESPACE "namespace"
#define ENTRY_TABLE "table"
#define ENTRY_VIEW "view"
#define ENTRY_FUNCTION "function"

typedef struct EntryKey {
    int64_t ref;
    const char *namespace; // That holds the entry; "" at the top.
    const char *kind, *name;
} EntryKey;

typedef struct Entry {
    EntryKey key;
    int64_t created_ms;
    const char *properties;           // Of a namespace.
    const char *uuid, *metadata_file; // Of the other kinds.
    Sharing sharing;
    bool found, adopted;
    bool was_purged; // Of one that was not found by its identity: a branch dropped it so.
} Entry;

typedef VEC(Entry) Entries;

EntryKey entry_key_of_table(const TableName *name);
EntryKey entry_key_of_namespace(int64_t ref, const char *namespace, Arena *arena);

// For messages: "table a.b", or with no name "namespace a" or "the catalog".
const char *entry_key_described(EntryKey key, Arena *arena);
const char *name_fault(const char *name); // Why nothing may have this name, or NULL.

// Where a query runs: in the transaction, or outside any when that is NULL.
typedef struct Source {
    Db *db;
    Txn *txn;
} Source;

static inline Source source_outside(const Catalog *catalog)
{
    return (Source){.db = catalog->db};
}

static inline Source source_inside(Txn *txn)
{
    return (Source){.db = txn->db, .txn = txn};
}

MUST_USE Status source_query(Source source, Statement query, Arena *arena, DbRows *out, Error *err);
// The first column of every row.
MUST_USE Status source_texts(Source source, Statement query, Arena *arena, Strings *out,
                             Error *err);

MUST_USE Status entry_find(Source source, EntryKey key, Arena *arena, Entry *out, Error *err);
// Fails with ERR_NO_TABLE, ERR_NO_VIEW or ERR_NO_FUNCTION.
MUST_USE Status entry_need(Source source, EntryKey key, Arena *arena, Entry *out, Error *err);
MUST_USE Status entry_find_by_uuid(Source source, int64_t ref, const char *uuid, Arena *arena,
                                   Entry *out, Error *err);
// What stays the same while it is renamed or changed: its UUID, or a namespace's path. The call
// above finds any kind by it.
const char *entry_identity(const Entry *entry, Arena *arena);
bool entry_has_same_name(const Entry *a, const Entry *b);
MUST_USE Status entry_exists(Source source, EntryKey key, bool *out, Error *err);
// Finds a namespace, or fails with ERR_NO_NAMESPACE. `out` may be NULL.
MUST_USE Status entry_need_namespace(Source source, int64_t ref, const char *namespace,
                                     Arena *arena, Entry *out, Error *err);
// The names of one kind in a namespace, which must exist unless it is the top.
MUST_USE Status entry_list(Source source, int64_t ref, const char *namespace, const char *kind,
                           Page page, Arena *arena, Strings *out, Error *err);
MUST_USE Status entry_list_uuids(Source source, int64_t ref, Arena *arena, Strings *out,
                                 Error *err);
// Those of the tables in a namespace, at any depth.
MUST_USE Status entry_list_uuids_below(Source source, int64_t ref, const char *namespace,
                                       Arena *arena, Strings *out, Error *err);
// Main's namespaces, views and functions, each namespace before what is in it.
MUST_USE Status entry_list_all_but_tables(Source source, Arena *arena, Entries *out, Error *err);
MUST_USE Status entry_any_within(Source source, int64_t ref, const char *namespace, bool *out,
                                 Error *err);

// ERR_INVALID unless a new entry may have this name. `renamed`, or NULL, is about to give up its.
MUST_USE Status entry_check_name(Source source, EntryKey key, const EntryKey *renamed, Error *err);

// OK when a new table, view or function may have this name. One that is taken is ERR_EXISTS.
MUST_USE Status entry_check_free(Source source, EntryKey key, Error *err);

// These also write the journal (journal.h).
MUST_USE Status entry_rename(Txn *txn, EntryKey from, EntryKey to, Error *err);
MUST_USE Status entry_insert(Txn *txn, const Entry *entry, Error *err);
// *out_is_last says whether no other ref holds a version of it.
MUST_USE Status entry_remove(const Catalog *catalog, Txn *txn, const Entry *entry, bool purge,
                             bool *out_is_last, Error *err);
// A rename in two steps, so that entries can trade names. Never commit between them.
MUST_USE Status entry_lift(Txn *txn, const Entry *entry, Error *err);
MUST_USE Status entry_set_down(Txn *txn, const Entry *lifted, EntryKey to, Error *err);
MUST_USE Status entry_set_properties(Txn *txn, EntryKey key, const char *properties, Error *err);
// Compare-and-swap: ERR_CONFLICT unless the entry points at `from`. `snapshot_id` is as in a
// JournalItem.
MUST_USE Status entry_move_pointer(Txn *txn, int64_t ref, const char *uuid, const char *from,
                                   const char *to, const int64_t *snapshot_id, Error *err);

// For a table that was registered again since a backup.
MUST_USE Status entry_set_origin(Txn *txn, int64_t ref, const char *uuid, bool adopted,
                                 int64_t created_ms, Error *err);

// Records the catalog's rider, if it has one. The second then commits, as txn_commit() does.
MUST_USE Status catalog_ride(const Catalog *catalog, Txn *txn, const char *outcome, Error *err);
MUST_USE Status catalog_commit(const Catalog *catalog, Txn *txn, const char *outcome, Error *err);
