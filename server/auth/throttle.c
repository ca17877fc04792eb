#include "server/auth/throttle.h"

#include "base/clock.h"
#include "base/map.h"

#include <stdatomic.h>
#include <stdlib.h>

#define BUCKET_COUNT 65536

struct Throttle {
    int64_t burst, interval_ms;
    _Atomic int64_t whole_ms[BUCKET_COUNT]; // When each allowance is whole again.
};

Throttle *throttle_open(int64_t burst, int64_t interval_ms)
{
    Throttle *throttle = heap_alloc(1, sizeof *throttle);
    throttle->burst = burst;
    throttle->interval_ms = interval_ms;
    return throttle;
}

void throttle_close(Throttle *throttle)
{
    free(throttle);
}

static int64_t wait_for(const Throttle *throttle, int64_t whole_ms, int64_t now_ms)
{
    return MAX(0, whole_ms - now_ms - (throttle->burst - 1) * throttle->interval_ms);
}

int64_t throttle_wait_ms(Throttle *throttle, Bytes key)
{
    return wait_for(throttle, throttle->whole_ms[map_hash(key) % BUCKET_COUNT], clock_steady_ms());
}

int64_t throttle_take(Throttle *throttle, Bytes key)
{
    _Atomic int64_t *bucket = &throttle->whole_ms[map_hash(key) % BUCKET_COUNT];
    const int64_t now_ms = clock_steady_ms();
    for (int64_t whole_ms = *bucket;;) {
        const int64_t wait_ms = wait_for(throttle, whole_ms, now_ms);
        if (wait_ms || atomic_compare_exchange_weak(bucket, &whole_ms,
                                                    MAX(whole_ms, now_ms) + throttle->interval_ms))
            return wait_ms;
    }
}
