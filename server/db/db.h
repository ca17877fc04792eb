// The catalog database. Callers write SQL that SQLite and PostgreSQL both accept, with $1, $2, …
// for values, and each module keeps the statements for its own tables (migrations.c lists them).
// Threads may share a Db; a Txn belongs to one.
#pragma once
#include "base/arena.h"

typedef struct Db Db;

typedef enum DbKind {
    DB_NULL,
    DB_INTEGER,
    DB_TEXT,
} DbKind;

typedef struct DbValue {
    DbKind kind;
    int64_t integer;  // 0 unless DB_INTEGER.
    const char *text; // NULL unless DB_TEXT.
} DbValue;

static inline DbValue db_int(int64_t integer)
{
    return (DbValue){.kind = DB_INTEGER, .integer = integer};
}

static inline DbValue db_text(const char *text) // NULL is SQL's null.
{
    return (DbValue){.kind = text ? DB_TEXT : DB_NULL, .text = text};
}

typedef struct Statement {
    const char *sql; // A string constant: its address keys the prepared statement.
    const DbValue *values;
    size_t value_count;
} Statement;

#define SQL(text, ...)                                                                             \
    ((Statement){(text), (const DbValue[]){__VA_ARGS__}, COUNT_OF(((DbValue[]){__VA_ARGS__}))})
#define SQL_PLAIN(text) ((Statement){(text), NULL, 0})

typedef VEC(const DbValue *) DbRows; // rows.items[row][column]

// An address is a postgresql:// URL, or else the path of a SQLite file.
bool db_is_postgres(const char *address);
const char *db_address_shown(const char *address); // A URL may hold a password.

// Opens the database, or creates the file, and migrates it. One from a newer version is
// ERR_UNSUPPORTED.
MUST_USE Status db_open(const char *address, Db **out, Error *err);
Db *db_attach(const char *address); // Neither connects yet nor migrates.
MUST_USE Status db_migrate(Db *db, Error *err);
void db_close(Db *db); // Accepts NULL.

// Runs one query outside a transaction, waiting for no writer. *out lives in `arena`.
MUST_USE Status db_read(Db *db, Statement query, Arena *arena, DbRows *out, Error *err);
// Runs one statement as a transaction of its own. `out_changed` may be NULL.
MUST_USE Status db_write(Db *db, Statement statement, int64_t *out_changed, Error *err);

// A write transaction; they run one at a time, so keep store calls out of them.
//     SCOPED(txn_end) Txn txn = {0};
//     TRY(txn_begin(db, &txn, err));
typedef struct Txn {
    Db *db;
    void *connection; // NULL when no transaction is open.
} Txn;

MUST_USE Status txn_begin(Db *db, Txn *out, Error *err); // ERR_UNAVAILABLE if it stays locked.
// One that sees one moment, holds up no other server, and is never committed.
MUST_USE Status txn_begin_reading(Db *db, Txn *out, Error *err);
MUST_USE Status txn_query(Txn *txn, Statement query, Arena *arena, DbRows *out, Error *err);
MUST_USE Status txn_execute(Txn *txn, Statement statement, int64_t *out_changed, Error *err);
// OK means durable. After ERR_OUTCOME_UNKNOWN the transaction may have landed; after any other
// failure it has not. Either way it has ended.
MUST_USE Status txn_commit(Txn *txn, Error *err);
void txn_end(Txn *txn); // Rolls back unless committed.

// Says whether somebody may still write, as a holder of a lease must ask.
typedef struct Fence {
    Status (*check)(void *context, Txn *txn, Error *err); // NULL: always.
    void *context;
} Fence;

// A handle on the same database, each of whose write transactions begins with the check. It lives
// in `arena`, and is not closed.
Db *db_fenced(Db *db, Fence fence, Arena *arena);
// The handle's check alone, for those who are about to do what no transaction covers.
MUST_USE Status db_check_fence(Db *db, Error *err);
