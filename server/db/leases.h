// Leases say which process does a job, a purge or a stream. Threads may share a Leases.
//
// 1. A holder renews its leases four times a period. One that any other process has seen unrenewed
//    for a whole period, by its own steady clock, is ended. No two machines' clocks are compared.
// 2. A holder may not know that its lease has ended, so it writes only behind lease_fence(). A
// lease
//    that ends too early wastes work, and does no harm.
// 3. A process that holds none writes nothing.
#pragma once
#include "server/db/db.h"

#include <sys/queue.h>

typedef struct Leases Leases;

// `holder` names this process. Leases under that name are an earlier one's, and end at once.
MUST_USE Status leases_open(Db *db, const char *holder, int64_t period_ms, Leases **out,
                            Error *err);
void leases_close(Leases *leases);            // Accepts NULL. Every lease must have been let go.
int64_t leases_beat_ms(const Leases *leases); // The time between renewals.

// Zeroed but for the first three members. It must stay where it is until it is let go.
typedef struct Lease {
    // These run on another thread, and must be quick. The second may be NULL: it gives a note that
    // is stored with each renewal.
    void (*lost)(void *context);
    const char *(*describe)(void *context, Arena *arena);
    void *context;

    int64_t token; // Differs for each taking; 0 unless it is being renewed.
    LIST_ENTRY(Lease) link;
} Lease;

// These two are ERR_CONFLICT if the subject is held. The first must be followed by lease_let_go()
// however it and its transaction end; the second is a transaction of its own.
MUST_USE Status lease_take(Leases *leases, Txn *txn, const char *subject, Lease *lease, Error *err);
MUST_USE Status lease_acquire(Leases *leases, const char *subject, Lease *lease, Error *err);

// ERR_CANCELLED once the lease has ended.
MUST_USE Status lease_fence(Txn *txn, int64_t token, Error *err);

// Both stop the renewals, and accept a lease that is not held. The second also tries to end it now.
void lease_let_go(Leases *leases, Lease *lease);
void lease_release(Leases *leases, Lease *lease);

// *out lives in `arena`, and is NULL if nobody holds the subject or there is no note yet.
MUST_USE Status lease_read_note(Leases *leases, const char *subject, Arena *arena, const char **out,
                                Error *err);
