#include "server/jobs/loads.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/ticker.h"

#include <stdlib.h>
#include <xxhash.h>

#define PLACES 4096
#define PLACES_AT_ONCE 256 // In one transaction, which others wait for.

struct Loads {
    Db *db;
    Ticker *sharing;
    _Atomic int64_t noted_ms[PLACES];
    int64_t shared_ms[PLACES]; // These two are the ticker's.
    size_t next;
};

// The same in every process.
static size_t place_of(const char *table_uuid)
{
    return XXH3_64bits(table_uuid, strlen(table_uuid)) % PLACES;
}

static DbValue counter_of(size_t place, Arena *arena)
{
    return db_text(arena_printf(arena, "loaded %zu", place));
}

void loads_note(Loads *loads, const char *table_uuid)
{
    loads->noted_ms[place_of(table_uuid)] = clock_now_ms();
}

Status loads_last(Loads *loads, const char *table_uuid, int64_t *out_ms, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const size_t place = place_of(table_uuid);
    DbRows rows;
    TRY(db_read(loads->db,
                SQL("SELECT last FROM counters WHERE name = $1", counter_of(place, &scratch)),
                &scratch, &rows, err));
    *out_ms = loads->noted_ms[place];
    if (rows.count)
        *out_ms = MAX(*out_ms, rows.items[0][0].integer);
    return OK;
}

static Status share_some(Loads *loads, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(txn_end) Txn txn = {0};
    struct {
        size_t place;
        int64_t time_ms;
    } news[PLACES_AT_ONCE] = {0};
    size_t count = 0;
    for (size_t i = 0; i < PLACES && count < PLACES_AT_ONCE; i++) {
        news[count].place = loads->next++ % PLACES;
        news[count].time_ms = loads->noted_ms[news[count].place];
        count += news[count].time_ms != loads->shared_ms[news[count].place];
    }
    if (!count)
        return OK;
    TRY(txn_begin(loads->db, &txn, err));
    for (size_t i = 0; i < count; i++)
        TRY(txn_execute(&txn,
                        SQL("INSERT INTO counters (name, last) VALUES ($1, $2)"
                            " ON CONFLICT (name) DO UPDATE SET last = $2",
                            counter_of(news[i].place, &scratch), db_int(news[i].time_ms)),
                        NULL, err));
    TRY(txn_commit(&txn, err));
    for (size_t i = 0; i < count; i++)
        loads->shared_ms[news[i].place] = news[i].time_ms;
    return OK;
}

static void share(void *loads)
{
    Error err;
    if (share_some(loads, &err) != OK)
        log_warning("recording when tables were loaded: %s", err.message);
}

Status loads_open(Db *db, bool shares, Loads **out, Error *err)
{
    Loads *loads = heap_alloc(1, sizeof *loads);
    loads->db = db;
    const Status status = shares ? ticker_start(SECOND_MS, share, loads, &loads->sharing, err) : OK;
    if (status == OK)
        *out = loads;
    else
        free(loads);
    return status;
}

void loads_close(Loads *loads)
{
    if (loads)
        ticker_stop(loads->sharing);
    free(loads);
}
