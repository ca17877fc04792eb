#include "server/data_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

static void close_descriptor(void *descriptor)
{
    close(*(int *)descriptor);
}

Status data_dir_lock(const char *path, Arena *arena, Error *err)
{
    int *descriptor = ARENA_NEW(arena, int);
    *descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (*descriptor < 0)
        return FAIL(err, ERR_IO, "cannot open %s: %s", path, strerror(errno));
    arena_defer(arena, close_descriptor, descriptor);
    if (flock(*descriptor, LOCK_EX | LOCK_NB) == 0) {
        if (ftruncate(*descriptor, 0) == 0) // Only for the message below, so a full disk is no bar.
            dprintf(*descriptor, "%ld\n", (long)getpid());
        return OK;
    }
    if (errno != EWOULDBLOCK)
        return FAIL(err, ERR_IO, "cannot lock %s: %s", path, strerror(errno));
    char holder[16] = "";
    const int digits =
        read(*descriptor, holder, sizeof holder - 1) > 0 ? (int)strspn(holder, "0123456789") : 0;
    return FAIL(err, ERR_UNAVAILABLE,
                "the data directory is in use by another process%s%.*s, which has locked %s. Each "
                "server needs a --data-dir of its own",
                digits ? ", number " : "", digits, holder, path);
}
