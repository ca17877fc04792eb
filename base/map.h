// A hash map from bytes to a pointer, kept in an arena. Zero-initialised, it is empty.
// Keys are borrowed and must outlive the map. Threads may share a map that nobody changes.
#pragma once
#include "base/arena.h"

typedef struct MapEntry {
    Bytes key;
    uint64_t hash;
    void *value;
} MapEntry;

typedef struct Map {
    VEC(MapEntry) entries; // In order of insertion.
    uint32_t *slots;
    size_t slot_count;
} Map;

void *map_get(const Map *map, Bytes key); // NULL when absent.
bool map_has(const Map *map, Bytes key);
void map_put(Map *map, Bytes key, const void *value, Arena *arena); // Adds or replaces.

// Finds the entry, or adds one with a NULL value. The pointer holds until the next addition.
// The caller may point a new entry's key at a lasting copy of the same bytes.
MapEntry *map_entry(Map *map, Bytes key, Arena *arena);

uint64_t map_hash(Bytes key); // Differs from one process to the next.
