// Preloaded by scripts/races. librdkafka uses C11's threads, which glibc builds on private copies
// of POSIX's. ThreadSanitizer would not see them start or lock, so these go by the public
// functions.
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <threads.h>

typedef struct Start {
    thrd_start_t run;
    void *argument;
} Start;

static int result_of(int code)
{
    return code == 0 ? thrd_success : code == ETIMEDOUT ? thrd_timedout : thrd_error;
}

static void *run_thread(void *handle)
{
    const Start start = *(Start *)handle;
    free(handle);
    return (void *)(intptr_t)start.run(start.argument); // NOLINT(performance-no-int-to-ptr)
}

int thrd_create(thrd_t *thread, thrd_start_t run, void *argument)
{
    Start *start = malloc(sizeof *start);
    if (!start)
        return thrd_nomem;
    *start = (Start){run, argument};
    const int code = pthread_create(thread, NULL, run_thread, start);
    if (code)
        free(start);
    return result_of(code);
}

int thrd_join(thrd_t thread, int *out)
{
    void *result = NULL;
    const int code = pthread_join(thread, &result);
    if (out)
        *out = (int)(intptr_t)result;
    return result_of(code);
}

int mtx_init(mtx_t *mutex, int kind)
{
    pthread_mutexattr_t settings;
    pthread_mutexattr_init(&settings);
    if (kind & mtx_recursive)
        pthread_mutexattr_settype(&settings, PTHREAD_MUTEX_RECURSIVE);
    return result_of(pthread_mutex_init((pthread_mutex_t *)mutex, &settings));
}

#define MUTEX ((pthread_mutex_t *)mutex)
#define CONDITION ((pthread_cond_t *)condition)

// clang-format off
int thrd_detach(thrd_t thread) { return result_of(pthread_detach(thread)); }
void call_once(once_flag *flag, void (*run)(void)) { pthread_once((pthread_once_t *)flag, run); }
int mtx_lock(mtx_t *mutex) { return result_of(pthread_mutex_lock(MUTEX)); }
int mtx_unlock(mtx_t *mutex) { return result_of(pthread_mutex_unlock(MUTEX)); }
void mtx_destroy(mtx_t *mutex) { pthread_mutex_destroy(MUTEX); }
int cnd_init(cnd_t *condition) { return result_of(pthread_cond_init(CONDITION, NULL)); }
int cnd_signal(cnd_t *condition) { return result_of(pthread_cond_signal(CONDITION)); }
int cnd_broadcast(cnd_t *condition) { return result_of(pthread_cond_broadcast(CONDITION)); }
void cnd_destroy(cnd_t *condition) { pthread_cond_destroy(CONDITION); }
// clang-format on

int cnd_wait(cnd_t *condition, mtx_t *mutex)
{
    return result_of(pthread_cond_wait(CONDITION, MUTEX));
}

int cnd_timedwait(cnd_t *restrict condition, mtx_t *restrict mutex,
                  const struct timespec *restrict end)
{
    return result_of(pthread_cond_timedwait(CONDITION, MUTEX, end));
}
