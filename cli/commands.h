// All the commands, in the sections that help shows, and what their exit codes mean.
#pragma once
#include "cli/command.h"

#define EXIT_USAGE 2

typedef struct Section {
    const char *title;
    VEC(const Command *) commands;
} Section;

typedef VEC(Section) Sections;

Sections commands_all(Arena *arena);
// The command that the first one or two of these NULL-ended words name, or NULL.
const Command *commands_find(char *const *words);
size_t command_word_count(const Command *command);
bool command_starts_with(const Command *command, const char *word);

typedef struct ExitCode {
    int code;
    const char *meaning;
} ExitCode;

extern const ExitCode exit_codes[]; // The last has no meaning.
int exit_code_of(const Command *command, Status status);
