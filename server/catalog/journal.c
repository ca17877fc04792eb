#include "server/catalog/journal.h"

#include "server/db/counters.h"

#include <inttypes.h>

#define SELECT_ITEMS                                                                               \
    "SELECT id, time_ms, action, kind, namespace, name, old_namespace, old_name, uuid,"            \
    " metadata_file, snapshot_id FROM journal"
#define BACK_FROM " AND id <= $2 ORDER BY id DESC LIMIT $3"

Status journal_record(Txn *txn, const JournalItem *item, Error *err)
{
    int64_t id;
    TRY(counter_next(txn, "journal", &id, err));
    return txn_execute(
        txn,
        SQL("INSERT INTO journal (id, time_ms, action, kind, ref, namespace, name, old_namespace,"
            " old_name, uuid, metadata_file, snapshot_id)"
            " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
            db_int(id), db_int(clock_now_ms()), db_text(item->action), db_text(item->kind),
            db_int(item->name.ref), db_text(item->name.namespace), db_text(item->name.name),
            db_text(item->old_namespace), db_text(item->old_name), db_text(item->uuid),
            db_text(item->metadata_file),
            item->snapshot_id ? db_int(*item->snapshot_id) : db_text(NULL)),
        NULL, err);
}

Status journal_bounds(Db *db, JournalBounds *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(db_read(db,
                SQL_PLAIN("SELECT COALESCE((SELECT min(id) - 1 FROM journal), last), last"
                          " FROM counters WHERE name = 'journal'"),
                &scratch, &rows, err)); // It is empty after a recovery.
    *out = rows.count ? (JournalBounds){rows.items[0][0].integer, rows.items[0][1].integer}
                      : (JournalBounds){0};
    return OK;
}

static JournalItem item_from_row(int64_t ref, const DbValue *row)
{
    return (JournalItem){.id = row[0].integer,
                         .time_ms = row[1].integer,
                         .action = row[2].text,
                         .kind = row[3].text,
                         .name = {ref, row[4].text, row[5].text},
                         .old_namespace = row[6].text,
                         .old_name = row[7].text,
                         .uuid = row[8].text,
                         .metadata_file = row[9].text,
                         .snapshot_id = row[10].kind == DB_INTEGER ? &row[10].integer : NULL};
}

Status journal_read(Db *db, int64_t ref, int64_t cursor, int64_t limit, Arena *arena,
                    JournalPage *out, Error *err)
{
    JournalBounds bounds;
    TRY(journal_bounds(db, &bounds, err));
    if (cursor > bounds.current)
        return FAIL(err, ERR_INVALID, "Cursor %" PRId64 " lies ahead of this catalog's, %" PRId64,
                    cursor, bounds.current);
    *out = (JournalPage){.cursor = bounds.current};
    if (cursor == bounds.current)
        return OK;

    DbRows rows;
    TRY(db_read(db,
                SQL(SELECT_ITEMS " WHERE id > $1 AND id <= $2 AND ref = $3 ORDER BY id LIMIT $4",
                    db_int(cursor), db_int(bounds.current), db_int(ref), db_int(limit)),
                arena, &rows, err));
    TRY(journal_bounds(db, &bounds, err)); // Afterwards, so that no pruning can come between.
    if (cursor < bounds.earliest)
        return FAIL(err, ERR_GONE,
                    "Events after cursor %" PRId64 " have expired. The earliest cursor is %" PRId64,
                    cursor, bounds.earliest);
    for (size_t i = 0; i < rows.count; i++)
        VEC_PUSH(arena, out->items, item_from_row(ref, rows.items[i]));
    if (rows.count && (int64_t)rows.count == limit)
        out->cursor = rows.items[rows.count - 1][0].integer;
    return OK;
}

Status journal_read_back(Db *db, int64_t ref, int64_t below_id, int64_t limit, Arena *arena,
                         JournalPage *out, Error *err)
{
    DbRows layers;
    TRY(db_read(db,
                SQL("SELECT $1, $2 UNION ALL SELECT layer, through FROM layers"
                    " WHERE ref = $1 AND layer <> $1 ORDER BY 1 DESC",
                    db_int(ref), db_int(INT64_MAX)),
                arena, &layers, err));
    *out = (JournalPage){0};
    for (size_t i = 0; i < layers.count && (int64_t)out->items.count < limit; i++) {
        const int64_t layer = layers.items[i][0].integer;
        DbRows rows;
        TRY(db_read(db,
                    SQL(layer == MAIN_REF ? SELECT_ITEMS " WHERE ref = $1" BACK_FROM
                                          : SELECT_ITEMS " WHERE ref = $1 AND ref <> 1" BACK_FROM,
                        db_int(layer), db_int(MIN(below_id - 1, layers.items[i][1].integer)),
                        db_int(limit - (int64_t)out->items.count)),
                    arena, &rows, err));
        for (size_t j = 0; j < rows.count; j++)
            VEC_PUSH(arena, out->items, item_from_row(layer, rows.items[j]));
    }
    return OK;
}

// Only from the start, and never the newest item: the bounds depend on both.
Status journal_prune(Db *db, int64_t now_ms, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(db, &txn, err));
    TRY(txn_execute(&txn, SQL_PLAIN("UPDATE refs SET head = " JOURNAL_HEAD), NULL, err));
    TRY(txn_execute(&txn,
                    SQL("DELETE FROM journal WHERE id < COALESCE("
                        "(SELECT id FROM journal WHERE time_ms >= $1 ORDER BY id LIMIT 1),"
                        " (SELECT max(id) FROM journal))",
                        db_int(now_ms - JOURNAL_LIFETIME_MS)),
                    NULL, err));
    return txn_commit(&txn, err);
}
