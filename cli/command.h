// A subcommand and its flags. Each flag is defined once, and its parsing, its FRAZIL_* variable
// and its help all come from that.
#pragma once
#include "base/arena.h"

#include <stddef.h>

#define SERVER_FLAG "server" // It and those after it are common to all commands that call one.

typedef enum FlagKind {
    FLAG_TEXT,     // const char *, NULL when it is not given and has no default.
    FLAG_LIST,     // Strings. Repeatable; its variable holds the values with `;` between them.
    FLAG_SWITCH,   // bool.
    FLAG_OPERAND,  // const char *. It must be given, in its turn and with no dashes.
    FLAG_OPERANDS, // Strings: all further operands, if there are any.
} FlagKind;

typedef struct Flag {
    const char *name; // Without the dashes.
    const char *value_name;
    FlagKind kind;
    size_t offset;        // Of its member in the command's options.
    const char *fallback; // The default, or NULL.
    const char *help;
} Flag;

typedef struct Command {
    const char *name, *summary, *example;
    const Flag *flags;
    size_t flag_count, options_size;
    // The status picks the exit code: ERR_INVALID is a fault in the flags, and ERR_CORRUPT says
    // that it ran and found problems. `arena` is released afterwards.
    Status (*run)(const void *options, Arena *arena, Error *err);
} Command;

#define DRY_RUN_FLAG(offset)                                                                       \
    {                                                                                              \
        "dry-run", NULL, FLAG_SWITCH, (offset), NULL, "Only report what it would do."              \
    }
#define TAKES(list, Options) (list), COUNT_OF(list), sizeof(Options)

// Each list ends with a NULL name. A name may be two words.
extern const Command serve_commands[], worker_commands[], health_commands[], table_commands[],
    row_commands[], history_commands[], branch_commands[], job_commands[], stream_commands[],
    account_commands[], recover_commands[], doctor_commands[], manual_commands[],
    completion_commands[];

bool flag_is_operand(const Flag *flag);
// NULL for a flag that says what one call to a server does, which a stray variable must not change.
const char *flag_variable(const Command *command, const Flag *flag, Arena *arena);
const Flag *command_flag(const Command *command, Bytes name); // Not an operand; or NULL.

// Fills zeroed options from the arguments, then the environment (NAME_FILE, then NAME), then the
// defaults. All that follows `--` is an operand. They borrow from those and from `arena`. Fails
// with ERR_INVALID.
MUST_USE Status command_parse(const Command *command, char *const *arguments, Arena *arena,
                              void *options, Error *err);
// A flag's value as a number within bounds, or ERR_INVALID.
MUST_USE Status flag_number(const char *name, const char *text, int64_t least, int64_t most,
                            int64_t *out, Error *err);
