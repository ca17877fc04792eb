#include "server/commit/coordinator.h"

#include "base/random.h"
#include "base/turns.h"
#include "server/catalog/confinement.h"
#include "server/commit/engine.h"
#include "storage/iceberg/paimon_owner.h"

#include <assert.h>
#include <stdlib.h>

#define SWAP_TRIES_MAX 50
#define PASSENGERS_MAX 4

// A proposal that waits for the table's turn.
typedef struct Waiter {
    int64_t ref;
    const char *uuid;
    Proposal proposal;
    Arena *arena;
    Table *out;
    Error *err;
    Status status;
    bool refused; // For good: it is left out of further tries.
} Waiter;

struct Coordinator {
    Catalog *catalog;
    Indexes *indexes;
    size_t queue_max;
    WasteListener waste;
    Turns *turns;
    Passengers *passengers;
};

typedef struct Group {
    Waiter *waiters[TURN_ITEMS_MAX + PASSENGERS_MAX]; // The passengers come last.
    size_t count, passenger_count;
    Passenger *passengers[PASSENGERS_MAX];
    Waiter seats[PASSENGERS_MAX];
} Group;

static void commit_group(void *context, void *const *items, size_t count);

Coordinator *coordinator_open(Catalog *catalog, Indexes *indexes, size_t queue_max)
{
    Coordinator *coordinator = heap_alloc(1, sizeof *coordinator);
    coordinator->catalog = catalog;
    coordinator->indexes = indexes;
    coordinator->queue_max = queue_max;
    coordinator->turns = turns_open((TurnRules){.serve = commit_group, .context = coordinator});
    coordinator->passengers = passengers_open();
    timeline_subscribe(catalog);
    return coordinator;
}

void coordinator_close(Coordinator *coordinator)
{
    if (!coordinator)
        return;
    passengers_close(coordinator->passengers);
    turns_close(coordinator->turns);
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

Passengers *coordinator_passengers(const Coordinator *coordinator)
{
    return coordinator->passengers;
}

Indexes *coordinator_indexes(const Coordinator *coordinator)
{
    return coordinator->indexes;
}

size_t coordinator_queue_max(const Coordinator *coordinator)
{
    return coordinator->queue_max;
}

Status coordinator_start_draft(const Coordinator *coordinator, const Table *table, Arena *arena,
                               Draft *out, Error *err)
{
    Catalog *catalog = ARENA_NEW(arena, Catalog);
    *catalog = *coordinator->catalog;
    catalog->storage.store = store_batching(catalog->storage.store, arena);
    TRY(catalog_confine(catalog, table->metadata->uuid, arena, &catalog, err));
    *out = (Draft){.catalog = catalog,
                   .indexes = coordinator->indexes,
                   .table = table,
                   .metadata = table->metadata,
                   .now_ms = clock_now_ms(),
                   .arena = arena};
    return OK;
}

void coordinator_discard(const Coordinator *coordinator, Draft *draft, size_t keep)
{
    for (size_t i = keep; i < draft->written.count; i++)
        store_forget(draft->catalog->storage.store, draft->written.items[i]);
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
        waiter->status = paimon_check_change(before.metadata, draft->metadata, waiter->err);
    if (waiter->status == OK) {
        draft->commits += draft->metadata != before.metadata;
        return;
    }
    if (waiter->status == ERR_OUTCOME_UNKNOWN)
        waiter->status = ERR_IO; // A file may exist, but nothing will point at it.
    draft->metadata = before.metadata;
    draft->rebases = before.rebases;
    draft->events.count = before.events.count;
    draft->receipts.count = before.receipts.count;
    coordinator_discard(coordinator, draft, before.written.count);
}

// ERR_CONFLICT asks for another try.
static Status record_and_swap(const Group *group, const Draft *draft, Error *err)
{
    const Table *table = draft->table;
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
    TRY(draft_record(draft, &txn, err));
    return draft->metadata == table->metadata
               ? txn_commit(&txn, err)
               : catalog_swap(draft->catalog, &txn, table, draft->metadata, err);
}

static Status publish(const Group *group, Draft *draft, Error *err)
{
    if (draft->metadata == draft->table->metadata && !draft->receipts.count && !draft->has_rider)
        return OK;
    TRY(draft_store(draft, err));
    return record_and_swap(group, draft, err);
}

static void hand_over(const Draft *draft, const Waiter *waiter)
{
    const TableName *name = &draft->table->name;
    *waiter->out = (Table){.name = {name->ref, arena_strdup(waiter->arena, name->namespace),
                                    arena_strdup(waiter->arena, name->name)},
                           .metadata = shared_hold(draft->metadata, waiter->arena),
                           .adopted = draft->table->adopted,
                           .created_ms = draft->table->created_ms,
                           .sharing = draft->table->sharing};
}

static Status try_group(const Coordinator *coordinator, const Group *group, Error *err)
{
    assert(group->count);
    SCOPED(arena_release) Arena arena = {0};
    Table table;
    TRY(catalog_load_table_by_uuid(coordinator->catalog, group->waiters[0]->ref,
                                   group->waiters[0]->uuid, &arena, &table, err));
    Draft draft;
    TRY(coordinator_start_draft(coordinator, &table, &arena, &draft, err));
    for (size_t i = 0; i < group->count; i++) {
        if (!group->waiters[i]->refused)
            apply_proposal(coordinator, group->waiters[i], &draft);
    }

    const Status status = publish(group, &draft, err);
    if (status == OK)
        draft_note_landing(&draft);
    else if (status != ERR_OUTCOME_UNKNOWN)
        coordinator_discard(coordinator, &draft, 0);
    for (size_t i = 0; status == OK && i < group->count; i++) {
        if (group->waiters[i]->status == OK && group->waiters[i]->out)
            hand_over(&draft, group->waiters[i]);
    }
    return status;
}

static void board(const Coordinator *coordinator, Group *group)
{
    assert(group->count);
    const Waiter *first = group->waiters[0];
    group->passenger_count = passengers_board(coordinator->passengers, first->ref, first->uuid,
                                              group->passengers, PASSENGERS_MAX);
    for (size_t i = 0; i < group->passenger_count; i++) {
        Passenger *passenger = group->passengers[i];
        group->seats[i] = (Waiter){
            .proposal = passenger->proposal, .err = &passenger->err, .status = ERR_CONFLICT};
        group->waiters[group->count++] = &group->seats[i];
    }
}

static void set_down(const Coordinator *coordinator, Group *group, Status status, const Error *err)
{
    for (size_t i = 0; i < group->passenger_count; i++) {
        Passenger *passenger = group->passengers[i];
        passenger->status = status;
        if (status != OK)
            passenger->err = *err;
        passengers_set_down(coordinator->passengers, passenger,
                            group->seats[i].status == OK &&
                                (status == OK || status == ERR_OUTCOME_UNKNOWN));
    }
    group->count -= group->passenger_count;
}

static void commit_group(void *context, void *const *items, size_t count)
{
    const Coordinator *coordinator = context;
    Group *group = &(Group){.count = count};
    for (size_t i = 0; i < count; i++)
        group->waiters[i] = items[i];
    board(coordinator, group);
    Error err;
    Status status = try_group(coordinator, group, &err);
    for (int64_t tries = 1; status == ERR_CONFLICT && tries < SWAP_TRIES_MAX; tries++) {
        clock_sleep_ms(random_id() % (2 * tries));
        status = try_group(coordinator, group, &err);
    }
    set_down(coordinator, group, status, &err);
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

static void append_turn_key(Buffer *key, int64_t ref, const char *table_uuid)
{
    buffer_append_le64(key, (uint64_t)ref);
    buffer_append_text(key, table_uuid);
}

Status coordinator_refuse_busy(Error *err)
{
    return FAIL(err, ERR_UNAVAILABLE,
                "Too many commits are waiting for this table. Nothing was changed: send it again.");
}

Status coordinator_hold_turn(Coordinator *coordinator, int64_t ref, const char *table_uuid,
                             Arena *arena, Error *err)
{
    SCOPED(buffer_free) Buffer key = {0};
    append_turn_key(&key, ref, table_uuid);
    return turns_hold(coordinator->turns, buffer_bytes(&key), coordinator->queue_max, arena)
               ? OK
               : coordinator_refuse_busy(err);
}

static Status wait_in_line(Coordinator *coordinator, Waiter *waiter, size_t line_max)
{
    SCOPED(buffer_free) Buffer key = {0};
    append_turn_key(&key, waiter->ref, waiter->uuid);
    return turns_take(coordinator->turns, buffer_bytes(&key), line_max, waiter)
               ? waiter->status
               : coordinator_refuse_busy(waiter->err);
}

Status coordinator_submit(Coordinator *coordinator, const Table *table, Proposal proposal,
                          Arena *arena, Table *out, Error *err)
{
    Waiter waiter = {table->name.ref, table->metadata->uuid, proposal, arena, out, err, OK, false};
    return wait_in_line(coordinator, &waiter, coordinator->queue_max);
}

Status commit_propose(Coordinator *coordinator, int64_t ref, const char *table_uuid,
                      Proposal proposal, Arena *arena, Table *out, Error *err)
{
    Waiter waiter = {ref, table_uuid, proposal, arena, out, err, OK, false};
    return wait_in_line(coordinator, &waiter, SIZE_MAX);
}
