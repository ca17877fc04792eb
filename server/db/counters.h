// Ids that rise in the order of their transactions, and are never given out twice.
#pragma once
#include "server/db/db.h"

MUST_USE Status counter_next(Txn *txn, const char *name, int64_t *out, Error *err); // From 1.

// For a query: the last that was given out, or 0.
#define COUNTER_LAST(name) "COALESCE((SELECT last FROM counters WHERE name = '" name "'), 0)"
