// What a database engine gives db.c. A connection is used by one thread at a time.
#pragma once
#include "server/db/db.h"

#define DB_WAIT_MS 10000 // The longest wait for a connection, and then for another server's lock.

typedef struct DbBackend {
    Status (*connect)(const char *address, void **out, Error *err);
    void (*disconnect)(void *connection);
    // Adds any rows to *rows, in `arena`; both may be NULL. So may `changed`.
    Status (*run)(void *connection, Statement statement, Arena *arena, DbRows *rows,
                  int64_t *changed, Error *err);
    Status (*begin)(void *connection, Error *err);  // Shuts out the writers of every server.
    Status (*commit)(void *connection, Error *err); // Fails as txn_commit() does.
    void (*end)(void *connection); // Follows each begin; undoes what is uncommitted.
    // Checks a database, and copies one moment of it to a new file. Gives its schema's version.
    Status (*copy)(const char *address, const char *file, int64_t *out_version, Error *err);
} DbBackend;

extern const DbBackend sqlite_backend;
