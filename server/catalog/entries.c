#include "server/catalog/entries.h"

#include "base/text.h"
#include "server/catalog/journal.h"
#include "server/catalog/layers.h"
#include "server/catalog/versions.h"

#include <stdatomic.h>

#define HAS_KEY "e.namespace = $2 AND e.kind = $3 AND e.name = $4"
#define HAS_UUID "e.uuid = $2"
#define KEY_VALUES(key)                                                                            \
    db_int((key).ref), db_text((key).namespace), db_text((key).kind), db_text((key).name)

EntryKey entry_key_of_table(const TableName *name)
{
    return (EntryKey){name->ref, name->namespace, ENTRY_TABLE, name->name};
}

EntryKey entry_key_of_namespace(int64_t ref, const char *namespace, Arena *arena)
{
    const char *last = strrchr(namespace, NAMESPACE_SEPARATOR);
    if (!last || last == namespace) // An empty first level must not pass for the top.
        return (EntryKey){ref, "", ENTRY_NAMESPACE, namespace};
    const char *parent = arena_string(arena, bytes_at(namespace, (size_t)(last - namespace)));
    return (EntryKey){ref, parent, ENTRY_NAMESPACE, last + 1};
}

Status source_query(Source source, Statement query, Arena *arena, DbRows *out, Error *err)
{
    return source.txn ? txn_query(source.txn, query, arena, out, err)
                      : db_read(source.db, query, arena, out, err);
}

Status source_texts(Source source, Statement query, Arena *arena, Strings *out, Error *err)
{
    DbRows rows;
    TRY(source_query(source, query, arena, &rows, err));
    *out = (Strings){0};
    for (size_t i = 0; i < rows.count; i++)
        VEC_PUSH(arena, *out, rows.items[i][0].text);
    return OK;
}

static Status has_row(Source source, Statement query, bool *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(source_query(source, query, &scratch, &rows, err));
    *out = rows.count > 0;
    return OK;
}

static bool shows_other_refs(DbRows rows)
{
    return rows.count && rows.items[0][ENTRY_COLUMN_COUNT].kind != DB_NULL;
}

// PostgreSQL pays for each table that a query names, even one that it never reads. So while main
// is the only ref, the shorter query goes first. A wrong guess costs time alone.
static Status query_main(Source source, const char *alone, Statement query, Arena *arena,
                         DbRows *out, Error *err)
{
    static atomic_bool had_other_refs;
    const bool guess = had_other_refs;
    if (!guess)
        TRY(source_query(source, (Statement){alone, query.values, query.value_count}, arena, out,
                         err));
    if (guess || shows_other_refs(*out))
        TRY(source_query(source, query, arena, out, err));
    if (out->count && shows_other_refs(*out) != guess)
        had_other_refs = !guess;
    return OK;
}

static Status read_entry(Source source, const char *alone, Statement query, EntryKey key,
                         Arena *arena, Entry *out, Error *err)
{
    DbRows rows;
    TRY(key.ref == MAIN_REF ? query_main(source, alone, query, arena, &rows, err)
                            : source_query(source, query, arena, &rows, err));
    *out = (Entry){.key = key};
    if (!rows.count)
        return OK;
    const Entry entry = version_from_row(key.ref, rows.items[0]);
    out->was_purged = entry.was_purged;
    if (entry.found) {
        *out = entry;
        out->sharing = (Sharing)rows.items[0][ENTRY_COLUMN_COUNT].integer;
    }
    return OK;
}

Status entry_find(Source source, EntryKey key, Arena *arena, Entry *out, Error *err)
{
    return read_entry(source, SELECT_ENTRY_ALONE(HAS_KEY),
                      SQL(SELECT_ENTRY(key.ref, HAS_KEY), KEY_VALUES(key)), key, arena, out, err);
}

static const char *noun_of(const char *kind)
{
    return text_equal(kind, ENTRY_TABLE)  ? "Table"
           : text_equal(kind, ENTRY_VIEW) ? "View"
                                          : "Function";
}

static const char *key_shown(EntryKey key, Arena *arena)
{
    return table_name_shown(&(TableName){key.ref, key.namespace, key.name}, arena);
}

const char *entry_key_described(EntryKey key, Arena *arena)
{
    if (key.name)
        return arena_printf(arena, "%s %s", key.kind, key_shown(key, arena));
    return *key.namespace
               ? arena_printf(arena, "namespace %s", namespace_shown(key.namespace, arena))
               : "the catalog";
}

Status entry_need(Source source, EntryKey key, Arena *arena, Entry *out, Error *err)
{
    TRY(entry_find(source, key, arena, out, err));
    if (out->found)
        return OK;
    error_set(err, "%s does not exist: %s", noun_of(key.kind), key_shown(key, arena));
    return text_equal(key.kind, ENTRY_TABLE)  ? ERR_NO_TABLE
           : text_equal(key.kind, ENTRY_VIEW) ? ERR_NO_VIEW
                                              : ERR_NO_FUNCTION;
}

Status entry_find_by_uuid(Source source, int64_t ref, const char *uuid, Arena *arena, Entry *out,
                          Error *err)
{
    return read_entry(source, SELECT_ENTRY_ALONE(HAS_UUID),
                      SQL(SELECT_ENTRY(ref, HAS_UUID), db_int(ref), db_text(uuid)),
                      (EntryKey){.ref = ref, .kind = ENTRY_TABLE}, arena, out, err);
}

const char *entry_identity(const Entry *entry, Arena *arena)
{
    return entry->uuid ? entry->uuid
                       : arena_printf(arena, ENTRY_NAMESPACE ":%s%c%s", entry->key.namespace,
                                      NAMESPACE_SEPARATOR, entry->key.name);
}

bool entry_has_same_name(const Entry *a, const Entry *b)
{
    return text_equal(a->key.name, b->key.name) && text_equal(a->key.namespace, b->key.namespace);
}

Status entry_exists(Source source, EntryKey key, bool *out, Error *err)
{
    return has_row(source, SQL(SELECT_ON(key.ref, "1", HAS_KEY, ""), KEY_VALUES(key)), out, err);
}

Status entry_need_namespace(Source source, int64_t ref, const char *namespace, Arena *arena,
                            Entry *out, Error *err)
{
    Entry entry;
    TRY(entry_find(source, entry_key_of_namespace(ref, namespace, arena), arena, &entry, err));
    if (!entry.found)
        return FAIL(err, ERR_NO_NAMESPACE, "Namespace does not exist: %s",
                    namespace_shown(namespace, arena));
    if (out)
        *out = entry;
    return OK;
}

Status entry_list(Source source, int64_t ref, const char *namespace, const char *kind, Page page,
                  Arena *arena, Strings *out, Error *err)
{
    TRY(source_texts(
        source,
        SQL(SELECT_ON(ref, "e.name", "e.namespace = $2 AND e.kind = $3 AND e.name > $4",
                      " ORDER BY 1 LIMIT $5"),
            db_int(ref), db_text(namespace), db_text(kind), db_text(page.after ? page.after : ""),
            db_int(page.size ? page.size : INT64_MAX)),
        arena, out, err));
    if (out->count || !*namespace)
        return OK;
    return entry_need_namespace(source, ref, namespace, arena, NULL, err);
}

Status entry_list_uuids(Source source, int64_t ref, Arena *arena, Strings *out, Error *err)
{
    return source_texts(
        source, SQL(SELECT_ON(ref, "e.uuid", "e.kind = $2", ""), db_int(ref), db_text(ENTRY_TABLE)),
        arena, out, err);
}

Status entry_list_uuids_below(Source source, int64_t ref, const char *namespace, Arena *arena,
                              Strings *out, Error *err)
{
    // No name has a character below the separator, so one range holds it and all that lie in it.
    const char *beyond = arena_printf(arena, "%s%c", namespace, NAMESPACE_SEPARATOR + 1);
    return source_texts(
        source,
        SQL(SELECT_ON(ref, "e.uuid", "e.kind = $2 AND e.namespace >= $3 AND e.namespace < $4", ""),
            db_int(ref), db_text(ENTRY_TABLE), db_text(namespace), db_text(beyond)),
        arena, out, err);
}

Status entry_list_all_but_tables(Source source, Arena *arena, Entries *out, Error *err)
{
    DbRows rows;
    TRY(source_query(source,
                     SQL("SELECT " ENTRY_COLUMNS " FROM entries WHERE ref = $1 AND kind <> $2"
                         " ORDER BY namespace, kind, name",
                         db_int(MAIN_REF), db_text(ENTRY_TABLE)),
                     arena, &rows, err));
    *out = (Entries){0};
    for (size_t i = 0; i < rows.count; i++)
        VEC_PUSH(arena, *out, version_from_row(MAIN_REF, rows.items[i]));
    return OK;
}

Status entry_any_within(Source source, int64_t ref, const char *namespace, bool *out, Error *err)
{
    return has_row(
        source,
        SQL(SELECT_ON(ref, "1", "e.namespace = $2", " LIMIT 1"), db_int(ref), db_text(namespace)),
        out, err);
}

const char *name_fault(const char *name)
{
    if (!*name)
        return "it is empty";
    if (strlen(name) > NAME_BYTES_MAX)
        return "it is longer than 255 bytes";
    if (!utf8_valid(bytes_of(name)))
        return "it is not UTF-8";
    // HTTP clients resolve these steps, so a request for the entry would reach another.
    if (text_equal(name, ".") || text_equal(name, ".."))
        return "a URL cannot name it";
    for (const char *at = name; *at; at++)
        if ((uint8_t)*at < 0x20 || *at == 0x7f)
            return "it holds a control character";
    return NULL;
}

Status entry_check_name(Source source, EntryKey key, const EntryKey *renamed, Error *err)
{
    const char *fault = name_fault(key.name);
    if (fault)
        return FAIL(err, ERR_INVALID, "Invalid %s name \"%.255s\": %s", key.kind, key.name, fault);
    if (!strpbrk(key.name, "+ "))
        return OK;

    // In a URL some clients send a space as a plus sign, so a request could reach either twin.
    SCOPED(arena_release) Arena scratch = {0};
    Strings twins;
    TRY(source_texts(source,
                     SQL(SELECT_ON(key.ref, "e.name",
                                   "e.namespace = $2 AND e.kind = $3 AND e.name <> $4"
                                   " AND replace(e.name, '+', ' ') = replace($4, '+', ' ')",
                                   ""),
                         KEY_VALUES(key)),
                     &scratch, &twins, err));
    if (!twins.count || (renamed && text_equal(renamed->namespace, key.namespace) &&
                         text_equal(renamed->name, twins.items[0])))
        return OK;
    return FAIL(err, ERR_INVALID,
                "Invalid %s name \"%s\": it differs from \"%s\" only by plus signs and spaces",
                key.kind, key.name, twins.items[0]);
}

// The kind of the entry that has the name, or NULL. Tables and views share their names.
static Status find_holder(Source source, EntryKey key, const char **out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    TRY(entry_need_namespace(source, key.ref, key.namespace, &scratch, NULL, err));
    const bool shared = !text_equal(key.kind, ENTRY_FUNCTION);
    const char *const kinds[] = {shared ? ENTRY_TABLE : ENTRY_FUNCTION, shared ? ENTRY_VIEW : NULL};
    *out = NULL;
    for (size_t i = 0; i < COUNT_OF(kinds) && kinds[i] && !*out; i++) {
        bool taken;
        key.kind = kinds[i];
        TRY(entry_exists(source, key, &taken, err));
        *out = taken ? key.kind : NULL;
    }
    return OK;
}

Status entry_check_free(Source source, EntryKey key, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *holder;
    TRY(find_holder(source, key, &holder, err));
    if (holder)
        return FAIL(err, ERR_EXISTS, "%s %salready exists: %s", noun_of(holder),
                    text_equal(holder, key.kind) ? "" : "with same name ",
                    key_shown(key, &scratch));
    return entry_check_name(source, key, NULL, err);
}

static JournalItem item_of(const char *action, const Entry *entry)
{
    return (JournalItem){.action = action,
                         .kind = entry->key.kind,
                         .name = {entry->key.ref, entry->key.namespace, entry->key.name},
                         .uuid = entry->uuid,
                         .metadata_file = entry->metadata_file};
}

Status entry_set_down(Txn *txn, const Entry *lifted, EntryKey to, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Entry entry = *lifted;
    const EntryKey from = entry.key;
    const char *holder;
    TRY(find_holder(source_inside(txn), to, &holder, err));
    if (holder)
        return FAIL(err, ERR_EXISTS, "Cannot rename %s to %s. %s already exists",
                    key_shown(from, &scratch), key_shown(to, &scratch), noun_of(holder));
    TRY(entry_check_name(source_inside(txn), to, &from, err));
    entry.key = to;
    TRY(version_put(txn, &entry, err));
    JournalItem item = item_of("rename", &entry);
    item.old_namespace = from.namespace;
    item.old_name = from.name;
    return journal_record(txn, &item, err);
}

Status entry_rename(Txn *txn, EntryKey from, EntryKey to, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Entry entry;
    TRY(entry_need(source_inside(txn), from, &scratch, &entry, err));
    return entry_set_down(txn, &entry, to, err);
}

Status entry_lift(Txn *txn, const Entry *entry, Error *err)
{
    return version_hide(txn, entry, err);
}

Status entry_insert(Txn *txn, const Entry *entry, Error *err)
{
    const JournalItem item = item_of("create", entry);
    TRY(version_add(txn, entry, err));
    return journal_record(txn, &item, err);
}

Status entry_remove(const Catalog *catalog, Txn *txn, const Entry *entry, bool purge,
                    bool *out_is_last, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const JournalItem item = item_of("drop", entry);
    TRY(version_remove(txn, entry, purge, out_is_last, err));
    if (entry->uuid && *out_is_last)
        TRY(catalog_forget(catalog, txn, NULL, entry->uuid, err));
    else if (!entry->uuid && entry->key.ref == MAIN_REF)
        TRY(catalog_forget(catalog, txn,
                           namespace_child(entry->key.namespace, entry->key.name, &scratch), NULL,
                           err));
    return journal_record(txn, &item, err);
}

Status entry_set_properties(Txn *txn, EntryKey key, const char *properties, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Entry entry;
    TRY(entry_need_namespace(source_inside(txn), key.ref,
                             namespace_child(key.namespace, key.name, &scratch), &scratch, &entry,
                             err));
    const JournalItem item = item_of("update", &entry);
    entry.properties = properties;
    TRY(version_put(txn, &entry, err));
    return journal_record(txn, &item, err);
}

// For a row that another ref sees too, or that this one has only inherited.
static Status move_shared_pointer(Txn *txn, Entry *entry, const char *from, Arena *arena,
                                  Error *err)
{
    const char *to = entry->metadata_file;
    TRY(entry_find_by_uuid(source_inside(txn), entry->key.ref, entry->uuid, arena, entry, err));
    if (!text_equal(entry->metadata_file, from))
        return FAIL(err, ERR_CONFLICT, "Cannot commit: it was changed or dropped meanwhile");
    entry->metadata_file = to;
    return text_equal(from, to) ? OK : version_put(txn, entry, err);
}

Status entry_move_pointer(Txn *txn, int64_t ref, const char *uuid, const char *from, const char *to,
                          const int64_t *snapshot_id, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(txn_query(
        txn,
        SQL("UPDATE entries SET metadata_file = $1, origin_ref = NULL, origin_version = NULL"
            " WHERE uuid = $2 AND ref = $3 AND metadata_file = $4"
            " AND version + 0 = (SELECT version FROM refs WHERE id = $3)" // As in COVERS.
            " RETURNING namespace, kind, name",
            db_text(to), db_text(uuid), db_int(ref), db_text(from)),
        &scratch, &rows, err));
    Entry entry = {.key.ref = ref, .uuid = uuid, .metadata_file = to};
    if (rows.count)
        entry.key =
            (EntryKey){ref, rows.items[0][0].text, rows.items[0][1].text, rows.items[0][2].text};
    else
        TRY(move_shared_pointer(txn, &entry, from, &scratch, err));
    JournalItem item = item_of("commit", &entry);
    item.snapshot_id = snapshot_id;
    return text_equal(from, to) ? OK : journal_record(txn, &item, err);
}

Status entry_set_origin(Txn *txn, int64_t ref, const char *uuid, bool adopted, int64_t created_ms,
                        Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Entry entry;
    TRY(entry_find_by_uuid(source_inside(txn), ref, uuid, &scratch, &entry, err));
    if (!entry.found || (entry.adopted == adopted && entry.created_ms == created_ms))
        return OK;
    entry.adopted = adopted;
    entry.created_ms = created_ms;
    return version_put(txn, &entry, err);
}

Status catalog_ride(const Catalog *catalog, Txn *txn, const char *outcome, Error *err)
{
    const Rider *rider = catalog->rider;
    return rider ? rider->record(rider->context, txn, outcome, err) : OK;
}

Status catalog_commit(const Catalog *catalog, Txn *txn, const char *outcome, Error *err)
{
    TRY(catalog_ride(catalog, txn, outcome, err));
    return txn_commit(txn, err);
}
