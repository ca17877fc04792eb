// Shared objects (base/shared.h) by key, within a byte budget; the least recently used go first.
// An object of over half the budget would push out all others, and be pushed out by the next. So
// two such are kept beside the budget, for as long as they are in use.
// Threads may share a Cache. Each user starts its keys with a word of its own, such as "manifest ".
#pragma once
#include "base/shared.h"

typedef struct Cache Cache;

Cache *cache_open(size_t budget);
void cache_close(Cache *cache); // Accepts NULL.

size_t cache_budget(const Cache *cache);

// The object, held by `arena`, or NULL.
const void *cache_get(Cache *cache, Bytes key, Arena *arena);
// Adds or replaces. Copies the key, and takes a reference of its own to the object.
void cache_put(Cache *cache, Bytes key, const void *object);
// The same for what describes one file, which may soon be replaced with nobody telling the cache.
// A later put drops it once it has been unused for `idle_ms`, which should be the same for all.
// Beyond half the budget, such objects push out only each other.
void cache_put_briefly(Cache *cache, Bytes key, const void *object, int64_t idle_ms);
void cache_remove(Cache *cache, Bytes key);
