// Holds every location to the roots, and hands it to the back end for its scheme.
#include "storage/store/store.h"

#include "base/cache.h"
#include "base/metrics.h"
#include "base/text.h"
#include "storage/store/batch.h"
#include "storage/store/local.h"
#include "storage/store/location.h"
#include "storage/store/s3.h"

#include <inttypes.h>
#include <stdlib.h>

#define RECENT_BYTES_MAX ((size_t)16 << 20)
#define RECENT_OBJECT_BYTES_MAX ((size_t)2 << 20)

LABELLED_COUNTER(calls, "frazil_store_calls_total", "Calls to the object store, local or remote.");
COUNTER(bytes_read, "frazil_store_read_bytes_total", "Bytes read from the object store.");
COUNTER(bytes_written, "frazil_store_written_bytes_total", "Bytes written to the object store.");

struct Store {
    Arena arena;
    Strings roots;
    StoreBackend *local, *s3; // `s3` is NULL without an S3 root.
    StoreS3Address s3_address;
    Cache *recent; // With `s3`: a Buffer for a location as it was spelled.
    Batch *batch;  // In a batching handle, which borrows the rest.
    Store *whole;  // In any handle.
    bool recalls, is_confined;
    Strings reach; // Of a confined handle.
};

static Status counted(const char *operation, Status status)
{
    const bool has_answered = status == OK || status == ERR_NOT_FOUND || status == ERR_EXISTS;
    counter_add_to(&calls,
                   LABELS("operation", operation, "outcome", has_answered ? "ok" : "failed"), 1);
    return status;
}

static bool is_s3(const char *canonical)
{
    return text_starts_with(canonical, LOCATION_S3);
}

static Status add_root(Store *store, const char *given, Error *err)
{
    char *root = arena_strdup(&store->arena, location_canonical(given, &store->arena));
    if (!location_covers(root, root))
        return FAIL(err, ERR_INVALID, "a root cannot be empty or have a \"..\" step");
    if (is_s3(root)) {
        TRY(s3_check_bucket(root, err));
        while (text_ends_with(root, "/"))
            root[strlen(root) - 1] = '\0';
    } else if (text_starts_with(root, LOCATION_FILE "/")) {
        TRY(local_make_root(root, err));
    } else {
        return FAIL(err, ERR_INVALID, "a root is an absolute path, or a file: or s3: location");
    }
    VEC_PUSH(&store->arena, store->roots, root);
    return OK;
}

static Status configure(Store *store, const StoreOptions *options, Error *err)
{
    store->local = local_open();
    for (size_t i = 0; i < options->roots.count; i++) {
        TRY_WITH(add_root(store, options->roots.items[i], err), err, "%s", options->roots.items[i]);
        if (!store->s3 && is_s3(store->roots.items[i]))
            TRY(s3_open(options, &store->s3, &store->s3_address, err));
    }
    if (store->s3)
        store->recent = cache_open(RECENT_BYTES_MAX);
    return OK;
}

Status store_open(const StoreOptions *options, Store **out, Error *err)
{
    Store *store = heap_alloc(1, sizeof *store);
    const Status status = configure(store, options, err);
    if (status == OK)
        *out = store;
    else
        store_close(store);
    return status;
}

Store *store_of_backend(StoreBackend *backend, const char *root, Arena *arena)
{
    Store *store = ARENA_NEW(arena, Store);
    store->local = backend;
    VEC_PUSH(arena, store->roots, root);
    return store;
}

void store_close(Store *store)
{
    if (!store)
        return;
    store->local->operations->close(store->local);
    if (store->s3)
        store->s3->operations->close(store->s3);
    cache_close(store->recent);
    arena_release(&store->arena);
    free(store);
}

const Strings *store_roots(const Store *store)
{
    return &store->roots;
}

StoreS3Address store_s3_address(const Store *store)
{
    return store->s3_address;
}

struct S3Client *store_s3_client(const Store *store)
{
    return store->s3 ? s3_client_of(store->s3) : NULL;
}

Store *store_whole(Store *store)
{
    return store->whole ? store->whole : store;
}

static Store *new_handle(Store *store, Arena *arena)
{
    Store *handle = ARENA_NEW(arena, Store);
    *handle = *store;
    handle->whole = store_whole(store);
    return handle;
}

Store *store_confined(Store *store, Strings folders, Arena *arena)
{
    Store *handle = new_handle(store, arena);
    handle->is_confined = true;
    handle->reach = folders;
    return handle;
}

Store *store_widened(Store *confined, Strings more, Arena *arena)
{
    Strings folders = {0};
    for (size_t i = 0; i < confined->reach.count; i++)
        VEC_PUSH(arena, folders, confined->reach.items[i]);
    for (size_t i = 0; i < more.count; i++)
        VEC_PUSH(arena, folders, more.items[i]);
    return store_confined(confined, folders, arena);
}

static Status check_reach(const Store *store, const char *location,
                          bool (*holds)(const char *folder, const char *location), Error *err)
{
    if (!store->is_confined)
        return OK;
    for (size_t i = 0; i < store->reach.count; i++)
        if (holds(store->reach.items[i], location))
            return OK;
    return FAIL(err, ERR_FORBIDDEN, "%s is outside the table's folders", location);
}

Status store_check_reach(const Store *store, const char *location, Error *err)
{
    return check_reach(store, location, location_contains, err);
}

typedef struct Route {
    StoreBackend *backend;
    const StoreOperations *operations;
    StorePath path;
} Route;

// The deepest root wins, so that an operator can allow a link inside one root by naming it.
static Status find_route(Store *store, const char *location, Arena *arena, Route *out, Error *err)
{
    const char *root = NULL;
    for (size_t i = 0; i < store->roots.count; i++) {
        const char *candidate = store->roots.items[i];
        if (location_covers(candidate, location) && (!root || strlen(candidate) > strlen(root)))
            root = candidate;
    }
    if (!root)
        return FAIL(err, ERR_FORBIDDEN, "%s is outside the allowed locations", location);
    TRY(check_reach(store, location, location_covers, err));
    StoreBackend *backend = is_s3(root) ? store->s3 : store->local;
    *out = (Route){backend, backend->operations, {root, location_canonical(location, arena)}};
    return OK;
}

static Status route_object(Store *store, const char *location, Arena *arena, Route *out, Error *err)
{
    TRY(find_route(store, location, arena, out, err));
    if (!location_contains(out->path.root, location))
        return FAIL(err, ERR_INVALID, "%s is a root, not an object", location);
    return store_check_reach(store, location, err);
}

Status store_check_allowed(Store *store, const char *location, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Route to;
    TRY(find_route(store, location, &scratch, &to, err));
    if (to.operations->check_links)
        TRY_WITH(to.operations->check_links(to.backend, to.path, err), err, "%s", location);
    return OK;
}

Status store_probe(Store *store, const char *root, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Route to;
    TRY(find_route(store, root, &scratch, &to, err));
    TRY_WITH(counted("probe", to.operations->probe(to.backend, to.path, err)), err, "reaching %s",
             root);
    return OK;
}

Status store_stat(Store *store, const char *location, Arena *arena, ObjectInfo *out, Error *err)
{
    Route to;
    TRY(route_object(store, location, arena, &to, err));
    TRY_WITH(counted("stat", to.operations->stat(to.backend, to.path, out, err)), err, "reading %s",
             location);
    out->location = to.path.location;
    return OK;
}

Store *store_recalling(Store *store, Arena *arena)
{
    Store *handle = new_handle(store, arena);
    handle->recalls = store->recent != NULL;
    return handle;
}

static const Buffer *recall(const Store *store, const char *location, Arena *arena)
{
    return store->recalls ? cache_get(store->recent, bytes_of(location), arena) : NULL;
}

Status store_get(Store *store, const char *location, Arena *arena, Bytes *out, Error *err)
{
    if (store->batch && batch_get(store->batch, location, arena, out))
        return OK;
    Route to;
    TRY(route_object(store, location, arena, &to, err));
    SCOPED(arena_release) Arena scratch = {0};
    const Buffer *recalled = recall(store, location, &scratch);
    if (recalled && arena_check(arena, 1, recalled->size, err) == OK) {
        *out = arena_copy(arena, buffer_bytes(recalled));
        return OK;
    }
    TRY_WITH(counted("get", to.operations->get(to.backend, to.path, arena, out, err)), err,
             "reading %s", location);
    counter_add(&bytes_read, (int64_t)out->size);
    return OK;
}

Status store_reader_open(Store *store, const char *location, Arena *arena, StoreReader **out,
                         Error *err)
{
    Route to;
    TRY(route_object(store, location, arena, &to, err));
    TRY_WITH(to.operations->reader_open(to.backend, to.path, arena, out, err), err, "reading %s",
             location);
    **out =
        (StoreReader){to.backend, arena_strdup(arena, location), recall(store, location, arena)};
    return OK;
}

Status store_read(StoreReader *reader, int64_t offset, size_t size, uint8_t *out, Error *err)
{
    if (offset < 0 || size > (uint64_t)(INT64_MAX - offset))
        return FAIL(err, ERR_CORRUPT, "reading %s: no object has %zu bytes at %" PRId64,
                    reader->location, size, offset);
    if (size && reader->recalled && (size_t)offset + size <= reader->recalled->size) {
        memcpy(out, reader->recalled->data + offset, size);
        return OK;
    }
    if (size)
        TRY_WITH(counted("read", reader->backend->operations->read(reader, offset, size, out, err)),
                 err, "reading %zu bytes at %" PRId64 " of %s", size, offset, reader->location);
    counter_add(&bytes_read, (int64_t)size);
    return OK;
}

bool store_reader_is_remote(const StoreReader *reader)
{
    return reader->backend->operations->remote;
}

Status store_create(Store *store, const char *location, Bytes body, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    StoreWriter *writer;
    TRY(store_writer_open(store, location, &scratch, &writer, err));
    TRY(store_write(writer, body, err));
    return store_writer_finish(writer, err);
}

Store *store_batching(Store *store, Arena *arena)
{
    Store *handle = new_handle(store, arena);
    handle->batch = batch_new(arena);
    return handle;
}

Status store_create_soon(Store *store, const char *location, Bytes body, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Route to;
    TRY(route_object(store, location, &scratch, &to, err));
    return store->batch && batch_add(store->batch, location, body)
               ? OK
               : store_create(store, location, body, err);
}

void store_forget(Store *store, const char *location)
{
    if (store->batch)
        batch_remove(store->batch, location);
    if (store->recent)
        cache_remove(store->recent, bytes_of(location));
}

Status store_flush(Store *store, Error *err)
{
    return store->batch ? batch_flush(store->batch, store, err) : OK;
}

static void free_copy(void *copy)
{
    buffer_free(copy);
}

Status store_writer_open(Store *store, const char *location, Arena *arena, StoreWriter **out,
                         Error *err)
{
    Route to;
    TRY(route_object(store, location, arena, &to, err));
    TRY_WITH(to.operations->writer_open(to.backend, to.path, arena, out, err), err, "writing %s",
             location);
    **out = (StoreWriter){.backend = to.backend, .location = arena_strdup(arena, location)};
    if (store->batch && to.backend == store->s3) {
        Buffer *copy = (*out)->copy = SHARED_IN(arena, Buffer);
        arena_defer(shared_arena(copy), free_copy, copy);
        (*out)->store = store;
    }
    return OK;
}

// The writer counts as ended until the step is known to have worked.
static Status begin_step(StoreWriter *writer, Error *err)
{
    if (writer->ended)
        return FAIL(err, ERR_IO, "writing %s: the write has already ended", writer->location);
    writer->ended = true;
    return OK;
}

Status store_write(StoreWriter *writer, Bytes bytes, Error *err)
{
    TRY(begin_step(writer, err));
    TRY_WITH(writer->backend->operations->write(writer, bytes, err), err, "writing %s",
             writer->location);
    counter_add(&bytes_written, (int64_t)bytes.size);
    if (writer->copy && bytes.size > RECENT_OBJECT_BYTES_MAX - writer->copy->size)
        writer->copy = NULL;
    if (writer->copy)
        buffer_append_bytes(writer->copy, bytes);
    writer->ended = false;
    return OK;
}

Status store_writer_finish(StoreWriter *writer, Error *err)
{
    TRY(begin_step(writer, err));
    TRY_WITH(counted("write", writer->backend->operations->writer_finish(writer, err)), err,
             "writing %s", writer->location);
    if (writer->copy) {
        arena_charge(shared_arena(writer->copy), writer->copy->capacity);
        cache_put(writer->store->recent, bytes_of(writer->location), writer->copy);
    }
    return OK;
}

Status store_list(Store *store, const char *folder, StoreVisitor visit, void *context, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Route to;
    TRY(find_route(store, folder, &scratch, &to, err));
    TRY_WITH(counted("list", to.operations->list(to.backend, to.path, visit, context, err)), err,
             "listing %s", folder);
    return OK;
}

Status store_delete(Store *store, const char *within, const char *const *locations, size_t count,
                    Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Route to;
    TRY(find_route(store, within, &scratch, &to, err));
    StorePath *paths = ARENA_ARRAY(&scratch, StorePath, count);
    for (size_t i = 0; i < count; i++) {
        if (!location_contains(within, locations[i]))
            return FAIL(err, ERR_FORBIDDEN, "%s is outside %s", locations[i], within);
        store_forget(store, locations[i]);
        // Always from the folder's own root: a deeper root may be a link out of the folder.
        paths[i] = (StorePath){to.path.root, location_canonical(locations[i], &scratch)};
        if (to.operations->check_links)
            TRY_WITH(to.operations->check_links(to.backend, paths[i], err), err, "deleting %s",
                     locations[i]);
    }
    TRY_WITH(counted("delete", to.operations->remove(to.backend, paths, count, err)), err,
             "deleting in %s", within);
    return OK;
}

Status store_make_folder(Store *store, const char *folder, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Route to;
    TRY(find_route(store, folder, &scratch, &to, err));
    if (to.operations->make_folder)
        TRY_WITH(to.operations->make_folder(to.backend, to.path, err), err, "making %s", folder);
    return OK;
}

bool store_has_lost(Store *store, const char *location)
{
    SCOPED(arena_release) Arena scratch = {0};
    Route to;
    Error ignored;
    return find_route(store, location, &scratch, &to, &ignored) == OK && to.operations->has_lost &&
           to.operations->has_lost(to.backend, to.path);
}

void store_prune(Store *store, const char *folder)
{
    SCOPED(arena_release) Arena scratch = {0};
    Route to;
    Error ignored;
    if (find_route(store, folder, &scratch, &to, &ignored) == OK && to.operations->prune)
        to.operations->prune(to.backend, to.path, &store->roots);
}
