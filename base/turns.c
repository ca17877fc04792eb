#include "base/turns.h"

#include "base/lock.h"

#include <stdlib.h>
#include <sys/queue.h>

// Lives on the stack of its caller, or in a Hold.
typedef struct Waiter {
    STAILQ_ENTRY(Waiter) link;
    void *item; // NULL for a turn that is held.
    size_t line_max;
    bool served, refused;
    pthread_cond_t woken;
} Waiter;

// Exists while it has waiters.
typedef struct Queue {
    LIST_ENTRY(Queue) link;
    STAILQ_HEAD(, Waiter) waiters;
    size_t count, key_size;
    uint8_t key[];
} Queue;

struct Turns {
    TurnRules rules;
    pthread_mutex_t mutex;
    LIST_HEAD(, Queue) queues;
};

Turns *turns_open(TurnRules rules)
{
    Turns *turns = heap_alloc(1, sizeof *turns);
    turns->rules = rules;
    pthread_mutex_init(&turns->mutex, NULL);
    return turns;
}

void turns_close(Turns *turns)
{
    if (turns)
        pthread_mutex_destroy(&turns->mutex);
    free(turns);
}

static Queue *queue_for(Turns *turns, Bytes key)
{
    for (Queue *queue = LIST_FIRST(&turns->queues); queue; queue = LIST_NEXT(queue, link)) {
        if (bytes_equal(bytes_at(queue->key, queue->key_size), key))
            return queue;
    }
    Queue *queue = heap_alloc(1, sizeof *queue + key.size);
    queue->key_size = key.size;
    memcpy(queue->key, key.data, key.size);
    STAILQ_INIT(&queue->waiters);
    LIST_INSERT_HEAD(&turns->queues, queue, link);
    return queue;
}

// Returns the queue when the waiter has reached its front, or NULL when it is served or refused.
static Queue *wait_for_turn(Turns *turns, Bytes key, Waiter *waiter, void **items,
                            size_t *out_count)
{
    LOCKED(&turns->mutex);
    Queue *queue = queue_for(turns, key);
    waiter->refused = queue->count && queue->count >= waiter->line_max;
    if (waiter->refused)
        return NULL;
    queue->count++;
    STAILQ_INSERT_TAIL(&queue->waiters, waiter, link);
    while (!waiter->served && STAILQ_FIRST(&queue->waiters) != waiter)
        pthread_cond_wait(&waiter->woken, &turns->mutex);
    if (waiter->served)
        return NULL;
    size_t count = 0;
    for (Waiter *next = waiter; next && count < TURN_ITEMS_MAX; next = STAILQ_NEXT(next, link)) {
        if (count && (!waiter->item || !next->item))
            break;
        if (count && turns->rules.joins && !turns->rules.joins(items, count, next->item))
            break;
        items[count++] = next->item;
    }
    *out_count = count;
    return queue;
}

static void end_turn(Turns *turns, Queue *queue, size_t count)
{
    LOCKED(&turns->mutex);
    queue->count -= count;
    while (count-- > 0) {
        Waiter *waiter = STAILQ_FIRST(&queue->waiters);
        STAILQ_REMOVE_HEAD(&queue->waiters, link);
        waiter->served = true;
        pthread_cond_signal(&waiter->woken);
    }
    if (!STAILQ_EMPTY(&queue->waiters)) {
        pthread_cond_signal(&STAILQ_FIRST(&queue->waiters)->woken);
    } else {
        LIST_REMOVE(queue, link);
        free(queue);
    }
}

bool turns_take(Turns *turns, Bytes key, size_t line_max, void *item)
{
    Waiter waiter = {.item = item, .line_max = line_max};
    pthread_cond_init(&waiter.woken, NULL);
    void *items[TURN_ITEMS_MAX];
    size_t count;
    Queue *queue = wait_for_turn(turns, key, &waiter, items, &count);
    if (queue) {
        turns->rules.serve(turns->rules.context, items, count);
        end_turn(turns, queue, count);
    }
    pthread_cond_destroy(&waiter.woken);
    return !waiter.refused;
}

typedef struct Hold {
    Turns *turns;
    Queue *queue;
    Waiter waiter;
} Hold;

static void end_hold(void *handle)
{
    Hold *hold = handle;
    if (hold->queue)
        end_turn(hold->turns, hold->queue, 1);
    pthread_cond_destroy(&hold->waiter.woken);
}

bool turns_hold(Turns *turns, Bytes key, size_t line_max, Arena *arena)
{
    Hold *hold = ARENA_NEW(arena, Hold);
    void *items[TURN_ITEMS_MAX];
    size_t count;
    pthread_cond_init(&hold->waiter.woken, NULL);
    hold->turns = turns;
    hold->waiter.line_max = line_max;
    hold->queue = wait_for_turn(turns, key, &hold->waiter, items, &count);
    arena_defer(arena, end_hold, hold);
    return hold->queue;
}
