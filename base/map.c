#include "base/map.h"

#include "base/random.h"

#include <xxhash.h>

static uint64_t seed;

// Keys come from users, who must not be able to choose ones that collide.
__attribute__((constructor)) static void choose_seed(void)
{
    random_bytes(&seed, sizeof seed);
}

uint64_t map_hash(Bytes key)
{
    return XXH3_64bits_withSeed(key.data, key.size, seed);
}

// The slot that holds the key, or the empty one where it belongs. Slots hold an index plus one.
static uint32_t *find_slot(const Map *map, Bytes key, uint64_t hash)
{
    const size_t mask = map->slot_count - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        uint32_t *slot = &map->slots[at];
        if (!*slot)
            return slot;
        const MapEntry *entry = &map->entries.items[*slot - 1];
        if (entry->hash == hash && bytes_equal(entry->key, key))
            return slot;
    }
}

static const MapEntry *find_entry(const Map *map, Bytes key)
{
    if (!map->slot_count)
        return NULL;
    const uint32_t slot = *find_slot(map, key, map_hash(key));
    return slot ? &map->entries.items[slot - 1] : NULL;
}

void *map_get(const Map *map, Bytes key)
{
    const MapEntry *entry = find_entry(map, key);
    return entry ? entry->value : NULL;
}

bool map_has(const Map *map, Bytes key)
{
    return find_entry(map, key) != NULL;
}

static void grow_slots(Map *map, Arena *arena)
{
    map->slot_count = MAX(map->slot_count * 2, 8);
    map->slots = ARENA_ARRAY(arena, uint32_t, map->slot_count);
    for (size_t i = 0; i < map->entries.count; i++) {
        const MapEntry *entry = &map->entries.items[i];
        *find_slot(map, entry->key, entry->hash) = (uint32_t)i + 1;
    }
}

MapEntry *map_entry(Map *map, Bytes key, Arena *arena)
{
    if (map->entries.count * 2 >= map->slot_count)
        grow_slots(map, arena);
    const uint64_t hash = map_hash(key);
    uint32_t *slot = find_slot(map, key, hash);
    if (!*slot) {
        VEC_PUSH(arena, map->entries, (MapEntry){.key = key, .hash = hash});
        *slot = (uint32_t)map->entries.count;
    }
    return &map->entries.items[*slot - 1];
}

void map_put(Map *map, Bytes key, const void *value, Arena *arena)
{
    map_entry(map, key, arena)->value = (void *)value;
}
