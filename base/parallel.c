#include "base/parallel.h"

#include "base/arena.h"
#include "base/lock.h"
#include "base/log.h"

#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <unistd.h>

#define CORE_HELPERS_MAX 15
#define IO_HELPERS_MAX 11
// A third of the usual share of a busy core. With less, requests would wait too long for the turns
// and locks that background threads also take.
#define BACKGROUND_NICENESS 5

typedef struct Loop {
    TAILQ_ENTRY(Loop) link; // Listed while it has tasks to start.
    ParallelTask task;
    void *context;
    const char *request_id; // The caller's, for the log.
    size_t next, count, running;
    Status status;
    Error *err;
    pthread_cond_t ended;
} Loop;

// Threads are started as loops come to need them, and stay.
typedef struct Pool {
    pthread_mutex_t mutex;
    pthread_cond_t work_added;
    TAILQ_HEAD(, Loop) loops;
    size_t helpers;
    bool is_background;
} Pool;

#define POOL(name, background)                                                                     \
    static Pool name = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,                       \
                        TAILQ_HEAD_INITIALIZER((name).loops), 0, background}
POOL(core_pool, false);
POOL(io_pool, false);
// A helper has the niceness of the thread that started it, and cannot shed it.
POOL(background_core_pool, true);
POOL(background_io_pool, true);

static _Thread_local bool is_background;

static size_t core_count = 1;

__attribute__((constructor)) static void count_cores(void)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        core_count = (size_t)CPU_COUNT(&cores);
}

size_t parallel_core_count(void)
{
    return core_count;
}

void parallel_enter_background(void)
{
    if (is_background)
        return;
    const id_t thread = (id_t)gettid();
    setpriority(PRIO_PROCESS, thread, getpriority(PRIO_PROCESS, thread) + BACKGROUND_NICENESS);
    is_background = true;
}

// Called with the mutex held, which it drops while the task runs.
static void run_next_task(Pool *pool, Loop *loop)
{
    const size_t index = loop->next++;
    if (loop->next == loop->count)
        TAILQ_REMOVE(&pool->loops, loop, link);
    loop->running++;

    pthread_mutex_unlock(&pool->mutex);
    Error err;
    const char *own_id = log_request_id();
    log_set_request_id(loop->request_id);
    const Status status = loop->task(loop->context, index, &err);
    log_set_request_id(own_id);
    pthread_mutex_lock(&pool->mutex);

    if (status != OK && loop->status == OK) {
        loop->status = status;
        *loop->err = err;
        if (loop->next < loop->count)
            TAILQ_REMOVE(&pool->loops, loop, link);
        loop->next = loop->count;
    }
    if (--loop->running == 0)
        pthread_cond_signal(&loop->ended);
}

static void *help(void *context)
{
    Pool *pool = context;
    is_background = pool->is_background;
    LOCKED(&pool->mutex);
    while (true) {
        if (TAILQ_EMPTY(&pool->loops))
            pthread_cond_wait(&pool->work_added, &pool->mutex);
        else
            run_next_task(pool, TAILQ_FIRST(&pool->loops));
    }
    return NULL;
}

static bool add_helper(Pool *pool)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    const bool started = pthread_create(&thread, NULL, help, pool) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_detach(thread);
    return started;
}

// Both are called with the mutex held.
static void start_loop(Pool *pool, size_t helpers, Loop *loop)
{
    pthread_cond_init(&loop->ended, NULL);
    while (pool->helpers < helpers && add_helper(pool))
        pool->helpers++;
    TAILQ_INSERT_TAIL(&pool->loops, loop, link);
    pthread_cond_broadcast(&pool->work_added);
}

static Status end_loop(Pool *pool, Loop *loop)
{
    while (loop->next < loop->count)
        run_next_task(pool, loop);
    while (loop->running)
        pthread_cond_wait(&loop->ended, &pool->mutex);
    pthread_cond_destroy(&loop->ended);
    return loop->status;
}

static Status run_loop(Pool *pool, size_t helpers_max, Loop loop)
{
    if (loop.count <= 1)
        return loop.count ? loop.task(loop.context, 0, loop.err) : OK;
    loop.request_id = log_request_id();
    LOCKED(&pool->mutex);
    start_loop(pool, MIN(helpers_max, loop.count - 1), &loop);
    // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): it has left the list.
    return end_loop(pool, &loop);
}

Status parallel_for(size_t count, ParallelTask task, void *context, Error *err)
{
    return run_loop(is_background ? &background_core_pool : &core_pool,
                    MIN(core_count - 1, CORE_HELPERS_MAX),
                    (Loop){.task = task, .context = context, .count = count, .err = err});
}

Status parallel_for_io(size_t count, ParallelTask task, void *context, Error *err)
{
    return run_loop(is_background ? &background_io_pool : &io_pool, IO_HELPERS_MAX,
                    (Loop){.task = task, .context = context, .count = count, .err = err});
}

struct Errand {
    Pool *pool;
    Loop loop;
    char *request_id; // A copy, since the starter may move on to another request.
    Error err;
};

static Errand *start_errand(Pool *pool, size_t helpers_max, size_t count, ParallelTask task,
                            void *context)
{
    Errand *errand = heap_alloc(1, sizeof *errand);
    errand->pool = pool;
    errand->request_id = log_request_id() ? strdup(log_request_id()) : NULL;
    errand->loop = (Loop){.task = task,
                          .context = context,
                          .request_id = errand->request_id,
                          .count = count,
                          .err = &errand->err};
    LOCKED(&pool->mutex);
    start_loop(pool, MIN(pool->helpers + count, helpers_max), &errand->loop);
    return errand;
}

Errand *errand_start(size_t count, ParallelTask task, void *context)
{
    return start_errand(is_background ? &background_core_pool : &core_pool,
                        MIN(core_count - 1, CORE_HELPERS_MAX), count, task, context);
}

Errand *errand_start_io(ParallelTask task, void *context)
{
    return start_errand(is_background ? &background_io_pool : &io_pool, IO_HELPERS_MAX, 1, task,
                        context);
}

static Status wait_for(Errand *errand)
{
    LOCKED(&errand->pool->mutex);
    return end_loop(errand->pool, &errand->loop);
}

Status errand_end(Errand **errand, Error *err)
{
    if (!*errand)
        return OK;
    const Status status = wait_for(*errand);
    if (status != OK)
        *err = (*errand)->err;
    free((*errand)->request_id);
    free(*errand);
    *errand = NULL;
    return status;
}
