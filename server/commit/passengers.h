// Proposals that wait, with no thread of their own, to land on top of an engine's commit in the
// same metadata version. The writer's reply then shows the new head, so it never meets the change.
// Threads may share a Passengers.
#pragma once
#include "server/commit/draft.h"

#include <sys/queue.h>

typedef struct Passengers Passengers;

// The caller fills the first three members, and keeps it in place until it is withdrawn.
typedef struct Passenger {
    int64_t ref;
    const char *table_uuid;
    Proposal proposal; // If `apply` fails, the writer lands alone and the passenger waits on.

    Status status; // Once it has arrived: OK, or ERR_OUTCOME_UNKNOWN.
    Error err;
    bool is_listed, is_aboard, has_arrived;
    LIST_ENTRY(Passenger) link;
} Passenger;

Passengers *passengers_open(void);
void passengers_close(Passengers *passengers); // Accepts NULL. None may be waiting.

void passengers_offer(Passengers *passengers, Passenger *passenger); // Twice does no harm.
bool passengers_has_arrived(Passengers *passengers, const Passenger *passenger);
// Waits out any commit that it is aboard, and returns whether it has arrived. It need not be
// listed.
bool passengers_withdraw(Passengers *passengers, Passenger *passenger);

// For the coordinator, in the table's turn: takes up to `capacity`, and must set each down again.
size_t passengers_board(Passengers *passengers, int64_t ref, const char *table_uuid,
                        Passenger **out, size_t capacity);
void passengers_set_down(Passengers *passengers, Passenger *passenger, bool has_arrived);
