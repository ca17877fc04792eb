// Preloaded into a server by shim.py, to fail its disk, move its clock or kill it at a disk call.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// shim.py has the same fields, and says what they mean.
typedef struct Orders {
    _Atomic int64_t clock_offset_s, calls_to_live, error, failing_calls, failing_places;
    _Atomic int64_t one_in, calls, failures;
} Orders;

enum {
    CALL_GROWS = 1,
    CALL_CHANGES = 2,
    CALL_SYNCS = 4
};

enum {
    PLACE_FILES = 1,
    PLACE_DATABASE = 2
};

static Orders none;
static Orders *orders = &none;

#define NEXT(name) (__extension__(__typeof__(&(name))) dlsym(RTLD_NEXT, #name))

__attribute__((constructor)) static void map_orders(void)
{
    const char *path = getenv("SHIM_ORDERS");
    const int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *mapped = mmap(NULL, sizeof *orders, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        abort();
    orders = mapped;
    close(fd);
}

static int place_of(int fd)
{
    char link[32], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    const bool is_database =
        readlink(link, path, sizeof path - 1) > 0 && strstr(path, "catalog.db");
    return is_database ? PLACE_DATABASE : PLACE_FILES;
}

// `fd` is -1 for a call that takes a path.
static bool fails(int kind, int fd)
{
    if (orders->calls_to_live > 0 && --orders->calls_to_live == 0)
        kill(getpid(), SIGKILL);
    const int error = (int)orders->error;
    if (!error || !(orders->failing_calls & kind) || !(orders->failing_places & place_of(fd)))
        return false;
    // Scattered, so that the failures do not keep step with the calls of a commit.
    const uint64_t chance = (uint64_t)++orders->calls * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    if (chance % (uint64_t)orders->one_in)
        return false;
    orders->failures++;
    errno = error;
    return true;
}

static bool is_stored(int fd) // And is not the log.
{
    struct stat info;
    return fd > STDERR_FILENO && fstat(fd, &info) == 0 && S_ISREG(info.st_mode);
}

// A disk that is filling takes a part of a write, and refuses the next.
static size_t room_for(size_t size)
{
    return orders->error == ENOSPC && size > 1024 ? size / 2 : size;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WRAP(name, kind, parameters, arguments)                                                    \
    int name parameters                                                                            \
    {                                                                                              \
        return fails(kind, -1) ? -1 : NEXT(name) arguments;                                        \
    }

#define WRAP_SYNC(name)                                                                            \
    int name(int fd)                                                                               \
    {                                                                                              \
        return fails(CALL_SYNCS, fd) ? -1 : NEXT(name)(fd);                                        \
    }

#define WRAP_WRITE(name, parameters, arguments)                                                    \
    ssize_t name parameters                                                                        \
    {                                                                                              \
        if (!is_stored(fd))                                                                        \
            return NEXT(name) arguments;                                                           \
        size = room_for(size);                                                                     \
        return fails(CALL_GROWS, fd) ? -1 : NEXT(name) arguments;                                  \
    }

#define WRAP_OPEN(name, parameters, arguments)                                                     \
    int name parameters                                                                            \
    {                                                                                              \
        const bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;                  \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        const mode_t mode = creates ? va_arg(rest, mode_t) : 0;                                    \
        va_end(rest);                                                                              \
        return creates && fails(CALL_GROWS, -1) ? -1 : NEXT(name) arguments;                       \
    }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
WRAP_WRITE(write, (int fd, const void *data, size_t size), (fd, data, size))
WRAP_WRITE(pwrite, (int fd, const void *data, size_t size, off_t at), (fd, data, size, at))
WRAP_WRITE(pwrite64, (int fd, const void *data, size_t size, off64_t at), (fd, data, size, at))
WRAP_OPEN(open, (const char *path, int flags, ...), (path, flags, mode))
WRAP_OPEN(openat, (int folder, const char *path, int flags, ...), (folder, path, flags, mode))
WRAP(mkdir, CALL_GROWS, (const char *path, mode_t mode), (path, mode))
WRAP(mkdirat, CALL_GROWS, (int folder, const char *path, mode_t mode), (folder, path, mode))
WRAP(linkat, CALL_GROWS, (int from, const char *old, int to, const char *name, int flags),
     (from, old, to, name, flags))
WRAP(renameat2, CALL_GROWS, (int from, const char *old, int to, const char *name, unsigned flags),
     (from, old, to, name, flags))
WRAP(rename, CALL_GROWS, (const char *old, const char *name), (old, name))
WRAP(unlink, CALL_CHANGES, (const char *path), (path))
WRAP(unlinkat, CALL_CHANGES, (int folder, const char *path, int flags), (folder, path, flags))
WRAP_SYNC(fsync)
WRAP_SYNC(fdatasync)
WRAP_SYNC(syncfs)
// clang-format on

int clock_gettime(clockid_t clock, struct timespec *out)
{
    static _Thread_local int (*next)(clockid_t, struct timespec *);
    next = next ? next : NEXT(clock_gettime);
    const int result = next(clock, out);
    if (result == 0 && clock == CLOCK_REALTIME)
        out->tv_sec += orders->clock_offset_s;
    return result;
}
