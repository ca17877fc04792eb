// The parts of a running server, opened in order and closed in reverse. Threads may share it.
#pragma once
#include "base/turns.h"
#include "server/auth/auth.h"
#include "server/auth/vending.h"
#include "server/ingest/streams.h"
#include "server/jobs/jobs.h"
#include "server/jobs/tending.h"
#include "server/recovery/scribe.h"
#include "server/timeline/watch.h"

#define DATABASE_NAME "catalog.db"

// Relative paths are taken from the working directory.
typedef struct ServerOptions {
    const char *data_dir;
    const char *catalog_db; // A file or a URL. NULL: catalog.db in the data directory.
    const char *warehouse;  // NULL: warehouse/ in the data directory.
    const char *warehouse_name;
    Strings allowed_locations;
    const char *s3_endpoint, *s3_region; // Or NULL, as in StoreOptions.
    bool s3_instance_credentials;
    Properties table_defaults;
    int64_t index_cache_size; // Bytes of record index to keep on local disk.
    size_t memory_cache_size; // 0: 128 MB.
    size_t commit_queue;      // Requests that may be in line for one table.
    int64_t marker_delay_ms;
    JobLimits job_limits; // When those are off, so are streams.
    int64_t lease_ms;
    SparkOptions spark;         // Borrowed.
    bool is_worker;             // It has no API, and others share its database.
    bool confines;              // As in Catalog. Authentication implies it.
    const char *service_window; // As base/windows.h reads it.
    AuthOptions auth;
    VendingOptions vending; // This and the next need authentication.
    bool remote_signing, sign_for_lax_store;
} ServerOptions;

typedef struct Server {
    Arena arena;
    const char *data_dir;  // An absolute path,
    const char *cache_dir; // and the one in it for files that can be made again.
    const char *database;  // The catalog's file, or its URL.
    const char *spool_dir; // In the cache, for request bodies and spills.
    const char *warehouse_name;
    pthread_mutex_t publishing; // The catalog's.
    Catalog catalog;            // With the database, the store and the cache.
    Auth *auth;
    Vending *vending;          // Or NULL.
    bool signs;                // Clients' requests to S3.
    _Atomic bool trusts_store; // To hold requests to what was signed.
    Scribe *scribe;
    Watch *watch;
    Coordinator *coordinator;
    Workshop workshop; // With the record index.
    Jobs *jobs;
    Tending *tending; // Or NULL.
    Ingest *ingest;
    Streams *streams;
    Turns *keyed_requests; // By Idempotency-Key, so that a duplicate waits for the first.
} Server;

// Copies the options. The caller owns *out until server_close().
MUST_USE Status server_open(const ServerOptions *options, Server **out, Error *err);
// Only locks the data directory and opens the store: it has no database, and runs nothing.
MUST_USE Status server_open_bare(const ServerOptions *options, Server **out, Error *err);
void server_close(Server *server); // Accepts NULL. No request may be under way.

// OK when the database and the warehouse answer.
MUST_USE Status server_probe(Server *server, Error *err);
