#include "base/text.h"
#include "cli/commands.h"
#include "cli/manual.h"
#include "cli/names.h"
#include "cli/screen.h"

#include <stdlib.h>

static int refuse_command(char *const *words)
{
    SCOPED(arena_release) Arena scratch = {0};
    const Sections all = commands_all(&scratch);
    const bool has_second = words[1] && *words[1] != '-';
    Guess one = {.typed = words[0]};
    Guess two = {.typed = has_second ? arena_printf(&scratch, "%s %s", words[0], words[1]) : ""};
    for (size_t i = 0; i < all.count; i++) {
        for (size_t j = 0; j < all.items[i].commands.count; j++) {
            const char *name = all.items[i].commands.items[j]->name;
            guess_consider(&one, text_split(name, ' ', &scratch).items[0]);
            if (strchr(name, ' '))
                guess_consider(&two, name);
        }
    }
    const Guess *guess = two.best ? &two : &one;
    if (!two.best && manual_print_family(words[0], stderr))
        return EXIT_USAGE;
    if (guess->best)
        screen_say(stderr, "frazil: unknown command \"%s\": did you mean `frazil %s`?",
                   guess->typed, guess->best);
    else
        screen_say(stderr, "frazil: unknown command \"%s\"; try `frazil help`", words[0]);
    return EXIT_USAGE;
}

static bool asks_for_help(const char *argument)
{
    return text_equal(argument, "--help") || text_equal(argument, "-h");
}

static int show_help(char *const *words)
{
    const Command *command = commands_find(words);
    if (command)
        manual_print_command(command, stdout);
    else if (!*words)
        manual_print_overview(stdout);
    else if (!manual_print_family(*words, stdout))
        return refuse_command(words);
    return EXIT_SUCCESS;
}

static int run_command(const Command *command, char *const *arguments)
{
    SCOPED(arena_release) Arena arena = {0};
    void *options = arena_alloc(&arena, 1, command->options_size);
    Error err;
    Status status = command_parse(command, arguments, &arena, options, &err);
    if (status == OK)
        status = command->run(options, &arena, &err);
    if (status == OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = FAIL(&err, ERR_IO, "cannot write to standard output");
    if (status != OK)
        screen_say(stderr, "frazil %s: %s", command->name, err.message);
    if (status == ERR_INVALID)
        fprintf(stderr, "Try `frazil help %s`.\n", command->name);
    return exit_code_of(command, status);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        manual_print_overview(stderr);
        return EXIT_USAGE;
    }
    if (text_equal(argv[1], "--version")) {
        puts("frazil " FRAZIL_VERSION);
        return EXIT_SUCCESS;
    }
    if (text_equal(argv[1], "help") || asks_for_help(argv[1]))
        return show_help(argv + 2);
    for (int i = 2; i < argc && !text_equal(argv[i], "--"); i++) {
        if (asks_for_help(argv[i]))
            return show_help(argv + 1);
    }
    const Command *command = commands_find(argv + 1);
    return command ? run_command(command, argv + 1 + command_word_count(command))
                   : refuse_command(argv + 1);
}
