#include "server/timeline/receipts.h"

#include "base/text.h"
#include "server/catalog/catalog.h"

#include <inttypes.h>
#include <xxhash.h>

const char *receipt_fingerprint(Bytes request, Arena *arena)
{
    const XXH128_hash_t hash = XXH3_128bits(request.data, request.size);
    return arena_printf(arena, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

const char *receipt_scope_of_table(int64_t ref, const char *table_uuid, Arena *arena)
{
    return ref == MAIN_REF ? table_uuid : arena_printf(arena, "%s %" PRId64, table_uuid, ref);
}

static Status insert(Txn *txn, const char *scope, const Receipt *receipt, int64_t time_ms,
                     int64_t *out_added, Error *err)
{
    return txn_execute(txn,
                       SQL("INSERT INTO receipts (scope, request_key, fingerprint, reply, time_ms)"
                           " VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
                           db_text(scope), db_text(receipt->key), db_text(receipt->fingerprint),
                           db_text(receipt->reply), db_int(time_ms)),
                       out_added, err);
}

Status receipt_record(Txn *txn, const char *scope, const Receipt *receipt, int64_t time_ms,
                      Error *err)
{
    return insert(txn, scope, receipt, time_ms, NULL, err);
}

Status receipt_record_first(Txn *txn, const char *scope, const Receipt *receipt, int64_t time_ms,
                            Error *err)
{
    int64_t added;
    TRY(insert(txn, scope, receipt, time_ms, &added, err));
    if (!added)
        return FAIL(err, ERR_UNAVAILABLE, "another request with Idempotency-Key %.200s came first",
                    receipt->key);
    return OK;
}

Status receipt_find(Db *db, const char *scope, const char *key, Arena *arena, const Receipt **out,
                    Error *err)
{
    DbRows rows;
    TRY(db_read(db,
                SQL("SELECT fingerprint, reply FROM receipts WHERE scope = $1 AND request_key = $2",
                    db_text(scope), db_text(key)),
                arena, &rows, err));
    Receipt *receipt = rows.count ? ARENA_NEW(arena, Receipt) : NULL;
    if (receipt)
        *receipt = (Receipt){key, rows.items[0][0].text, rows.items[0][1].text};
    *out = receipt;
    return OK;
}

Status receipt_check(const Receipt *receipt, const char *fingerprint, Error *err)
{
    if (!text_equal(receipt->fingerprint, fingerprint))
        return FAIL(err, ERR_INVALID, "Idempotency-Key %.200s was used for a different request",
                    receipt->key);
    return OK;
}

Status receipts_prune(Db *db, int64_t now_ms, Error *err)
{
    return db_write(
        db, SQL("DELETE FROM receipts WHERE time_ms < $1", db_int(now_ms - RECEIPT_LIFETIME_MS)),
        NULL, err);
}
