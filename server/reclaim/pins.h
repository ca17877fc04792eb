// The files that archived snapshots keep, so that cleaning need not read those snapshots. What the
// archive reaches is what its newest snapshot reaches, and the pins. A pin has the position of the
// last snapshot that needs its file, and joins the queue when that expires.
// Only server/reclaim uses this. Locations are canonical.
#pragma once
#include "server/reclaim/queue.h"

typedef struct Pin {
    const char *location; // Of a file outside the table, only the last step.
    int64_t position;
} Pin;

typedef VEC(Pin) Pins;

MUST_USE Status pin_add(Txn *txn, const Table *table, Pin pin, Error *err);
MUST_USE Status pin_exists(Txn *txn, const char *table_uuid, const char *location, bool *out,
                           Error *err);

// Whether a pin beyond `position` keeps the file, or it was queued after `settled_ms`. One query,
// so that a pin on its way to the queue is seen in one or the other.
MUST_USE Status pin_spares(Db *db, const Table *table, const char *location, int64_t position,
                           int64_t settled_ms, bool *out, Error *err);

// In order of location, a page at a time. A pin is borrowed for the call.
typedef Status (*PinVisitor)(void *context, Pin pin, Error *err);
MUST_USE Status pins_visit(Db *db, const Table *table, PinVisitor visit, void *context, Error *err);

// Moves the pins up to this position to the queue.
MUST_USE Status pins_release(Txn *txn, const Table *table, int64_t position, int64_t now_ms,
                             Error *err);
MUST_USE Status pins_forget(Txn *txn, int64_t ref, const char *table_uuid, Error *err);
