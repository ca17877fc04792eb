// Ids that rise in the order of their transactions, and are never given out twice.
#pragma once
#include "server/db/db.h"

MUST_USE Status counter_next(Txn *txn, const char *name, int64_t *out, Error *err); // From 1.
