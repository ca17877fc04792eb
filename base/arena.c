#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

// Under AddressSanitizer each allocation is a block of its own, so that overruns are caught.
// gcc and clang have different ways to say that it is on.
#if defined(__SANITIZE_ADDRESS__)
#define SHARES_BLOCKS false
#elif defined(__has_feature)
#define SHARES_BLOCKS (!__has_feature(address_sanitizer))
#else
#define SHARES_BLOCKS true
#endif

#define BLOCK_SIZE_MIN ((size_t)512)
#define BLOCK_SIZE_MAX ((size_t)256 << 10)

typedef struct ArenaBlock {
    struct ArenaBlock *next;
    size_t used, capacity;
    alignas(max_align_t) uint8_t data[];
} ArenaBlock;

typedef struct ArenaCleanup {
    struct ArenaCleanup *next;
    void (*run)(void *);
    void *handle;
} ArenaCleanup;

static _Noreturn void out_of_memory(void)
{
    fputs("frazil: out of memory\n", stderr);
    abort();
}

void *heap_alloc(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory)
        out_of_memory();
    return memory;
}

void *heap_resize(void *memory, size_t size)
{
    memory = realloc(memory, size ? size : 1);
    if (!memory)
        out_of_memory();
    return memory;
}

void arena_release(Arena *arena)
{
    while (arena->cleanups) {
        const ArenaCleanup *cleanup = arena->cleanups;
        arena->cleanups = cleanup->next;
        cleanup->run(cleanup->handle);
    }
    while (arena->blocks) {
        ArenaBlock *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    arena->size = 0;
}

Status arena_check(const Arena *arena, size_t count, size_t size, Error *err)
{
    // Even with no budget, a size that no machine has must not reach malloc.
    const size_t budget = arena->budget ? arena->budget : (size_t)16 << 30;
    size_t wanted;
    if (__builtin_mul_overflow(count, size, &wanted) || arena->size > budget ||
        wanted > budget - arena->size)
        return FAIL(err, ERR_TOO_LARGE, "needs more than the memory budget of %zu MB",
                    budget >> 20);
    return OK;
}

static ArenaBlock *add_block(Arena *arena, size_t size)
{
    const size_t usual =
        SHARES_BLOCKS ? MIN(MAX(arena->size / 2, BLOCK_SIZE_MIN), BLOCK_SIZE_MAX) : 0;
    const bool alone = size > usual / 2;
    const size_t capacity = alone ? size : usual;
    ArenaBlock *block = heap_alloc(1, sizeof *block + capacity);
    block->capacity = capacity;
    arena->size += sizeof *block + capacity;

    // A block that is full at once goes second, leaving the first one's room in use.
    ArenaBlock **link = alone && arena->blocks ? &arena->blocks->next : &arena->blocks;
    block->next = *link;
    *link = block;
    return block;
}

static void *allocate(Arena *arena, size_t size, size_t alignment)
{
    ArenaBlock *block = arena->blocks;
    size_t start = block ? (block->used + alignment - 1) & ~(alignment - 1) : 0;
    if (!block || start > block->capacity || size > block->capacity - start) {
        block = add_block(arena, size);
        start = 0;
    }
    block->used = start + size;
    return block->data + start;
}

void *arena_alloc(Arena *arena, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > SIZE_MAX / 2)
        out_of_memory();
    return allocate(arena, total, alignof(max_align_t));
}

char *arena_string(Arena *arena, Bytes bytes)
{
    char *copy = allocate(arena, bytes.size + 1, 1);
    if (bytes.size)
        memcpy(copy, bytes.data, bytes.size);
    return copy;
}

Bytes arena_copy(Arena *arena, Bytes bytes)
{
    return bytes_at(arena_string(arena, bytes), bytes.size);
}

char *arena_strdup(Arena *arena, const char *text)
{
    return text ? arena_string(arena, bytes_of(text)) : NULL;
}

char *arena_printf(Arena *arena, const char *format, ...)
{
    char short_text[256]; // Most fit, and are then formatted only once.
    va_list values;
    va_start(values, format);
    const int length = vsnprintf(short_text, sizeof short_text, format, values);
    va_end(values);
    if (length < 0)
        out_of_memory();

    char *text = allocate(arena, (size_t)length + 1, 1);
    if ((size_t)length < sizeof short_text)
        return memcpy(text, short_text, (size_t)length + 1);
    va_start(values, format);
    vsnprintf(text, (size_t)length + 1, format, values);
    va_end(values);
    return text;
}

void arena_defer(Arena *arena, void (*cleanup)(void *), void *handle)
{
    ArenaCleanup *entry = ARENA_NEW(arena, ArenaCleanup);
    *entry = (ArenaCleanup){.next = arena->cleanups, .run = cleanup, .handle = handle};
    arena->cleanups = entry;
}

static void release_deferred(void *arena)
{
    arena_release(arena);
}

void arena_tie(Arena *inner, Arena *outer)
{
    arena_defer(outer, release_deferred, inner);
}

void arena_charge(Arena *arena, size_t size)
{
    arena->size += size;
}

void *arena_grow(Arena *arena, const void *items, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return (void *)items;
    *capacity = MAX(count * 2, 4);
    void *larger = arena_alloc(arena, *capacity, size);
    if (count)
        memcpy(larger, items, count * size);
    return larger;
}

void sort_items(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    if (count > 1)
        qsort(items, count, size, compare);
}

int strings_order(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}
