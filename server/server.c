#include "server/server.h"

#include "server/data_dir.h"
#include "server/reclaim/reclaim.h"
#include "storage/store/local.h"
#include "storage/store/location.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#define CACHE_BYTES ((size_t)128 << 20)

// The store takes no relative path and no ".." step. Other spellings stay as they are, so that
// locations which users build on them lie below the root, even where it is a link.
static Status absolute_folder(const char *path, Arena *arena, const char **out, Error *err)
{
    char resolved[PATH_MAX];
    if (!*path)
        return FAIL(err, ERR_INVALID, "a folder's path cannot be empty");
    if (*path != '/' && !getcwd(resolved, sizeof resolved))
        return FAIL(err, ERR_IO, "cannot find the working directory: %s", strerror(errno));
    const char *whole = *path == '/' ? path : location_join(resolved, path, arena);
    const char *location = location_canonical(whole, arena);
    TRY(local_make_root(location, err));
    *out = location + strlen(LOCATION_FILE);
    if (!strstr(*out, "/.."))
        return OK;
    if (!realpath(*out, resolved))
        return FAIL(err, ERR_IO, "cannot resolve %s: %s", path, strerror(errno));
    *out = arena_strdup(arena, resolved);
    return OK;
}

static Status add_root(Strings *roots, const char *root, Arena *arena, Error *err)
{
    const bool has_scheme = root[strcspn(root, ":/")] == ':';
    if (!has_scheme)
        TRY(absolute_folder(root, arena, &root, err));
    VEC_PUSH(arena, *roots, root);
    return OK;
}

static Status open_store(Server *server, const ServerOptions *options, Error *err)
{
    Arena *arena = &server->arena;
    StoreOptions store = {.s3_endpoint = options->s3_endpoint,
                          .s3_region = options->s3_region,
                          .s3_instance_credentials = options->s3_instance_credentials};
    const char *usual = location_join(server->data_dir, "warehouse", arena);
    TRY(add_root(&store.roots, options->warehouse ? options->warehouse : usual, arena, err));
    for (size_t i = 0; i < options->allowed_locations.count; i++)
        TRY(add_root(&store.roots, options->allowed_locations.items[i], arena, err));
    TRY(store_open(&store, &server->catalog.storage.store, err));
    server->catalog.warehouse = store_roots(server->catalog.storage.store)->items[0];
    return OK;
}

static Status find_database(Server *server, const char *given, Error *err)
{
    Arena *arena = &server->arena;
    const char *folder = server->data_dir;
    if (given && db_is_postgres(given)) {
        server->database = arena_strdup(arena, given);
        return OK;
    }
    if (given && strstr(given, "://")) // It may hold a password, so it is not quoted.
        return FAIL(err, ERR_INVALID,
                    "--catalog-db is the path of a SQLite file, or a postgresql:// URL");
    if (given)
        TRY(absolute_folder(dirname(arena_strdup(arena, given)), arena, &folder, err));
    server->database =
        location_join(folder, given ? location_last_step(given) : DATABASE_NAME, arena);
    return OK;
}

static Status open_storage(Server *server, const ServerOptions *options, Error *err)
{
    Arena *arena = &server->arena;
    Catalog *catalog = &server->catalog;
    TRY(absolute_folder(options->data_dir, arena, &server->data_dir, err));
    server->cache_dir = location_join(server->data_dir, "cache", arena);
    server->spool_dir = location_join(server->cache_dir, "spool", arena);
    const char *lock = location_join(server->data_dir, "lock", arena);
    TRY(data_dir_lock(lock, arena, err));
    TRY(find_database(server, options->catalog_db, err));
    VEC_PUSH(arena, catalog->reserved, lock);
    if (!db_is_postgres(server->database))
        VEC_PUSH(arena, catalog->reserved, server->database);
    VEC_PUSH(arena, catalog->reserved, server->cache_dir);
    catalog->table_defaults = properties_copy(&options->table_defaults, arena);
    catalog->confines = options->auth.is_on || options->confines;
    catalog->storage.cache =
        cache_open(options->memory_cache_size ? options->memory_cache_size : CACHE_BYTES);
    TRY(open_store(server, options, err));
    VEC_PUSH(arena, catalog->reserved, location_join(catalog->warehouse, "_frazil", arena));
    return OK;
}

static Status open_delegation(Server *server, const ServerOptions *options, Error *err)
{
    Store *store = server->catalog.storage.store;
    server->signs = options->remote_signing;
    server->trusts_store = options->sign_for_lax_store;
    if ((server->signs || options->vending.is_on) && !options->auth.is_on)
        return FAIL(err, ERR_INVALID, "vending credentials and remote signing need authentication");
    if (server->signs && !store_s3_client(store))
        return FAIL(err, ERR_INVALID, "remote signing needs a root in S3");
    return options->vending.is_on ? vending_open(store, &options->vending, &server->vending, err)
                                  : OK;
}

// A process that starts on the same data directory knows that the last one has ended.
static const char *holder_name(Server *server)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    return arena_printf(&server->arena, "%s:%s", host, server->data_dir);
}

static Status open_workshop(Server *server, const ServerOptions *options, bool has_peers,
                            Error *err)
{
    Db *db = server->catalog.db;
    Workshop *workshop = &server->workshop;
    *workshop = (Workshop){.catalog = &server->catalog,
                           .spill_folder = server->spool_dir,
                           .window = arena_strdup(&server->arena, options->service_window),
                           .spark = options->spark};
    const char *folder = location_join(server->cache_dir, "index", &server->arena);
    const bool runs_jobs = !options->job_limits.is_off;
    // The cache was deleted, so every table has an index to rebuild. A worker's is often new.
    if (runs_jobs && !options->is_worker && access(folder, F_OK) != 0)
        TRY(schedule_wake_all(db, err));
    if (runs_jobs)
        TRY(schedule_follow_window(db, workshop->window, err));
    TRY(leases_open(db, holder_name(server), options->lease_ms, &workshop->leases, err));
    TRY(loads_open(db, has_peers, &workshop->loads, err));
    return indexes_open(folder, options->index_cache_size, &workshop->indexes, err);
}

static Status open_services(Server *server, const ServerOptions *options, Error *err)
{
    Workshop *workshop = &server->workshop;
    const bool has_peers =
        db_is_postgres(server->database) || options->job_limits.is_off || options->is_worker;
    TRY(open_workshop(server, options, has_peers, err));
    server->coordinator = workshop->coordinator =
        coordinator_open(&server->catalog, workshop->indexes, options->commit_queue);
    reclaim_subscribe(server->coordinator);
    server->ingest = ingest_open(server->coordinator, workshop->indexes, server->spool_dir);
    TRY(jobs_open(workshop, options->job_limits, &server->jobs, err));
    TRY(streams_open((StreamHost){&server->catalog, server->ingest, server->spool_dir,
                                  workshop->leases, options->job_limits.is_off},
                     &server->streams, err));
    return has_peers ? tending_open(workshop, &server->tending, err) : OK;
}

static Status open_parts(Server *server, const ServerOptions *options, Error *err)
{
    server->warehouse_name = arena_strdup(&server->arena, options->warehouse_name);
    TRY(open_storage(server, options, err));
    TRY(db_open(server->database, &server->catalog.db, err));
    TRY(scribe_open(&server->catalog, options->marker_delay_ms, &server->scribe, err));
    TRY(auth_open(&server->catalog, &options->auth, &server->auth, err));
    TRY(open_delegation(server, options, err));
    server->watch = watch_open(&server->catalog);
    return open_services(server, options, err);
}

static Status open_with(Status (*open)(Server *, const ServerOptions *, Error *),
                        const ServerOptions *options, Server **out, Error *err)
{
    Server *server = heap_alloc(1, sizeof *server);
    pthread_mutex_init(&server->publishing, NULL);
    server->catalog.publishing = &server->publishing;
    server->keyed_requests = turns_open((TurnRules){0});
    const Status status = open(server, options, err);
    if (status == OK)
        *out = server;
    else
        server_close(server);
    return status;
}

Status server_open(const ServerOptions *options, Server **out, Error *err)
{
    return open_with(open_parts, options, out, err);
}

Status server_open_bare(const ServerOptions *options, Server **out, Error *err)
{
    return open_with(open_storage, options, out, err);
}

void server_close(Server *server)
{
    if (!server)
        return;
    streams_close(server->streams);
    ingest_close(server->ingest);
    tending_close(server->tending);
    jobs_close(server->jobs);
    loads_close(server->workshop.loads);
    leases_close(server->workshop.leases);
    scribe_close(server->scribe);
    indexes_close(server->workshop.indexes);
    coordinator_close(server->coordinator);
    watch_close(server->watch);
    vending_close(server->vending);
    auth_close(server->auth);
    db_close(server->catalog.db);
    cache_close(server->catalog.storage.cache);
    store_close(server->catalog.storage.store);
    turns_close(server->keyed_requests);
    pthread_mutex_destroy(&server->publishing);
    arena_release(&server->arena);
    free(server);
}

Status server_probe(Server *server, Error *err)
{
    Lineage lineage;
    TRY(scribe_read_lineage(server->catalog.db, &lineage, err));
    if (lineage.is_copy)
        return FAIL(err, ERR_UNAVAILABLE, GONE_BACK);
    return store_probe(server->catalog.storage.store, server->catalog.warehouse, err);
}
