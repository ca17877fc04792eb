// SQLite as the catalog database: one file in WAL mode, synced at every commit.
#include "server/db/backend.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct Connection {
    sqlite3 *handle;
    Arena arena;
    Map prepared; // By the address of the SQL.
    bool in_transaction;
} Connection;

static Status failure(const Connection *connection, Error *err)
{
    const int code = sqlite3_extended_errcode(connection->handle);
    error_set(err, "catalog database: %s", sqlite3_errmsg(connection->handle));
    if (code == SQLITE_CONSTRAINT_PRIMARYKEY || code == SQLITE_CONSTRAINT_UNIQUE)
        return ERR_EXISTS;
    return (code & 0xff) == SQLITE_BUSY ? ERR_UNAVAILABLE : ERR_IO;
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

static void sqlite_disconnect(void *opaque)
{
    Connection *connection = opaque;
    arena_release(&connection->arena);
    sqlite3_close(connection->handle);
    free(connection);
}

// Where SQLite cannot keep a write-ahead log, it silently keeps a journal. EXTRA makes that durable
// too, and costs a log nothing. With no limit, a log would keep the largest size that it ever had.
static Status configure(Connection *connection, Error *err)
{
    sqlite3_busy_timeout(connection->handle, DB_WAIT_MS);
    // Two servers that start on a new file can each get "busy" at once, with no wait.
    const int64_t deadline_ms = clock_steady_ms() + DB_WAIT_MS;
    while (sqlite3_exec(connection->handle,
                        "PRAGMA journal_mode = WAL; PRAGMA synchronous = EXTRA;"
                        "PRAGMA journal_size_limit = 16777216; PRAGMA foreign_keys = ON",
                        NULL, NULL, NULL) != SQLITE_OK) {
        const Status status = failure(connection, err);
        if (status != ERR_UNAVAILABLE || clock_steady_ms() > deadline_ms)
            return status;
        clock_sleep_ms(5);
    }
    return OK;
}

// It holds secrets, and SQLite gives its log the same mode. A file that exists is never opened
// here, since closing it would drop the locks that this process's connections hold.
static Status create_private(const char *path, Error *err)
{
    const int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor >= 0)
        close(descriptor);
    else if (errno != EEXIST)
        return FAIL(err, ERR_IO, "cannot create %s: %s", path, strerror(errno));
    return OK;
}

static Status sqlite_connect(const char *path, void **out, Error *err)
{
    TRY(create_private(path, err));
    Connection *connection = heap_alloc(1, sizeof *connection);
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    const Status status = sqlite3_open_v2(path, &connection->handle, flags, NULL) == SQLITE_OK
                              ? configure(connection, err)
                              : failure(connection, err);
    if (status == OK)
        *out = connection;
    else
        sqlite_disconnect(connection);
    return status;
}

static Status prepare(Connection *connection, const char *sql, sqlite3_stmt **out, Error *err)
{
    const Bytes key = bytes_at(&sql, sizeof sql);
    *out = map_get(&connection->prepared, key);
    if (*out)
        return OK;
    if (sqlite3_prepare_v3(connection->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, out, NULL))
        return failure(connection, err);
    arena_defer(&connection->arena, finalize, *out);
    map_put(&connection->prepared, arena_copy(&connection->arena, key), *out, &connection->arena);
    return OK;
}

// To SQLite $2 is a name, and it numbers names in the order that they appear.
static int bind_values(sqlite3_stmt *prepared, Statement statement)
{
    int code = SQLITE_OK;
    for (int at = 1; code == SQLITE_OK && at <= sqlite3_bind_parameter_count(prepared); at++) {
        int64_t number = 0;
        text_to_int64(bytes_of(sqlite3_bind_parameter_name(prepared, at) + 1), &number);
        assert(number >= 1 && (size_t)number <= statement.value_count);
        const DbValue *value = &statement.values[number - 1];
        if (value->kind == DB_INTEGER)
            code = sqlite3_bind_int64(prepared, at, value->integer);
        else if (value->kind == DB_TEXT)
            code = sqlite3_bind_text(prepared, at, value->text, -1, SQLITE_STATIC);
    }
    return code;
}

static const DbValue *copy_row(sqlite3_stmt *prepared, Arena *arena)
{
    const int count = sqlite3_column_count(prepared);
    DbValue *row = ARENA_ARRAY(arena, DbValue, (size_t)count);
    for (int i = 0; i < count; i++) {
        if (sqlite3_column_type(prepared, i) == SQLITE_INTEGER)
            row[i] = db_int(sqlite3_column_int64(prepared, i));
        else
            row[i] = db_text(arena_strdup(arena, (const char *)sqlite3_column_text(prepared, i)));
    }
    return row;
}

static void reset(sqlite3_stmt **prepared)
{
    sqlite3_reset(*prepared);
    sqlite3_clear_bindings(*prepared);
}

static Status sqlite_run(void *opaque, Statement statement, Arena *arena, DbRows *rows,
                         int64_t *changed, Error *err)
{
    Connection *connection = opaque;
    // Some failures make SQLite roll back by itself. What follows must not then commit alone.
    if (connection->in_transaction && sqlite3_get_autocommit(connection->handle))
        return FAIL(err, ERR_IO, "catalog database: the transaction was rolled back");
    sqlite3_stmt *prepared;
    TRY(prepare(connection, statement.sql, &prepared, err));
    SCOPED(reset) sqlite3_stmt *running = prepared;
    if (bind_values(running, statement) != SQLITE_OK)
        return failure(connection, err);
    int code;
    while ((code = sqlite3_step(running)) == SQLITE_ROW)
        if (rows)
            VEC_PUSH(arena, *rows, copy_row(running, arena));
    if (code != SQLITE_DONE)
        return failure(connection, err);
    if (changed)
        *changed = sqlite3_changes64(connection->handle);
    return OK;
}

static Status sqlite_begin(void *opaque, bool only_reads, Error *err)
{
    Connection *connection = opaque;
    TRY(sqlite_run(connection, SQL_PLAIN(only_reads ? "BEGIN" : "BEGIN IMMEDIATE"), NULL, NULL,
                   NULL, err));
    connection->in_transaction = true;
    return OK;
}

static Status sqlite_commit(void *opaque, Error *err)
{
    Connection *connection = opaque;
    const bool was_open = !sqlite3_get_autocommit(connection->handle);
    const Status status = sqlite_run(connection, SQL_PLAIN("COMMIT"), NULL, NULL, NULL, err);
    // After a failed write or sync, the log may still hold the whole transaction.
    return status == ERR_IO && was_open ? ERR_OUTCOME_UNKNOWN : status;
}

static void sqlite_end(void *opaque)
{
    Connection *connection = opaque;
    connection->in_transaction = false;
    if (!sqlite3_get_autocommit(connection->handle))
        sqlite3_exec(connection->handle, "ROLLBACK", NULL, NULL, NULL);
}

static Status check_and_copy(Connection *source, const char *file, int64_t *out_version, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows faults = {0}, versions = {0};
    sqlite3_busy_timeout(source->handle, DB_WAIT_MS);
    TRY(sqlite_run(source, SQL_PLAIN("PRAGMA integrity_check(1)"), &scratch, &faults, NULL, err));
    assert(faults.count == 1);
    if (!text_equal(faults.items[0][0].text, "ok"))
        return FAIL(err, ERR_IO, "it is damaged: %s", faults.items[0][0].text);
    TRY_WITH(sqlite_run(source, SQL_PLAIN("SELECT MAX(version) FROM schema_versions"), &scratch,
                        &versions, NULL, err),
             err, "it is no catalog of frazil's");
    assert(versions.count == 1);
    *out_version = versions.items[0][0].integer;
    TRY(create_private(file, err));
    // One read transaction, which holds up no writer. Free pages, and old secrets in them, stay
    // out.
    return sqlite_run(source, SQL("VACUUM INTO $1", db_text(file)), NULL, NULL, NULL, err);
}

// Not by sqlite_connect(): a file with a write-ahead log cannot be read from a read-only folder.
static Status label_copy(const char *file, Error *err)
{
    Connection *copy = heap_alloc(1, sizeof *copy);
    const Status status =
        sqlite3_open_v2(file, &copy->handle, SQLITE_OPEN_READWRITE, NULL) == SQLITE_OK
            ? sqlite_run(copy,
                         SQL_PLAIN("REPLACE INTO counters (name, last) VALUES ('is-copy', 1)"),
                         NULL, NULL, NULL, err)
            : failure(copy, err);
    sqlite_disconnect(copy);
    return status;
}

Status sqlite_copy(const char *path, const char *file, int64_t *out_version, Error *err)
{
    if (access(path, R_OK) != 0)
        return FAIL(err, ERR_IO, "%s", strerror(errno));
    Connection *source = heap_alloc(1, sizeof *source);
    const Status status =
        sqlite3_open_v2(path, &source->handle, SQLITE_OPEN_READONLY, NULL) == SQLITE_OK
            ? check_and_copy(source, file, out_version, err)
            : failure(source, err);
    sqlite_disconnect(source);
    return status == OK ? label_copy(file, err) : status;
}

const DbBackend sqlite_backend = {
    .connect = sqlite_connect,
    .disconnect = sqlite_disconnect,
    .run = sqlite_run,
    .begin = sqlite_begin,
    .commit = sqlite_commit,
    .end = sqlite_end,
};
