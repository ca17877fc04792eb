// Connection pools, transactions and migration, over any back end.
#include "server/db/db.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/text.h"
#include "server/db/backend.h"
#include "server/db/migrations.h"

#include <assert.h>
#include <stdlib.h>

#define READERS_MAX 8

// Connections are opened when first needed, and then kept.
typedef struct Pool {
    pthread_mutex_t mutex;
    pthread_cond_t returned;
    void *idle[READERS_MAX];
    size_t idle_count, lent, limit;
} Pool;

struct Db {
    const DbBackend *backend;
    Arena arena; // Holds the rest, unless this is a fenced handle.
    const char *address;
    Pool *readers, *writer; // Apart, so that no reader queues behind a commit.
    Fence fence;
};

static Pool *pool_new(size_t limit, Arena *arena)
{
    Pool *pool = ARENA_NEW(arena, Pool);
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->returned, NULL);
    pool->limit = limit;
    return pool;
}

static void pool_close(const Db *db, Pool *pool)
{
    assert(pool->lent == 0);
    while (pool->idle_count)
        db->backend->disconnect(pool->idle[--pool->idle_count]);
    pthread_cond_destroy(&pool->returned);
    pthread_mutex_destroy(&pool->mutex);
}

// Gives back a place in the pool, with its connection if it has one.
static void pool_return(Pool *pool, void *connection)
{
    LOCKED(&pool->mutex);
    if (connection)
        pool->idle[pool->idle_count++] = connection;
    pool->lent--;
    pthread_cond_signal(&pool->returned);
}

static Status pool_reserve(Pool *pool, void **out, Error *err)
{
    LOCKED(&pool->mutex);
    const int64_t deadline_ms = clock_steady_ms() + DB_WAIT_MS;
    while (pool->lent == pool->limit) {
        const int64_t left_ms = deadline_ms - clock_steady_ms();
        if (left_ms <= 0)
            return FAIL(err, ERR_UNAVAILABLE, "the catalog database is busy");
        clock_wait_ms(&pool->returned, &pool->mutex, left_ms);
    }
    pool->lent++;
    *out = pool->idle_count ? pool->idle[--pool->idle_count] : NULL;
    return OK;
}

static Status pool_take(const Db *db, Pool *pool, void **out, Error *err)
{
    TRY(pool_reserve(pool, out, err));
    const Status status = *out ? OK : db->backend->connect(db->address, out, err);
    if (status != OK)
        pool_return(pool, NULL);
    return status;
}

Status db_read(Db *db, Statement query, Arena *arena, DbRows *out, Error *err)
{
    void *connection;
    *out = (DbRows){0};
    TRY(pool_take(db, db->readers, &connection, err));
    const Status status = db->backend->run(connection, query, arena, out, NULL, err);
    pool_return(db->readers, connection);
    return status;
}

Status db_write(Db *db, Statement statement, int64_t *out_changed, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    TRY(txn_begin(db, &txn, err));
    TRY(txn_execute(&txn, statement, out_changed, err));
    return txn_commit(&txn, err);
}

static Status begin(Db *db, bool only_reads, Txn *out, Error *err)
{
    void *connection;
    TRY(pool_take(db, db->writer, &connection, err));
    *out = (Txn){.db = db, .connection = connection};
    Status status = db->backend->begin(connection, only_reads, err);
    if (status == OK && db->fence.check)
        status = db->fence.check(db->fence.context, out, err);
    if (status != OK)
        txn_end(out);
    return status;
}

Status txn_begin(Db *db, Txn *out, Error *err)
{
    return begin(db, false, out, err);
}

Status txn_begin_reading(Db *db, Txn *out, Error *err)
{
    return begin(db, true, out, err);
}

Db *db_fenced(Db *db, Fence fence, Arena *arena)
{
    Db *handle = ARENA_NEW(arena, Db);
    *handle = *db;
    handle->fence = fence;
    return handle;
}

Status db_check_fence(Db *db, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    return db->fence.check ? txn_begin_reading(db, &txn, err) : OK;
}

Status txn_query(Txn *txn, Statement query, Arena *arena, DbRows *out, Error *err)
{
    assert(txn->connection);
    *out = (DbRows){0};
    return txn->db->backend->run(txn->connection, query, arena, out, NULL, err);
}

Status txn_execute(Txn *txn, Statement statement, int64_t *out_changed, Error *err)
{
    assert(txn->connection);
    return txn->db->backend->run(txn->connection, statement, NULL, NULL, out_changed, err);
}

Status txn_commit(Txn *txn, Error *err)
{
    assert(txn->connection);
    const Status status = txn->db->backend->commit(txn->connection, err);
    txn_end(txn);
    return status;
}

void txn_end(Txn *txn)
{
    if (!txn->connection)
        return;
    txn->db->backend->end(txn->connection);
    pool_return(txn->db->writer, txn->connection);
    txn->connection = NULL;
}

static Status define(Txn *txn, const char *sql, Error *err)
{
    return txn->db->backend->define ? txn->db->backend->define(txn->connection, sql, err)
                                    : txn_execute(txn, SQL_PLAIN(sql), NULL, err);
}

static Status read_version(Txn *txn, int64_t *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows;
    TRY(txn_execute(
        txn, SQL_PLAIN("CREATE TABLE IF NOT EXISTS schema_versions (version BIGINT PRIMARY KEY)"),
        NULL, err));
    TRY(txn_query(txn, SQL_PLAIN("SELECT MAX(version) FROM schema_versions"), &scratch, &rows,
                  err));
    *out = rows.items[0][0].integer;
    return OK;
}

Status migrations_check_version(int64_t version, size_t count, Error *err)
{
    if (version < 0 || version > (int64_t)count)
        return FAIL(err, ERR_UNSUPPORTED,
                    "the catalog database has schema version %lld, but this frazil knows only up "
                    "to %zu: run a newer frazil",
                    (long long)version, count);
    return OK;
}

// All in one transaction, so that a crash or a second server never sees half a schema.
static Status migrate(Db *db, const Migration *migrations, size_t count, Error *err)
{
    SCOPED(txn_end) Txn txn = {0};
    int64_t version;
    TRY(txn_begin(db, &txn, err));
    TRY(read_version(&txn, &version, err));
    TRY(migrations_check_version(version, count, err));
    for (size_t at = (size_t)version; at < count; at++) {
        for (size_t i = 0; i < migrations[at].count; i++)
            TRY_WITH(define(&txn, migrations[at].statements[i], err), err, "migration %zu", at + 1);
        TRY(txn_execute(&txn,
                        SQL("INSERT INTO schema_versions VALUES ($1)", db_int((int64_t)at + 1)),
                        NULL, err));
    }
    return txn_commit(&txn, err);
}

bool db_is_postgres(const char *address)
{
    return text_starts_with(address, "postgresql://") || text_starts_with(address, "postgres://");
}

const char *db_address_shown(const char *address)
{
    return db_is_postgres(address) ? "the PostgreSQL database" : address;
}

Db *db_attach(const char *address)
{
    Db *db = heap_alloc(1, sizeof *db);
    db->backend = db_is_postgres(address) ? &postgres_backend : &sqlite_backend;
    db->address = arena_strdup(&db->arena, address);
    db->readers = pool_new(READERS_MAX, &db->arena);
    db->writer = pool_new(1, &db->arena);
    return db;
}

Status db_open_with(const char *address, const Migration *migrations, size_t count, Db **out,
                    Error *err)
{
    Db *db = db_attach(address);
    const Status status = migrate(db, migrations, count, err);
    if (status != OK) {
        db_close(db);
        error_prefix(err, "opening %s", db_address_shown(address));
        return status;
    }
    *out = db;
    return OK;
}

Status db_migrate(Db *db, Error *err)
{
    return migrate(db, catalog_migrations, catalog_migration_count, err);
}

Status db_open(const char *address, Db **out, Error *err)
{
    return db_open_with(address, catalog_migrations, catalog_migration_count, out, err);
}

void db_close(Db *db)
{
    if (!db)
        return;
    pool_close(db, db->readers);
    pool_close(db, db->writer);
    arena_release(&db->arena);
    free(db);
}
