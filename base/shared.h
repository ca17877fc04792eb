// Reference-counted objects, each with an arena for its parts. One thread builds an object; once
// it is handed on it does not change, and any thread may read, retain and release it.
#pragma once
#include "base/arena.h"

// A zeroed object with one reference, which the caller owns.
__attribute__((returns_nonnull)) void *shared_new(size_t size);
#define SHARED_NEW(type) ((type *)shared_new(sizeof(type)))

Arena *shared_arena(void *object); // Released with the last reference.
size_t shared_size(const void *object);
void shared_retain(const void *object);
void shared_release(const void *object); // Accepts NULL.

// Gives the caller's reference to `arena`, and returns the object.
void *shared_give(const void *object, Arena *arena);
// Takes a new reference for `arena`, and returns the object.
void *shared_hold(const void *object, Arena *arena);

// A new object that `arena` holds, so that an early return cannot leak it.
#define SHARED_IN(arena, type) ((type *)shared_give(shared_new(sizeof(type)), (arena)))
