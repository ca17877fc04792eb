#include "base/child.h"

#include "base/clock.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define LINE_BYTES_MAX 2000
#define LOOK_MS 100
#define KILL_AFTER_MS (10 * SECOND_MS)

static char **with_end(Strings texts, Arena *arena)
{
    VEC_PUSH(arena, texts, NULL);
    return (char **)texts.items;
}

static bool is_hidden(const ChildCall *call, const char *variable)
{
    const char *const *prefix = call->hidden_prefixes;
    while (*prefix && !text_starts_with(variable, *prefix))
        prefix++;
    return *prefix != NULL;
}

// In a process group of its own, and with signals as programs expect them. Returns an errno.
static int spawn(const ChildCall *call, int output, pid_t *out)
{
    SCOPED(arena_release) Arena scratch = {0};
    Strings arguments = {0}, variables = {0};
    for (size_t i = 0; i < call->arguments.count; i++)
        VEC_PUSH(&scratch, arguments, call->arguments.items[i]);
    for (char **variable = environ; *variable; variable++)
        if (!is_hidden(call, *variable))
            VEC_PUSH(&scratch, variables, *variable);

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    const int failure = posix_spawnp(out, call->arguments.items[0], &files, &attributes,
                                     with_end(arguments, &scratch), with_end(variables, &scratch));
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

static void end_line(const ChildCall *call, Buffer *line)
{
    if (line->size)
        call->on_line(call->context, buffer_string(line));
    line->size = 0;
}

// Returns whether there was anything. At the end of the output, the descriptor becomes -1.
static bool relay(const ChildCall *call, struct pollfd *output, int wait_ms, Buffer *line)
{
    uint8_t bytes[16 << 10];
    if (poll(output, 1, wait_ms) <= 0)
        return false;
    const ssize_t size = read(output->fd, bytes, sizeof bytes);
    if (!size)
        output->fd = -1;
    for (ssize_t i = 0; i < size; i++) {
        if (bytes[i] == '\n' || bytes[i] == '\r')
            end_line(call, line);
        else if (line->size < LINE_BYTES_MAX)
            buffer_append_byte(line, bytes[i]);
    }
    return size > 0;
}

// It is left unreaped, so that its id still stands for its group.
static bool has_ended(pid_t child)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid;
}

// Returns its status as waitpid() gives it.
static int follow(const ChildCall *call, pid_t child, int output)
{
    SCOPED(buffer_free) Buffer line = {0};
    struct pollfd source = {output, POLLIN, 0};
    for (int64_t kill_ms = NEVER_MS; !has_ended(child) && clock_steady_ms() < kill_ms;) {
        if (kill_ms == NEVER_MS && atomic_load(call->cancel)) {
            kill(-child, SIGTERM);
            kill_ms = clock_steady_ms() + KILL_AFTER_MS;
        }
        relay(call, &source, LOOK_MS, &line);
    }
    kill(-child, SIGKILL);
    int status = -1;
    waitpid(child, &status, 0);
    for (int i = 0; i < 100 && relay(call, &source, 0, &line);) // What the pipe still holds.
        i++;
    end_line(call, &line);
    return status;
}

Status child_run(const ChildCall *call, Error *err)
{
    const char *program = call->arguments.items[0];
    int ends[2];
    pid_t child;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return FAIL(err, ERR_IO, "cannot start %s: %s", program, strerror(errno));
    const int failure = spawn(call, ends[1], &child);
    close(ends[1]);
    const int status = failure ? -1 : follow(call, child, ends[0]);
    close(ends[0]);
    if (failure)
        return FAIL(err, ERR_IO, "cannot start %s: %s", program, strerror(failure));
    if (!status)
        return OK;
    if (atomic_load(call->cancel))
        return FAIL(err, ERR_CANCELLED, "%s was stopped", program);
    return WIFEXITED(status)
               ? FAIL(err, ERR_IO, "%s ended with code %d", program, WEXITSTATUS(status))
               : FAIL(err, ERR_IO, "%s was killed by signal %d", program, WTERMSIG(status));
}
