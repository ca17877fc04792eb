// Time. Safe from any thread.
#pragma once
#include <pthread.h>
#include <stdint.h>

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)
#define NEVER_MS INT64_MAX

int64_t clock_now_ms(void);    // Since 1970; may jump.
int64_t clock_steady_ms(void); // For durations; never jumps.
int64_t clock_steady_us(void);
void clock_sleep_ms(int64_t duration_ms);

// Waits for a signal, or for the duration on the steady clock. The caller holds `mutex`.
void clock_wait_ms(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t duration_ms);

// A time plus a duration that users chose, which may be as large as "for ever".
static inline int64_t clock_after(int64_t time_ms, int64_t duration_ms)
{
    int64_t sum;
    return __builtin_add_overflow(time_ms, duration_ms, &sum) ? NEVER_MS : sum;
}
