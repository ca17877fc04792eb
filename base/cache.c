#include "base/cache.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/map.h"

#include <stdlib.h>
#include <sys/queue.h>

#define OUTSIZE_MAX 2 // A table's head, and one other snapshot.
#define OUTSIZE_IDLE_MS (10 * MINUTE_MS)

typedef struct Item {
    struct Item *next_in_bucket;
    TAILQ_ENTRY(Item) by_use;
    TAILQ_ENTRY(Item) passing;
    struct Passing *list;      // NULL unless it is brief or outsize,
    int64_t idle_ms, stale_ms; // and these are then 0.
    const void *object;
    uint64_t hash;
    size_t size, key_size;
    uint8_t key[];
} Item;

TAILQ_HEAD(Passing, Item); // Least recent first.

struct Cache {
    pthread_mutex_t mutex;
    Item **buckets;
    size_t bucket_count, item_count;
    TAILQ_HEAD(, Item) by_use; // Least recent first.
    struct Passing brief, outsize;
    size_t size, brief_size, budget, outsize_count;
};

Cache *cache_open(size_t budget)
{
    Cache *cache = heap_alloc(1, sizeof *cache);
    pthread_mutex_init(&cache->mutex, NULL);
    cache->bucket_count = 256;
    cache->buckets = heap_alloc(cache->bucket_count, sizeof *cache->buckets);
    TAILQ_INIT(&cache->by_use);
    TAILQ_INIT(&cache->brief);
    TAILQ_INIT(&cache->outsize);
    cache->budget = budget;
    return cache;
}

// Called without the lock: releasing a large object takes a while.
static void free_items(Item *item)
{
    while (item) {
        Item *next = item->next_in_bucket;
        shared_release(item->object);
        free(item);
        item = next;
    }
}

void cache_close(Cache *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < cache->bucket_count; i++)
        free_items(cache->buckets[i]);
    free(cache->buckets);
    pthread_mutex_destroy(&cache->mutex);
    free(cache);
}

size_t cache_budget(const Cache *cache)
{
    return cache->budget;
}

static Item **find_link(const Cache *cache, Bytes key, uint64_t hash)
{
    Item **link = &cache->buckets[hash & (cache->bucket_count - 1)];
    while (*link &&
           ((*link)->hash != hash || !bytes_equal(bytes_at((*link)->key, (*link)->key_size), key)))
        link = &(*link)->next_in_bucket;
    return link;
}

// Moves the key's item, if there is one, to the chain `removed`.
static void unlink_key(Cache *cache, Bytes key, uint64_t hash, Item **removed)
{
    Item **link = find_link(cache, key, hash);
    Item *item = *link;
    if (!item)
        return;
    *link = item->next_in_bucket;
    TAILQ_REMOVE(&cache->by_use, item, by_use);
    if (item->list)
        TAILQ_REMOVE(item->list, item, passing);
    cache->outsize_count -= item->list == &cache->outsize;
    cache->size -= item->size;
    cache->brief_size -= item->list == &cache->brief ? item->size : 0;
    cache->item_count--;
    item->next_in_bucket = *removed;
    *removed = item;
}

static void link_to_bucket(Cache *cache, Item *item)
{
    Item **bucket = &cache->buckets[item->hash & (cache->bucket_count - 1)];
    item->next_in_bucket = *bucket;
    *bucket = item;
}

static void grow_buckets(Cache *cache)
{
    free(cache->buckets);
    cache->bucket_count *= 2;
    cache->buckets = heap_alloc(cache->bucket_count, sizeof *cache->buckets);
    for (Item *item = TAILQ_FIRST(&cache->by_use); item; item = TAILQ_NEXT(item, by_use))
        link_to_bucket(cache, item);
}

static void note_use(Cache *cache, Item *item)
{
    TAILQ_INSERT_TAIL(&cache->by_use, item, by_use);
    if (!item->list)
        return;
    item->stale_ms = clock_steady_ms() + item->idle_ms;
    TAILQ_INSERT_TAIL(item->list, item, passing);
}

// NULL if all may stay.
static const Item *next_to_go(const Cache *cache, const Item *added)
{
    const Item *brief = TAILQ_FIRST(&cache->brief), *outsize = TAILQ_FIRST(&cache->outsize);
    if (brief && brief->stale_ms <= clock_steady_ms())
        return brief;
    if (outsize && (outsize->stale_ms <= clock_steady_ms() ||
                    (added->list == &cache->outsize && cache->outsize_count == OUTSIZE_MAX)))
        return outsize;
    if (cache->size + added->size <= cache->budget)
        return NULL;
    if (cache->brief_size > cache->budget / 2)
        return brief;
    const Item *oldest = TAILQ_FIRST(&cache->by_use);
    while (oldest && oldest->list == &cache->outsize) // Its going would make no room.
        oldest = TAILQ_NEXT(oldest, by_use);
    return oldest;
}

const void *cache_get(Cache *cache, Bytes key, Arena *arena)
{
    const uint64_t hash = map_hash(key);
    LOCKED(&cache->mutex);
    Item *item = *find_link(cache, key, hash);
    if (!item)
        return NULL;
    TAILQ_REMOVE(&cache->by_use, item, by_use);
    if (item->list)
        TAILQ_REMOVE(item->list, item, passing);
    note_use(cache, item);
    return shared_hold(item->object, arena);
}

void cache_put(Cache *cache, Bytes key, const void *object)
{
    cache_put_briefly(cache, key, object, 0);
}

void cache_put_briefly(Cache *cache, Bytes key, const void *object, int64_t idle_ms)
{
    Item *item = heap_alloc(1, sizeof *item + key.size);
    item->idle_ms = idle_ms;
    item->list = idle_ms ? &cache->brief : NULL;
    shared_retain(object);
    item->object = object;
    item->hash = map_hash(key);
    item->size = sizeof *item + key.size + shared_size(object);
    if (item->size > cache->budget / 2) {
        item->size = 0;
        item->idle_ms = OUTSIZE_IDLE_MS;
        item->list = &cache->outsize;
    }
    item->key_size = key.size;
    memcpy(item->key, key.data, key.size);

    Item *removed = NULL;
    {
        LOCKED(&cache->mutex);
        unlink_key(cache, key, item->hash, &removed);
        for (const Item *old; (old = next_to_go(cache, item));)
            unlink_key(cache, bytes_at(old->key, old->key_size), old->hash, &removed);
        if (cache->item_count == cache->bucket_count)
            grow_buckets(cache);
        link_to_bucket(cache, item);
        note_use(cache, item);
        cache->size += item->size;
        cache->brief_size += item->list == &cache->brief ? item->size : 0;
        cache->item_count++;
        cache->outsize_count += item->list == &cache->outsize;
    }
    free_items(removed);
}

void cache_remove(Cache *cache, Bytes key)
{
    Item *removed = NULL;
    {
        LOCKED(&cache->mutex);
        unlink_key(cache, key, map_hash(key), &removed);
    }
    free_items(removed);
}
