#include "server/db/leases.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/random.h"
#include "base/ticker.h"

#include <assert.h>
#include <stdlib.h>

#define BEATS_A_PERIOD 4

// Since when a lease has been seen with the same count of renewals.
typedef struct Sighting {
    int64_t token, beats, since_ms;
} Sighting;

typedef struct Sightings {
    Arena arena;
    Map by_token;
} Sightings;

struct Leases {
    Db *db;
    Arena arena;
    const char *holder;
    int64_t period_ms;
    Ticker *ticker;
    Sightings seen; // The ticker's own.

    pthread_mutex_t mutex; // Guards the list, and is never held during a database call.
    LIST_HEAD(, Lease) held;
};

int64_t leases_beat_ms(const Leases *leases)
{
    return leases->period_ms / BEATS_A_PERIOD;
}

// ---- Holding ----

Status lease_take(Leases *leases, Txn *txn, const char *subject, Lease *lease, Error *err)
{
    assert(!lease->token);
    const int64_t token = random_id();
    int64_t added;
    TRY(txn_execute(txn,
                    SQL("INSERT INTO leases (token, subject, holder, period_ms, beats)"
                        " VALUES ($1, $2, $3, $4, 0) ON CONFLICT DO NOTHING",
                        db_int(token), db_text(subject), db_text(leases->holder),
                        db_int(leases->period_ms)),
                    &added, err));
    if (!added)
        return FAIL(err, ERR_CONFLICT, "another process holds %s", subject);
    LOCKED(&leases->mutex);
    lease->token = token;
    LIST_INSERT_HEAD(&leases->held, lease, link);
    return OK;
}

static Status find_lease(Leases *leases, const char *subject, Arena *arena, DbRows *out, Error *err)
{
    return db_read(leases->db, SQL("SELECT note FROM leases WHERE subject = $1", db_text(subject)),
                   arena, out, err);
}

Status lease_acquire(Leases *leases, const char *subject, Lease *lease, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(txn_end) Txn txn = {0};
    DbRows rows;
    TRY(find_lease(leases, subject, &scratch, &rows, err)); // Most tries end here, with no lock.
    if (rows.count)
        return FAIL(err, ERR_CONFLICT, "another process holds %s", subject);
    TRY(txn_begin(leases->db, &txn, err));
    TRY(lease_take(leases, &txn, subject, lease, err));
    const Status status = txn_commit(&txn, err);
    if (status != OK)
        lease_release(leases, lease);
    return status;
}

Status lease_read_note(Leases *leases, const char *subject, Arena *arena, const char **out,
                       Error *err)
{
    DbRows rows;
    TRY(find_lease(leases, subject, arena, &rows, err));
    *out = rows.count ? rows.items[0][0].text : NULL;
    return OK;
}

Status lease_fence(Txn *txn, int64_t token, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(txn_query(txn, SQL("SELECT 1 FROM leases WHERE token = $1", db_int(token)), &scratch, &rows,
                  err));
    return rows.count ? OK : FAIL(err, ERR_CANCELLED, "its lease has ended");
}

void lease_let_go(Leases *leases, Lease *lease)
{
    LOCKED(&leases->mutex);
    if (lease->token)
        LIST_REMOVE(lease, link);
    lease->token = 0;
}

void lease_release(Leases *leases, Lease *lease)
{
    const int64_t token = lease->token;
    lease_let_go(leases, lease);
    if (token) // After a failure it lapses.
        (void)!db_write(leases->db, SQL("DELETE FROM leases WHERE token = $1", db_int(token)), NULL,
                        &(Error){0});
}

// ---- Renewing ----

typedef struct Renewal {
    int64_t token;
    const char *note;
} Renewal;

typedef VEC(Renewal) Renewals;

static Renewals list_held(Leases *leases, Arena *arena)
{
    LOCKED(&leases->mutex);
    Renewals all = {0};
    for (const Lease *lease = LIST_FIRST(&leases->held); lease; lease = LIST_NEXT(lease, link))
        VEC_PUSH(arena, all,
                 (Renewal){lease->token,
                           lease->describe ? lease->describe(lease->context, arena) : NULL});
    return all;
}

// Needs the mutex.
static Lease *find_held(const Leases *leases, int64_t token)
{
    Lease *lease = LIST_FIRST(&leases->held);
    while (lease && lease->token != token)
        lease = LIST_NEXT(lease, link);
    return lease;
}

static void tell_of_loss(Leases *leases, int64_t token)
{
    LOCKED(&leases->mutex);
    const Lease *lease = find_held(leases, token);
    if (lease)
        lease->lost(lease->context);
}

static Status renew(Leases *leases, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(txn_end) Txn txn = {0};
    const Renewals held = list_held(leases, &scratch);
    if (!held.count)
        return OK;
    TRY(txn_begin(leases->db, &txn, err));
    for (size_t i = 0; i < held.count; i++) {
        int64_t renewed;
        TRY(txn_execute(&txn,
                        SQL("UPDATE leases SET beats = beats + 1, note = $2 WHERE token = $1",
                            db_int(held.items[i].token), db_text(held.items[i].note)),
                        &renewed, err));
        if (!renewed)
            tell_of_loss(leases, held.items[i].token);
    }
    return txn_commit(&txn, err);
}

// ---- Watching the others ----

static bool is_held_here(Leases *leases, int64_t token)
{
    LOCKED(&leases->mutex);
    return find_held(leases, token) != NULL;
}

static void forget(Sightings *sightings)
{
    arena_release(&sightings->arena);
    sightings->by_token = (Map){0};
}

// A failure forgets all sightings, since nobody could renew while the database was away.
static Status end_lapsed(Leases *leases, Error *err)
{
    SCOPED(forget) Sightings before = leases->seen;
    Sightings *now = &leases->seen;
    *now = (Sightings){0};
    DbRows rows;
    TRY(db_read(leases->db,
                SQL_PLAIN("SELECT token, beats, period_ms, subject, holder FROM leases"),
                &now->arena, &rows, err));
    const int64_t now_ms = clock_steady_ms();
    for (size_t i = 0; i < rows.count; i++) {
        const DbValue *row = rows.items[i];
        Sighting *sighting = ARENA_NEW(&now->arena, Sighting);
        *sighting = (Sighting){row[0].integer, row[1].integer, now_ms};
        const Bytes key = bytes_at(&sighting->token, sizeof sighting->token);
        const Sighting *earlier = map_get(&before.by_token, key);
        if (earlier && earlier->beats == sighting->beats)
            sighting->since_ms = earlier->since_ms;
        map_put(&now->by_token, key, sighting, &now->arena);
        if (now_ms - sighting->since_ms < row[2].integer || is_held_here(leases, sighting->token))
            continue;
        int64_t ended;
        TRY(db_write(leases->db,
                     SQL("DELETE FROM leases WHERE token = $1 AND beats = $2", row[0], row[1]),
                     &ended, err));
        if (ended)
            log_warning("the lease of %s on %s has lapsed", row[4].text, row[3].text);
    }
    return OK;
}

static void beat(void *leases)
{
    Error err;
    if (renew(leases, &err) != OK)
        log_warning("renewing leases: %s", err.message);
    if (end_lapsed(leases, &err) != OK)
        log_warning("looking at leases: %s", err.message);
}

// It writes only if it must, so that a full disk keeps no reader out.
static Status end_earlier(Db *db, const char *holder, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(db_read(db, SQL("SELECT 1 FROM leases WHERE holder = $1 LIMIT 1", db_text(holder)),
                &scratch, &rows, err));
    return rows.count ? db_write(db, SQL("DELETE FROM leases WHERE holder = $1", db_text(holder)),
                                 NULL, err)
                      : OK;
}

Status leases_open(Db *db, const char *holder, int64_t period_ms, Leases **out, Error *err)
{
    if (end_earlier(db, holder, err) != OK)
        log_warning("earlier leases are left to lapse: %s", err->message);
    Leases *leases = heap_alloc(1, sizeof *leases);
    *leases = (Leases){.db = db, .period_ms = period_ms};
    leases->holder = arena_strdup(&leases->arena, holder);
    pthread_mutex_init(&leases->mutex, NULL);
    const Status status = ticker_start(leases_beat_ms(leases), beat, leases, &leases->ticker, err);
    if (status == OK)
        *out = leases;
    else
        leases_close(leases);
    return status;
}

void leases_close(Leases *leases)
{
    if (!leases)
        return;
    ticker_stop(leases->ticker);
    assert(LIST_EMPTY(&leases->held));
    forget(&leases->seen);
    pthread_mutex_destroy(&leases->mutex);
    arena_release(&leases->arena);
    free(leases);
}
