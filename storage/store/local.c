// Objects as files.
// 1. A path is walked from its root one step at a time, by descriptor and following no link, so
//    nothing that happens meanwhile can lead it outside.
// 2. A file gets its name only when it is whole and synced, by a call that cannot replace a file.
// 3. A write returns only when the name is synced too, as are the folders made on the way.
#include "storage/store/local.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/random.h"
#include "base/text.h"
#include "storage/store/location.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
// How often a writer makes its folders again while another process keeps pruning them.
#define REMAKES_MAX 100
#define FLUSH_SIZE ((size_t)4 << 20)

typedef struct Local {
    StoreBackend backend;
    pthread_mutex_t folders; // Held to make and sync folders, and to prune one.
    bool has_proc;           // An unnamed file can be given a name only through /proc.
} Local;

static Status fail_errno(int code, Error *err)
{
    switch (code) {
    case ENOENT:
        return FAIL(err, ERR_NOT_FOUND, "no such file");
    case EEXIST:
        return FAIL(err, ERR_EXISTS, "it already exists");
    case ENAMETOOLONG:
        return FAIL(err, ERR_INVALID, "the name is too long");
    case EACCES:
        return FAIL(err, ERR_FORBIDDEN, "permission denied");
    default:
        return FAIL(err, ERR_IO, "%s", strerror(code));
    }
}

static Status fail_link(const char *name, Error *err)
{
    return FAIL(err, ERR_FORBIDDEN,
                "\"%s\" is a symbolic link, which may lead outside the allowed locations", name);
}

static void fd_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static const char *path_of(const char *location)
{
    return location + strlen(LOCATION_FILE);
}

// ---- Walking ----

typedef enum Walk {
    WALK_EXISTING,
    WALK_MAKING,
    WALK_MAKING_ROOT, // The operator's own path: links are followed, and may be search-only.
} Walk;

// A folder and a name in it, which need not exist.
typedef struct Entry {
    int folder;
    const char *name;
} Entry;

static void entry_close(Entry *entry)
{
    fd_close(&entry->folder);
}

static Status make_folder(int parent, const char *name, Error *err)
{
    const bool made = mkdirat(parent, name, 0777) == 0;
    if (!made && errno != EEXIST)
        return fail_errno(errno, err);
    SCOPED(fd_close) int readable = openat(parent, ".", FOLDER_FLAGS);
    if (readable >= 0 && fsync(readable) == 0)
        return OK;
    const int code = errno;
    if (made) // Or the next writer would take it for a synced one.
        unlinkat(parent, name, AT_REMOVEDIR);
    return fail_errno(code, err);
}

// Replaces *folder with its subfolder `name`.
static Status step_into(int *folder, const char *name, Walk walk, Error *err)
{
    const int flags = FOLDER_FLAGS | (walk == WALK_MAKING_ROOT ? O_PATH : O_NOFOLLOW);
    int next = openat(*folder, name, flags);
    if (next < 0 && errno == ENOENT && walk != WALK_EXISTING) {
        TRY(make_folder(*folder, name, err));
        next = openat(*folder, name, flags);
    }
    if (next >= 0) {
        close(*folder);
        *folder = next;
        return OK;
    }
    if (errno != ENOTDIR && errno != ELOOP)
        return fail_errno(errno, err);
    struct stat info;
    if (walk != WALK_MAKING_ROOT && fstatat(*folder, name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISLNK(info.st_mode))
        return fail_link(name, err);
    return FAIL(err, walk == WALK_EXISTING ? ERR_NOT_FOUND : ERR_INVALID, "\"%s\" is not a folder",
                name);
}

// Walks all but the last step. The root itself comes back as "." in the root.
static Status entry_open(StorePath path, Walk walk, Entry *out, Error *err)
{
    // Other programs could not open a longer path, and this bounds the depth of a listing.
    if (strlen(path_of(path.location)) >= PATH_MAX)
        return fail_errno(ENAMETOOLONG, err);
    out->folder = open(path_of(path.root), FOLDER_FLAGS);
    if (out->folder < 0) // With its root gone, a disk is broken rather than empty.
        return FAIL(err, ERR_IO, "opening %s: %s", path.root, strerror(errno));
    const char *steps = path.location + strlen(path.root);
    steps += *steps == '/';
    for (const char *slash; (slash = strchr(steps, '/')); steps = slash + 1) {
        char name[PATH_MAX];
        snprintf(name, sizeof name, "%.*s", (int)(slash - steps), steps);
        TRY(step_into(&out->folder, name, walk, err));
    }
    out->name = *steps ? steps : ".";
    return OK;
}

Status local_make_root(const char *root, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    SCOPED(fd_close) int folder = open("/", FOLDER_FLAGS | O_PATH);
    if (folder < 0)
        return fail_errno(errno, err);
    char *steps = arena_strdup(&scratch, path_of(root));
    for (const char *name; (name = strsep(&steps, "/"));)
        if (*name)
            TRY(step_into(&folder, name, WALK_MAKING_ROOT, err));
    return OK;
}

static Status entry_stat(Entry entry, struct stat *out, Error *err)
{
    if (fstatat(entry.folder, entry.name, out, AT_SYMLINK_NOFOLLOW) != 0)
        return fail_errno(errno, err);
    return S_ISLNK(out->st_mode) ? fail_link(entry.name, err) : OK;
}

static Status missing_is_fine(Status status)
{
    return status == ERR_NOT_FOUND ? OK : status;
}

static Status local_check_links(StoreBackend *self, StorePath path, Error *err)
{
    (void)self;
    SCOPED(entry_close) Entry entry = {.folder = -1};
    struct stat info;
    const Status status = entry_open(path, WALK_EXISTING, &entry, err);
    return missing_is_fine(status == OK ? entry_stat(entry, &info, err) : status);
}

// It opens nothing, so it need not walk.
static bool local_has_lost(StoreBackend *self, StorePath path)
{
    (void)self;
    return access(path_of(path.location), F_OK) != 0 && errno == ENOENT;
}

// ---- Reading ----

typedef struct LocalReader {
    StoreReader reader;
    int fd;
    size_t size;
} LocalReader;

static Status check_regular(const struct stat *info, Error *err)
{
    if (S_ISDIR(info->st_mode))
        return FAIL(err, ERR_NOT_FOUND, "it is a folder");
    return S_ISREG(info->st_mode) ? OK : FAIL(err, ERR_FORBIDDEN, "it is not a regular file");
}

static ObjectInfo object_info(const char *location, const struct stat *info)
{
    const int64_t modified_ms = info->st_mtim.tv_sec * 1000 + info->st_mtim.tv_nsec / 1000000;
    return (ObjectInfo){location, info->st_size, modified_ms};
}

static Status find_file(StorePath path, Entry *entry, struct stat *info, Error *err)
{
    TRY(entry_open(path, WALK_EXISTING, entry, err));
    TRY(entry_stat(*entry, info, err));
    return check_regular(info, err);
}

static Status local_stat(StoreBackend *self, StorePath path, ObjectInfo *out, Error *err)
{
    (void)self;
    SCOPED(entry_close) Entry entry = {.folder = -1};
    struct stat info;
    TRY(find_file(path, &entry, &info, err));
    *out = object_info(path.location, &info);
    return OK;
}

static void reader_close(void *reader)
{
    fd_close(&((LocalReader *)reader)->fd);
}

static Status local_reader_open(StoreBackend *self, StorePath path, Arena *arena, StoreReader **out,
                                Error *err)
{
    (void)self;
    SCOPED(entry_close) Entry entry = {.folder = -1};
    struct stat info;
    TRY(find_file(path, &entry, &info, err));
    // The flags and the second look are for a file that was swapped since the first.
    LocalReader *reader = ARENA_NEW(arena, LocalReader);
    reader->fd =
        openat(entry.folder, entry.name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (reader->fd < 0)
        return fail_errno(errno, err);
    arena_defer(arena, reader_close, reader);
    if (fstat(reader->fd, &info) != 0)
        return fail_errno(errno, err);
    reader->size = (size_t)info.st_size;
    *out = &reader->reader;
    return check_regular(&info, err);
}

static Status local_read(StoreReader *reader, int64_t offset, size_t size, uint8_t *out, Error *err)
{
    const int fd = ((LocalReader *)reader)->fd;
    for (size_t done = 0; done < size;) {
        const ssize_t got = pread(fd, out + done, size - done, offset + (int64_t)done);
        if (got == 0)
            return FAIL(err, ERR_CORRUPT, "the object ends before them");
        if (got > 0)
            done += (size_t)got;
        else if (errno != EINTR)
            return fail_errno(errno, err);
    }
    return OK;
}

static Status local_get(StoreBackend *self, StorePath path, Arena *arena, Bytes *out, Error *err)
{
    SCOPED(arena_release) Arena scratch = {0};
    StoreReader *reader;
    TRY(local_reader_open(self, path, &scratch, &reader, err));
    const size_t size = ((LocalReader *)reader)->size;
    TRY(arena_check(arena, size, 1, err));
    uint8_t *data = arena_alloc(arena, size + 1, 1);
    *out = bytes_at(data, size);
    return local_read(reader, 0, size, data, err);
}

// ---- Writing ----

typedef struct LocalWriter {
    StoreWriter writer;
    Local *local;
    StorePath path;
    Entry entry; // Where the file will go.
    int fd;
    size_t unflushed;   // Bytes that the disk has not been asked to write.
    char temporary[48]; // Its name in the same folder meanwhile; empty while it has none.
} LocalWriter;

typedef Status (*FolderAction)(LocalWriter *writer, Error *err);

static Status walk_and_act(LocalWriter *writer, Walk walk, FolderAction act, Error *err)
{
    entry_close(&writer->entry);
    TRY(entry_open(writer->path, walk, &writer->entry, err));
    return act(writer, err);
}

// Acts in the object's folder, making it as often as it is found missing: a folder that holds only
// unnamed files is empty, and may be pruned at any time.
static Status act_in_folder(LocalWriter *writer, FolderAction act, Error *err)
{
    Status status = walk_and_act(writer, WALK_EXISTING, act, err);
    // Taken even after a success, to wait for a thread that made these folders and is syncing them.
    LOCKED(&writer->local->folders);
    for (int remakes = 0; status == ERR_NOT_FOUND && remakes < REMAKES_MAX; remakes++) {
        // While another process prunes, it takes each new folder during its sync. Let it finish.
        if (remakes > 1)
            clock_sleep_ms(remakes);
        status = walk_and_act(writer, WALK_MAKING, act, err);
    }
    if (status == ERR_NOT_FOUND)
        return FAIL(err, ERR_IO, "its folder keeps vanishing");
    return status;
}

static Status create_temporary(LocalWriter *writer, Error *err)
{
    const int folder = writer->entry.folder;
    if (writer->local->has_proc)
        writer->fd = openat(folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    if (writer->fd >= 0)
        return OK;
    // File systems refuse O_TMPFILE in many words. If the cause is another, this fails with it too.
    char name[sizeof writer->temporary];
    snprintf(name, sizeof name, ".frazil-%016llx.tmp", (unsigned long long)random_id());
    writer->fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (writer->fd < 0)
        return fail_errno(errno, err);
    memcpy(writer->temporary, name, sizeof name);
    return OK;
}

static void writer_close(void *handle)
{
    LocalWriter *writer = handle;
    if (*writer->temporary)
        unlinkat(writer->entry.folder, writer->temporary, 0);
    *writer->temporary = '\0';
    fd_close(&writer->fd);
    entry_close(&writer->entry);
}

static Status local_writer_open(StoreBackend *self, StorePath path, Arena *arena, StoreWriter **out,
                                Error *err)
{
    LocalWriter *writer = ARENA_NEW(arena, LocalWriter);
    *writer = (LocalWriter){.local = (Local *)self, .path = path, .entry.folder = -1, .fd = -1};
    arena_defer(arena, writer_close, writer);
    *out = &writer->writer;
    return act_in_folder(writer, create_temporary, err);
}

// Sets the disk to work while more is made, so that the sync at the end finds little left. It waits
// for nothing, and so leaves any failure for that sync to report.
static void start_flushing(LocalWriter *writer)
{
    if (writer->unflushed < FLUSH_SIZE)
        return;
    sync_file_range(writer->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    writer->unflushed = 0;
}

static Status local_write(StoreWriter *writer, Bytes bytes, Error *err)
{
    start_flushing((LocalWriter *)writer);
    ((LocalWriter *)writer)->unflushed += bytes.size;
    for (size_t done = 0; done < bytes.size;) {
        const ssize_t put =
            write(((LocalWriter *)writer)->fd, bytes.data + done, bytes.size - done);
        if (put >= 0)
            done += (size_t)put;
        else if (errno != EINTR)
            return fail_errno(errno, err);
    }
    return OK;
}

static int link_unnamed(const LocalWriter *writer)
{
    char source[32];
    snprintf(source, sizeof source, "/proc/self/fd/%d", writer->fd);
    return linkat(AT_FDCWD, source, writer->entry.folder, writer->entry.name, AT_SYMLINK_FOLLOW);
}

// Some file systems lack the first call, and others the second.
static int move_temporary(const LocalWriter *writer)
{
    const Entry to = writer->entry;
    if (renameat2(to.folder, writer->temporary, to.folder, to.name, RENAME_NOREPLACE) == 0)
        return 0;
    return linkat(to.folder, writer->temporary, to.folder, to.name, 0);
}

static Status give_name(LocalWriter *writer, Error *err)
{
    if ((*writer->temporary ? move_temporary(writer) : link_unnamed(writer)) == 0)
        return OK;
    const int code = errno;
    struct stat there, ours;
    if (code != EEXIST || fstat(writer->fd, &ours) != 0)
        return fail_errno(code, err);
    TRY(entry_stat(writer->entry, &there, err));
    // NFS reports a link that it had to send twice as taken.
    return there.st_dev == ours.st_dev && there.st_ino == ours.st_ino ? OK : fail_errno(code, err);
}

static Status publish(LocalWriter *writer, Error *err)
{
    if (fsync(writer->fd) != 0)
        return fail_errno(errno, err);
    TRY(act_in_folder(writer, give_name, err));
    if (fsync(writer->entry.folder) != 0)
        return FAIL(err, ERR_OUTCOME_UNKNOWN, "syncing its folder: %s", strerror(errno));
    return OK;
}

static Status local_writer_finish(StoreWriter *writer, Error *err)
{
    const Status status = publish((LocalWriter *)writer, err);
    writer_close(writer); // Now, since one arena may outlast thousands of writers.
    return status;
}

// ---- Listing, deleting and pruning ----

typedef struct TreeWalk {
    Local *local;
    Buffer location; // Of the entry in hand.
    StoreVisitor visit;
    void *context;
    const Strings *spared; // Set when pruning: the folders that must stay.
} TreeWalk;

static Status walk_folder(TreeWalk *walk, Entry entry, Error *err);

static void folder_close(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

static Status walk_child(TreeWalk *walk, Entry child, Error *err)
{
    struct stat info;
    if (fstatat(child.folder, child.name, &info, AT_SYMLINK_NOFOLLOW) != 0)
        return missing_is_fine(fail_errno(errno, err));
    if (S_ISDIR(info.st_mode))
        return walk_folder(walk, child, err);
    if (!S_ISREG(info.st_mode) || !walk->visit)
        return OK;
    const ObjectInfo object = object_info(buffer_string(&walk->location), &info);
    return walk->visit(walk->context, &object, err);
}

static Status walk_children(TreeWalk *walk, DIR *folder, Error *err)
{
    const size_t size = walk->location.size;
    const char *slash = text_ends_with(buffer_string(&walk->location), "/") ? "" : "/";
    for (;;) {
        errno = 0;
        const struct dirent *child = readdir(folder);
        if (!child)
            return errno ? missing_is_fine(fail_errno(errno, err)) : OK;
        if (text_equal(child->d_name, ".") || text_equal(child->d_name, ".."))
            continue;
        buffer_printf(&walk->location, "%s%s", slash, child->d_name);
        if (walk->location.size >= strlen(LOCATION_FILE) + PATH_MAX)
            return fail_errno(ENAMETOOLONG, err);
        TRY(walk_child(walk, (Entry){dirfd(folder), child->d_name}, err));
        walk->location.size = size;
    }
}

static void prune_folder(TreeWalk *walk, Entry entry)
{
    for (size_t i = 0; i < walk->spared->count; i++)
        if (text_equal(walk->spared->items[i], buffer_string(&walk->location)))
            return;
    LOCKED(&walk->local->folders);
    unlinkat(entry.folder, entry.name, AT_REMOVEDIR);
}

static Status walk_folder(TreeWalk *walk, Entry entry, Error *err)
{
    SCOPED(fd_close) int fd = fcntl(entry.folder, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return fail_errno(errno, err);
    const Status status = step_into(&fd, entry.name, WALK_EXISTING, err);
    if (status != OK)
        return missing_is_fine(status);
    SCOPED(folder_close) DIR *folder = fdopendir(fd);
    if (!folder)
        return fail_errno(errno, err);
    fd = -1;
    TRY(walk_children(walk, folder, err));
    if (walk->spared)
        prune_folder(walk, entry);
    return OK;
}

static Status walk_tree(TreeWalk walk, StorePath folder, Error *err)
{
    SCOPED(entry_close) Entry entry = {.folder = -1};
    Status status = entry_open(folder, WALK_EXISTING, &entry, err);
    if (status != OK)
        return missing_is_fine(status);
    buffer_append_text(&walk.location, folder.location);
    status = walk_folder(&walk, entry, err);
    buffer_free(&walk.location);
    return status;
}

static Status local_list(StoreBackend *self, StorePath folder, StoreVisitor visit, void *context,
                         Error *err)
{
    const TreeWalk walk = {.local = (Local *)self, .visit = visit, .context = context};
    return walk_tree(walk, folder, err);
}

static Status local_make_folder(StoreBackend *self, StorePath folder, Error *err)
{
    LOCKED(&((Local *)self)->folders);
    SCOPED(entry_close) Entry entry = {.folder = -1};
    TRY(entry_open(folder, WALK_MAKING, &entry, err));
    return step_into(&entry.folder, entry.name, WALK_MAKING, err);
}

static void local_prune(StoreBackend *self, StorePath folder, const Strings *spared)
{
    Error ignored;
    (void)walk_tree((TreeWalk){.local = (Local *)self, .spared = spared}, folder, &ignored);
}

// Not synced: a file that a crash brings back is only an orphan.
static Status remove_file(StorePath path, Error *err)
{
    SCOPED(entry_close) Entry entry = {.folder = -1};
    TRY(entry_open(path, WALK_EXISTING, &entry, err));
    // Hadoop keeps a hidden checksum beside each file, which nothing else would ever collect.
    char checksum[NAME_MAX + 1];
    if (snprintf(checksum, sizeof checksum, ".%s.crc", entry.name) < (int)sizeof checksum)
        unlinkat(entry.folder, checksum, 0);
    if (unlinkat(entry.folder, entry.name, 0) == 0 || errno == EISDIR)
        return OK;
    return fail_errno(errno, err);
}

static Status local_remove(StoreBackend *self, const StorePath *paths, size_t count, Error *err)
{
    (void)self;
    for (size_t i = 0; i < count; i++)
        TRY_WITH(missing_is_fine(remove_file(paths[i], err)), err, "%s", paths[i].location);
    return OK;
}

// ---- The back end ----

static void local_close(StoreBackend *self)
{
    pthread_mutex_destroy(&((Local *)self)->folders);
    free(self);
}

StoreBackend *local_open(void)
{
    static const StoreOperations operations = {
        .close = local_close,
        .probe = local_check_links, // Which opens the root.
        .stat = local_stat,
        .get = local_get,
        .reader_open = local_reader_open,
        .read = local_read,
        .writer_open = local_writer_open,
        .write = local_write,
        .writer_finish = local_writer_finish,
        .list = local_list,
        .remove = local_remove,
        .check_links = local_check_links,
        .make_folder = local_make_folder,
        .has_lost = local_has_lost,
        .prune = local_prune,
    };
    Local *local = heap_alloc(1, sizeof *local);
    local->backend.operations = &operations;
    pthread_mutex_init(&local->folders, NULL);
    local->has_proc = access("/proc/self/fd", X_OK) == 0;
    return &local->backend;
}
