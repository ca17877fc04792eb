// Receipts for requests that carried an Idempotency-Key. One lands in the same transaction as the
// request's effect, so a resend finds it exactly when the first try landed. Safe from any thread.
#pragma once
#include "base/clock.h"
#include "server/db/db.h"

#define RECEIPT_LIFETIME_MS DAY_MS

typedef struct Receipt {
    const char *key;
    const char *fingerprint; // Of the request.
    const char *reply;       // Or NULL.
} Receipt;

const char *receipt_fingerprint(Bytes request, Arena *arena);

const char *receipt_scope_of_table(int64_t ref, const char *table_uuid, Arena *arena);

// `scope` is that of the table that rows went to, or a word for a group of routes.
MUST_USE Status receipt_record(Txn *txn, const char *scope, const Receipt *receipt, int64_t time_ms,
                               Error *err);
// The same, but ERR_UNAVAILABLE if the key has one already.
MUST_USE Status receipt_record_first(Txn *txn, const char *scope, const Receipt *receipt,
                                     int64_t time_ms, Error *err);
// *out, in `arena`, is NULL when the key is new.
MUST_USE Status receipt_find(Db *db, const char *scope, const char *key, Arena *arena,
                             const Receipt **out, Error *err);
// ERR_INVALID when the receipt is for another request than this one.
MUST_USE Status receipt_check(const Receipt *receipt, const char *fingerprint, Error *err);

MUST_USE Status receipts_prune(Db *db, int64_t now_ms, Error *err);
