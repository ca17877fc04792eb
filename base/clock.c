#include "base/clock.h"

#include "base/status.h"

#include <errno.h>
#include <time.h>

static int64_t read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

int64_t clock_now_ms(void)
{
    return read_us(CLOCK_REALTIME) / 1000;
}

int64_t clock_steady_ms(void)
{
    return clock_steady_us() / 1000;
}

int64_t clock_steady_us(void)
{
    return read_us(CLOCK_MONOTONIC);
}

static struct timespec steady_time_in(int64_t duration_ms)
{
    // One more, since the clock was read rounding down.
    const int64_t at_ms = clock_steady_ms() + 1 + MIN(MAX(duration_ms, 0), 365 * DAY_MS);
    return (struct timespec){.tv_sec = at_ms / SECOND_MS, .tv_nsec = at_ms % SECOND_MS * 1000000};
}

void clock_sleep_ms(int64_t duration_ms)
{
    const struct timespec end = steady_time_in(duration_ms);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR)
        continue;
}

void clock_wait_ms(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t duration_ms)
{
    const struct timespec end = steady_time_in(duration_ms);
    pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &end);
}
