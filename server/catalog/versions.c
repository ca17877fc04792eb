#include "server/catalog/versions.h"

#include "base/clock.h"
#include "base/text.h"
#include "server/catalog/layers.h"
#include "server/catalog/locations.h"
#include "server/catalog/policy.h"

// A row that is marked as removed has a kind of its own, and its identity for a name.
#define KIND_REMOVED "removed"
#define MARK_DROPPED 1
#define MARK_PURGED 2

#define ALL_COLUMNS "ref, version, " ENTRY_COLUMNS
#define PAST_COLUMNS ALL_COLUMNS ", origin_ref, origin_version"
#define MOVE_TO_PAST(until)                                                                        \
    "INSERT INTO past_entries (" PAST_COLUMNS ", until_version)"                                   \
    " SELECT " PAST_COLUMNS ", (SELECT " until                                                     \
    " FROM refs WHERE id = $1) FROM entries e WHERE ref = $1"

Entry version_from_row(int64_t ref, const DbValue *row)
{
    return (Entry){.key = {ref, row[0].text, row[7].text, row[1].text},
                   .found = !row[8].integer,
                   .created_ms = row[2].integer,
                   .properties = row[3].text,
                   .uuid = text_equal(row[7].text, ENTRY_NAMESPACE) ? NULL : row[4].text,
                   .metadata_file = row[5].text,
                   .adopted = row[6].integer != 0,
                   .was_purged = row[8].integer == MARK_PURGED};
}

// ---- Writing ----

static Status insert_row(Txn *txn, const Entry *entry, const char *identity, int64_t mark,
                         Error *err)
{
    const EntryKey key = entry->key;
    int64_t added;
    TRY(txn_execute(txn,
                    SQL("INSERT INTO entries (" ALL_COLUMNS ")"
                        " SELECT id, version, $2, $3, $4, $5, $6, $7, $8, $9, $10 FROM refs"
                        " WHERE id = $1 AND type = 'branch'",
                        db_int(key.ref), db_text(key.namespace), db_text(key.name),
                        db_int(entry->created_ms), db_text(entry->properties), db_text(identity),
                        db_text(entry->metadata_file), db_int(entry->adopted), db_text(key.kind),
                        db_int(mark)),
                    &added, err));
    return added ? OK : FAIL(err, ERR_INVALID, "The catalog ref is a tag, or has been deleted");
}

static Status insert_mark(Txn *txn, int64_t ref, const char *identity, int64_t mark, Error *err)
{
    return insert_row(txn, &(Entry){.key = {ref, "", KIND_REMOVED, identity}}, identity, mark, err);
}

static Status end_row(Txn *txn, int64_t ref, const char *identity, Error *err)
{
    const DbValue id = db_int(ref), uuid = db_text(identity);
    TRY(txn_execute(txn, SQL(MOVE_TO_PAST("version") " AND uuid = $2 AND" IS_FROZEN, id, uuid),
                    NULL, err));
    return txn_execute(txn, SQL("DELETE FROM entries WHERE ref = $1 AND uuid = $2", id, uuid), NULL,
                       err);
}

Status version_put(Txn *txn, const Entry *entry, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *identity = entry_identity(entry, &scratch);
    TRY(end_row(txn, entry->key.ref, identity, err));
    return insert_row(txn, entry, identity, 0, err);
}

Status version_add(Txn *txn, const Entry *entry, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    return entry->key.ref == MAIN_REF // Which has no mark to replace.
               ? insert_row(txn, entry, entry_identity(entry, &scratch), 0, err)
               : version_put(txn, entry, err);
}

Status version_hide(Txn *txn, const Entry *entry, Error *err)
{
    TRY(end_row(txn, entry->key.ref, entry->uuid, err));
    return insert_mark(txn, entry->key.ref, entry->uuid, MARK_DROPPED, err);
}

// With the last row go the marks, which then hide nothing.
static Status find_if_gone(Txn *txn, const char *identity, bool *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const DbValue uuid = db_text(identity);
    DbRows rows;
    TRY(txn_query(txn,
                  SQL("SELECT removed FROM entries WHERE uuid = $1 UNION ALL"
                      " SELECT removed FROM past_entries WHERE uuid = $1 ORDER BY 1 LIMIT 1",
                      uuid),
                  &scratch, &rows, err));
    *out = !rows.count || rows.items[0][0].integer;
    if (*out)
        TRY(txn_execute(txn, SQL("DELETE FROM main_drops WHERE uuid = $1", uuid), NULL, err));
    if (!rows.count || !*out)
        return OK;
    TRY(txn_execute(txn, SQL("DELETE FROM entries WHERE uuid = $1", uuid), NULL, err));
    return txn_execute(txn, SQL("DELETE FROM past_entries WHERE uuid = $1", uuid), NULL, err);
}

static Status note_mains_drop(Txn *txn, const char *identity, const char *namespace, Error *err)
{
    return txn_execute(txn,
                       SQL("INSERT INTO main_drops (uuid, version, namespace, dropped_ms)"
                           " SELECT $1, version, $2, $3 FROM refs WHERE id = 1"
                           " ON CONFLICT (uuid, version) DO UPDATE"
                           " SET namespace = excluded.namespace, dropped_ms = excluded.dropped_ms,"
                           " origin_ref = NULL, origin_version = NULL",
                           db_text(identity), db_text(namespace), db_int(clock_now_ms())),
                       NULL, err);
}

Status version_remove(Txn *txn, const Entry *entry, bool purge, bool *out_is_last, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *identity = entry_identity(entry, &scratch);
    TRY(end_row(txn, entry->key.ref, identity, err));
    TRY(find_if_gone(txn, identity, out_is_last, err));
    if (*out_is_last)
        return OK;
    return entry->key.ref == MAIN_REF ? note_mains_drop(txn, identity, entry->key.namespace, err)
                                      : insert_mark(txn, entry->key.ref, identity,
                                                    purge ? MARK_PURGED : MARK_DROPPED, err);
}

// ---- Letting go ----

static Status release_table(const Catalog *catalog, Txn *txn, const Entry *entry, bool is_last,
                            Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows refs;
    for (size_t i = 0; i < catalog->listener_count; i++)
        if (catalog->listeners[i].release)
            TRY(catalog->listeners[i].release(txn, entry->uuid, entry->metadata_file, is_last,
                                              err));
    TRY(txn_query(txn, SQL("SELECT ref FROM entries WHERE uuid = $1", db_text(entry->uuid)),
                  &scratch, &refs, err));
    for (size_t i = 0; i < refs.count; i++)
        TRY(policy_announce(catalog, txn, refs.items[i][0].integer, entry->uuid, err));
    return OK;
}

static Status release(const Catalog *catalog, Txn *txn, const Entry *entry, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    bool is_last;
    TRY(find_if_gone(txn, entry_identity(entry, &scratch), &is_last, err));
    if (text_equal(entry->key.kind, ENTRY_TABLE))
        TRY(release_table(catalog, txn, entry, is_last, err));
    if (!is_last || !entry->uuid)
        return OK;
    TRY(locations_release(txn, entry->uuid, err));
    return catalog_forget(catalog, txn, NULL, entry->uuid, err);
}

// Of the past rows that a layer covered, deletes those that no ref sees any longer.
static Status collect(const Catalog *catalog, Txn *txn, int64_t layer, int64_t through, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(txn_query(
        txn,
        SQL("DELETE FROM past_entries AS e"
            " WHERE ref = $1 AND until_version > $2 AND version <= $2 AND NOT EXISTS"
            " (SELECT 1 FROM layers l WHERE " COVERS_PAST("l", "e") " AND" IS_UPPERMOST ")"
                                                                    " RETURNING " ENTRY_COLUMNS,
            db_int(layer), db_int(through)),
        &scratch, &rows, err));
    for (size_t i = 0; i < rows.count; i++) {
        const Entry entry = version_from_row(layer, rows.items[i]);
        if (entry.found)
            TRY(release(catalog, txn, &entry, err));
    }
    return OK;
}

Status versions_let_go(const Catalog *catalog, Txn *txn, int64_t ref, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const DbValue id = db_int(ref);
    DbRows layers;
    TRY(txn_execute(txn, SQL(MOVE_TO_PAST("version + 1"), id), NULL, err));
    TRY(txn_execute(txn, SQL("DELETE FROM entries WHERE ref = $1", id), NULL, err));
    TRY(txn_query(txn,
                  SQL("DELETE FROM layers WHERE ref = $1 RETURNING layer, CASE WHEN layer = $1"
                      " THEN (SELECT version FROM refs WHERE id = $1) ELSE through END",
                      id),
                  &scratch, &layers, err));
    for (size_t i = 0; i < layers.count; i++)
        TRY(collect(catalog, txn, layers.items[i][0].integer, layers.items[i][1].integer, err));
    // Those of what main has brought back.
    return txn_execute(txn,
                       SQL_PLAIN("DELETE FROM main_drops WHERE NOT EXISTS (SELECT 1 FROM layers)"),
                       NULL, err);
}

// ---- Asking ----

Status versions_add_unshared(Source source, int64_t ref, int64_t other, Arena *arena,
                             Map *identities, Error *err)
{
    DbRows spans; // Of each layer, the versions that one ref sees and the other does not.
    TRY(source_query(source,
                     SQL("SELECT layer, CASE WHEN count(*) = 2 THEN min(through) ELSE 0 END,"
                         " max(through) FROM (SELECT layer, through FROM layers"
                         " WHERE ref IN ($1, $2) UNION ALL SELECT 1, $3 WHERE 1 IN ($1, $2)) seen"
                         " GROUP BY layer",
                         db_int(ref), db_int(other), db_int(INT64_MAX)),
                     arena, &spans, err));
    for (size_t i = 0; i < spans.count; i++) {
        const DbValue *span = spans.items[i];
        Strings some = {0};
        if (span[1].integer < span[2].integer)
            TRY(source_texts(
                source,
                SQL("SELECT uuid FROM entries WHERE ref = $1 AND version > $2 AND version <= $3"
                    " UNION ALL SELECT uuid FROM past_entries WHERE ref = $1 AND until_version > $2"
                    " AND version <= $3 AND (version > $2 OR until_version <= $3)",
                    span[0], span[1], span[2]),
                arena, &some, err));
        for (size_t j = 0; j < some.count; j++)
            map_entry(identities, bytes_of(some.items[j]), arena);
    }
    return OK;
}

Status versions_list_files(Source source, const Table *own, Arena *arena, Strings *out, Error *err)
{
    return source_texts(
        source,
        SQL("SELECT metadata_file FROM (SELECT metadata_file, $4 AS until_version"
            " FROM entries e WHERE uuid = $1"
            " AND (ref <> $2 OR metadata_file <> $3 OR" IS_FROZEN ") UNION ALL"
            " SELECT metadata_file, until_version FROM past_entries WHERE uuid = $1)"
            " held WHERE metadata_file IS NOT NULL"
            " GROUP BY metadata_file ORDER BY max(until_version) DESC",
            db_text(own->metadata->uuid), db_int(own->name.ref), db_text(own->metadata->file),
            db_int(INT64_MAX)),
        arena, out, err);
}

Status versions_other_branch_has(Source source, int64_t ref, const char *uuid, bool *out,
                                 Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(source_query(
        source,
        SQL("SELECT 1 FROM entries WHERE uuid = $2 AND ref = 1 AND ref <> $1 UNION "
            "ALL " SELECT_SEEN(
                "1", "e.uuid = $2 AND e.removed = 0 AND l.ref IN"
                     " (SELECT id FROM refs WHERE type = 'branch' AND id <> $1)") " LIMIT 1",
            db_int(ref), db_text(uuid)),
        &scratch, &rows, err));
    *out = rows.count > 0;
    return OK;
}

Status versions_list_written(Source source, int64_t ref, Arena *arena, Strings *out, Error *err)
{
    return source_texts(source,
                        SQL("SELECT uuid FROM entries WHERE ref = $1 AND kind = $2", db_int(ref),
                            db_text(ENTRY_TABLE)),
                        arena, out, err);
}

Status versions_list_beyond_main(Source source, int64_t ref, Arena *arena, Strings *out, Error *err)
{
    return source_texts(
        source,
        SQL(SELECT_SEEN("e.uuid", "l.ref = $1 AND l.layer <> 1 AND e.kind = $2 AND NOT EXISTS"
                                  " (SELECT 1 FROM entries o WHERE o.uuid = e.uuid AND o.ref = 1)"),
            db_int(ref), db_text(ENTRY_TABLE)),
        arena, out, err);
}
