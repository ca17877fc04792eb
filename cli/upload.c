#include "cli/upload.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/screen.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define TRIES_MAX 6
#define FIRST_PAUSE_MS 200

static void close_file(void *file)
{
    fclose(file);
}

static void unmap(void *handle)
{
    const Bytes *mapped = handle;
    munmap((void *)mapped->data, mapped->size);
}

// A pipe cannot be mapped, nor sent a second time.
static FILE *copy_aside(FILE *from, Arena *arena)
{
    FILE *copy = tmpfile();
    if (!copy)
        return NULL;
    arena_defer(arena, close_file, copy);
    char block[1 << 16];
    for (size_t size; (size = fread(block, 1, sizeof block, from));)
        if (fwrite(block, 1, size, copy) != size)
            return NULL;
    return ferror(from) || fflush(copy) != 0 ? NULL : copy;
}

Status upload_open(const char *path, Arena *arena, Bytes *out, Error *err)
{
    FILE *file = text_equal(path, "-") ? stdin : fopen(path, "rbe");
    struct stat info;
    if (file && file != stdin)
        arena_defer(arena, close_file, file);
    if (file && (file == stdin || fstat(fileno(file), &info) != 0 || !S_ISREG(info.st_mode)))
        file = copy_aside(file, arena);
    if (!file || fstat(fileno(file), &info) != 0)
        return FAIL(err, ERR_INVALID, "cannot read %s: %s", path, strerror(errno));
    *out = bytes_of("");
    if (!info.st_size)
        return OK;
    const void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
    if (data == MAP_FAILED)
        return FAIL(err, ERR_INVALID, "cannot read %s: %s", path, strerror(errno));
    Bytes *mapped = ARENA_NEW(arena, Bytes);
    *out = *mapped = bytes_at(data, (size_t)info.st_size);
    arena_defer(arena, unmap, mapped);
    return OK;
}

static void show_sent(void *body, size_t size)
{
    SCOPED(arena_release) Arena scratch = {0};
    const int64_t total = (int64_t)((const Bytes *)body)->size;
    progress_show(arena_printf(&scratch, "%s of %s%s", screen_size((int64_t)size, &scratch),
                               screen_size(total, &scratch),
                               (int64_t)size == total ? ", committing" : ""),
                  (int64_t)size, total);
}

Status upload_send(const Target *target, const char *path, Bytes body, const char *key,
                   Arena *arena, json_t **out, Error *err)
{
    if (!key[strspn(key, " \t\v\f")]) // Such a header is not sent, so a resend would land again.
        return FAIL(err, ERR_INVALID, "--idempotency-key is blank");
    HttpCall call = {
        .method = "POST", .url = path, .body = body, .on_sent = show_sent, .context = &body};
    VEC_PUSH(arena, call.headers, arena_printf(arena, "Idempotency-Key: %s", key));
    HttpAnswer answer;
    Status status;
    bool is_in_doubt = false;
    for (int tries = 1;; tries++) {
        status = client_send(target->client, call, arena, &answer, err);
        progress_clear();
        is_in_doubt |= status == ERR_OUTCOME_UNKNOWN;
        // A server that was never reached is not waited for.
        const bool may_pass = status == ERR_OUTCOME_UNKNOWN ||
                              (status == ERR_UNAVAILABLE && (is_in_doubt || answer.status));
        if (!may_pass || tries == TRIES_MAX)
            break;
        clock_sleep_ms((int64_t)FIRST_PAUSE_MS << (tries - 1));
    }
    if (status != OK && is_in_doubt) {
        const Error cause = *err;
        return FAIL(err, ERR_OUTCOME_UNKNOWN,
                    "the rows may or may not have landed: to settle it, send them again with "
                    "--idempotency-key %s (%s)",
                    key, cause.message);
    }
    TRY(target_explain(target, status, err));
    return json_parse(answer.body, arena, out, err) == OK ? OK : ERR_IO;
}
