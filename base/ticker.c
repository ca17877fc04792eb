#include "base/ticker.h"

#include "base/arena.h"
#include "base/clock.h"
#include "base/lock.h"

#include <stdlib.h>

struct Ticker {
    int64_t rest_ms;
    void (*tick)(void *context);
    void *context;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t stopped;
    bool stopping;
};

// Returns whether to go on.
static bool rest(Ticker *ticker)
{
    LOCKED(&ticker->mutex);
    if (!ticker->stopping)
        clock_wait_ms(&ticker->stopped, &ticker->mutex, ticker->rest_ms);
    return !ticker->stopping;
}

static void *work(void *context)
{
    Ticker *ticker = context;
    while (rest(ticker))
        ticker->tick(ticker->context);
    return NULL;
}

static void ticker_free(Ticker *ticker)
{
    pthread_cond_destroy(&ticker->stopped);
    pthread_mutex_destroy(&ticker->mutex);
    free(ticker);
}

Status ticker_start(int64_t rest_ms, void (*tick)(void *context), void *context, Ticker **out,
                    Error *err)
{
    Ticker *ticker = heap_alloc(1, sizeof *ticker);
    *ticker = (Ticker){.rest_ms = rest_ms, .tick = tick, .context = context};
    pthread_mutex_init(&ticker->mutex, NULL);
    pthread_cond_init(&ticker->stopped, NULL);
    const int failure = pthread_create(&ticker->thread, NULL, work, ticker);
    if (failure) {
        ticker_free(ticker);
        return FAIL(err, ERR_UNAVAILABLE, "cannot start a thread: %s", strerror(failure));
    }
    *out = ticker;
    return OK;
}

void ticker_stop(Ticker *ticker)
{
    if (!ticker)
        return;
    {
        LOCKED(&ticker->mutex);
        ticker->stopping = true;
        pthread_cond_signal(&ticker->stopped);
    }
    pthread_join(ticker->thread, NULL);
    ticker_free(ticker);
}
