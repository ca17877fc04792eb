#include "base/shared.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct Header {
    atomic_size_t references;
    size_t size;
    Arena arena;
    alignas(max_align_t) uint8_t object[];
} Header;

static Header *header_of(const void *object)
{
    return (Header *)((const uint8_t *)object - offsetof(Header, object));
}

void *shared_new(size_t size)
{
    Header *header = heap_alloc(1, sizeof *header + size);
    atomic_init(&header->references, 1);
    header->size = sizeof *header + size;
    return header->object;
}

Arena *shared_arena(void *object)
{
    return &header_of(object)->arena;
}

size_t shared_size(const void *object)
{
    const Header *header = header_of(object);
    return header->size + header->arena.size;
}

void shared_retain(const void *object)
{
    atomic_fetch_add_explicit(&header_of(object)->references, 1, memory_order_relaxed);
}

void shared_release(const void *object)
{
    if (!object)
        return;
    Header *header = header_of(object);
    if (atomic_fetch_sub_explicit(&header->references, 1, memory_order_acq_rel) == 1) {
        arena_release(&header->arena);
        free(header);
    }
}

static void release_deferred(void *object)
{
    shared_release(object);
}

void *shared_give(const void *object, Arena *arena)
{
    arena_defer(arena, release_deferred, (void *)object);
    return (void *)object;
}

void *shared_hold(const void *object, Arena *arena)
{
    shared_retain(object);
    return shared_give(object, arena);
}
