#include "server/commit/passengers.h"

#include "base/lock.h"
#include "base/text.h"

#include <stdlib.h>

struct Passengers {
    pthread_mutex_t mutex; // Also guards each passenger's flags.
    pthread_cond_t set_down;
    LIST_HEAD(, Passenger) waiting;
};

Passengers *passengers_open(void)
{
    Passengers *passengers = heap_alloc(1, sizeof *passengers);
    pthread_mutex_init(&passengers->mutex, NULL);
    pthread_cond_init(&passengers->set_down, NULL);
    return passengers;
}

void passengers_close(Passengers *passengers)
{
    if (!passengers)
        return;
    pthread_cond_destroy(&passengers->set_down);
    pthread_mutex_destroy(&passengers->mutex);
    free(passengers);
}

void passengers_offer(Passengers *passengers, Passenger *passenger)
{
    LOCKED(&passengers->mutex);
    if (!passenger->is_listed)
        LIST_INSERT_HEAD(&passengers->waiting, passenger, link);
    passenger->is_listed = true;
}

bool passengers_has_arrived(Passengers *passengers, const Passenger *passenger)
{
    LOCKED(&passengers->mutex);
    return passenger->has_arrived;
}

bool passengers_withdraw(Passengers *passengers, Passenger *passenger)
{
    LOCKED(&passengers->mutex);
    if (passenger->is_listed)
        LIST_REMOVE(passenger, link);
    passenger->is_listed = false;
    while (passenger->is_aboard)
        pthread_cond_wait(&passengers->set_down, &passengers->mutex);
    return passenger->has_arrived;
}

size_t passengers_board(Passengers *passengers, int64_t ref, const char *table_uuid,
                        Passenger **out, size_t capacity)
{
    LOCKED(&passengers->mutex);
    size_t count = 0;
    for (Passenger *next = LIST_FIRST(&passengers->waiting); next && count < capacity;
         next = LIST_NEXT(next, link)) {
        if (!next->has_arrived && next->ref == ref && text_equal(next->table_uuid, table_uuid)) {
            next->is_aboard = true;
            out[count++] = next;
        }
    }
    return count;
}

void passengers_set_down(Passengers *passengers, Passenger *passenger, bool has_arrived)
{
    LOCKED(&passengers->mutex);
    passenger->is_aboard = false;
    passenger->has_arrived = has_arrived;
    pthread_cond_broadcast(&passengers->set_down);
}
