// A subcommand and its flags. Each flag is defined once, and its parsing, its FRAZIL_* variable
// and its help all come from that.
#pragma once
#include "base/arena.h"

#include <stdio.h>

#define EXIT_USAGE 2
#define EXIT_PROBLEMS 3

typedef enum FlagKind {
    FLAG_TEXT,    // const char *, NULL when it is not given and has no default.
    FLAG_LIST,    // Strings. Repeatable; its variable holds the values with `;` between them.
    FLAG_SWITCH,  // bool.
    FLAG_OPERAND, // const char *. It must be given, in its turn and with no dashes.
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
    // ERR_INVALID is a fault in the flags, and ERR_CORRUPT says that it ran and found problems.
    Status (*run)(const void *options, Error *err);
} Command;

// Each list ends with a NULL name. A name may be two words.
extern const Command serve_commands[], health_commands[], stream_commands[], recover_commands[],
    doctor_commands[];

// Fills zeroed options from the arguments, then the environment (NAME_FILE, then NAME), then the
// defaults. They borrow from those and from `arena`. Fails with ERR_INVALID.
MUST_USE Status command_parse(const Command *command, char *const *arguments, Arena *arena,
                              void *options, Error *err);
// A flag's value as a number within bounds, or ERR_INVALID.
MUST_USE Status flag_number(const char *name, const char *text, int64_t least, int64_t most,
                            int64_t *out, Error *err);
void command_print_help(const Command *command, FILE *out);
void command_print_line(const char *text); // With spaces for control characters.
