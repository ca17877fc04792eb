// Queues by key, in which callers take turns in order of arrival. The one at the front does the
// work of those that wait right behind it too, so they share its cost. Threads may share a Turns.
#pragma once
#include "base/arena.h"

#define TURN_ITEMS_MAX 64

typedef struct Turns Turns;

typedef struct TurnRules {
    // Whether `next` may be served with these items. Called under a lock; NULL means always.
    bool (*joins)(void *const *items, size_t count, const void *next);
    // Runs on the first item's thread, while the others' threads sleep.
    void (*serve)(void *context, void *const *items, size_t count);
    void *context;
} TurnRules;

Turns *turns_open(TurnRules rules);
void turns_close(Turns *turns); // Accepts NULL. No caller may be waiting.

// Returns true once the item has been served, or false at once if `line_max` callers are in line.
MUST_USE bool turns_take(Turns *turns, Bytes key, size_t line_max, void *item);

// Waits for a turn that is the caller's alone, and lasts until `arena` is released. Callers that
// hold several must all take them in the same order. `line_max` is as above.
bool turns_hold(Turns *turns, Bytes key, size_t line_max, Arena *arena);
