#include "server/db/counters.h"

Status counter_next(Txn *txn, const char *name, int64_t *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(txn_query(txn,
                  SQL("INSERT INTO counters (name, last) VALUES ($1, 1)"
                      " ON CONFLICT (name) DO UPDATE SET last = counters.last + 1 RETURNING last",
                      db_text(name)),
                  &scratch, &rows, err));
    *out = rows.items[0][0].integer;
    return OK;
}
