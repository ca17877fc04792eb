// What a database engine gives db.c. A connection is used by one thread at a time.
#pragma once
#include "server/db/db.h"

#define DB_WAIT_MS 10000 // The longest wait for a connection, and then for another server's lock.

typedef struct DbBackend {
    Status (*connect)(const char *address, void **out, Error *err); // Borrows the address.
    void (*disconnect)(void *connection);
    // Adds any rows to *rows, in `arena`; both may be NULL. So may `changed`.
    Status (*run)(void *connection, Statement statement, Arena *arena, DbRows *rows,
                  int64_t *changed, Error *err);
    // Runs a statement of a migration. NULL where `run` will do.
    Status (*define)(void *connection, const char *sql, Error *err);
    // Shuts out the writers of every server, or else only reads, and sees one moment.
    Status (*begin)(void *connection, bool only_reads, Error *err);
    Status (*commit)(void *connection, Error *err); // Fails as txn_commit() does.
    void (*end)(void *connection); // Follows each begin; undoes what is uncommitted.
} DbBackend;

extern const DbBackend sqlite_backend, postgres_backend;

// Checks a SQLite file, and copies one moment of it to a new one. Gives its schema's version.
MUST_USE Status sqlite_copy(const char *path, const char *file, int64_t *out_version, Error *err);
