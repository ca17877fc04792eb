// Commits to several tables that land together or not at all.
//
// 1. The tables' turns are taken in the order of their UUIDs and held to the end. So two
//    transactions cannot wait for each other, and no stream of single commits can starve one.
// 2. Every commit is applied to its draft before any metadata file is written.
// 3. All pointers move in one database transaction, which also checks those that stay: a table may
//    take part only with its requirements.
#include "base/random.h"
#include "base/text.h"
#include "server/commit/engine.h"

#define TRIES_MAX 50

typedef struct Part {
    const EngineCommit *commit;
    bool exists;
    Table table;           // As stored or, for one that the transaction creates, as it will be.
    Draft draft;           // Of a table that exists.
    const Metadata *first; // Of one that does not.
    Sent sent;
} Part;

typedef struct Attempt {
    Coordinator *coordinator;
    Catalog catalog; // With the request's rider.
    Part *parts;
    size_t count;
    Arena *arena;   // Holds the turns.
    bool overtaken; // A table changed under it, so another attempt may fare differently.
} Attempt;

static Status name_the_table(const Attempt *attempt, const Part *part, Status status, Error *err)
{
    if (status == OK)
        return OK;
    const Error cause = *err; // It goes first, since clients match on how a message begins.
    return FAIL(err, status, "%s (table %s)", cause.message,
                table_name_shown(&part->commit->name, attempt->arena));
}

static Status take_turns(Attempt *attempt, Error *err)
{
    Strings uuids = {0};
    for (size_t i = 0; i < attempt->count; i++) {
        Part *part = &attempt->parts[i];
        const Status status = catalog_load_table(&attempt->catalog, &part->commit->name,
                                                 attempt->arena, &part->table, err);
        TRY(status == ERR_NO_TABLE ? OK : status);
        part->exists = status == OK;
        if (part->exists)
            VEC_PUSH(attempt->arena, uuids, part->table.metadata->uuid);
    }
    VEC_SORT(uuids, strings_order);
    for (size_t i = 0; i < uuids.count; i++) {
        attempt->overtaken = i && text_equal(uuids.items[i - 1], uuids.items[i]); // By a rename.
        if (attempt->overtaken)
            return FAIL(err, ERR_CONFLICT, "Cannot commit: a table was renamed meanwhile");
        TRY(coordinator_hold_turn(attempt->coordinator, attempt->parts[0].commit->name.ref,
                                  uuids.items[i], attempt->arena, err));
    }
    return OK;
}

static Status start_draft(Attempt *attempt, Part *part, Error *err)
{
    const Status status =
        catalog_load_table_by_uuid(&attempt->catalog, part->table.name.ref,
                                   part->table.metadata->uuid, attempt->arena, &part->table, err);
    attempt->overtaken = status == ERR_NO_TABLE;
    TRY(status);
    TRY(coordinator_start_draft(attempt->coordinator, &part->table, attempt->arena, &part->draft,
                                err));
    return engine_check_sent(&part->draft, part->commit, &part->sent, err);
}

// Snapshots that landed speak for the whole transaction, also for its commits that add none.
static bool is_resend(const Attempt *attempt)
{
    bool landed = false;
    for (size_t i = 0; i < attempt->count; i++) {
        if (attempt->parts[i].sent == SENT_NEW)
            return false;
        landed |= attempt->parts[i].sent == SENT_BEFORE;
    }
    return landed;
}

static Status apply_part(const Attempt *attempt, Part *part, Error *err)
{
    const TableCommit own = {.requirements = part->commit->requirements,
                             .updates = part->commit->updates,
                             .by_manager = part->commit->by_manager};
    if (part->exists)
        return part->sent == SENT_BEFORE ? OK : engine_apply(&part->draft, &own, err);
    if (!requirements_assert_create(part->commit->requirements))
        return FAIL(err, ERR_NO_TABLE, "Table does not exist: %s",
                    table_name_shown(&part->commit->name, attempt->arena));
    return engine_draft_table(attempt->coordinator, part->commit, attempt->arena, &part->first,
                              err);
}

static Status swap_all(Attempt *attempt, Error *err)
{
    TableSwap *swaps = ARENA_ARRAY(attempt->arena, TableSwap, attempt->count);
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(attempt->catalog.db, &txn, err));
    for (size_t i = 0; i < attempt->count; i++) {
        const Part *part = &attempt->parts[i];
        swaps[i] = (TableSwap){.before = part->exists ? &part->table : NULL, .after = part->table};
        if (part->exists) {
            swaps[i].after.metadata = part->draft.metadata;
            TRY(engine_check_expiry(part->commit, &part->draft, &txn, err));
            TRY(draft_record(&part->draft, &txn, err));
        }
    }
    const Status status = catalog_swap_all(&attempt->catalog, &txn, swaps, attempt->count, err);
    attempt->overtaken = status == ERR_CONFLICT;
    for (size_t i = 0; status == OK && i < attempt->count; i++) {
        Part *part = &attempt->parts[i];
        part->draft.commits = part->exists && part->draft.metadata != part->table.metadata;
        draft_note_landing(&part->draft);
    }
    return status;
}

// Whether a table has come under a name that the transaction was to create. It may be this very
// transaction, sent twice.
static bool lost_a_name(Attempt *attempt)
{
    bool taken = false;
    for (size_t i = 0; i < attempt->count && !taken; i++) {
        const Part *part = &attempt->parts[i];
        Error ignored;
        if (!part->exists &&
            catalog_has_table(&attempt->catalog, &part->commit->name, &taken, &ignored) != OK)
            return false;
    }
    return taken;
}

static Status land(Attempt *attempt, Error *err)
{
    TRY(take_turns(attempt, err));
    Part *const end = attempt->parts + attempt->count;
    for (Part *part = attempt->parts; part < end; part++)
        if (part->exists)
            TRY(start_draft(attempt, part, err));
    if (is_resend(attempt))
        return OK;
    for (Part *part = attempt->parts; part < end; part++)
        TRY(name_the_table(attempt, part, apply_part(attempt, part, err), err));
    for (Part *part = attempt->parts; part < end; part++)
        TRY(part->exists ? draft_store(&part->draft, err)
                         : catalog_store_new_table(&attempt->catalog, &part->commit->name,
                                                   part->first, attempt->arena, &part->table, err));
    TRY(engine_check_sender(attempt->parts[0].commit, err));
    return swap_all(attempt, err);
}

// With a second server, the tables may have been read on both sides of another transaction, which
// may be this one's first sending. So a refusal counts only if they all still stand as read.
static bool any_table_moved(Attempt *attempt)
{
    for (size_t i = 0; i < attempt->count; i++) {
        const Table *read = attempt->parts[i].draft.table;
        Table now;
        Error ignored;
        if (read &&
            catalog_load_table_by_uuid(&attempt->catalog, read->name.ref, read->metadata->uuid,
                                       attempt->arena, &now, &ignored) == OK &&
            !text_equal(now.metadata->file, read->metadata->file))
            return true;
    }
    return false;
}

static Status try_once(Coordinator *coordinator, const EngineCommit *commits, size_t count,
                       bool *out_again, Error *err)
{
    SCOPED(arena_release) Arena arena = {0};
    Attempt attempt = {.coordinator = coordinator,
                       .catalog = engine_catalog(coordinator, &commits[0]),
                       .parts = ARENA_ARRAY(&arena, Part, count),
                       .count = count,
                       .arena = &arena};
    for (size_t i = 0; i < count; i++)
        attempt.parts[i].commit = &commits[i];
    const Status status = land(&attempt, err);
    *out_again = false;
    if (status == OK || status == ERR_OUTCOME_UNKNOWN)
        return status;
    for (size_t i = 0; i < count; i++)
        coordinator_discard(coordinator, &attempt.parts[i].draft, 0);
    *out_again = attempt.overtaken || lost_a_name(&attempt) || any_table_moved(&attempt);
    return status;
}

static Status check_distinct(const EngineCommit *commits, size_t count, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    if (count > TRANSACTION_TABLES_MAX)
        return FAIL(err, ERR_TOO_LARGE, "A transaction may change up to %d tables",
                    TRANSACTION_TABLES_MAX);
    for (size_t i = 0; i < count; i++)
        for (size_t earlier = 0; earlier < i; earlier++)
            if (text_equal(commits[i].name.name, commits[earlier].name.name) &&
                text_equal(commits[i].name.namespace, commits[earlier].name.namespace))
                return FAIL(err, ERR_INVALID, "Invalid transaction: it names table %s twice",
                            table_name_shown(&commits[i].name, &scratch));
    return OK;
}

Status commit_transaction(Coordinator *coordinator, const EngineCommit *commits, size_t count,
                          Error *err)
{
    if (count <= 1) { // Through the queue, where it can share a metadata file with others.
        SCOPED(arena_release) Arena scratch = {0};
        Table table;
        return count ? commit_from_engine(coordinator, commits, &scratch, &table, err) : OK;
    }
    TRY(check_distinct(commits, count, err));
    bool again;
    Status status = try_once(coordinator, commits, count, &again, err);
    for (int64_t tries = 1; again && tries < TRIES_MAX; tries++) {
        clock_sleep_ms(random_id() % (2 * tries));
        status = try_once(coordinator, commits, count, &again, err);
    }
    return status;
}
