#include "storage/store/batch.h"

#include "base/lock.h"
#include "base/map.h"
#include "base/parallel.h"

#define BATCH_SIZE_MAX ((size_t)16 << 20)

struct Batch {
    pthread_mutex_t mutex;
    Arena arena;
    Map bodies; // A location to its Bytes, or to NULL once it is removed.
};

static void batch_free(void *handle)
{
    Batch *batch = handle;
    arena_release(&batch->arena);
    pthread_mutex_destroy(&batch->mutex);
}

Batch *batch_new(Arena *arena)
{
    Batch *batch = ARENA_NEW(arena, Batch);
    pthread_mutex_init(&batch->mutex, NULL);
    arena_defer(arena, batch_free, batch);
    return batch;
}

bool batch_add(Batch *batch, const char *location, Bytes body)
{
    LOCKED(&batch->mutex);
    if (batch->arena.size + body.size > BATCH_SIZE_MAX)
        return false;
    Bytes *copy = ARENA_NEW(&batch->arena, Bytes);
    *copy = arena_copy(&batch->arena, body);
    map_put(&batch->bodies, arena_copy(&batch->arena, bytes_of(location)), copy, &batch->arena);
    return true;
}

bool batch_get(Batch *batch, const char *location, Arena *arena, Bytes *out)
{
    LOCKED(&batch->mutex);
    const Bytes *body = map_get(&batch->bodies, bytes_of(location));
    if (body)
        *out = arena_copy(arena, *body);
    return body;
}

void batch_remove(Batch *batch, const char *location)
{
    LOCKED(&batch->mutex);
    if (map_has(&batch->bodies, bytes_of(location)))
        map_put(&batch->bodies, bytes_of(location), NULL, &batch->arena);
}

typedef struct Flushing {
    const Batch *batch;
    Store *store;
} Flushing;

static Status write_one(void *context, size_t index, Error *err)
{
    const Flushing *flushing = context;
    const MapEntry *entry = &flushing->batch->bodies.entries.items[index];
    const Bytes *body = entry->value;
    return body ? store_create(flushing->store, (const char *)entry->key.data, *body, err) : OK;
}

Status batch_flush(Batch *batch, Store *store, Error *err)
{
    const Status status =
        parallel_for_io(batch->bodies.entries.count, write_one, &(Flushing){batch, store}, err);
    batch->bodies = (Map){0};
    arena_release(&batch->arena);
    return status;
}
