#include "server/commit/coordinator.h"

#include "base/lock.h"
#include "base/random.h"
#include "base/text.h"
#include "storage/iceberg/update.h"

#include <stdlib.h>
#include <sys/queue.h>

#define SWAP_TRIES_MAX 50
#define GROUP_SIZE_MAX 64

// A proposal in a queue. It lives on the stack of its caller, who sleeps until `turn`.
typedef struct Waiter {
    STAILQ_ENTRY(Waiter) link;
    Proposal proposal;
    Arena *arena;
    Table *out;
    Error *err;
    Status status;
    bool refused; // For good: it is left out of further tries.
    bool done;
    pthread_cond_t turn;
} Waiter;

// Exists while a table has commits under way. The first waiter commits for a group of them.
typedef struct Queue {
    LIST_ENTRY(Queue) link;
    int64_t ref;
    char *uuid;
    STAILQ_HEAD(, Waiter) waiters;
} Queue;

struct Coordinator {
    Catalog *catalog;
    WasteListener waste;
    pthread_mutex_t mutex;
    LIST_HEAD(, Queue) queues;
};

typedef struct Group {
    Waiter *waiters[GROUP_SIZE_MAX];
    size_t count;
} Group;

static Status forget_dropped(void *unused, Txn *txn, const TableEvent *event, Error *err)
{
    (void)unused;
    return event->after ? OK : timeline_forget(txn, event->ref, event->uuid, err);
}

Coordinator *coordinator_open(Catalog *catalog)
{
    Coordinator *coordinator = heap_alloc(1, sizeof *coordinator);
    coordinator->catalog = catalog;
    pthread_mutex_init(&coordinator->mutex, NULL);
    catalog_subscribe(catalog, (CatalogListener){.record = forget_dropped});
    return coordinator;
}

void coordinator_close(Coordinator *coordinator)
{
    if (coordinator)
        pthread_mutex_destroy(&coordinator->mutex);
    free(coordinator);
}

void coordinator_subscribe(Coordinator *coordinator, WasteListener listener)
{
    coordinator->waste = listener;
}

Catalog *coordinator_catalog(const Coordinator *coordinator)
{
    return coordinator->catalog;
}

static void discard_written(const Coordinator *coordinator, Draft *draft, size_t keep)
{
    if (draft->written.count > keep && coordinator->waste.discard)
        coordinator->waste.discard(
            coordinator->waste.context, draft->table->metadata->uuid,
            (Strings){.items = draft->written.items + keep, .count = draft->written.count - keep});
    draft->written.count = keep;
}

static void apply_proposal(const Coordinator *coordinator, Waiter *waiter, Draft *draft)
{
    const Draft before = *draft;
    waiter->status = waiter->proposal.apply(waiter->proposal.context, draft, waiter->err);
    if (waiter->status == OK)
        return;
    if (waiter->status == ERR_OUTCOME_UNKNOWN)
        waiter->status = ERR_IO; // A file may exist, but nothing will point at it.
    draft->metadata = before.metadata;
    draft->events.count = before.events.count;
    draft->receipts.count = before.receipts.count;
    discard_written(coordinator, draft, before.written.count);
}

// ERR_CONFLICT asks for another try.
static Status record_and_swap(const Group *group, const Draft *draft, Error *err)
{
    const Table *table = draft->table;
    const char *uuid = table->metadata->uuid;
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(draft->catalog->db, &txn, err));
    for (size_t i = 0; i < group->count; i++) {
        Waiter *waiter = group->waiters[i];
        if (waiter->status != OK || !waiter->proposal.record)
            continue;
        waiter->status = waiter->proposal.record(waiter->proposal.context, &txn, waiter->err);
        waiter->refused = waiter->status != OK;
        if (waiter->refused)
            return FAIL(err, ERR_CONFLICT, "a commit in the same group was withdrawn");
    }
    for (size_t i = 0; i < draft->events.count; i++)
        TRY(timeline_record(&txn, table->name.ref, uuid, draft->now_ms, &draft->events.items[i],
                            err));
    for (size_t i = 0; i < draft->receipts.count; i++)
        TRY(receipt_record(&txn, uuid, &draft->receipts.items[i], draft->now_ms, err));
    return draft->metadata == table->metadata
               ? txn_commit(&txn, err)
               : catalog_swap(draft->catalog, &txn, table, draft->metadata, err);
}

static Status publish(const Group *group, Draft *draft, Error *err)
{
    if (draft->metadata == draft->table->metadata)
        return draft->receipts.count ? record_and_swap(group, draft, err) : OK;
    draft->metadata = metadata_seal(draft->metadata, draft->table->metadata, draft->arena);
    VEC_PUSH(draft->arena, draft->written, draft->metadata->file);
    const Status saved = metadata_save(draft->catalog->storage.store, draft->metadata, err);
    if (saved != OK) // Whatever became of the file, the pointer has not moved.
        return saved == ERR_OUTCOME_UNKNOWN || saved == ERR_EXISTS ? ERR_IO : saved;
    return record_and_swap(group, draft, err);
}

static void hand_over(const Draft *draft, const Waiter *waiter)
{
    const TableName *name = &draft->table->name;
    *waiter->out = (Table){.name = {name->ref, arena_strdup(waiter->arena, name->namespace),
                                    arena_strdup(waiter->arena, name->name)},
                           .metadata = shared_hold(draft->metadata, waiter->arena),
                           .adopted = draft->table->adopted,
                           .created_ms = draft->table->created_ms};
}

static Status try_group(const Coordinator *coordinator, const Queue *queue, const Group *group,
                        Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    Table table;
    TRY(catalog_load_table_by_uuid(coordinator->catalog, queue->ref, queue->uuid, &arena, &table,
                                   err));
    Draft draft = {.catalog = coordinator->catalog,
                   .table = &table,
                   .metadata = table.metadata,
                   .now_ms = clock_now_ms(),
                   .arena = &arena};
    for (size_t i = 0; i < group->count; i++) {
        if (!group->waiters[i]->refused)
            apply_proposal(coordinator, group->waiters[i], &draft);
    }

    const Status status = publish(group, &draft, err);
    if (status != OK && status != ERR_OUTCOME_UNKNOWN)
        discard_written(coordinator, &draft, 0);
    for (size_t i = 0; status == OK && i < group->count; i++) {
        if (group->waiters[i]->status == OK && group->waiters[i]->out)
            hand_over(&draft, group->waiters[i]);
    }
    return status;
}

static void commit_group(const Coordinator *coordinator, const Queue *queue, const Group *group)
{
    Error err;
    Status status = try_group(coordinator, queue, group, &err);
    for (int64_t tries = 1; status == ERR_CONFLICT && tries < SWAP_TRIES_MAX; tries++) {
        clock_sleep_ms(random_id() % (2 * tries));
        status = try_group(coordinator, queue, group, &err);
    }
    // All were judged against a draft that did not land, and so all share its failure. One of them
    // may be the resend of a commit that did, and must not be told that it never will.
    if (status != OK && group->count > 1 && status != ERR_NO_TABLE && status != ERR_OUTCOME_UNKNOWN)
        status = ERR_UNAVAILABLE;
    for (size_t i = 0; status != OK && i < group->count; i++) {
        Waiter *waiter = group->waiters[i];
        if (!waiter->refused) {
            waiter->status = status;
            *waiter->err = err;
        }
    }
}

static Queue *queue_for(Coordinator *coordinator, int64_t ref, const char *uuid)
{
    for (Queue *queue = LIST_FIRST(&coordinator->queues); queue; queue = LIST_NEXT(queue, link)) {
        if (queue->ref == ref && text_equal(queue->uuid, uuid))
            return queue;
    }
    Queue *queue = heap_alloc(1, sizeof *queue + strlen(uuid) + 1);
    *queue = (Queue){.ref = ref, .uuid = memcpy(queue + 1, uuid, strlen(uuid) + 1)};
    STAILQ_INIT(&queue->waiters);
    LIST_INSERT_HEAD(&coordinator->queues, queue, link);
    return queue;
}

// Returns the queue when the waiter has reached its front, or NULL when another committed for it.
static Queue *wait_for_turn(Coordinator *coordinator, int64_t ref, const char *uuid, Waiter *waiter,
                            Group *out)
{
    LOCKED(&coordinator->mutex);
    Queue *queue = queue_for(coordinator, ref, uuid);
    STAILQ_INSERT_TAIL(&queue->waiters, waiter, link);
    while (!waiter->done && STAILQ_FIRST(&queue->waiters) != waiter)
        pthread_cond_wait(&waiter->turn, &coordinator->mutex);
    if (waiter->done)
        return NULL;
    for (Waiter *next = waiter; next && out->count < GROUP_SIZE_MAX; next = STAILQ_NEXT(next, link))
        out->waiters[out->count++] = next;
    return queue;
}

static void end_turn(Coordinator *coordinator, Queue *queue, const Group *group)
{
    LOCKED(&coordinator->mutex);
    for (size_t i = 0; i < group->count; i++) {
        STAILQ_REMOVE_HEAD(&queue->waiters, link);
        group->waiters[i]->done = true;
        pthread_cond_signal(&group->waiters[i]->turn);
    }
    if (!STAILQ_EMPTY(&queue->waiters)) {
        pthread_cond_signal(&STAILQ_FIRST(&queue->waiters)->turn);
    } else {
        LIST_REMOVE(queue, link);
        free(queue);
    }
}

Status commit_propose(Coordinator *coordinator, int64_t ref, const char *table_uuid,
                      Proposal proposal, Arena *arena, Table *out, Error *err)
{
    Waiter waiter = {.proposal = proposal, .arena = arena, .out = out, .err = err};
    pthread_cond_init(&waiter.turn, NULL);
    Group group = {0};
    Queue *queue = wait_for_turn(coordinator, ref, table_uuid, &waiter, &group);
    if (queue) {
        commit_group(coordinator, queue, &group);
        end_turn(coordinator, queue, &group);
    }
    pthread_cond_destroy(&waiter.turn);
    return waiter.status;
}
