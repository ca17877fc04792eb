// PostgreSQL as the catalog database.
//
// 1. Write transactions take one advisory lock, so they run one at a time as they do in SQLite. The
//    database ends a session that sits on it, so a paused server holds up the others only briefly.
// 2. Each transaction leaves a mark. If the answer to its commit is lost, the mark says whether it
//    landed: by the time the lock can be had again, it has ended one way or the other.
// 3. Text is stored as it is if it is UTF-8, and otherwise with its stray bytes escaped.
#include "server/db/backend.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/random.h"
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <libpq-fe.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>

#define ANSWER_WAIT_MS MINUTE_MS
#define LOOK_UP_MS (2 * DB_WAIT_MS) // For the outcome of a commit.
#define ESCAPES UINT32_C(0x10ff00)  // Private code points, one for each byte.

// From pg_type.
#define OID_BIGINT 20
#define OID_SMALLINT 21
#define OID_INTEGER 23
#define OID_TEXT 25

#define SESSION_SQL                                                                                \
    "SET client_min_messages = error; SET lock_timeout = '10s';"                                   \
    "SET idle_in_transaction_session_timeout = '5s';"                                              \
    "SET statement_timeout = '50s';"                                                               \
    "SET default_transaction_isolation = 'read committed';"                                        \
    "SELECT set_config('synchronous_commit', 'on', false)"                                         \
    " WHERE current_setting('synchronous_commit') = 'off'"
#define BEGIN_SQL                                                                                  \
    "BEGIN; SELECT pg_advisory_xact_lock(hashtext('frazil'), hashtext(current_schema));"
#define MARKS_SQL                                                                                  \
    "CREATE TABLE IF NOT EXISTS commit_marks"                                                      \
    " (writer BIGINT PRIMARY KEY, serial BIGINT NOT NULL, made TIMESTAMPTZ NOT NULL);"             \
    "DELETE FROM commit_marks WHERE made < now() - interval '1 day'"

// It outlasts its sessions: one that breaks is opened again at the next use.
typedef struct Connection {
    const char *url; // Borrowed from the Db.
    PGconn *session; // Or NULL.
    Arena arena;     // The session's.
    Map prepared;    // The address of the SQL to a statement's name.
    bool in_transaction, has_marks;
    int64_t writer, serial;
} Connection;

static void hang_up(Connection *connection)
{
    PQfinish(connection->session);
    connection->session = NULL;
    connection->prepared = (Map){0};
    arena_release(&connection->arena);
}

static void clear_result(PGresult **result)
{
    PQclear(*result);
}

static Status fail_broken(Connection *connection, const char *cause, Error *err)
{
    error_set(err, "catalog database: %.*s", (int)strcspn(cause, "\n"), cause);
    hang_up(connection);
    return ERR_UNAVAILABLE;
}

static Status fail_refused(Connection *connection, const PGresult *result, Error *err)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (!state || !message)
        return fail_broken(connection, PQresultErrorMessage(result), err);
    // Connection faults, a shutdown, a session that sat idle, and a primary that is one no more.
    if (PQstatus(connection->session) != CONNECTION_OK || text_starts_with(state, "08") ||
        text_starts_with(state, "57P") || text_equal(state, "25P03") || text_equal(state, "25006"))
        return fail_broken(connection, message, err);
    error_set(err, "catalog database: %s", message);
    if (text_equal(state, "23505"))
        return ERR_EXISTS;
    if (text_equal(state, "54000")) // A key too long for an index.
        return ERR_TOO_LARGE;
    return text_starts_with(state, "40") || text_starts_with(state, "53") ||
                   text_equal(state, "55P03") || text_equal(state, "57014")
               ? ERR_UNAVAILABLE
               : ERR_IO;
}

// libpq's own calls would wait for ever for a database that has stopped.
static Status await_result(Connection *connection, Error *err)
{
    PGconn *session = connection->session;
    while (PQisBusy(session)) {
        struct pollfd socket = {PQsocket(session), POLLIN, 0};
        const int ready = poll(&socket, 1, (int)ANSWER_WAIT_MS);
        if (!ready || (ready < 0 && errno != EINTR))
            return fail_broken(connection, "it does not answer", err);
        if (!PQconsumeInput(session))
            return fail_broken(connection, PQerrorMessage(session), err);
    }
    return OK;
}

static bool has_failed(const PGresult *result)
{
    return PQresultStatus(result) != PGRES_COMMAND_OK && PQresultStatus(result) != PGRES_TUPLES_OK;
}

// Takes the answers to what was just sent. *out is the last, and the caller's to clear.
static Status receive(Connection *connection, int was_sent, PGresult **out, Error *err)
{
    if (!was_sent)
        return fail_broken(connection, PQerrorMessage(connection->session), err);
    for (;;) {
        TRY(await_result(connection, err));
        PGresult *next = PQgetResult(connection->session);
        if (!next)
            return has_failed(*out) ? fail_refused(connection, *out, err) : OK;
        const bool keeps_cause = *out && has_failed(*out);
        PQclear(keeps_cause ? next : *out);
        *out = keeps_cause ? *out : next;
    }
}

// Statements with no values, in one round trip.
static Status send_text(Connection *connection, const char *sql, Error *err)
{
    SCOPED(clear_result) PGresult *result = NULL;
    return receive(connection, PQsendQuery(connection->session, sql), &result, err);
}

static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

static atomic_bool has_been_reached;

// The cause names hosts and users. That is for whoever starts the server, and not for its callers.
static Status fail_unreached(Connection *connection, Error *err)
{
    static _Atomic int64_t logged_s;
    const Status status = fail_broken(connection, PQerrorMessage(connection->session), err);
    if (!has_been_reached)
        return status;
    const int64_t now_s = clock_steady_ms() / SECOND_MS;
    if (atomic_exchange(&logged_s, now_s) != now_s)
        log_warning("%s", err->message);
    return FAIL(err, status, "catalog database: it cannot be reached");
}

static Status dial(Connection *connection, Error *err)
{
    if (connection->session)
        return OK;
    // What the URL says overrides those before it.
    // clang-format off
    const char *const keys[] = {
        "connect_timeout", "tcp_user_timeout", "keepalives_idle", "fallback_application_name",
        "target_session_attrs", "dbname", "client_encoding", NULL};
    const char *const values[] = {"5", "15000", "15", "frazil", "read-write", connection->url, "UTF8"};
    // clang-format on
    PGconn *session = connection->session = PQconnectdbParams(keys, values, true);
    if (PQstatus(session) != CONNECTION_OK)
        return fail_unreached(connection, err);
    has_been_reached = true;
    PQsetNoticeProcessor(session, ignore_notice, NULL);
    Status status = send_text(connection, SESSION_SQL, err);
    if (status == OK && !text_equal(PQparameterStatus(session, "server_encoding"), "UTF8"))
        status = FAIL(err, ERR_UNSUPPORTED, "the database's encoding must be UTF8");
    if (status != OK)
        hang_up(connection);
    return status;
}

static void postgres_disconnect(void *connection)
{
    hang_up(connection);
    free(connection);
}

// libpq's message would quote the URL. It ends the user's part at the first @, so a password that
// holds one would show as a part of the host's name.
static Status check_url(const char *url, Error *err)
{
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    bool is_sound = options != NULL;
    for (const PQconninfoOption *option = options; option && option->keyword; option++) {
        if (option->val && text_equal(option->keyword, "host"))
            is_sound &= !strchr(option->val, '@') || *option->val == '@' || *option->val == '/';
        if (option->val && text_equal(option->keyword, "port"))
            is_sound &= !option->val[strspn(option->val, "0123456789,")];
    }
    PQconninfoFree(options);
    return is_sound ? OK
                    : FAIL(err, ERR_INVALID,
                           "the URL must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
                           "with signs such as @, / and %% in its parts percent-encoded");
}

static Status postgres_connect(const char *url, void **out, Error *err)
{
    TRY(check_url(url, err));
    Connection *connection = heap_alloc(1, sizeof *connection);
    *connection = (Connection){.url = url, .writer = random_id()};
    const Status status = dial(connection, err);
    if (status == OK)
        *out = connection;
    else
        postgres_disconnect(connection);
    return status;
}

// ---- Values ----

// The escapes all start with this byte, which real text hardly ever has.
static bool may_hold_escapes(const char *text)
{
    return strchr(text, '\xf4') != NULL;
}

static const char *escaped(const char *text, Arena *arena)
{
    Bytes rest = bytes_of(text);
    if (utf8_valid(rest) && !may_hold_escapes(text))
        return text;
    SCOPED(buffer_free) Buffer out = {0};
    for (size_t size; rest.size; rest = bytes_at(rest.data + size, rest.size - size)) {
        uint32_t code_point;
        size = utf8_decode(rest, &code_point);
        if (!size || code_point >= ESCAPES) {
            code_point = ESCAPES + rest.data[0];
            size = 1;
        }
        utf8_append(&out, code_point);
    }
    return arena_string(arena, buffer_bytes(&out));
}

static const char *unescaped(const char *text, Arena *arena)
{
    if (!may_hold_escapes(text))
        return arena_strdup(arena, text);
    SCOPED(buffer_free) Buffer out = {0};
    size_t size;
    for (Bytes rest = bytes_of(text); rest.size;
         rest = bytes_at(rest.data + size, rest.size - size)) {
        uint32_t code_point = 0;
        size = utf8_decode(rest, &code_point);
        size += !size;
        if (code_point >= ESCAPES)
            buffer_append_byte(&out, (uint8_t)(code_point - ESCAPES));
        else
            buffer_append(&out, rest.data, size);
    }
    return arena_string(arena, buffer_bytes(&out));
}

static const DbValue *copy_row(const PGresult *result, int number, Arena *arena)
{
    DbValue *row = ARENA_ARRAY(arena, DbValue, (size_t)PQnfields(result));
    for (int i = 0; i < PQnfields(result); i++) {
        const Oid type = PQftype(result, i);
        const char *text = PQgetvalue(result, number, i);
        if (PQgetisnull(result, number, i))
            continue;
        row[i] = type == OID_BIGINT || type == OID_INTEGER || type == OID_SMALLINT
                     ? db_int(strtoll(text, NULL, 10))
                     : db_text(unescaped(text, arena));
    }
    return row;
}

// ---- Statements ----

// The database works out the type of a value that is null the first time.
static Status prepare(Connection *connection, Statement statement, Arena *scratch,
                      const char **out_name, Error *err)
{
    const Bytes key = bytes_at(&statement.sql, sizeof statement.sql);
    *out_name = map_get(&connection->prepared, key);
    if (*out_name)
        return OK;
    Oid *types = ARENA_ARRAY(scratch, Oid, statement.value_count);
    for (size_t i = 0; i < statement.value_count; i++) {
        const DbKind kind = statement.values[i].kind;
        types[i] = kind == DB_INTEGER ? OID_BIGINT : kind == DB_TEXT ? OID_TEXT : 0;
    }
    Arena *arena = &connection->arena;
    const char *name = arena_printf(scratch, "s%zu", connection->prepared.entries.count);
    SCOPED(clear_result) PGresult *result = NULL;
    TRY(receive(
        connection,
        PQsendPrepare(connection->session, name, statement.sql, (int)statement.value_count, types),
        &result, err));
    map_put(&connection->prepared, arena_copy(arena, key), arena_strdup(arena, name), arena);
    *out_name = name;
    return OK;
}

static Status execute(Connection *connection, Statement statement, Arena *arena, DbRows *rows,
                      int64_t *changed, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    const char *name, **texts = ARENA_ARRAY(&scratch, const char *, statement.value_count);
    TRY(prepare(connection, statement, &scratch, &name, err));
    for (size_t i = 0; i < statement.value_count; i++) {
        const DbValue *value = &statement.values[i];
        if (value->kind != DB_NULL)
            texts[i] = value->kind == DB_TEXT ? escaped(value->text, &scratch)
                                              : arena_printf(&scratch, "%" PRId64, value->integer);
    }
    SCOPED(clear_result) PGresult *result = NULL;
    TRY(receive(connection,
                PQsendQueryPrepared(connection->session, name, (int)statement.value_count, texts,
                                    NULL, NULL, 0),
                &result, err));
    for (int i = 0; rows && i < PQntuples(result); i++)
        VEC_PUSH(arena, *rows, copy_row(result, i, arena));
    if (changed)
        *changed = strtoll(PQcmdTuples(result), NULL, 10);
    return OK;
}

static Status check_open(const Connection *connection, Error *err)
{
    return connection->session ? OK
                               : FAIL(err, ERR_UNAVAILABLE,
                                      "catalog database: the connection broke in a transaction");
}

// An idle session shows only at its next use that the database has restarted.
static Status postgres_run(void *opaque, Statement statement, Arena *arena, DbRows *rows,
                           int64_t *changed, Error *err)
{
    Connection *connection = opaque;
    if (connection->in_transaction) {
        TRY(check_open(connection, err));
    } else if (connection->session) { // It only reads, so it can be sent again.
        const Status status = execute(connection, statement, arena, rows, changed, err);
        if (connection->session)
            return status;
    }
    TRY(dial(connection, err));
    return execute(connection, statement, arena, rows, changed, err);
}

// Whatever the database's own collation is, names and paths must sort byte by byte.
static Status postgres_define(void *opaque, const char *sql, Error *err)
{
    static const char type[] = " TEXT";
    SCOPED(buffer_free) Buffer adapted = {0};
    for (const char *at; (at = strstr(sql, type)); sql = at + strlen(type)) {
        buffer_append(&adapted, sql, (size_t)(at - sql) + strlen(type));
        buffer_append_text(&adapted, " COLLATE \"C\"");
    }
    buffer_append_text(&adapted, sql);
    TRY(check_open(opaque, err));
    return send_text(opaque, buffer_string(&adapted), err);
}

// ---- Transactions ----

static Status postgres_begin(void *opaque, bool only_reads, Error *err)
{
    Connection *connection = opaque;
    const char *sql = only_reads              ? "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
                                                "SET LOCAL idle_in_transaction_session_timeout = 0"
                      : connection->has_marks ? BEGIN_SQL
                                              : BEGIN_SQL MARKS_SQL;
    Status status = connection->session ? send_text(connection, sql, err) : OK;
    if (!connection->session) {
        TRY(dial(connection, err));
        status = send_text(connection, sql, err);
    }
    connection->in_transaction = status == OK;
    return status;
}

static void postgres_end(void *opaque)
{
    Connection *connection = opaque;
    connection->in_transaction = false;
    if (connection->session && PQtransactionStatus(connection->session) != PQTRANS_IDLE &&
        send_text(connection, "ROLLBACK", &(Error){0}) != OK)
        hang_up(connection);
}

static Status find_mark(Connection *connection, bool *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    DbRows rows = {0};
    hang_up(connection);
    TRY(dial(connection, err));
    TRY(send_text(connection, BEGIN_SQL, err));
    TRY(execute(connection,
                SQL("SELECT 1 FROM commit_marks WHERE writer = $1 AND serial = $2",
                    db_int(connection->writer), db_int(connection->serial)),
                &scratch, &rows, NULL, err));
    *out = rows.count > 0;
    return OK;
}

static Status look_up_outcome(Connection *connection)
{
    const int64_t deadline_ms = clock_steady_ms() + LOOK_UP_MS;
    bool has_landed;
    while (find_mark(connection, &has_landed, &(Error){0}) != OK) {
        if (clock_steady_ms() > deadline_ms)
            return ERR_OUTCOME_UNKNOWN;
        clock_sleep_ms(100);
    }
    return has_landed ? OK : ERR_UNAVAILABLE;
}

static Status postgres_commit(void *opaque, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Connection *connection = opaque;
    TRY(check_open(connection, err));
    const char *sql = arena_printf(
        &scratch,
        "INSERT INTO commit_marks VALUES (%" PRId64 ", %" PRId64 ", now()) ON CONFLICT (writer)"
        " DO UPDATE SET serial = excluded.serial, made = excluded.made; COMMIT",
        connection->writer, ++connection->serial);
    Status status = send_text(connection, sql, err);
    if (!connection->session) // The error goes on saying why it broke.
        status = look_up_outcome(connection);
    connection->has_marks |= status == OK;
    return status;
}

const DbBackend postgres_backend = {
    .connect = postgres_connect,
    .disconnect = postgres_disconnect,
    .run = postgres_run,
    .define = postgres_define,
    .begin = postgres_begin,
    .commit = postgres_commit,
    .end = postgres_end,
};
