#include "server/timeline/watch.h"

#include "base/clock.h"
#include "base/lock.h"

#include <stdlib.h>

#define TABLE_BELLS 64 // Tables share them, so that a commit wakes few who wait for another.

typedef struct Bell {
    pthread_cond_t condition;
    uint64_t rings;
} Bell;

struct Watch {
    pthread_mutex_t mutex;
    Bell bells[TABLE_BELLS + 1];
};

static Bell *bell_of(Watch *watch, const char *table_uuid)
{
    return &watch->bells[table_uuid ? map_hash(bytes_of(table_uuid)) % TABLE_BELLS : TABLE_BELLS];
}

static void ring(void *context, const TableEvent *event)
{
    Watch *watch = context;
    Bell *const bells[] = {bell_of(watch, event->uuid), bell_of(watch, NULL)};
    LOCKED(&watch->mutex);
    for (size_t i = 0; i < COUNT_OF(bells); i++) {
        bells[i]->rings++;
        pthread_cond_broadcast(&bells[i]->condition);
    }
}

Watch *watch_open(Catalog *catalog)
{
    Watch *watch = heap_alloc(1, sizeof *watch);
    pthread_mutex_init(&watch->mutex, NULL);
    for (size_t i = 0; i < COUNT_OF(watch->bells); i++)
        pthread_cond_init(&watch->bells[i].condition, NULL);
    catalog_subscribe(catalog, (CatalogListener){.landed = ring, .context = watch});
    return watch;
}

void watch_close(Watch *watch)
{
    if (!watch)
        return;
    for (size_t i = 0; i < COUNT_OF(watch->bells); i++)
        pthread_cond_destroy(&watch->bells[i].condition);
    pthread_mutex_destroy(&watch->mutex);
    free(watch);
}

uint64_t watch_mark(Watch *watch, const char *table_uuid)
{
    LOCKED(&watch->mutex);
    return bell_of(watch, table_uuid)->rings;
}

void watch_wait(Watch *watch, const char *table_uuid, uint64_t mark, int64_t timeout_ms)
{
    Bell *bell = bell_of(watch, table_uuid);
    LOCKED(&watch->mutex);
    if (bell->rings == mark)
        clock_wait_ms(&bell->condition, &watch->mutex, MIN(timeout_ms, WATCH_POLL_MS));
}
