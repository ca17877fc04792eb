#include "server/reclaim/inventory.h"

#include "base/parallel.h"
#include "server/reclaim/pins.h"
#include "server/reclaim/reach.h"

#define LISTING_WORTH_FILES 64 // Fewer are asked for one by one.

typedef struct Asking {
    const Reach *reach;
    Status *answers; // One for each of its files.
} Asking;

static Status strike_off(void *context, const ObjectInfo *object, Error *err)
{
    (void)err;
    Reach *reach = context;
    if (map_has(&reach->files, bytes_of(object->location)))
        map_put(&reach->files, bytes_of(object->location), NULL, reach->arena);
    return OK;
}

static Status ask_for(void *context, size_t at, Error *err)
{
    const Asking *asking = context;
    const Reached *reached = asking->reach->files.entries.items[at].value;
    if (!reached)
        return OK;
    if (asking->reach->cancel && atomic_load(asking->reach->cancel))
        return FAIL(err, ERR_CANCELLED, "the check was stopped");
    SCOPED(arena_release) Arena scratch = {0};
    ObjectInfo object;
    const Status status =
        store_stat(asking->reach->store, reached->location, &scratch, &object, err);
    asking->answers[at] = status;
    return status == ERR_NOT_FOUND || status == ERR_FORBIDDEN || status == ERR_UNSUPPORTED ? OK
                                                                                           : status;
}

static Status look_for(Reach *reach, const char *location, Arena *arena, Inventory *inventory,
                       Error *err)
{
    const size_t count = reach->files.entries.count;
    Asking asking = {reach, ARENA_ARRAY(reach->arena, Status, count)};
    if (count >= LISTING_WORTH_FILES)
        TRY(store_list(reach->store, location, strike_off, reach, err));
    TRY(parallel_for_io(count, ask_for, &asking, err));
    inventory->files += (int64_t)count;
    for (size_t i = 0; i < count; i++) {
        if (asking.answers[i] == OK)
            continue;
        Strings *list =
            asking.answers[i] == ERR_NOT_FOUND ? &inventory->missing : &inventory->unreachable;
        VEC_PUSH(arena, *list, arena_string(arena, reach->files.entries.items[i].key));
    }
    return OK;
}

Status inventory_take(Store *store, const Metadata *metadata, Arena *arena, Inventory *inventory,
                      Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Reach reach = {.store = store, .cancel = inventory->cancel, .arena = &scratch};
    Metadata without_log = *metadata;
    without_log.metadata_log.count = 0;
    TRY(inventory->heads_only ? reach_add_heads(&reach, metadata, err)
                              : reach_add_table(&reach, &without_log, err));
    TRY(reach_add_contents(&reach, err));
    return look_for(&reach, metadata->location, arena, inventory, err);
}

static Status add_pin(void *reach, Pin pin, Error *err)
{
    (void)err;
    if (strchr(pin.location, '/'))
        reach_add_file(reach, pin.location, KIND_FILE);
    return OK;
}

Status inventory_take_of_archive(Catalog *catalog, const Table *table, Arena *arena,
                                 Inventory *inventory, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    Reach reach = {.store = catalog->storage.store, .cancel = inventory->cancel, .arena = &scratch};
    TRY(pins_visit(catalog->db, table, add_pin, &reach, err));
    return look_for(&reach, table->metadata->location, arena, inventory, err);
}
