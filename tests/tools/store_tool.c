// Drives a store: a JSON command on each line of input, and a JSON reply on each line of output.
// Bytes travel through files that the commands name.
#include "base/json.h"
#include "base/lock.h"
#include "base/text.h"
#include "storage/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static Store *store;
static Arena writer_arena;
static StoreWriter *writer;

// ---- The disk, as the store sees it: these two stand in for the C library's ----

static struct {
    pthread_mutex_t mutex;
    json_t *synced; // The paths synced since the last "syncs" command, once there has been one.
    int64_t fail_at;
    bool hide_proc;
} disk = {.mutex = PTHREAD_MUTEX_INITIALIZER};

int fsync(int fd)
{
    LOCKED(&disk.mutex);
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (disk.synced && readlink(link, path, sizeof path - 1) > 0)
        json_array_append_new(disk.synced, json_text(path));
    if (--disk.fail_at != 0)
        return (int)syscall(SYS_fsync, fd);
    errno = EIO;
    return -1;
}

// Without /proc the store names its temporary files, as on a file system without O_TMPFILE.
int access(const char *name, int type)
{
    if (disk.hide_proc && text_starts_with(name, "/proc/"))
        return -1;
    return faccessat(AT_FDCWD, name, type, 0);
}

// ---- Commands ----

typedef struct Call {
    const json_t *command;
    const char *location;
    Arena *arena;
    json_t *reply;
} Call;

static const char *text_of(const Call *call, const char *key)
{
    return json_string_value(json_object_get(call->command, key));
}

static int64_t number_of(const Call *call, const char *key)
{
    return json_integer_value(json_object_get(call->command, key));
}

static bool flag_of(const Call *call, const char *key)
{
    return json_is_true(json_object_get(call->command, key));
}

static Strings strings_of(const Call *call, const char *key)
{
    const json_t *array = json_object_get(call->command, key);
    Strings strings = {0};
    for (size_t i = 0; i < json_array_size(array); i++)
        VEC_PUSH(call->arena, strings, json_string_value(json_array_get(array, i)));
    return strings;
}

static Bytes load_input(const Call *call)
{
    FILE *file = fopen(text_of(call, "file"), "rb");
    if (!file)
        abort();
    Buffer bytes = {0};
    for (size_t got = 1; got; bytes.size += got)
        got = fread(buffer_reserve(&bytes, BUFSIZ), 1, BUFSIZ, file);
    fclose(file);
    return buffer_move(&bytes, call->arena);
}

static void save_output(const Call *call, Bytes bytes)
{
    FILE *file = fopen(text_of(call, "file"), "wb");
    if (!file || fwrite(bytes.data, 1, bytes.size, file) != bytes.size || fclose(file) != 0)
        abort();
}

static Status run_open(Call *call, Error *err)
{
    const StoreOptions options = {
        .roots = strings_of(call, "roots"),
        .s3_endpoint = text_of(call, "endpoint"),
        .s3_region = text_of(call, "region"),
        .s3_instance_credentials = flag_of(call, "roles"),
        .s3_stall_ms = number_of(call, "stall_ms"),
        .s3_total_ms = number_of(call, "total_ms"),
        .s3_backoff_ms = number_of(call, "backoff_ms"),
    };
    disk.hide_proc = flag_of(call, "hide_proc");
    TRY(store_open(&options, &store, err));
    json_t *roots = json_array();
    for (size_t i = 0; i < store_roots(store)->count; i++)
        json_array_append_new(roots, json_text(store_roots(store)->items[i]));
    json_put(call->reply, "roots", roots);
    json_put_text(call->reply, "endpoint", store_s3_address(store).endpoint);
    json_put_text(call->reply, "region", store_s3_address(store).region);
    return OK;
}

static Status run_check(Call *call, Error *err)
{
    return store_check_allowed(store, call->location, err);
}

static Status run_probe(Call *call, Error *err)
{
    return store_probe(store, call->location, err);
}

static Status add_object(void *context, const ObjectInfo *object, Error *err)
{
    const Call *call = context;
    json_t *objects = json_object_get(call->reply, "objects");
    json_t *entry = json_object();
    json_put_text(entry, "location", object->location);
    json_put_int(entry, "size", object->size);
    json_put_int(entry, "modified_ms", object->modified_ms);
    json_array_append_new(objects, entry);
    if ((int64_t)json_array_size(objects) == number_of(call, "stop_at"))
        return FAIL(err, ERR_CANCELLED, "the visitor stopped");
    return OK;
}

static Status run_stat(Call *call, Error *err)
{
    ObjectInfo object;
    TRY(store_stat(store, call->location, call->arena, &object, err));
    json_put(call->reply, "objects", json_array());
    return add_object(call, &object, err);
}

static Status run_list(Call *call, Error *err)
{
    json_put(call->reply, "objects", json_array());
    return store_list(store, call->location, add_object, call, err);
}

static Status run_get(Call *call, Error *err)
{
    SCOPED(arena_release) Arena arena = arena_with_budget((size_t)number_of(call, "budget"));
    Bytes bytes;
    TRY(store_get(store, call->location, &arena, &bytes, err));
    save_output(call, bytes);
    return OK;
}

static Status run_read(Call *call, Error *err)
{
    StoreReader *reader;
    TRY(store_reader_open(store, call->location, call->arena, &reader, err));
    json_put(call->reply, "remote", json_boolean(store_reader_is_remote(reader)));
    const size_t size = (size_t)number_of(call, "size");
    uint8_t *data = arena_alloc(call->arena, size, 1);
    TRY(store_read(reader, number_of(call, "offset"), size, data, err));
    save_output(call, bytes_at(data, size));
    return OK;
}

static Status run_create(Call *call, Error *err)
{
    return store_create(store, call->location, load_input(call), err);
}

static Status run_begin(Call *call, Error *err)
{
    return store_writer_open(store, call->location, &writer_arena, &writer, err);
}

static Status run_write(Call *call, Error *err)
{
    return store_write(writer, load_input(call), err);
}

static Status run_finish(Call *call, Error *err)
{
    (void)call;
    return store_writer_finish(writer, err);
}

static Status run_release(Call *call, Error *err)
{
    (void)call, (void)err;
    arena_release(&writer_arena);
    return OK;
}

static Status run_delete(Call *call, Error *err)
{
    const Strings locations = strings_of(call, "locations");
    return store_delete(store, call->location, locations.items, locations.count, err);
}

static Status run_prune(Call *call, Error *err)
{
    (void)err;
    store_prune(store, call->location);
    return OK;
}

static Status run_syncs(Call *call, Error *err)
{
    (void)err;
    json_put(call->reply, "paths", disk.synced ? disk.synced : json_array());
    disk.synced = json_array();
    disk.fail_at = number_of(call, "fail_at");
    return OK;
}

static json_t *run_command(const json_t *command);

static void *run_script(void *script)
{
    json_t *replies = json_array();
    for (size_t i = 0; i < json_array_size(script); i++)
        json_array_append_new(replies, run_command(json_array_get(script, i)));
    return replies;
}

// Runs each list of commands on a thread of its own.
static Status run_threads(Call *call, Error *err)
{
    (void)err;
    const json_t *scripts = json_object_get(call->command, "scripts");
    const size_t count = json_array_size(scripts);
    pthread_t *threads = ARENA_ARRAY(call->arena, pthread_t, count);
    for (size_t i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, run_script, json_array_get(scripts, i)) != 0)
            abort();
    json_t *all = json_array();
    for (size_t i = 0; i < count; i++) {
        void *replies;
        pthread_join(threads[i], &replies);
        json_array_append_new(all, replies);
    }
    json_put(call->reply, "replies", all);
    return OK;
}

static const struct {
    const char *name;
    Status (*run)(Call *call, Error *err);
} commands[] = {
    {"open", run_open},     {"check", run_check}, {"probe", run_probe},   {"stat", run_stat},
    {"list", run_list},     {"get", run_get},     {"read", run_read},     {"create", run_create},
    {"begin", run_begin},   {"write", run_write}, {"finish", run_finish}, {"release", run_release},
    {"delete", run_delete}, {"prune", run_prune}, {"syncs", run_syncs},   {"threads", run_threads},
};

static const char *const status_names[] = {
    [OK] = "OK",
    [ERR_INVALID] = "INVALID",
    [ERR_TOO_LARGE] = "TOO_LARGE",
    [ERR_FORBIDDEN] = "FORBIDDEN",
    [ERR_NOT_FOUND] = "NOT_FOUND",
    [ERR_EXISTS] = "EXISTS",
    [ERR_CORRUPT] = "CORRUPT",
    [ERR_IO] = "IO",
    [ERR_UNAVAILABLE] = "UNAVAILABLE",
    [ERR_OUTCOME_UNKNOWN] = "OUTCOME_UNKNOWN",
    [ERR_CANCELLED] = "CANCELLED",
};

static json_t *run_command(const json_t *command)
{
    SCOPED(arena_release) Arena arena = {0};
    Call call = {.command = command, .arena = &arena, .reply = json_object()};
    call.location = text_of(&call, "location");
    Error err;
    Status status = FAIL(&err, ERR_INVALID, "unknown command");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (text_equal(commands[i].name, text_of(&call, "do")))
            status = commands[i].run(&call, &err);
    json_put_text(call.reply, "status", status_names[status]);
    json_put_text(call.reply, "message", status == OK ? NULL : err.message);
    return call.reply;
}

int main(void)
{
    for (json_t *command; (command = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL));) {
        json_t *reply = run_command(command);
        json_dumpf(reply, stdout, JSON_COMPACT);
        putchar('\n');
        fflush(stdout);
        json_decref(reply);
        json_decref(command);
    }
    arena_release(&writer_arena);
    store_close(store);
    json_decref(disk.synced);
    return 0;
}
