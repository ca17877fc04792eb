// Tables that were dropped with a request to delete their files. Only server/reclaim uses this.
#pragma once
#include "server/catalog/catalog.h"

// Remembers any dropped table (dropped.h), and queues all that a purged one reaches, unless its
// files may not be deleted.
MUST_USE Status purge_record(Txn *txn, const TableEvent *event, Error *err);

// When a table comes to keep files where a purge is waiting, the purge is called off and its queue
// becomes that table's, to be judged by what that table reaches. A purge that has begun makes the
// change ERR_UNAVAILABLE.
MUST_USE Status purge_give_way(Txn *txn, const TableEvent *event, Error *err);

// ERR_INVALID for a folder that lies in one that a purge will empty.
MUST_USE Status purge_check_clear(void *unused, Txn *txn, const char *folder, Error *err);

// Starts the wait of a table's purge anew, if it has one: its last readers may still be at work.
MUST_USE Status purge_wait_anew(Txn *txn, const char *table_uuid, bool *out_is_waiting, Error *err);
