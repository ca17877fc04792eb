#include "cli/commands.h"

#include "base/text.h"

static const struct {
    const char *title;
    const Command *families[4];
} sections[] = {
    {"The server", {serve_commands, worker_commands, health_commands}},
    {"Tables", {table_commands}},
    {"Rows", {row_commands}},
    {"History", {history_commands}},
    {"Catalog branches", {branch_commands}},
    {"Services", {job_commands}},
    {"Streams", {stream_commands}},
    {"Access", {account_commands}},
    {"Recovery", {recover_commands, doctor_commands}},
    {"Help", {manual_commands, completion_commands}},
};

const ExitCode exit_codes[] = {
    {0, "All went well"},
    {1, "A failure that has no code of its own"},
    {2, "A fault in the command's words or flags"},
    {3, "It ran, and found problems: a table failed its check, or a job did not complete"},
    {4, "No such table, row or other thing"},
    {5, "The credential is missing or wrong, or lacks a grant"},
    {6, "The server is out of reach or busy, and nothing was changed"},
    {7, "It conflicts with what is there"},
    {8, "The server refused the input, and nothing was changed"},
    {9, "The change may or may not have been made"},
    {0},
};

Sections commands_all(Arena *arena)
{
    Sections all = {0};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        Section section = {.title = sections[i].title};
        for (const Command *const *family = sections[i].families; *family; family++)
            for (const Command *command = *family; command->name; command++)
                VEC_PUSH(arena, section.commands, command);
        VEC_PUSH(arena, all, section);
    }
    return all;
}

size_t command_word_count(const Command *command)
{
    return strchr(command->name, ' ') ? 2 : 1;
}

bool command_starts_with(const Command *command, const char *word)
{
    return bytes_equal(bytes_at(command->name, strcspn(command->name, " ")), bytes_of(word));
}

const Command *commands_find(char *const *words)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Sections all = commands_all(&scratch);
    for (size_t i = 0; *words && i < all.count; i++) {
        for (size_t j = 0; j < all.items[i].commands.count; j++) {
            const Command *command = all.items[i].commands.items[j];
            const char *space = strchr(command->name, ' ');
            if (command_starts_with(command, words[0]) &&
                (!space || text_equal(space + 1, words[1])))
                return command;
        }
    }
    return NULL;
}

int exit_code_of(const Command *command, Status status)
{
    if (status == OK || status == ERR_INVALID || status == ERR_CORRUPT)
        return status == OK ? 0 : status == ERR_INVALID ? EXIT_USAGE : 3;
    if (!command_flag(command, bytes_of(SERVER_FLAG))) // The others' statuses speak of files.
        return 1;
    switch (status) {
    case ERR_NOT_FOUND:
    case ERR_NO_TABLE:
    case ERR_NO_NAMESPACE:
        return 4;
    case ERR_UNAUTHENTICATED:
    case ERR_FORBIDDEN:
        return 5;
    case ERR_UNAVAILABLE:
        return 6;
    case ERR_CONFLICT:
        return 7;
    case ERR_UNPROCESSABLE:
        return 8;
    case ERR_OUTCOME_UNKNOWN:
        return 9;
    default:
        return 1;
    }
}
