#include "base/text.h"
#include "cli/command.h"

#include <stdlib.h>

static const Command *const commands[] = {
    &serve_command,
};

static void print_usage(FILE *out)
{
    fputs("frazil: an Apache Iceberg REST catalog that keeps its tables in shape.\n\n"
          "Usage: frazil COMMAND [flags]\n\nCommands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fputs("  help       Show this, or with a command's name, its flags\n"
          "  --version  Show the version\n",
          out);
}

static const Command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (text_equal(commands[i]->name, name))
            return commands[i];
    fprintf(stderr, "frazil: unknown command \"%s\"; try `frazil help`\n", name);
    return NULL;
}

static bool asks_for_help(const char *argument)
{
    return text_equal(argument, "--help") || text_equal(argument, "-h");
}

static int show_help(const char *name)
{
    const Command *command = name ? find_command(name) : NULL;
    if (command)
        command_print_help(command, stdout);
    else if (!name)
        print_usage(stdout);
    return name && !command ? EXIT_USAGE : EXIT_SUCCESS;
}

static int run_command(const Command *command, char *const *arguments)
{
    for (char *const *argument = arguments; *argument; argument++)
        if (asks_for_help(*argument))
            return show_help(command->name);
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
        return EXIT_FAILURE;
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
        return show_help(argv[2]);
    const Command *command = find_command(argv[1]);
    return command ? run_command(command, argv + 2) : EXIT_USAGE;
}
