#include "base/parallel.h"

#include "base/lock.h"

#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/queue.h>

#define HELPERS_MAX 15

typedef struct Loop {
    TAILQ_ENTRY(Loop) link; // Listed while it has tasks to start.
    ParallelTask task;
    void *context;
    size_t next, count, running;
    Status status;
    Error *err;
    pthread_cond_t ended;
} Loop;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_added = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(, Loop) loops = TAILQ_HEAD_INITIALIZER(loops);

// Called with the mutex held, which it drops while the task runs.
static void run_next_task(Loop *loop)
{
    const size_t index = loop->next++;
    if (loop->next == loop->count)
        TAILQ_REMOVE(&loops, loop, link);
    loop->running++;

    pthread_mutex_unlock(&mutex);
    Error err;
    const Status status = loop->task(loop->context, index, &err);
    pthread_mutex_lock(&mutex);

    if (status != OK && loop->status == OK) {
        loop->status = status;
        *loop->err = err;
        if (loop->next < loop->count)
            TAILQ_REMOVE(&loops, loop, link);
        loop->next = loop->count;
    }
    if (--loop->running == 0)
        pthread_cond_signal(&loop->ended);
}

static void *help(void *unused)
{
    LOCKED(&mutex);
    while (true) {
        if (TAILQ_EMPTY(&loops))
            pthread_cond_wait(&work_added, &mutex);
        else
            run_next_task(TAILQ_FIRST(&loops));
    }
    return unused;
}

size_t parallel_core_count(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
}

static void start_pool(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (size_t i = 0; i < MIN(parallel_core_count() - 1, HELPERS_MAX); i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, help, NULL) == 0)
            pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

Status parallel_for(size_t count, ParallelTask task, void *context, Error *err)
{
    if (count <= 1)
        return count ? task(context, 0, err) : OK;
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_pool);

    Loop loop = {.task = task, .context = context, .count = count, .err = err};
    pthread_cond_init(&loop.ended, NULL);
    LOCKED(&mutex);
    TAILQ_INSERT_TAIL(&loops, &loop, link);
    pthread_cond_broadcast(&work_added);
    while (loop.next < loop.count)
        run_next_task(&loop);
    while (loop.running)
        pthread_cond_wait(&loop.ended, &mutex);
    pthread_cond_destroy(&loop.ended);
    return loop.status; // NOLINT(clang-analyzer-core.StackAddressEscape): it has left the list.
}
