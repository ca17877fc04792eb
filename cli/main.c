#include "base/text.h"
#include "cli/command.h"

#include <stdlib.h>

static const Command *const families[] = {serve_commands, health_commands, stream_commands,
                                          recover_commands, doctor_commands};

static bool starts_with_word(const char *name, const char *word)
{
    const size_t size = strlen(word);
    return strncmp(name, word, size) == 0 && (!name[size] || name[size] == ' ');
}

// Those that start with `word`, or with NULL all. Returns whether there are any.
static bool print_commands(const char *word, FILE *out)
{
    bool has_any = false;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        for (const Command *command = families[i]; command->name; command++) {
            if (word && !starts_with_word(command->name, word))
                continue;
            fprintf(out, "  %-16s %s\n", command->name, command->summary);
            has_any = true;
        }
    }
    return has_any;
}

static void print_usage(FILE *out)
{
    fputs("frazil: an Apache Iceberg REST catalog that keeps its tables in shape.\n\n"
          "Usage: frazil COMMAND [flags]\n\nCommands:\n",
          out);
    print_commands(NULL, out);
    fputs("  help             Show this, or with a command's name, its flags\n"
          "  --version        Show the version\n",
          out);
}

static const Command *find_command(char *const *words)
{
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        for (const Command *command = families[i]; command->name; command++) {
            const char *space = strchr(command->name, ' ');
            if (starts_with_word(command->name, words[0]) && !strchr(words[0], ' ') &&
                (!space || text_equal(space + 1, words[1])))
                return command;
        }
    }
    return NULL;
}

static int refuse_command(char *const *words)
{
    fprintf(stderr, "frazil: unknown command \"%s\"; try `frazil help`\n", words[0]);
    return EXIT_USAGE;
}

static bool asks_for_help(const char *argument)
{
    return text_equal(argument, "--help") || text_equal(argument, "-h");
}

static int show_help(char *const *words)
{
    const Command *command = *words ? find_command(words) : NULL;
    if (command)
        command_print_help(command, stdout);
    else if (!*words)
        print_usage(stdout);
    else if (!print_commands(*words, stdout))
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
        status = command->run(options, &err);
    if (status == OK)
        return EXIT_SUCCESS;
    fprintf(stderr, "frazil %s: %s\n", command->name, err.message);
    if (status != ERR_INVALID)
        return status == ERR_CORRUPT ? EXIT_PROBLEMS : EXIT_FAILURE;
    fprintf(stderr, "Try `frazil help %s`.\n", command->name);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    if (text_equal(argv[1], "--version")) {
        puts("frazil " FRAZIL_VERSION);
        return EXIT_SUCCESS;
    }
    if (text_equal(argv[1], "help") || asks_for_help(argv[1]))
        return show_help(argv + 2);
    for (int i = 2; i < argc; i++) {
        if (asks_for_help(argv[i]))
            return show_help(argv + 1);
    }
    const Command *command = find_command(argv + 1);
    if (command)
        return run_command(command, argv + (strchr(command->name, ' ') ? 3 : 2));
    return print_commands(argv[1], stderr) ? EXIT_USAGE : refuse_command(argv + 1);
}
