// Memory that is freed all at once. An arena belongs to one thread at a time.
// Running out of real memory aborts; passing the budget is an error that arena_check() reports.
#pragma once
#include "base/bytes.h"
#include "base/status.h"

// Zero-initialised, it is empty and has no budget.
typedef struct Arena {
    struct ArenaBlock *blocks;
    struct ArenaCleanup *cleanups;
    size_t size;   // Bytes held, with those that arena_charge() added.
    size_t budget; // 0: none.
} Arena;

static inline Arena arena_with_budget(size_t budget)
{
    return (Arena){.budget = budget};
}

// Runs the clean-ups, newest first, and frees everything. The arena can then be used again.
void arena_release(Arena *arena);

// Fails with ERR_TOO_LARGE unless `count` items of `size` bytes fit the budget. Call it before
// allocating a size that input claims, and in loops that input drives (with 0, 0 if need be).
MUST_USE Status arena_check(const Arena *arena, size_t count, size_t size, Error *err);

// Zeroed, aligned for any type, and never NULL.
__attribute__((returns_nonnull)) void *arena_alloc(Arena *arena, size_t count, size_t size);
#define ARENA_NEW(arena, type) ((type *)arena_alloc((arena), 1, sizeof(type)))
#define ARENA_ARRAY(arena, type, count) ((type *)arena_alloc((arena), (count), sizeof(type)))

Bytes arena_copy(Arena *arena, Bytes bytes);        // The copy is followed by a NUL.
char *arena_string(Arena *arena, Bytes bytes);      // The same, as a C string.
char *arena_strdup(Arena *arena, const char *text); // NULL stays NULL.
PRINTF_LIKE(2, 3) char *arena_printf(Arena *arena, const char *format, ...);

// Ties a foreign handle to the arena: cleanup(handle) runs at release.
void arena_defer(Arena *arena, void (*cleanup)(void *), void *handle);
// Releases `inner`, which must outlast it, with `outer`.
void arena_tie(Arena *inner, Arena *outer);
// Counts memory that such a handle holds.
void arena_charge(Arena *arena, size_t size);

// A growable array in an arena: `VEC(int) ids = {0}; VEC_PUSH(arena, ids, 7);`
#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }
#define VEC_PUSH(arena, vec, ...)                                                                  \
    do {                                                                                           \
        (vec).items =                                                                              \
            arena_grow((arena), (vec).items, (vec).count, &(vec).capacity, sizeof *(vec).items);   \
        (vec).items[(vec).count] = (__VA_ARGS__);                                                  \
        (vec).count++;                                                                             \
    } while (0)
#define VEC_SORT(vec, compare) sort_items((vec).items, (vec).count, sizeof *(vec).items, (compare))
__attribute__((returns_nonnull)) void *arena_grow(Arena *arena, const void *items, size_t count,
                                                  size_t *capacity, size_t size);

// qsort() that accepts an empty, NULL array.
void sort_items(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

typedef VEC(const char *) Strings;
int strings_order(const void *a, const void *b); // For sorting them, byte by byte.

// The C heap, aborting when it is exhausted. Pair with free().
__attribute__((returns_nonnull)) void *heap_alloc(size_t count, size_t size); // Zeroed.
__attribute__((returns_nonnull)) void *heap_resize(void *memory, size_t size);
