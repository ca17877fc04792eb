#include "server/auth/audit.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/text.h"
#include "server/auth/throttle.h"
#include "server/db/counters.h"

#include <stdlib.h>

#define DENIAL_BURST 1000
#define DENIAL_INTERVAL_MS SECOND_MS
#define TEXT_CHARACTERS_MAX 2000

COUNTER(unrecorded, "frazil_audit_omitted_denials_total",
        "Denials that the audit log left out, because they came in a flood.");

typedef struct Backlog {
    Arena arena;
    AuditEntries entries;
} Backlog;

struct Audit {
    Db *db;
    int64_t lifetime_ms;
    Throttle *denials;
    pthread_t thread;
    pthread_mutex_t storing;
    pthread_mutex_t mutex; // For the rest.
    pthread_cond_t wake;
    Backlog backlog;
    bool stopping;
};

static DbValue cut(const char *text, Arena *arena)
{
    return db_text(text ? arena_string(arena, utf8_prefix(bytes_of(text), TEXT_CHARACTERS_MAX))
                        : NULL);
}

Status audit_record(Txn *txn, const AuditEntry *entry, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    int64_t id;
    TRY(counter_next(txn, "audit", &id, err));
    return txn_execute(
        txn,
        SQL("INSERT INTO audit (id, time_ms, principal, address, action, outcome, detail)"
            " VALUES ($1, $2, $3, $4, $5, $6, $7)",
            db_int(id), db_int(entry->time_ms ? entry->time_ms : clock_now_ms()),
            cut(entry->principal, &scratch), db_text(entry->address), cut(entry->action, &scratch),
            db_text(entry->outcome), cut(entry->detail, &scratch)),
        NULL, err);
}

static Status store(const Audit *audit, AuditEntries entries, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(audit->db, &txn, err));
    for (size_t i = 0; i < entries.count; i++)
        TRY(audit_record(&txn, &entries.items[i], err));
    // A few more than were added, so that no transaction grows long.
    TRY(txn_execute(&txn,
                    SQL("DELETE FROM audit WHERE time_ms < $1"
                        " AND id IN (SELECT id FROM audit ORDER BY id LIMIT $2)",
                        db_int(clock_now_ms() - audit->lifetime_ms),
                        db_int((int64_t)entries.count + 1000)),
                    NULL, err));
    return txn_commit(&txn, err);
}

static Backlog take_backlog(Audit *audit)
{
    LOCKED(&audit->mutex);
    const Backlog taken = audit->backlog;
    audit->backlog = (Backlog){0};
    return taken;
}

static void flush(Audit *audit)
{
    LOCKED(&audit->storing);
    Backlog taken = take_backlog(audit);
    Error err;
    const bool failed = taken.entries.count && store(audit, taken.entries, &err) != OK;
    for (size_t i = 0; failed && i < taken.entries.count; i++) {
        const AuditEntry *entry = &taken.entries.items[i];
        log_error("cannot store in the audit log (%s): %s by %s: %s", err.message, entry->outcome,
                  entry->principal ? entry->principal : "a stranger", entry->action);
    }
    arena_release(&taken.arena);
}

static bool await_batch(Audit *audit)
{
    LOCKED(&audit->mutex);
    while (!audit->stopping && !audit->backlog.entries.count)
        pthread_cond_wait(&audit->wake, &audit->mutex);
    if (!audit->stopping)
        clock_wait_ms(&audit->wake, &audit->mutex, AUDIT_DELAY_MS);
    return !audit->stopping;
}

static void *keep_storing(void *audit)
{
    while (await_batch(audit))
        flush(audit);
    return NULL;
}

void audit_note(Audit *audit, const AuditEntry *entry)
{
    const char *who = entry->principal ? entry->principal : entry->address;
    if (text_equal(entry->outcome, AUDIT_DENIED) &&
        throttle_take(audit->denials, bytes_of(who ? who : ""))) {
        counter_add(&unrecorded, 1);
        return;
    }
    LOCKED(&audit->mutex);
    Arena *arena = &audit->backlog.arena;
    VEC_PUSH(arena, audit->backlog.entries,
             (AuditEntry){.time_ms = clock_now_ms(),
                          .principal = arena_strdup(arena, entry->principal),
                          .address = arena_strdup(arena, entry->address),
                          .action = arena_strdup(arena, entry->action),
                          .outcome = arena_strdup(arena, entry->outcome),
                          .detail = arena_strdup(arena, entry->detail)});
    if (audit->backlog.entries.count == 1)
        pthread_cond_signal(&audit->wake);
}

Status audit_list(Audit *audit, AuditFilter filter, Arena *arena, AuditEntries *out, Error *err)
{
    flush(audit);
    DbRows rows;
    TRY(db_read(audit->db,
                SQL("SELECT id, time_ms, principal, address, action, outcome, detail FROM audit"
                    " WHERE id < $1 AND ($2 = '' OR principal = $2) AND ($3 = '' OR outcome = $3)"
                    " ORDER BY id DESC LIMIT $4",
                    db_int(filter.below_id), db_text(filter.principal ? filter.principal : ""),
                    db_text(filter.outcome ? filter.outcome : ""), db_int(filter.limit)),
                arena, &rows, err));
    *out = (AuditEntries){0};
    for (size_t i = 0; i < rows.count; i++) {
        const DbValue *row = rows.items[i];
        VEC_PUSH(arena, *out,
                 (AuditEntry){row[0].integer, row[1].integer, row[2].text, row[3].text, row[4].text,
                              row[5].text, row[6].text});
    }
    return OK;
}

static void audit_free(Audit *audit)
{
    throttle_close(audit->denials);
    pthread_cond_destroy(&audit->wake);
    pthread_mutex_destroy(&audit->mutex);
    pthread_mutex_destroy(&audit->storing);
    free(audit);
}

Status audit_open(Db *db, int64_t lifetime_ms, Audit **out, Error *err)
{
    Audit *audit = heap_alloc(1, sizeof *audit);
    audit->db = db;
    audit->lifetime_ms = lifetime_ms;
    audit->denials = throttle_open(DENIAL_BURST, DENIAL_INTERVAL_MS);
    pthread_mutex_init(&audit->storing, NULL);
    pthread_mutex_init(&audit->mutex, NULL);
    pthread_cond_init(&audit->wake, NULL);
    if (pthread_create(&audit->thread, NULL, keep_storing, audit) != 0) {
        audit_free(audit);
        return FAIL(err, ERR_IO, "cannot start the audit log's thread");
    }
    *out = audit;
    return OK;
}

void audit_close(Audit *audit)
{
    if (!audit)
        return;
    {
        LOCKED(&audit->mutex);
        audit->stopping = true;
        pthread_cond_signal(&audit->wake);
    }
    pthread_join(audit->thread, NULL);
    flush(audit);
    audit_free(audit);
}
