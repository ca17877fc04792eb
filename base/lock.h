// A mutex held to the end of the scope: `LOCKED(&table->mutex);`
#pragma once
#include <pthread.h>

static inline pthread_mutex_t *lock_take(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void lock_drop(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

// NOLINTBEGIN(bugprone-macro-parentheses): it expands to a declaration.
#define LOCKED(mutex)                                                                              \
    __attribute__((cleanup(lock_drop), unused)) pthread_mutex_t *lock_guard = lock_take(mutex)
// NOLINTEND(bugprone-macro-parentheses)
