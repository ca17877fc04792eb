#include "storage/index/disk.h"

#include "base/random.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CREATE_ATTEMPTS 5

static Status fail_errno(Error *err, const char *action, const char *path)
{
    char text[128];
    return FAIL(err, ERR_IO, "cannot %s %s in the index cache: %s", action, path,
                strerror_r(errno, text, sizeof text));
}

Status folder_make(const char *folder, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    char *path = arena_printf(&scratch, "%s/", folder);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return fail_errno(err, "make", path);
        *slash = '/';
    }
    return OK;
}

Strings folder_names(const char *folder, Arena *arena)
{
    Strings names = {0};
    DIR *listing = opendir(folder);
    if (!listing)
        return names;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] != '.')
            VEC_PUSH(arena, names, arena_strdup(arena, entry->d_name));
    closedir(listing);
    return names;
}

int64_t folder_size(const char *folder)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Strings names = folder_names(folder, &scratch);
    int64_t size = 0;
    for (size_t i = 0; i < names.count; i++) {
        struct stat info;
        if (lstat(arena_printf(&scratch, "%s/%s", folder, names.items[i]), &info) == 0)
            size += info.st_size;
    }
    return size;
}

void folder_remove(const char *folder)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Strings names = folder_names(folder, &scratch);
    for (size_t i = 0; i < names.count; i++)
        unlink(arena_printf(&scratch, "%s/%s", folder, names.items[i]));
    rmdir(folder);
}

static void draft_close(void *handle)
{
    const Draft *draft = handle;
    close(draft->descriptor);
    unlink(draft->path);
}

Status draft_open(const char *folder, Arena *arena, Draft **out, Error *err)
{
    Draft *draft = ARENA_NEW(arena, Draft);
    draft->path = arena_printf(arena, "%s/%016" PRIx64 DRAFT_SUFFIX, folder, random_id());
    Status made = OK;
    for (int attempt = 1;; attempt++) { // The folder may be deleted as fast as it is made.
        draft->descriptor = open(draft->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (draft->descriptor >= 0)
            break;
        if (errno != ENOENT || attempt == CREATE_ATTEMPTS)
            return made != OK ? made : fail_errno(err, "create", draft->path);
        made = folder_make(folder, err);
    }
    arena_defer(arena, draft_close, draft);
    *out = draft;
    return OK;
}

Status draft_write(const Draft *draft, int64_t offset, Bytes bytes, Error *err)
{
    for (size_t done = 0; done < bytes.size;) {
        const ssize_t written =
            pwrite(draft->descriptor, bytes.data + done, bytes.size - done, offset + (int64_t)done);
        if (written < 0 && errno != EINTR)
            return fail_errno(err, "write", draft->path);
        done += (size_t)MAX(written, 0);
    }
    return OK;
}

void draft_keep(const Draft *draft, const char *path)
{
    rename(draft->path, path);
}

// Reading a mapped page that its file has lost, or that the disk cannot deliver, raises SIGBUS.
// While a thread is in mapping_copy(), the handler puts a page of zeros there and lets it go on.
static _Thread_local const Mapping *volatile being_read;
static _Thread_local bool takes_bus_errors;
static struct sigaction earlier_action;
static size_t page_size;

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    (void)context;
    const Mapping *mapping = being_read;
    const size_t offset = mapping ? (uintptr_t)info->si_addr - (uintptr_t)mapping->data : 0;
    if (mapping && offset < mapping->size &&
        mmap((void *)(mapping->data + offset - offset % page_size), page_size, PROT_READ,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED)
        return;
    sigaction(number, &earlier_action, NULL); // Not ours.
    raise(number);
}

static void install_handler(void)
{
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    const struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    sigaction(SIGBUS, &action, &earlier_action);
}

static void mapping_close(void *handle)
{
    const Mapping *mapping = handle;
    munmap((void *)mapping->data, mapping->size);
}

Status mapping_open(int descriptor, Arena *arena, const Mapping **out, Error *err)
{
    static pthread_once_t installed = PTHREAD_ONCE_INIT;
    pthread_once(&installed, install_handler);
    struct stat info;
    if (fstat(descriptor, &info) != 0)
        return fail_errno(err, "measure", "a segment");
    const void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (data == MAP_FAILED)
        return fail_errno(err, "map", "a segment");
    Mapping *mapping = ARENA_NEW(arena, Mapping);
    *mapping = (Mapping){.data = data, .size = (size_t)info.st_size};
    arena_defer(arena, mapping_close, mapping);
    *out = mapping;
    return OK;
}

// Worker threads block all signals, and a fault that is blocked ends the process.
static void unblock_bus_errors(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    takes_bus_errors = true;
}

void mapping_copy(const Mapping *mapping, size_t offset, size_t size, uint8_t *out)
{
    assert(offset <= mapping->size && size <= mapping->size - offset);
    if (!takes_bus_errors)
        unblock_bus_errors();
    being_read = mapping;
    atomic_signal_fence(memory_order_seq_cst);
    memcpy(out, mapping->data + offset, size);
    atomic_signal_fence(memory_order_seq_cst);
    being_read = NULL;
}
