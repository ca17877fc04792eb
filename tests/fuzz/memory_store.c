#include "tests/fuzz/memory_store.h"

#include "storage/store/backend.h"
#include "storage/store/location.h"
#include "tests/fuzz/fuzz.h"

typedef struct Memory {
    StoreBackend backend;
    StoreOperations operations;
    Arena arena;
    Map objects; // Location to Bytes.
} Memory;

typedef struct Reader {
    StoreReader base;
    Bytes body;
} Reader;

typedef struct Writer {
    StoreWriter base;
    Buffer body;
} Writer;

static Status find(StoreBackend *self, StorePath path, Bytes *out, Error *err)
{
    const Bytes *body = map_get(&((Memory *)self)->objects, bytes_of(path.location));
    if (!body)
        return FAIL(err, ERR_NOT_FOUND, "there is no such object");
    *out = *body;
    return OK;
}

static Status memory_stat(StoreBackend *self, StorePath path, ObjectInfo *out, Error *err)
{
    Bytes body;
    TRY(find(self, path, &body, err));
    *out = (ObjectInfo){.size = (int64_t)body.size};
    return OK;
}

static Status memory_get(StoreBackend *self, StorePath path, Arena *arena, Bytes *out, Error *err)
{
    TRY(find(self, path, out, err));
    *out = exact_copy(*out, arena);
    return OK;
}

static Status memory_reader_open(StoreBackend *self, StorePath path, Arena *arena,
                                 StoreReader **out, Error *err)
{
    Reader *reader = ARENA_NEW(arena, Reader);
    *out = &reader->base;
    return find(self, path, &reader->body, err);
}

static Status memory_read(StoreReader *reader, int64_t offset, size_t size, uint8_t *out,
                          Error *err)
{
    const Bytes body = ((Reader *)reader)->body;
    if ((size_t)offset + size > body.size)
        return FAIL(err, ERR_CORRUPT, "the object ends too soon");
    memcpy(out, body.data + offset, size);
    return OK;
}

static Status memory_writer_open(__attribute__((unused)) StoreBackend *self,
                                 __attribute__((unused)) StorePath path, Arena *arena,
                                 StoreWriter **out, __attribute__((unused)) Error *err)
{
    Writer *writer = ARENA_NEW(arena, Writer);
    buffer_tie(&writer->body, arena);
    *out = &writer->base;
    return OK;
}

static Status memory_write(StoreWriter *writer, Bytes bytes, __attribute__((unused)) Error *err)
{
    buffer_append_bytes(&((Writer *)writer)->body, bytes);
    return OK;
}

static Status memory_writer_finish(StoreWriter *writer, __attribute__((unused)) Error *err)
{
    Memory *memory = (Memory *)writer->backend;
    Bytes *body = ARENA_NEW(&memory->arena, Bytes);
    *body = buffer_move(&((Writer *)writer)->body, &memory->arena);
    map_put(&memory->objects, arena_copy(&memory->arena, bytes_of(writer->location)), body,
            &memory->arena);
    return OK;
}

static Status memory_list(StoreBackend *self, StorePath folder, StoreVisitor visit, void *context,
                          Error *err)
{
    const Map *objects = &((Memory *)self)->objects;
    for (size_t i = 0; i < objects->entries.count; i++) {
        const MapEntry *entry = &objects->entries.items[i];
        const ObjectInfo object = {.location = (const char *)entry->key.data,
                                   .size = (int64_t)((const Bytes *)entry->value)->size};
        if (location_contains(folder.location, object.location))
            TRY(visit(context, &object, err));
    }
    return OK;
}

static void close_cache(void *cache)
{
    cache_close(cache);
}

Storage memory_storage(bool is_remote, Arena *arena)
{
    Memory *memory = ARENA_NEW(arena, Memory);
    memory->operations = (StoreOperations){.remote = is_remote,
                                           .stat = memory_stat,
                                           .get = memory_get,
                                           .reader_open = memory_reader_open,
                                           .read = memory_read,
                                           .writer_open = memory_writer_open,
                                           .write = memory_write,
                                           .writer_finish = memory_writer_finish,
                                           .list = memory_list};
    memory->backend.operations = &memory->operations;
    arena_tie(&memory->arena, arena);
    Cache *cache = cache_open(FUZZ_BUDGET);
    arena_defer(arena, close_cache, cache);
    return (Storage){store_of_backend(&memory->backend, MEMORY_ROOT, arena), cache};
}

void memory_put(Store *store, const char *location, Bytes body)
{
    Error failure, *err = &failure;
    MUST(store_create(store, location, body, err));
}
