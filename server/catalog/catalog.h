// The catalog: which names exist, and which metadata file each table's name points at.
// Threads may share a Catalog. The database is the truth, so a second server may share that too.
#pragma once
#include "server/db/db.h"
#include "storage/iceberg/fileset.h"

#include <pthread.h>

#define MAIN_REF_NAME "main"
#define MAIN_REF INT64_C(1) // The catalog ref that always exists.
#define NAMESPACE_SEPARATOR '\x1f'
#define NAME_BYTES_MAX 255       // Of a table, or of one level of a namespace.
#define NAMESPACE_BYTES_MAX 1024 // Of all levels together.

typedef struct TableName {
    int64_t ref;
    const char *namespace; // Levels joined by NAMESPACE_SEPARATOR.
    const char *name;
} TableName;

// What other catalog refs have to do with a table's files. The database computes these numbers.
typedef enum Sharing {
    SHARING_NONE,
    SHARING_SOME,      // Another ref holds a version of it.
    SHARING_WITH_MAIN, // This is another ref's, and main has the table too.
    SHARING_DROPPED,   // The ref that answered for its files has dropped it.
} Sharing;

// A table as it stood at one moment. Its parts live in the arena that it was loaded into.
typedef struct Table {
    TableName name;
    const Metadata *metadata; // Sealed: its `file` is the pointer.
    bool adopted;             // Registered or imported, rather than created here.
    int64_t created_ms;       // When it entered the catalog.
    Sharing sharing;
} Table;

typedef enum TableEventKind {
    TABLE_CREATED, // Or registered.
    TABLE_COMMITTED,
    TABLE_DROPPED,
    TABLE_PURGED, // Dropped, with a request to delete its files.
} TableEventKind;

typedef struct TableEvent {
    TableEventKind kind;
    int64_t ref;
    const char *uuid;
    int64_t time_ms;
    const Table *before; // NULL when created, and when dropped with unreadable metadata.
    const Table *after;  // NULL when dropped or purged.
    bool is_last;        // Of a drop: no other ref holds a version of the table.
    bool has_timeline;   // Of a creation: its snapshots have their events already.
} TableEvent;

// How the floors above learn of changes. Any function may be NULL.
typedef struct CatalogListener {
    // Called inside the change's transaction; a failure undoes the change.
    Status (*record)(void *context, Txn *txn, const TableEvent *event, Error *err);
    // Called once the change is durable, before the reply. It must be quick.
    void (*landed)(void *context, const TableEvent *event);
    // Called inside the transaction before a view or a function claims a folder; it may refuse.
    Status (*admit)(void *context, Txn *txn, const char *folder, Error *err);
    // Called inside a transaction that may change what a table inherits (policy.h).
    Status (*reconsider)(Txn *txn, int64_t ref, const char *uuid, Error *err);
    // Called inside the transaction in which main drops a namespace, or else in which the last ref
    // lets go of what has this UUID.
    Status (*forget)(void *context, Txn *txn, const char *namespace, const char *uuid, Error *err);
    // Called inside the transaction after which no ref sees this past version of a table.
    Status (*release)(Txn *txn, const char *uuid, const char *metadata_file, bool is_last,
                      Error *err);
    // Called inside the transaction that deletes a branch.
    Status (*leave)(Txn *txn, int64_t ref, Error *err);
    // Called outside any transaction, before files that a table has released are deleted; it may
    // refuse. The UUID is NULL for a purge.
    Status (*consent)(void *context, const char *uuid, Error *err);
    void *context;
} CatalogListener;

// What lands in the same transaction as one request's change; a failure undoes the change. The
// outcome is the metadata file that the change made or gave up, a PropertyChange's lists, or NULL.
typedef struct Rider {
    Status (*record)(void *context, Txn *txn, const char *outcome, Error *err);
    void *context;
} Rider;

typedef struct Catalog {
    Db *db;
    Storage storage;
    const char *warehouse; // Canonical, with no slash at the end.
    Strings reserved;      // The server's own files and folders, which no table may overlap.
    Properties table_defaults;
    CatalogListener listeners[12];
    size_t listener_count;
    pthread_mutex_t *publishing; // Held from a pointer's commit until the cache agrees with it.
    const Rider *rider;          // Or NULL.
    bool confines;               // Tables to their folders: see confinement.h.
    bool for_manager;            // This handle acts for a manager of the whole catalog.
} Catalog;

// A handle on the same catalog, whose changes carry `rider`, which may be NULL.
static inline Catalog catalog_with_rider(const Catalog *catalog, const Rider *rider)
{
    Catalog handle = *catalog;
    handle.rider = rider;
    return handle;
}

// One whose database is fenced (db_fenced()). It lives in `arena`.
Catalog *catalog_fenced(const Catalog *catalog, Fence fence, Arena *arena);

// Only before the catalog is shared between threads.
void catalog_subscribe(Catalog *catalog, CatalogListener listener);

// Calls each listener's `forget`.
MUST_USE Status catalog_forget(const Catalog *catalog, Txn *txn, const char *namespace,
                               const char *uuid, Error *err);

// A stretch of a listing, which is in byte order. Zero-initialised, it is all of it.
typedef struct Page {
    const char *after; // The last name of the page before, or NULL.
    int64_t size;      // 0: no limit.
} Page;

// From the object's member "namespace", an array of levels; or ERR_INVALID. *out lives in `arena`.
MUST_USE Status namespace_from_json(const json_t *object, Arena *arena, const char **out,
                                    Error *err);

const char *namespace_child(const char *parent, const char *level, Arena *arena); // "" is the top.

// Names as messages show them, with dots between the parts.
const char *namespace_shown(const char *namespace, Arena *arena);
const char *table_name_shown(const TableName *name, Arena *arena);
