// Makes `frazil_faulty` of the server's own code: the linker sends its uses of the local store and
// of SQLite here (CMakeLists.txt), where one call can be made to fail. sweep.py drives it.
//
// While the file $FAULT_TRACE exists, each call adds a line to it that names its site: the
// operation, with the SQL or the kind of file. The $FAULT_NUMBER-th call at $FAULT_SITE then meets
// $FAULT_MODE, and its line starts with "!". Calls are numbered by site so that a number means the
// same call in every run, however the threads interleave.
#include "base/text.h"
#include "server/db/backend.h"
#include "storage/store/backend.h"
#include "storage/store/location.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SITE_SIZE 2048

typedef enum Fault {
    FAULT_NONE,
    FAULT_BEFORE, // The call fails, and has no effect.
    FAULT_LOST,   // It has no effect, but its outcome is said to be unknown.
    FAULT_AFTER,  // It takes effect, and fails.
    FAULT_OUTAGE, // The same, and then every call fails while the trace exists.
    FAULT_CRASH,  // It takes effect, and the process is killed.
} Fault;

static const char *const mode_names[] = {"", "before", "lost", "after", "outage", "crash"};

static atomic_llong calls_at_site;
static atomic_bool is_down;

static Fault planned_fault(const char *site)
{
    const char *number = getenv("FAULT_NUMBER");
    if (!number || !text_equal(site, getenv("FAULT_SITE")) ||
        ++calls_at_site != strtoll(number, NULL, 10))
        return FAULT_NONE;
    for (size_t mode = 0; mode < COUNT_OF(mode_names); mode++) {
        if (text_equal(mode_names[mode], getenv("FAULT_MODE")))
            return (Fault)mode;
    }
    abort();
}

// Notes a call, and says what is to become of it.
static Fault reach(const char *operation, const char *detail)
{
    const char *path = getenv("FAULT_TRACE");
    const int trace = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (trace < 0)
        return FAULT_NONE;
    char site[SITE_SIZE], line[SITE_SIZE + 2];
    snprintf(site, sizeof site, "%s %s", operation, detail);
    const Fault fault = planned_fault(site);
    const int size = snprintf(line, sizeof line, "%s%s\n", fault ? "!" : "", site);
    if (write(trace, line, (size_t)size) != size)
        abort();
    close(trace);
    if (access(path, F_OK) != 0) // The test may have read the trace without this line.
        return FAULT_NONE;
    return is_down ? FAULT_BEFORE : fault;
}

static Status injected(Fault fault, Status before, Status after, Error *err)
{
    if (fault == FAULT_CRASH)
        kill(getpid(), SIGKILL);
    if (fault == FAULT_OUTAGE)
        is_down = true;
    return FAIL(err, fault == FAULT_BEFORE ? before : after, "injected fault");
}

// Returns from the function. `before` and `after` are what the real back end reports for a failure
// with no effect, and for one that may have had its effect.
#define RETURN_INJECTED(operation, detail, before, after, call)                                    \
    do {                                                                                           \
        const Fault fault = reach((operation), (detail));                                          \
        if (fault != FAULT_BEFORE && fault != FAULT_LOST)                                          \
            TRY(call);                                                                             \
        return fault == FAULT_NONE ? OK : injected(fault, (before), (after), err);                 \
    } while (0)

// The store.

static StoreOperations real_store, faulty_store;

static const char *kind_of(const char *location)
{
    static const char *const kinds[] = {"/markers/", "/state/", "/row-maps/", "/statistics/",
                                        "/index/",   "/snap-",  ".avro",      ".parquet",
                                        ".puffin",   ".json"};
    const char *own = strstr(location, "/_frazil/");
    const char *end = own ? own : location_last_step(location) - 1;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strstr(end, kinds[i]))
            return kinds[i];
    }
    return "other";
}

#define RETURN_FROM_STORE(operation, location, ...)                                                \
    RETURN_INJECTED("store." #operation, kind_of(location), ERR_IO, ERR_IO,                        \
                    real_store.operation(__VA_ARGS__, err))

static Status faulty_stat(StoreBackend *self, StorePath path, ObjectInfo *out, Error *err)
{
    RETURN_FROM_STORE(stat, path.location, self, path, out);
}

static Status faulty_get(StoreBackend *self, StorePath path, Arena *arena, Bytes *out, Error *err)
{
    RETURN_FROM_STORE(get, path.location, self, path, arena, out);
}

static Status faulty_reader_open(StoreBackend *self, StorePath path, Arena *arena,
                                 StoreReader **out, Error *err)
{
    RETURN_FROM_STORE(reader_open, path.location, self, path, arena, out);
}

static Status faulty_read(StoreReader *reader, int64_t offset, size_t size, uint8_t *out,
                          Error *err)
{
    RETURN_FROM_STORE(read, reader->location, reader, offset, size, out);
}

static Status faulty_writer_open(StoreBackend *self, StorePath path, Arena *arena,
                                 StoreWriter **out, Error *err)
{
    RETURN_FROM_STORE(writer_open, path.location, self, path, arena, out);
}

static Status faulty_write(StoreWriter *writer, Bytes bytes, Error *err)
{
    RETURN_FROM_STORE(write, writer->location, writer, bytes);
}

static Status faulty_writer_finish(StoreWriter *writer, Error *err)
{
    RETURN_INJECTED("store.writer_finish", kind_of(writer->location), ERR_IO, ERR_OUTCOME_UNKNOWN,
                    real_store.writer_finish(writer, err));
}

static Status faulty_list(StoreBackend *self, StorePath folder, StoreVisitor visit, void *context,
                          Error *err)
{
    RETURN_FROM_STORE(list, folder.location, self, folder, visit, context);
}

static Status faulty_remove(StoreBackend *self, const StorePath *paths, size_t count, Error *err)
{
    RETURN_FROM_STORE(remove, count ? paths[0].location : "/", self, paths, count);
}

static Status faulty_check_links(StoreBackend *self, StorePath path, Error *err)
{
    RETURN_FROM_STORE(check_links, path.location, self, path);
}

static Status faulty_make_folder(StoreBackend *self, StorePath folder, Error *err)
{
    RETURN_FROM_STORE(make_folder, folder.location, self, folder);
}

StoreBackend *real_local_open(void) __asm__("__real_local_open");
StoreBackend *faulty_local_open(void) __asm__("__wrap_local_open");

StoreBackend *faulty_local_open(void)
{
    StoreBackend *backend = real_local_open();
    real_store = faulty_store = *backend->operations;
    faulty_store.stat = faulty_stat;
    faulty_store.get = faulty_get;
    faulty_store.reader_open = faulty_reader_open;
    faulty_store.read = faulty_read;
    faulty_store.writer_open = faulty_writer_open;
    faulty_store.write = faulty_write;
    faulty_store.writer_finish = faulty_writer_finish;
    faulty_store.list = faulty_list;
    faulty_store.remove = faulty_remove;
    faulty_store.check_links = faulty_check_links;
    faulty_store.make_folder = faulty_make_folder;
    backend->operations = &faulty_store;
    return backend;
}

// The database.

extern const DbBackend real_db __asm__("__real_sqlite_backend");

static _Thread_local const char *last_sql = ""; // Tells one transaction's commit from another's.

static Status faulty_connect(const char *address, void **out, Error *err)
{
    RETURN_INJECTED("db.connect", "", ERR_IO, ERR_IO, real_db.connect(address, out, err));
}

static Status faulty_run(void *connection, Statement statement, Arena *arena, DbRows *rows,
                         int64_t *changed, Error *err)
{
    last_sql = statement.sql;
    RETURN_INJECTED("db.run", statement.sql, ERR_UNAVAILABLE, ERR_IO,
                    real_db.run(connection, statement, arena, rows, changed, err));
}

static Status faulty_begin(void *connection, bool only_reads, Error *err)
{
    RETURN_INJECTED("db.begin", "", ERR_UNAVAILABLE, ERR_IO,
                    real_db.begin(connection, only_reads, err));
}

static Status faulty_commit(void *connection, Error *err)
{
    RETURN_INJECTED("db.commit", last_sql, ERR_UNAVAILABLE, ERR_OUTCOME_UNKNOWN,
                    real_db.commit(connection, err));
}

DbBackend faulty_db __asm__("__wrap_sqlite_backend");

__attribute__((constructor)) static void wrap_database(void)
{
    faulty_db = real_db;
    faulty_db.connect = faulty_connect;
    faulty_db.run = faulty_run;
    faulty_db.begin = faulty_begin;
    faulty_db.commit = faulty_commit;
}
