#include "base/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define WRITE_SIZE ((size_t)256 << 10) // What is gathered for each write, once there is a file.

struct Spool {
    const char *folder;
    size_t memory_max;
    int file; // Or -1.
    int64_t file_size;
    Buffer tail; // What follows the file's bytes.
};

static void spool_close(void *handle)
{
    Spool *spool = handle;
    if (spool->file >= 0)
        close(spool->file);
    buffer_free(&spool->tail);
}

Spool *spool_open(const char *folder, size_t memory_max, Arena *arena)
{
    Spool *spool = ARENA_NEW(arena, Spool);
    *spool = (Spool){.folder = arena_strdup(arena, folder), .memory_max = memory_max, .file = -1};
    arena_defer(arena, spool_close, spool);
    return spool;
}

static Status failed(const Spool *spool, const char *action, Error *err)
{
    return FAIL(err, ERR_IO, "cannot %s a temporary file in %s: %s", action, spool->folder,
                strerror(errno));
}

static Status open_file(Spool *spool, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    char *path = arena_printf(&scratch, "%s/spool-XXXXXX", spool->folder);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777); // A failure that matters shows below.
        *slash = '/';
    }
    spool->file = mkostemp(path, O_CLOEXEC);
    if (spool->file < 0)
        return failed(spool, "create", err);
    unlink(path);
    return OK;
}

static Status write_all(Spool *spool, Bytes bytes, Error *err)
{
    for (size_t done = 0; done < bytes.size;) {
        const ssize_t wrote = write(spool->file, bytes.data + done, bytes.size - done);
        if (wrote < 0 && errno != EINTR)
            return failed(spool, "write", err);
        done += (size_t)MAX(wrote, 0);
    }
    spool->file_size += (int64_t)bytes.size;
    return OK;
}

Status spool_append(Spool *spool, Bytes bytes, Error *err)
{
    const size_t room = spool->file < 0 ? spool->memory_max : MIN(spool->memory_max, WRITE_SIZE);
    if (spool->tail.size + bytes.size <= room) {
        buffer_append_bytes(&spool->tail, bytes);
        return OK;
    }
    if (spool->file < 0)
        TRY(open_file(spool, err));
    TRY(write_all(spool, buffer_bytes(&spool->tail), err));
    buffer_free(&spool->tail);
    return write_all(spool, bytes, err);
}

int64_t spool_size(const Spool *spool)
{
    return spool->file_size + (int64_t)spool->tail.size;
}

const char *spool_folder(const Spool *spool)
{
    return spool->folder;
}

Status spool_read(const Spool *spool, int64_t offset, size_t size, uint8_t *out, Error *err)
{
    if (offset < 0 || offset > spool_size(spool) || size > (size_t)(spool_size(spool) - offset))
        return FAIL(err, ERR_CORRUPT, "the data ends before the %zu bytes wanted", size);
    while (size && offset < spool->file_size) {
        const ssize_t got =
            pread(spool->file, out, MIN(size, (size_t)(spool->file_size - offset)), offset);
        if (got == 0 || (got < 0 && errno != EINTR))
            return failed(spool, "read", err);
        offset += MAX(got, 0);
        out += MAX(got, 0);
        size -= (size_t)MAX(got, 0);
    }
    if (size)
        memcpy(out, spool->tail.data + (offset - spool->file_size), size);
    return OK;
}
